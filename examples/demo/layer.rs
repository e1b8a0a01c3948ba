//! One layer of the decoder: attention with RoPE and a KV cache, then a gated MLP.

use crate::matrix::{Matrix, Random, dot};

pub const HEADS: usize = 4;
pub const HEAD_WIDTH: usize = 16;
pub const WIDTH: usize = HEADS * HEAD_WIDTH;
/// How many positions a cache holds.
pub const CAPACITY: usize = 32;
const MLP_WIDTH: usize = 2 * WIDTH;
const ROPE_BASE: f32 = 10_000.0;

/// Which two channels of a head RoPE turns together. Runtimes differ, and mixing them up is a
/// classic fault in a port.
#[derive(Clone, Copy)]
pub enum RopePairs {
    Halves,
    Neighbours,
}

pub struct Layer {
    query: Matrix,
    key: Matrix,
    value: Matrix,
    merge: Matrix,
    gate: Matrix,
    up: Matrix,
    down: Matrix,
    rope: RopePairs,
    /// `[HEADS, CAPACITY, HEAD_WIDTH]`, as is `values`.
    pub keys: Vec<f32>,
    pub values: Vec<f32>,
}

impl Layer {
    pub fn new(random: &mut Random, int8: bool, rope: RopePairs) -> Self {
        let mut matrix = |rows, columns, gain| {
            let mut matrix = Matrix::random(rows, columns, gain, random);
            if int8 {
                matrix.round_to_int8();
            }
            matrix
        };
        Self {
            query: matrix(WIDTH, WIDTH, 1.2),
            key: matrix(WIDTH, WIDTH, 1.2),
            value: matrix(WIDTH, WIDTH, 1.0),
            merge: matrix(WIDTH, WIDTH, 0.7),
            gate: matrix(MLP_WIDTH, WIDTH, 1.0),
            up: matrix(MLP_WIDTH, WIDTH, 1.0),
            down: matrix(WIDTH, MLP_WIDTH, 0.7),
            rope,
            keys: vec![0.0; CAPACITY * WIDTH],
            values: vec![0.0; CAPACITY * WIDTH],
        }
    }

    /// Updates `hidden`, which is `[tokens, WIDTH]` from `first_position` on, and the cache.
    pub fn forward(&mut self, hidden: &mut [f32], first_position: usize) {
        let attended = self.attention(&rms_norm(hidden), first_position);
        add_scaled(hidden, &attended, 1.0);
        let transformed = self.mlp(&rms_norm(hidden));
        add_scaled(hidden, &transformed, 1.0);
    }

    fn attention(&mut self, input: &[f32], first_position: usize) -> Vec<f32> {
        let (mut queries, mut keys, values) = (self.query.apply(input), self.key.apply(input), self.value.apply(input));
        let mut mixed = vec![0.0; input.len()];
        for index in 0..input.len() / HEAD_WIDTH {
            let (position, head) = (first_position + index / HEADS, index % HEADS);
            let channels = index * HEAD_WIDTH..(index + 1) * HEAD_WIDTH;
            let (query, key) = (&mut queries[channels.clone()], &mut keys[channels.clone()]);
            rotate(query, position, self.rope);
            rotate(key, position, self.rope);

            // A token sees its head's part of the cache, up to and including itself.
            let seen = head * CAPACITY * HEAD_WIDTH..(head * CAPACITY + position + 1) * HEAD_WIDTH;
            let (seen_keys, seen_values) = (&mut self.keys[seen.clone()], &mut self.values[seen]);
            seen_keys[position * HEAD_WIDTH..].copy_from_slice(key);
            seen_values[position * HEAD_WIDTH..].copy_from_slice(&values[channels.clone()]);

            let scores = seen_keys.chunks(HEAD_WIDTH).map(|key| dot(query, key) / (HEAD_WIDTH as f32).sqrt());
            for (weight, value) in softmax(scores.collect()).into_iter().zip(seen_values.chunks(HEAD_WIDTH)) {
                add_scaled(&mut mixed[channels.clone()], value, weight);
            }
        }
        self.merge.apply(&mixed)
    }

    fn mlp(&self, input: &[f32]) -> Vec<f32> {
        let silu = |value: f32| value / (1.0 + (-value).exp());
        let gated = self.gate.apply(input).into_iter().zip(self.up.apply(input)).map(|(gate, up)| silu(gate) * up);
        self.down.apply(&gated.collect::<Vec<_>>())
    }
}

/// Gives each token's vector a root mean square of 1.
pub fn rms_norm(hidden: &[f32]) -> Vec<f32> {
    let normalised = hidden.chunks(WIDTH).flat_map(|token| {
        let rms = (dot(token, token) / WIDTH as f32 + 1e-5).sqrt();
        token.iter().map(move |value| value / rms)
    });
    normalised.collect()
}

fn rotate(head: &mut [f32], position: usize, pairs: RopePairs) {
    for pair in 0..HEAD_WIDTH / 2 {
        let (first, second) = match pairs {
            RopePairs::Halves => (pair, pair + HEAD_WIDTH / 2),
            RopePairs::Neighbours => (2 * pair, 2 * pair + 1),
        };
        let (sin, cos) = (position as f32 / ROPE_BASE.powf(2.0 * pair as f32 / HEAD_WIDTH as f32)).sin_cos();
        (head[first], head[second]) = (head[first] * cos - head[second] * sin, head[first] * sin + head[second] * cos);
    }
}

fn softmax(mut scores: Vec<f32>) -> Vec<f32> {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    scores.iter_mut().for_each(|score| *score = (*score - highest).exp());
    let total: f32 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= total);
    scores
}

fn add_scaled(sums: &mut [f32], terms: &[f32], factor: f32) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}
