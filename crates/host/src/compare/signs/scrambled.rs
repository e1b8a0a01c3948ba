//! A token's logits are further from the right ones than equal logits would be. Noise blurs them, but keeps their order
//! roughly; a wrong order, a wrong matrix or a wrong row of the last layer does not.

use super::group::Group;
use super::sign::{Finding, Sign};
use crate::compare::math::share;
use crate::compare::measure::{Cell, Measured};
use crate::words::percent;

pub static SIGN: Sign = Sign {
    name: "scrambled",
    // As a share of the logits' spread. Unrelated logits have √2, and those of 4-bit models up to 0.5.
    limit: 1.0,
    test: |found| Vec::from_iter(test(found)),
    marks: |_, found, cell| found.choice(cell).is_some_and(|choice| choice.error > limit(cell)),
    evidence: |it, _| {
        format!(
            "the logits are off by {} of their spread: they have little to do with the right ones",
            percent(it.value)
        )
    },
    ..Sign::USUAL
};

fn test(measured: &Measured<'_>) -> Option<Finding> {
    let finding = |cell| {
        Some(Finding { limit: limit(cell), ..SIGN.finding(measured, Group::Single, measured.choice(cell)?.error) })
    };
    let (findings, by_score) =
        (measured.cells.iter().filter_map(finding), |a: &Finding, b: &Finding| a.score().total_cmp(&b.score()));
    // At 4 bits a healthy run can lose a token. Without the last layer to show which, all have to be scrambled.
    if measured.pair.is_blind { findings.min_by(by_score) } else { findings.max_by(by_score) }
}

/// A token that was lost before the head stays lost.
fn limit(cell: &Cell) -> f32 {
    SIGN.limit.max(share(cell.gap.inherited, cell.gap.norm))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn logits_in_another_order_under_a_large_mean() {
        Toy { noise: 0.12, ..Toy::default() }.shows(&super::SIGN, Toy::HEAD, |_, logits| logits.reverse());
    }
}
