//! What one run shows by itself, for a judge that has no reference run.

use serde::Serialize;

use super::{fault, warnings};
use crate::compare::align::{Content, Placed, Role, Track};
use crate::compare::judge::{Alone, single};
use crate::verdict::{Code, Fault, Remark};

#[derive(Serialize)]
struct Soundness {
    /// The first NaN, infinity or layer of zeros.
    flaw: Option<Fault>,
    reasons: Vec<Remark>,
    warnings: Vec<Remark>,
}

/// Whether the run is whole and its values are finite, as `flaw`, `reasons` and `warnings` in the verdict's JSON forms.
pub fn soundness(placed: &Placed<'_>) -> impl Serialize + use<> {
    let side = placed.side();
    let series = || side.series.values().filter(|it| it.key.role().is_stage() || it.key.kind.has_chunk());
    let first_flaw = |is_inner: bool| {
        let series = series().filter(|series| (series.key.role() == Role::Inner) == is_inner);
        Alone::first_flaw(series.map(|series| Track::new(side, series))).map(|alone| fault::of_flaw(&alone))
    };
    let mut reasons = Vec::from_iter([single::torn(side), single::stops_early(side, None)].into_iter().flatten());
    reasons.extend(single::unknown_tokens(side));
    let damage = side.series.values().find_map(|series| series.damage.as_ref());
    reasons.extend(damage.map(|damage| Code::Damaged.with(format!("a dump is torn or damaged: {damage}"))));
    // A tensor that is known by its name alone may be scratch space.
    reasons.extend(
        first_flaw(true).map(|it| Code::UnexplainedNan.with(format!("{} holds NaN, which nothing explains", it.path))),
    );

    let mut warnings = warnings::of_side(side);
    let steps_with_output = series().filter(|it| it.key.role() == Role::Layer).map(|it| it.pieces.len()).min();
    let lacks_outputs = steps_with_output < Some(side.timeline.spans.len());
    if lacks_outputs { &mut reasons } else { &mut warnings }.extend(single::unread(side));
    if series().flat_map(|series| &series.pieces).any(|piece| piece.content == Content::Summary) {
        warnings.push(Code::SummariesOnly.with("some dumps are summaries, which show only NaN, infinity and zeros"));
    }
    Soundness { flaw: first_flaw(false), reasons, warnings }
}
