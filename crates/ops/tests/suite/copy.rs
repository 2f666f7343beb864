//! Copies, casts, transposes and fills.

use anywarp_core::DType::{self, BF16, F16, F32, F64, I8, I16, I32, I64, U8, U32, U64};
use anywarp_core::{Numeric, Scalar, Storage, TensorProblem, bf16, f16};
use anywarp_ops::{Tensor, copy, fill};

use crate::elementwise::problem_of;
use crate::harness::Layout::{Dense, Offset, Padded, Transposed};
use crate::harness::{Case, on_each_device};

const NUMBERS: [DType; 11] = [F16, BF16, F32, F64, I8, I16, I32, I64, U8, U32, U64];

/// For a value that f64 holds exactly.
fn reference(value: f64, from: DType, to: DType) -> f64 {
    macro_rules! integer {
        ($type:ty) => {
            if from.is_float() { value as $type as f64 } else { value as i128 as $type as f64 }
        };
    }
    match to {
        F16 => <f16 as Numeric>::from_f64(value).into(),
        BF16 => <bf16 as Numeric>::from_f64(value).into(),
        F32 => (value as f32).into(),
        I8 => integer!(i8),
        I16 => integer!(i16),
        I32 => integer!(i32),
        I64 => integer!(i64),
        U8 => integer!(u8),
        U32 => integer!(u32),
        U64 => integer!(u64),
        _ => value,
    }
}

#[test]
fn casts_round_once_and_saturate() {
    // Ties of f16, bf16 and f32, values just past them, and the ends of each type.
    let ties = [
        2049.0,
        2051.0,
        2049.000000001,
        257.0,
        257.000000001,
        16_777_217.0,
        16_842_753.0,
        65_519.0,
        65_520.0,
    ];
    let others =
        [0.0, 0.4, 0.5, 1.5, 2.9, 1e-7, 127.0, 128.0, 255.9, 256.0, 32_768.0, 3e9, 5e9, 2f64.powi(52)];
    let huge = [2f64.powi(31), 2f64.powi(63), 2f64.powi(64), 3.4e38, 1e300, f64::INFINITY, f64::NAN];
    let values: Vec<f64> =
        [&ties[..], &others, &huge].concat().into_iter().flat_map(|it| [it, -it]).collect();
    on_each_device(|case| {
        let is_exhaustive = !case.is_software_gpu();
        let skip = case.rng.usize(..17);
        let pairs = NUMBERS.into_iter().flat_map(|from| NUMBERS.map(|to| (from, to)));
        for (from, to) in case
            .share(pairs.enumerate().filter(|(at, _)| is_exhaustive || at % 17 == skip).map(|(_, pair)| pair))
        {
            // The harness holds values in f64, which cannot say where a larger integer wraps to.
            let usable = values.iter().filter(|value| from.is_float() || value.abs() < 2f64.powi(53));
            let usable: Vec<f64> = usable.copied().chain([1.0]).collect();
            let (x, y) = (
                case.with_values(from, &[usable.len()], Dense, &usable),
                case.poisoned(to, &[usable.len()], Dense),
            );
            copy(&case.stream, &x.tensor, &y.tensor).unwrap();
            for (&value, result) in x.values.iter().zip(y.read()) {
                let exact = reference(value, from, to);
                assert!(
                    result == exact || result.is_nan() && exact.is_nan(),
                    "{value:e} from {from} to {to} is {result:e}"
                );
            }
        }
    });
}

fn cast<A: Scalar, B: Scalar>(case: &Case, values: &[A]) -> Vec<B> {
    let (from, to) = (
        Storage::from_slice(values, case.device()).unwrap(),
        Storage::<B>::zeros(values.len(), case.device()).unwrap(),
    );
    copy(
        &case.stream,
        &Tensor::new(&from, &[values.len()]).unwrap(),
        &Tensor::new(&to, &[values.len()]).unwrap(),
    )
    .unwrap();
    to.to_vec().unwrap()
}

#[test]
fn long_integers_booleans_and_bits_are_exact() {
    on_each_device(|case| {
        let tie = (1i64 << 60) + (1 << 52);
        let rounded = [1i64 << 60, (1 << 60) + (1 << 53), -(1 << 60) - (1 << 53), i64::MIN];
        assert_eq!(
            cast::<_, bf16>(case, &[tie, tie + 1, -tie - 1, i64::MIN]),
            rounded.map(|it| bf16::from_f32(it as f32))
        );
        assert_eq!(
            cast::<_, f32>(case, &[u64::MAX, (1 << 60) + (1 << 36) + 1]),
            [2f32.powi(64), ((1u64 << 60) + (1 << 37)) as f32]
        );
        assert_eq!(cast::<_, i64>(case, &[u64::MAX, (1 << 60) + 1]), [-1, (1 << 60) + 1]);
        assert_eq!(
            cast::<_, bool>(case, &[0f32, -0.0, 1e-42, f32::NAN, -2.0]),
            [false, false, true, true, true]
        );
        assert_eq!(cast::<_, bool>(case, &[0i32, 256]), [false, true]);
        assert_eq!(cast::<_, f16>(case, &[true, false]), [f16::ONE, f16::ZERO]);
        let bits = [0x7c01, 0xfe12, 1, 0x8000, 0x7d00, 2, 3, 4, 0x7c02];
        assert!(cast::<_, f16>(case, &bits.map(f16::from_bits)).into_iter().map(f16::to_bits).eq(bits));
    });
}

#[test]
fn layouts_change_and_transposes_take_tiles() {
    on_each_device(|case| {
        let cases = [
            (F32, Transposed, F32, Dense, vec![2, 80, 144]),
            (F32, Dense, F16, Transposed, vec![3, 67, 33]),
            (I8, Transposed, I8, Offset, vec![131, 9]),
            (F64, Transposed, I64, Padded, vec![2, 2, 31, 70]),
            (F16, Transposed, F16, Dense, vec![300, 3]),
            (BF16, Padded, F16, Offset, vec![9, 1100]),
            (U8, Dense, F32, Dense, vec![20_003]),
        ];
        for (from, from_layout, to, to_layout, shape) in case.share(cases) {
            let (x, y) = (case.random(from, &shape, from_layout), case.poisoned(to, &shape, to_layout));
            let path = copy(&case.stream, &x.tensor, &y.tensor).unwrap();
            y.assert_within(
                &Vec::from_iter(x.values.iter().map(|&value| reference(value, from, to))),
                0.0,
                "copy",
            );
            let has_tiles = [from_layout, to_layout].contains(&Transposed) && shape[shape.len() - 1] >= 8;
            assert_eq!(path.to_string().ends_with("transpose"), has_tiles, "{shape:?} took {path}");
        }
        let (row, y) = (case.random(F32, &[40], Dense), case.poisoned(F32, &[9, 40], Dense));
        copy(&case.stream, &row.tensor, &y.tensor).unwrap();
        y.assert_within(&row.values.repeat(9), 0.0, "a repeated row");
    });
}

#[test]
fn fills_convert_their_value() {
    on_each_device(|case| {
        for (dtype, layout) in case.share([
            (F32, Dense),
            (BF16, Padded),
            (U8, Dense),
            (I64, Transposed),
            (F64, Dense),
            (I16, Dense),
        ]) {
            let y = case.poisoned(dtype, &[7, 301], layout);
            fill(&case.stream, 300.7, &y.tensor).unwrap();
            y.assert_within(&[reference(300.7, F64, dtype); 7 * 301], 0.0, "fill");
        }
    });
}

#[test]
fn a_copy_may_be_in_place_but_not_overlap() {
    on_each_device(|case| {
        let x = case.random(F32, &[8, 8], Dense);
        let copy_to = |to: Tensor| copy(&case.stream, &x.tensor, &to);
        assert_eq!(problem_of(copy_to(x.tensor.transpose(0, 1).unwrap())), Some(TensorProblem::Overlap));
        assert_eq!(problem_of(copy_to(x.tensor.narrow(0, 0..4).unwrap())), Some(TensorProblem::Shape));
        copy_to(x.tensor.clone()).unwrap();
        x.assert_within(&x.values, 0.0, "in place");
    });
}
