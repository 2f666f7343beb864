//! SwiGLU, RoPE, AdamW and copies, which are part of the `norms` suite. Their rates are in bytes.

use anywarp_core::DType::{self, BF16, F16, F32};
use anywarp_ops::{AdamW, Rope, RopeLayout, Unary, copy, swiglu, swiglu_backward};

use crate::case::{Case, PeerCall, Scale};

pub fn cases(scale: Scale) -> Vec<Case> {
    use RopeLayout::{Halves, Interleaved};
    match scale {
        Scale::Software => {
            vec![gated(BF16, [16, 256]), rope(BF16, Halves, [1, 4, 16, 64]), adamw(BF16, 4096)]
        }
        Scale::Cpu => vec![
            gated(F32, [1, 1536]),
            gated(F32, [512, 4096]),
            gated(BF16, [512, 4096]),
            gated_backward(F32, [512, 4096]),
            rope(F32, Interleaved, [1, 12, 1, 64]),
            rope(F32, Halves, [1, 32, 512, 128]),
            rope(BF16, Interleaved, [1, 32, 512, 128]),
            adamw(F32, 1 << 16),
            adamw(F32, 1 << 23),
            transpose(F32, 2048),
        ],
        Scale::Gpu => vec![
            gated(BF16, [8192, 14336]),
            gated_backward(BF16, [8192, 14336]),
            rope(BF16, Halves, [8, 32, 4096, 128]),
            rope(F32, Interleaved, [4, 32, 4096, 128]),
            adamw(F32, 1 << 26),
            adamw(BF16, 1 << 26),
            transpose(F32, 8192),
        ],
    }
}

fn name(operation: &str, dtype: DType, shape: &[usize]) -> String {
    format!("{operation} {dtype} {}", shape.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
}

/// Of this many tensors.
fn bytes(tensors: usize, dtype: DType, shape: &[usize]) -> f64 {
    (tensors * dtype.size() * shape.iter().product::<usize>()) as f64
}

fn gated(dtype: DType, shape: [usize; 2]) -> Case {
    Case {
        name: name("swiglu", dtype, &shape),
        dtype,
        operations: 0.0,
        bytes: bytes(3, dtype, &shape),
        peer: PeerCall::torch("F.silu(gate).mul_(up)"),
        prepare: Box::new(move |inputs| {
            let [gate, up, y] = ["gate", "up", "y"].map(|name| inputs.dense(name, dtype, &shape));
            let (gate, up, y) = (gate?, up?, y?);
            Ok(Box::new(move |stream| swiglu(stream, &gate, &up, &y)))
        }),
    }
}

fn gated_backward(dtype: DType, shape: [usize; 2]) -> Case {
    Case {
        name: name("swiglu backward", dtype, &shape),
        dtype,
        operations: 0.0,
        bytes: bytes(5, dtype, &shape),
        peer: PeerCall::torch_backward("F.silu(gate) * up", "gate, up"),
        prepare: Box::new(move |inputs| {
            let tensors = ["gate", "up", "dy", "dgate", "dup"].map(|name| inputs.dense(name, dtype, &shape));
            let all = tensors.into_iter().collect::<Result<Vec<_>, _>>()?;
            Ok(Box::new(move |stream| swiglu_backward(stream, &all[0], &all[1], &all[2], [&all[3], &all[4]])))
        }),
    }
}

/// The peer is given its cosines and sines.
fn rope(dtype: DType, layout: RopeLayout, shape @ [.., tokens, size]: [usize; 4]) -> Case {
    let (word, swapped) = match layout {
        RopeLayout::Halves => {
            ("rope halves", format!("torch.cat((-x[..., {0}:], x[..., :{0}]), -1)", size / 2))
        }
        _ => ("rope interleaved", "torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)".to_owned()),
    };
    Case {
        name: name(word, dtype, &shape),
        dtype,
        operations: 0.0,
        bytes: bytes(2, dtype, &shape),
        peer: PeerCall::torch(format!("{swapped}.mul_(sin).addcmul_(x, cos)")),
        prepare: Box::new(move |inputs| {
            let (x, y) = (inputs.dense("x", dtype, &shape)?, inputs.dense("y", dtype, &shape)?);
            ["cos", "sin"]
                .into_iter()
                .try_for_each(|name| inputs.dense(name, dtype, &[tokens, size]).map(drop))?;
            let rope = Rope::new().layout(layout).start(1000);
            Ok(Box::new(move |stream| rope.forward(stream, &x, &y)))
        }),
    }
}

/// With a narrow type, that is the gradient's, and there is a copy of the weights in it.
fn adamw(dtype: DType, count: usize) -> Case {
    let (gradient, finish) = if dtype == F32 { ("g", "") } else { ("g.float()", ", copy.copy_(w)") };
    let call = format!(
        "(torch._fused_adamw_([w], [{gradient}], [m], [v], [], [step], lr=1e-3, beta1=0.9, beta2=0.999, \
         weight_decay=0.01, eps=1e-8, amsgrad=False, maximize=False){finish})"
    );
    Case {
        name: name("adamw", dtype, &[count]),
        dtype,
        operations: 0.0,
        bytes: bytes(7, F32, &[count]),
        peer: PeerCall { setup: "v.abs_(); step = w.new_tensor(100.0)".to_owned(), ..PeerCall::torch(call) },
        prepare: Box::new(move |inputs| {
            let [w, m, v] = ["w", "m", "v"].map(|name| inputs.dense(name, F32, &[count]));
            let (w, m, v, g) = (w?, m?, v?, inputs.dense("g", dtype, &[count])?);
            let copy =
                matches!(dtype, F16 | BF16).then(|| inputs.dense("copy", dtype, &[count])).transpose()?;
            Unary::Abs.run(&inputs.stream, &v, &v)?;
            Ok(Box::new(move |stream| AdamW::new(1e-3).run(stream, 100, &g, &w, [&m, &v], copy.as_ref())))
        }),
    }
}

fn transpose(dtype: DType, side: usize) -> Case {
    Case {
        name: name("transpose", dtype, &[side; 2]),
        dtype,
        operations: 0.0,
        bytes: bytes(2, dtype, &[side; 2]),
        peer: PeerCall::torch("y.copy_(x)"),
        prepare: Box::new(move |inputs| {
            let (x, y) =
                (inputs.ordered("x", dtype, &[side; 2], &[1, 0])?, inputs.dense("y", dtype, &[side; 2])?);
            Ok(Box::new(move |stream| copy(stream, &x, &y)))
        }),
    }
}
