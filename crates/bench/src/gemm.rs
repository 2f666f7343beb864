//! The matrix products. A `t` in a layout is a factor that is stored transposed.

use anywarp_core::DType::{self, BF16, F16, F32, I8, I32};
use anywarp_ops::{Gemm, Provider};

use crate::case::{Case, Scale};
use crate::peer_call::{Peer, PeerCall};

/// `[m, n, k]`, and layouts.
type Shapes = &'static [([usize; 3], &'static [&'static str])];

const SQUARE_ON_CPUS: Shapes = &[
    ([256, 256, 256], &["nn", "nt"]),
    ([512, 512, 512], &["nn"]),
    ([1024, 1024, 1024], &["nn", "nt", "tn"]),
    ([2048, 2048, 2048], &["nn"]),
    ([4096, 4096, 4096], &["nn"]),
];
const ODD_ON_CPUS: Shapes = &[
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
    ([4096, 4096, 4096], &["nn"]),
    ([8192, 8192, 8192], &["nn"]),
    ([4096, 11008, 4096], &["nn"]),
    ([4095, 4097, 4099], &["nn"]),
];
/// A language model's batches, a transformer's training, and sizes that fill a GPU unevenly.
const ODD_ON_GPUS: Shapes = &[
    ([1, 11008, 4096], &["nt"]),
    ([16, 11008, 4096], &["nt"]),
    ([64, 11008, 4096], &["nt"]),
    ([128, 4096, 4096], &["nt"]),
    ([512, 11008, 4096], &["nt"]),
    ([8192, 3072, 768], &["nt"]),
    ([3072, 768, 8192], &["tn"]),
    ([3072, 3072, 3072], &["nn"]),
    ([256, 256, 16_384], &["nn"]),
];
const LARGE: Shapes = &[([4096, 4096, 4096], &["nt"])];
const SMALL: Shapes = &[([64, 64, 64], &["nn"]), ([1, 256, 256], &["nt"])];

pub fn cases(scale: Scale) -> Vec<Case> {
    let groups: &[(DType, Shapes, Option<&str>)] = match scale {
        Scale::Software => &[(F32, SMALL, None), (F16, SMALL, None)],
        Scale::Cpu => &[(F32, SQUARE_ON_CPUS, Some("square")), (F32, ODD_ON_CPUS, Some("odd and skinny"))],
        Scale::Gpu => &[
            (F16, ON_GPUS, Some("nn")),
            (F16, LARGE, None),
            (F16, ODD_ON_GPUS, Some("odd and skinny")),
            (BF16, ON_GPUS, Some("nn")),
            (BF16, LARGE, None),
            (F32, ON_GPUS, Some("nn")),
            (I8, LARGE, None),
        ],
    };
    let mut cases = Vec::new();
    for &(dtype, shapes, series) in groups {
        for &(sizes, layouts) in shapes {
            cases.extend(layouts.iter().map(|layout| Case {
                series: series.map(|series| format!("{dtype} {series}")),
                ..case(scale, dtype, sizes, layout)
            }));
        }
    }
    cases.push(crate::quantized::case(scale));
    cases
}

fn case(scale: Scale, dtype: DType, [m, n, k]: [usize; 3], layout: &'static str) -> Case {
    let sums = if dtype == I8 { I32 } else { dtype };
    let order = move |factor: usize| if layout.as_bytes()[factor] == b't' { [1, 0] } else { [0, 1] };
    let mut peers = match dtype {
        // MLX multiplies no integers.
        I8 => vec![PeerCall::torch("torch._int_mm(a, b, out=c)")],
        _ => vec![PeerCall::torch("torch.mm(a, b, out=c)"), PeerCall::mlx("a @ b")],
    };
    if scale == Scale::Cpu {
        peers.push(PeerCall::new(Peer::Numpy, "numpy.matmul(a, b, out=c)"));
    }
    Case {
        name: format!("{dtype} {m}x{n}x{k} {layout}"),
        series: None,
        dtype,
        operations: 2.0 * (m * n * k) as f64,
        bytes: ((m + n) * k * dtype.size() + m * n * sums.size()) as f64,
        peers,
        prepare: Box::new(move |inputs| {
            let a = inputs.ordered("a", dtype, &[m, k], &order(0))?;
            let b = inputs.ordered("b", dtype, &[k, n], &order(1))?;
            let c = inputs.dense("c", sums, &[m, n])?;
            let gemm = Gemm::new().provider(Provider::Ours);
            Ok(Box::new(move |stream| gemm.run(stream, &a, &b, &c)))
        }),
    }
}
