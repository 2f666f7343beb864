//! The matrix products. A `t` in a layout is a factor that is stored transposed.

use anywarp_core::DType::{self, BF16, F16, F32, I8, I32};
use anywarp_ops::Gemm;

use crate::case::{Case, PeerCall, Scale};

/// `[m, n, k]`, and layouts.
type Shapes = &'static [([usize; 3], &'static [&'static str])];

const ON_CPUS: Shapes = &[
    ([256, 256, 256], &["nn", "nt"]),
    ([512, 512, 512], &["nn"]),
    ([1024, 1024, 1024], &["nn", "nt", "tn"]),
    ([2048, 2048, 2048], &["nn"]),
    ([4096, 4096, 4096], &["nn"]),
    ([127, 129, 131], &["nn"]),
    ([1023, 1025, 1027], &["nn"]),
    ([3001, 333, 777], &["nn"]),
    ([1, 1024, 1024], &["nn"]),
    ([1024, 1, 1024], &["nn"]),
    ([1, 4096, 4096], &["nn", "nt"]),
    ([4, 4096, 4096], &["nn", "nt"]),
    ([16, 4096, 4096], &["nn", "nt"]),
    ([64, 4096, 4096], &["nn", "nt"]),
    ([4096, 4, 4096], &["nn"]),
    ([4096, 16, 4096], &["nn"]),
    ([4096, 64, 4096], &["nn"]),
    ([2048, 2048, 4], &["nn"]),
    ([2048, 2048, 32], &["nn"]),
    ([100_000, 8, 8], &["nn"]),
    ([64, 64, 65_536], &["nn"]),
];
const ON_GPUS: Shapes = &[
    ([1024, 1024, 1024], &["nn"]),
    ([2048, 2048, 2048], &["nn"]),
    ([4096, 4096, 4096], &["nn", "nt"]),
    ([8192, 8192, 8192], &["nn"]),
    ([4096, 11008, 4096], &["nn"]),
    ([4095, 4097, 4099], &["nn"]),
    ([1, 11008, 4096], &["nt"]),
    ([64, 11008, 4096], &["nt"]),
];
const LARGE: Shapes = &[([4096, 4096, 4096], &["nt"])];
const SMALL: Shapes = &[([64, 64, 64], &["nn"]), ([1, 256, 256], &["nt"])];

pub fn cases(scale: Scale) -> Vec<Case> {
    let groups: &[(DType, Shapes)] = match scale {
        Scale::Software => &[(F32, SMALL), (F16, SMALL)],
        Scale::Cpu => &[(F32, ON_CPUS)],
        Scale::Gpu => &[(F16, ON_GPUS), (BF16, LARGE), (F32, ON_GPUS.split_at(3).0), (I8, LARGE)],
    };
    let mut cases = Vec::new();
    for &(dtype, shapes) in groups {
        for &(sizes, layouts) in shapes {
            cases.extend(layouts.iter().map(|layout| case(scale, dtype, sizes, layout)));
        }
    }
    cases
}

fn case(scale: Scale, dtype: DType, [m, n, k]: [usize; 3], layout: &'static str) -> Case {
    let sums = if dtype == I8 { I32 } else { dtype };
    let order = move |factor: usize| if layout.as_bytes()[factor] == b't' { [1, 0] } else { [0, 1] };
    Case {
        name: format!("{dtype} {m}x{n}x{k} {layout}"),
        dtype,
        operations: 2.0 * (m * n * k) as f64,
        bytes: ((m + n) * k * dtype.size() + m * n * sums.size()) as f64,
        peer: match (scale, dtype) {
            (Scale::Cpu, _) => PeerCall { library: "numpy", ..PeerCall::torch("numpy.matmul(a, b, out=c)") },
            (_, I8) => PeerCall::torch("torch._int_mm(a, b, out=c)"),
            _ => PeerCall::torch("torch.mm(a, b, out=c)"),
        },
        prepare: Box::new(move |inputs| {
            let a = inputs.ordered("a", dtype, &[m, k], &order(0))?;
            let b = inputs.ordered("b", dtype, &[k, n], &order(1))?;
            let c = inputs.dense("c", sums, &[m, n])?;
            Ok(Box::new(move |stream| Gemm::new().run(stream, &a, &b, &c)))
        }),
    }
}
