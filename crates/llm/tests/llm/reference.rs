//! The small model in f64, straight from its definition.

use crate::small_model::*;

pub struct Reference<'a> {
    pub model: &'a SmallModel,
    /// Of each head's elements.
    pub rotated: usize,
    /// Of every position.
    pub rope_divisor: f64,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

impl Reference<'_> {
    pub fn new(model: &SmallModel) -> Reference<'_> {
        Reference { model, rotated: HEAD_SIZE, rope_divisor: 1.0 }
    }

    fn tensor(&self, name: &str) -> Option<&[f32]> {
        self.model.tensors.get(name).map(|(_, values)| &values[..])
    }

    fn linear(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let (weights, bias) =
            (self.tensor(&format!("{name}.weight")).unwrap(), self.tensor(&format!("{name}.bias")));
        let row = |(index, row): (usize, &[f32])| {
            let start = bias.map_or(0.0, |bias| f64::from(bias[index]));
            (0..x.len()).fold(start, |sum, at| sum + row[at] as f64 * x[at])
        };
        weights.chunks(x.len()).enumerate().map(row).collect()
    }

    fn norm(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let size = (dot(x, x) / x.len() as f64 + f64::from(EPSILON)).sqrt();
        let weights = self.tensor(&format!("{name}.weight")).unwrap();
        x.iter().zip(weights).map(|(x, &weight)| x / size * f64::from(weight)).collect()
    }

    fn rope(&self, mut x: Vec<f64>, position: usize) -> Vec<f64> {
        let pairs = self.rotated / 2;
        for pair in 0..pairs {
            let divisor =
                self.rope_divisor * self.tensor("rope_freqs.weight").map_or(1.0, |it| it[pair].into());
            let angle = position as f64 * f64::from(ROPE_BASE).powf(-(pair as f64) / pairs as f64) / divisor;
            let (sin, cos) = angle.sin_cos();
            let (a, b) = if self.model.architecture == "qwen2" {
                (pair, pairs + pair)
            } else {
                (2 * pair, 2 * pair + 1)
            };
            for head in x.chunks_mut(HEAD_SIZE) {
                (head[a], head[b]) = (head[a] * cos - head[b] * sin, head[a] * sin + head[b] * cos);
            }
        }
        x
    }

    fn attend(&self, queries: &[f64], seen: &[[Vec<f64>; 2]]) -> Vec<f64> {
        let mut out = vec![0.0; queries.len()];
        for (head, (query, out)) in queries.chunks(HEAD_SIZE).zip(out.chunks_mut(HEAD_SIZE)).enumerate() {
            let start = head / (HEADS / KV_HEADS) * HEAD_SIZE;
            let weights: Vec<f64> = seen
                .iter()
                .map(|[key, _]| (dot(query, &key[start..]) / (HEAD_SIZE as f64).sqrt()).exp())
                .collect();
            let total: f64 = weights.iter().sum();
            seen.iter()
                .zip(weights)
                .for_each(|([_, value], weight)| add(out, weight / total, &value[start..]));
        }
        out
    }

    /// Those that follow each token.
    pub fn logits(&self, tokens: &[u32]) -> Vec<Vec<f64>> {
        let mut caches = vec![Vec::new(); LAYERS];
        let step = |(position, &token): (usize, &u32)| {
            let row = &self.tensor("token_embd.weight").unwrap()[token as usize * HIDDEN..][..HIDDEN];
            let mut state: Vec<f64> = row.iter().map(|&value| value.into()).collect();
            for (layer, cache) in caches.iter_mut().enumerate() {
                let name = |part: &str| format!("blk.{layer}.{part}");
                let x = self.norm(&name("attn_norm"), &state);
                let [q, k, v] = ["attn_q", "attn_k", "attn_v"].map(|part| self.linear(&name(part), &x));
                cache.push([self.rope(k, position), v]);
                add(
                    &mut state,
                    1.0,
                    &self.linear(&name("attn_output"), &self.attend(&self.rope(q, position), cache)),
                );
                let x = self.norm(&name("ffn_norm"), &state);
                let [gate, up] = ["ffn_gate", "ffn_up"].map(|part| self.linear(&name(part), &x));
                let gated: Vec<f64> =
                    gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
                add(&mut state, 1.0, &self.linear(&name("ffn_down"), &gated));
            }
            let output = if self.tensor("output.weight").is_some() { "output" } else { "token_embd" };
            self.linear(output, &self.norm("output_norm", &state))
        };
        tokens.iter().enumerate().map(step).collect()
    }
}
