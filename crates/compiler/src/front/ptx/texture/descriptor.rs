//! Reads a [`Descriptor`], and the texels that it describes.

use std::mem::offset_of;

use anywarp_ir::{Expr, MathFn, Space, Type};

use crate::texture::{AddressMode, ChannelKind, Descriptor};

/// The address of a [`Descriptor`].
#[derive(Clone, Copy)]
pub struct Object<'b>(pub Expr<'b>);

macro_rules! fields {
    ($($name:ident: $ty:ident,)* ; $($array:ident,)*) => {
        $(pub fn $name(self) -> Expr<'b> {
            self.field(offset_of!(Descriptor, $name), Type::$ty)
        })*
        $(pub fn $array(self, index: usize) -> Expr<'b> {
            self.field(offset_of!(Descriptor, $array) + 4 * index, Type::I32)
        })*
    };
}

impl<'b> Object<'b> {
    fn field(self, offset: usize, ty: Type) -> Expr<'b> {
        self.0.builder().load(Space::Global, self.0 + offset as i64, ty)
    }

    fields! {
        data: I64, row_pitch: I64, slice_pitch: I64, channels: I32, channel_bits: I32, channel_kind: I32,
        linear_filter: I32, normalized_read: I32, normalized_coordinates: I32, srgb: I32,;
        size, address_modes, border,
    }

    pub fn has_mode(self, axis: usize, mode: AddressMode) -> Expr<'b> {
        self.address_modes(axis).eq(mode as i64)
    }

    pub fn texel_bytes(self) -> Expr<'b> {
        (self.channels() * self.channel_bits()) >> 3
    }

    /// Whether a texel's index is inside the texture.
    pub fn contains(self, [x, y, z]: [Expr<'b>; 3]) -> Expr<'b> {
        x.lt_u(self.size(0)) & y.lt_u(self.size(1)) & z.lt_u(self.size(2))
    }

    pub fn row_address(self, y: Expr<'b>, z: Expr<'b>) -> Expr<'b> {
        self.data() + y.cast_u(Type::I64) * self.row_pitch() + z.cast_u(Type::I64) * self.slice_pitch()
    }

    /// The bits of a texel's four channels, or of `outside` for an index beyond the texture.
    pub fn texel(self, index: [Expr<'b>; 3], outside: [Expr<'b>; 4]) -> [Expr<'b>; 4] {
        let (b, [x, y, z]) = (self.0.builder(), index);
        let (channels, channel_bits) = (self.channels(), self.channel_bits());
        let present = |channel: usize| channels.gt(channel as i64);
        let words = [0, 1, 2, 3].map(|channel| b.var(present(channel).select(outside[channel], 0)));
        b.if_(self.contains(index), || {
            let address = self.row_address(y, z) + x.cast_u(Type::I64) * self.texel_bytes().cast_u(Type::I64);
            for ty in [Type::I32, Type::I16, Type::I8] {
                b.if_(channel_bits.eq(i64::from(ty.bits())), || {
                    for (channel, &word) in words.iter().enumerate() {
                        b.if_(present(channel), || {
                            let at = address + channel as i64 * i64::from(ty.bytes());
                            b.set(word, self.widen(b.load(Space::Global, at, ty), channel));
                        });
                    }
                });
            }
        });
        words.map(|word| b.get(word))
    }

    /// A channel as 32 bits: a float, or an integer if the texture is read as integers.
    fn widen(self, stored: Expr<'b>, channel: usize) -> Expr<'b> {
        let (b, ty) = (stored.builder(), stored.ty());
        if ty == Type::I32 {
            return stored;
        }
        let is_signed = self.channel_kind().eq(ChannelKind::Signed as i64);
        let integer = is_signed.select(stored.cast(Type::I32), stored.cast_u(Type::I32));
        let word = b.var(integer);
        b.if_(self.normalized_read().ne(0), || {
            let most = ty.truncate(u64::MAX);
            let most = is_signed.select(b.float(Type::F32, (most / 2) as f64), most as f64);
            let fraction = (integer.cast(Type::F32) / most).max(-1.0);
            b.set(word, fraction.to_bits());
            // Alpha is linear.
            if ty == Type::I8 && channel < 3 {
                b.if_(self.srgb().ne(0) & !is_signed, || b.set(word, srgb_to_linear(fraction).to_bits()));
            }
        });
        if ty == Type::I16 {
            let is_half = self.channel_kind().eq(ChannelKind::Float as i64);
            b.if_(is_half, || b.set(word, stored.bitcast(Type::F16).cast(Type::F32).to_bits()));
        }
        b.get(word)
    }
}

fn srgb_to_linear(value: Expr<'_>) -> Expr<'_> {
    let base = (value + 0.055) / 1.055;
    let curve = (base.math(MathFn::FastLog2) * 2.4).math(MathFn::FastExp2);
    value.le(0.04045).select(value / 12.92, curve)
}
