//! Chooses the kernels for the processor.

use std::ops::Range;
use std::sync::OnceLock;

use anywarp_core::{bf16, f16};

use super::activations::{self, Block, Token};
use super::dots::{self, Dots, Words};
use super::finish::{self, Output};
use super::integer::{self, PanelGroup};
use super::unpack::{Layout, with_layout};
use super::{Rows, Sums, float};
use crate::cpu::simd::{Floats, Isa, with_floats};
use crate::quant::WeightFormat;

/// What does not depend on the weights' format.
pub struct Kernels {
    /// Of the paths that stream rows, and that unpack panels.
    pub names: [&'static str; 2],
    pub prepare: unsafe fn(&Token),
    pub finish: unsafe fn(&Output, Range<usize>, Range<usize>, [*const Sums; 2]),
    /// How many tokens an integer panel is multiplied by at once.
    pub tokens_at_once: usize,
    /// In the order of [`WeightFormat::ALL`].
    methods: Vec<Method>,
}

pub enum Method {
    Integer(IntegerMethod),
    Float(FloatMethod),
}

pub struct IntegerMethod {
    pub stream: unsafe fn(Rows, *const Block, *mut f32),
    pub pack: unsafe fn(*const u8, usize, usize, *mut PanelGroup),
    pub multiply: unsafe fn(&integer::PanelProduct),
    pub center: i16,
}

pub struct FloatMethod {
    pub stream: unsafe fn(Rows, *const f32, *mut f32),
    pub pack: unsafe fn(*const u8, usize, usize, *mut Sums),
    pub multiply: unsafe fn(&float::PanelProduct),
    pub tokens_at_once: usize,
}

impl Kernels {
    pub fn get() -> &'static Kernels {
        static KERNELS: OnceLock<Kernels> = OnceLock::new();
        KERNELS.get_or_init(Kernels::choose)
    }

    pub fn method(&self, format: WeightFormat) -> &Method {
        &self.methods[format as usize]
    }

    fn choose() -> Kernels {
        #[cfg(all(unix, target_arch = "aarch64"))]
        use dots::neon::Neon;
        #[cfg(all(unix, target_arch = "x86_64"))]
        use dots::x86::{AVX_VNNI, AVX2, AVX512_VNNI, Ymm, Zmm};
        macro_rules! with {
            ($name:literal, $rows:ty, $panels:ty, $tokens:literal) => {
                Kernels::new::<$rows, $panels, $tokens>([
                    concat!($name, " streamed rows"),
                    concat!($name, " panels"),
                ])
            };
        }
        match Isa::chosen() {
            // Streaming waits for memory, and narrower vectors let more threads share a small matrix evenly.
            #[cfg(all(unix, target_arch = "x86_64"))]
            Isa::Avx512 if is_x86_feature_detected!("avx512vnni") => {
                with!("avx512 vnni", Ymm<AVX512_VNNI>, Zmm, 8)
            }
            #[cfg(all(unix, target_arch = "x86_64"))]
            Isa::Avx2 if is_x86_feature_detected!("avxvnni") => {
                with!("avx2 vnni", Ymm<AVX_VNNI>, Ymm<AVX_VNNI>, 4)
            }
            #[cfg(all(unix, target_arch = "x86_64"))]
            Isa::Avx2 | Isa::Avx512 => with!("avx2", Ymm<AVX2>, Ymm<AVX2>, 4),
            #[cfg(all(unix, target_arch = "aarch64"))]
            Isa::Neon if std::arch::is_aarch64_feature_detected!("dotprod") => {
                with!("neon dotprod", Neon<true>, Neon<true>, 4)
            }
            #[cfg(all(unix, target_arch = "aarch64"))]
            Isa::Neon => with!("neon", Neon<false>, Neon<false>, 4),
            Isa::Plain => with!("plain", dots::plain::Plain, dots::plain::Plain, 4),
        }
    }

    /// `V` reads the weights, and `P` multiplies panels by `T` tokens.
    fn new<V: Words, P: Dots, const T: usize>(names: [&'static str; 2]) -> Kernels {
        const { assert!(V::UNSIGNED_BYTES == P::UNSIGNED_BYTES) };
        let method = |&format: &WeightFormat| match format.dtype() {
            Some(_) => Method::Float(with_floats!(F => FloatMethod::new::<F>(format))),
            None => Method::Integer(with_layout!(format, L => IntegerMethod {
                stream: integer::stream::<V, L>,
                pack: integer::pack::<V, L>,
                multiply: integer::multiplier::<P, T>(L::KIND),
                center: L::CENTER,
            })),
        };
        Kernels {
            names,
            prepare: activations::prepare::<V>,
            finish: finish::finish::<P::Floats>,
            tokens_at_once: T,
            methods: WeightFormat::ALL.iter().map(method).collect(),
        }
    }
}

impl FloatMethod {
    fn new<V: Floats>(format: WeightFormat) -> FloatMethod {
        macro_rules! of {
            ($weight:ty) => {
                FloatMethod {
                    stream: float::stream::<V, $weight>,
                    pack: float::pack::<V, $weight>,
                    multiply: float::multiply::<V>,
                    tokens_at_once: float::tokens_at_once::<V>(),
                }
            };
        }
        match format {
            WeightFormat::F16 => of!(f16),
            WeightFormat::BF16 => of!(bf16),
            _ => of!(f32),
        }
    }
}
