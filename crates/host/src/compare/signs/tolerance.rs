//! A value is outside the limits that the user set, which take the place of the other signs.

use super::sign::{Assessment, Finding, Sign};
use super::{hash, non_finite, statistics};
use crate::verdict::Tolerance;

static SIGN: Sign = Sign {
    name: "tolerance",
    marks: |_, _, cell| cell.violations > 0,
    evidence: |_, _| "it has values outside the tolerance".into(),
    ..Sign::USUAL
};

/// The first dump, by step and then by order, that is outside `tolerance`.
pub fn first_violation(all: &[Assessment<'_>], tolerance: Tolerance) -> Option<Finding> {
    let first = |found: &Assessment<'_>| {
        let whole = found.wholes.iter().find_map(|whole| match whole {
            whole if whole.is_broken() => Some((whole.step, &non_finite::SIGN)),
            whole if whole.is_identical => None,
            whole if tolerance.is_exact() => whole.is_same_type.then_some((whole.step, &hash::SIGN)),
            whole => whole.is_outside(tolerance).then_some((whole.step, &statistics::SIGN)),
        });
        let (step, sign) = found.violation.map(|step| (step, &SIGN)).into_iter().chain(whole).min_by_key(|it| it.0)?;
        Some((step, sign.certain(found, true).pop()?))
    };
    all.iter().filter_map(first).min_by_key(|found| found.0).map(|found| found.1)
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn the_first_pair_that_is_outside_is_named() {
        let first = |atol| {
            let tolerance = crate::verdict::Tolerance { atol, rtol: 0.0 };
            let toy = Toy { noise: 0.0, tolerance: Some(tolerance), ..Toy::default() };
            toy.assess(
                3,
                |_, update| update[0] += 0.01,
                |all| Some(all[super::first_violation(all, tolerance)?.pair].pair.layers),
            )
        };
        assert_eq!([first(0.005), first(0.5)], [Some(Some((3, 3))), None]);
    }
}
