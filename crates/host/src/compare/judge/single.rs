//! What is wrong with one run, whatever it is set beside.

use llmdump::{Cause, Kind};

use crate::compare::align::{Role, Series, Side, Span, TOKENS};
use crate::run::{Ending, GIVEN_UP};
use crate::verdict::{Code, Remark};

pub fn torn(side: &Side<'_>) -> Option<Remark> {
    let first = side.run.catalog().problems.listed.first()?;
    Some(Code::Damaged.with(format!("the {} is torn or damaged: {}: {}", side.label, first.place, first.what)))
}

pub fn unread(side: &Side<'_>) -> Option<Remark> {
    let unread = &side.run.catalog().unread;
    (unread.count > 0)
        .then(|| Code::UnreadFiles.with(format!("the {} has files that were not read: {unread}", side.label)))
}

/// Steps whose tokens the run does not show, though it shows others'. Their first layer can be held against nothing.
pub fn unknown_tokens(side: &Side<'_>) -> Option<Remark> {
    let label = side.label;
    if let Some(step) = side.run.followed(side.sequence).unfed.first().filter(|_| side.has_drafts()) {
        return Some(Code::UnknownTokens.with(format!(
            "from step {step} on, the {label} accepts several tokens a step, as with a draft model or Medusa heads. \
             The drafts' tokens are in no dump, so only its prompt was checked"
        )));
    }
    let has = |role, step| side.series.values().any(|it| it.key.role() == role && !it.of_step(step).is_empty());
    let is_unknown = |(step, span): &(&u64, &Span)| {
        span.fed.is_none() && span.count > 0 && has(Role::Layer, **step) && !has(Role::Embeddings, **step)
    };
    let (step, _) = side.timeline.spans.iter().find(is_unknown).filter(|_| !side.timeline.tokens.is_empty())?;
    Some(Code::UnknownTokens.with(format!(
        "the {label} does not show which token step {step} took; dump its `{TOKENS}`, or the `sampled_token` of the \
         step before"
    )))
}

pub fn is_complete(side: &Side<'_>) -> bool {
    side.run.catalog().ending == Ending::Clean && !has_lost_dumps(side)
}

/// A tree also counts the files that a later prompt replaced. Steps that were given up leave the others whole.
fn has_lost_dumps(side: &Side<'_>) -> bool {
    let is_loss = |cause: &str| cause != Cause::Replaced.name() && cause != GIVEN_UP;
    side.run.catalog().drops.iter().any(|(cause, count)| *count > 0 && is_loss(cause))
}

/// Each activation's last step, how deep in the model it is, and its path.
fn last_dumps(side: &Side<'_>) -> Vec<(u64, u64, String)> {
    let last = |series: &Series<'_>| {
        let depth = match series.key.kind {
            Kind::Response => u64::MAX,
            kind => series.key.chunk.saturating_add(kind.has_chunk().into()),
        };
        series.pieces.last().map(|piece| (piece.dump.step, depth, side.run.address(piece.dump)))
    };
    side.series.values().filter(|it| it.key.role().is_stage() || it.key.kind.has_chunk()).filter_map(last).collect()
}

/// The position after the last that has an activation.
pub fn end(side: &Side<'_>) -> Option<u64> {
    Some(side.timeline.span(last_dumps(side).iter().max()?.0).end())
}

/// Whether its last step is less deep than an earlier one. `must_reach` is for fixed limits: the position that a run
/// which may have died has to get to, with its logits.
pub fn stops_early(side: &Side<'_>, must_reach: Option<u64>) -> Option<Remark> {
    let dumps = last_dumps(side);
    let (step, depth, path) = dumps.iter().max()?;
    let mut deeper = dumps.iter().map(|(_, other, _)| *other).filter(|other| other > depth);
    // The pieces of a prompt need no logits.
    let is_cut = deeper.clone().any(|other| other < u64::MAX);
    let has_stopped = match must_reach {
        // A budget ends a run anywhere, and its whole steps still count.
        None => is_cut && !has_lost_dumps(side),
        Some(position) => is_cut || !is_complete(side) && (deeper.next().is_some() || end(side) < Some(position)),
    };
    let text = format!("the {} stops early, in step {step}: its last tensor is {path}", side.label);
    has_stopped.then(|| Code::StopsEarly.with(text))
}
