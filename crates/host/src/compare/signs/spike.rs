//! A layer moves away from the baseline, and later layers less so. Shared weights cancel. Two healthy runs drift apart
//! as their roundings start to differ, and stay apart; after a fault, later layers only pass on a part of it.

use super::group::Group;
use super::sign::{Among, Finding, Sign};
use super::token;
use crate::compare::align::Role;
use crate::compare::math::{median, share};
use crate::compare::measure::{Cell, Gap, Measured, View};

pub static SIGN: Sign = Sign {
    name: "spike",
    // As for `growth`, of the distance from the baseline.
    limit: 2.0,
    test,
    weigh: |findings, among| findings.into_iter().filter_map(|finding| weigh(finding, among)).collect(),
    marks: |finding, found, cell| finding.takes_in(of(found, finding.group, cell)),
    reaches_back: true,
    smallest: |found, cell| match cell.baseline.filter(|_| found.pair.has_history()) {
        Some((noise, direct)) => SIGN.limit * expected_distance(&noise, &direct).max(direct.added),
        None => f32::NAN,
    },
    evidence: |it, pair| {
        it.says(pair, "{whose} moves {value} times as far from the baseline as the other layers explain")
    },
    ..Sign::USUAL
};

fn test(measured: &Measured<'_>) -> Vec<Finding> {
    let cells = &measured.cells;
    let in_token = |cell: &Cell| {
        cell.baseline.map_or(f32::NAN, |(noise, direct)| share(direct.added, token::noise(measured, &noise)))
    };
    let finding = |group: Group| {
        let size = match group {
            Group::Single => group.figure(cells, in_token)?,
            _ => median(group.members(cells).iter().map(Cell::apartness))?,
        };
        let value = group.figure(cells, |cell| of(measured, group, cell))?;
        Some(Finding { size, ..SIGN.finding(measured, group, value).direct() })
    };
    Group::of(cells).chain([Group::Single]).filter(|_| measured.pair.role == Role::Layer).filter_map(finding).collect()
}

/// The first layer has no history, so it must stand out from the later ones by the limit too.
fn weigh(finding: Finding, among: &Among<'_, '_>) -> Option<Finding> {
    let later = among.later.iter().flat_map(|later| later.findings_of(&SIGN));
    let later = median(later.filter(|other| other.group == finding.group).map(|other| other.size));
    match (later.map(|later| share(finding.size, later)), among.own.pair.is_early) {
        (peak, false) => peak.is_none_or(|peak| peak > 1.0).then_some(finding),
        (peak, true) => {
            let peak = peak.map(|peak| peak / SIGN.limit).filter(|peak| *peak > 1.0)?;
            Some(Finding { value: finding.value.min(peak * finding.limit), ..finding })
        }
    }
}

/// [`Cell::apartness`], for the layer's input.
fn inherited_apartness(noise: &Gap, direct: &Gap) -> f32 {
    // `max` turns the NaN of a missing input into 0.
    share(direct.inherited, noise.inherited.hypot(noise.floor)).max(0.0)
}

/// The distance from the baseline's update that the input's distance explains.
fn expected_distance(noise: &Gap, direct: &Gap) -> f32 {
    (inherited_apartness(noise, direct) * noise.added.hypot(noise.floor)).hypot(direct.floor)
}

pub fn figure(cell: &Cell) -> f32 {
    cell.baseline.map_or(f32::NAN, |(noise, direct)| share(direct.added, expected_distance(&noise, &direct)))
}

fn of(measured: &Measured<'_>, group: Group, cell: &Cell) -> f32 {
    let Some((noise, direct)) = cell.baseline.filter(|_| group == Group::Single) else { return figure(cell) };
    let expected = inherited_apartness(&noise, &direct).max(measured.apartness) * token::noise(measured, &noise);
    token::discount(measured, cell, &direct, share(direct.added, expected.hypot(direct.floor)))
}

/// Two healthy runs are equally far from the reference. Where one has a fault, the energy of their difference shows
/// up as that run's excess.
pub fn leans_wrong(measured: &Measured<'_>) -> bool {
    const LEAST_APARTNESS: f32 = 1.0 / 4.0;
    let (mut excess, mut difference) = (0.0, 0.0);
    for (cell, (noise, direct)) in measured.cells.iter().filter_map(|cell| Some((cell, cell.baseline?))) {
        excess += cell.gap.update_error().powi(2) - noise.update_error().powi(2);
        difference += direct.update_error().powi(2);
    }
    excess > difference / 2.0
        && measured.apartness > LEAST_APARTNESS
        && measured.typical(View::Direct).significance > 1.0
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_fault_below_the_noise_that_the_baseline_shares() {
        Toy { noise: 0.12, has_baseline: true, ..Toy::default() }.shows(&super::SIGN, 3, Toy::add_noise(0.04));
    }
}
