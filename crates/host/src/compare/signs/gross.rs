//! More error than any quantization gives. It is the only test of size where no layer comes before.

use super::group::Group;
use super::sign::{Finding, Sign, update_of};
use crate::compare::align::{Pair, Role};
use crate::compare::limits::{COARSEST_NOISE, FEW_TOKENS, LOST};
use crate::compare::math::{median, share};
use crate::compare::measure::{Gap, Measured, View};
use crate::words::percent;

pub static SIGN: Sign = Sign {
    name: "gross",
    limit: LOST,
    test,
    smallest: |found, cell| if found.pair.has_history() { f32::NAN } else { limit(&cell.gap) * cell.gap.update },
    evidence: |it, pair| {
        format!("the error is {} of {}, more than quantization explains", percent(it.value), update_of(pair))
    },
    ..Sign::USUAL
};

fn test(measured: &Measured<'_>) -> Vec<Finding> {
    let (pair, gaps) = (measured.pair, measured.cells.iter().map(|cell| &cell.gap));
    let Some(limit) = median(gaps.clone().map(limit)).filter(|_| is_first(pair)) else {
        return Vec::new();
    };
    let value = match gaps.len() < FEW_TOKENS {
        true => gaps.map(Gap::update_error).fold(0.0, f32::max),
        false => measured.typical(View::Run).update_error,
    };
    let usual = measured.typical(View::Noise).update_error;
    vec![SIGN.finding(measured, Group::All, value).at_least(limit).allowing(Some(usual))]
}

/// Logits are mostly their mean, which may be anything, so `scrambled` judges them.
fn is_first(pair: &Pair<'_>) -> bool {
    pair.is_early && matches!(pair.role, Role::Embeddings | Role::Layer)
        || pair.is_blind && pair.role == Role::Cache && pair.layers == Some((0, 0))
}

/// Higher where the input is already coarser than 4 bits make it, or the dump's own type is.
fn limit(gap: &Gap) -> f32 {
    let coarseness = (share(gap.inherited, gap.norm) / COARSEST_NOISE).max(1.0);
    (SIGN.limit * coarseness).max(2.0 * share(gap.floor, gap.update))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_first_layer_that_is_far_off() {
        Toy { noise: 0.12, ..Toy::default() }.shows(&super::SIGN, 0, Toy::add_noise(1.0));
    }
}
