//! Arithmetic on scalars and vectors alike, without LLVM's undefined cases.

use anywarp_ir::{BinaryOp, CompareOp, ConvertOp, MathFn, Op, Type, UnaryOp};

use super::abi::Isa;
use super::llvm::{BOOL, I32, Ty, Val, Writer};

/// Gives `None` for what the passes should have expanded. `from` is the first argument's type.
pub fn emit(w: &Writer, op: Op, from: Type, to: Type, args: &[Val]) -> Option<Val> {
    Some(match (op, args) {
        (Op::Unary(op), &[a]) => unary(w, op, a),
        (Op::Binary(op), &[a, b]) => binary(w, op, a, b),
        (Op::Fma, _) => w.elementwise("fma", args),
        (Op::Compare(op), &[a, b]) => w.compare(predicate(op), a, b),
        (Op::Select, &[condition, a, b]) => w.select(condition, a, b),
        (Op::Convert(op), &[a]) => convert(w, op, from, to, a),
        (Op::Math(MathFn::Rsqrt), &[a]) => reciprocal_sqrt(w, a),
        _ => return None,
    })
}

/// Whether `emit` has its own form of a math function.
pub fn is_native(function: MathFn, ty: Type) -> bool {
    function == MathFn::Rsqrt && ty == Type::F32
}

fn unary(w: &Writer, op: UnaryOp, a: Val) -> Val {
    let name = match op {
        UnaryOp::Not => return w.not(a),
        UnaryOp::FNeg => return w.def(a.ty, format_args!("fneg {a}")),
        UnaryOp::Abs => return w.elementwise("abs", &[a, BOOL.int(0)]),
        UnaryOp::LeadingZeros => return w.elementwise("ctlz", &[a, BOOL.int(0)]),
        UnaryOp::Popcount => "ctpop",
        UnaryOp::ReverseBits => "bitreverse",
        UnaryOp::FAbs => "fabs",
        // Without the fence, LLVM drops code that swaps the root's NaN for another.
        UnaryOp::Sqrt => return w.elementwise("arithmetic.fence", &[w.elementwise("sqrt", &[a])]),
        UnaryOp::Floor => "floor",
        UnaryOp::Ceil => "ceil",
        UnaryOp::Trunc => "trunc",
        UnaryOp::RoundEven => "rint",
    };
    w.elementwise(name, &[a])
}

pub fn binary(w: &Writer, op: BinaryOp, a: Val, b: Val) -> Val {
    use BinaryOp::*;
    let shift = |name| w.binary(name, a, w.with_int("and", b, i64::from(a.ty.element.bits()) - 1));
    match op {
        Add | Sub | Mul | And | Or | Xor | FAdd | FSub | FMul | FDiv => w.binary(op.name(), a, b),
        Shl => shift("shl"),
        ShrS => shift("ashr"),
        ShrU => shift("lshr"),
        MinS | MinU | MaxS | MaxU => w.elementwise(extremum_name(op), &[a, b]),
        MulHighS => multiply_high(w, "sext", a, b),
        MulHighU => multiply_high(w, "zext", a, b),
        DivS | DivU | RemS | RemU => divide(w, matches!(op, DivS | RemS), matches!(op, RemS | RemU), a, b),
        FMin | FMax => float_extremum(w, op == FMax, a, b),
        CopySign => w.elementwise("copysign", &[a, b]),
    }
}

/// LLVM's name for an integer minimum or maximum; other operations keep their own.
pub fn extremum_name(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::MinS => "smin",
        BinaryOp::MinU => "umin",
        BinaryOp::MaxS => "smax",
        BinaryOp::MaxU => "umax",
        other => other.name(),
    }
}

fn predicate(op: CompareOp) -> &'static str {
    match op {
        CompareOp::Eq => "eq",
        CompareOp::Ne => "ne",
        CompareOp::LtS => "slt",
        CompareOp::LtU => "ult",
        CompareOp::LeS => "sle",
        CompareOp::LeU => "ule",
        CompareOp::FEq => "oeq",
        CompareOp::FNe => "une",
        CompareOp::FLt => "olt",
        CompareOp::FLe => "ole",
        CompareOp::Unordered => "uno",
    }
}

/// Spells a type that [`Ty`] cannot hold.
fn with_lanes(ty: Ty, element: &str) -> String {
    if ty.lanes == 0 { element.to_owned() } else { format!("<{} x {element}>", ty.lanes) }
}

/// Keeps an operation that LLVM does lane by lane from being repeated all over the code.
fn out_of_line(w: &Writer, name: &str, args: &[Val], ty: Ty, body: impl Fn(&Writer, &[Val]) -> Val) -> Val {
    if ty.lanes < 2 {
        return body(w, args);
    }
    let per_lane = |w: &Writer, args: &[Val]| {
        w.each_lane(ty.of(Type::Bool).int(1), args, |_, args| Some(body(w, args))).into_iter().collect()
    };
    w.helper(name, "noinline", args, &[ty], per_lane)[0]
}

fn multiply_high(w: &Writer, extend: &str, a: Val, b: Val) -> Val {
    let bits = a.ty.element.bits();
    let body = |w: &Writer, args: &[Val]| {
        let (ty, double) = (args[0].ty, format!("i{}", 2 * bits));
        let wide = with_lanes(ty, &double);
        let [x, y, count] = [args[0], args[1], ty.int(bits.into())]
            .map(|v| w.temporary(format_args!("{extend} {v} to {wide}")));
        let product = w.temporary(format_args!("mul {wide} {x}, {y}"));
        let high = w.temporary(format_args!("lshr {wide} {product}, {count}"));
        w.def(ty, format_args!("trunc {wide} {high} to {ty}"))
    };
    if bits == 64 {
        out_of_line(w, &format!("mulhi.{extend}"), &[a, b], a.ty, body)
    } else {
        body(w, &[a, b])
    }
}

fn divide(w: &Writer, signed: bool, wants_remainder: bool, a: Val, b: Val) -> Val {
    let body = |w: &Writer, args: &[Val]| {
        let (a, b, ty) = (args[0], args[1], args[0].ty);
        let by_zero = w.compare("eq", b, ty.int(0));
        let negates = if signed { w.compare("eq", b, ty.int(-1)) } else { ty.of(Type::Bool).int(0) };
        let divisor = w.select(w.binary("or", by_zero, negates), ty.int(1), b);
        let quotient = if ty.lanes > 1 && b.bits().is_none() {
            // No processor divides vectors of integers, but f64 gives the exact quotient.
            let [x, y] = [a, divisor].map(|v| w.cast(if signed { "sitofp" } else { "uitofp" }, v, Type::F64));
            w.cast(if signed { "fptosi" } else { "fptoui" }, w.binary("fdiv", x, y), ty.element)
        } else {
            w.binary(if signed { "sdiv" } else { "udiv" }, a, divisor)
        };
        let quotient = w.select(negates, w.binary("sub", ty.int(0), a), quotient);
        let result =
            if wants_remainder { w.binary("sub", a, w.binary("mul", quotient, b)) } else { quotient };
        w.select(by_zero, ty.int(-1), result)
    };
    if a.ty.element != Type::I64 || a.ty.lanes < 2 {
        return body(w, &[a, b]);
    }
    // Sizes and indices are often 64 bits wide, and seldom that large.
    let high_bits = w.with_int("lshr", w.binary("or", a, b), 31);
    let is_small = w.binary("and", w.compare("eq", high_bits, a.ty.int(0)), w.compare("ne", b, a.ty.int(0)));
    let narrow = || {
        let [a, b] = [a, b].map(|v| w.resize(v, Type::I32, false));
        vec![w.resize(divide(w, true, wants_remainder, a, b), Type::I64, false)]
    };
    w.either(w.all(is_small), narrow, || {
        vec![out_of_line(w, &format!("divide.{signed}.{wants_remainder}"), &[a, b], a.ty, body)]
    })[0]
}

/// Applies `op` to each whole AVX-512 register of f32 vectors, if that is what they fill.
fn per_zmm(w: &Writer, args: &[Val], op: impl Fn(&[Val]) -> Val) -> Option<Val> {
    let ty = args[0].ty;
    (w.unit.isa == Isa::Avx512 && ty.element == Type::F32 && ty.lanes >= 16).then(|| {
        let parts: Vec<Vec<Val>> = args.iter().map(|&arg| w.split(arg, 16)).collect();
        let results =
            (0..parts[0].len()).map(|index| op(&parts.iter().map(|part| part[index]).collect::<Vec<_>>()));
        w.concat(&results.collect::<Vec<_>>())
    })
}

fn every_lane() -> Val {
    Ty::scalar(Type::I16).int(-1)
}

fn float_extremum(w: &Writer, is_max: bool, a: Val, b: Val) -> Val {
    // Processors skip only a quiet NaN, and GPUs a signalling one too.
    let a = w.select(w.compare("uno", a, a), b, a);
    let b = w.select(w.compare("uno", b, b), a, b);
    let range = |args: &[Val]| {
        let (choice, current_rounding) = (I32.int(4 | i64::from(is_max)), I32.int(4));
        let args = [args[0], args[1], choice, args[0], every_lane(), current_rounding];
        w.intrinsic("x86.avx512.mask.range.ps.512", args[0].ty, &args)
    };
    per_zmm(w, &[a, b], range).unwrap_or_else(|| {
        let either = w.select(w.compare(if is_max { "ogt" } else { "olt" }, a, b), a, b);
        // Of two zeros, the bits say which is the larger.
        let [x, y] = [a, b].map(|v| w.cast("bitcast", v, v.ty.element.as_int()));
        let signed = w.cast("bitcast", w.binary(if is_max { "and" } else { "or" }, x, y), a.ty.element);
        w.select(w.compare("oeq", a, b), signed, either)
    })
}

fn reciprocal_sqrt(w: &Writer, x: Val) -> Val {
    let estimate = |args: &[Val]| {
        w.intrinsic("x86.avx512.rsqrt14.ps.512", args[0].ty, &[args[0], args[0], every_lane()])
    };
    let Some(y) = per_zmm(w, &[x], estimate) else {
        return w.binary("fdiv", x.ty.float(1.0), w.elementwise("sqrt", &[x]));
    };
    // One Newton step. For zero and infinity it gives NaN, where the estimate is exact.
    let error = w.elementwise("fma", &[w.binary("fmul", x, y), y, x.ty.float(-1.0)]);
    let refined = w.elementwise("fma", &[w.binary("fmul", y, x.ty.float(-0.5)), error, y]);
    w.select(w.compare("ord", error, error), refined, y)
}

fn convert(w: &Writer, op: ConvertOp, from: Type, to: Type, a: Val) -> Val {
    let half = with_lanes(a.ty, "half");
    let name = match op {
        ConvertOp::Truncate => "trunc",
        ConvertOp::ZeroExtend => "zext",
        ConvertOp::SignExtend => "sext",
        ConvertOp::Bitcast => "bitcast",
        ConvertOp::SignedToFloat => "sitofp",
        ConvertOp::UnsignedToFloat => "uitofp",
        ConvertOp::FloatToSigned => return float_to_int(w, true, a, to),
        ConvertOp::FloatToUnsigned => return float_to_int(w, false, a, to),
        ConvertOp::FloatToFloat if from == Type::F16 || to == Type::F16 => {
            let (first, second) =
                if from == Type::F16 { ("bitcast", "fpext") } else { ("fptrunc", "bitcast") };
            let between = w.temporary(format_args!("{first} {a} to {half}"));
            return w.def(a.ty.of(to), format_args!("{second} {half} {between} to {}", a.ty.of(to)));
        }
        ConvertOp::FloatToFloat if to == Type::F64 => "fpext",
        ConvertOp::FloatToFloat => "fptrunc",
    };
    if w.unit.isa == Isa::Neon && (from, to) == (Type::I64, Type::F32) {
        // For vectors LLVM goes through f64, which rounds twice.
        return out_of_line(w, name, &[a], a.ty.of(to), |w, args| w.cast(name, args[0], to));
    }
    w.cast(name, a, to)
}

fn float_to_int(w: &Writer, signed: bool, a: Val, to: Type) -> Val {
    let (name, ty) = (if signed { "fptosi" } else { "fptoui" }, a.ty.of(to));
    if w.unit.isa == Isa::Neon || !a.is_vector() {
        return w.intrinsic(&format!("{name}.sat.{}.{}", ty.suffix(), a.ty.suffix()), ty, &[a]);
    }
    // On x86, LLVM would saturate one lane at a time.
    let most = to.truncate(u64::MAX) >> u32::from(signed);
    let limit = 2f64.powi(most.count_ones() as i32);
    let (lowest, least) = if signed { (-limit, !most) } else { (0.0, 0) };
    let value = w.freeze(w.cast(name, a, to));
    let value = w.select(w.compare("oge", a, a.ty.float(limit)), ty.constant(most), value);
    let value = w.select(w.compare("ole", a, a.ty.float(lowest)), ty.constant(least), value);
    w.select(w.compare("uno", a, a), ty.int(0), value)
}
