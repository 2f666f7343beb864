//! Operations in which each element depends only on those at the same place. Each is a [`Formula`].

mod arithmetic;
pub mod cpu;
pub mod gpu;
mod swiglu;

use std::borrow::Cow;
use std::hash::Hash;

use anywarp_core::{DType, Result, Stream};
use smallvec::SmallVec;

pub use self::arithmetic::{Binary, Unary, scaled_add};
pub use self::swiglu::{swiglu, swiglu_backward};
use crate::check::{Check, FLOATS, Named, is_same_view};
use crate::layout::Layout;
use crate::real::Real;
use crate::{Path, Tensor};

/// The most tensors that an operation has.
pub const SLOTS: usize = 5;

/// One element of each tensor.
pub type Values<R> = [R; SLOTS];
pub type Settings<R> = [R; 9];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Read,
    Write,
    Update,
}

impl Role {
    pub const fn reads(self) -> bool {
        !matches!(self, Role::Write)
    }

    pub const fn writes(self) -> bool {
        !matches!(self, Role::Read)
    }
}

pub trait Formula: Copy + Eq + Hash + Send + Sync + 'static {
    const NAME: &'static str;
    /// One for each tensor. The first is written.
    const ROLES: &'static [Role];
    /// The tensors after this many may be absent.
    const REQUIRED: usize = Self::ROLES.len();
    /// How many it uses.
    const SETTINGS: usize = 0;

    /// Sets the values of the tensors that are written. A tensor that is absent reads as zero.
    fn apply<R: Real>(self, values: &mut Values<R>, settings: &Settings<R>);
}

/// Checks float tensors, and queues the formula.
pub fn run<F: Formula>(
    stream: &Stream,
    formula: F,
    settings: &[f32],
    tensors: &[Option<Named<'_>>],
) -> Result<Path> {
    debug_assert!(tensors[..F::REQUIRED].iter().all(Option::is_some));
    let Some(operands) = Operands::checked(Check::new(F::NAME, stream), F::ROLES, FLOATS, tensors)? else {
        return Ok(Path::EMPTY);
    };
    match crate::cpu::serves(stream) {
        true => cpu::run(stream, formula, settings, &operands),
        false => gpu::run(stream, formula, settings, &operands),
    }
}

/// Tensors of one shape, which is not empty.
pub struct Operands<'a> {
    check: Check,
    /// The first tensor's.
    name: &'static str,
    slots: Values<Option<(Role, Cow<'a, Tensor>)>>,
    pub layout: Layout<SLOTS>,
}

impl<'a> Operands<'a> {
    /// Inputs broadcast to the shape of the first tensor, and an output may be the same view as an input.
    /// It is `None` if there are no elements.
    pub fn checked(
        check: Check,
        roles: &[Role],
        types: &[DType],
        tensors: &[Option<Named<'a>>],
    ) -> Result<Option<Operands<'a>>> {
        let Some(&Some((first_name, first))) = tensors.first() else { return Ok(None) };
        let present = || tensors.iter().enumerate().filter_map(|(slot, named)| Some((slot, (*named)?)));
        let (shape, mut slots) = (first.shape(), Values::default());
        for (slot, (name, tensor)) in present() {
            let view = if roles[slot].writes() || tensor.shape() == shape {
                check.exactly((name, tensor), types, shape)?;
                Cow::Borrowed(tensor)
            } else {
                check.typed((name, tensor), types)?;
                Cow::Owned(check.broadcast((name, tensor), shape)?)
            };
            slots[slot] = Some((roles[slot], view));
        }
        let view = |slot: usize| slots[slot].as_ref().map_or(first, |(_, view): &(_, Cow<'_, Tensor>)| view);
        for (slot, output) in present().filter(|&(slot, _)| roles[slot].writes()) {
            let is_apart = |other: usize| {
                (roles[slot], roles[other]) != (Role::Write, Role::Read)
                    || !is_same_view(output.1, view(other))
            };
            let others = present().filter(|&(other, _)| other != slot && is_apart(other));
            check.output(output, &others.map(|(_, named)| named).collect::<SmallVec<Values<_>>>())?;
        }
        if first.is_empty() {
            return Ok(None);
        }
        let layout = Layout::in_memory_order(std::array::from_fn(view));
        Ok(Some(Operands { check, name: first_name, slots, layout }))
    }

    /// Each tensor that is there, with its slot.
    fn present(&self) -> impl Iterator<Item = (usize, Role, &Tensor)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(slot, operand)| operand.as_ref().map(|(role, tensor)| (slot, *role, &**tensor)))
    }
}
