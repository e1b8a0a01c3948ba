//! In the first layer, all tokens have more error than the first. That one meets no other token and no rotation, so
//! it shows the noise of everything else in a layer.

use super::group::Group;
use super::sign::{Finding, Sign};
use crate::compare::align::Role;
use crate::compare::limits::FEW_TOKENS;
use crate::compare::math::share;
use crate::compare::measure::{Measured, View};

pub static SIGN: Sign = Sign {
    name: "attention",
    // The noise is estimated from one token, so the usual 2 is squared.
    limit: 4.0,
    test: |found| Vec::from_iter(test(found)),
    evidence: |it, pair| it.says(pair, "{whose} has {value} times the error of the first, which attends to no other"),
    ..Sign::USUAL
};

fn test(measured: &Measured<'_>) -> Option<Finding> {
    let is_first_layer = measured.pair.role == Role::Layer && measured.pair.is_early;
    let first = measured.cells.first().filter(|cell| is_first_layer && cell.position == 0)?;
    let figure = |view| {
        let (first, typical) = (first.view(view)?, measured.typical(view));
        let noise = first.added.hypot(first.floor);
        let value = share(typical.added, noise).min(share(typical.update_error * first.update, noise));
        (typical.count >= FEW_TOKENS).then_some(value)
    };
    Some(SIGN.finding(measured, Group::All, figure(View::Run)?).allowing(figure(View::Noise)))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn every_token_but_the_first() {
        Toy::default().shows(&super::SIGN, 0, |input, update| Toy::add_noise(0.1)(input, &mut update[Toy::WIDTH..]));
    }
}
