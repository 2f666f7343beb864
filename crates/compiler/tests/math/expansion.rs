//! The shape of the expanded code.

use anywarp_compiler::passes::expand::{expand, math_function};
use anywarp_ir::interpret::Interpreter;
use anywarp_ir::{Builder, Function, MathFn, Module, Op, Type, verify};

use crate::{ENTRY, expanded, fully_expanded};

/// The function's operations, other than constants and bit casts, which cost nothing.
fn operations(function: &Function) -> Vec<Op> {
    let mut ops = Vec::new();
    function.body.for_each_inst(&mut |inst| ops.push(inst.op));
    ops.retain(|op| !matches!(op, Op::Const(_) | Op::Convert(anywarp_ir::ConvertOp::Bitcast)));
    ops
}

/// Applies each function in turn, inside an `if`.
fn chain(functions: &[MathFn]) -> Function {
    let b = Builder::new(Function::new("chain"));
    let x = b.var(b.param(Type::F32));
    b.if_(b.get(x).gt(0.0), || b.set(x, functions.iter().fold(b.get(x), |x, &function| x.math(function))));
    let result = b.get(x).value();
    b.finish(&[result])
}

#[test]
fn large_functions_are_shared() {
    use MathFn::*;
    let module = fully_expanded(chain(&[Tgamma, Exp2, Tgamma, Cbrt, Tgamma, Log2]));
    let names: Vec<_> = module.functions.iter().map(|function| function.name.as_str()).collect();
    assert_eq!(names, ["chain", "__anywarp_tgamma_f32", "__anywarp_cbrt_f32"]);
    // 1, 1, 2, 1, 1, 1, 0
    assert_eq!(Interpreter::new(&module).call(ENTRY, &[1f32.to_bits().into()]), Ok(vec![0]));
}

#[test]
fn native_operations_stay_and_serve_others() {
    let mut module = Module { functions: vec![chain(&[MathFn::Rsqrt, MathFn::Exp])], ..Module::default() };
    let native = [Op::Math(MathFn::Rsqrt), Op::Math(MathFn::FastExp2)];
    expand(&mut module, |_, inst| native.contains(&inst.op));
    let mut left = operations(&module.functions[0]);
    left.retain(|op| matches!(op, Op::Math(_)));
    assert_eq!(left, native);
}

#[test]
fn standalone_functions_need_only_approximate_instructions() {
    for (&function, ty) in MathFn::ALL.iter().flat_map(|it| [(it, Type::F32), (it, Type::F64)]) {
        let standalone = math_function(function, ty);
        for op in operations(&standalone) {
            let allowed = match op {
                Op::Math(used) => {
                    ty == Type::F32 && (used == MathFn::Rsqrt || used.name().starts_with("fast"))
                }
                Op::Get(_) | Op::Set(_) => true,
                other => other.is_arithmetic(),
            };
            assert!(allowed, "{function} in {ty} uses {op:?}");
        }
        assert!(standalone.value_types.iter().all(|used| used.bits() <= ty.bits()), "{function} in {ty}");
        verify(&Module { functions: vec![standalone], ..Module::default() }).unwrap();
    }
}

#[test]
fn the_hottest_functions_stay_short() {
    let portable = |function| operations(&expanded(Op::Math(function), &[Type::F32], Type::F32).functions[0]);
    assert!(portable(MathFn::Exp).len() <= 18);
    assert!(portable(MathFn::Log).len() <= 26);
    assert!(operations(&math_function(MathFn::Exp, Type::F32)).len() <= 9);
}
