//! Where the layers' outputs were not dumped, a tensor has more error than any of its namesakes before it. A layer's
//! keys and values are made from its input, so they carry the error of the layer before.

use super::group::Group;
use super::margin::Strength;
use super::sign::{Among, Assessment, Finding, Sign};
use crate::compare::align::Role;
use crate::compare::math::{median, share};
use crate::compare::measure::{Cell, Measured, View};

pub static SIGN: Sign = Sign {
    name: "carried",
    // As for `growth`.
    limit: 2.0,
    test,
    weigh: |findings, among| findings.into_iter().filter_map(|finding| weigh(finding, among)).collect(),
    marks: |finding, found, cell| finding.takes_in(error(found, cell) / finding.size * finding.value),
    reaches_back: true,
    evidence: |it, pair| it.says(pair, "{whose} has {value} times the most error of any layer before"),
    ..Sign::USUAL
};

fn error(measured: &Measured<'_>, cell: &Cell) -> f32 {
    measured.choice(cell).map_or(cell.gap.relative_error(), |choice| choice.error)
}

/// Only the sizes, so far.
fn test(measured: &Measured<'_>) -> Vec<Finding> {
    let cells = &measured.cells;
    let finding = |group: Group| {
        let size = group.figure(cells, |cell| error(measured, cell))?;
        let usual =
            median(group.members(cells).iter().filter_map(|cell| Some(cell.view(View::Noise)?.relative_error())));
        Some(Finding { size, ..SIGN.finding(measured, group, usual.unwrap_or(0.0)) })
    };
    let groups = Group::of(cells).filter(|group| *group != Group::All).chain([Group::All]);
    // Against a baseline, `level` judges the logits.
    let is_judged = measured.pair.role == Role::Layer
        || measured.pair.role == Role::Logits && measured.error(View::Noise).is_some();
    groups.filter(|_| measured.pair.is_activation() && !is_judged).filter_map(finding).collect()
}

fn weigh(finding: Finding, among: &Among<'_, '_>) -> Option<Finding> {
    let own = among.own;
    let before: Vec<&Assessment<'_>> = match own.pair.role {
        _ if !own.pair.is_blind => return None,
        Role::Logits => among.all.iter().filter(|found| found.pair.layers.is_some()).collect(),
        _ => among.earlier.to_vec(),
    };
    let size = |found: &&Assessment<'_>| {
        let alike = found.findings_of(&SIGN).find(|other| other.group == finding.group).map_or(0.0, |other| other.size);
        alike.max(found.typical(View::Run).relative_error)
    };
    let most = before.iter().map(size).reduce(f32::max)?.hypot(own.typical(View::Run).relative_floor);
    let value = share(finding.size, most);
    // The first layer's tensors have met only one matrix, and the logits one that may be coarser than the rest.
    let is_estimate = before.len() == 1 || own.pair.role == Role::Logits;
    let (limit, needs) =
        if is_estimate { (finding.limit * SIGN.limit, Strength::Clear) } else { (finding.limit, Strength::Strong) };
    Some(Finding { value, limit, needs: Some(needs), ..finding }.allowing(Some(share(finding.value, most))))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn the_keys_of_the_layer_after_the_fault() {
        let toy = Toy { has_only_caches: true, ..Toy::default() };
        let first = |all: &[super::Assessment<'_>]| {
            all.iter().position(|found| found.findings_of(&super::SIGN).any(|finding| finding.score() > 1.0))
        };
        assert_eq!([toy.assess(3, |_, _| (), first), toy.assess(3, Toy::add_noise(0.1), first)], [None, Some(4)]);
    }
}
