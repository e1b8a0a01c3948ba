//! How far one token's row is from another's, and how much of that the layer itself added.

use crate::compare::align::Row;
use crate::compare::limits::{CHANNEL_BLOCK, FEW_TOKENS, FLOOR};
use crate::compare::math::{distance, dot, median, norm, share, subtract};

/// A norm and a projection weigh the channels anew, which is taken to multiply a relative error by up to this.
const REWEIGHING: f32 = 2.0;
/// An update is massive beside one that is this many times shorter.
const MASSIVE: f32 = 4.0;
/// Tokens whose updates have a mean cosine above this are alike.
const ALIKE: f32 = 3.0 / 4.0;

/// All but the last three are Euclidean lengths.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gap {
    /// Of the row that is taken to be right.
    pub norm: f32,
    pub error: f32,
    /// The error that the input's would become if the layer only passed it on. NaN without an input.
    pub inherited: f32,
    /// Of the right row less its input. Without a residual connection, the same as `norm`.
    pub update: f32,
    /// The error of the update.
    pub added: f32,
    /// The error that the types of the dumps explain, and no less than [`FLOOR`].
    pub floor: f32,
    /// What more there may be from rounding inside the layers, where the stream's type gets coarser in them.
    pub inner_rounding: f32,
    /// The cosine between the update and its error.
    pub cosine: f32,
    /// How much of the update's error is a change in its length, from −1 to 1.
    pub stretch: f32,
    /// The cosine between the update's error and an earlier token's far larger update.
    pub towards_massive: f32,
}

impl Gap {
    pub fn relative_error(&self) -> f32 {
        share(self.error, self.norm)
    }

    pub fn update_error(&self) -> f32 {
        share(self.added, self.update)
    }
}

/// Some of a token's values, with the layer's input if that is known.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub values: &'a [f32],
    pub row: &'a Row,
    pub input: Option<&'a Row>,
}

impl Values<'_> {
    /// The rounding error of the values and of their input.
    fn rounding(&self, norm: f32, input_norm: Option<f32>) -> (f32, f32) {
        let root_width = (self.values.len() as f32).sqrt();
        let of = |row: &Row, norm: f32| row.relative_rounding * norm + row.absolute_rounding * root_width;
        (of(self.row, norm), self.input.zip(input_norm).map_or(0.0, |(input, norm)| of(input, norm)))
    }
}

/// Measures the tokens of one series against those of another, and keeps what they have in common by channel.
#[derive(Default)]
pub struct Meter {
    /// How many layers lie between input and output. With none, there is no residual connection.
    layers: u64,
    update: Vec<f32>,
    added: Vec<f32>,
    /// Sums over the tokens, each scaled to length 1.
    update_sum: Vec<f32>,
    added_sum: Vec<f32>,
    added_squares: Vec<f32>,
    tokens: usize,
    /// The largest update so far, and its length.
    massive: (Vec<f32>, f32),
}

impl Meter {
    pub fn new(layers: u64) -> Self {
        Self { layers, ..Self::default() }
    }

    pub fn measure(&mut self, ours: Values<'_>, right: Values<'_>) -> Gap {
        let (length, error) = (norm(right.values), distance(ours.values, right.values));
        let mut gap = Gap { norm: length, error, inherited: f32::NAN, update: length, added: error, ..Gap::default() };
        right.values.clone_into(&mut self.update);
        subtract(ours.values, right.values, &mut self.added);

        let mut residual_norm = None;
        if let Some((our_input, input)) = ours.input.zip(right.input).map(|rows| (&rows.0.values, &rows.1.values)) {
            let (input_norm, input_error) = (norm(input), distance(our_input, input));
            if self.layers > 0 && input.len() == right.values.len() {
                for (((update, added), ours), right) in
                    self.update.iter_mut().zip(&mut self.added).zip(our_input).zip(input)
                {
                    *update -= right;
                    *added -= ours - right;
                }
                (gap.update, gap.added, residual_norm) = (norm(&self.update), norm(&self.added), Some(input_norm));
                // The stream keeps its error when it shrinks, and scales it when it grows.
                gap.inherited = input_error.max(share(input_error, input_norm) * length);
            } else {
                gap.inherited = share(input_error, input_norm) * length * REWEIGHING;
            }
        }
        gap.floor = FLOOR * gap.update;
        for (output, input) in [ours, right].map(|values| values.rounding(length, residual_norm)) {
            gap.floor = gap.floor.hypot(output).hypot(input);
            // Each layer writes the stream twice.
            let more_energy = (output * output - input * input).max(0.0) * 2.0 * self.layers as f32;
            gap.inner_rounding = gap.inner_rounding.hypot(more_energy.sqrt());
        }
        let (massive, massive_length) = &mut self.massive;
        if gap.update > *massive_length {
            self.update.clone_into(massive);
            *massive_length = gap.update;
        } else if gap.update * MASSIVE < *massive_length && massive.len() == self.added.len() {
            gap.towards_massive = share(dot(&self.added, massive), gap.added * *massive_length);
        }
        if gap.added > 0.0 && gap.update > 0.0 {
            self.add_to_channels(&gap);
            (gap.cosine, gap.stretch) = self.direction(gap.update);
        }
        gap
    }

    fn add_to_channels(&mut self, gap: &Gap) {
        if self.tokens == 0 {
            let zeros = vec![0.0; self.update.len()];
            (self.update_sum, self.added_sum, self.added_squares) = (zeros.clone(), zeros.clone(), zeros);
        }
        if self.update.len() != self.update_sum.len() {
            return;
        }
        let (per_update, per_added) = (gap.update.recip(), gap.added.recip());
        for (sum, update) in self.update_sum.iter_mut().zip(&self.update) {
            *sum += update * per_update;
        }
        for ((sum, squares), added) in self.added_sum.iter_mut().zip(&mut self.added_squares).zip(&self.added) {
            *sum += added * per_added;
            *squares += (added * per_added) * (added * per_added);
        }
        self.tokens += 1;
    }

    /// Channels far above the rest are weighed down first: in the one dimension that they leave, any error is aligned.
    fn direction(&mut self, length: f32) -> (f32, f32) {
        let knee = (2.0 * length).powi(2) / self.update.len() as f32;
        for (update, added) in self.update.iter_mut().zip(&mut self.added) {
            let weight = (*update * *update + knee).sqrt().recip();
            *update *= weight;
            *added *= weight;
        }
        let (update, added, along) = (norm(&self.update), norm(&self.added), dot(&self.update, &self.added));
        let ours = (update * update + 2.0 * along + added * added).max(0.0).sqrt();
        // This is (ours − update) / added, without the cancellation.
        (along / (update * added), (2.0 * along + added * added) / ((ours + update) * added))
    }

    /// One less the mean cosine between two tokens.
    fn variety(&self, sum: &[f32]) -> f32 {
        let tokens = self.tokens as f32;
        (1.0 - (dot(sum, sum) - tokens) / (tokens * (tokens - 1.0))).max(FLOOR)
    }

    /// Whether the tokens differ enough to count as separate witnesses.
    pub fn has_varied_tokens(&self) -> bool {
        self.tokens >= FEW_TOKENS && self.variety(&self.update_sum) > 1.0 - ALIKE
    }

    /// How many times less the error varies from token to token than the update does.
    pub fn sameness(&self) -> Option<f32> {
        self.has_varied_tokens().then(|| self.variety(&self.update_sum) / self.variety(&self.added_sum))
    }

    /// For each block of neighbouring channels, how many times the typical channel's error it has.
    pub fn blocks(&self) -> Vec<f32> {
        let squares = &self.added_squares;
        if !self.has_varied_tokens() || squares.len() < 4 * CHANNEL_BLOCK {
            return Vec::new();
        }
        // When few values round differently, the median channel has no error at all.
        let mean = squares.iter().sum::<f32>() / squares.len() as f32;
        let typical = median(squares.iter().copied()).unwrap_or(0.0).max(mean / 2.0);
        let excess = |block: &[f32]| (median(block.iter().copied()).unwrap_or(0.0) / typical).sqrt();
        squares.chunks_exact(CHANNEL_BLOCK).map(excess).collect()
    }
}
