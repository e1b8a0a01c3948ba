//! Every margin of safety. A sign states its limit for the median of all tokens, and this widens it.

use std::f32::consts::SQRT_2;

use super::group::Group;

/// Beyond this many tokens, the limit for the worst of them grows.
const SHORT_RUN: f32 = 16.0;

/// The limit for `group`, in a series of that many tokens.
pub fn for_group(limit: f32, group: Group, tokens: usize) -> f32 {
    match group {
        Group::All => limit,
        // No median steadies one token, and the largest of n figures grows as √(ln n).
        Group::Single => limit * limit * (tokens as f32).log(SHORT_RUN).max(1.0).sqrt(),
        // A part of the tokens is one of several looks at them, and may be an odd stretch of text.
        _ => limit * SQRT_2,
    }
}

/// The least limit where the baseline shows the same sign: that much is the model's nature.
pub fn over_baseline(baseline_value: f32, group: Group) -> f32 {
    baseline_value * if group == Group::Single { SQRT_2 } else { 1.0 } * SQRT_2
}

/// Whether one token's `value` has its part in a finding of `found` against `limit`.
pub fn takes_part(value: f32, group: Group, found: f32, limit: f32) -> bool {
    match group {
        Group::Single => value >= (limit / SQRT_2).min(found),
        // A healthy token can reach a small part of a large fault's figure, but hardly its geometric middle.
        _ => value > middle(found),
    }
}

/// Halfway from 1 to `figure` on a logarithmic scale, and at most what no healthy tensor reaches.
pub fn middle(figure: f32) -> f32 {
    figure.sqrt().min(4.0)
}

/// Whether `score` reaches what it `needs` even if noise were twice as large.
pub fn is_beyond_doubt(score: f32, needs: Strength) -> bool {
    Strength::of(score / 2.0) >= needs
}

/// How far a figure is from its limit. Each step doubles the error's energy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    None,
    /// No fault by itself, but enough to say where a certain one starts.
    Hint,
    Shown,
    Strong,
    Clear,
    /// Noise cannot make it at any size.
    Certain,
}

impl Strength {
    pub fn of(score: f32) -> Self {
        match score {
            f32::INFINITY => Self::Certain,
            _ if score > 2.0 => Self::Clear,
            _ if score > SQRT_2 => Self::Strong,
            _ if score > 1.0 => Self::Shown,
            _ if score * SQRT_2 > 1.0 => Self::Hint,
            _ => Self::None,
        }
    }
}
