//! The error varies less among the tokens than the update does. Noise follows the input; a bias does not.

use super::pattern;
use super::sign::Sign;

pub static SIGN: Sign = Sign {
    name: "sameness",
    // Half of the error's energy is then the same in every token.
    limit: 2.0,
    test: |found| pattern::in_channels(&SIGN, found, |view| found.meter(view).sameness()),
    evidence: |it, pair| it.says(pair, "the {error} varies {value} times less from token to token than {update}"),
    ..Sign::USUAL
};

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_small_bias() {
        Toy::default().shows(&super::SIGN, 3, |_, update| update.iter_mut().for_each(|value| *value += 0.03));
    }
}
