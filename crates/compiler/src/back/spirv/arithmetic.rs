//! Arithmetic, once [`guards`](super::guards) has made its operands safe.

use anywarp_ir::{self as ir, BinaryOp, CompareOp, ConvertOp, Inst, MathFn, Type, UnaryOp};
use spirv::{Capability, Decoration, GlslStd450Op as Glsl, Op};

use super::emitter::Emitter;
use super::writer::Id;
use crate::Result;

impl Emitter<'_> {
    pub fn arithmetic(&mut self, inst: &Inst) -> Result<()> {
        let (result, args) = (inst.results[0], self.ids(&inst.args));
        if let Some(word) = self.pair(inst) {
            self.set(result, word);
            return Ok(());
        }
        let ty = self.function.type_of(result);
        let from = inst.args.first().map_or(ty, |&arg| self.function.type_of(arg));
        let id = match inst.op {
            ir::Op::Const(bits) => {
                self.body.constants.insert(result, bits);
                Some(self.w.constant(ty, bits))
            }
            ir::Op::Unary(op) => Some(self.unary(op, ty, &args)),
            ir::Op::Binary(op) => {
                if let (BinaryOp::Add, Some(&bits)) = (op, self.body.constants.get(&inst.args[1])) {
                    self.body.sums.insert(result, (inst.args[0], ty.sign_extend(bits)));
                }
                self.binary(op, ty, &args)
            }
            ir::Op::Fma => Some(self.fma(ty, &args)),
            ir::Op::Compare(op) => Some(self.compare(op, from, &args)),
            ir::Op::Select => Some(self.op(Op::Select, ty, &args)),
            ir::Op::Convert(op) => Some(self.convert(op, from, ty, args[0])),
            ir::Op::Math(MathFn::FastDiv) => Some(self.op(Op::FDiv, ty, &args)),
            ir::Op::Math(MathFn::FastRcp) => {
                let one = self.w.constant(ty, ir::eval::from_f64(ty, 1.0));
                Some(self.op(Op::FDiv, ty, &[one, args[0]]))
            }
            ir::Op::Math(function) => math(function).map(|op| self.glsl(op, ty, &args)),
            _ => None,
        };
        self.set(result, id.ok_or_else(|| self.unexpected(inst))?);
        Ok(())
    }

    /// Forbids fusing or reordering the instruction.
    fn exact(&mut self, id: Id) -> Id {
        if !self.features.float_controls2 {
            self.w.decorate(id, Decoration::NoContraction, &[]);
        }
        id
    }

    fn fma(&mut self, ty: Type, args: &[Id]) -> Id {
        let id = if self.features.fma_instruction.contains(&ty.bits()) {
            self.w.require_extension("SPV_KHR_fma", Capability::FMAKHR);
            self.op(Op::FmaKHR, ty, args)
        } else {
            self.glsl(Glsl::Fma, ty, args)
        };
        self.exact(id)
    }

    fn unary(&mut self, op: UnaryOp, ty: Type, args: &[Id]) -> Id {
        match op {
            UnaryOp::Not if ty == Type::Bool => self.op(Op::LogicalNot, ty, args),
            UnaryOp::Not => self.op(Op::Not, ty, args),
            UnaryOp::Popcount => self.op(Op::BitCount, ty, args),
            UnaryOp::ReverseBits => self.op(Op::BitReverse, ty, args),
            UnaryOp::LeadingZeros => {
                let operands = [self.w.word(31), self.glsl(Glsl::FindUMsb, ty, args)];
                self.op(Op::ISub, ty, &operands)
            }
            UnaryOp::FNeg => {
                let id = self.op(Op::FNegate, ty, args);
                self.exact(id)
            }
            UnaryOp::Abs => self.glsl(Glsl::SAbs, ty, args),
            UnaryOp::FAbs => self.glsl(Glsl::FAbs, ty, args),
            UnaryOp::Sqrt => self.glsl(Glsl::Sqrt, ty, args),
            UnaryOp::Floor => self.glsl(Glsl::Floor, ty, args),
            UnaryOp::Ceil => self.glsl(Glsl::Ceil, ty, args),
            UnaryOp::Trunc => self.glsl(Glsl::Trunc, ty, args),
            UnaryOp::RoundEven => self.glsl(Glsl::RoundEven, ty, args),
        }
    }

    pub fn binary(&mut self, op: BinaryOp, ty: Type, args: &[Id]) -> Option<Id> {
        use BinaryOp::*;
        let plain = match op {
            And if ty == Type::Bool => Op::LogicalAnd,
            Or if ty == Type::Bool => Op::LogicalOr,
            Xor if ty == Type::Bool => Op::LogicalNotEqual,
            And => Op::BitwiseAnd,
            Or => Op::BitwiseOr,
            Xor => Op::BitwiseXor,
            Add => Op::IAdd,
            Sub => Op::ISub,
            Mul => Op::IMul,
            DivS => Op::SDiv,
            DivU => Op::UDiv,
            RemU => Op::UMod,
            Shl => Op::ShiftLeftLogical,
            ShrS => Op::ShiftRightArithmetic,
            ShrU => Op::ShiftRightLogical,
            FAdd => Op::FAdd,
            FSub => Op::FSub,
            FMul => Op::FMul,
            FDiv => Op::FDiv,
            MinS => return Some(self.glsl(Glsl::SMin, ty, args)),
            MinU => return Some(self.glsl(Glsl::UMin, ty, args)),
            MaxS => return Some(self.glsl(Glsl::SMax, ty, args)),
            MaxU => return Some(self.glsl(Glsl::UMax, ty, args)),
            FMin => return Some(self.glsl(Glsl::NMin, ty, args)),
            FMax => return Some(self.glsl(Glsl::NMax, ty, args)),
            MulHighS | MulHighU => {
                let halves = self.result_type(&[ty, ty]);
                let multiply = if op == MulHighS { Op::SMulExtended } else { Op::UMulExtended };
                let product = self.emit(multiply, halves, args);
                return Some(self.op(Op::CompositeExtract, ty, &[product, 1]));
            }
            RemS | CopySign => return None,
        };
        let id = self.op(plain, ty, args);
        Some(if ty.is_float() { self.exact(id) } else { id })
    }

    fn compare(&mut self, op: CompareOp, ty: Type, args: &[Id]) -> Id {
        let plain = match op {
            CompareOp::Eq if ty == Type::Bool => Op::LogicalEqual,
            CompareOp::Ne if ty == Type::Bool => Op::LogicalNotEqual,
            CompareOp::Eq => Op::IEqual,
            CompareOp::Ne => Op::INotEqual,
            CompareOp::LtS => Op::SLessThan,
            CompareOp::LtU => Op::ULessThan,
            CompareOp::LeS => Op::SLessThanEqual,
            CompareOp::LeU => Op::ULessThanEqual,
            CompareOp::FEq => Op::FOrdEqual,
            CompareOp::FNe => Op::FUnordNotEqual,
            CompareOp::FLt => Op::FOrdLessThan,
            CompareOp::FLe => Op::FOrdLessThanEqual,
            CompareOp::Unordered if args[0] == args[1] => return self.op(Op::IsNan, Type::Bool, &args[..1]),
            CompareOp::Unordered => {
                let each = [args[0], args[1]].map(|arg| self.op(Op::IsNan, Type::Bool, &[arg]));
                return self.op(Op::LogicalOr, Type::Bool, &each);
            }
        };
        self.op(plain, Type::Bool, args)
    }

    pub fn convert(&mut self, op: ConvertOp, from: Type, to: Type, value: Id) -> Id {
        if from == to {
            return value;
        }
        if from == Type::Bool {
            let one = match op {
                ConvertOp::SignExtend => u64::MAX,
                ConvertOp::UnsignedToFloat => ir::eval::from_f64(to, 1.0),
                _ => 1,
            };
            let operands = [value, self.w.constant(to, one), self.w.constant(to, 0)];
            return self.op(Op::Select, to, &operands);
        }
        let plain = match op {
            ConvertOp::Truncate | ConvertOp::ZeroExtend => Op::UConvert,
            ConvertOp::SignExtend => Op::SConvert,
            ConvertOp::Bitcast => Op::Bitcast,
            ConvertOp::FloatToFloat => Op::FConvert,
            ConvertOp::SignedToFloat => Op::ConvertSToF,
            ConvertOp::UnsignedToFloat => Op::ConvertUToF,
            ConvertOp::FloatToSigned => Op::ConvertFToS,
            ConvertOp::FloatToUnsigned => Op::ConvertFToU,
        };
        let id = self.op(plain, to, &[value]);
        if (plain, to) != (Op::FConvert, Type::F16) {
            return if plain == Op::FConvert { self.exact(id) } else { id };
        }
        let bits = self.op(Op::Bitcast, Type::I16, &[id]);
        let bits = self.hide_rounding(bits, Type::I16);
        self.op(Op::Bitcast, to, &[bits])
    }
}

fn math(function: MathFn) -> Option<Glsl> {
    Some(match function {
        MathFn::Rsqrt => Glsl::InverseSqrt,
        MathFn::FastSqrt => Glsl::Sqrt,
        MathFn::FastExp2 => Glsl::Exp2,
        MathFn::FastLog2 => Glsl::Log2,
        MathFn::FastSin => Glsl::Sin,
        MathFn::FastCos => Glsl::Cos,
        _ => return None,
    })
}
