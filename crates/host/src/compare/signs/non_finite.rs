//! NaN or infinity where the reference has none. Rounding makes neither.

use super::sign::Sign;

pub static SIGN: Sign = Sign {
    name: "non_finite",
    test: |found| {
        let in_wholes = found.wholes.iter().any(|whole| whole.is_broken());
        SIGN.certain(found, in_wholes || found.cells.iter().any(|cell| cell.is_broken))
    },
    marks: |_, _, cell| cell.is_broken,
    marks_whole: |_, _, whole| whole.is_broken(),
    evidence: |_, _| "it holds NaN or infinity where the reference does not".into(),
    ..Sign::USUAL
};

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn one_value_is_enough() {
        Toy::default().shows(&super::SIGN, 3, |_, update| update[5] = f32::INFINITY);
    }
}
