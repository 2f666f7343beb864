//! The meaning of the exact arithmetic operations, on values held as zero-extended bits.

use half::{bf16, f16};

use crate::{BinaryOp, CompareOp, ConvertOp, Op, Type, UnaryOp};

/// Evaluates `op`, whose first argument has type `from` and whose result has type `to`.
///
/// Returns `None` for operations that are not arithmetic, and for `Math` and `Rounded`.
pub fn evaluate(op: Op, from: Type, to: Type, args: &[u64]) -> Option<u64> {
    let bits = match (op, args) {
        (Op::Const(bits), []) => bits,
        (Op::Unary(op), &[a]) => unary(op, to, a),
        (Op::Binary(op), &[a, b]) => binary(op, to, a, b),
        (Op::Fma, &[a, b, c]) => fma(to, a, b, c),
        (Op::Compare(op), &[a, b]) => compare(op, from, a, b).into(),
        (Op::Select, &[condition, a, b]) => [b, a][condition as usize & 1],
        (Op::Convert(op), &[a]) => convert(op, from, to, a),
        _ => return None,
    };
    Some(to.truncate(bits))
}

/// Widens a float of type `ty`, exactly.
pub fn to_f64(ty: Type, bits: u64) -> f64 {
    match ty {
        Type::F16 => f16::from_bits(bits as u16).to_f64(),
        Type::BF16 => bf16::from_bits(bits as u16).to_f64(),
        Type::F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// Rounds to the nearest float of type `ty`.
pub fn from_f64(ty: Type, value: f64) -> u64 {
    // Rounding to odd on the way keeps the second rounding from meeting a false tie.
    let odd = || {
        let near = value as f32;
        let exact = f64::from(near) == value || value.is_nan();
        let overshot = f64::from(near).abs() > value.abs();
        if exact { near } else { f32::from_bits((near.to_bits() - u32::from(overshot)) | 1) }
    };
    match ty {
        Type::F16 => f16::from_f32(odd()).to_bits().into(),
        Type::BF16 => bf16::from_f32(odd()).to_bits().into(),
        Type::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

fn sign_bit(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

fn unary(op: UnaryOp, ty: Type, a: u64) -> u64 {
    let float = |f: fn(f64) -> f64| from_f64(ty, f(to_f64(ty, a)));
    match op {
        UnaryOp::Not => !a,
        UnaryOp::Abs => ty.sign_extend(a).unsigned_abs(),
        UnaryOp::Popcount => a.count_ones().into(),
        UnaryOp::LeadingZeros => (a.leading_zeros() - (64 - ty.bits())).into(),
        UnaryOp::ReverseBits => a.reverse_bits() >> (64 - ty.bits()),
        UnaryOp::FNeg => a ^ sign_bit(ty),
        UnaryOp::FAbs => a & !sign_bit(ty),
        UnaryOp::Sqrt => float(f64::sqrt),
        UnaryOp::Floor => float(f64::floor),
        UnaryOp::Ceil => float(f64::ceil),
        UnaryOp::Trunc => float(f64::trunc),
        UnaryOp::RoundEven => float(f64::round_ties_even),
    }
}

fn binary(op: BinaryOp, ty: Type, a: u64, b: u64) -> u64 {
    use BinaryOp::*;
    let (sa, sb) = (ty.sign_extend(a), ty.sign_extend(b));
    let (x, y) = (to_f64(ty, a), to_f64(ty, b));
    let count = b as u32 % ty.bits();
    match op {
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        MulHighS => ((i128::from(sa) * i128::from(sb)) >> ty.bits()) as u64,
        MulHighU => ((u128::from(a) * u128::from(b)) >> ty.bits()) as u64,
        DivS | DivU | RemS | RemU if b == 0 => u64::MAX,
        DivS => sa.wrapping_div(sb) as u64,
        DivU => a / b,
        RemS => sa.wrapping_rem(sb) as u64,
        RemU => a % b,
        MinS => sa.min(sb) as u64,
        MinU => a.min(b),
        MaxS => sa.max(sb) as u64,
        MaxU => a.max(b),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << count,
        ShrS => (sa >> count) as u64,
        ShrU => a >> count,
        // f64 has more than twice the digits of the narrower types, so rounding twice is harmless.
        FAdd => from_f64(ty, x + y),
        FSub => from_f64(ty, x - y),
        FMul => from_f64(ty, x * y),
        FDiv => from_f64(ty, x / y),
        FMin | FMax if x.is_nan() => b,
        FMin | FMax if y.is_nan() => a,
        FMin => [b, a][usize::from(x.total_cmp(&y).is_lt())],
        FMax => [b, a][usize::from(x.total_cmp(&y).is_gt())],
        CopySign => (a & !sign_bit(ty)) | (b & sign_bit(ty)),
    }
}

fn fma(ty: Type, a: u64, b: u64, c: u64) -> u64 {
    let [a, b, c] = [a, b, c].map(|bits| to_f64(ty, bits));
    if ty == Type::F64 {
        return a.mul_add(b, c).to_bits();
    }
    // The product is exact; the sum is rounded to odd so that only the last rounding counts.
    let product = a * b;
    let sum = product + c;
    let from_c = sum - product;
    let error = (product - (sum - from_c)) + (c - from_c);
    if !sum.is_finite() || error == 0.0 {
        return from_f64(ty, sum);
    }
    let overshot = (error < 0.0) != (sum < 0.0);
    from_f64(ty, f64::from_bits((sum.to_bits() - u64::from(overshot)) | 1))
}

fn compare(op: CompareOp, ty: Type, a: u64, b: u64) -> bool {
    let (x, y) = (to_f64(ty, a), to_f64(ty, b));
    match op {
        CompareOp::Eq => a == b,
        CompareOp::Ne => a != b,
        CompareOp::LtS => ty.sign_extend(a) < ty.sign_extend(b),
        CompareOp::LtU => a < b,
        CompareOp::LeS => ty.sign_extend(a) <= ty.sign_extend(b),
        CompareOp::LeU => a <= b,
        CompareOp::FEq => x == y,
        CompareOp::FNe => x != y,
        CompareOp::FLt => x < y,
        CompareOp::FLe => x <= y,
        CompareOp::Unordered => x.is_nan() || y.is_nan(),
    }
}

fn convert(op: ConvertOp, from: Type, to: Type, a: u64) -> u64 {
    match op {
        ConvertOp::Truncate | ConvertOp::ZeroExtend | ConvertOp::Bitcast => a,
        ConvertOp::SignExtend => from.sign_extend(a) as u64,
        ConvertOp::FloatToFloat => from_f64(to, to_f64(from, a)),
        ConvertOp::SignedToFloat => {
            let value = from.sign_extend(a);
            unsigned_to_float(to, value.unsigned_abs()) | if value < 0 { sign_bit(to) } else { 0 }
        }
        ConvertOp::UnsignedToFloat => unsigned_to_float(to, a),
        ConvertOp::FloatToSigned => {
            let most = i64::MAX >> (64 - to.bits());
            (to_f64(from, a) as i64).clamp(-most - 1, most) as u64
        }
        ConvertOp::FloatToUnsigned => (to_f64(from, a) as u64).min(to.truncate(u64::MAX)),
    }
}

fn unsigned_to_float(ty: Type, value: u64) -> u64 {
    if ty == Type::F64 || value < 1 << 53 {
        return from_f64(ty, value as f64);
    }
    let sticky = u64::from(value & 0x7ff != 0) << 11;
    from_f64(ty, (value & !0x7ff | sticky) as f64)
}
