//! Loads and stores at random functions of the thread index, under random masks, in each space.

use std::collections::HashSet;
use std::fmt::Write;

use crate::{ADD, AND, Case, MUL, OPERATIONS, Operation, Random, check_on_device, seeds};

/// The bytes that the accesses range over, at the start of the buffer. Each thread's loads follow.
const TABLE: usize = 4096;
const ACCESSES: usize = 6;

/// Steps that turn `threadIdx.x` into a number; `None` stands for `threadIdx.y` as the operand.
struct Formula(Vec<(Operation, Option<u32>)>);

impl Formula {
    fn random(random: &mut Random) -> Formula {
        let step = |random: &mut Random| match random.below(8) {
            0 => (ADD, None),
            1 => (ADD, Some(random.pick(&[-1, -3, -40, 1, 64]) as u32)),
            2 => (MUL, Some(random.pick(&[2, 3, 33, -1]) as u32)),
            3 => (AND, Some(random.pick(&[1, 7, 15, 31, !3, !31]) as u32)),
            _ => (random.pick(&OPERATIONS), Some(random.below(6) as u32)),
        };
        Formula((0..random.below(4)).map(|_| step(random)).collect())
    }

    fn at(&self, [x, y]: [u32; 2]) -> u32 {
        self.0.iter().fold(x, |value, (operation, operand)| operation.1(value, operand.unwrap_or(y)))
    }

    fn ptx(&self, register: &str) -> String {
        self.0.iter().fold(format!("mov.u32 {register}, %x;"), |text, ((name, _), operand)| {
            format!(
                "{text} {name} {register}, {register}, {};",
                operand.map_or("%y".to_owned(), |it| it.to_string())
            )
        })
    }
}

struct Access {
    index: Formula,
    /// A thread takes part where this has its lowest bit clear, and its index is in range.
    skip: Option<Formula>,
    is_signed: bool,
    element_bytes: usize,
    count: usize,
    is_store: bool,
}

impl Access {
    fn random(random: &mut Random) -> Access {
        let element_bytes = random.pick(&[1, 2, 4, 4, 4, 8]);
        Access {
            index: Formula::random(random),
            skip: (random.below(2) == 0).then(|| Formula::random(random)),
            is_signed: random.below(2) == 0,
            element_bytes,
            count: random.pick(&[1, 1, 2, 4]).min(16 / element_bytes),
            is_store: random.below(2) == 0,
        }
    }

    fn bytes(&self) -> usize {
        self.element_bytes * self.count
    }

    /// Signed indices count from the middle of the table.
    fn origin(&self) -> usize {
        if self.is_signed { TABLE / 2 } else { 0 }
    }

    fn offset(&self, thread: [u32; 2]) -> Option<usize> {
        let index = self.index.at(thread).wrapping_add((self.origin() / self.bytes()) as u32) as usize;
        let is_skipped = self.skip.as_ref().is_some_and(|skip| skip.at(thread) & 1 != 0);
        (!is_skipped && index < TABLE / self.bytes()).then(|| index * self.bytes())
    }

    /// Moves data between the table at `%table` in `space` and the thread's record at `%record`.
    fn ptx(&self, space: &str, number: usize) -> String {
        let (bytes, origin) = (self.bytes(), self.origin());
        let prefix = if self.element_bytes == 8 { "%d" } else { "%w" };
        let registers =
            (0..self.count).map(|index| format!("{prefix}{index}")).collect::<Vec<_>>().join(", ");
        let (vector, registers) = match self.count {
            1 => (String::new(), registers),
            count => (format!(".v{count}"), format!("{{{registers}}}")),
        };
        let mut ends = [(space, format!("[%a+{origin}]")), (".global", format!("[%record+{}]", 16 * number))];
        if self.is_store {
            ends.reverse();
        }
        let [(from_space, from), (to_space, to)] = ends;
        format!(
            "{} {} add.u32 %t, %i, {}; setp.lt.u32 %p, %t, {}; and.b32 %s, %s, 1; setp.eq.and.u32 %p, %s, 0, %p;
            mul.wide.{}32 %a, %i, {bytes}; add.u64 %a, %table, %a; @!%p bra SKIP{number};
            ld{from_space}{vector}.u{bits} {registers}, {from}; st{to_space}{vector}.u{bits} {to}, {registers};
            SKIP{number}: bar.sync 0;",
            self.index.ptx("%i"),
            self.skip.as_ref().map_or("mov.u32 %s, 0;".to_owned(), |skip| skip.ptx("%s")),
            origin / bytes,
            TABLE / bytes,
            if self.is_signed { 's' } else { 'u' },
            bits = 8 * self.element_bytes,
        )
    }
}

/// Each thread copies the whole table; threads that share it write the same values.
fn copy_table(label: &str, from: &str, to: &str) -> String {
    let ((from_space, from), (to_space, to)) = (from.split_once(' ').unwrap(), to.split_once(' ').unwrap());
    format!(
        "mov.u64 %n, 0; {label}: add.u64 %a, {from}, %n; ld{from_space}.u64 %d0, [%a]; add.u64 %a, {to}, %n;
        st{to_space}.u64 [%a], %d0; add.u64 %n, %n, 8; setp.lt.u64 %p, %n, {TABLE}; @%p bra {label}; bar.sync 0;"
    )
}

fn case(seed: u64) -> Case {
    let random = &mut Random(seed);
    let block = random.block();
    let threads: Vec<[u32; 2]> = (0..block[1]).flat_map(|y| (0..block[0]).map(move |x| [x, y])).collect();
    let (space, is_generic) = (random.pick(&["global", "global", "shared", "local"]), random.below(4) == 0);
    let before: Vec<u8> = (0..TABLE + threads.len() * 16 * ACCESSES).map(|_| random.next() as u8).collect();
    let (home, used) =
        (format!(".{space} %home"), if is_generic { String::new() } else { format!(".{space}") });

    let mut ptx = format!(
        ".visible .entry k{seed}(.param .u64 buffer) {{
        .reg .b32 %x, %y, %i, %s, %t, %w<4>; .reg .b64 %buffer, %home, %table, %record, %a, %n, %d<2>; .reg .pred %p;
        mov.u32 %x, %tid.x; mov.u32 %y, %tid.y; mov.u32 %t, %ntid.x; mad.lo.u32 %t, %y, %t, %x;
        ld.param.u64 %buffer, [buffer]; mad.wide.u32 %record, %t, {}, %buffer; add.u64 %record, %record, {TABLE};
        mov.u64 %home, %buffer;\n",
        16 * ACCESSES
    );
    if random.below(3) == 0 {
        // Kernels that look at warps are laid out differently.
        ptx += "mov.u32 %t, %laneid; setp.gt.u32 %p, %t, 31; @%p trap;\n";
    }
    if space != "global" {
        _ = writeln!(
            ptx,
            ".{space} .align 16 .b8 copy[{TABLE}]; mov.u64 %home, copy; {}",
            copy_table("IN", ".global %buffer", &home)
        );
    }
    ptx += &if is_generic {
        format!("cvta.{space}.u64 %table, %home;\n")
    } else {
        "mov.u64 %table, %home;\n".to_owned()
    };

    let mut after = before.clone();
    let mut tables = vec![before[..TABLE].to_vec(); if space == "local" { threads.len() } else { 1 }];
    let mut number = 0;
    while number < ACCESSES {
        let access = Access::random(random);
        let offsets: Vec<(usize, usize)> =
            (0..threads.len()).filter_map(|id| Some((id, access.offset(threads[id])?))).collect();
        let is_race =
            offsets.iter().map(|&(id, offset)| (id % tables.len(), offset)).collect::<HashSet<_>>().len()
                < offsets.len();
        if access.is_store && is_race {
            continue;
        }
        for (id, offset) in offsets {
            let record = &mut after[TABLE + 16 * (id * ACCESSES + number)..][..access.bytes()];
            let table = id % tables.len();
            let entry = &mut tables[table][offset..][..access.bytes()];
            if access.is_store { entry.copy_from_slice(record) } else { record.copy_from_slice(entry) }
        }
        _ = writeln!(ptx, "{}", access.ptx(&used, number));
        number += 1;
    }
    after[..TABLE].copy_from_slice(&tables[3 % tables.len()]);
    if space != "global" {
        _ = writeln!(
            ptx,
            "setp.ne.u32 %p, %x, 3; setp.ne.or.u32 %p, %y, 0, %p; @%p ret; {}",
            copy_table("OUT", &home, ".global %buffer")
        );
    }
    Case { seed, ptx: ptx + "ret; }\n", blocks: 1, block, before, after }
}

#[test]
fn accesses_reach_the_right_bytes_and_no_others() {
    check_on_device(seeds(60).map(case));
}
