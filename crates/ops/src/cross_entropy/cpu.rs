//! Cross-entropy on a CPU, with softmax's kernel.

use anywarp_core::{DType, Result, Stream, bf16, f16};
use smallvec::SmallVec;

use super::{CrossEntropy, Tensors};
use crate::check::Check;
use crate::cpu::simd::Element;
use crate::softmax::cpu::{ELEMENT_NANOS, Exponentials, Output, row_kernel, with_wide_row};
use crate::{Path, cpu};

pub fn run(stream: &Stream, check: Check, settings: &CrossEntropy, tensors: Tensors<'_>) -> Result<Path> {
    let Tensors { logits, targets, dlogits, losses } = tensors;
    let (rows, kernel, dtype) = (tensors.rows(), row_kernel(logits), logits.dtype());
    let (length, total) = (rows.length, settings.gradient_scale);
    let target_at = |address: *mut u8| {
        let offset = (address as usize - targets.address as usize) >> targets.dtype().size().ilog2();
        // SAFETY: it is called only with addresses of targets, while those are held.
        let target = unsafe { cpu::read_index(targets, offset) };
        (Some(target) != settings.ignore_index).then_some(target)
    };
    // SAFETY: the tensors are checked and held, every target is a class, and each row goes to one thread.
    let one_row = |[x, target, row, loss_address]: [*mut u8; 4], wide| unsafe {
        let mut loss = 0.0;
        if let Some(target) = target_at(target) {
            let offset = target as usize * dtype.size();
            let logit = read(dtype, x.add(offset));
            let Exponentials { max, sum } = kernel(x, length, dlogits.map(|_| Output { row, wide, total }));
            loss = sum.ln() + (max - logit);
            if dlogits.is_some() && sum == 0.0 {
                (0..length).for_each(|class| write(dtype, row.add(class * dtype.size()), f32::NAN));
            } else if dlogits.is_some() {
                write(dtype, row.add(offset), (-loss).exp_m1() * total);
            }
        } else if dlogits.is_some() {
            row.write_bytes(0, length * dtype.size());
        }
        if losses.is_some() {
            *loss_address.cast() = loss;
        }
    };
    let writes: SmallVec<[_; 2]> = dlogits.into_iter().chain(losses).collect();
    cpu::run(stream, &[logits, targets], &writes, || {
        for (row, target) in (0..rows.count).filter_map(|row| Some((row, target_at(rows.addresses(row)[1])?)))
        {
            check.setting(usize::try_from(target).is_ok_and(|target| target < length), || {
                format!("the target of row {row} is {target}, but there are {length} classes")
            })?;
        }
        cpu::parallel(rows.count, rows.nanos(ELEMENT_NANOS), |range, _| {
            // SAFETY: as above.
            with_wide_row(dlogits, length, |wide| unsafe {
                rows.visit(range, dlogits.map(|_| 2), &mut |row| one_row(row, wide));
            });
        });
        Ok(())
    })?;
    Ok(cpu::path())
}

unsafe fn read(dtype: DType, from: *mut u8) -> f32 {
    // SAFETY: the caller has an element of this type.
    unsafe {
        match dtype {
            DType::F16 => (*from.cast::<f16>()).widen(),
            DType::BF16 => (*from.cast::<bf16>()).widen(),
            _ => *from.cast(),
        }
    }
}

unsafe fn write(dtype: DType, to: *mut u8, value: f32) {
    // SAFETY: as in `read`.
    unsafe {
        match dtype {
            DType::F16 => *to.cast() = f16::narrow(value),
            DType::BF16 => *to.cast() = bf16::narrow(value),
            _ => *to.cast() = value,
        }
    }
}
