//! Reads a [`Descriptor`], and the texels that it describes.

use std::mem::offset_of;

use anywarp_ir::{Expr, MathFn, Space, Type, UnaryOp};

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
    fn contains(self, [x, y, z]: [Expr<'b>; 3]) -> Expr<'b> {
        x.lt_u(self.size(0)) & y.lt_u(self.size(1)) & z.lt_u(self.size(2))
    }

    pub fn row_address(self, y: Expr<'b>, z: Expr<'b>) -> Expr<'b> {
        self.data() + y.cast_u(Type::I64) * self.row_pitch() + z.cast_u(Type::I64) * self.slice_pitch()
    }

    fn has_kind(self, kind: ChannelKind) -> Expr<'b> {
        self.channel_kind().eq(kind as i64)
    }

    /// The integer that a normalized read of a `ty` channel turns into 1.0.
    fn full_scale(self, ty: Type) -> Expr<'b> {
        let most = ty.truncate(u64::MAX);
        self.has_kind(ChannelKind::Signed)
            .select(self.0.builder().float(Type::F32, (most / 2) as f64), most as f64)
    }

    /// The bits of a texel's four channels. An index beyond the texture gives the colour `outside`.
    pub fn texel(self, index: [Expr<'b>; 3], outside: [Expr<'b>; 4]) -> [Expr<'b>; 4] {
        let (b, [x, y, z]) = (self.0.builder(), index);
        let (channels, channel_bits, is_inside) =
            (self.channels(), self.channel_bits(), self.contains(index));
        let address = self.row_address(y, z) + x.cast_u(Type::I64) * self.texel_bytes().cast_u(Type::I64);
        let read = |channel: usize, ty: Type| {
            let stored = b.var(b.int(ty, 0));
            b.if_else(
                is_inside,
                || b.set(stored, b.load(Space::Global, address + channel as i64 * i64::from(ty.bytes()), ty)),
                || b.set(stored, self.narrow(outside[channel], ty)),
            );
            self.widen(b.get(stored), channel)
        };
        let words = [(); 4].map(|()| b.var(x.constant(0)));
        for ty in [Type::I32, Type::I16, Type::I8] {
            b.if_(channel_bits.eq(i64::from(ty.bits())), || {
                for (channel, word) in words.into_iter().enumerate() {
                    b.if_(channels.gt(channel as i64), || b.set(word, read(channel, ty)));
                }
            });
        }
        words.map(|word| b.get(word))
    }

    /// A border colour as a channel would store it, since that is all the precision it keeps.
    fn narrow(self, word: Expr<'b>, ty: Type) -> Expr<'b> {
        if ty == Type::I32 {
            return word;
        }
        let value = word.bitcast(Type::F32);
        let least = self.has_kind(ChannelKind::Signed).select(value.constant(-1.0), 0.0);
        let steps = (value.max(least).min(1.0) * self.full_scale(ty)).unary(UnaryOp::RoundEven);
        let integer = self.normalized_read().ne(0).select(steps.cast(Type::I32), word).cast(ty);
        if ty == Type::I8 {
            return integer;
        }
        let truncated = (word & !0x1fff).bitcast(Type::F32).cast(Type::F16).to_bits();
        self.has_kind(ChannelKind::Float).select(truncated, integer)
    }

    /// Filtering channels of fewer than 32 bits gives 16.
    pub fn round_filtered(self, values: [Expr<'b>; 4]) -> [Expr<'b>; 4] {
        let b = self.0.builder();
        let vars = values.map(|value| b.var(value));
        b.if_(self.channel_bits().lt(32), || {
            let (is_half, scale) = (self.has_kind(ChannelKind::Float), self.full_scale(Type::I16));
            for (var, value) in vars.into_iter().zip(values) {
                let fraction = (value * scale + 0.5).unary(UnaryOp::Floor) / scale;
                b.set(var, is_half.select(value.cast(Type::F16).cast(Type::F32), fraction));
            }
        });
        vars.map(|var| b.get(var))
    }

    /// A channel as 32 bits: a float, or an integer if the texture is read as integers.
    fn widen(self, stored: Expr<'b>, channel: usize) -> Expr<'b> {
        let (b, ty) = (stored.builder(), stored.ty());
        if ty == Type::I32 {
            return stored;
        }
        let is_signed = self.has_kind(ChannelKind::Signed);
        let integer = is_signed.select(stored.cast(Type::I32), stored.cast_u(Type::I32));
        let word = b.var(integer);
        b.if_(self.normalized_read().ne(0), || {
            let fraction = (integer.cast(Type::F32) / self.full_scale(ty)).max(-1.0);
            b.set(word, fraction.to_bits());
            // Alpha is linear.
            if ty == Type::I8 && channel < 3 {
                b.if_(self.srgb().ne(0) & !is_signed, || b.set(word, srgb_to_linear(fraction).to_bits()));
            }
        });
        if ty == Type::I16 {
            let is_half = self.has_kind(ChannelKind::Float);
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
