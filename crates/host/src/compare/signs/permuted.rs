//! The right values in another order. Rounding moves no value.

use super::sign::Sign;
use crate::compare::limits::FLOOR;

pub static SIGN: Sign = Sign {
    name: "permuted",
    // In floors: close values may swap their ranks by rounding.
    limit: 4.0,
    test: |found| {
        let gap = found.permuted.map(|at| found.cells[at].gap);
        SIGN.certain(found, gap.is_some_and(|gap| gap.error > SIGN.limit * gap.floor))
    },
    marks: |_, found, cell| {
        cell.gap.relative_error() * SIGN.limit > found.permuted.map_or(FLOOR, |at| found.cells[at].gap.relative_error())
    },
    evidence: |_, _| "sorting a row's values removes its error".into(),
    ..Sign::USUAL
};

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_reversed_row() {
        Toy { noise: 0.001, ..Toy::default() }.shows(&super::SIGN, 3, |input, update| {
            let output: Vec<f32> = (0..Toy::WIDTH).rev().map(|at| input[at] + update[at]).collect();
            (0..Toy::WIDTH).for_each(|at| update[at] = output[at] - input[at]);
        });
    }
}
