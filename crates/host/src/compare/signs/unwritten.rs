//! Some logits are exactly zero, or one value over a long stretch, and have more error than the rest. Those that are so
//! by chance, as in a coarse type, have the same error as any other.

use super::group::Group;
use super::sign::{Finding, Sign};
use crate::compare::measure::Choice;

pub static SIGN: Sign = Sign {
    name: "unwritten",
    // Their mean square error, in that of the others.
    limit: 2.0,
    test: |found| {
        let finding = |choice: &Choice| Finding {
            limit: limit(choice),
            ..SIGN.finding(found, Group::Single, choice.flat_excess)
        };
        Finding::strongest(found.choices.iter().map(finding).collect::<Vec<_>>().iter()).into_iter().collect()
    },
    marks: |_, found, cell| found.choice(cell).is_some_and(|choice| choice.flat_excess > limit(choice)),
    evidence: |it, pair| {
        it.says(pair, "logits that are zero or all alike have {value} times the squared error of the others")
    },
    ..Sign::USUAL
};

/// A mean of n squares varies by √(2/n), and noise has a heavy tail, so this allows six times that.
fn limit(choice: &Choice) -> f32 {
    SIGN.limit * (1.0 + 6.0 * (2.0 / choice.flat_count as f32).sqrt())
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_tenth_of_the_logits() {
        let toy = Toy { noise: 0.12, ..Toy::default() };
        toy.shows(&super::SIGN, Toy::HEAD, |_, logits| logits.iter_mut().step_by(10).for_each(|logit| *logit = 0.0));
        toy.shows(&super::SIGN, Toy::HEAD, |_, logits| logits[..40].fill(20.0));
    }
}
