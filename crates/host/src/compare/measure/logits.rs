//! What only matters in logits: their differences, and the choice of a token that follows from them.

use crate::compare::limits::{CHANNEL_BLOCK, FLOOR};
use crate::compare::math::{norm, share};

/// One token's logits against the right ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Choice {
    pub step: u64,
    pub position: u64,
    pub has_same_top: bool,
    /// The Kullback-Leibler divergence of the run's probabilities from the right ones, in nats.
    pub kl: f32,
    /// The relative error once each row's mean is taken off. The mean chooses nothing, but can be most of the length.
    pub error: f32,
    /// How many logits are exactly zero, or in a block of equal ones, where the right ones are not.
    pub flat_count: usize,
    /// Their mean square error, in that of the others.
    pub flat_excess: f32,
}

impl Choice {
    /// Both rows are finite.
    pub fn of(step: u64, position: u64, ours: &[f32], right: &[f32]) -> Self {
        let top = |row: &[f32]| (0..row.len()).fold(0, |top, at| if row[at] > row[top] { at } else { top });
        let mean = |row: &[f32]| row.iter().copied().map(f64::from).sum::<f64>() / row.len() as f64;
        let ((our_top, our_mean), (top, mean)) = ((top(ours), mean(ours)), (top(right), mean(right)));
        let (mut our_sum, mut sum, mut surprise, mut error, mut spread) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for (our_logit, logit) in ours.iter().zip(right) {
            let (our_below, below) = (our_logit - ours[our_top], logit - right[top]);
            let weight = f64::from(below.exp());
            (our_sum, sum) = (our_sum + f64::from(our_below.exp()), sum + weight);
            surprise += weight * f64::from(below - our_below);
            let centred = f64::from(*logit) - mean;
            error += (f64::from(*our_logit) - our_mean - centred).powi(2);
            spread += centred * centred;
        }
        let (flat_count, flat_excess) = flat(ours, right);
        Self {
            flat_count,
            flat_excess,
            step,
            position,
            has_same_top: our_top == top,
            kl: (surprise / sum + (our_sum / sum).ln()).max(0.0) as f32,
            error: share(error.sqrt() as f32, spread.sqrt() as f32),
        }
    }
}

fn flat(ours: &[f32], right: &[f32]) -> (usize, f32) {
    // Of the errors of the others and of the flat ones: the count, the sum, and the sum of squares.
    let (mut sums, mut rest) = ([[0f64; 3]; 2], right);
    for equal in ours.chunk_by(|a, b| a == b) {
        let beside = rest.split_off(..equal.len()).unwrap_or_default();
        let is_flat = match equal.len() < CHANNEL_BLOCK {
            true => equal[0] == 0.0 && beside != equal,
            false => !is_padding(beside, right),
        };
        let [count, sum, squares] = &mut sums[usize::from(is_flat)];
        for error in equal.iter().zip(beside).map(|(ours, right)| f64::from(ours - right)) {
            (*count, *sum, *squares) = (*count + 1.0, *sum + error, *squares + error * error);
        }
    }
    // An error that all the others share changes no choice.
    let offset = sums[0][1] / sums[0][0];
    let [others, flat] = sums.map(|[count, sum, squares]| (squares - 2.0 * offset * sum) / count + offset * offset);
    let floor = f64::from(norm(ours) * FLOOR).powi(2) / ours.len() as f64;
    (sums[1][0] as usize, if flat > 0.0 { (flat / (others + floor)) as f32 } else { 0.0 })
}

/// The logits of rows that were never trained are all alike. Any others are tokens that the run cannot choose.
pub fn is_padding(tail: &[f32], all: &[f32]) -> bool {
    let range = |values: &[f32]| {
        let finite = values.iter().copied().filter(|value| value.is_finite());
        finite.clone().fold(f32::MIN, f32::max) - finite.fold(f32::MAX, f32::min)
    };
    tail.is_empty() || tail.len() > 1 && range(tail) * 32.0 <= range(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_divergence_is_that_of_the_probabilities_whatever_the_offset() {
        let logits = |probabilities: [f32; 3], offset: f32| probabilities.map(|it| it.ln() + offset);
        let right = logits([0.5, 0.25, 0.25], 0.0);
        let other = Choice::of(0, 0, &logits([0.2, 0.7, 0.1], -90.0), &right);
        let kl = 0.5 * 2.5f32.ln() + 0.25 * (0.25f32 / 0.7).ln() + 0.25 * 2.5f32.ln();
        assert!(!other.has_same_top && (other.kl - kl).abs() < 1e-4, "{other:?}");
        let moved = Choice::of(0, 0, &logits([0.5, 0.25, 0.25], 7.0), &right);
        assert!(moved.has_same_top && moved.kl < 1e-6 && moved.error < 1e-5, "{moved:?}");
    }
}
