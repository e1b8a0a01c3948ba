//! A summary's mean or size jumps. Noise hardly moves either.

use super::group::Group;
use super::hash;
use super::sign::{Among, Finding, Sign};
use crate::compare::limits::COARSEST_NOISE;
use crate::words::percent;

/// Times the error in the layers before, which these figures only bound from below.
const JUMP: f32 = 4.0;

pub static SIGN: Sign = Sign {
    name: "statistics",
    limit: 2.0 * COARSEST_NOISE,
    weigh,
    marks: |_, _, _| false,
    marks_whole: |finding, found, whole| match found.tolerance {
        Some(tolerance) => whole.is_outside(tolerance),
        None => whole.least_error() >= finding.limit.min(finding.value),
    },
    evidence: |it, _| match it.value {
        f32::INFINITY => "its statistics are outside the tolerance".into(),
        value => format!("its mean or size is off by {}", percent(value)),
    },
    ..Sign::USUAL
};

fn weigh(_: Vec<Finding>, among: &Among<'_, '_>) -> Vec<Finding> {
    if !among.own.wholes.iter().any(|whole| whole.is_differing_summary()) || hash::applies(among) {
        return Vec::new();
    }
    let before = among.earlier.iter().copied().chain(among.input()).map(|it| it.least_error()).fold(0.0, f32::max);
    let finding = SIGN.finding(among.own, Group::Single, among.own.least_error());
    vec![Finding { limit: SIGN.limit.max(before * JUMP), ..finding }]
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_layer_that_is_too_large() {
        let toy = Toy { is_summary: true, ..Toy::default() };
        toy.shows(&super::SIGN, 3, |_, update| update.iter_mut().for_each(|value| *value *= 4.0));
    }
}
