//! A small decoder, with the dump calls that a runtime needs. All of them are in this file.

use llmdump::context::Info;
use llmdump::{Dumper, Error, Kind, Site, Tensor, TokenAxis, context, dump};

use crate::layer::{CAPACITY, HEAD_WIDTH, HEADS, Layer, RopePairs, WIDTH, rms_norm};
use crate::matrix::{Matrix, Random};

pub const LAYERS: usize = 8;
/// A token is a byte.
const VOCABULARY: usize = 256;
const SEED: u64 = 1;

/// How a port of the model differs from the original.
#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Rounds the layers' weights to 8 bits: noise, but no fault.
    pub int8: bool,
    /// This layer's RoPE turns the wrong pairs of channels.
    pub faulty_layer: Option<usize>,
}

pub struct Decoder<'a> {
    dumper: &'a Dumper,
    embedding: Matrix,
    layers: Vec<Layer>,
    head: Matrix,
    steps: u64,
    /// How many tokens the caches hold.
    position: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(options: Options, dumper: &'a Dumper) -> Self {
        let random = &mut Random(SEED);
        let rope = |layer| if options.faulty_layer == Some(layer) { RopePairs::Neighbours } else { RopePairs::Halves };
        Self {
            dumper,
            embedding: Matrix::random(VOCABULARY, WIDTH, (WIDTH as f32).sqrt(), random),
            layers: (0..LAYERS).map(|layer| Layer::new(random, options.int8, rope(layer))).collect(),
            head: Matrix::random(VOCABULARY, WIDTH, 1.0, random),
            steps: 0,
            position: 0,
        }
    }

    /// Reads the prompt in one step, then takes one more for each new token but the last.
    pub fn generate(&mut self, prompt: &str, new_tokens: usize) -> Vec<u32> {
        let mut input: Vec<u32> = prompt.bytes().map(u32::from).collect();
        dump!(dumper: self.dumper, Kind::Prompt, "text", prompt);
        dump!(dumper: self.dumper, Kind::Prompt, "tokens", &input);
        let next_token = |_| {
            let token = self.step(&input);
            input = vec![token];
            token
        };
        (0..new_tokens).map(next_token).collect()
    }

    /// Runs `tokens` through every layer, and picks the likeliest one to follow them.
    pub fn step(&mut self, tokens: &[u32]) -> u32 {
        let (dumper, first, end) = (self.dumper, self.position, self.position + tokens.len());
        assert!(first < end && end <= CAPACITY, "a step needs tokens, and the caches hold {CAPACITY}");
        let model = Info::new(context!("decoder"), "demo");
        dumper.set_step(self.steps);

        let mut hidden: Vec<f32> =
            tokens.iter().flat_map(|&token| self.embedding.row(token as usize)).copied().collect();
        let inputs = Site::from(Kind::Inputs).under(&model);
        dump!(dumper: dumper, inputs, "input_tokens", tokens);
        dump!(dumper: dumper, inputs, "embeddings", per_token(&hidden, WIDTH, first));

        for (index, layer) in self.layers.iter_mut().enumerate() {
            let name = format!("layer{index}");
            let here = Info::new(context!(model, &name), "demo");
            dumper.set_chunk(index as u64);
            layer.forward(&mut hidden, first);
            dump!(dumper: dumper, Site::from(Kind::ChunkOutput).under(&here), "output", per_token(&hidden, WIDTH, first));
            let caches = Site::from(Kind::Cache).under(&here);
            dump!(dumper: dumper, caches, "cache_k", cache(&layer.keys, end));
            dump!(dumper: dumper, caches, "cache_v", cache(&layer.values, end));
        }

        // Only the last token's logits are needed.
        let logits = self.head.apply(&rms_norm(&hidden[hidden.len() - WIDTH..]));
        let token =
            (1..VOCABULARY).fold(0, |best, token| if logits[token] > logits[best] { token } else { best }) as u32;
        let response = Site::from(Kind::Response).under(&model);
        dump!(dumper: dumper, response, "logits", per_token(&logits, VOCABULARY, end - 1));
        dump!(dumper: dumper, response, "token", token);

        (self.steps, self.position) = (self.steps + 1, end);
        token
    }
}

/// A row for each token. Marking that axis lets two runs be compared by position, however each
/// split its tokens into steps.
fn per_token(values: &[f32], width: usize, first_position: usize) -> Result<Tensor<'_>, Error> {
    Tensor::new(values, &[values.len() / width, width])?.with_tokens(TokenAxis::new(0, first_position as u64))
}

/// A whole cache, in which `filled` positions hold a token.
fn cache(values: &[f32], filled: usize) -> Result<Tensor<'_>, Error> {
    Tensor::new(values, &[HEADS, CAPACITY, HEAD_WIDTH])?.with_tokens(TokenAxis::new(1, 0).padded(0, CAPACITY - filled))
}
