//! One token has more error than came in, and than the other tokens have. Noise spares none of them.

use super::group::Group;
use super::margin::Strength;
use super::sign::{Finding, Sign};
use super::{growth, token};
use crate::compare::limits::FEW_TOKENS;
use crate::compare::math::share;
use crate::compare::measure::{Cell, Measured, View};

pub static SIGN: Sign = Sign {
    name: "outlier",
    // That of `growth`, before the margin for a single token.
    limit: 2.0,
    test,
    // The tail of single tokens is so heavy that one just over its limit is only a doubt, unless a baseline saw it too.
    weigh: |findings, among| {
        let least = if among.own.error(View::Noise).is_some() { Strength::Shown } else { Strength::Strong };
        findings.into_iter().map(|it| Finding { needs: it.needs.map(|needs| needs.max(least)), ..it }).collect()
    },
    marks: |finding, found, cell| {
        let view = if cell.baseline.is_some() { finding.view } else { View::Run };
        figure(found, cell, view).is_some_and(|value| finding.takes_in(value))
    },
    evidence: |it, pair| {
        it.says(pair, "{whose} has {value} times the {error} that its input and the other tokens explain")
    },
    ..Sign::USUAL
};

fn test(measured: &Measured<'_>) -> Vec<Finding> {
    let finding = |cell: &Cell, view| Some(SIGN.finding(measured, Group::Single, figure(measured, cell, view)?));
    let of_run = |cell| Some(finding(cell, View::Run)?.allowing(figure(measured, cell, View::Noise)));
    let direct = |cell| finding(cell, View::Direct).filter(|_| !measured.pair.role.is_stage()).map(Finding::direct);
    let by_score = |a: &Finding, b: &Finding| a.score().total_cmp(&b.score());
    let cells = || measured.cells.iter();
    cells().filter_map(of_run).max_by(by_score).into_iter().chain(cells().filter_map(direct).max_by(by_score)).collect()
}

pub fn figure(measured: &Measured<'_>, cell: &Cell, view: View) -> Option<f32> {
    let (gap, typical) = (cell.view(view)?, measured.typical(view));
    // Tokens differ in size by orders of magnitude, and some errors scale with that while others don't.
    let among_peers = share(gap.error, typical.error.max(typical.relative_error * gap.norm).hypot(gap.floor));
    let excess = match (measured.pair.has_history() && !gap.inherited.is_nan(), typical.count >= FEW_TOKENS) {
        (true, true) => growth::figure(gap).min(among_peers * SIGN.limit),
        (true, false) => growth::figure(gap),
        (false, true) => among_peers,
        (false, false) => 0.0,
    };
    Some(token::discount(measured, cell, gap, excess))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn one_wrong_token() {
        Toy::default().shows(&super::SIGN, 3, |_, update| update[Toy::WIDTH..][..Toy::WIDTH].reverse());
    }
}
