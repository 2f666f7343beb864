//! Vectors, with which a kernel is written once and compiled for each instruction set.
//!
//! A kernel is generic over [`Vector`], and runs inside [`Vector::enable`]. All that it calls there must
//! be `#[inline(always)]`, closures included, or it is compiled without the instructions.

/// Defines a vector type from an expression for each required method, and any further methods.
macro_rules! vector {
    (
        $name:ident($raw:ty) = [$lane:ty; $lanes:literal] $(depth $depth:literal)?, registers $registers:literal
            $(, $features:literal)?;
        splat($value:ident) = $splat:expr;
        add($a:ident, $b:ident) = $add:expr;
        mul_add(.., $c:ident) = $mul_add:expr;
        zip(..) = $zip:expr;
        $($more:item)*
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($raw);

        #[allow(unused_unsafe)]
        impl $crate::cpu::simd::Vector for $name {
            type Lane = $lane;
            const LANES: usize = $lanes;
            const REGISTERS: usize = $registers;
            $(const DEPTH: usize = $depth;)?

            #[inline(never)]
            $(#[target_feature(enable = $features)])?
            unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }

            #[inline(always)]
            unsafe fn splat($value: $lane) -> Self {
                // SAFETY: the caller has the instructions.
                Self(unsafe { $splat })
            }

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                let ($a, $b) = (self.0, other.0);
                // SAFETY: a vector exists only where its instructions do.
                Self(unsafe { $add })
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                let ($a, $b, $c) = (self.0, factor.0, addend.0);
                // SAFETY: as in `add`.
                Self(unsafe { $mul_add })
            }

            #[inline(always)]
            fn zip(self, other: Self) -> [Self; 2] {
                let ($a, $b) = (self.0, other.0);
                // SAFETY: as in `add`.
                let [low, high] = unsafe { $zip };
                [Self(low), Self(high)]
            }

            $(#[inline(always)] $more)*
        }
    };
}

#[macro_use]
mod floats;

#[cfg(all(unix, target_arch = "x86_64"))]
pub mod avx2;
#[cfg(all(unix, target_arch = "x86_64"))]
pub mod avx512;
mod element;
#[cfg(all(unix, target_arch = "aarch64"))]
pub mod neon;
pub mod plain;

pub use element::{Element, Lane};
pub use floats::Floats;
pub(crate) use floats::with_floats;

/// No vector has more lanes.
pub const MAX_LANES: usize = 16;
/// No vector has more `LANES * DEPTH`.
const MAX_ELEMENTS: usize = 32;

/// An instruction set that has vectors here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    #[cfg(all(unix, target_arch = "x86_64"))]
    Avx512,
    #[cfg(all(unix, target_arch = "x86_64"))]
    Avx2,
    #[cfg(all(unix, target_arch = "aarch64"))]
    Neon,
    Plain,
}

impl Isa {
    /// The best that the processor has and `ANYWARP_CPU_ISA` allows.
    pub fn chosen() -> Isa {
        #[cfg(unix)]
        match anywarp_core::raw::cpu_isa() {
            #[cfg(target_arch = "x86_64")]
            Some(anywarp_core::toolchain::Isa::Avx512) => return Isa::Avx512,
            #[cfg(target_arch = "x86_64")]
            Some(anywarp_core::toolchain::Isa::Avx2) => return Isa::Avx2,
            #[cfg(target_arch = "aarch64")]
            Some(anywarp_core::toolchain::Isa::Neon) => return Isa::Neon,
            _ => {}
        }
        Isa::Plain
    }
}

/// One register of numbers.
///
/// The unsafe methods need a processor that has the type's instructions, and pointers that are valid
/// for the elements that they name. A pointer need only be aligned for one element.
pub trait Vector: Copy {
    type Lane: Lane;
    const LANES: usize;
    /// How many the processor has.
    const REGISTERS: usize;
    /// How many narrow integers share a lane in the operands of [`Vector::dot_add`].
    const DEPTH: usize = 1;

    /// Runs `kernel` in a function of its own, which is compiled with this type's instructions.
    unsafe fn enable<R>(kernel: impl FnOnce() -> R) -> R;

    unsafe fn splat(value: Self::Lane) -> Self;

    /// Integers wrap.
    fn add(self, other: Self) -> Self;

    /// Fused where the processor can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// Lanes from each in turn: those of the low halves, and those of the high halves.
    fn zip(self, other: Self) -> [Self; 2];

    /// Adds each lane's `DEPTH` products to `sum`.
    #[inline(always)]
    fn dot_add(self, other: Self, sum: Self) -> Self {
        self.mul_add(other, sum)
    }

    /// Moves each lane's `DEPTH` parts up one place, and puts the lane of `first` below them.
    #[inline(always)]
    fn shift_in(self, first: Self) -> Self {
        first
    }

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the caller has the instructions.
        unsafe { Self::splat(Default::default()) }
    }

    #[inline(always)]
    unsafe fn load(from: *const Self::Lane) -> Self {
        // SAFETY: a vector is laid out as an array of its lanes.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Lane) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// `count` is at most `LANES`. The other lanes are zero.
    #[inline(always)]
    unsafe fn load_first(from: *const Self::Lane, count: usize) -> Self {
        // SAFETY: the caller has `count` elements.
        unsafe { Self::load(collect(from, 1, count).as_ptr()) }
    }

    /// `count` is at most `LANES`.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut Self::Lane, count: usize) {
        // SAFETY: the caller has `count` elements.
        unsafe { spread(&self.lanes(), to, 1, count) }
    }

    /// Those past `LANES` are zero.
    #[inline(always)]
    fn lanes(self) -> [Self::Lane; MAX_LANES] {
        let mut lanes = [Default::default(); MAX_LANES];
        // SAFETY: the array is long enough.
        unsafe { self.store(lanes.as_mut_ptr()) };
        lanes
    }

    /// Transposes the square that the first `LANES` vectors make.
    #[inline(always)]
    fn transpose(rows: &mut [Self; MAX_LANES]) {
        for _ in 0..Self::LANES.ilog2() {
            let before = *rows;
            for row in 0..Self::LANES / 2 {
                [rows[2 * row], rows[2 * row + 1]] = before[row].zip(before[row + Self::LANES / 2]);
            }
        }
    }

    /// The sum of each vector's lanes.
    #[inline(always)]
    fn sums([a, b, c, d]: [Self; 4]) -> [Self::Lane; 4] {
        let ([ac_low, ac_high], [bd_low, bd_high]) = (a.zip(c), b.zip(d));
        let [low, high] = ac_low.add(ac_high).zip(bd_low.add(bd_high));
        let mut sums = [Self::Lane::default(); 4];
        let halves =
            if Self::LANES < 4 { &[low.lanes(), high.lanes()][..] } else { &[low.add(high).lanes()] };
        for index in 0..Self::LANES.max(4) {
            sums[index % 4] = sums[index % 4].plus(halves[index / Self::LANES][index % Self::LANES]);
        }
        sums
    }
}

/// A vector whose lanes come from, and go to, elements of type `T`. See [`Vector`] for safety.
///
/// Where a method takes a `count`, it touches no more elements than that or than fit, and pads with zeros.
pub trait Convert<T: Element>: Vector<Lane = T::Wide> {
    #[inline(always)]
    unsafe fn load_wide(from: *const T) -> Self {
        // SAFETY: the caller has `LANES` elements.
        unsafe {
            if T::IS_WIDE {
                return Self::load(from.cast());
            }
            let mut lanes = [Default::default(); MAX_LANES];
            for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
                *lane = from.add(index).read().widen();
            }
            Self::load(lanes.as_ptr())
        }
    }

    /// Loads `LANES * DEPTH` elements, as an operand of [`Vector::dot_add`].
    #[inline(always)]
    unsafe fn load_deep(from: *const T) -> Self {
        // SAFETY: the caller has `LANES` elements.
        unsafe { Self::load_wide(from) }
    }

    #[inline(always)]
    unsafe fn store_narrow(self, to: *mut T) {
        // SAFETY: the caller has `LANES` elements.
        unsafe {
            if T::IS_WIDE {
                return self.store(to.cast());
            }
            for (index, &lane) in self.lanes()[..Self::LANES].iter().enumerate() {
                to.add(index).write(T::narrow(lane));
            }
        }
    }

    #[inline(always)]
    unsafe fn gather(from: *const T, stride: usize, count: usize) -> Self {
        // SAFETY: each way reads only the caller's elements.
        unsafe {
            if stride == 1 && count >= Self::LANES {
                Self::load_wide(from)
            } else if stride == 1 && T::IS_WIDE {
                Self::load_first(from.cast(), count)
            } else {
                Self::load_wide(collect(from, stride, count.min(Self::LANES)).as_ptr())
            }
        }
    }

    #[inline(always)]
    unsafe fn gather_deep(from: *const T, stride: usize, count: usize) -> Self {
        let whole = Self::LANES * Self::DEPTH;
        // SAFETY: each way reads only the caller's elements.
        unsafe {
            if Self::DEPTH == 1 {
                Self::gather(from, stride, count)
            } else if stride == 1 && count >= whole {
                Self::load_deep(from)
            } else {
                Self::load_deep(collect(from, stride, count.min(whole)).as_ptr())
            }
        }
    }

    #[inline(always)]
    unsafe fn scatter(self, to: *mut T, stride: usize, count: usize) {
        // SAFETY: each way writes only the caller's elements.
        unsafe {
            if stride == 1 && count >= Self::LANES {
                self.store_narrow(to);
            } else if stride == 1 && T::IS_WIDE {
                self.store_first(to.cast(), count);
            } else {
                let mut elements = [T::default(); MAX_LANES];
                self.store_narrow(elements.as_mut_ptr());
                spread(&elements, to, stride, count.min(Self::LANES));
            }
        }
    }
}

#[inline(never)]
unsafe fn collect<T: Element>(from: *const T, stride: usize, count: usize) -> [T; MAX_ELEMENTS] {
    let mut elements = [T::default(); MAX_ELEMENTS];
    for (index, element) in elements[..count].iter_mut().enumerate() {
        // SAFETY: the caller has `count` elements.
        *element = unsafe { from.add(index * stride).read() };
    }
    elements
}

#[inline(always)]
unsafe fn spread<T: Element>(elements: &[T], to: *mut T, stride: usize, count: usize) {
    for (index, &element) in elements.iter().enumerate().take(count) {
        // SAFETY: the caller has `count` elements.
        unsafe { to.add(index * stride).write(element) };
    }
}
