//! Reasons not to call two runs a match, and things that the reader should know either way.

use llmdump::Kind;

use super::align::{Alignment, Pair, Role};
use super::assess::Assessment;
use super::limits::{COARSEST_NOISE, FLOOR, HINT, MARGIN};
use super::mapping::Mapping;
use super::report::{Fork, percent, place};
use super::side::{Side, TOKENS};
use super::tolerance::Tolerance;
use super::whole::Whole;
use super::{Sides, judge::Judge};
use crate::run::Ending;
use crate::terminal::counted;

pub fn fork(sides: &Sides<'_>, position: u64) -> Option<Fork> {
    let (run, reference) = (&sides.run.timeline, &sides.reference.timeline);
    let step = run.step_at(position);
    Some(Fork {
        position,
        step: step.map(|(step, _)| step).or(run.spans.keys().next().copied())?,
        run_token: *run.tokens.get(&position)?,
        reference_token: *reference.tokens.get(&position)?,
        in_prompt: step.is_none_or(|(_, span)| span.start == 0 || span.count > 1),
    })
}

fn is_activation(pair: &Pair<'_>) -> bool {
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
) -> Vec<String> {
    let mut reasons = Vec::new();
    if let Some(fork) = fork.filter(|fork| fork.in_prompt) {
        reasons.push(format!("the runs had different prompts, from position {} on", fork.position));
    }
    for side in [sides.run, sides.reference] {
        let problems = &side.run.catalog().problems;
        reasons.extend(side.series.is_empty().then(|| format!("the {} is empty", side.label)));
        let torn = problems.listed.first();
        reasons.extend(
            torn.map(|first| format!("the {} is torn or damaged: {}: {}", side.label, first.place, first.what)),
        );
    }
    let all = || judge.pairs.iter().zip(&judge.assessments);
    let mut first = |reason: &dyn Fn(&Pair<'_>, &Assessment) -> Option<String>| {
        reasons.extend(all().find_map(|(pair, assessment)| reason(pair, assessment)));
    };
    first(&|_, found| found.omissions.damage.as_ref().map(|damage| format!("a dump is torn or damaged: {damage}")));
    first(&|pair, found| {
        let misfit = found.omissions.misfit.as_ref().filter(|_| pair.role != Role::Inner || tolerance.is_some())?;
        Some(format!("{}: {misfit}", place(pair, None)))
    });
    first(&|pair, found| {
        let whole = found.wholes.iter().find(|whole| whole.reference_has_nan).map(|whole| whole.step);
        Some(format!(
            "the reference itself holds NaN, first in {}",
            place(pair, Some(found.omissions.reference_nan.or(whole)?))
        ))
    });
    first(&|pair, found| unjudged_whole(sides, pair, found, tolerance));
    if tolerance.is_none() {
        first(&too_noisy);
    }

    let compared = all().any(|(pair, found)| found.has_rows() || is_activation(pair) && was_compared(found));
    let has_chunks = |side: &Side<'_>| side.series.keys().any(|key| key.kind.has_chunk());
    let compared_chunks = all().any(|(pair, found)| pair.layers.is_some() && was_compared(found));
    let advice = "see what went unmatched; --map renames tensors, and --describe gives raw files a type";
    if !compared {
        reasons
            .push(format!("nothing was compared: the runs have no tensor in common at the same position ({advice})"));
    } else if has_chunks(sides.run) && has_chunks(sides.reference) && !compared_chunks {
        reasons.push(format!("no layer was compared ({advice})"));
    }
    reasons
}

fn unjudged_whole(
    sides: &Sides<'_>,
    pair: &Pair<'_>,
    found: &Assessment,
    tolerance: Option<Tolerance>,
) -> Option<String> {
    let is_close = |whole: &Whole| tolerance.is_none() && whole.statistics.is_some() && whole.least_error() < FLOOR;
    let whole = found.wholes.iter().find(|whole| !whole.is_identical && !is_close(whole))?;
    let place = place(pair, Some(whole.step));
    let key = pair.tracks.run.series.key;
    if key.kind == Kind::Prompt {
        let lacks_tokens = sides.run.timeline.tokens.is_empty() || sides.reference.timeline.tokens.is_empty();
        (lacks_tokens && key.name.contains("prompt"))
            .then(|| format!("the runs had different prompts: {place} differs"))
    } else if whole.statistics.is_some() {
        let error = percent(whole.least_error());
        Some(format!(
            "the hashes first differ in {place}, and its statistics by {error}; summaries cannot tell that from noise, so dump the full data"
        ))
    } else {
        is_activation(pair)
            .then(|| format!("the bytes first differ in {place}; give their type with --describe, or use --exact"))
    }
}

/// An error that crept up to this size is no match, even though no one layer is to blame.
fn too_noisy(pair: &Pair<'_>, found: &Assessment) -> Option<String> {
    let peers = &found.peers;
    let error = if pair.is_early { peers.run.update_error } else { peers.run.relative_error };
    let is_noisy = found.is_lost() || pair.is_early && error > MARGIN * COARSEST_NOISE.max(peers.noise.update_error);
    let is_layer = matches!(pair.role, Role::Embeddings | Role::Layer);
    (is_layer && is_noisy).then(|| {
        let advice = if peers.noise.count == 0 { "; a --baseline would show how much is normal" } else { "" };
        format!(
            "the error reaches {} in {}, more than 4-bit weights explain, but no layer stands out{advice}",
            percent(error),
            place(pair, None)
        )
    })
}

pub fn warnings(sides: &Sides<'_>, alignment: &Alignment<'_>, judge: &Judge<'_, '_>, mapping: &Mapping) -> Vec<String> {
    let mut warnings: Vec<String> = different_models(sides.run, sides.reference).into_iter().collect();
    for side in [sides.run, sides.reference].into_iter().chain(sides.baseline) {
        let (label, catalog) = (side.label, side.run.catalog());
        if catalog.ending == Ending::Unclosed {
            let last = side.run.dumps().last().map(|dump| format!("; its last dump is {}", side.run.address(dump)));
            warnings.push(format!("the {label} did not end cleanly{}", last.unwrap_or_default()));
        }
        let drops = catalog.drops.iter().filter(|(_, count)| **count > 0);
        warnings.extend(
            drops.map(|(cause, count)| format!("the {label} dropped {} ({cause})", counted(*count as usize, "dump"))),
        );
        if side.timeline.tokens.is_empty() && !side.series.is_empty() {
            warnings.push(format!("the {label} has no readable `{TOKENS}`, so other tokens would look like a fault"));
        }
    }
    let named = mapping
        .run_names()
        .map(|name| (sides.run, name))
        .chain(mapping.reference_names().map(|name| (sides.reference, name)));
    let unknown = named.filter(|(side, name)| side.run.catalog().name_id(name).is_none());
    warnings.extend(
        unknown.map(|(side, name)| format!("the mapping names `{name}`, which the {} does not have", side.label)),
    );

    let all = || judge.pairs.iter().zip(&judge.assessments);
    let rows = |count: fn(&Assessment) -> usize| {
        all().filter(|(pair, _)| pair.role.is_stage()).map(|(_, found)| count(found)).sum::<usize>()
    };
    let (compared, with_baseline) = (rows(|found| found.peers.run.count), rows(|found| found.peers.noise.count));
    if sides.baseline.is_some() && with_baseline < compared {
        let fork = (alignment.baseline_end < alignment.end)
            .then(|| format!(": its tokens differ from position {} on", alignment.baseline_end));
        warnings.push(format!("the baseline covers {with_baseline} of {compared} rows{}", fork.unwrap_or_default()));
    }
    let mut layers = all().filter(|(pair, _)| pair.role == Role::Layer).map(|(_, found)| &found.peers).peekable();
    if layers.peek().is_some()
        && layers
            .all(|peers| peers.noise.count > 0 && peers.run.update_error > HINT * peers.noise.update_error.max(FLOOR))
    {
        warnings.push(
            "every layer is noisier than in the baseline, as it would also be if the baseline had a higher precision"
                .into(),
        );
    }
    if all().any(|(_, found)| found.wholes.iter().any(|whole| whole.statistics.is_some() && !whole.is_identical)) {
        warnings
            .push("some dumps are summaries, whose statistics miss any fault that keeps the mean and the size".into());
    }
    // A fork already says that the responses differ.
    let is_news = |kind: Kind| kind == Kind::Inputs || kind == Kind::Response && alignment.end == u64::MAX;
    for (pair, found) in all().filter(|(pair, _)| !is_activation(pair) && is_news(pair.tracks.run.series.key.kind)) {
        let differing =
            found.wholes.iter().find(|whole| !whole.is_identical && whole.is_same_type && whole.statistics.is_none());
        warnings.extend(differing.map(|whole| format!("{} differs", place(pair, Some(whole.step)))));
    }
    warnings
}

fn different_models(run: &Side<'_>, reference: &Side<'_>) -> Option<String> {
    let differing = |key: &str| run.run.fact(key).zip(reference.run.fact(key)).filter(|(ours, theirs)| ours != theirs);
    for key in ["model.layers", "model.heads", "model.kv_heads", "model.head_dim"] {
        if let Some((ours, theirs)) = differing(key) {
            return Some(format!("the models differ: `{key}` is {ours} in the run and {theirs} in the reference"));
        }
    }
    differing("model.fingerprint").map(|(ours, theirs)| {
        format!("the model files differ (fingerprints {ours} and {theirs}), as they do when one was converted or quantized from the other; check that both come from the same model")
    })
}
