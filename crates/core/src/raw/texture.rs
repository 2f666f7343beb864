//! Arrays, textures and surfaces.

use std::any::Any;
use std::sync::Arc;

pub use anywarp_compiler::texture::{AddressMode, ChannelKind};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TexelFormat {
    pub kind: ChannelKind,
    /// 1, 2 or 4; floats have 2 or 4.
    pub channel_bytes: usize,
    /// 1, 2 or 4.
    pub channels: usize,
}

impl TexelFormat {
    pub fn bytes(self) -> usize {
        self.channel_bytes * self.channels
    }

    pub(crate) fn check(self) -> Result<()> {
        let is_byte_float = self.kind == ChannelKind::Float && self.channel_bytes == 1;
        if is_byte_float || !matches!((self.channels, self.channel_bytes), (1 | 2 | 4, 1 | 2 | 4)) {
            return Err(Error::InvalidArgument(format!("there is no texel format {self:?}")));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayShape {
    pub format: TexelFormat,
    /// Width, height and depth in texels, with zero for a dimension that the array lacks. The
    /// depth of a layered array counts layers, and that of a cube map counts faces.
    pub size: [usize; 3],
    pub layered: bool,
    pub cubemap: bool,
    /// Whether surfaces may be made of it.
    pub surface: bool,
    /// Whether it may be gathered from.
    pub gather: bool,
    /// Mipmap levels, or zero for a plain array.
    pub levels: u32,
}

impl ArrayShape {
    /// The shape of one mipmap level.
    pub(crate) fn of_level(&self, level: u32) -> Result<ArrayShape> {
        if level >= self.levels {
            return Err(Error::InvalidArgument(format!("the array has no mipmap level {level}")));
        }
        Ok(self.halved(level))
    }

    pub(crate) fn halved(&self, times: u32) -> ArrayShape {
        let mut size = self.size.map(|size| size.checked_shr(times).unwrap_or(0).max(size.min(1)));
        if self.layered || self.cubemap {
            size[2] = self.size[2];
        }
        ArrayShape { size, levels: 0, ..*self }
    }
}

/// Texels in a layout of the device's choice. Drop it only when no queued work uses it.
pub trait Array: Any + Send + Sync {
    fn shape(&self) -> &ArrayShape;

    /// One level of a mipmapped array, as a plain array that shares its memory.
    fn level(&self, level: u32) -> Result<Arc<dyn Array>>;
}

#[derive(Clone)]
pub enum TextureSource {
    Linear { address: u64, format: TexelFormat, bytes: usize },
    Pitched { address: u64, format: TexelFormat, width: usize, height: usize, pitch: usize },
    Array(Arc<dyn Array>),
}

impl TextureSource {
    pub fn format(&self) -> TexelFormat {
        match self {
            TextureSource::Linear { format, .. } | TextureSource::Pitched { format, .. } => *format,
            TextureSource::Array(array) => array.shape().format,
        }
    }
}

/// Numbered as in CUDA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Filter {
    #[default]
    Point = 0,
    Linear = 1,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampler {
    pub address_modes: [AddressMode; 3],
    pub filter: Filter,
    pub normalized_coordinates: bool,
    /// Whether integer texels are read as floats in [0, 1] or [-1, 1].
    pub normalized_values: bool,
    pub srgb: bool,
    pub border_color: [f32; 4],
    pub max_anisotropy: u32,
    pub mipmap_filter: Filter,
    pub mipmap_bias: f32,
    pub mipmap_clamp: [f32; 2],
}

/// A texture or surface object, which keeps its array alive. Drop it only when no queued work uses it.
pub trait Texture: Send + Sync {
    /// What kernels take as a `cudaTextureObject_t` or `cudaSurfaceObject_t`.
    fn handle(&self) -> u64;
}
