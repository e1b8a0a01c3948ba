//! What was compared, how closely, and what was not.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::compare::align::{Alignment, Role, Track};
use crate::compare::math::median;
use crate::compare::measure::{Totals, Typical, View, Whole};
use crate::compare::signs::Assessment;
use crate::verdict::{Code, Compared, Distance, Logits, NoiseFloor, Pairs, Remark, Stage, Unmatched};
use crate::words::counted;

/// No fault that a layer hides is larger than the error that it shows.
pub fn floor(found: &Assessment<'_>) -> f32 {
    let [run, direct] = [View::Run, View::Direct].map(|view| found.typical(view));
    // A fault in the last few tokens leaves the median of all as it was.
    let error = |it: &Typical| {
        Some(it.last_update_error).filter(|last| *last > 2.0 * it.update_error).unwrap_or(it.update_error)
    };
    error(run).min(if direct.count > 0 { error(direct) } else { f32::NAN }).min(found.smallest_fault)
}

pub fn noise_floor(all: &[Assessment<'_>]) -> Option<NoiseFloor> {
    let layers = all.iter().filter(|found| found.pair.role == Role::Layer && found.has_rows());
    let floors = layers.map(|found| (found.pair.run.chunk(), floor(found)));
    let (worst_chunk, worst) = floors.clone().max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(NoiseFloor { typical: median(floors.map(|floor| floor.1))?, worst, worst_chunk })
}

/// A reference is given the run's own tokens, so only fixed limits between two whole runs check those.
pub fn unchecked(alignment: &Alignment<'_>, all: &[Assessment<'_>], faulty: Option<Stage>) -> Vec<Stage> {
    let has_tokens = alignment.tolerance.is_some() && alignment.sides().all(|side| !side.timeline.tokens.is_empty());
    let is_checked = |stage: Stage| {
        let mut compared = all.iter().filter(|found| found.was_compared() && found.pair.is_activation());
        match stage {
            Stage::Tokens => has_tokens,
            Stage::Sampler => has_tokens && alignment.sides().all(|side| side.timeline.spans.len() > 1),
            _ => compared.any(|found| found.pair.run.stage() == stage),
        }
    };
    Stage::ALL.into_iter().filter(|stage| !is_checked(*stage) && Some(*stage) != faulty).collect()
}

pub fn logits(all: &[Assessment<'_>]) -> Option<Logits> {
    let choices = &all.iter().find(|found| !found.choices.is_empty())?.choices;
    let (divergences, count) = (choices.iter().map(|choice| f64::from(choice.kl)), choices.len() as f64);
    Some(Logits {
        top1_agreement: choices.iter().filter(|choice| choice.has_same_top).count() as f64 / count,
        kl_mean: divergences.clone().sum::<f64>() / count,
        kl_max: divergences.fold(0.0, f64::max),
    })
}

pub fn compared(all: &[Assessment<'_>]) -> Compared {
    let mut compared = Compared::default();
    for found in all {
        let counts = found.totals.iter().map(|totals| totals.tokens).chain(found.wholes.iter().map(|it| it.tokens));
        let counts = counts.map(|count| count as usize);
        // Each dump of a cache repeats the tokens before it.
        let tokens = if found.pair.role == Role::Cache { counts.max().unwrap_or(0) } else { counts.sum() };
        compared.dump_count += found.totals.len() + found.wholes.len();
        compared.layer_count += usize::from(found.pair.role == Role::Layer && tokens > 0);
        compared.token_count = compared.token_count.max(tokens);
    }
    compared
}

/// Entries that differ only in their chunk are merged.
pub fn unmatched<'a>(alignment: &Alignment<'a>, all: &[Assessment<'a>]) -> Vec<Unmatched> {
    let mut merged: BTreeMap<_, Vec<u64>> = BTreeMap::new();
    let mut add = |track: &Track<'a>, reason: Option<Remark>| {
        if let Some(reason) = reason {
            let key = (Reverse(track.side.label), reason, track.series.first.kind.name(), track.name());
            merged.entry(key).or_default().extend(track.chunk());
        }
    };
    for track in &alignment.unmatched {
        add(track, Some(Code::NoCounterpart.with(format!("only in the {}", track.side.label))));
    }
    let missing = |rows: u64, side: &str| {
        let text = format!("{} with no counterpart in the {side}", counted(rows as usize, "row"));
        (rows > 0).then_some(Code::MissingRows.with(text))
    };
    for found in all {
        add(&found.pair.run, found.misfit.as_ref().map(|text| Code::ShapeMismatch.with(text)));
        add(&found.pair.run, missing(found.missing_rows, "reference"));
        add(&found.pair.reference, missing(found.unused_rows, "run").filter(|_| found.misfit.is_none()));
    }
    let entries = merged.into_iter().map(|((side, reason, kind, name), chunks)| Unmatched {
        side: side.0.into(),
        kind: kind.into(),
        name: name.into(),
        chunks,
        reason,
    });
    entries.collect()
}

pub fn pairs(all: &[Assessment<'_>]) -> Pairs {
    let mut pairs = Pairs::default();
    for found in all {
        let rows = found.totals.iter().map(|totals| (totals.step, of_rows(totals)));
        for (step, distance) in rows.chain(found.wholes.iter().map(|whole| (whole.step, of_whole(whole)))) {
            pairs.add(found.pair.run.side.run, found.pair.run.dump_at(step), distance);
        }
    }
    pairs
}

fn of_whole(whole: &Whole) -> Distance {
    Distance {
        token_count: whole.tokens,
        identical: whole.is_identical,
        cosine: f64::NAN,
        sqnr_db: f64::NAN,
        max_error: f32::NAN,
    }
}

fn of_rows(totals: &Totals) -> Distance {
    let (ours, right) = (totals.run_energy.sqrt(), totals.reference_energy.sqrt());
    // By the law of cosines, which keeps its digits when the two are close.
    let cosine = (1.0 - (totals.error_energy - (ours - right).powi(2)) / (2.0 * ours * right)).clamp(-1.0, 1.0);
    Distance {
        token_count: totals.tokens,
        identical: !totals.differs,
        cosine: match totals.differs {
            false => 1.0,
            true if ours * right > 0.0 => cosine,
            true => f64::NAN,
        },
        sqnr_db: 10.0 * (totals.reference_energy / totals.error_energy).log10(),
        max_error: if totals.error_energy.is_finite() { totals.largest_error } else { f32::NAN },
    }
}
