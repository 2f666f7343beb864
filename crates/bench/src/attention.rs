//! Attention. A case is named by its batch, heads/key heads, queries/keys and head size.

use anywarp_core::DType::{self, BF16, F16, F32};
use anywarp_ops::Attention;

use crate::case::{Case, PeerCall, Scale};

/// Batch, heads, key heads, tokens and head size.
type Shape = [usize; 5];

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Forward,
    Backward,
    /// One query, with the tokens in the cache.
    Decode,
}

pub fn cases(scale: Scale) -> Vec<Case> {
    // Shapes with and without a mask, shapes only with one, and caches.
    let [both, causal, caches]: [&[(DType, Shape)]; 3] = match scale {
        Scale::Software => [&[], &[(F16, [1, 2, 1, 64, 64])], &[(F16, [1, 4, 2, 256, 64])]],
        Scale::Cpu => [
            &[(F32, [8, 8, 8, 128, 64]), (F32, [1, 8, 8, 1024, 64]), (F32, [1, 8, 8, 1024, 128])],
            &[(F32, [32, 4, 4, 32, 64]), (F32, [1, 1, 1, 4096, 128]), (F32, [1, 8, 2, 512, 128])],
            &[(F32, [1, 9, 3, 256, 64]), (F32, [1, 32, 32, 2048, 128]), (F16, [1, 32, 8, 4096, 128])],
        ],
        Scale::Gpu => [
            &[(F16, [1, 32, 32, 4096, 64]), (F16, [1, 32, 32, 4096, 128])],
            &[(BF16, [1, 32, 8, 2048, 128]), (F16, [32, 12, 12, 256, 64]), (F32, [4, 8, 8, 1024, 64])],
            &[(F16, [1, 32, 32, 512, 128]), (F16, [1, 32, 8, 32_768, 128]), (F16, [16, 32, 32, 4096, 128])],
        ],
    };
    let masked =
        both.iter().flat_map(|it| [(it, false), (it, true)]).chain(causal.iter().map(|it| (it, true)));
    let passes = masked.flat_map(|(&(dtype, shape), is_causal)| {
        [Pass::Forward, Pass::Backward].map(|pass| case(dtype, shape, pass, is_causal))
    });
    passes.chain(caches.iter().map(|&(dtype, shape)| case(dtype, shape, Pass::Decode, false))).collect()
}

fn case(dtype: DType, [batch, heads, key_heads, keys, size]: Shape, pass: Pass, is_causal: bool) -> Case {
    let (word, queries, products, copies) = match pass {
        Pass::Forward => ("forward", keys, 2, 2),
        Pass::Backward => ("backward", keys, 5, 4),
        Pass::Decode => ("decode", 1, 0, 2),
    };
    let (q_shape, k_shape) = ([batch, heads, queries, size], [batch, key_heads, keys, size]);
    let python = |flag: bool| if flag { "True" } else { "False" };
    let call = format!(
        "F.scaled_dot_product_attention(q, k, v, is_causal={}, enable_gqa={})",
        python(is_causal),
        python(heads != key_heads)
    );
    let mask = if is_causal { " causal" } else { "" };
    Case {
        name: format!("{word} {dtype} {batch}x{heads}/{key_heads}x{queries}/{keys}x{size}{mask}"),
        dtype,
        operations: (products * batch * heads * queries * keys * size) as f64
            * if is_causal { 1.0 } else { 2.0 },
        bytes: (copies * batch * (heads * queries + key_heads * keys) * size * dtype.size()) as f64,
        peer: if pass == Pass::Backward {
            PeerCall::torch_backward(&call, "q, k, v")
        } else {
            PeerCall::torch(call)
        },
        prepare: Box::new(move |inputs| {
            let (q, out) = (inputs.dense("q", dtype, &q_shape)?, inputs.dense("out", dtype, &q_shape)?);
            let (k, v) = (inputs.dense("k", dtype, &k_shape)?, inputs.dense("v", dtype, &k_shape)?);
            let attention = Attention::new().causal(is_causal);
            if pass != Pass::Backward {
                return Ok(Box::new(move |stream| attention.forward(stream, [&q, &k, &v], &out)));
            }
            let attention = attention.log_sum_exp(&inputs.dense("saved", F32, &q_shape[..3])?);
            attention.forward(&inputs.stream, [&q, &k, &v], &out)?;
            let (dy, dq) = (inputs.dense("dy", dtype, &q_shape)?, inputs.dense("dq", dtype, &q_shape)?);
            let (dk, dv) = (inputs.dense("dk", dtype, &k_shape)?, inputs.dense("dv", dtype, &k_shape)?);
            Ok(Box::new(move |stream| attention.backward(stream, [&q, &k, &v], &out, &dy, [&dq, &dk, &dv])))
        }),
    }
}
