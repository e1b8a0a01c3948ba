//! The error lies along the update, or changes its length. Noise points nowhere.

use std::f32::consts::FRAC_1_SQRT_2;

use super::group::Group;
use super::margin::Strength;
use super::pattern;
use super::sign::{Among, Finding, Sign};
use crate::compare::align::Role;
use crate::compare::limits::{COARSEST_NOISE, FEW_TOKENS, LOST};
use crate::compare::math::{median, share};
use crate::compare::measure::{Gap, Measured, View};

/// Tokens that are alike share their noise. Half of its energy then has to lie along the update.
const LIMIT_FOR_ALIKE: f32 = FRAC_1_SQRT_2;
/// Among n values, chance alone gives a cosine of about 1/√n. The limit is at least this many times that.
const DEVIATIONS: f32 = 8.0;

pub static SIGN: Sign = Sign {
    name: "direction",
    // A cosine: a quarter of the error's energy in one direction out of hundreds.
    limit: 0.5,
    test: |found| {
        let groups = Group::of(&found.cells).filter(|group| *group != Group::EachAfterFirstStep);
        let groups: Vec<_> = groups.chain((found.cells.len() < FEW_TOKENS).then_some(Group::All)).collect();
        pattern::in_each_view(found, |view| groups.iter().filter_map(|group| test(found, view, *group)).collect())
    },
    weigh: |findings, among| findings.into_iter().map(|finding| weigh(finding, among)).collect(),
    evidence: |it, pair| it.says(pair, "the {error} lies along {update}, with a cosine of {value} in {whose}"),
    ..Sign::USUAL
};

fn test(measured: &Measured<'_>, view: View, group: Group) -> Option<Finding> {
    let gaps = group.members(&measured.cells).iter().filter_map(|cell| cell.view(view));
    let typical = |value: fn(&Gap) -> f32| median(gaps.clone().map(value));
    typical(|gap| share(gap.added, gap.floor)).filter(|significance| *significance > 1.0)?;
    let value = typical(|gap| gap.cosine)?.abs().max(typical(|gap| gap.stretch)?.abs());
    // An input that is off by some share can change the update's length by as much. It can also turn the update by
    // a few times that angle, and half of a turn shows as a cosine.
    let explained = typical(|gap| share(gap.inherited, gap.norm) * gap.update_error().recip().max(2.0));
    let by_chance = DEVIATIONS / ((measured.width * gaps.clone().count()) as f32).sqrt();
    let for_alike = if measured.meter(view).has_varied_tokens() { 0.0 } else { LIMIT_FOR_ALIKE };
    Some(SIGN.finding(measured, group, value).at_least(for_alike.max(by_chance).max(explained.unwrap_or(0.0))))
}

fn weigh(finding: Finding, among: &Among<'_, '_>) -> Finding {
    let typical = among.own.typical(finding.view);
    let needs_half_the_energy = match among.own.pair.role {
        // A cosine is at most twice its limit, so a cache could never prove a fault. One with twice its input's error may.
        Role::Cache => {
            typical.relative_error > 2.0 * among.input().map_or(0.0, |it| it.typical(finding.view).relative_error)
        }
        // Rounding to 4 bits has a gain of its own, since it clips the values opposite each block's largest.
        Role::Layer if among.own.error(View::Noise).is_none() => {
            let others = if among.earlier.is_empty() { among.later } else { among.earlier };
            let noise = median(others.iter().filter_map(|other| other.error(View::Run)));
            noise > Some(COARSEST_NOISE / 2.0) && typical.update_error < LOST
        }
        _ => false,
    };
    Finding { needs: if needs_half_the_energy { Some(Strength::Strong) } else { finding.needs }, ..finding }
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_small_gain() {
        Toy::default().shows(&super::SIGN, 3, |_, update| update.iter_mut().for_each(|value| *value *= 1.05));
    }
}
