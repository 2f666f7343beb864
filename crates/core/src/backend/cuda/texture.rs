//! The driver's arrays, textures and surfaces.

use std::sync::Arc;

use super::context::{Context, call, get};
use super::driver::{ArrayDescriptor, Handle, ResourceDescriptor, TextureDescriptor};
use crate::Result;
use crate::raw::{self, ArrayShape, ChannelKind, Sampler, TexelFormat, TextureSource, downcast};

// Values of `CUresourcetype`.
const ARRAY: u32 = 0;
const MIPMAPPED_ARRAY: u32 = 1;
const LINEAR: u32 = 2;
const PITCHED: u32 = 3;

/// A `CUarray_format`.
fn format_number(format: TexelFormat) -> Result<u32> {
    format.check()?;
    let log2_bytes = format.channel_bytes.ilog2();
    Ok(match format.kind {
        ChannelKind::Unsigned => 0x01 + log2_bytes,
        ChannelKind::Signed => 0x08 + log2_bytes,
        ChannelKind::Float => 0x08 << log2_bytes,
    })
}

fn flags<const N: usize>(bits: [(bool, u32); N]) -> u32 {
    bits.into_iter().filter(|&(is_set, _)| is_set).map(|(_, bit)| bit).sum()
}

/// An array or a mipmapped array that is destroyed when dropped.
struct Owner {
    context: &'static Context,
    handle: Handle,
    is_mipmapped: bool,
}

impl Drop for Owner {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and its levels are gone.
        let _ = unsafe {
            if self.is_mipmapped {
                call!(self.context, cuMipmappedArrayDestroy(self.handle))
            } else {
                call!(self.context, cuArrayDestroy(self.handle))
            }
        };
    }
}

pub struct Array {
    owner: Arc<Owner>,
    /// The owner's handle, or that of one of its levels.
    handle: Handle,
    shape: ArrayShape,
}

impl Array {
    pub fn new(context: &'static Context, shape: ArrayShape) -> Result<Array> {
        let descriptor = ArrayDescriptor {
            size: shape.size,
            format: format_number(shape.format)?,
            channels: shape.format.channels as u32,
            flags: flags([
                (shape.layered, 0x1),
                (shape.surface, 0x2),
                (shape.cubemap, 0x4),
                (shape.gather, 0x8),
            ]),
        };
        // SAFETY: the driver checks the descriptor.
        let handle = unsafe {
            match shape.levels {
                0 => get!(context, cuArray3DCreate_v2(&descriptor)),
                levels => get!(context, cuMipmappedArrayCreate(&descriptor, levels)),
            }
        };
        let bytes = shape
            .size
            .into_iter()
            .fold(shape.format.bytes(), |bytes, size| bytes.saturating_mul(size.max(1)));
        let handle = handle.map_err(|error| context.allocation_error(error, bytes))?;
        Ok(Array {
            owner: Arc::new(Owner { context, handle, is_mipmapped: shape.levels > 0 }),
            handle,
            shape,
        })
    }

    pub fn handle(&self) -> Handle {
        self.handle
    }
}

impl raw::Array for Array {
    fn shape(&self) -> &ArrayShape {
        &self.shape
    }

    fn level(&self, level: u32) -> Result<Arc<dyn raw::Array>> {
        let shape = self.shape.of_level(level)?;
        // SAFETY: a shape with levels belongs to a mipmapped array.
        let handle = unsafe { get!(self.owner.context, cuMipmappedArrayGetLevel(self.handle, level)) }?;
        Ok(Arc::new(Array { owner: self.owner.clone(), handle, shape }))
    }
}

pub struct Texture {
    context: &'static Context,
    handle: u64,
    is_surface: bool,
    _source: TextureSource,
}

fn resource(source: &TextureSource) -> Result<ResourceDescriptor> {
    let (kind, object, size) = match *source {
        TextureSource::Linear { address, bytes, .. } => (LINEAR, address, [bytes, 0, 0]),
        TextureSource::Pitched { address, width, height, pitch, .. } => {
            (PITCHED, address, [width, height, pitch])
        }
        TextureSource::Array(ref array) => {
            let array = downcast::<Array>(&**array)?;
            let kind = if array.shape.levels > 0 { MIPMAPPED_ARRAY } else { ARRAY };
            return Ok(ResourceDescriptor { kind, object: array.handle.0 as u64, ..Default::default() });
        }
    };
    let (format, channels) = (format_number(source.format())?, source.format().channels as u32);
    Ok(ResourceDescriptor { kind, object, format, channels, size, ..Default::default() })
}

fn sampling(format: TexelFormat, sampler: &Sampler) -> TextureDescriptor {
    let reads_integers = format.kind != ChannelKind::Float && !sampler.normalized_values;
    TextureDescriptor {
        address_modes: sampler.address_modes.map(|mode| mode as u32),
        filter: sampler.filter as u32,
        flags: flags([(reads_integers, 0x1), (sampler.normalized_coordinates, 0x2), (sampler.srgb, 0x10)]),
        max_anisotropy: sampler.max_anisotropy,
        mipmap_filter: sampler.mipmap_filter as u32,
        mipmap_bias: sampler.mipmap_bias,
        mipmap_clamp: sampler.mipmap_clamp,
        border_color: sampler.border_color,
        reserved: [0; 12],
    }
}

impl Texture {
    /// Without a sampler, this makes a surface.
    pub fn new(
        context: &'static Context,
        source: TextureSource,
        sampler: Option<&Sampler>,
    ) -> Result<Texture> {
        let resource = resource(&source)?;
        // SAFETY: the driver checks the descriptors.
        let handle = unsafe {
            match sampler.map(|sampler| sampling(source.format(), sampler)) {
                Some(sampling) => get!(context, cuTexObjectCreate(&resource, &sampling, std::ptr::null())),
                None => get!(context, cuSurfObjectCreate(&resource)),
            }
        }?;
        Ok(Texture { context, handle, is_surface: sampler.is_none(), _source: source })
    }
}

impl Drop for Texture {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe {
            if self.is_surface {
                call!(self.context, cuSurfObjectDestroy(self.handle))
            } else {
                call!(self.context, cuTexObjectDestroy(self.handle))
            }
        };
    }
}

impl raw::Texture for Texture {
    fn handle(&self) -> u64 {
        self.handle
    }
}
