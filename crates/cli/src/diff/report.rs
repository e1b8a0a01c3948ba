//! The result, as `--json` prints it.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::align::{Pair, Role};
use super::cause::Cause;
use super::judge::Judge;
use super::measure::Totals;
use super::remark::Remark;
use super::signs::Sign;
use super::tolerance::Tolerance;
use super::whole::Whole;
use llmdump_host::run::Place;
use llmdump_host::run::{Context, Dump, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Match,
    Diverged,
    Inconclusive,
}

/// The page has no use for `pairs`.
#[derive(Serialize)]
pub struct Document<'a, 'p> {
    #[serde(flatten)]
    pub report: &'p Report<'a>,
    pub pairs: Pairs<'a, 'p>,
}

#[derive(Serialize)]
pub struct Report<'a> {
    pub verdict: Verdict,
    pub first: Option<First<'a>>,
    /// The other tensors of the same chunk that show the fault.
    pub also: Vec<First<'a>>,
    /// Why it cannot tell.
    pub reasons: Vec<Remark>,
    pub warnings: Vec<Remark>,
    /// How the runs were aligned.
    pub notes: Vec<Remark>,
    pub fork: Option<Fork>,
    pub noise_floor: Option<NoiseFloor>,
    pub tolerance: Option<Tolerance>,
    pub compared: Compared,
    pub unmatched: Vec<Unmatched<'a>>,
    /// For the page alone: the method must stay free to change.
    #[serde(skip)]
    pub tensors: Vec<TensorSummary<'a>>,
}

#[derive(Default, Serialize)]
pub struct First<'a> {
    pub path: String,
    pub sequence: u32,
    pub step: u64,
    pub chunk: Option<u64>,
    pub name: &'a str,
    pub kind: &'static str,
    /// The first and last layer in which the fault may lie.
    pub layers: Option<(u64, u64)>,
    pub positions: Vec<u64>,
    /// One for each position, where the run has it.
    pub token_ids: Vec<Option<i64>>,
    pub heads: Vec<u32>,
    pub context: Option<Context>,
    pub evidence: Vec<String>,
    pub cause: Option<Cause>,
    /// The index in `tensors`.
    #[serde(skip)]
    pub tensor: Option<usize>,
}

impl<'a> First<'a> {
    /// Names the dump, and says nothing yet of what is wrong with it.
    pub fn at(run: &'a Run, dump: &Dump) -> Self {
        Self {
            path: run.address(dump),
            sequence: dump.sequence,
            step: dump.step,
            chunk: dump.kind.has_chunk().then_some(dump.chunk),
            name: run.name(dump),
            kind: dump.kind.name(),
            context: run.describe(dump).ok().and_then(|details| details.context),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Fork {
    pub position: u64,
    pub step: u64,
    pub run_token_id: i64,
    pub reference_token_id: i64,
    pub in_prompt: bool,
}

/// The errors in a layer's update that could have gone unseen.
#[derive(Serialize)]
pub struct NoiseFloor {
    pub typical: f32,
    pub worst: f32,
    pub worst_chunk: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct Compared {
    pub dump_count: usize,
    pub layer_count: usize,
    pub token_count: usize,
}

#[derive(Serialize)]
pub struct Unmatched<'a> {
    pub side: &'static str,
    pub kind: &'static str,
    pub name: &'a str,
    pub chunks: Vec<u64>,
    pub reason: Remark,
}

/// One name of one chunk, over all steps. The errors are those of the median token.
#[derive(Serialize)]
pub struct TensorSummary<'a> {
    pub chunk: Option<u64>,
    pub name: &'a str,
    pub reference_name: &'a str,
    pub role: Role,
    pub layers: Option<(u64, u64)>,
    pub error: Option<f32>,
    pub update_error: Option<f32>,
    pub baseline_update_error: Option<f32>,
    pub distance_from_baseline: Option<f32>,
    pub smallest_fault: Option<f32>,
    /// The strongest test's figure over its limit, at most `f32::MAX`.
    pub score: f32,
    pub sign: Option<Sign>,
}

/// Every compared dump. There may be millions, so they are written as they are made.
pub struct Pairs<'a, 'p>(pub &'p Judge<'a, 'p>);

#[derive(Serialize)]
struct PairMetrics<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    token_count: u32,
    identical: bool,
    cosine: Option<f64>,
    sqnr_db: Option<f64>,
    max_error: Option<f32>,
}

impl<'a> PairMetrics<'a> {
    fn of_whole(pair: &Pair<'a>, whole: &Whole) -> Self {
        Self {
            place: pair.tracks.run.place_at(whole.step),
            token_count: whole.tokens,
            identical: whole.is_identical,
            cosine: None,
            sqnr_db: None,
            max_error: None,
        }
    }

    fn of_rows(pair: &Pair<'a>, totals: &Totals) -> Self {
        let (ours, right) = (totals.run_energy.sqrt(), totals.reference_energy.sqrt());
        let identical = !totals.differs;
        // By the law of cosines, which keeps its digits when the two are close.
        let cosine = 1.0 - (totals.error_energy - (ours - right).powi(2)) / (2.0 * ours * right);
        Self {
            identical,
            cosine: Some(if identical { 1.0 } else { cosine.clamp(-1.0, 1.0) })
                .filter(|_| identical || ours * right > 0.0),
            sqnr_db: Some(10.0 * (totals.reference_energy / totals.error_energy).log10()),
            max_error: totals.error_energy.is_finite().then_some(totals.largest_error),
            place: pair.tracks.run.place_at(totals.step),
            token_count: totals.tokens,
        }
    }
}

impl Serialize for Pairs<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.all().flat_map(|(pair, assessment)| {
            let of_rows = assessment.totals.iter().map(|totals| PairMetrics::of_rows(pair, totals));
            of_rows.chain(assessment.wholes.iter().map(|whole| PairMetrics::of_whole(pair, whole)))
        }))
    }
}

/// Merges entries that differ only in their chunk.
pub fn merge_unmatched<'a>(entries: impl Iterator<Item = Unmatched<'a>>) -> Vec<Unmatched<'a>> {
    let mut merged: BTreeMap<_, Vec<u64>> = BTreeMap::new();
    for Unmatched { side, kind, name, chunks, reason } in entries {
        merged.entry((std::cmp::Reverse(side), reason, kind, name)).or_default().extend(chunks);
    }
    merged
        .into_iter()
        .map(|((side, reason, kind, name), chunks)| Unmatched { side: side.0, kind, name, chunks, reason })
        .collect()
}

/// ``step 0, chunk 7, `output` ``.
pub fn place(pair: &Pair<'_>, step: Option<u64>) -> String {
    let run = pair.tracks.run;
    let step = step.filter(|_| run.series.first.kind.has_step()).map(|step| format!("step {step}, "));
    let chunk = run.chunk().map(|chunk| format!("chunk {chunk}, "));
    format!("{}{}`{}`", step.unwrap_or_default(), chunk.unwrap_or_default(), run.name())
}

/// Two significant digits, or whole numbers above that.
pub fn figure(value: f32) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size @ 1e-3..1e6 => format!("{value:.*}", (1.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.1e}"),
    }
}

pub fn percent(share: f32) -> String {
    format!("{}%", figure(share * 100.0))
}

/// `0-3, 7`.
pub fn ranges(sorted: impl IntoIterator<Item = u64>) -> String {
    const MAX_SHOWN: usize = 12;
    let sorted: Vec<u64> = sorted.into_iter().collect();
    let stretches = sorted.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|stretch| match stretch {
        [first, .., last] => format!("{first}-{last}"),
        _ => stretch[0].to_string(),
    });
    let mut shown: Vec<String> = stretches.take(MAX_SHOWN + 1).collect();
    if let Some(beyond) = shown.get_mut(MAX_SHOWN) {
        *beyond = format!("... ({} in all)", sorted.len());
    }
    shown.join(", ")
}
