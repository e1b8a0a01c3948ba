//! Reasons not to call two runs a match.

use llmdump::Kind;

use super::align::{Alignment, Pair, Role};
use super::assess::Assessment;
use super::limits::{COARSEST_NOISE, FLOOR, MARGIN};
use super::remark::{Code, Remark};
use super::report::{Fork, percent, place};
use super::side::Side;
use super::tolerance::Tolerance;
use super::whole::Whole;
use super::{Sides, evidence, judge::Judge};

pub fn fork(sides: &Sides<'_>, position: u64) -> Option<Fork> {
    let (run, reference) = (&sides.run.timeline, &sides.reference.timeline);
    let step = run.step_at(position);
    Some(Fork {
        position,
        step: step.map(|(step, _)| step).or(run.spans.keys().next().copied())?,
        run_token_id: *run.tokens.get(&position)?,
        reference_token_id: *reference.tokens.get(&position)?,
        in_prompt: step.is_none_or(|(_, span)| span.start == 0 || span.count > 1),
    })
}

pub fn is_activation(pair: &Pair<'_>) -> bool {
    pair.role.is_stage() || pair.tracks.run.series.key.kind.has_chunk()
}

fn was_compared(assessment: &Assessment) -> bool {
    assessment.has_rows() || !assessment.wholes.is_empty()
}

/// Why the absence of a fault does not make a match.
pub fn reasons(
    sides: &Sides<'_>,
    judge: &Judge<'_, '_>,
    fork: Option<&Fork>,
    tolerance: Option<Tolerance>,
) -> Vec<Remark> {
    let mut reasons = Vec::new();
    if let Some(fork) = fork.filter(|fork| fork.in_prompt) {
        let text = format!("the runs had different prompts, from position {} on", fork.position);
        reasons.push(Code::DifferentPrompts.with(text));
    }
    for side in [sides.run, sides.reference] {
        let problems = &side.run.catalog().problems;
        reasons.extend(side.series.is_empty().then(|| Code::Empty.with(format!("the {} is empty", side.label))));
        let torn = problems.listed.first();
        reasons.extend(torn.map(|first| {
            Code::Damaged.with(format!("the {} is torn or damaged: {}: {}", side.label, first.place, first.what))
        }));
    }
    let mut first = |reason: &dyn Fn(&Pair<'_>, &Assessment) -> Option<Remark>| {
        reasons.extend(judge.all().find_map(|(pair, assessment)| reason(pair, assessment)));
    };
    first(&|_, found| {
        Some(Code::Damaged.with(format!("a dump is torn or damaged: {}", found.omissions.damage.as_ref()?)))
    });
    first(&|pair, found| {
        let misfit = found.omissions.misfit.as_ref().filter(|_| pair.role != Role::Inner || tolerance.is_some())?;
        Some(Code::ShapeMismatch.with(format!("{}: {misfit}", place(pair, None))))
    });
    first(&|pair, found| {
        let whole = found.wholes.iter().find(|whole| whole.reference_has_nan).map(|whole| whole.step);
        let place = place(pair, Some(found.omissions.reference_nan.or(whole)?));
        Some(Code::ReferenceNan.with(format!("the reference itself holds NaN, first in {place}")))
    });
    first(&|pair, found| unjudged_whole(sides, pair, found, tolerance));
    if tolerance.is_none() {
        first(&too_noisy);
    }

    let compared = judge.all().any(|(pair, found)| found.has_rows() || is_activation(pair) && was_compared(found));
    let has_chunks = |side: &Side<'_>| side.series.keys().any(|key| key.kind.has_chunk());
    let compared_chunks = judge.all().any(|(pair, found)| pair.layers.is_some() && was_compared(found));
    let advice = "see what went unmatched; --map renames tensors, and --describe gives raw files a type";
    if !compared {
        let text = format!("nothing was compared: the runs have no tensor in common at the same position ({advice})");
        reasons.push(Code::NothingCompared.with(text));
    } else if has_chunks(sides.run) && has_chunks(sides.reference) && !compared_chunks {
        reasons.push(Code::NoLayerCompared.with(format!("no layer was compared ({advice})")));
    }
    reasons
}

fn unjudged_whole(
    sides: &Sides<'_>,
    pair: &Pair<'_>,
    found: &Assessment,
    tolerance: Option<Tolerance>,
) -> Option<Remark> {
    let is_close = |whole: &Whole| tolerance.is_none() && whole.statistics.is_some() && whole.least_error() < FLOOR;
    let whole = found.wholes.iter().find(|whole| !whole.is_identical && !is_close(whole))?;
    let place = place(pair, Some(whole.step));
    let key = pair.tracks.run.series.key;
    if key.kind == Kind::Prompt {
        let lacks_tokens = sides.run.timeline.tokens.is_empty() || sides.reference.timeline.tokens.is_empty();
        (lacks_tokens && key.name.contains("prompt"))
            .then(|| Code::DifferentPrompts.with(format!("the runs had different prompts: {place} differs")))
    } else if whole.statistics.is_some() {
        let error = percent(whole.least_error());
        let advice = "summaries cannot tell that from noise, so dump the full data";
        let text = format!("the hashes first differ in {place}, and its statistics by {error}; {advice}");
        Some(Code::SummariesDiffer.with(text))
    } else {
        let text = format!("the bytes first differ in {place}; give their type with --describe, or use --exact");
        is_activation(pair).then_some(Code::BytesDiffer.with(text))
    }
}

/// Copies of one token share their noise, so their median is no steadier than one token, which needs the squared margin.
pub fn repeated_token(sides: &Sides<'_>, alignment: &Alignment<'_>, judge: &Judge<'_, '_>) -> Option<Remark> {
    let first = judge.alarms().next().filter(|_| sides.run.timeline.is_repetitive(alignment.end))?;
    let pair = &judge.pairs[first.pair];
    judge.alarms().all(|fault| fault.finding.score() <= MARGIN).then(|| {
        Code::RepeatedToken.with(format!(
            "in {}, {}, but noise can do that where the same tokens repeat; try a prompt of ordinary text",
            place(pair, None),
            evidence::describe(pair, &first.finding)
        ))
    })
}

/// An error that crept up to this size is no match, even though no one layer is to blame.
fn too_noisy(pair: &Pair<'_>, found: &Assessment) -> Option<Remark> {
    let peers = &found.peers;
    let error = if pair.is_early { peers.run.update_error } else { peers.run.relative_error };
    let is_noisy = found.is_lost() || pair.is_early && error > MARGIN * COARSEST_NOISE.max(peers.noise.update_error);
    let is_layer = matches!(pair.role, Role::Embeddings | Role::Layer);
    (is_layer && is_noisy).then(|| {
        let advice = if peers.noise.count == 0 { "; a --baseline would show how much is normal" } else { "" };
        Code::TooNoisy.with(format!(
            "the error reaches {} in {}, more than 4-bit weights explain, but no layer stands out{advice}",
            percent(error),
            place(pair, None)
        ))
    })
}
