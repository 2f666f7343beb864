//! Arrays: texels in a layout that only the device knows.

use std::sync::Arc;

use anywarp_core::raw::{self, ArrayShape};

use super::types::{ChannelFormat, Extent};
use crate::context::{backend, context};
use crate::device::properties;
use crate::error::{Error, Result, api, valid, valid_flags};
use crate::ffi::{In, Out};
use crate::handle::Handle;

const LAYERED: u32 = 0x01;
const SURFACE: u32 = 0x02;
const CUBEMAP: u32 = 0x04;
const GATHER: u32 = 0x08;

pub struct Array {
    pub texels: Arc<dyn raw::Array>,
    format: ChannelFormat,
    flags: u32,
    /// The levels of a mipmap are freed with it.
    is_level: bool,
}

pub struct Mipmap {
    pub texels: Arc<dyn raw::Array>,
    levels: Vec<Handle>,
}

impl Array {
    pub fn texel_bytes(&self) -> usize {
        self.texels.shape().format.bytes()
    }

    /// Bytes in a row, rows, and slices.
    pub fn size(&self) -> [usize; 3] {
        let [width, height, depth] = self.texels.shape().size;
        [width * self.texel_bytes(), height.max(1), depth.max(1)]
    }

    /// Checks that a box of whole texels lies within the array.
    pub fn check_box(&self, origin: [usize; 3], extent: raw::Extent) -> Result {
        let lengths = [extent.row_bytes, extent.rows, extent.slices];
        valid((origin[0] | lengths[0]).is_multiple_of(self.texel_bytes()))?;
        valid((0..3).all(|axis| origin[axis].saturating_add(lengths[axis]) <= self.size()[axis]))
    }
}

/// The largest array of the shape's sort, or `None` if there is no such sort.
fn limits(shape: &ArrayShape) -> Option<[i32; 3]> {
    let device = properties();
    let ([layered_width, layers], [cube_width, cube_layers]) =
        (device.max_texture_1d_layered, device.max_texture_cubemap_layered);
    Some(match (shape.size, shape.layered, shape.cubemap) {
        ([0, _, _], _, _) | ([_, _, 0], true, _) => return None,
        ([width, height, faces], _, true) if width != height || faces % 6 != 0 => return None,
        ([_, _, 6], false, true) => [device.max_texture_cubemap, device.max_texture_cubemap, 6],
        (_, false, true) => return None,
        (_, true, true) => [cube_width, cube_width, cube_layers * 6],
        ([_, 0, _], true, false) => [layered_width, 0, layers],
        (_, true, false) => device.max_texture_2d_layered,
        ([_, 0, _], false, false) => [device.max_texture_1d, 0, 0],
        ([_, _, 0], false, false) => [device.max_texture_2d[0], device.max_texture_2d[1], 0],
        ([_, _, depth], false, false) if depth > device.max_texture_3d[2] as usize => {
            device.max_texture_3d_alt
        }
        (_, false, false) => device.max_texture_3d,
    })
}

fn create(format: ChannelFormat, extent: Extent, flags: u32, levels: u32) -> Result<Arc<dyn raw::Array>> {
    context().captures.before_unsafe_call()?;
    valid_flags(flags, LAYERED | SURFACE | CUBEMAP | GATHER)?;
    let shape = ArrayShape {
        format: format.texel()?,
        size: [extent.width, extent.height, extent.depth],
        layered: flags & LAYERED != 0,
        cubemap: flags & CUBEMAP != 0,
        surface: flags & SURFACE != 0,
        gather: flags & GATHER != 0,
        levels,
    };
    let limits = limits(&shape).ok_or(Error::InvalidValue)?;
    valid(shape.size.into_iter().zip(limits).all(|(size, limit)| size <= limit as usize))?;
    Ok(backend().create_array(shape)?)
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, kind: i32) -> ChannelFormat {
    ChannelFormat { x, y, z, w, f: kind }
}

#[unsafe(no_mangle)]
extern "C" fn cudaMalloc3DArray(
    out: Out<Handle>,
    format: In<ChannelFormat>,
    extent: Extent,
    flags: u32,
) -> Result {
    api(|| {
        let format = format.get()?;
        let texels = create(format, extent, flags, 0)?;
        out.set_with(|| Ok(context().arrays.add(Array { texels, format, flags, is_level: false })))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaMallocArray(
    out: Out<Handle>,
    format: In<ChannelFormat>,
    width: usize,
    height: usize,
    flags: u32,
) -> Result {
    cudaMalloc3DArray(out, format, Extent { width, height, depth: 0 }, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cudaFreeArray(handle: Handle) -> Result {
    api(|| {
        if handle != Handle::NULL {
            valid(!context().arrays.get(handle)?.is_level)?;
            context().wait_to_release()?;
            context().arrays.remove(handle)?;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaArrayGetInfo(
    format: Out<ChannelFormat>,
    extent: Out<Extent>,
    flags: Out<u32>,
    of: Handle,
) -> Result {
    api(|| {
        let array = context().arrays.get(of)?;
        let [width, height, depth] = array.texels.shape().size;
        format.set_optional(array.format);
        extent.set_optional(Extent { width, height, depth });
        flags.set_optional(array.flags);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetChannelDesc(format: Out<ChannelFormat>, of: Handle) -> Result {
    api(|| format.set(context().arrays.get(of)?.format))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMallocMipmappedArray(
    out: Out<Handle>,
    format: In<ChannelFormat>,
    extent: Extent,
    levels: u32,
    flags: u32,
) -> Result {
    api(|| {
        let format = format.get()?;
        let depth = if flags & (LAYERED | CUBEMAP) == 0 { extent.depth } else { 0 };
        let count = levels.clamp(1, 1 + extent.width.max(extent.height).max(depth).max(1).ilog2());
        let texels = create(format, extent, flags, count)?;
        let levels = (0..count).map(|level| texels.level(level)).collect::<anywarp_core::Result<Vec<_>>>()?;
        out.set_with(|| {
            let add = |texels| context().arrays.add(Array { texels, format, flags, is_level: true });
            Ok(context().mipmaps.add(Mipmap { texels, levels: levels.into_iter().map(add).collect() }))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetMipmappedArrayLevel(out: Out<Handle>, mipmap: Handle, level: u32) -> Result {
    api(|| out.set(*context().mipmaps.get(mipmap)?.levels.get(level as usize).ok_or(Error::InvalidValue)?))
}

#[unsafe(no_mangle)]
extern "C" fn cudaFreeMipmappedArray(handle: Handle) -> Result {
    api(|| {
        if handle != Handle::NULL {
            context().wait_to_release()?;
            for &level in &context().mipmaps.remove(handle)?.levels {
                context().arrays.remove(level)?;
            }
        }
        Ok(())
    })
}
