//! The first summary with another hash, after layers that were identical. Equal bits so far mean the same arithmetic,
//! which leaves no room for noise.

use super::sign::{Among, Assessment, Finding, Sign};
use crate::compare::limits::FLOOR;

pub static SIGN: Sign = Sign {
    name: "hash",
    // The statistics have to move this far, here or later.
    limit: FLOOR,
    weigh,
    marks: |_, _, _| false,
    marks_whole: |_, _, whole| !whole.is_identical,
    evidence: |_, _| "its hash differs from the reference's".into(),
    ..Sign::USUAL
};

/// Whether its summaries differ, though they are of one type and all before them are identical.
pub fn applies(among: &Among<'_, '_>) -> bool {
    let is_identical = |it: &&Assessment<'_>| !it.wholes.is_empty() && it.wholes.iter().all(|whole| whole.is_identical);
    let differing = among.own.wholes.iter().find(|whole| whole.is_differing_summary());
    differing.is_some_and(|whole| whole.is_same_type)
        && !among.earlier.is_empty()
        && among.earlier.iter().all(is_identical)
}

fn weigh(_: Vec<Finding>, among: &Among<'_, '_>) -> Vec<Finding> {
    let moves = || among.later.iter().chain([&among.own]).any(|found| found.least_error() > SIGN.limit);
    SIGN.certain(among.own, applies(among) && moves())
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_small_change_after_identical_layers() {
        let toy = Toy { noise: 0.0, is_summary: true, ..Toy::default() };
        toy.shows(&super::SIGN, 3, |_, update| update.iter_mut().for_each(|value| *value *= 1.1));
    }
}
