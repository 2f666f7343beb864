//! What is known about how a value differs from lane to lane.

use std::rc::Rc;

use anywarp_ir::{BinaryOp, CompareOp, ConvertOp, Op, Type, eval};

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// One scalar and a constant for each lane describe the value.
    Regular(Pattern),
    Varying,
}

/// Each lane holds `base + offsets[lane]`, for some `base` that is a multiple of `2^align`.
///
/// This covers constants (`base` is zero), uniform values (one offset for all lanes), `threadIdx.x`
/// and what masks and shifts make of it. Only integers have both a base and distinct offsets.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    ty: Type,
    offsets: Rc<[u64]>,
    align: u32,
}

const KNOWN: u32 = 64;

fn low_bits(count: u32) -> u64 {
    1u64.checked_shl(count).map_or(u64::MAX, |bit| bit - 1)
}

impl Pattern {
    pub fn new(ty: Type, offsets: impl IntoIterator<Item = u64>, align: u32) -> Pattern {
        let align = if align >= ty.bits() { KNOWN } else { align };
        let mut offsets: Vec<u64> = offsets.into_iter().collect();
        let into_base = offsets[0] & !low_bits(align);
        offsets.iter_mut().for_each(|offset| *offset = ty.truncate(offset.wrapping_sub(into_base)));
        if offsets.iter().all(|&offset| offset == offsets[0]) {
            offsets.truncate(1);
        }
        Pattern { ty, offsets: offsets.into(), align }
    }

    pub fn is_uniform(&self) -> bool {
        self.offsets.len() == 1
    }

    /// Whether [`Self::at`] gives the lanes' whole values.
    pub fn is_known(&self) -> bool {
        self.align == KNOWN
    }

    pub fn at(&self, lane: usize) -> u64 {
        self.offsets[lane % self.offsets.len()]
    }

    /// By how much `lane` exceeds lane 0.
    pub fn delta(&self, lane: usize) -> i64 {
        self.ty.sign_extend(self.at(lane).wrapping_sub(self.at(0)))
    }

    fn constant(&self) -> Option<u64> {
        (self.is_known() && self.is_uniform()).then(|| self.at(0))
    }

    fn trailing_zeros(&self) -> u32 {
        self.offsets.iter().fold(self.align, |zeros, offset| zeros.min(offset.trailing_zeros()))
    }

    /// The lanes agree in all bits above this many, provided that it does not exceed `align`.
    fn differing_bits(&self) -> u32 {
        64 - self.offsets.iter().fold(0, |bits, offset| bits | (offset ^ self.at(0))).leading_zeros()
    }

    fn map(&self, ty: Type, align: u32, f: impl Fn(u64) -> u64) -> Pattern {
        Pattern::new(ty, self.offsets.iter().map(|&offset| f(offset)), align)
    }

    fn zip(&self, other: &Pattern, align: u32, f: impl Fn(u64, u64) -> u64) -> Pattern {
        let lanes = 0..self.offsets.len().max(other.offsets.len());
        Pattern::new(self.ty, lanes.map(|lane| f(self.at(lane), other.at(lane))), align)
    }

    fn join(&self, other: &Pattern) -> Option<Pattern> {
        if self == other {
            return Some(self.clone());
        }
        if !self.ty.is_int() {
            return (self.is_uniform() && other.is_uniform()).then(|| Pattern::new(self.ty, [0], 0));
        }
        let gap = self.zip(other, KNOWN, u64::wrapping_sub).constant()?;
        Some(self.map(self.ty, self.align.min(other.align).min(gap.trailing_zeros()), |offset| offset))
    }
}

impl Shape {
    pub fn uniform(ty: Type) -> Shape {
        Shape::Regular(Pattern::new(ty, [0], 0))
    }

    pub fn known(ty: Type, lanes: impl IntoIterator<Item = u64>) -> Shape {
        Shape::Regular(Pattern::new(ty, lanes, KNOWN))
    }

    pub fn pattern(&self) -> Option<&Pattern> {
        match self {
            Shape::Regular(pattern) => Some(pattern),
            Shape::Varying => None,
        }
    }

    pub fn is_uniform(&self) -> bool {
        self.pattern().is_some_and(Pattern::is_uniform)
    }

    pub fn constant(&self) -> Option<u64> {
        self.pattern()?.constant()
    }

    /// The shape of a value that is one of the two in all lanes alike.
    pub fn join(&self, other: &Shape) -> Shape {
        self.pattern()
            .zip(other.pattern())
            .and_then(|(a, b)| a.join(b))
            .map_or(Shape::Varying, Shape::Regular)
    }

    /// The shape of an arithmetic instruction's result.
    pub fn of_arithmetic(op: Op, ty: Type, args: &[&Shape]) -> Shape {
        let Some(args) = args.iter().map(|shape| shape.pattern()).collect::<Option<Vec<_>>>() else {
            return Shape::Varying;
        };
        match evaluate(op, ty, &args).or_else(|| follow(op, ty, &args)) {
            Some(pattern) => Shape::Regular(pattern),
            None if args.iter().all(|arg| arg.is_uniform()) => Shape::uniform(ty),
            None => Shape::Varying,
        }
    }
}

fn evaluate(op: Op, ty: Type, args: &[&Pattern]) -> Option<Pattern> {
    if !args.iter().all(|arg| arg.is_known()) {
        return None;
    }
    let from = args.first().map_or(ty, |arg| arg.ty);
    let lanes = 0..args.iter().map(|arg| arg.offsets.len()).max().unwrap_or(1);
    let at = |lane| eval::evaluate(op, from, ty, &args.iter().map(|arg| arg.at(lane)).collect::<Vec<_>>());
    Some(Pattern::new(ty, lanes.map(at).collect::<Option<Vec<_>>>()?, KNOWN))
}

/// Carries a pattern through an operation, where it holds for every value of the bases.
fn follow(op: Op, ty: Type, args: &[&Pattern]) -> Option<Pattern> {
    match (op, args) {
        (Op::Select, [condition, a, b]) if condition.is_uniform() => a.join(b),
        _ if !args.iter().all(|arg| arg.ty.is_int()) => None,
        (Op::Binary(op), [a, b]) => follow_binary(op, a, b),
        (Op::Convert(ConvertOp::Truncate), [a]) => Some(a.map(ty, a.align, |offset| offset)),
        (Op::Convert(ConvertOp::SignExtend | ConvertOp::ZeroExtend), [a]) => {
            (a.differing_bits() <= a.align).then(|| a.map(ty, a.align, |offset| offset))
        }
        (Op::Compare(CompareOp::LtS | CompareOp::LtU), [a, b]) => {
            (on_one_side(a, b, 0) || on_one_side(b, a, u64::MAX)).then(|| Pattern::new(ty, [0], 0))
        }
        (Op::Compare(CompareOp::LeS | CompareOp::LeU), [a, b]) => {
            (on_one_side(a, b, u64::MAX) || on_one_side(b, a, 0)).then(|| Pattern::new(ty, [0], 0))
        }
        _ => None,
    }
}

/// Whether the lanes lie in one aligned range, and `bound` at the start (`low` is zero) or the end
/// (all ones) of such a range.
fn on_one_side(lanes: &Pattern, bound: &Pattern, low: u64) -> bool {
    let bits = lanes.differing_bits();
    bound.is_uniform()
        && bits < lanes.ty.bits()
        && bits <= lanes.align.min(bound.align)
        && (bound.at(0) ^ low) & low_bits(bits) == 0
}

fn follow_binary(op: BinaryOp, a: &Pattern, b: &Pattern) -> Option<Pattern> {
    let (ty, align) = (a.ty, a.align.min(b.align));
    let apply = |x, y| eval::evaluate(Op::Binary(op), ty, ty, &[x, y]).unwrap_or_default();
    let count = b.constant().map(|count| count as u32 % ty.bits());
    let aligned_uniform = |zeros| Pattern::new(ty, [0], zeros);
    match op {
        BinaryOp::Add | BinaryOp::Sub => Some(a.zip(b, align, apply)),
        BinaryOp::Mul => match (a.constant(), b.constant()) {
            (_, Some(factor)) => Some(a.zip(b, a.align + factor.trailing_zeros(), apply)),
            (Some(_), None) => follow_binary(op, b, a),
            _ => (a.is_uniform() && b.is_uniform())
                .then(|| aligned_uniform(a.trailing_zeros() + b.trailing_zeros())),
        },
        BinaryOp::Shl => Some(a.zip(b, a.align + count?, apply)),
        BinaryOp::ShrS | BinaryOp::ShrU if a.differing_bits() <= a.align => {
            let count = count?;
            Some(a.map(ty, a.align.saturating_sub(count), |offset| offset >> count))
        }
        BinaryOp::And if b.constant().is_some_and(|mask| mask <= low_bits(a.align)) => {
            Some(a.zip(b, KNOWN, apply))
        }
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor
            if a.differing_bits().max(b.differing_bits()) <= align =>
        {
            let cleared = if op == BinaryOp::And { b.trailing_zeros() } else { 0 };
            Some(if cleared > align { aligned_uniform(cleared) } else { a.zip(b, align, apply) })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whatever the rules claim must hold for the lanes' real values.
    #[test]
    fn patterns_describe_real_values() {
        let mut state = 0x2545_f491_4f6c_dd1d_u64;
        let mut random = move || {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            state >> 8
        };
        let binary = BinaryOp::ALL
            .iter()
            .take_while(|&&op| op != BinaryOp::FAdd)
            .map(|&op| (Op::Binary(op), Type::I8));
        let compare = CompareOp::ALL[..6].iter().map(|&op| (Op::Compare(op), Type::Bool));
        let extend = [ConvertOp::SignExtend, ConvertOp::ZeroExtend].map(|op| (Op::Convert(op), Type::I32));
        let ops: Vec<(Op, Type)> = binary.chain(compare).chain(extend).collect();
        let mut regular = 0;
        for _ in 0..60_000 {
            let (op, ty) = ops[random() as usize % ops.len()];
            let mut operand = || {
                let (align, first, step) = (
                    random() as u32 % 11,
                    random() << (random() % 8),
                    [0, 0, 1, 2, 255][random() as usize % 5],
                );
                let pattern = Pattern::new(Type::I8, (0..4).map(|lane| first + lane * step), align);
                let base = random() << align;
                let values: Vec<u64> =
                    (0..4).map(|lane| (base.wrapping_add(pattern.at(lane))) & 255).collect();
                (Shape::Regular(pattern), values)
            };
            let args: Vec<_> =
                (0..if matches!(op, Op::Convert(_)) { 1 } else { 2 }).map(|_| operand()).collect();
            let shapes: Vec<&Shape> = args.iter().map(|(shape, _)| shape).collect();
            let Shape::Regular(result) = Shape::of_arithmetic(op, ty, &shapes) else { continue };
            let base = |lane: usize| {
                let values: Vec<u64> = args.iter().map(|(_, values)| values[lane]).collect();
                ty.truncate(eval::evaluate(op, Type::I8, ty, &values).unwrap().wrapping_sub(result.at(lane)))
            };
            let holds = (1..4).all(|lane| base(lane) == base(0)) && base(0) & low_bits(result.align) == 0;
            assert!(holds, "{op:?} of {args:?} is not {result:?}");
            regular += 1;
        }
        assert!(regular > 10_000);
    }
}
