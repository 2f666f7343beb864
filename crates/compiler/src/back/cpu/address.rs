//! Finds the pattern in the addresses that the lanes of an access use.

use anywarp_ir::{BinaryOp, ConvertOp, Inst, Op, Space, Type, Value};

use super::emitter::Emitter;
use super::llvm::{I32, I64, Val, Writer};
use super::shape::Pattern;

/// How many operations of an address are looked into.
const MAX_EXPANSIONS: u32 = 16;

#[derive(Clone)]
pub enum Place {
    /// `base + offsets[lane]`
    Spread { base: Val, offsets: Vec<i64> },
    /// `base + index[lane] * scale`, with a signed index.
    Indexed { base: Val, index: Val, scale: i64 },
}

impl Place {
    pub fn uniform_address(&self) -> Option<Val> {
        match self {
            Place::Spread { base, offsets } if offsets.iter().all(|&offset| offset == 0) => Some(*base),
            _ => None,
        }
    }

    /// The same place as base, index and scale.
    pub fn indexed(&self, w: &Writer) -> (Val, Val, i64) {
        match self {
            Place::Spread { base, offsets } => {
                let ty = if offsets.iter().all(|&offset| i32::try_from(offset).is_ok()) {
                    Type::I32
                } else {
                    Type::I64
                };
                (*base, w.vector(ty, offsets.iter().map(|&offset| offset as u64)), 1)
            }
            Place::Indexed { base, index, scale } => (*base, *index, *scale),
        }
    }
}

/// `value`, extended to 64 bits and multiplied by `scale`.
#[derive(Clone, Copy)]
struct Term {
    value: Value,
    signed: bool,
    scale: i64,
}

/// An address as a sum of terms.
pub struct Address {
    terms: Vec<Term>,
    space: Space,
}

impl Emitter<'_> {
    pub fn address(&self, value: Value, space: Space) -> Address {
        let mut terms = Vec::new();
        self.expand(Term { value, signed: true, scale: 1 }, &mut terms, &mut { MAX_EXPANSIONS });
        Address { terms, space }
    }

    fn expand(&self, term: Term, terms: &mut Vec<Term>, budget: &mut u32) {
        // A constant offset stays apart, for the processor's addressing modes.
        let adds_constant = |inst: &Inst| {
            inst.op == Op::Binary(BinaryOp::Add) && self.shape(inst.args[1]).constant().is_some()
        };
        let is_whole = self.shape(term.value).pattern().is_some()
            && !self.definitions[term.value.index()].is_some_and(adds_constant);
        let is_opaque = is_whole || *budget == 0;
        let Some(inst) = self.definitions[term.value.index()].filter(|_| !is_opaque) else {
            return terms.push(term);
        };
        *budget -= 1;
        let part = |index: usize, factor: i64| Term {
            value: inst.args[index],
            scale: term.scale.wrapping_mul(factor),
            ..term
        };
        match inst.op {
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub)) => {
                self.expand(part(0, 1), terms, budget);
                self.expand(part(1, if op == BinaryOp::Add { 1 } else { -1 }), terms, budget);
            }
            Op::Binary(op @ (BinaryOp::Mul | BinaryOp::Shl)) => match self.shape(inst.args[1]).constant() {
                Some(bits) => self.expand(
                    part(0, if op == BinaryOp::Mul { bits as i64 } else { 1 << (bits % 64) }),
                    terms,
                    budget,
                ),
                None => terms.push(term),
            },
            Op::Convert(op @ (ConvertOp::SignExtend | ConvertOp::ZeroExtend)) => {
                terms.push(Term { signed: op == ConvertOp::SignExtend, ..part(0, 1) });
            }
            _ => terms.push(term),
        }
    }

    /// The lanes' pattern in a term, unless extending it to `ty` might break that.
    fn regular(&self, term: &Term) -> Option<&Pattern> {
        let is_wide = self.function.type_of(term.value).bits() >= 32;
        self.shape(term.value).pattern().filter(|pattern| is_wide || pattern.is_uniform())
    }

    fn scaled(&self, term: &Term, value: Val, ty: Type) -> Val {
        self.w.with_int("mul", self.w.resize(value, ty, term.signed), term.scale)
    }

    /// Sums `terms` in `ty`: a scalar if all are uniform, else a vector.
    fn sum<'t>(&self, terms: impl IntoIterator<Item = &'t Term>, ty: Type) -> Val {
        let w = self.w;
        terms.into_iter().fold(I64.of(ty).int(0), |sum, term| {
            let value = self.scaled(term, self.operand(term.value), ty);
            let lanes = sum.ty.lanes.max(value.ty.lanes);
            w.add(w.splat(sum, lanes), w.splat(value, lanes))
        })
    }

    /// The offset into a window: a scalar if all lanes agree, else a vector.
    pub fn window_offset(&self, address: &Address) -> Val {
        self.sum(&address.terms, Type::I32)
    }

    /// Gives `access` the simplest place that describes `address`. Where that rests on an index not
    /// wrapping round between the lanes, `access` is also emitted for the case that it does.
    pub fn with_place(&self, address: &Address, access: impl Fn(&Place, bool) -> Vec<Val>) -> Vec<Val> {
        let w = self.w;
        let Some(patterns) = address.terms.iter().map(|term| self.regular(term)).collect::<Option<Vec<_>>>()
        else {
            return access(&self.indexed_place(address), false);
        };
        let ty = if address.space.is_window() { Type::I32 } else { Type::I64 };
        let offset = |lane| {
            let deltas =
                address.terms.iter().zip(&patterns).map(|(term, it)| it.delta(lane).wrapping_mul(term.scale));
            ty.sign_extend(deltas.fold(0, i64::wrapping_add) as u64)
        };
        let offsets: Vec<i64> = (0..self.lanes() as usize).map(offset).collect();
        let wraps_in_window = ty == Type::I32 && offsets.iter().any(|offset| offset.abs() > 1 << 28);
        if address.space == Space::Local || wraps_in_window {
            return access(&self.indexed_place(address), false);
        }

        let first_lane = |terms: Vec<&Term>| {
            terms
                .into_iter()
                .fold(I64.of(ty).int(0), |sum, term| w.add(sum, self.scaled(term, self.held(term.value), ty)))
        };
        if ty == Type::I32 {
            let is_small = |term: &&Term| {
                term.scale == 1 && self.shape(term.value).constant().is_some_and(|bits| bits < 1 << 20)
            };
            let (small, rest) = address.terms.iter().partition(is_small);
            let base = [rest, small].into_iter().fold(self.window(address.space), |base, terms| {
                w.add(base, w.resize(first_lane(terms), Type::I64, true))
            });
            return access(&Place::Spread { base, offsets }, false);
        }
        let place = Place::Spread { base: first_lane(address.terms.iter().collect()), offsets };
        let guards =
            address.terms.iter().zip(patterns).filter_map(|(term, pattern)| self.no_wrap(term, pattern));
        match guards.reduce(|a, b| w.binary("and", a, b)) {
            Some(guard) => {
                w.either(guard, || access(&place, false), || access(&self.indexed_place(address), true))
            }
            None => access(&place, false),
        }
    }

    fn no_wrap(&self, term: &Term, pattern: &Pattern) -> Option<Val> {
        if pattern.is_uniform() || self.function.type_of(term.value) == Type::I64 {
            return None;
        }
        let deltas = || (0..self.lanes() as usize).map(|lane| pattern.delta(lane));
        let (least, most) = (deltas().min()?, deltas().max()?);
        let from_lowest =
            self.w.with_int("add", self.held(term.value), least + (i64::from(term.signed) << 31));
        Some(self.w.compare("ule", from_lowest, I32.int(i64::from(u32::MAX) - (most - least))))
    }

    fn indexed_place(&self, address: &Address) -> Place {
        let w = self.w;
        if address.space.is_window() {
            let index = w.splat(self.window_offset(address), self.lanes());
            return match address.space {
                Space::Local => Place::Indexed {
                    base: self.group.local,
                    index: w.add(index, self.local_offsets()),
                    scale: 1,
                },
                space => Place::Indexed { base: self.window(space), index, scale: 1 },
            };
        }
        let (uniform, varying): (Vec<&Term>, _) =
            address.terms.iter().partition(|term| self.shape(term.value).is_uniform());
        let base = self.sum(uniform, Type::I64);
        match varying[..] {
            [term] if self.function.type_of(term.value) != Type::I64 => {
                let index = w.resize(self.vector(term.value), Type::I32, term.signed);
                // Gathers take signed indices; moving the base makes an unsigned one signed.
                let bias = if term.signed { 0 } else { 1i64 << 31 };
                let base = w.with_int("add", base, bias.wrapping_mul(term.scale));
                Place::Indexed { base, index: w.with_int("add", index, bias), scale: term.scale }
            }
            _ => Place::Indexed { base, index: self.sum(varying, Type::I64), scale: 1 },
        }
    }
}
