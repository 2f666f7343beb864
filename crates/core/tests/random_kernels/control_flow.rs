//! Random graphs of jumps, often irreducible, with barriers between them.

use std::fmt::Write;

use anywarp_compiler::back::cpu;
use anywarp_compiler::front::ptx;
use anywarp_ir::interpret::Interpreter;
use anywarp_ir::{Builtin, FunctionId, Module};

use crate::{AND, Case, HEADER, MUL, OPERATIONS, Operation, Random, check_on_device, seeds};

/// The first half start the same in all threads, and are mostly computed from each other.
const REGISTERS: usize = 8;
/// Bounds the backward jumps of a thread.
const FUEL: u32 = 40;
const ROUNDS: usize = 2;
const BLOCKS: u32 = 2;

#[derive(Clone, Copy)]
enum Operand {
    Register(usize),
    Number(u32),
}

struct Step {
    target: usize,
    operation: Operation,
    a: usize,
    b: Operand,
}

/// Runs its steps, then goes to `taken` if a bit of a register is set, and else to `otherwise`.
struct Node {
    steps: Vec<Step>,
    test: (usize, u32),
    /// One past the last node leaves the graph; two past ends the thread.
    taken: usize,
    otherwise: usize,
}

/// Graphs that run in turn, twice over.
struct Program {
    graphs: Vec<Vec<Node>>,
    /// Whether each thread adds a neighbour's register to its own after each graph.
    exchanges: bool,
    block: [u32; 2],
}

#[derive(Clone)]
struct Thread {
    registers: [u32; REGISTERS],
    fuel: u32,
    has_ended: bool,
}

fn random_graph(random: &mut Random) -> Vec<Node> {
    let count = 1 + random.below(12);
    let (divergence, loopiness) = (random.below(4), random.below(4));
    let node = |index: usize| {
        let mut step = || {
            let target = random.below(REGISTERS);
            let sources =
                if target < REGISTERS / 2 && random.below(12) > 0 { REGISTERS / 2 } else { REGISTERS };
            let (operation, a) = (random.pick(&OPERATIONS), random.below(sources));
            let b = match random.below(3) {
                0 => Operand::Register(random.below(sources)),
                _ if operation.0 == MUL.0 || operation.0 == AND.0 => {
                    Operand::Number(random.next() as u32 | 1)
                }
                _ => Operand::Number(random.below(6) as u32),
            };
            Step { target, operation, a: if random.below(2) == 0 { target } else { a }, b }
        };
        let steps = (0..index % 4).map(|_| step()).collect();
        let tested =
            if random.below(4) < divergence { random.below(REGISTERS) } else { random.below(REGISTERS / 2) };
        let otherwise = index + 1 + random.below(2.min(count - index));
        let taken = match random.below(10) {
            9 => count + 1,
            choice if choice <= 2 * loopiness => random.below(index + 1),
            _ => index + 1 + random.below(count - index),
        };
        Node { steps, test: (tested, 1 << random.below(5)), taken, otherwise }
    };
    (0..count).map(node).collect()
}

fn run_graph(graph: &[Node], thread: &mut Thread) {
    let mut at = 0;
    while let Some(node) = graph.get(at) {
        let registers = &mut thread.registers;
        // Every path leaves its mark.
        registers[REGISTERS - 1] = registers[REGISTERS - 1].wrapping_mul(31).wrapping_add(at as u32);
        for Step { target, operation, a, b } in &node.steps {
            let b = match *b {
                Operand::Register(index) => registers[index],
                Operand::Number(number) => number,
            };
            registers[*target] = operation.1(registers[*a], b);
        }
        let mut is_taken = registers[node.test.0] & node.test.1 != 0;
        if node.taken <= at {
            thread.fuel += 1;
            is_taken &= thread.fuel < FUEL;
        }
        at = if is_taken { node.taken } else { node.otherwise };
    }
    thread.has_ended = at > graph.len();
}

impl Program {
    fn threads(&self) -> u32 {
        self.block[0] * self.block[1]
    }

    fn expected(&self) -> Vec<u8> {
        let count = self.threads();
        let run_block = |block: u32| {
            let start = |id: u32| Thread {
                registers: [
                    block + 1,
                    22,
                    count,
                    13,
                    id % self.block[0],
                    id,
                    id.wrapping_mul(0x9e37_79b1) >> 9,
                    0,
                ],
                fuel: 0,
                has_ended: false,
            };
            let mut threads: Vec<Thread> = (0..count).map(start).collect();
            let mut shared = vec![0; count as usize];
            for graph in (0..ROUNDS).flat_map(|_| &self.graphs) {
                for (thread, slot) in
                    threads.iter_mut().zip(&mut shared).filter(|(thread, _)| !thread.has_ended)
                {
                    run_graph(graph, thread);
                    *slot = if thread.has_ended { *slot } else { thread.registers[7] };
                }
                for (id, thread) in
                    threads.iter_mut().enumerate().filter(|(_, it)| self.exchanges && !it.has_ended)
                {
                    thread.registers[6] =
                        thread.registers[6].wrapping_add(shared[(id + 21) % count as usize]);
                }
            }
            threads.into_iter().flat_map(|thread| thread.registers).flat_map(u32::to_le_bytes)
        };
        (0..BLOCKS).flat_map(run_block).collect()
    }

    fn ptx(&self, seed: u64) -> Result<String, std::fmt::Error> {
        let (mut text, count) = (String::new(), self.threads());
        writeln!(
            text,
            ".visible .entry k{seed}(.param .u64 out) {{
            .reg .b32 %r<8>, %fuel, %round, %id, %t, %own, %other; .reg .b64 %a, %b; .reg .pred %p;
            .shared .align 4 .b8 slots[512];
            mov.u32 %r0, %ctaid.x; add.u32 %r0, %r0, 1; mov.u32 %r1, 22; mov.u32 %r3, 13; mov.u32 %r7, 0;
            mov.u32 %t, %ntid.x; mov.u32 %r2, %ntid.y; mul.lo.u32 %r2, %r2, %t;
            mov.u32 %r4, %tid.x; mov.u32 %id, %tid.y; mad.lo.u32 %id, %id, %t, %r4; mov.u32 %r5, %id;
            mul.lo.u32 %r6, %id, 0x9e3779b1; shr.u32 %r6, %r6, 9; mov.u32 %fuel, 0; mov.u32 %round, 0;
            mov.u32 %t, slots; mad.lo.u32 %own, %id, 4, %t; st.shared.u32 [%own], 0;
            add.u32 %other, %id, 21; rem.u32 %other, %other, {count}; mad.lo.u32 %other, %other, 4, %t;
            ROUND:"
        )?;
        for (number, graph) in self.graphs.iter().enumerate() {
            let label =
                |node: usize| if node > graph.len() { "END".to_owned() } else { format!("G{number}_{node}") };
            for (at, node) in graph.iter().enumerate() {
                writeln!(text, "{}: mad.lo.u32 %r7, %r7, 31, {at};", label(at))?;
                for Step { target, operation: (name, _), a, b } in &node.steps {
                    match b {
                        Operand::Register(b) => writeln!(text, "  {name} %r{target}, %r{a}, %r{b};")?,
                        Operand::Number(b) => writeln!(text, "  {name} %r{target}, %r{a}, {b};")?,
                    }
                }
                writeln!(text, "  and.b32 %t, %r{}, {}; setp.ne.u32 %p, %t, 0;", node.test.0, node.test.1)?;
                if node.taken <= at {
                    writeln!(text, "  add.u32 %fuel, %fuel, 1; setp.lt.and.u32 %p, %fuel, {FUEL}, %p;")?;
                }
                writeln!(text, "  @%p bra {}; bra {};", label(node.taken), label(node.otherwise))?;
            }
            writeln!(text, "{}:", label(graph.len()))?;
            if self.exchanges {
                text += "st.shared.u32 [%own], %r7; bar.sync 0; ld.shared.u32 %t, [%other]; add.u32 %r6, %r6, %t; bar.sync 0;\n";
            }
        }
        writeln!(
            text,
            "add.u32 %round, %round, 1; setp.lt.u32 %p, %round, {ROUNDS}; @%p bra ROUND;
            END: mov.u32 %t, %ctaid.x; mad.lo.u32 %t, %t, {count}, %id;
            ld.param.u64 %a, [out]; mul.wide.u32 %b, %t, 32; add.u64 %a, %a, %b;
            st.global.v4.u32 [%a], {{%r0, %r1, %r2, %r3}}; st.global.v4.u32 [%a+16], {{%r4, %r5, %r6, %r7}}; ret; }}"
        )?;
        Ok(text)
    }
}

fn case(seed: u64, exchanges: bool) -> Case {
    let random = &mut Random(seed);
    let graphs = (0..1 + random.below(2)).map(|_| random_graph(random)).collect();
    let program = Program { graphs, exchanges, block: random.block() };
    let after = program.expected();
    Case {
        seed,
        ptx: program.ptx(seed).unwrap(),
        blocks: BLOCKS,
        block: program.block,
        before: vec![0; after.len()],
        after,
    }
}

fn interpret(module: &Module, case: &Case) -> Vec<u8> {
    anywarp_ir::verify(module).unwrap();
    let mut interpreter = Interpreter::new(module);
    let buffer = interpreter.allocate(&case.before);
    let [width, height] = case.block.map(u64::from);
    interpreter.set_builtin(Builtin::BlockDimX, width);
    interpreter.set_builtin(Builtin::BlockDimY, height);
    for id in 0..u64::from(BLOCKS) * width * height {
        interpreter.set_builtin(Builtin::ThreadX, id % width);
        interpreter.set_builtin(Builtin::ThreadY, id / width % height);
        interpreter.set_builtin(Builtin::BlockX, id / width / height);
        interpreter.run_kernel(FunctionId(0), &buffer.to_le_bytes()).unwrap();
    }
    interpreter.bytes(buffer, case.before.len()).unwrap().to_vec()
}

#[test]
fn the_passes_keep_the_meaning_of_any_graph() {
    for case in seeds(200).map(|seed| case(seed, false)) {
        let mut module = ptx::parse(&format!("{HEADER}{}", case.ptx)).unwrap();
        case.check("once structured", &interpret(&module, &case));
        cpu::lower(&mut module).unwrap();
        case.check("after all passes", &interpret(&module, &case));
    }
}

#[test]
fn lanes_follow_any_graph_and_meet_at_barriers() {
    check_on_device(seeds(100).map(|seed| case(seed, seed % 2 == 1)));
}
