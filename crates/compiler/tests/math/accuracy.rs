//! Each function keeps within CUDA's documented error, and follows C on special values.

use anywarp_compiler::passes::expand::math_function;
use anywarp_ir::eval::{from_f64, to_f64};
use anywarp_ir::interpret::Interpreter;
use anywarp_ir::{MathFn, Module, Op, Type};
use fastrand::Rng;

use crate::reference::{self, Tolerance};
use crate::{ENTRY, arguments, expanded, fully_expanded, samples};

fn math_module(function: MathFn, ty: Type) -> Module {
    expanded(Op::Math(function), &vec![ty; function.arity()], ty)
}

/// The worst errors seen.
#[derive(Default)]
struct Worst {
    ulps: u64,
    /// As a share of an absolute or relative tolerance.
    share: f64,
}

impl Worst {
    /// Records the error of `got`, and says whether it is allowed.
    fn accepts(&mut self, ty: Type, got: u64, exact: f64, tolerance: Tolerance) -> bool {
        let (value, wanted) = (to_f64(ty, got), from_f64(ty, exact));
        if exact.is_nan() || value.is_nan() {
            return exact.is_nan() && value.is_nan();
        }
        if got == wanted {
            return true;
        }
        let limit = match tolerance {
            Tolerance::Ulps(limit) => {
                self.ulps = self.ulps.max(got.abs_diff(wanted));
                return got.abs_diff(wanted) <= limit;
            }
            Tolerance::Absolute(limit) => limit,
            Tolerance::Relative(limit) => limit * exact.abs(),
        };
        self.share = self.share.max((value - exact).abs() / limit);
        (value - exact).abs() <= limit
    }
}

/// Prints the worst error, and returns the first few failures.
fn measure(function: MathFn, ty: Type, module: &Module) -> Vec<String> {
    let special = arguments::special(ty);
    let seconds = if function.arity() == 2 { &special[..] } else { &[0] };
    let special = special.iter().flat_map(|&x| seconds.iter().map(move |&y| [x, y]));
    let mut rng = Rng::with_seed(function as u64);
    let random = (0..samples()).map(|_| arguments::random(function, ty, &mut rng));

    let (mut interpreter, mut worst, mut failures) = (Interpreter::new(module), Worst::default(), Vec::new());
    for (args, is_special) in special.map(|args| (args, true)).chain(random.map(|args| (args, false))) {
        let got = interpreter.call(ENTRY, &args[..function.arity()]).unwrap()[0];
        let [x, y] = args.map(|bits| to_f64(ty, bits));
        let exact = reference::evaluate(function, x, y);
        let must_match = is_special && (exact == 0.0 || exact.is_infinite());
        let tolerance = if must_match { Tolerance::Ulps(0) } else { reference::tolerance(function, ty, x) };
        if !worst.accepts(ty, got, exact, tolerance) && failures.len() < 4 {
            failures.push(format!("{function}({x:e}, {y:e}) in {ty}: {:e}, not {exact:e}", to_f64(ty, got)));
        }
    }
    println!("{function} {ty}: {} ulps; {:.2} of other tolerances", worst.ulps, worst.share);
    failures
}

fn assert_accurate(functions: &[MathFn], ty: Type, module: impl Fn(MathFn, Type) -> Module) {
    let failures: Vec<_> = functions.iter().flat_map(|&it| measure(it, ty, &module(it, ty))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn single_precision() {
    assert_accurate(MathFn::ALL, Type::F32, math_module);
}

#[test]
fn double_precision() {
    let mut functions = MathFn::ALL.to_vec();
    functions.retain(|function| !function.name().starts_with("fast"));
    assert_accurate(&functions, Type::F64, math_module);
}

/// Our `FastExp2` and `FastLog2` stand in for the instructions.
#[test]
fn forms_over_native_instructions() {
    use MathFn::*;
    assert_accurate(&[Exp, Exp2, Exp10, Log, Tanh, Erf], Type::F32, |function, ty| {
        fully_expanded(math_function(function, ty))
    });
}

/// Programs truncate such results to integers, or compare them for equality.
#[test]
fn exact_results_are_exact() {
    use MathFn::*;
    let mut cases = vec![(Erfc, [0.0; 2], 1.0), (Normcdf, [0.0; 2], 0.5), (Hypot, [3.0, 4.0], 5.0)];
    cases.extend([Exp, Cos, FastCos, Cosh, Erfcx].map(|function| (function, [0.0; 2], 1.0)));
    let mut factorial = 1.0;
    for n in (1..=10).map(f64::from) {
        let power = |base: f64| (0..n as u32).map(|_| base).product::<f64>();
        let inverses = [(Exp2, Log2, 2.0), (FastExp2, FastLog2, 2.0), (Exp10, Log10, 10.0)];
        for (exp, log, base) in inverses {
            cases.extend([(exp, [n; 2], power(base)), (log, [power(base); 2], n)]);
        }
        cases.extend([-3.0, 5.0, 10.0].map(|base| (Pow, [base, n], power(base))));
        cases.extend([(Pow, [n * n, 0.5], n), (Cbrt, [n * n * n; 2], n), (Tgamma, [n; 2], factorial)]);
        cases.extend([(Rsqrt, [power(4.0); 2], power(0.5)), (Cospi, [n; 2], power(-1.0))]);
        factorial *= n;
    }
    for ty in [Type::F32, Type::F64] {
        for &(function, args, wanted) in
            cases.iter().filter(|case| ty == Type::F32 || !case.0.name().starts_with("fast"))
        {
            let bits = &args.map(|arg| from_f64(ty, arg))[..function.arity()];
            let got = Interpreter::new(&math_module(function, ty)).call(ENTRY, bits).unwrap()[0];
            assert_eq!(to_f64(ty, got), wanted, "{function}{args:?} in {ty}");
        }
    }
}

/// The arguments of each type that lie closest to a multiple of π/2.
#[test]
fn reduction_survives_the_worst_cancellation() {
    let worst =
        [(Type::F32, 16_367_173.0 * 72f64.exp2()), (Type::F64, 6_381_956_970_095_103.0 * 797f64.exp2())];
    for (ty, x) in worst {
        for function in [MathFn::Sin, MathFn::Cos, MathFn::Tan] {
            let got =
                Interpreter::new(&math_module(function, ty)).call(ENTRY, &[from_f64(ty, x)]).unwrap()[0];
            let exact = reference::evaluate(function, x, 0.0);
            assert!(Worst::default().accepts(ty, got, exact, Tolerance::Ulps(1)), "{function} in {ty}");
        }
    }
}
