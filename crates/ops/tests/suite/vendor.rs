//! The vendors' libraries, wherever one loads. With `--nocapture`, each test says why it skips a device.

use anywarp_core::DType::{self, BF16, F16, F32, F64, I8, I32};
use anywarp_core::{Device, Error, Result};
use anywarp_ops::{Activation, Conv2d, Gemm, Path, PathKind, Provider};

use crate::harness::Layout::{self, Dense, Padded, Transposed};
use crate::harness::{Case, Operand, on_each_device};

/// Whether the device has a library, going by a call that any would take.
fn is_present(case: &Case, probe: Result<Path>) -> bool {
    match probe {
        Err(Error::Unsupported(why)) => {
            assert!(why.contains("the vendor's library was asked for"), "{why}");
            println!("skipped on {}: {why}", case.device());
            false
        }
        outcome => {
            println!("{} has {}", case.device(), outcome.unwrap());
            true
        }
    }
}

fn has_gemm(case: &mut Case) -> bool {
    let probe = product(case, [F32; 2], [1, 4, 4, 4], [Dense; 3], [false; 3], 0.0);
    is_present(case, probe)
}

/// Checks `[batch, m, n, k]` against the reference. `turned` says which tensors are stored transposed.
fn product(
    case: &mut Case,
    [factors, output]: [DType; 2],
    size @ [batch, m, n, k]: [usize; 4],
    layouts: [Layout; 3],
    turned: [bool; 3],
    beta: f64,
) -> Result<Path> {
    let stored = |which: usize, batch, [rows, columns]: [usize; 2]| match turned[which] {
        true => [batch, columns, rows],
        false => [batch, rows, columns],
    };
    // Transposed products share one b.
    let b_batch = if turned[2] { 1 } else { batch };
    let a = case.random(factors, &stored(0, batch, [m, k]), layouts[0]);
    let b = case.random(factors, &stored(1, b_batch, [k, n]), layouts[1]);
    let c = match beta == 0.0 {
        true => case.poisoned(output, &stored(2, batch, [m, n]), layouts[2]),
        false => case.random(output, &stored(2, batch, [m, n]), layouts[2]),
    };
    let alpha = if factors == I8 { 1.0 } else { -1.5 };
    let view =
        |which: usize| [&a, &b, &c][which].tensor.transpose(1, 1 + usize::from(turned[which])).unwrap();
    let gemm = Gemm::new().alpha(alpha).beta(beta).provider(Provider::Vendor);
    let path = gemm.run(&case.stream, &view(0), &view(1), &view(2))?;
    assert_eq!(path.kind(), PathKind::Vendor);

    let place = |which: usize, index: usize, [row, column]: [usize; 2], [rows, columns]: [usize; 2]| {
        index * rows * columns + if turned[which] { column * rows + row } else { row * columns + column }
    };
    let mut reference = c.values.clone();
    for (index, row, column) in (0..batch * m * n).map(|at| (at / (m * n), at / n % m, at % n)) {
        let term = |p| {
            a.values[place(0, index, [row, p], [m, k])]
                * b.values[place(1, index % b_batch, [p, column], [k, n])]
        };
        let value = &mut reference[place(2, index, [row, column], [m, n])];
        *value = alpha * (0..k).map(term).sum::<f64>() + if beta == 0.0 { 0.0 } else { beta * *value };
    }
    c.assert_close(&reference, &format!("{path}: {size:?} {layouts:?} {turned:?}, beta {beta}"));
    Ok(path)
}

#[test]
fn gemm_in_each_type_and_order() {
    on_each_device(|case| {
        if !has_gemm(case) {
            return;
        }
        let types: &[[DType; 2]] = match case.device() {
            Device::Cuda(_) => &[[F32, F32], [F64, F64], [F16, F16], [F16, F32], [BF16, BF16], [BF16, F32]],
            Device::Cpu(_) => &[[F32, F32], [F64, F64]],
            _ => &[[F32, F32], [F16, F16]],
        };
        for (&types, order) in types.iter().flat_map(|types| (0..8).map(move |order| (types, order))) {
            let size =
                [1 + 2 * case.rng.usize(..2), 2 * case.rng.usize(1..20), 2 * case.rng.usize(1..20), 70];
            let beta = [0.0, 0.5][case.rng.usize(..2)];
            product(case, types, size, [Dense; 3], [1, 2, 4].map(|bit| order & bit != 0), beta).unwrap();
        }
        if let Device::Cuda(_) = case.device() {
            product(case, [I8, I32], [2, 48, 32, 64], [Dense; 3], [false, true, false], 1.0).unwrap();
            // Large enough for tensor cores, on which tf32 would miss the bound.
            product(case, [F32; 2], [1, 256, 256, 512], [Dense; 3], [false; 3], 0.0).unwrap();
            product(case, [F16; 2], [1, 16, 16, 20_000], [Dense; 3], [false; 3], 0.0).unwrap();
        }
    });
}

#[test]
fn gemm_on_padded_views_and_vectors() {
    on_each_device(|case| {
        if !has_gemm(case) {
            return;
        }
        for size in
            [[1, 33, 17, 29], [3, 5, 7, 9], [2, 1, 19, 40], [2, 21, 1, 40], [1, 6, 5, 1], [1, 1, 1, 1]]
        {
            for layouts in [[Padded, Transposed, Padded], [Transposed, Padded, Transposed]] {
                product(case, [F32; 2], size, layouts, [false; 3], 2.0).unwrap();
            }
        }
    });
}

#[test]
fn gemm_that_does_not_fit_is_refused_and_ours_is_never_the_vendors() {
    on_each_device(|case| {
        let [a, bias] = [[4, 4], [1, 4]].map(|shape| case.random(F32, &shape, Dense));
        let (c, repeated) = (case.poisoned(F32, &[4, 4], Dense), bias.tensor.broadcast(&[4, 4]).unwrap());
        let (vendor, is_present) = (Gemm::new().provider(Provider::Vendor), has_gemm(case));
        let attempts = [
            (vendor.clone().bias(&bias.tensor), &a.tensor, "no bias"),
            (vendor.clone().activation(Activation::Relu), &a.tensor, "no activation"),
            (vendor, &repeated, "contiguous rows"),
        ];
        for (gemm, b, reason) in attempts {
            let outcome = gemm.run(&case.stream, &a.tensor, b, &c.tensor);
            let Err(Error::Unsupported(why)) = outcome else { panic!("{reason}: {outcome:?}") };
            assert!(!is_present || why.contains(reason), "{why}");
        }
        assert!(c.read().iter().all(|value| value.is_nan()));
        let ours = Gemm::new().provider(Provider::Ours).run(&case.stream, &a.tensor, &a.tensor, &c.tensor);
        assert_ne!(ours.unwrap().kind(), PathKind::Vendor);
    });
}

/// Each direction against our own kernels in f32, which the convolution's tests compare with a reference.
fn convolution(
    case: &mut Case,
    conv: &Conv2d,
    dtype: DType,
    weight: [usize; 4],
    layout: Layout,
    channels_last: bool,
) -> Result<Path> {
    let x = [2, 8, 11, 13];
    let shapes = [x, weight, conv.output_shape(&x, &weight)?];
    let stored = shapes.map(|[n, c, h, w]| if channels_last { [n, h, w, c] } else { [n, c, h, w] });
    let view = |operand: &Operand| match channels_last {
        true => operand.tensor.transpose(1, 3).unwrap().transpose(2, 3).unwrap(),
        false => operand.tensor.clone(),
    };
    let (inputs, bias) =
        (stored.map(|shape| case.random(dtype, &shape, layout)), case.random(dtype, &weight[..1], layout));
    let wide = [0, 1, 2].map(|which| case.with_values(F32, &stored[which], Dense, &inputs[which].values));
    let wide_bias = case.with_values(F32, &weight[..1], Dense, &bias.values);
    let mut check = |written: usize| {
        let (result, reference) =
            (case.poisoned(dtype, &stored[written], layout), case.poisoned(F32, &stored[written], Dense));
        let run = |provider, inputs: &[Operand; 3], bias: &Operand, output| {
            let (conv, [x, weight, y], output) =
                (conv.clone().provider(provider), inputs.each_ref().map(view), view(output));
            match written {
                0 => conv.backward_input(&case.stream, &weight, &y, &output),
                1 => conv.backward_weight(&case.stream, &x, &y, &output),
                _ => conv.forward(&case.stream, &x, &weight, channels_last.then_some(&bias.tensor), &output),
            }
        };
        let path = run(Provider::Vendor, &inputs, &bias, &result)?;
        assert_eq!(path.kind(), PathKind::Vendor);
        run(Provider::Ours, &wide, &wide_bias, &reference)?;
        let what = format!("{path}: tensor {written} of {conv:?}, {layout:?}, channels last {channels_last}");
        result.assert_close(&reference.read(), &what);
        Ok::<_, Error>(path)
    };
    check(2).and_then(|_| check(0)).and_then(|_| check(1))
}

#[test]
fn convolution_in_each_direction() {
    on_each_device(|case| {
        let probe = convolution(case, &Conv2d::new(), F32, [4, 8, 3, 3], Dense, false);
        if !is_present(case, probe) {
            return;
        }
        let kinds = [
            (Conv2d::new().padding([1, 1]), [16, 8, 3, 3]),
            (Conv2d::new().stride([2, 1]).padding([0, 2]).dilation([1, 2]).groups(2), [6, 4, 3, 2]),
            (Conv2d::new().stride([2, 2]).groups(8), [8, 1, 3, 3]),
        ];
        for (dtype, (conv, weight)) in
            [F32, F16, BF16].into_iter().flat_map(|dtype| kinds.iter().map(move |kind| (dtype, kind)))
        {
            for (layout, channels_last) in [(Dense, false), (Dense, true), (Padded, true)] {
                convolution(case, conv, dtype, *weight, layout, channels_last).unwrap();
            }
        }
    });
}

/// The variable is read once in a process, so this runs itself in a new one.
#[test]
fn a_convolution_that_is_ours_multiplies_with_ours_whatever_the_variable_says() {
    if std::env::var_os("ANYWARP_PROVIDER").is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            again.arg("vendor::a_convolution_that_is_ours").env("ANYWARP_PROVIDER", "vendor").output();
        let report = String::from_utf8(output.unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    on_each_device(|case| {
        let [x, y] = [(); 2].map(|()| case.random(F32, &[1, 8, 12, 12], Dense).tensor);
        let weight = case.random(F32, &[8, 8, 1, 1], Dense).tensor;
        let (conv, stream) = (Conv2d::new().provider(Provider::Ours), &case.stream);
        for path in
            [conv.forward(stream, &x, &weight, None, &y), conv.backward_weight(stream, &x, &y, &weight)]
        {
            assert_ne!(path.unwrap().kind(), PathKind::Vendor);
        }
    });
}
