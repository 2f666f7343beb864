//! Follows encoders' calls as Metal does, and refuses what its validation layer would.

use std::sync::Arc;

use super::front::signature::{Input, MAX_THREADS, Parameter, Signature};
use super::{THREADGROUP_BYTES, THREADGROUP_SIZE};
use crate::backend::metal::api::{
    Api, BlitCopy, ComputeCall, Encoder, Failure, MAX_COPY_BYTES, MAX_INLINE_BYTES, SLOTS,
    THREADGROUP_GRANULE,
};
use crate::raw::Product;

pub struct Buffer<M> {
    pub memory: M,
    pub gpu_address: u64,
    pub bytes: u64,
}

pub struct Pipeline<K> {
    pub kernel: K,
    pub signature: Signature,
    pub threadgroup_bytes: u32,
}

pub enum Argument<M> {
    Buffer(Arc<Buffer<M>>, u64),
    Bytes(Vec<u8>),
    ThreadgroupLength(u32),
    Builtin,
}

pub struct Dispatch<M, K> {
    pub pipeline: Arc<Pipeline<K>>,
    pub threadgroups: [u32; 3],
    pub threads: [u32; 3],
    /// One for each parameter.
    pub arguments: Vec<Argument<M>>,
    /// What the encoder has declared so far.
    pub resident: Arc<Vec<Arc<Buffer<M>>>>,
}

/// Keeps alive all that it uses, as a command buffer does.
pub enum Step<M, K> {
    Dispatch(Dispatch<M, K>),
    Copy { to: Arc<Buffer<M>>, to_offset: u64, from: Arc<Buffer<M>>, from_offset: u64, bytes: u64 },
    Product(Product, [(Arc<Buffer<M>>, u64); 3]),
}

type Checked<T> = Result<T, String>;

fn require(holds: bool, rule: impl FnOnce() -> String) -> Checked<()> {
    if holds { Ok(()) } else { Err(rule()) }
}

pub fn replay<A, M, K>(encoders: &[Encoder<'_, A>]) -> Result<Vec<Step<M, K>>, Failure>
where
    A: Api<Buffer = Arc<Buffer<M>>, Pipeline = Arc<Pipeline<K>>>,
{
    let mut steps = Vec::new();
    let each = |encoder: &Encoder<'_, A>| match encoder {
        Encoder::Compute(calls) => compute(calls, &mut steps),
        Encoder::Blit(copies) => copies.iter().try_for_each(|it| copy(it).map(|step| steps.push(step))),
        Encoder::Product(product, buffers) => multiplication(product, buffers).map(|step| steps.push(step)),
    };
    encoders.iter().try_for_each(each).map_err(|rule| Failure::new(Failure::INVALID_RESOURCE, rule))?;
    Ok(steps)
}

fn multiplication<M, K>(product: &Product, buffers: &[(&Arc<Buffer<M>>, u64); 3]) -> Checked<Step<M, K>> {
    let size = product.dtype.size();
    for (matrix, (buffer, offset)) in product.matrices.iter().zip(buffers) {
        require(matrix.row_bytes.is_multiple_of(size) && matrix.row_bytes >= matrix.columns * size, || {
            "a matrix's rowBytes must be whole elements, and hold a row".into()
        })?;
        require(
            offset.is_multiple_of(4) && offset + (matrix.rows * matrix.row_bytes) as u64 <= buffer.bytes,
            || "a matrix must start at a multiple of 4, and end within its buffer".into(),
        )?;
    }
    Ok(Step::Product(*product, buffers.map(|(buffer, offset)| (buffer.clone(), offset))))
}

fn copy<A: Api<Buffer = Arc<Buffer<M>>>, M, K>(copy: &BlitCopy<'_, A>) -> Checked<Step<M, K>> {
    let &BlitCopy { from, from_offset, to, to_offset, bytes } = copy;
    require(bytes > 0 && (from_offset | to_offset | bytes).is_multiple_of(4), || {
        "a copy's offsets and length must be multiples of 4".into()
    })?;
    require(bytes <= MAX_COPY_BYTES, || format!("a copy is over {MAX_COPY_BYTES} bytes"))?;
    require(from_offset + bytes <= from.bytes && to_offset + bytes <= to.bytes, || {
        "a copy passes the end of its buffer".into()
    })?;
    require(!Arc::ptr_eq(from, to) || from_offset.abs_diff(to_offset) >= bytes, || {
        "a copy's ranges overlap".into()
    })?;
    Ok(Step::Copy { to: to.clone(), to_offset, from: from.clone(), from_offset, bytes })
}

fn compute<A, M, K>(calls: &[ComputeCall<'_, A>], steps: &mut Vec<Step<M, K>>) -> Checked<()>
where
    A: Api<Buffer = Arc<Buffer<M>>, Pipeline = Arc<Pipeline<K>>>,
{
    let (mut pipeline, mut resident) = (None, Arc::new(Vec::new()));
    let (mut buffers, mut lengths) = ([None; SLOTS as usize], [0; SLOTS as usize]);
    let no_slot = |index| format!("index {index} is not below {SLOTS}");
    for call in calls {
        match *call {
            ComputeCall::UseResources(ref used) => {
                Arc::make_mut(&mut resident).extend(used.iter().map(|&buffer| buffer.clone()));
            }
            ComputeCall::SetPipeline(set) => pipeline = Some(set),
            ComputeCall::SetBuffer { index, .. } | ComputeCall::SetBytes { index, .. } => {
                *buffers.get_mut(index as usize).ok_or_else(|| no_slot(index))? = Some(call);
            }
            ComputeCall::SetThreadgroupLength { bytes, index } => {
                require(bytes.is_multiple_of(THREADGROUP_GRANULE), || {
                    format!("a threadgroup length of {bytes} is not a multiple of {THREADGROUP_GRANULE}")
                })?;
                *lengths.get_mut(index as usize).ok_or_else(|| no_slot(index))? = bytes;
            }
            ComputeCall::Dispatch { threadgroups, threads } => {
                let pipeline: &Arc<Pipeline<K>> = pipeline.ok_or("a dispatch has no pipeline")?;
                let bind = |parameter: &Parameter| {
                    argument(parameter, &buffers, &lengths)
                        .map_err(|rule| format!("`{}` {rule}", parameter.name))
                };
                let dispatch =
                    pipeline.signature.parameters.iter().map(bind).collect::<Checked<_>>().and_then(
                        |arguments| {
                            let (pipeline, resident) = (pipeline.clone(), resident.clone());
                            checked(Dispatch { pipeline, threadgroups, threads, arguments, resident })
                        },
                    );
                steps.push(Step::Dispatch(
                    dispatch.map_err(|rule| format!("{}: {rule}", pipeline.signature.name))?,
                ));
            }
        }
    }
    Ok(())
}

fn argument<A: Api<Buffer = Arc<Buffer<M>>>, M>(
    parameter: &Parameter,
    buffers: &[Option<&ComputeCall<'_, A>>],
    lengths: &[u32],
) -> Checked<Argument<M>> {
    let (index, is_constant) = match parameter.input {
        Input::Builtin(_) => return Ok(Argument::Builtin),
        Input::Threadgroup(index) => {
            let bytes = lengths[index as usize];
            return require(bytes > 0, || "has no length".into())
                .map(|()| Argument::ThreadgroupLength(bytes));
        }
        Input::Device(index) => (index, false),
        Input::Constant(index) => (index, true),
    };
    let needed = parameter.bytes.max(1);
    let fits = |bytes: u64| require(bytes >= needed, || format!("needs {needed} bytes, but has {bytes}"));
    match buffers[index as usize] {
        Some(&ComputeCall::SetBuffer { buffer, offset, .. }) => {
            let align = parameter.align.max(if is_constant { 4 } else { 1 });
            require(offset.is_multiple_of(align), || {
                format!("has offset {offset}, not a multiple of {align}")
            })?;
            fits(buffer.bytes.saturating_sub(offset)).map(|()| Argument::Buffer(buffer.clone(), offset))
        }
        Some(ComputeCall::SetBytes { bytes, .. }) => {
            require(bytes.len() <= MAX_INLINE_BYTES, || {
                format!("is over the {MAX_INLINE_BYTES} bytes of setBytes")
            })?;
            fits(bytes.len() as u64).map(|()| Argument::Bytes(bytes.to_vec()))
        }
        _ => Err("is not bound".into()),
    }
}

fn checked<M, K>(dispatch: Dispatch<M, K>) -> Checked<Dispatch<M, K>> {
    let Dispatch { threadgroups, threads, ref pipeline, .. } = dispatch;
    let is_in_range = |axis: usize| {
        (1..=THREADGROUP_SIZE[axis]).contains(&threads[axis])
            && threadgroups[axis].checked_mul(threads[axis]).is_some_and(|total| total > 0)
    };
    require((0..3).all(is_in_range), || {
        format!("{threadgroups:?} groups of {threads:?} threads are out of range")
    })?;
    let (count, most) = (threads.iter().product::<u32>(), pipeline.signature.max_threads.min(MAX_THREADS));
    require(count <= most, || format!("a threadgroup has {count} threads, but the pipeline allows {most}"))?;
    let length = |argument: &Argument<M>| match *argument {
        Argument::ThreadgroupLength(bytes) => u64::from(bytes),
        _ => 0,
    };
    let bytes = u64::from(pipeline.threadgroup_bytes) + dispatch.arguments.iter().map(length).sum::<u64>();
    require(bytes <= THREADGROUP_BYTES.into(), || {
        format!("{bytes} bytes of threadgroup memory are over the limit of {THREADGROUP_BYTES}")
    })?;
    Ok(dispatch)
}
