//! Reasons not to call two runs a match.

use llmdump::Kind;

use super::single;
use crate::compare::align::{Alignment, Role, Side, Span};
use crate::compare::limits::{COARSEST_NOISE, FEW_TOKENS, FLOOR};
use crate::compare::measure::{Flaw, View, Whole};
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
    let mut reasons = alignment.doubts.clone();
    if let Some(fork) = fork(alignment).filter(|fork| fork.in_prompt) {
        let text = format!("the runs had different prompts, from position {} on", fork.position);
        reasons.push(Code::DifferentPrompts.with(text));
    }
    for side in [alignment.run, alignment.reference] {
        reasons.extend(side.series.is_empty().then(|| Code::Empty.with(format!("the {} is empty", side.label))));
        reasons.extend(single::torn(side));
    }
    // A reference that has those steps too has the same doubt, and their values are compared all the same.
    let reaches = |side: &Side<'_>| side.timeline.spans.values().map(Span::end).max();
    if alignment.run.has_drafts() && !alignment.reference.has_drafts()
        || reaches(alignment.reference) < reaches(alignment.run)
    {
        reasons.extend(single::unknown_tokens(alignment.run));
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
        let (step, flaw) = found.reference_flaw?;
        let code = if flaw == Flaw::Nan { Code::ReferenceNan } else { Code::ReferenceBroken };
        Some(code.with(format!(
            "the reference itself holds {}, first in {}",
            flaw.words(),
            found.pair.place(Some(step))
        )))
    });
    first(&|found| unjudged_whole(alignment, found));
    if alignment.tolerance.is_none() {
        first(&too_noisy);
    }
    let mut energies = all.iter().filter(|found| found.pair.is_activation()).flat_map(|found| &found.totals).peekable();
    if all.iter().all(|found| found.reference_flaw.is_none())
        && energies.peek().is_some()
        && energies.all(|totals| totals.reference_energy == 0.0)
    {
        reasons.push(Code::ReferenceBroken.with("the reference itself holds nothing but zeros or infinity"));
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

/// Why `alarms` prove nothing, where a few tokens have to stand for all. Copies of one token share their noise, and the
/// first token of any text is unlike the rest.
pub fn few_tokens(alignment: &Alignment<'_>, alarms: &[Finding]) -> Option<Remark> {
    let (timeline, first) = (&alignment.run.timeline, alarms.first()?);
    let are_few = (1..FEW_TOKENS).contains(&timeline.tokens.range(..alignment.end).count());
    let has_other_prompt = are_few && fork(alignment).is_some_and(|fork| fork.in_prompt);
    let is_proof = |alarm: &Finding| if has_other_prompt { alarm.is("non_finite") } else { alarm.is_beyond_doubt() };
    let (code, when) = match timeline.is_repetitive(alignment.end) {
        _ if alarms.iter().any(is_proof) => return None,
        true => (Code::RepeatedToken, "where the same tokens repeat; try a prompt of ordinary text"),
        false => (Code::Borderline, are_few.then_some("in so few tokens; try a longer prompt")?),
    };
    Some(code.with(format!("{}, but noise can do that {when}", seen(alignment, first))))
}

/// A finding that is over its limit, yet no proof.
pub fn borderline(alignment: &Alignment<'_>, all: &[Assessment<'_>]) -> Option<Remark> {
    let counts = |it: &&Finding| all[it.pair].pair.role.is_stage() || it.is("carried");
    let first =
        all.iter().flat_map(|found| &found.findings).filter(counts).find(|it| it.strength() >= Strength::Shown)?;
    let advice = "a --baseline or `llmdump diagnose` can tell";
    Some(Code::Borderline.with(format!("{}, which noise can just about do; {advice}", seen(alignment, first))))
}

fn seen(alignment: &Alignment<'_>, finding: &Finding) -> String {
    let pair = &alignment.pairs[finding.pair];
    format!("in {}, {}", pair.place(None), finding.evidence(pair))
}

/// An error that crept up to this size is no match, even though no one layer is to blame.
fn too_noisy(found: &Assessment<'_>) -> Option<Remark> {
    let (pair, run, noise) = (found.pair, found.typical(View::Run), found.typical(View::Noise));
    let error = if pair.is_early { run.update_error } else { run.relative_error };
    let is_noisy = found.is_lost() || pair.is_early && error > 2.0 * COARSEST_NOISE.max(noise.update_error);
    let is_layer = matches!(pair.role, Role::Embeddings | Role::Layer);
    (is_layer && is_noisy).then(|| {
        let advice = if noise.count == 0 { "; a --baseline or `llmdump diagnose` can tell" } else { "" };
        Code::TooNoisy.with(format!(
            "the error reaches {} in {}, more than 4-bit weights explain, but no layer stands out{advice}",
            percent(error),
            pair.place(None)
        ))
    })
}
