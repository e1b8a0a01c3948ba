//! More error goes out of a layer than came in. Noise adds in quadrature, so it grows ever more slowly.

use super::group::Group;
use super::sign::{Finding, Sign};
use crate::compare::align::Pair;
use crate::compare::math::{median, share};
use crate::compare::measure::{Cell, Gap, Measured, View};

pub static SIGN: Sign = Sign {
    name: "growth",
    // A layer that adds as much noise as all before it raises the total by √2. Doubling takes three times that energy.
    limit: 2.0,
    test: |found| Group::of(&found.cells).filter_map(|group| test(found, group)).collect(),
    marks: |finding, _, cell| finding.takes_in(figure(&cell.gap)),
    reaches_back: true,
    smallest,
    evidence: |it, pair| it.says(pair, "{whose} leaves with {value} times the error that it came in with"),
    ..Sign::USUAL
};

fn test(measured: &Measured<'_>, group: Group) -> Option<Finding> {
    let value = group.figure(&measured.cells, |cell| figure(&cell.gap)).filter(|_| measured.pair.has_history())?;
    let usual = median(group.members(&measured.cells).iter().filter_map(|cell| cell.view(View::Noise)).map(figure));
    let finding = SIGN.finding(measured, group, value);
    Some(finding.at_least(finding.limit * span(measured.pair)).allowing(usual))
}

/// The error that goes out, in errors that came in. NaN without an input.
pub fn figure(gap: &Gap) -> f32 {
    if gap.inherited.is_nan() { f32::NAN } else { share(gap.error, explained(gap)) }
}

fn explained(gap: &Gap) -> f32 {
    gap.inherited.hypot(gap.floor).hypot(gap.inner_rounding)
}

/// A stage that spans more layers than came before it adds more noise than it inherits.
fn span(pair: &Pair<'_>) -> f32 {
    pair.layers.map_or(1.0, |(before, _)| (pair.layer_count() as f32 / before as f32).max(1.0).sqrt())
}

fn smallest(measured: &Measured<'_>, cell: &Cell) -> f32 {
    let limit = SIGN.limit * span(measured.pair);
    if measured.pair.has_history() { (limit.powi(2) - 1.0).sqrt() * explained(&cell.gap) } else { f32::NAN }
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_jump_in_the_error() {
        Toy::default().shows(&super::SIGN, 3, Toy::add_noise(0.1));
    }
}
