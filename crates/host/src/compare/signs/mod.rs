//! The signs of a fault. Each is one file, with its reason, its limit and its test, and one entry in [`ALL`].

mod attention;
mod carried;
pub mod channels;
mod direction;
#[cfg(test)]
mod fixture;
mod gross;
mod group;
pub mod growth;
mod hash;
pub mod level;
mod margin;
mod non_finite;
pub mod outlier;
mod pattern;
mod permuted;
mod sameness;
mod scrambled;
mod shifted;
mod sign;
pub mod spike;
mod statistics;
mod token;
pub mod tolerance;
mod unusual;
mod unwritten;
mod zeros;

use std::collections::BTreeMap;

pub use group::Group;
pub use margin::{Strength, middle};
use sign::{Among, Sign};
pub use sign::{Assessment, Finding};

use super::math::{median, share};
use super::measure::{Cell, Measured};

/// Of two that score the same, the earlier is the more specific.
static ALL: &[&Sign] = &[
    &non_finite::SIGN,
    &zeros::SIGN,
    &shifted::SIGN,
    &permuted::SIGN,
    &unwritten::SIGN,
    &scrambled::SIGN,
    &level::SIGN,
    &growth::SIGN,
    &outlier::SIGN,
    &gross::SIGN,
    &direction::SIGN,
    &sameness::SIGN,
    &channels::SIGN,
    &attention::SIGN,
    &spike::SIGN,
    &carried::SIGN,
    &unusual::SIGN,
    &hash::SIGN,
    &statistics::SIGN,
];

/// Tests one pair by itself.
pub fn assess(mut measured: Measured<'_>) -> Assessment<'_> {
    let cells = measured.cells.iter();
    let own_error =
        median(cells.clone().map(spike::figure)).or(median(cells.clone().map(|cell| growth::figure(&cell.gap))));
    let smallest = |cell: &Cell| {
        share(ALL.iter().map(|sign| (sign.smallest)(&measured, cell)).fold(f32::INFINITY, f32::min), cell.gap.update)
    };
    let smallest_fault = median(cells.map(smallest)).unwrap_or(f32::NAN);
    let findings = ALL.iter().flat_map(|sign| (sign.test)(&measured)).collect();
    let leans_wrong = spike::leans_wrong(&measured);
    measured.forget_cells();
    Assessment { measured, findings, own_error: own_error.unwrap_or(f32::INFINITY), leans_wrong, smallest_fault }
}

/// Sets each pair beside its namesakes in the other layers.
pub fn weigh(all: &mut [Assessment<'_>]) {
    let mut namesakes: BTreeMap<_, Vec<&Assessment<'_>>> = BTreeMap::new();
    for found in &*all {
        namesakes.entry((found.pair.key().kind, found.pair.key().name)).or_default().push(found);
    }
    let mut weighed = vec![Vec::new(); all.len()];
    for namesakes in namesakes.values() {
        for (at, own) in namesakes.iter().enumerate() {
            let among = Among { all, own, earlier: &namesakes[..at], later: &namesakes[at + 1..] };
            let findings = ALL.iter().flat_map(|sign| (sign.weigh)(own.findings_of(sign).collect(), &among));
            weighed[own.pair.index] = findings.filter(|finding| !finding.score().is_nan()).collect();
        }
    }
    all.iter_mut().zip(weighed).for_each(|(found, findings)| found.findings = findings);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::ALL;

    /// Findings are told apart by it.
    #[test]
    fn every_sign_has_its_own_name() {
        let names: BTreeSet<_> = ALL.iter().map(|sign| sign.name).filter(|name| !name.is_empty()).collect();
        assert_eq!(names.len(), ALL.len());
    }
}
