//! Reasons not to call two runs a match.

use llmdump::Kind;

use crate::compare::align::{Alignment, Role, Side};
use crate::compare::limits::{COARSEST_NOISE, FLOOR};
use crate::compare::measure::{View, Whole};
use crate::compare::signs::{Assessment, Finding, Strength};
use crate::verdict::{Code, Fork, Remark};
use crate::words::percent;

pub fn fork(alignment: &Alignment<'_>) -> Option<Fork> {
    let (run, reference, position) = (&alignment.run.timeline, &alignment.reference.timeline, alignment.end);
    let step = run.step_at(position);
    Some(Fork {
        position,
        step: step.map(|(step, _)| step).or(run.spans.keys().next().copied())?,
        run_token_id: *run.tokens.get(&position)?,
        reference_token_id: *reference.tokens.get(&position)?,
        in_prompt: step.is_none_or(|(_, span)| span.start == 0 || span.count > 1),
    })
}

/// Why the absence of a fault does not make a match.
pub fn reasons(alignment: &Alignment<'_>, all: &[Assessment<'_>]) -> Vec<Remark> {
    let mut reasons = Vec::new();
    if let Some(fork) = fork(alignment).filter(|fork| fork.in_prompt) {
        let text = format!("the runs had different prompts, from position {} on", fork.position);
        reasons.push(Code::DifferentPrompts.with(text));
    }
    for side in [alignment.run, alignment.reference] {
        let problems = &side.run.catalog().problems;
        reasons.extend(side.series.is_empty().then(|| Code::Empty.with(format!("the {} is empty", side.label))));
        let torn = problems.listed.first();
        reasons.extend(torn.map(|first| {
            Code::Damaged.with(format!("the {} is torn or damaged: {}: {}", side.label, first.place, first.what))
        }));
    }
    let mut first = |reason: &dyn Fn(&Assessment<'_>) -> Option<Remark>| {
        reasons.extend(all.iter().find_map(reason));
    };
    first(&|found| Some(Code::Damaged.with(format!("a dump is torn or damaged: {}", found.damage.as_ref()?))));
    first(&|found| {
        let misfit =
            found.misfit.as_ref().filter(|_| found.pair.role != Role::Inner || alignment.tolerance.is_some())?;
        Some(Code::ShapeMismatch.with(format!("{}: {misfit}", found.pair.place(None))))
    });
    first(&|found| {
        let whole = found.wholes.iter().find(|whole| whole.reference_has_nan).map(|whole| whole.step);
        let place = found.pair.place(Some(found.reference_nan.or(whole)?));
        Some(Code::ReferenceNan.with(format!("the reference itself holds NaN, first in {place}")))
    });
    first(&|found| unjudged_whole(alignment, found));
    if alignment.tolerance.is_none() {
        first(&too_noisy);
    }

    let compared = all.iter().any(|found| found.has_rows() || found.pair.is_activation() && found.was_compared());
    let has_chunks = |side: &Side<'_>| side.series.keys().any(|key| key.kind.has_chunk());
    let compared_chunks = all.iter().any(|found| found.pair.layers.is_some() && found.was_compared());
    let advice = "see what went unmatched; --map renames tensors, and --describe gives raw files a type";
    if !compared {
        let text = format!("nothing was compared: the runs have no tensor in common at the same position ({advice})");
        reasons.push(Code::NothingCompared.with(text));
    } else if has_chunks(alignment.run) && has_chunks(alignment.reference) && !compared_chunks {
        reasons.push(Code::NoLayerCompared.with(format!("no layer was compared ({advice})")));
    }
    reasons
}

fn unjudged_whole(alignment: &Alignment<'_>, found: &Assessment<'_>) -> Option<Remark> {
    let pair = found.pair;
    let is_close =
        |whole: &Whole| alignment.tolerance.is_none() && whole.statistics.is_some() && whole.least_error() < FLOOR;
    let whole = found.wholes.iter().find(|whole| !whole.is_identical && !is_close(whole))?;
    let place = pair.place(Some(whole.step));
    let key = pair.run.series.key;
    if key.kind == Kind::Prompt {
        let lacks_tokens = alignment.run.timeline.tokens.is_empty() || alignment.reference.timeline.tokens.is_empty();
        (lacks_tokens && key.name.contains("prompt"))
            .then(|| Code::DifferentPrompts.with(format!("the runs had different prompts: {place} differs")))
    } else if whole.statistics.is_some() {
        let error = percent(whole.least_error());
        let advice = "summaries cannot tell that from noise, so dump the full data";
        let text = format!("the hashes first differ in {place}, and its statistics by {error}; {advice}");
        Some(Code::SummariesDiffer.with(text))
    } else {
        let text = format!("the bytes first differ in {place}; give their type with --describe, or use --exact");
        pair.is_activation().then_some(Code::BytesDiffer.with(text))
    }
}

/// Copies of one token share their noise, so their median is no steadier than one token, which needs the squared margin.
pub fn repeated_token(alignment: &Alignment<'_>, alarms: &[Finding]) -> Option<Remark> {
    let first = alarms.first().filter(|_| alignment.run.timeline.is_repetitive(alignment.end))?;
    let pair = &alignment.pairs[first.pair];
    alarms.iter().all(|alarm| alarm.strength() < Strength::Clear).then(|| {
        Code::RepeatedToken.with(format!(
            "in {}, {}, but noise can do that where the same tokens repeat; try a prompt of ordinary text",
            pair.place(None),
            first.evidence(pair)
        ))
    })
}

/// An error that crept up to this size is no match, even though no one layer is to blame.
fn too_noisy(found: &Assessment<'_>) -> Option<Remark> {
    let (pair, run, noise) = (found.pair, found.typical(View::Run), found.typical(View::Noise));
    let error = if pair.is_early { run.update_error } else { run.relative_error };
    let is_noisy = found.is_lost() || pair.is_early && error > 2.0 * COARSEST_NOISE.max(noise.update_error);
    let is_layer = matches!(pair.role, Role::Embeddings | Role::Layer);
    (is_layer && is_noisy).then(|| {
        let advice = if noise.count == 0 { "; a --baseline would show how much is normal" } else { "" };
        Code::TooNoisy.with(format!(
            "the error reaches {} in {}, more than 4-bit weights explain, but no layer stands out{advice}",
            percent(error),
            pair.place(None)
        ))
    })
}
