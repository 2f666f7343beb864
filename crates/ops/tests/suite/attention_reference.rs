//! Attention in f64, straight from its definition.

#[derive(Clone, Debug)]
pub struct Reference {
    pub batch: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub queries: usize,
    pub keys: usize,
    pub size: usize,
    pub scale: Option<f32>,
    pub is_causal: bool,
    pub window: Option<usize>,
    /// One for each head, or for each head of each sequence.
    pub slopes: Option<Vec<f64>>,
}

/// What one query sees.
struct Row {
    /// Where the query starts in `q`.
    start: usize,
    /// Where each key starts in `k`, with its weight.
    weights: Vec<(usize, f64)>,
    log_sum_exp: f64,
}

impl Reference {
    pub fn new([batch, heads, key_heads]: [usize; 3], [queries, keys, size]: [usize; 3]) -> Reference {
        let (scale, is_causal, window, slopes) = (None, false, None, None);
        Reference { batch, heads, key_heads, queries, keys, size, scale, is_causal, window, slopes }
    }

    fn factor(&self) -> f64 {
        self.scale.map_or((self.size as f64).sqrt().recip(), f64::from)
    }

    fn dot(&self, a: &[f64], b: &[f64]) -> f64 {
        (0..self.size).map(|place| a[place] * b[place]).sum()
    }

    fn add(&self, sums: &mut [f64], factor: f64, terms: &[f64]) {
        (0..self.size).for_each(|place| sums[place] += factor * terms[place]);
    }

    fn rows(&self, q: &[f64], k: &[f64]) -> impl Iterator<Item = Row> {
        (0..self.batch * self.heads * self.queries).map(move |row| {
            let (head, start) = (row / self.queries, row * self.size);
            let position = (row % self.queries + self.keys) as i64 - self.queries as i64;
            let slope = self.slopes.as_ref().map_or(0.0, |slopes| slopes[head % slopes.len()]);
            let score = |key: usize| {
                let (distance, first) =
                    (position - key as i64, head / (self.heads / self.key_heads) * self.keys);
                let is_near = self.window.is_none_or(|window| (distance.unsigned_abs() as usize) < window);
                let key = (first + key) * self.size;
                (is_near && (distance >= 0 || !self.is_causal)).then(|| {
                    (key, self.factor() * self.dot(&q[start..], &k[key..]) - slope * distance.abs() as f64)
                })
            };
            let scores: Vec<_> = (0..self.keys).filter_map(score).collect();
            let most = scores.iter().fold(f64::NEG_INFINITY, |most, score| most.max(score.1));
            let sum: f64 = scores.iter().map(|score| (score.1 - most).exp()).sum();
            let weights = scores.into_iter().map(|(key, score)| (key, (score - most).exp() / sum)).collect();
            Row { start, weights, log_sum_exp: most + sum.ln() }
        })
    }

    /// The output and the log-sum-exp.
    pub fn forward(&self, [q, k, v]: [&[f64]; 3]) -> [Vec<f64>; 2] {
        let (mut out, mut saved) = (vec![0.0; q.len()], Vec::new());
        for row in self.rows(q, k) {
            row.weights.iter().for_each(|&(key, weight)| self.add(&mut out[row.start..], weight, &v[key..]));
            saved.push(row.log_sum_exp);
        }
        [out, saved]
    }

    pub fn backward(&self, [q, k, v]: [&[f64]; 3], d_out: &[f64]) -> [Vec<f64>; 3] {
        let [mut dq, mut dk, mut dv] = [q, k, v].map(|values| vec![0.0; values.len()]);
        for Row { start, weights, .. } in self.rows(q, k) {
            let d_weights: Vec<_> = weights.iter().map(|it| self.dot(&d_out[start..], &v[it.0..])).collect();
            let mean: f64 = weights.iter().zip(&d_weights).map(|(it, d_weight)| it.1 * d_weight).sum();
            for (&(key, weight), d_weight) in weights.iter().zip(d_weights) {
                let d_product = self.factor() * weight * (d_weight - mean);
                self.add(&mut dq[start..], d_product, &k[key..]);
                self.add(&mut dk[key..], d_product, &q[start..]);
                self.add(&mut dv[key..], weight, &d_out[start..]);
            }
        }
        [dq, dk, dv]
    }
}

#[test]
fn the_gradients_are_the_finite_differences() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |count: usize| (0..count).map(|_| 2.0 * rng.f64() - 1.0).collect::<Vec<_>>();
    let reference =
        Reference { window: Some(3), slopes: Some(random(4)), ..Reference::new([1, 4, 2], [3, 5, 3]) };
    let (inputs, d_out) = ([36, 30, 30].map(&mut random), random(36));
    let gradients = reference.backward(inputs.each_ref().map(Vec::as_slice), &d_out);
    for (input, gradients) in gradients.iter().enumerate() {
        for (index, gradient) in gradients.iter().enumerate() {
            let loss = |step: f64| -> f64 {
                let mut inputs = inputs.clone();
                inputs[input][index] += step;
                let [out, _] = reference.forward(inputs.each_ref().map(Vec::as_slice));
                out.iter().zip(&d_out).map(|(out, d_out)| out * d_out).sum()
            };
            assert!(((loss(1e-5) - loss(-1e-5)) / 2e-5 - gradient).abs() < 1e-8, "{input} at {index}");
        }
    }
}
