//! Moves fragments between registers and memory.

use anywarp_ir::{Builder, Expr, Space, Type};

use super::fragment::{Fragment, from_lane, line_and_run, sync_warp};
use crate::front::ptx::operands::{pack, unpack};

/// A matrix in memory, as `wmma.load` and `wmma.store` see it.
#[derive(Clone, Copy)]
pub struct Strided {
    pub fragment: Fragment,
    pub space: Space,
    /// Whether the elements of each of the fragment's lines are next to each other.
    pub lines_are_contiguous: bool,
}

impl Strided {
    /// What one access moves: a whole register if its elements are neighbours, else one element.
    fn unit(self) -> Type {
        match self.fragment.element.bits() {
            8 if !self.lines_are_contiguous => Type::I8,
            16 if !self.lines_are_contiguous => Type::I16,
            _ => self.fragment.element.register(),
        }
    }

    /// The address of each of this lane's units, in the order of the registers.
    fn addresses<'b>(self, base: Expr<'b>, stride: Expr<'b>) -> Vec<Expr<'b>> {
        let (bits, run) = (self.fragment.element.bits(), self.fragment.run());
        let pitch = (stride.cast_u(Type::I64) * bits as i64) >> 3;
        let offset = |line: Expr<'b>, place: Expr<'b>| {
            let (slow, fast) = if self.lines_are_contiguous { (line, place) } else { (place, line) };
            slow.cast_u(Type::I64) * pitch + ((fast * bits as i64) >> 3).cast_u(Type::I64)
        };
        let (own_line, own_run) = line_and_run(base.builder());
        let start = base + offset(own_line, own_run * run as i64);
        let number = |number: usize| stride.constant(number as i64);
        let units = self.fragment.tiles().into_iter().flat_map(|(line, first)| {
            (first..first + run).step_by(self.unit().bits() as usize / bits).map(move |place| (line, place))
        });
        units.map(|(line, place)| start + offset(number(line), number(place))).collect()
    }

    pub fn load<'b>(self, base: Expr<'b>, stride: Expr<'b>) -> Vec<Expr<'b>> {
        let (b, register) = (base.builder(), self.fragment.element.register());
        sync_warp(b);
        let units: Vec<_> =
            self.addresses(base, stride).into_iter().map(|at| b.load(self.space, at, self.unit())).collect();
        let per_register = (register.bits() / self.unit().bits()) as usize;
        if per_register == 1 {
            units
        } else {
            units.chunks(per_register).map(|it| pack(it, register)).collect()
        }
    }

    pub fn store<'b>(self, base: Expr<'b>, stride: Expr<'b>, registers: &[Expr<'b>]) {
        let b = base.builder();
        sync_warp(b);
        let units = registers.iter().flat_map(|&register| unpack(register, self.unit()));
        self.addresses(base, stride)
            .into_iter()
            .zip(units)
            .for_each(|(at, unit)| b.store(self.space, at, unit));
    }
}

/// Transposes an 8 by 8 tile of 16-bit elements.
pub fn transpose(register: Expr<'_>) -> Expr<'_> {
    let (line, run) = line_and_run(register.builder());
    let [low, high] =
        [0, 4].map(|next| from_lane(register, run * 8 + next + (line >> 1)) >> ((line & 1) * 16));
    (low & 0xffff) | high << 16
}

/// This lane's shared address in tile number `tile`, when each lane gives the address of one line.
fn address_in_tile(line_address: Expr<'_>, tile: i64) -> Expr<'_> {
    let (line, run) = line_and_run(line_address.builder());
    (from_lane(line_address.cast(Type::I32), line + 8 * tile) + run * 4).cast_u(Type::I64)
}

pub fn load_tiles<'b>(
    b: &'b Builder,
    line_address: Expr<'b>,
    count: usize,
    transposed: bool,
) -> Vec<Expr<'b>> {
    let tiles =
        (0..count as i64).map(|tile| b.load(Space::Shared, address_in_tile(line_address, tile), Type::I32));
    tiles.map(|register| if transposed { transpose(register) } else { register }).collect()
}

pub fn store_tiles<'b>(b: &'b Builder, line_address: Expr<'b>, registers: &[Expr<'b>], transposed: bool) {
    for (tile, &register) in (0..).zip(registers) {
        let register = if transposed { transpose(register) } else { register };
        b.store(Space::Shared, address_in_tile(line_address, tile), register);
    }
}
