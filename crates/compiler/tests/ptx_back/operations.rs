//! Each arithmetic and atomic operation at each type, as a kernel of its own.

use anywarp_compiler::passes::expand::expand;
use anywarp_ir::interpret::Interpreter;
use anywarp_ir::*;

/// Three operands, the result, and the cell that an atomic operation updates.
pub type Row = [u64; 5];

fn operations() -> Vec<(Op, usize)> {
    let mut ops = vec![(Op::Fma, 3), (Op::Select, 3)];
    ops.extend(UnaryOp::ALL.iter().map(|&op| (Op::Unary(op), 1)));
    ops.extend(BinaryOp::ALL.iter().map(|&op| (Op::Binary(op), 2)));
    ops.extend(CompareOp::ALL.iter().map(|&op| (Op::Compare(op), 2)));
    ops.extend(ConvertOp::ALL.iter().map(|&op| (Op::Convert(op), 1)));
    for count in 1..=3 {
        for &rounding in Rounding::ALL {
            ops.extend(RoundedOp::ALL.iter().map(|&op| (Op::Rounded(op, rounding), count)));
        }
        ops.extend(AtomicOp::ALL.iter().map(|&op| (Op::Atomic(op, Space::Global), count)));
    }
    ops
}

fn kernel(name: String, op: Op, count: usize, from: Type, to: Type) -> Function {
    let params = vec![KernelParam::new("rows", 0, 8)];
    let b =
        Builder::new(Function { kernel: Some(Kernel { params, max_threads: None }), ..Function::new(name) });
    let rows = b.load(Space::Param, b.int(Type::I64, 0), Type::I64);
    let row = rows + b.builtin(Builtin::ThreadX).cast(Type::I64) * size_of::<Row>() as i64;
    let operand = |index: usize, ty: Type| {
        let word = b.load(Space::Global, row + 8 * index as i64, Type::I64);
        if ty == Type::Bool { (word & 1).ne(0) } else { word.cast(ty.as_int()).bitcast(ty) }
    };
    let mut args: Vec<_> = (0..count).map(|index| operand(index, from)).collect();
    match op {
        Op::Select => args[0] = operand(0, Type::Bool),
        Op::Atomic(..) => {
            // The cell ends its word, so that narrow ones are not at an aligned address.
            let cell = row + i64::from(40 - from.bytes());
            b.store(Space::Global, cell, std::mem::replace(&mut args[0], cell));
        }
        _ => {}
    }
    b.store(Space::Global, row + 24, b.op(op, &args, to));
    b.finish(&[])
}

/// The kernels that the verifier accepts, each with the types of its operands and result.
pub fn kernels() -> (Module, Vec<(Op, Type, Type)>) {
    let (mut module, mut cases) = (Module::default(), Vec::new());
    for (op, count) in operations() {
        for (&from, &to) in Type::ALL.iter().flat_map(|from| Type::ALL.iter().map(move |to| (from, to))) {
            let functions = vec![kernel(format!("k{}", cases.len()), op, count, from, to)];
            let mut single = Module { functions, ..Module::default() };
            if verify(&single).is_ok() {
                module.functions.append(&mut single.functions);
                cases.push((op, from, to));
            }
        }
    }
    (module, cases)
}

/// Edge cases and seeded random bits.
pub fn inputs(ty: Type, count: usize) -> Vec<Row> {
    let floats = [0.0, -0.0, 1.0, -2.5, 0.1, 300.5, -7e4, 3e9, 1e19, 1e-40, f64::INFINITY, f64::NAN];
    let integers = [0, 1, u64::MAX, 7, 33, 0x0101_0001, 1 << (ty.bits() - 1), u64::MAX >> 1];
    let edges =
        if ty.is_float() { floats.map(|it| eval::from_f64(ty, it)).to_vec() } else { integers.to_vec() };
    let mut state = 1u64;
    let mut next = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let random = state ^ state >> 29;
        if state >> 62 == 0 { random } else { edges[(state >> 33) as usize % edges.len()] }
    };
    (0..count).map(|_| [next(), next(), next(), 0, 0]).collect()
}

/// Runs each kernel on its inputs, and gives the rows with every NaN made alike.
pub fn interpret(mut module: Module, cases: &[(Op, Type, Type)], count: usize) -> Vec<Vec<Row>> {
    expand(&mut module, |_, _| false);
    let mut interpreter = Interpreter::new(&module);
    let address = interpreter.allocate(&[0; size_of::<Row>()]);
    let mut run = |id: u32, row: Row, ty: Type| {
        let size = size_of::<Row>();
        interpreter.bytes(address, size).unwrap().copy_from_slice(row.map(u64::to_le_bytes).as_flattened());
        interpreter.run_kernel(FunctionId(id), &address.to_le_bytes()).unwrap();
        let words = interpreter.bytes(address, size).unwrap().as_chunks().0;
        let mut row: Row = std::array::from_fn(|index| u64::from_le_bytes(words[index]));
        row[4] >>= 64 - 8 * ty.bytes();
        row.map(|bits| if ty.is_float() && eval::to_f64(ty, bits).is_nan() { u64::MAX } else { bits })
    };
    let cases = (0..).zip(cases);
    cases
        .map(|(id, &(_, from, to))| inputs(from, count).into_iter().map(|row| run(id, row, to)).collect())
        .collect()
}
