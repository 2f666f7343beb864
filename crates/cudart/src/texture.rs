//! Texture and surface objects.

use std::sync::Arc;

use anywarp_core::raw::{self, AddressMode, ChannelKind, Filter, Sampler, TexelFormat, TextureSource};

use crate::context::{backend, context};
use crate::device::{check_ordinal, properties};
use crate::error::{Error, Result, api, explain, require, valid};
use crate::ffi::{Address, In, Out, c_struct};
use crate::handle::{Handle, Table};
use crate::memory::types::ChannelFormat;

const ARRAY: i32 = 0;
const MIPMAP: i32 = 1;
const LINEAR: i32 = 2;
const PITCHED: i32 = 3;

/// The members of `cudaResourceDesc::res` all start alike, so its largest serves for all.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Resource {
    /// A pointer, or the handle of an array.
    start: Address,
    format: ChannelFormat,
    /// Bytes for linear memory, and texels for pitched memory.
    width: usize,
    height: usize,
    pitch: usize,
    reserved: [u32; 18],
}

c_struct! {
    ResourceDesc = cudaResourceDesc { res_type: i32, res: Resource, flags: u32 }
}

c_struct! {
    TextureDesc = cudaTextureDesc {
        address_mode: [u32; 3],
        filter_mode: u32,
        read_mode: u32,
        srgb: i32,
        border_color: [f32; 4],
        normalized_coords: i32,
        max_anisotropy: u32,
        mipmap_filter_mode: u32,
        mipmap_level_bias: f32,
        min_mipmap_level_clamp: f32,
        max_mipmap_level_clamp: f32,
        disable_trilinear_optimization: i32,
        seamless_cubemap: i32,
    }
}

c_struct! {
    ViewDesc = cudaResourceViewDesc {
        format: u32,
        width: usize,
        height: usize,
        depth: usize,
        first_mipmap_level: u32,
        last_mipmap_level: u32,
        first_layer: u32,
        last_layer: u32,
        reserved: [u32; 16],
    }
}

/// A texture or a surface, with what it was made from.
pub struct Object {
    _texture: Box<dyn raw::Texture>,
    resource: ResourceDesc,
    sampling: Option<TextureDesc>,
    view: Option<ViewDesc>,
}

impl ResourceDesc {
    fn array(&self) -> Result<Arc<dyn raw::Array>> {
        let handle = Handle(self.res.start);
        match self.res_type {
            ARRAY => Ok(context().arrays.get(handle)?.texels.clone()),
            MIPMAP => Ok(context().mipmaps.get(handle)?.texels.clone()),
            _ => Err(Error::InvalidValue),
        }
    }

    fn source(&self) -> Result<(TextureSource, TexelFormat)> {
        let Resource { start, format, width, height, pitch, .. } = self.res;
        if self.res_type != LINEAR && self.res_type != PITCHED {
            return self.array().map(|array| (TextureSource::Array(array.clone()), array.shape().format));
        }
        let (format, device) = (format.texel()?, properties());
        let found = context().blocks.range(start, 0)?;
        let (address, room) = (found.device_address(), found.block.bytes - found.offset);
        if self.res_type == LINEAR {
            valid(width / format.bytes() <= device.max_texture_1d_linear as usize)?;
            // CUDA lets it claim more than was allocated. It is cut short, so that fetches stay in bounds.
            return Ok((TextureSource::Linear { address, format, bytes: width.min(room) }, format));
        }
        let sizes = [width, height, pitch].into_iter().zip(device.max_texture_2d_linear);
        valid(sizes.into_iter().all(|(size, limit)| (1..=limit as usize).contains(&size)))?;
        valid(pitch.is_multiple_of(device.texture_pitch_alignment) && width * format.bytes() <= pitch)?;
        valid((height - 1) * pitch + width * format.bytes() <= room)?;
        Ok((TextureSource::Pitched { address, format, width, height, pitch }, format))
    }
}

fn pick<T: Copy>(choices: &[T], number: u32) -> Result<T> {
    choices.get(number as usize).copied().ok_or(Error::InvalidValue)
}

impl TextureDesc {
    fn sampler(&self, source: &TextureSource, format: TexelFormat) -> Result<Sampler> {
        use AddressMode::*;
        const FILTERS: [Filter; 2] = [Filter::Point, Filter::Linear];
        let [x, y, z] = self.address_mode.map(|mode| pick(&[Wrap, Clamp, Mirror, Border], mode));
        let is_integer = format.kind != ChannelKind::Float;
        let normalized_values = pick(&[false, true], self.read_mode)?;
        require(!normalized_values || format.channel_bytes < 4, Error::InvalidNormSetting)?;
        // Halves are read as floats in either mode.
        let normalized_values = normalized_values && is_integer;
        // Linear memory is only fetched by index.
        let is_filtered = !matches!(source, TextureSource::Linear { .. });
        let filter = if is_filtered { pick(&FILTERS, self.filter_mode)? } else { Filter::Point };
        require(filter == Filter::Point || !is_integer || normalized_values, Error::InvalidFilterSetting)?;
        Ok(Sampler {
            address_modes: [x?, y?, z?],
            filter,
            normalized_coordinates: self.normalized_coords != 0,
            normalized_values,
            srgb: self.srgb != 0,
            border_color: self.border_color,
            max_anisotropy: self.max_anisotropy,
            mipmap_filter: pick(&FILTERS, self.mipmap_filter_mode)?,
            mipmap_bias: self.mipmap_level_bias,
            mipmap_clamp: [self.min_mipmap_level_clamp, self.max_mipmap_level_clamp],
        })
    }
}

impl ViewDesc {
    /// Accepts the views that show an array as it is.
    fn check(&self, shape: &raw::ArrayShape) -> Result {
        // `cudaResourceViewFormat` lists 1, 2 and 4 channels of each type in turn.
        let size_rank = shape.format.channel_bytes.ilog2();
        let type_rank = match shape.format.kind {
            ChannelKind::Unsigned => 2 * size_rank,
            ChannelKind::Signed => 2 * size_rank + 1,
            ChannelKind::Float => 5 + size_rank,
        };
        let own_format = 1 + 3 * type_rank + shape.format.channels.ilog2();
        let last_layer = if shape.layered { shape.size[2] as u32 - 1 } else { 0 };
        let is_whole = [0, own_format].contains(&self.format)
            && [self.width, self.height, self.depth] == shape.size
            && (self.first_mipmap_level, self.last_mipmap_level) == (0, shape.levels.saturating_sub(1))
            && (self.first_layer, self.last_layer) == (0, last_layer);
        let refusal = "a resource view must show the whole array, in its own format";
        if is_whole { Ok(()) } else { Err(explain(Error::NotSupported, refusal)) }
    }
}

fn keep(
    table: &Table<Object>,
    texture: Box<dyn raw::Texture>,
    resource: ResourceDesc,
    sampling: Option<TextureDesc>,
    view: Option<ViewDesc>,
) -> Handle {
    table.insert(Handle(texture.handle() as usize), Object { _texture: texture, resource, sampling, view })
}

fn destroy(table: &Table<Object>, handle: Handle) -> Result {
    if handle != Handle::NULL {
        context().wait_to_release()?;
        table.remove(handle)?;
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateTextureObject(
    out: Out<Handle>,
    resource: In<ResourceDesc>,
    sampling: In<TextureDesc>,
    view: In<ViewDesc>,
) -> Result {
    api(|| {
        let (resource, sampling, view) = (resource.get()?, sampling.get()?, view.optional());
        let (source, format) = resource.source()?;
        if let Some(view) = view {
            view.check(resource.array()?.shape())?;
        }
        let sampler = sampling.sampler(&source, format)?;
        let texture = backend().create_texture(source, &sampler)?;
        out.set_with(|| Ok(keep(&context().textures, texture, resource, Some(sampling), view)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDestroyTextureObject(handle: Handle) -> Result {
    api(|| destroy(&context().textures, handle))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetTextureObjectResourceDesc(resource: Out<ResourceDesc>, handle: Handle) -> Result {
    api(|| resource.set(context().textures.get(handle)?.resource))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetTextureObjectTextureDesc(sampling: Out<TextureDesc>, handle: Handle) -> Result {
    api(|| sampling.set(context().textures.get(handle)?.sampling.ok_or(Error::InvalidValue)?))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetTextureObjectResourceViewDesc(view: Out<ViewDesc>, handle: Handle) -> Result {
    api(|| view.set(context().textures.get(handle)?.view.ok_or(Error::InvalidValue)?))
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceGetTexture1DLinearMaxWidth(
    texels: Out<usize>,
    format: In<ChannelFormat>,
    device: i32,
) -> Result {
    api(|| {
        check_ordinal(device)?;
        format.get()?.texel()?;
        texels.set(properties().max_texture_1d_linear as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateSurfaceObject(out: Out<Handle>, resource: In<ResourceDesc>) -> Result {
    api(|| {
        let resource = resource.get()?;
        valid(resource.res_type == ARRAY)?;
        let surface = backend().create_surface(resource.array()?)?;
        out.set_with(|| Ok(keep(&context().surfaces, surface, resource, None, None)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDestroySurfaceObject(handle: Handle) -> Result {
    api(|| destroy(&context().surfaces, handle))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetSurfaceObjectResourceDesc(resource: Out<ResourceDesc>, handle: Handle) -> Result {
    api(|| resource.set(context().surfaces.get(handle)?.resource))
}
