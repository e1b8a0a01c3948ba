//! The values are a few places off. Neighbouring ones can be so alike that the error stays below the noise, but noise
//! never fits better in another place.

use super::sign::Sign;

pub static SIGN: Sign = Sign {
    name: "shifted",
    test: |found| SIGN.certain(found, found.shift.is_some()),
    evidence: |_, _| "moving a row's values along it removes most of their error".into(),
    ..Sign::USUAL
};

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn logits_one_place_off() {
        Toy { noise: 0.12, ..Toy::default() }.shows(&super::SIGN, Toy::HEAD, |_, logits| logits.rotate_right(1));
    }
}
