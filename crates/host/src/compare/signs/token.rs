//! What the signs in single tokens have in common.

use crate::compare::limits::FLOOR;
use crate::compare::math::share;
use crate::compare::measure::{Cell, Gap, Measured, View};

/// The most that a steep gate is taken to amplify a token's noise.
const STEEPEST: f32 = 4.0;

/// The baseline's noise in one token. It may be low by luck, so it is taken as no less than the typical.
pub fn noise(measured: &Measured<'_>, noise: &Gap) -> f32 {
    let typical = measured.typical(View::Noise);
    noise.added.max(typical.added).max(typical.update_error * noise.update).hypot(noise.floor)
}

/// Allows for the heavy tail of single tokens. One on the steep part of a gate turns a small error into a large
/// one, so its floor is higher. An unusually large update shows a gate that opens for few tokens, and is steeper
/// still; the first token is always well past that. So does an error towards another token's massive activation.
pub fn discount(measured: &Measured<'_>, cell: &Cell, gap: &Gap, excess: f32) -> f32 {
    let steepness = if cell.position == 0 { 1.0 } else { share(gap.update, measured.typical(View::Run).update) };
    let most = gap.update_error() / (STEEPEST * FLOOR);
    let elsewhere = (1.0 - gap.towards_massive.powi(2)).max(0.0).sqrt().max(STEEPEST.powi(-2));
    (excess * elsewhere.min(1.0 / steepness.clamp(1.0, STEEPEST))).min(most)
}
