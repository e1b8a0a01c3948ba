//! A row of zeros, as if it was never written. Rounding only does that to a row that is nearly zero anyway.

use super::sign::Sign;
use crate::compare::measure::{Cell, Measured, View};

/// The right row must have at least this share of the median row's length.
const LEAST_LENGTH: f32 = 1.0 / 4.0;

pub static SIGN: Sign = Sign {
    name: "zeros",
    test: |found| SIGN.certain(found, found.cells.iter().any(|cell| is_zeroed(found, cell))),
    marks: |_, found, cell| is_zeroed(found, cell),
    evidence: |_, _| "whole rows are zero where the reference's are not".into(),
    ..Sign::USUAL
};

fn is_zeroed(measured: &Measured<'_>, cell: &Cell) -> bool {
    let is_large = cell.gap.norm > measured.typical(View::Run).norm * LEAST_LENGTH;
    cell.is_zero && is_large && cell.gap.error > 2.0 * cell.gap.floor
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_token_with_no_output() {
        Toy::default().shows(&super::SIGN, 3, |input, update| (0..Toy::WIDTH).for_each(|at| update[at] = -input[at]));
    }
}
