//! The ways in which runtimes move a 16-bit KV cache of 512 positions along.

use llmdump::{DType, Tensor, TokenAxis};

pub const STEPS: usize = 256;
const POSITIONS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    Append,
    Ring,
    ShiftLeft,
    /// As in speculative decoding: every fourth step discards the two before it.
    RollBack,
    /// By a position a step, to 512.
    Grow,
    Transposed,
}

pub const ALL: [Pattern; 6] =
    [Pattern::Append, Pattern::Ring, Pattern::ShiftLeft, Pattern::RollBack, Pattern::Grow, Pattern::Transposed];

pub struct Cache {
    pattern: Pattern,
    /// `[outer, positions, row elements]`.
    shape: [usize; 3],
    bytes: Vec<u8>,
    step: usize,
    next: usize,
    random: u64,
}

impl Cache {
    /// A cache after a prompt that fills half of it, or nearly all of a ring.
    pub fn new(pattern: Pattern, heads: usize, head_dim: usize) -> Self {
        let shape = match pattern {
            Pattern::Transposed => [heads * head_dim, POSITIONS, 1],
            Pattern::Grow => [heads, POSITIONS - STEPS, head_dim],
            _ => [heads, POSITIONS, head_dim],
        };
        let prompt = match pattern {
            Pattern::Ring => 0..POSITIONS - 100,
            Pattern::ShiftLeft => STEPS..POSITIONS,
            _ => 0..POSITIONS - STEPS,
        };
        let bytes = vec![0; shape.iter().product::<usize>() * 2];
        let mut cache = Self { pattern, shape, bytes, step: 0, next: prompt.end, random: 1 };
        prompt.for_each(|position| cache.write(position, true));
        cache
    }

    /// Adds one token.
    pub fn advance(&mut self) {
        let (plane, row) = (self.shape[1] * self.shape[2] * 2, self.shape[2] * 2);
        self.step += 1;
        match self.pattern {
            Pattern::ShiftLeft => {
                self.bytes.chunks_mut(plane).for_each(|plane| plane.copy_within(row.., 0));
                self.next -= 1;
            }
            Pattern::RollBack if self.step.is_multiple_of(4) => {
                self.next -= 2;
                self.write(self.next + 1, false);
            }
            Pattern::Grow => {
                self.bytes =
                    self.bytes.chunks(plane).map(|plane| [plane, &vec![0; row]].concat()).collect::<Vec<_>>().concat();
                self.shape[1] += 1;
            }
            _ => {}
        }
        self.write(self.next % POSITIONS, true);
        self.next += 1;
    }

    fn write(&mut self, position: usize, token: bool) {
        let row = self.shape[2] * 2;
        for plane in self.bytes.chunks_mut(self.shape[1] * row) {
            for byte in &mut plane[position * row..][..row] {
                self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                *byte = if token { (self.random >> 56) as u8 } else { 0 };
            }
        }
    }

    pub fn tensor(&self) -> Tensor<'_> {
        Tensor::from_bytes(DType::I16, &self.bytes, &self.shape)
            .and_then(|tensor| tensor.with_tokens(TokenAxis::new(1, 0)))
            .unwrap()
    }
}
