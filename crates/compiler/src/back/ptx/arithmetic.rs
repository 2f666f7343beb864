//! Arithmetic instructions, at the types that [`super::legalize`] leaves.

use anywarp_ir::{BinaryOp, CompareOp, ConvertOp, MathFn, Op, RoundedOp, Rounding, Type, UnaryOp};

use super::body::{Body, Register, put};

/// The instruction that computes a function within CUDA's documented error.
pub fn approximation(function: MathFn, ty: Type) -> Option<&'static str> {
    match (function, ty) {
        (MathFn::Rsqrt, _) => Some("rsqrt"),
        (MathFn::Exp2 | MathFn::FastExp2, Type::F32) => Some("ex2"),
        (MathFn::FastLog2, _) => Some("lg2"),
        (MathFn::FastSin, _) => Some("sin"),
        (MathFn::FastCos, _) => Some("cos"),
        (MathFn::FastTanh, _) => Some("tanh"),
        _ => None,
    }
}

/// The name and the kind of type (`b`, `s`, `u` or `f`) of a binary instruction.
pub fn binary_name(op: BinaryOp) -> (&'static str, char) {
    use BinaryOp::*;
    match op {
        Add => ("add", 's'),
        Sub => ("sub", 's'),
        Mul => ("mul.lo", 's'),
        MulHighS => ("mul.hi", 's'),
        MulHighU => ("mul.hi", 'u'),
        DivS => ("div", 's'),
        DivU => ("div", 'u'),
        RemS => ("rem", 's'),
        RemU => ("rem", 'u'),
        MinS => ("min", 's'),
        MinU => ("min", 'u'),
        MaxS => ("max", 's'),
        MaxU => ("max", 'u'),
        And => ("and", 'b'),
        Or => ("or", 'b'),
        Xor => ("xor", 'b'),
        Shl => ("shl", 'b'),
        ShrS => ("shr", 's'),
        ShrU => ("shr", 'u'),
        // An explicit rounding keeps the assembler from fusing these.
        FAdd => ("add.rn", 'f'),
        FSub => ("sub.rn", 'f'),
        FMul => ("mul.rn", 'f'),
        FDiv => ("div.rn", 'f'),
        FMin => ("min", 'f'),
        FMax => ("max", 'f'),
        CopySign => ("copysign", 'f'),
    }
}

pub fn compare_name(op: CompareOp) -> (&'static str, char) {
    use CompareOp::*;
    match op {
        Eq => ("eq", 'b'),
        Ne => ("ne", 'b'),
        LtS => ("lt", 's'),
        LtU => ("lt", 'u'),
        LeS => ("le", 's'),
        LeU => ("le", 'u'),
        FEq => ("eq", 'f'),
        FNe => ("neu", 'f'),
        FLt => ("lt", 'f'),
        FLe => ("le", 'f'),
        Unordered => ("nan", 'f'),
    }
}

/// PTX's name for `ty`, with integers of the given kind.
pub fn type_name(kind: char, ty: Type) -> String {
    match ty {
        Type::Bool => "pred".to_owned(),
        _ if ty.is_float() => ty.name().to_owned(),
        _ => format!("{kind}{}", ty.bits()),
    }
}

impl Body<'_> {
    pub fn arithmetic(&mut self, op: Op, d: Register, args: &[Register]) {
        match (op, args) {
            (Op::Const(bits), _) => put!(self, "mov.{} {d}, {bits:#x}", d.storage()),
            (Op::Unary(op), &[a]) => self.unary(op, d, a),
            (Op::Binary(op), &[a, b]) => self.binary(op, d, a, b),
            (Op::Fma, _) => self.simple("fma.rn", 'f', d, args),
            (Op::Compare(op), &[a, b]) => {
                let (name, kind) = compare_name(op);
                put!(self, "setp.{name}.{} {d}, {a}, {b}", type_name(kind, a.ty));
            }
            (Op::Select, &[condition, a, b]) => put!(self, "selp.{} {d}, {a}, {b}, {condition}", d.storage()),
            (Op::Convert(op), &[a]) => self.convert(op, "rn", d, a),
            (Op::Rounded(op, rounding), _) => self.rounded(op, rounding, d, args),
            (Op::Math(MathFn::FastExp2), _) if self.module.flush_approximations => {
                self.simple("ex2.approx.ftz", 'f', d, args)
            }
            (Op::Math(MathFn::FastLog2), _) if self.module.flush_approximations => {
                self.simple("lg2.approx.ftz", 'f', d, args)
            }
            (Op::Math(function), _) => {
                let name = approximation(function, d.ty).expect("the other functions are expanded");
                self.simple(&format!("{name}.approx"), 'f', d, args);
            }
            _ => unreachable!("{op:?} is not arithmetic, or was not verified"),
        }
    }

    fn simple(&mut self, name: &str, kind: char, d: Register, args: &[Register]) {
        let args: String = args.iter().map(|arg| format!(", {arg}")).collect();
        put!(self, "{name}.{} {d}{args}", type_name(kind, d.ty));
    }

    fn unary(&mut self, op: UnaryOp, d: Register, a: Register) {
        let mut round = |mode| put!(self, "cvt.{mode}.{0}.{0} {d}, {a}", d.ty);
        match op {
            UnaryOp::Floor => round("rmi"),
            UnaryOp::Ceil => round("rpi"),
            UnaryOp::Trunc => round("rzi"),
            UnaryOp::RoundEven => round("rni"),
            UnaryOp::Not => self.simple("not", 'b', d, &[a]),
            UnaryOp::Abs | UnaryOp::FAbs => self.simple("abs", 's', d, &[a]),
            UnaryOp::FNeg => self.simple("neg", 'f', d, &[a]),
            UnaryOp::Sqrt => self.simple("sqrt.rn", 'f', d, &[a]),
            UnaryOp::ReverseBits => self.simple("brev", 'b', d, &[a]),
            UnaryOp::Popcount | UnaryOp::LeadingZeros => {
                let (name, count) =
                    (if op == UnaryOp::Popcount { "popc" } else { "clz" }, self.fresh(Type::I32));
                put!(self, "{name}.{} {count}, {a}", a.storage());
                put!(self, "cvt.u{}.u32 {d}, {count}", d.ty.bits());
            }
        }
    }

    fn binary(&mut self, op: BinaryOp, d: Register, a: Register, b: Register) {
        use BinaryOp::*;
        let (name, kind) = binary_name(op);
        match op {
            CopySign => self.simple(name, kind, d, &[b, a]),
            Shl | ShrS | ShrU => {
                let count = self.fresh(Type::I32);
                put!(self, "cvt.u32.u{} {count}, {b}", b.ty.bits());
                put!(self, "and.b32 {count}, {count}, {}", d.ty.bits() - 1);
                self.simple(name, kind, d, &[a, count]);
            }
            // PTX leaves division by zero unspecified.
            DivS | DivU | RemS | RemU => {
                let by_zero = self.fresh(Type::Bool);
                self.simple(name, kind, d, &[a, b]);
                put!(self, "setp.eq.{} {by_zero}, {b}, 0", b.storage());
                put!(self, "selp.{} {d}, -1, {d}, {by_zero}", d.storage());
            }
            _ => self.simple(name, kind, d, &[a, b]),
        }
    }

    fn rounded(&mut self, op: RoundedOp, rounding: Rounding, d: Register, args: &[Register]) {
        let mode = match rounding {
            Rounding::TowardZero => "rz",
            Rounding::Down => "rm",
            Rounding::Up => "rp",
        };
        let name = match op {
            RoundedOp::Add => "add",
            RoundedOp::Mul => "mul",
            RoundedOp::Div => "div",
            RoundedOp::Fma => "fma",
            RoundedOp::Sqrt => "sqrt",
            RoundedOp::FloatToFloat => return self.convert(ConvertOp::FloatToFloat, mode, d, args[0]),
            RoundedOp::SignedToFloat => return self.convert(ConvertOp::SignedToFloat, mode, d, args[0]),
            RoundedOp::UnsignedToFloat => return self.convert(ConvertOp::UnsignedToFloat, mode, d, args[0]),
        };
        self.simple(&format!("{name}.{mode}"), 'f', d, args);
    }

    fn convert(&mut self, op: ConvertOp, mode: &str, d: Register, a: Register) {
        use ConvertOp::*;
        let kind = if matches!(op, SignExtend | SignedToFloat | FloatToSigned) { 's' } else { 'u' };
        let operands = format!("{}.{} {d}, {a}", type_name(kind, d.ty), type_name(kind, a.ty));
        match op {
            _ if op == Bitcast || d.ty == a.ty => self.copy(d, a),
            FloatToFloat if d.ty.bits() > a.ty.bits() => put!(self, "cvt.{operands}"),
            Truncate | ZeroExtend | SignExtend => put!(self, "cvt.{operands}"),
            FloatToSigned | FloatToUnsigned => {
                put!(self, "cvt.rzi.{operands}");
                // With a 64-bit side, the instruction turns NaN into the top bit.
                if d.ty.bits().max(a.ty.bits()) == 64 {
                    let is_nan = self.fresh(Type::Bool);
                    put!(self, "setp.nan.{} {is_nan}, {a}, {a}", a.ty);
                    put!(self, "selp.{} {d}, 0, {d}, {is_nan}", d.storage());
                }
            }
            _ => put!(self, "cvt.{mode}.{operands}"),
        }
    }
}
