//! Loads and stores, in each address space.

use anywarp_ir::{Access, Inst, Space, Type};

use super::address::{Address, Place};
use super::emitter::Emitter;
use super::llvm::{Ty, Val};
use super::plan::Layout;
use super::transfer::Transfer;

/// Interleaved local memory alternates between the lanes in pieces of this many bytes.
const WORD: i64 = 4;

impl Emitter<'_> {
    pub fn load(&self, inst: &Inst, access: Access) -> Vec<Val> {
        let element = self.held_type(inst.results[0]).element;
        let address = self.address(inst.args[0], access.space);
        self.order_if(access.volatile);
        if self.is_interleaved(access.space) {
            return (0..inst.results.len())
                .map(|index| self.load_interleaved(&address, element, index))
                .collect();
        }
        let lanes = self.held_type(inst.results[0]).lanes;
        self.with_place(&address, |place, is_rare| {
            self.prefetch(inst, access.space, place);
            let values = self.transfer(access.space, element, inst.results.len(), is_rare).load(place);
            values.into_iter().map(|value| self.w.splat(value, lanes)).collect()
        })
    }

    pub fn store(&self, inst: &Inst, access: Access) -> Vec<Val> {
        let values: Vec<Val> = inst.args[1..].iter().map(|&value| self.operand(value)).collect();
        let address = self.address(inst.args[0], access.space);
        if self.is_interleaved(access.space) {
            values
                .iter()
                .enumerate()
                .for_each(|(index, &value)| self.store_interleaved(&address, value, index));
        } else {
            let element = values[0].ty.element;
            self.with_place(&address, |place, is_rare| {
                self.prefetch(inst, access.space, place);
                self.transfer(access.space, element, values.len(), is_rare).store(place, &values)
            });
        }
        self.order_if(access.volatile);
        Vec::new()
    }

    /// Keeps LLVM from merging or dropping volatile accesses, which vectors cannot be marked as.
    fn order_if(&self, volatile: bool) {
        if volatile {
            self.w.line("fence syncscope(\"singlethread\") seq_cst");
        }
    }

    fn transfer(&self, space: Space, element: Type, count: usize, is_rare: bool) -> Transfer<'_> {
        Transfer {
            w: self.w,
            element,
            count,
            mask: self.mask,
            is_private: space == Space::Shared || self.is_interleaved(space),
            is_rare,
            is_compact: self.plan.style.layout == Layout::PackedWarps,
        }
    }

    fn is_interleaved(&self, space: Space) -> bool {
        space == Space::Local && self.plan.style.interleaves_local
    }

    /// Where the lanes keep the byte `extra` bytes past `address`.
    fn interleaved_place(&self, address: &Address, extra: u32, element: Type) -> Place {
        let (w, lanes) = (self.w, self.lanes());
        let offset = w.with_int("add", self.window_offset(address), extra.into());
        let position = if i64::from(element.bytes()) < WORD {
            w.add(
                w.with_int("mul", w.with_int("and", offset, -WORD), lanes.into()),
                w.with_int("and", offset, WORD - 1),
            )
        } else {
            w.with_int("mul", offset, lanes.into())
        };
        if position.is_vector() {
            return Place::Indexed {
                base: self.group.local,
                index: w.add(position, w.ramp(position.ty, WORD as u64)),
                scale: 1,
            };
        }
        let base = w.add(self.group.local, w.resize(position, Type::I64, true));
        Place::Spread { base, offsets: (0..lanes.into()).map(|lane: i64| lane * WORD).collect() }
    }

    fn load_interleaved(&self, address: &Address, element: Type, index: usize) -> Val {
        let w = self.w;
        if element.bits() == 64 {
            let [low, high] = [0, 1].map(|half| {
                w.resize(self.load_interleaved(address, Type::I32, 2 * index + half), Type::I64, false)
            });
            return w.cast("bitcast", w.binary("or", low, w.with_int("shl", high, 32)), element);
        }
        let place = self.interleaved_place(address, index as u32 * element.bytes(), element);
        self.transfer(Space::Local, element, 1, false).load(&place)[0]
    }

    fn store_interleaved(&self, address: &Address, value: Val, index: usize) {
        let (w, Ty { element, .. }) = (self.w, value.ty);
        if element.bits() == 64 {
            let bits = w.cast("bitcast", value, Type::I64);
            self.store_interleaved(address, w.resize(bits, Type::I32, false), 2 * index);
            return self.store_interleaved(
                address,
                w.resize(w.with_int("lshr", bits, 32), Type::I32, false),
                2 * index + 1,
            );
        }
        let place = self.interleaved_place(address, index as u32 * element.bytes(), element);
        self.transfer(Space::Local, element, 1, false).store(&place, &[value]);
    }
}
