//! Embeddings.

use anywarp_core::DType::{self, BF16, F16, F32, I32, I64, U32};
use anywarp_core::{Device, TensorProblem};
use anywarp_ops::{embedding, embedding_backward};

use crate::elementwise::problem_of;
use crate::harness::Layout::{self, Dense, Padded, Transposed};
use crate::harness::{Case, on_each_device};

fn check(
    case: &mut Case,
    [table_type, index_type, row_type]: [DType; 3],
    layout: Layout,
    table_shape: [usize; 2],
    tokens: &[usize],
) {
    let [vocabulary, size] = table_shape;
    // A few indices are frequent, as in text.
    let indices: Vec<f64> =
        (0..tokens.iter().product()).map(|_| (case.rng.f64().powi(6) * vocabulary as f64).floor()).collect();
    let indices: Vec<f64> = indices.into_iter().map(|index| (index + 3.0) % vocabulary as f64).collect();
    let (indices, shape) =
        (case.with_values(index_type, tokens, layout, &indices), [tokens, &[size]].concat());
    let (table, y) = (case.random(table_type, &table_shape, layout), case.poisoned(row_type, &shape, layout));
    let dy = case.random(row_type, &shape, layout);
    let gradients = [(); 2].map(|()| case.poisoned(table_type, &table_shape, layout));
    embedding(&case.stream, &table.tensor, &indices.tensor, &y.tensor).unwrap();
    for dtable in &gradients {
        embedding_backward(&case.stream, &indices.tensor, &dy.tensor, &dtable.tensor).unwrap();
    }

    let (mut rows, mut sums) = (Vec::new(), vec![0.0; vocabulary * size]);
    for (&index, dy) in indices.values.iter().zip(dy.values.chunks(size)) {
        let start = index as usize * size;
        rows.extend(&table.values[start..start + size]);
        sums[start..].iter_mut().zip(dy).for_each(|(sum, term)| *sum += term);
    }
    y.assert_close(&rows, "embedding");
    gradients[0].assert_gradient(&sums, "its gradient");
    assert_eq!(gradients[0].read(), gradients[1].read());
}

#[test]
fn rows_are_looked_up_and_gradients_summed() {
    on_each_device(|case| {
        let (vocabulary, tokens) = if case.is_software_gpu() { (1003, 200) } else { (50_257, 1500) };
        check(case, [F32, I64, F32], Dense, [vocabulary, 4], &[3, tokens]);
        check(case, [F32, I64, F32], Dense, [7, 2052], &[33]);
        check(case, [F32, I64, F32], Dense, [1, 8], &[64]);
        check(case, [F32, I64, F32], Dense, [5, 8], &[]);
        check(case, [F32, I64, F32], Dense, [5, 8], &[0]);
        check(case, [BF16, I32, BF16], Dense, [65, 24], &[2, 301]);
        check(case, [F32, U32, F16], Padded, [19, 13], &[5, 41]);
        check(case, [F32, U32, F16], Transposed, [19, 13], &[5, 41]);
    });
}

#[test]
fn an_index_outside_the_table_is_an_error_or_nan() {
    on_each_device(|case| {
        for wrong in [-1.0, 3.0, 2f64.powi(32) + 1.0] {
            let (table, indices) =
                (case.random(F32, &[3, 4], Dense), case.with_values(I64, &[2], Dense, &[2.0, wrong]));
            let (y, dy, dtable) = (
                case.random(F32, &[2, 4], Dense),
                case.random(F32, &[2, 4], Dense),
                case.random(F32, &[3, 4], Dense),
            );
            let results = [
                embedding(&case.stream, &table.tensor, &indices.tensor, &y.tensor),
                embedding_backward(&case.stream, &indices.tensor, &dy.tensor, &dtable.tensor),
            ];
            if case.device() == Device::CPU {
                assert_eq!(results.map(problem_of), [None, None]);
                assert_eq!((y.read(), dtable.read()), (y.values, dtable.values));
                continue;
            }
            assert!(results.iter().all(Result::is_ok));
            let (y, dtable) = (y.read(), dtable.read());
            assert!(y[4..].iter().chain(&dtable[..4]).all(|value| value.is_nan()));
            assert_eq!(
                (&y[..4], &dtable[4..8], &dtable[8..]),
                (&table.values[8..], &[0.0; 4][..], &dy.values[..4])
            );
        }
    });
}

#[test]
fn bad_tensors_are_refused() {
    on_each_device(|case| {
        let mut new = |dtype, shape: &[usize]| case.random(dtype, shape, Dense).tensor;
        let (table, indices, y, no_rows) =
            (new(F32, &[2, 4]), new(I32, &[2]), new(F32, &[2, 5]), new(F32, &[0, 4]));
        let run = |table, indices, y| problem_of(embedding(&case.stream, table, indices, y));
        assert_eq!(run(&table, &indices, &y), Some(TensorProblem::Shape));
        assert_eq!(run(&no_rows, &indices, &table), Some(TensorProblem::Shape));
        assert_eq!(run(&table, &y, &y), Some(TensorProblem::Type));
        assert_eq!(run(&table, &indices, &table), Some(TensorProblem::Overlap));
    });
}
