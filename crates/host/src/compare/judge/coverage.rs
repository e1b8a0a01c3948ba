//! A match vouches for the whole model, so a run that leaves part of it unseen is none.

use super::single;
use crate::compare::align::{Alignment, Role, Side};
use crate::compare::limits::{COARSEST_NOISE, MAX_LAYERS};
use crate::compare::math::median;
use crate::compare::measure::View;
use crate::compare::signs::Assessment;
use crate::verdict::{Code, Remark};
use crate::words::percent;

/// The most error at which logits vouch for layers that were not seen. One layer of thirty that is off by a sixth
/// moves them this far.
const CLOSE_LOGITS: f32 = 1.0 / 32.0;

const ADVICE: &str = "see what went unmatched; --map renames tensors, and --describe gives raw files a type";

pub fn reasons(alignment: &Alignment<'_>, all: &[Assessment<'_>], warnings: &mut Vec<Remark>) -> Vec<Remark> {
    let mut reasons = Vec::from_iter(unseen_layers(alignment, all, warnings));
    let must_reach = alignment.tolerance.and_then(|_| alignment.sides().filter_map(single::end).max());
    for side in [alignment.run, alignment.reference] {
        reasons.extend(single::stops_early(side, must_reach));
        if let Some(remark) = single::unread(side) {
            // They matter if they could be what is missing.
            let is_missed = !reasons.is_empty() || alignment.unmatched.iter().any(|it| it.series.key.role().is_stage());
            if is_missed || side.chunks().is_empty() { &mut reasons } else { &mut *warnings }.push(remark);
        }
    }
    reasons
}

fn unseen_layers(alignment: &Alignment<'_>, all: &[Assessment<'_>], warnings: &mut Vec<Remark>) -> Option<Remark> {
    let compared = all.iter().filter(|found| found.has_rows() || found.pair.is_activation() && found.was_compared());
    if compared.clone().next().is_none() {
        let text = format!("nothing was compared: the runs have no tensor in common at the same position ({ADVICE})");
        return Some(Code::NothingCompared.with(text));
    }
    let last_of = |side: &Side<'_>| {
        side.series.keys().filter(|key| key.kind.has_chunk() && key.chunk < MAX_LAYERS).map(|key| key.chunk).max()
    };
    let lasts = [alignment.run, alignment.reference].map(last_of);
    let seen = compared.clone().filter_map(|found| Some(found.pair.layers?.1)).max();
    let logits = compared.clone().find(|found| found.pair.role == Role::Logits);
    let Some(last) = lasts.into_iter().max().flatten().filter(|last| seen < Some(*last)) else {
        return match logits {
            Some(logits) if seen.is_none() => too_far(alignment, logits, "the layers", CLOSE_LOGITS),
            None if seen.is_none() && compared.clone().any(|found| found.pair.is_activation()) => {
                Some(Code::NoLayerCompared.with("only the embeddings were compared, as neither run has a layer"))
            }
            // Caches and the like show a layer only through the next, so a fault needs quiet to stand out.
            _ => (compared.filter(|found| found.pair.is_blind && found.pair.is_activation()))
                .find_map(|found| too_far(alignment, found, "the layers' outputs", COARSEST_NOISE)),
        };
    };
    let unseen = seen.map_or("the layers".into(), |seen| format!("the layers after {seen}, up to {last},"));
    match (seen, logits) {
        (None, _) if logits.is_none() || lasts.iter().all(Option::is_some) => {
            Some(Code::NoLayerCompared.with(format!("no layer was compared ({ADVICE})")))
        }
        (_, Some(logits)) => too_far(alignment, logits, &unseen, CLOSE_LOGITS),
        _ => {
            let remark = Code::UnseenLayers.with(format!("{unseen} were not compared"));
            let shorter = if lasts[0] < lasts[1] { alignment.run } else { alignment.reference };
            // A run that went on without them, to a clean end, left them out by choice.
            let went_on = shorter.timeline.spans.len() > 1 || alignment.sides().all(|it| it.timeline.spans.len() == 1);
            if lasts[0] == lasts[1] || !single::is_complete(shorter) || !went_on {
                return Some(remark);
            }
            warnings.push(remark);
            None
        }
    }
}

/// A baseline or a tolerance says how far is too far, and its own signs apply.
fn too_far(alignment: &Alignment<'_>, found: &Assessment<'_>, unseen: &str, limit: f32) -> Option<Remark> {
    let error = median(found.choices.iter().map(|choice| choice.error)).or(found.error(View::Run))?;
    (error > limit && alignment.tolerance.is_none() && found.error(View::Noise).is_none()).then(|| {
        Code::UnseenLayers.with(format!(
            "{unseen} were not compared, and {} is off by {}, which noise or a fault in them could each cause; dump \
             every layer's `output`, or give a --baseline",
            found.pair.place(None),
            percent(error)
        ))
    })
}
