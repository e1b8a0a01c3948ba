//! A tensor with no history of its own has more error than its input, and than its namesakes in other layers.

use super::group::Group;
use super::sign::{Among, Finding, Sign};
use crate::compare::align::Role;
use crate::compare::limits::COARSEST_NOISE;
use crate::compare::math::{median, share};
use crate::compare::measure::View;

/// Errors accumulate, so the first layer's is never this far above that of the rest.
const ABOVE_LATER: f32 = 4.0;

pub static SIGN: Sign = Sign {
    name: "unusual",
    // As for `growth`.
    limit: 2.0,
    weigh,
    evidence: |it, pair| it.says(pair, "its {error} is {value} times what its input and the other layers explain"),
    ..Sign::USUAL
};

fn weigh(_: Vec<Finding>, among: &Among<'_, '_>) -> Vec<Finding> {
    let pair = among.own.pair;
    let direct = test(among, View::Direct).filter(|_| !pair.role.is_stage()).map(Finding::direct);
    let of_run = test(among, View::Run).map(|mut finding| {
        // Noise grows fast over the first layers. Only where no weights add to it is it known.
        let later = median(among.later.iter().map(|later| later.typical(View::Run).relative_error));
        let is_like_later =
            later.is_some_and(|later| among.own.typical(View::Run).relative_error < ABOVE_LATER * later);
        finding.needs.take_if(|_| !pair.role.is_stage() && is_like_later && pair.source.is_none());
        finding.allowing(test(among, View::Noise).map(|usual| usual.value))
    });
    of_run.into_iter().chain(direct).collect()
}

fn test(among: &Among<'_, '_>, view: View) -> Option<Finding> {
    let (own, later) = (among.own, median(among.later.iter().filter_map(|later| later.error(view))));
    let (expected, limit) = match own.pair.role {
        Role::Layer if own.pair.is_early => (later?, ABOVE_LATER),
        Role::Inner | Role::Cache => {
            let before = among.earlier.iter().copied().chain(own.pair.source.map(|source| &among.all[source]));
            let guess = later.unwrap_or(COARSEST_NOISE).min(COARSEST_NOISE);
            let known = before.filter_map(|before| before.error(view)).reduce(f32::max).unwrap_or(guess);
            (known.max(among.input().and_then(|input| input.error(view)).unwrap_or(0.0)), SIGN.limit)
        }
        _ => return None,
    };
    let value = share(own.error(view)?, expected.hypot(own.typical(view).relative_floor));
    Some(SIGN.finding(own, Group::All, value).at_least(limit))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::Toy;

    #[test]
    fn a_first_layer_whose_error_the_later_ones_lack() {
        Toy { is_chained: false, ..Toy::default() }.shows(&super::SIGN, 0, Toy::add_noise(0.2));
    }
}
