//! More added error than the baseline has in this layer. The baseline shows each layer's normal noise.

use super::group::Group;
use super::sign::Sign;
use super::token;
use crate::compare::math::share;
use crate::compare::measure::{Cell, Measured, View};

pub static SIGN: Sign = Sign {
    name: "level",
    // Three times the noise's own energy on top of it.
    limit: 2.0,
    test: |found| {
        let value = |group: Group| Some((group, group.figure(&found.cells, |cell| of(found, group, cell))?));
        let values = Group::of(&found.cells).chain([Group::Single]).filter_map(value);
        values.map(|(group, value)| SIGN.finding(found, group, value)).collect()
    },
    marks: |finding, found, cell| finding.takes_in(of(found, finding.group, cell)),
    reaches_back: true,
    smallest: |_, cell| cell.view(View::Noise).map_or(f32::NAN, |noise| SIGN.limit * noise.added.max(cell.gap.floor)),
    evidence: |it, pair| it.says(pair, "in {whose}, {value} times as much error arises here as in the baseline"),
    ..Sign::USUAL
};

/// The error that the layer adds in the run, in those that it adds in the baseline.
pub fn figure(cell: &Cell) -> f32 {
    cell.view(View::Noise)
        .map_or(f32::NAN, |noise| share(cell.gap.added, noise.added.max(cell.gap.floor).max(noise.floor)))
}

fn of(measured: &Measured<'_>, group: Group, cell: &Cell) -> f32 {
    let Some(noise) = cell.view(View::Noise).filter(|_| group == Group::Single) else { return figure(cell) };
    token::discount(measured, cell, &cell.gap, share(cell.gap.added, token::noise(measured, noise).max(cell.gap.floor)))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn more_noise_than_the_baseline_has() {
        Toy { has_baseline: true, ..Toy::default() }.shows(&super::SIGN, 3, Toy::add_noise(0.05));
    }
}
