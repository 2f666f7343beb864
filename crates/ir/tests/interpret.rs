use anywarp_ir::interpret::{Fault, Interpreter};
use anywarp_ir::{
    AtomicOp, Builder, Builtin, Expr, Function, FunctionId, Global, GlobalId, MathFn, Module, Op, Relocation,
    Space, Symbol, Type,
};

/// A module whose only function maps one value of type `ty` to `body`'s result.
fn module(ty: Type, body: impl for<'b> FnOnce(&'b Builder, Expr<'b>) -> Expr<'b>) -> Module {
    let b = Builder::new(Function::new("f"));
    let result = body(&b, b.param(ty)).value();
    Module { functions: vec![b.finish(&[result])], ..Module::default() }
}

const F: FunctionId = FunctionId(0);

fn variable(space: Space, size: u64, relocations: Vec<Relocation>) -> Global {
    Global { name: format!("{space}{size}"), space, size, align: 8, init: Vec::new(), relocations }
}

#[test]
fn loops_run_until_the_step_limit() {
    let module = module(Type::I32, |b, n| {
        let (i, sum) = (b.var(n), b.var(n.constant(0)));
        b.while_(
            || b.get(i).ne(0),
            || {
                b.set(sum, b.get(sum) + b.get(i));
                b.set(i, b.get(i) - 1);
            },
        );
        b.get(sum)
    });
    let mut interpreter = Interpreter::new(&module);
    interpreter.set_step_limit(10_000);
    assert_eq!(interpreter.call(F, &[10_000]), Err(Fault::StepLimit));
    assert_eq!(interpreter.call(F, &[100]), Ok(vec![5050]));
}

#[test]
fn each_call_has_its_own_frame() {
    let module = module(Type::I32, |b, n| {
        b.with_function(|function| function.reserve_frame(4, 4));
        let frame = b.op(Op::FrameAddress, &[], Type::I64);
        b.store(Space::Local, frame, n);
        b.if_(n.gt(1), || {
            let rest = b.op(Op::Call(F), &[n - 1], Type::I32);
            b.store(Space::Local, frame, b.load(Space::Local, frame, Type::I32) * rest);
        });
        b.load(Space::Generic, b.op(Op::ToGeneric(Space::Local), &[frame], Type::I64), Type::I32)
    });
    let mut interpreter = Interpreter::new(&module);
    assert_eq!(interpreter.call(F, &[1000]), Err(Fault::CallDepth));
    assert_eq!(interpreter.call(F, &[5]), Ok(vec![120]));
}

#[test]
fn accesses_are_checked() {
    let module = module(Type::I64, |b, address| {
        b.op(Op::Atomic(AtomicOp::Increment, Space::Global), &[address, b.int(Type::I32, 9)], Type::I32)
    });
    let mut interpreter = Interpreter::new(&module);
    let address = interpreter.allocate(&[7, 0, 0, 0]);
    assert_eq!(interpreter.call(F, &[address]), Ok(vec![7]));
    assert_eq!(interpreter.bytes(address, 4).unwrap(), [8, 0, 0, 0]);
    assert_eq!(interpreter.call(F, &[address + 4]), Err(Fault::BadAddress(Space::Global, address + 4)));
    assert_eq!(interpreter.call(F, &[address + 1]), Err(Fault::Misaligned(Space::Global, address + 1)));
    assert_eq!(interpreter.call(F, &[0]), Err(Fault::BadAddress(Space::Global, 0)));
}

#[test]
fn a_kernel_reaches_dynamic_shared_memory_through_a_relocation() {
    let b = Builder::new(Function::new("kernel"));
    let pointer = b.load(Space::Global, b.op(Op::GlobalAddress(GlobalId(1)), &[], Type::I64), Type::I64);
    let argument = b.load(Space::Param, b.int(Type::I64, 0), Type::I32);
    b.store(Space::Generic, pointer, argument + b.builtin(Builtin::ThreadX));
    let relocation = Relocation { offset: 0, target: Symbol::Global(GlobalId(0)), addend: 4 };
    let globals = vec![variable(Space::Shared, 0, Vec::new()), variable(Space::Global, 8, vec![relocation])];
    let module = Module { functions: vec![b.finish(&[])], globals, ..Module::default() };

    let mut interpreter = Interpreter::new(&module);
    interpreter.set_builtin(Builtin::DynamicSharedBytes, 8);
    interpreter.set_builtin(Builtin::ThreadX, 2);
    assert_eq!(interpreter.run_kernel(F, &40u32.to_le_bytes()), Ok(()));
    let shared = interpreter.global_address(GlobalId(0));
    assert_eq!(interpreter.bytes(shared, 8).unwrap(), [0, 0, 0, 0, 42, 0, 0, 0]);
}

#[test]
fn the_thread_is_alone_in_its_warp() {
    let module = module(Type::Bool, |b, vote| b.op(Op::Ballot, &[vote, b.int(Type::I32, -1)], Type::I32));
    let mut interpreter = Interpreter::new(&module);
    interpreter.set_builtin(Builtin::Lane, 3);
    assert_eq!(interpreter.call(F, &[1]), Ok(vec![8]));
    assert_eq!(interpreter.call(F, &[0]), Ok(vec![0]));
}

#[test]
fn math_must_be_expanded_first() {
    let module = module(Type::F32, |_, x| x.math(MathFn::Exp));
    assert_eq!(Interpreter::new(&module).call(F, &[0]), Err(Fault::Unsupported(Op::Math(MathFn::Exp))));
}
