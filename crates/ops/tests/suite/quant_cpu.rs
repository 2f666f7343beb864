//! What only the CPU promises of products with weights.

use anywarp_core::{DType, Device, Storage, Stream};
use anywarp_ops::{Linear, WeightFormat, Weights};

use crate::harness::{Case, Layout};
use crate::quant_reference::random_bytes;

fn on_the_cpu() -> Case {
    Case { stream: Stream::new(Device::CPU).unwrap(), rng: fastrand::Rng::with_seed(1) }
}

#[test]
fn a_tokens_result_does_not_depend_on_the_others() {
    let mut case = on_the_cpu();
    for &format in WeightFormat::ALL.iter().filter(|format| format.block_elements() > 1) {
        let bytes = random_bytes(&mut case.rng, format, 21 * 768);
        let linear = Linear::new(&Weights::from_bytes(&bytes, format, 21, 768, Device::CPU).unwrap());
        let x = case.random(DType::F32, &[5, 768], Layout::Dense).tensor;
        let [together, alone] = [5, 1].map(|tokens| case.poisoned(DType::F32, &[tokens, 21], Layout::Dense));
        let paths = [
            linear.run(&case.stream, &x, &[&together.tensor]),
            linear.run(&case.stream, &x.narrow(0, 4..5).unwrap(), &[&alone.tensor]),
        ];
        let [many, one] = paths.map(|path| path.unwrap().to_string());
        assert!(many.ends_with("panels") && one.ends_with("streamed rows"), "{many} and {one}");
        assert_eq!(together.read()[4 * 21..], alone.read(), "{format}");
    }
}

/// Read-only zeros between two stretches that fault. They are never unmapped.
#[cfg(unix)]
fn fenced_zeros() -> Storage<u8> {
    /// A multiple of any page's size.
    const BYTES: usize = 1 << 16;
    // SAFETY: the mapping is new, and its middle is readable for ever.
    unsafe {
        let all = libc::mmap(
            std::ptr::null_mut(),
            3 * BYTES,
            libc::PROT_NONE,
            libc::MAP_PRIVATE | libc::MAP_ANON,
            -1,
            0,
        );
        assert_ne!(all, libc::MAP_FAILED);
        let middle = all.byte_add(BYTES);
        assert_eq!(libc::mprotect(middle, BYTES, libc::PROT_READ), 0);
        anywarp_core::raw::share_pages(std::slice::from_raw_parts(middle.cast(), BYTES), (), Device::CPU)
            .unwrap()
            .unwrap()
    }
}

#[cfg(unix)]
#[test]
fn nothing_before_or_after_the_matrix_is_read() {
    let (mut case, storage) = (on_the_cpu(), fenced_zeros());
    for &format in WeightFormat::ALL {
        for (rows, tokens) in [(32, 1), (32, 3), (5, 1), (5, 3)] {
            let columns = 35usize.next_multiple_of(format.block_elements());
            for start in [0, storage.len() - format.bytes(rows, columns).unwrap()] {
                let weights = Weights::new(&storage.slice(start..).unwrap(), format, rows, columns).unwrap();
                let x = case.random(DType::F32, &[tokens, columns], Layout::Dense);
                let y = case.poisoned(DType::F32, &[tokens, rows], Layout::Dense);
                Linear::new(&weights).run(&case.stream, &x.tensor, &[&y.tensor]).unwrap();
                assert_eq!(y.read(), vec![0.0; tokens * rows]);
            }
        }
    }
}

#[cfg(all(unix, target_arch = "x86_64"))]
#[test]
fn each_instruction_set_and_other_numbers_of_threads() {
    for (&isa, threads) in anywarp_core::toolchain::host_isas().iter().zip([16, 1, 3]) {
        crate::harness::run_again("quant::", isa, threads);
    }
}
