//! A small residual network, and ways to write what it computes.

use std::ops::Range;

use llmdump::{Dumper, Kind, Origin, Site, Tensor, TokenAxis};

use crate::support::{self, Desk};

pub const WIDTH: usize = 128;
pub const LAYERS: usize = 6;
pub const TOKENS: usize = 10;
/// A prompt and two more tokens.
pub const STEPS: [Range<usize>; 3] = [0..8, 8..9, 9..10];

pub struct Random(pub u64);

impl Random {
    /// With mean 0 and variance 1.
    pub fn next(&mut self) -> f32 {
        let mut uniform = || {
            self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (self.0 >> 40) as f32 / (1 << 23) as f32 - 1.0
        };
        uniform() + uniform() + uniform()
    }

    pub fn values(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.next()).collect()
    }
}

/// How a port differs from the original: relative noise on its weights, and on its activations.
#[derive(Clone, Copy, Default)]
pub struct Noise {
    pub weights: f32,
    pub activations: f32,
    pub seed: u64,
}

pub const EXACT: Noise = Noise { weights: 0.0, activations: 0.0, seed: 0 };
pub const EIGHT_BITS: Noise = Noise { weights: 0.01, activations: 0.003, seed: 1 };
pub const FOUR_BITS: Noise = Noise { weights: 0.12, activations: 0.005, seed: 1 };

#[derive(Clone)]
pub struct Trace {
    pub tokens: Vec<i32>,
    /// The embeddings, then each layer's output, as `[TOKENS, WIDTH]`.
    pub stages: Vec<Vec<f32>>,
}

pub fn healthy(noise: Noise) -> Trace {
    trace(noise, LAYERS, |_, _| ())
}

/// `fault` gets the input of layer `faulty` and changes that layer's update.
pub fn trace(noise: Noise, faulty: usize, fault: impl Fn(&[f32], &mut [f32])) -> Trace {
    let (mut model, mut weight_noise, mut activation_noise) = (Random(7), Random(8), Random(100 + noise.seed));
    let mut stages = vec![model.values(TOKENS * WIDTH)];
    for layer in 0..LAYERS {
        let weights: Vec<f32> =
            (0..WIDTH * WIDTH).map(|_| model.next() + noise.weights * weight_noise.next()).collect();
        let input = &stages[layer];
        let mut update = Vec::new();
        for row in input.chunks(WIDTH) {
            let length = row.iter().map(|value| value * value).sum::<f32>().sqrt();
            let row: Vec<f32> =
                row.iter().map(|x| x / length * (1.0 + noise.activations * activation_noise.next())).collect();
            update.extend(weights.chunks(WIDTH).map(|w| w.iter().zip(&row).map(|(w, x)| w * x).sum::<f32>().tanh()));
        }
        if layer == faulty {
            fault(input, &mut update);
        }
        stages.push(input.iter().zip(update).map(|(input, update)| input + update).collect());
    }
    Trace { tokens: (100..).take(TOKENS).collect(), stages }
}

pub fn scale(gain: f32) -> impl Fn(&[f32], &mut [f32]) {
    move |_, update| update.iter_mut().for_each(|value| *value *= gain)
}

impl Trace {
    pub fn rows(&self, stage: usize, span: &Range<usize>) -> &[f32] {
        &self.stages[stage][span.start * WIDTH..span.end * WIDTH]
    }

    pub fn tensor(&self, stage: usize, span: &Range<usize>) -> Tensor<'_> {
        let tensor = Tensor::new(self.rows(stage, span), &[1, span.len(), WIDTH]).unwrap();
        tensor.with_tokens(TokenAxis::new(1, span.start as u64)).unwrap()
    }

    pub fn save(&self, desk: &Desk, name: &str) {
        self.dump(&support::dumper(&desk.path(name), "tree"), &STEPS, |_, _, _| ());
    }

    /// `more` adds dumps ahead of each layer's output.
    pub fn dump(&self, dumper: &Dumper, steps: &[Range<usize>], more: impl Fn(&Dumper, usize, &Range<usize>)) {
        for (step, span) in steps.iter().enumerate() {
            dumper.set_step(step as u64);
            dumper.dump(Kind::Inputs, "input_tokens", &self.tokens[span.clone()]).unwrap();
            dumper.dump(Kind::Inputs, "embeddings", self.tensor(0, span)).unwrap();
            for layer in 0..self.stages.len() - 1 {
                dumper.set_chunk(layer as u64);
                more(dumper, layer, span);
                let origin = Origin::new(1, "decoder/layer").at("forward", "model.cc", 42);
                dumper
                    .dump(Site::from(Kind::ChunkOutput).under(origin), "output", self.tensor(layer + 1, span))
                    .unwrap();
            }
        }
        dumper.close().unwrap();
    }

    /// As a NumPy script writes it: no index and no marked axis.
    pub fn save_plain(&self, desk: &Desk, name: &str, steps: &[Range<usize>]) {
        for (step, span) in steps.iter().enumerate() {
            let tokens = format!("{:?}", &self.tokens[span.clone()]).replace('[', "{").replace(']', "}");
            desk.write(&format!("{name}/inference/{step}/input_tokens.txt"), tokens);
            for stage in 0..self.stages.len() {
                let file = stage.checked_sub(1).map_or("embeddings".into(), |layer| format!("chunk_{layer}/output"));
                desk.write(
                    &format!("{name}/inference/{step}/{file}.npy"),
                    npy(self.rows(stage, span), &[span.len(), WIDTH]),
                );
            }
        }
    }
}

pub fn npy(values: &[f32], shape: &[usize]) -> Vec<u8> {
    let shape: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let header = format!("{:117}\n", format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape}), }}"));
    b"\x93NUMPY\x01\x00\x76\x00"
        .iter()
        .copied()
        .chain(header.bytes())
        .chain(values.iter().flat_map(|x| x.to_le_bytes()))
        .collect()
}

/// A desk with the exact network in `reference` and `run` beside it.
pub fn desk_with(run: &Trace) -> Desk {
    let desk = with_reference();
    run.save(&desk, "run");
    desk
}

pub fn with_reference() -> Desk {
    let desk = Desk::new();
    healthy(EXACT).save(&desk, "reference");
    desk
}
