//! What the signs in an error's pattern have in common. They find faults that are smaller than the noise.

use super::group::Group;
use super::sign::{Finding, Sign};
use crate::compare::align::Role;
use crate::compare::measure::{Measured, View};

/// Runs `test` against the reference and against the baseline, and excuses what the baseline shows too.
pub fn in_each_view(measured: &Measured<'_>, test: impl Fn(View) -> Vec<Finding>) -> Vec<Finding> {
    // Logits are mostly one direction that all tokens share, so their noise has every pattern.
    if measured.pair.role == Role::Logits {
        return Vec::new();
    }
    let usual = test(View::Noise);
    let usual_of = |found: &Finding| usual.iter().find(|usual| usual.group == found.group).map(|usual| usual.value);
    let mut findings: Vec<_> = test(View::Run).iter().map(|found| found.allowing(usual_of(found))).collect();
    // A baseline with other weights brings its own patterns into the difference.
    if !usual.iter().any(|usual| usual.score() > 1.0) {
        findings.extend(test(View::Direct).into_iter().map(Finding::direct));
    }
    findings
}

/// The same for one figure of a layer's channels. Elsewhere they differ by nature: they belong to heads, or to blocks
/// with a scale each.
pub fn in_channels(sign: &'static Sign, measured: &Measured<'_>, of: impl Fn(View) -> Option<f32>) -> Vec<Finding> {
    in_each_view(measured, |view| {
        let applies = measured.pair.role == Role::Layer && measured.typical(view).significance > 1.0;
        Vec::from_iter(applies.then(|| of(view)).flatten().map(|value| sign.finding(measured, Group::All, value)))
    })
}
