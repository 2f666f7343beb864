//! Moves data between lanes and memory with the widest accesses that a [`Place`] allows.

use anywarp_ir::Type;

use super::abi::Isa;
use super::address::Place;
use super::llvm::{I32, I64, Ty, Val, Writer};

/// An access of `count` consecutive elements in each active lane.
#[derive(Clone, Copy)]
pub struct Transfer<'w> {
    pub w: &'w Writer<'w>,
    pub element: Type,
    pub count: usize,
    pub mask: Val,
    /// No other thread uses the memory, and what lies near an active lane's element is accessible.
    pub is_private: bool,
    /// The code seldom runs.
    pub is_rare: bool,
    /// The code should be small rather than fast.
    pub is_compact: bool,
}

/// A stretch of memory that holds all lanes' elements and little else.
struct Span {
    start: Val,
    /// Where each lane's first element lies.
    positions: Vec<usize>,
    /// For each element of the stretch, the lane and which of its elements that is.
    owners: Vec<Option<(usize, usize)>>,
    has_shared_elements: bool,
}

/// Values to store, or `None` to load.
type Payload<'v> = Option<&'v [Val]>;

impl Transfer<'_> {
    pub fn load(&self, place: &Place) -> Vec<Val> {
        self.access(place, None)
    }

    pub fn store(&self, place: &Place, values: &[Val]) -> Vec<Val> {
        self.access(place, Some(values))
    }

    fn lanes(&self) -> u32 {
        self.mask.ty.lanes
    }

    fn size(&self) -> i64 {
        self.element.bytes().into()
    }

    fn access(&self, place: &Place, payload: Payload) -> Vec<Val> {
        if let Some(address) = place.uniform_address() {
            return self.scalar(address, payload);
        }
        match place {
            _ if self.is_rare => self.lane_by_lane(place, payload),
            Place::Spread { base, offsets } => match (self.span(*base, offsets), payload) {
                (Some(span), None) => self.load_span(&span, place),
                (Some(span), Some(values)) if !span.has_shared_elements => {
                    self.store_span(&span, place, values)
                }
                _ => self.scattered(place, payload),
            },
            Place::Indexed { base, index, scale } => self.probe(*base, *index, *scale, payload),
        }
    }

    fn scalar(&self, address: Val, payload: Payload) -> Vec<Val> {
        let w = self.w;
        let address = |index: usize| w.with_int("add", address, index as i64 * self.size());
        let Some(values) = payload else {
            return (0..self.count).map(|index| w.load(Ty::scalar(self.element), address(index))).collect();
        };
        for (index, &value) in values.iter().enumerate() {
            let winner = || w.extract(value, w.lowest_bit(w.mask_bits(self.mask)));
            w.store(if value.is_vector() { winner() } else { value }, address(index));
        }
        Vec::new()
    }

    /// Runs `body` in a function of its own, on copies of `self`, `args` and `payload`.
    fn in_helper(
        &self,
        name: &str,
        attributes: &str,
        args: &[Val],
        payload: Payload,
        body: impl FnOnce(Transfer, &[Val], Payload) -> Vec<Val>,
    ) -> Vec<Val> {
        let values = payload.unwrap_or_default().iter().map(|&value| self.w.splat(value, self.lanes()));
        let all: Vec<Val> = [self.mask].into_iter().chain(args.iter().copied()).chain(values).collect();
        let results =
            vec![Ty::new(self.element, self.lanes()); if payload.is_some() { 0 } else { self.count }];
        let name = format!("{}.{name}.{}", if payload.is_some() { "store" } else { "load" }, self.is_private);
        self.w.helper(&name, attributes, &all, &results, |w, params| {
            let (args, values) = params[1..].split_at(args.len());
            body(Transfer { w, mask: params[0], ..*self }, args, payload.map(|_| values))
        })
    }

    /// Looks at run time for the two patterns that the analysis misses most often.
    fn probe(&self, base: Val, index: Val, scale: i64, payload: Payload) -> Vec<Val> {
        let attributes = if self.is_compact { "noinline" } else { "" };
        self.in_helper(
            &format!("probe{scale}"),
            attributes,
            &[base, index],
            payload,
            |this, args, payload| {
                let (w, base, index, lanes) = (this.w, args[0], args[1], this.lanes());
                let first = w.extract(index, I32.int(0));
                let start = w.add(base, w.with_int("mul", w.resize(first, Type::I64, true), scale));
                let active_lanes_have = |expected: Val| {
                    w.not(w.any(w.binary("and", this.mask, w.compare("ne", index, expected))))
                };
                let not_consecutive = || {
                    let same = || {
                        this.scalar(start, payload).into_iter().map(|value| w.splat(value, lanes)).collect()
                    };
                    w.choose(active_lanes_have(w.splat(first, lanes)), same, || {
                        this.scattered(&Place::Indexed { base, index, scale }, payload)
                    })
                };
                let stride = this.size() * this.count as i64;
                if scale <= 0 || stride % scale != 0 {
                    return not_consecutive();
                }
                let step = stride / scale;
                let room = (i64::MAX >> (64 - index.ty.element.bits())) - step * i64::from(lanes);
                let ascending =
                    active_lanes_have(w.add(w.splat(first, lanes), w.ramp(index.ty, step as u64)));
                let consecutive = || {
                    let place = Place::Spread {
                        base: start,
                        offsets: (0..lanes.into()).map(|lane: i64| lane * stride).collect(),
                    };
                    this.access(&place, payload).into_iter().map(|value| w.splat(value, lanes)).collect()
                };
                w.choose(
                    w.binary("and", ascending, w.compare("slt", first, first.ty.int(room))),
                    consecutive,
                    not_consecutive,
                )
            },
        )
    }

    fn span(&self, base: Val, offsets: &[i64]) -> Option<Span> {
        let (low, high) = (*offsets.iter().min()?, *offsets.iter().max()?);
        let length = usize::try_from(high.checked_sub(low)? / self.size()).ok()? + self.count;
        if length > offsets.len() * (2 * self.count).max(4)
            || offsets.iter().any(|offset| offset % self.size() != 0)
        {
            return None;
        }
        let positions: Vec<usize> =
            offsets.iter().map(|offset| ((offset - low) / self.size()) as usize).collect();
        let is_padded = self.is_private || self.w.unit.isa == Isa::Avx512;
        let mut owners = vec![None; if is_padded { length.next_multiple_of(offsets.len()) } else { length }];
        let mut has_shared_elements = false;
        for (lane, position) in positions.iter().enumerate() {
            (0..self.count).for_each(|index| {
                has_shared_elements |= owners[position + index].replace((lane, index)).is_some()
            });
        }
        Some(Span { start: self.w.with_int("add", base, low), positions, owners, has_shared_elements })
    }

    fn has_masked_access(&self) -> bool {
        self.w.unit.isa == Isa::Avx512 || self.w.unit.isa == Isa::Avx2 && self.size() >= 4
    }

    /// Which elements of the span belong to a lane that is set in `mask`.
    fn span_mask(&self, span: &Span, mask: Val) -> Val {
        let nobody = self.lanes() as usize;
        self.w.shuffle(
            mask,
            mask.ty.int(0),
            span.owners.iter().map(|owner| owner.map_or(nobody, |(lane, _)| lane)),
        )
    }

    /// Whether masking costs nothing: the lanes' mask is the access's own.
    fn masks_freely(&self, span: &Span) -> bool {
        self.w.unit.isa == Isa::Avx512
            && span.owners.iter().enumerate().all(|(lane, &owner)| owner == Some((lane, 0)))
    }

    fn load_span(&self, span: &Span, place: &Place) -> Vec<Val> {
        let w = self.w;
        let ty = Ty::new(self.element, span.owners.len() as u32);
        let unpack = |all: Val| {
            (0..self.count)
                .map(|index| w.shuffle(all, all, span.positions.iter().map(|at| at + index)))
                .collect()
        };
        let masked = |mask: Val| {
            let name = format!("@llvm.masked.load.{}.p0", ty.suffix());
            let mask = self.span_mask(span, mask);
            w.unit.declare(format!("{ty} {name}(ptr, i32, {}, {ty})", mask.ty));
            unpack(w.def(
                ty,
                format_args!("call {ty} {name}({}, i32 1, {mask}, {})", w.pointer(span.start), ty.int(0)),
            ))
        };
        let whole = || unpack(w.load(ty, span.start));
        if self.is_private {
            return whole();
        }
        if self.masks_freely(span) {
            return masked(self.mask);
        }
        let all_lanes =
            || if span.owners.last() == Some(&None) { masked(self.mask.ty.int(1)) } else { whole() };
        let can_mask = self.has_masked_access() && !span.has_shared_elements;
        w.either(w.all(self.mask), all_lanes, || {
            if can_mask { masked(self.mask) } else { self.lane_by_lane(place, None) }
        })
    }

    fn store_span(&self, span: &Span, place: &Place, values: &[Val]) -> Vec<Val> {
        let (w, lanes) = (self.w, self.lanes() as usize);
        let has_gaps = span.owners.contains(&None);
        if has_gaps && !self.is_private && w.unit.isa != Isa::Avx512 {
            return self.scattered(place, Some(values));
        }
        let joined = w.concat(&values.iter().map(|&value| w.splat(value, self.lanes())).collect::<Vec<_>>());
        let packed = w.shuffle(
            joined,
            joined,
            span.owners.iter().map(|owner| owner.map_or(0, |(lane, index)| index * lanes + lane)),
        );
        let masked = |mask: Val| {
            let mask = self.span_mask(span, mask);
            if self.is_private && w.unit.isa != Isa::Avx512 {
                w.store(w.select(mask, packed, w.load(packed.ty, span.start)), span.start);
            } else {
                let name = format!("@llvm.masked.store.{}.p0", packed.ty.suffix());
                w.unit.declare(format!("void {name}({}, ptr, i32, {})", packed.ty, mask.ty));
                w.line(format_args!("call void {name}({packed}, {}, i32 1, {mask})", w.pointer(span.start)));
            }
            Vec::new()
        };
        if self.masks_freely(span) {
            return masked(self.mask);
        }
        let all_lanes = || {
            if has_gaps {
                return masked(self.mask.ty.int(1));
            }
            w.store(packed, span.start);
            Vec::new()
        };
        let can_mask = self.has_masked_access() || self.is_private;
        w.either(w.all(self.mask), all_lanes, || {
            if can_mask { masked(self.mask) } else { self.lane_by_lane(place, Some(values)) }
        })
    }

    /// A gather or a scatter.
    fn scattered(&self, place: &Place, payload: Payload) -> Vec<Val> {
        let w = self.w;
        if w.unit.isa == Isa::Avx512 && self.size() >= 4 {
            return self.gather_or_scatter(place, payload);
        }
        // With every lane active, LLVM makes plain scalar accesses of it.
        let all_lanes = || {
            let body = |this: Transfer, place: Place, payload: Payload| {
                Transfer { mask: this.mask.ty.int(1), ..this }.gather_or_scatter(&place, payload)
            };
            match place.clone() {
                Place::Spread { base, offsets } => {
                    let name =
                        offsets.iter().fold("at".to_owned(), |name, offset| format!("{name}_{offset}"));
                    self.in_helper(&name, "", &[base], payload, |this, args, payload| {
                        body(this, Place::Spread { base: args[0], offsets }, payload)
                    })
                }
                Place::Indexed { base, index, scale } => self.in_helper(
                    &format!("indexed{scale}"),
                    "noinline",
                    &[base, index],
                    payload,
                    |this, args, payload| {
                        body(this, Place::Indexed { base: args[0], index: args[1], scale }, payload)
                    },
                ),
            }
        };
        w.choose(w.all(self.mask), all_lanes, || self.lane_by_lane(place, payload))
    }

    fn gather_or_scatter(&self, place: &Place, payload: Payload) -> Vec<Val> {
        let (w, lanes, mask) = (self.w, self.lanes(), self.mask);
        let (ty, pointers) = (Ty::new(self.element, lanes), format!("<{lanes} x ptr>"));
        let (base, mut index, mut scale) = place.indexed(w);
        if !(1..1 << 20).contains(&scale) {
            (index, scale) = (w.with_int("mul", w.resize(index, Type::I64, true), scale), 1);
        }
        let element = |element: usize| {
            let base = w.pointer(w.add(base, I64.int(element as i64 * self.size())));
            let at = w.temporary(format_args!("getelementptr [{scale} x i8], {base}, {index}"));
            let Some(values) = payload else {
                let name = format!("@llvm.masked.gather.{}.v{lanes}p0", ty.suffix());
                w.unit.declare(format!("{ty} {name}({pointers}, i32, {}, {ty})", mask.ty));
                return Some(w.def(
                    ty,
                    format_args!(
                        "call {ty} {name}({pointers} {at}, i32 {}, {mask}, {})",
                        self.size(),
                        ty.int(0)
                    ),
                ));
            };
            let name = format!("@llvm.masked.scatter.{}.v{lanes}p0", ty.suffix());
            w.unit.declare(format!("void {name}({ty}, {pointers}, i32, {})", mask.ty));
            w.line(format_args!(
                "call void {name}({}, {pointers} {at}, i32 {}, {mask})",
                w.splat(values[element], lanes),
                self.size()
            ));
            None
        };
        (0..self.count).filter_map(element).collect()
    }

    /// The smallest code, and quick where few lanes are active.
    fn lane_by_lane(&self, place: &Place, payload: Payload) -> Vec<Val> {
        let (base, index, scale) = place.indexed(self.w);
        self.in_helper(
            &format!("lanes{scale}"),
            "noinline",
            &[base, index],
            payload,
            |this, args, payload| {
                let w = this.w;
                let element = |element: usize| {
                    let inputs: Vec<Val> =
                        [args[1]].into_iter().chain(payload.map(|values| values[element])).collect();
                    w.each_lane(this.mask, &inputs, |_, inputs| {
                        let offset = w.with_int("mul", w.resize(inputs[0], Type::I64, true), scale);
                        let address = w.with_int("add", w.add(args[0], offset), element as i64 * this.size());
                        Transfer { count: 1, ..this }.scalar(address, payload.map(|_| &inputs[1..])).pop()
                    })
                };
                (0..this.count).filter_map(element).collect()
            },
        )
    }
}
