//! Damaged PTX gives an error or well-formed IR, and never a panic.
//!
//! `ANYWARP_FUZZ_ROUNDS` and `ANYWARP_FUZZ_SEED` make the run longer or different.

use anywarp_compiler::front::ptx;

use crate::instructions::recorded;
use crate::modules::SAMPLE;
use crate::{HEADER, harness};

/// Instructions that `recorded.txt` cannot hold, and tokens that are likely to find an edge.
const EXTRA: &[&str] = &[
    "atom.acq_rel.gpu.global.cas.L2::cache_hint.b64 D, [A+8], B, 0xffffffffffffffff, C",
    "red.add.noftz.v2.bf16x2 [A-0x8000000000000000], {a, 4294967295}",
    "cp.async.ca.shared.global [a], [B], 16, n; cp.async.wait_all",
    "mbarrier.arrive_drop.shared.b64 D, [a], n; mbarrier.test_wait.parity.b64 q, [A], 1",
    "bar.red.and.pred q, a, 64, !p; bar.arrive 1, n; bar.warp.sync -1; fence.sc.sys",
    "vote.sync.uni.pred q, !p, a; match.all.sync.b64 d|q, A, b; redux.sync.min.s32 d, a, b",
    "shfl.up.b32 d|q, a, n, m; isspacep.const q, A; cvta.to.shared.u64 D, A",
    ".reg .b128 t; ld.relaxed.gpu.b128 t, [A]; st.v2.b64 [B], t; mov.v4.u32 {a, b, c, d}, %ntid",
    "ex2.approx.ftz.bf16x2 d, a; rsqrt.approx.f64 D, 1e308; div.approx.f32 d, a, 0f00000001",
];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

/// Splits text into words, with their leading dots, and single other characters.
fn tokens(mut text: &str) -> Vec<&str> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_$%".contains(c);
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let rest = &text[first.len_utf8()..];
        let rest = if first == '.' || in_word(first) { rest.trim_start_matches(in_word) } else { rest };
        tokens.push(&text[..text.len() - rest.len()]);
        text = rest;
    }
    tokens
}

fn mutate(random: &mut Random, text: &str, vocabulary: &[&str]) -> String {
    let mut tokens = tokens(text);
    for _ in 0..=random.below(2) {
        let at = random.below(tokens.len());
        // A token of the same sort more often gets past the parser.
        let sort = |token: &str| (token.starts_with('.'), token.ends_with(char::is_alphanumeric));
        let similar = (0..20).map(|_| random.pick(vocabulary)).find(|&it| sort(it) == sort(tokens[at]));
        match random.below(8) {
            0 => tokens[at] = "",
            1 => tokens.insert(at, random.pick(vocabulary)),
            2 => tokens[at] = random.pick(&["é", "\"", "\\", "/*", "\0", "_", "0"]),
            3 => tokens.insert(at, similar.unwrap_or("")),
            4 => tokens[at] = random.pick(&tokens),
            _ => tokens[at] = similar.unwrap_or(""),
        }
    }
    tokens.concat()
}

#[test]
fn mutated_ptx_is_refused_or_well_formed() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (rounds, mut random) =
        (setting("ANYWARP_FUZZ_ROUNDS", 3000), Random(setting("ANYWARP_FUZZ_SEED", 1)));
    let forms: Vec<_> = recorded().map(|(form, _)| form).chain(EXTRA.repeat(20)).collect();
    let mut vocabulary: Vec<_> = forms.iter().chain([&SAMPLE]).flat_map(|text| tokens(text)).collect();
    vocabulary.sort_unstable();
    vocabulary.dedup();
    // Without these, few mutated operands would name a register.
    vocabulary.extend(["A", "a", "x", "p", "1"].repeat(30));
    let mut accepted = 0;
    for round in 0..rounds {
        let text = match round % 4 {
            0 => mutate(&mut random, SAMPLE, &vocabulary),
            _ => {
                let form = random.pick(&forms);
                format!("{HEADER}{}", harness(&mutate(&mut random, form, &vocabulary)))
            }
        };
        let outcome = std::panic::catch_unwind(|| (ptx::interface(&text), ptx::parse(&text)));
        let (interface, module) = outcome.unwrap_or_else(|_| panic!("panicked on:\n{text}"));
        if let Ok(module) = module {
            anywarp_ir::verify(&module).unwrap_or_else(|error| panic!("{error}, from:\n{text}"));
            assert!(interface.is_ok(), "only `parse` accepts:\n{text}");
            accepted += 1;
        }
    }
    println!("{accepted} of {rounds} mutants were accepted");
    assert!(accepted > rounds / 50, "too few mutants reach the lowering");
}
