//! Finds where a run first departs from a reference. docs/diagnosis.md explains the method.
//!
//! Each step uses only those before it: `align` pairs the runs' tensors, `measure` reads a pair token by token, `signs`
//! tests the figures, `judge` decides, `cause` looks at the wrong values, and `report` fills in the verdict.

mod align;
mod cause;
mod judge;
mod limits;
mod math;
mod measure;
mod report;
mod signs;

use anyhow::Result;
use rayon::ThreadPool;
use rayon::prelude::*;

use crate::progress;
use crate::run::Run;
use crate::verdict::{Tolerance, Verdict};
use align::{Alignment, Side};
pub use align::{LayersPerChunk, Mapping, Placed, Rows};
pub use report::soundness;
use signs::Assessment;

/// Each thread holds the figures of one series, so this bounds the heap. More would only wait for memory.
const MAX_THREADS: usize = 8;

/// How [`diff`] compares.
#[derive(Default)]
pub struct Options<'a> {
    /// A known-good run of the same tokens, at about the run's precision.
    pub baseline: Option<&'a Run>,
    /// Applies to the run and the baseline.
    pub mapping: Mapping,
    /// Fixed limits, in place of the method.
    pub tolerance: Option<Tolerance>,
    /// Which prompt of the process; by default the last.
    pub sequence: Option<u32>,
    /// Whether to keep the figures by token that a page draws.
    pub for_page: bool,
}

/// Compares `run` with `reference`, which is taken to be right.
pub fn diff(run: &Run, reference: &Run, options: &Options<'_>) -> Result<Verdict> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| {
        let sides = align::arrange(run, reference, options.baseline, options.sequence, &options.mapping)?;
        let alignment = Alignment::new(&sides, &options.mapping, options.tolerance);
        let columns = options.for_page.then(|| report::columns(&alignment));
        let (assessments, spots) = assess(&alignment, |measured| report::spots(&alignment, columns, measured))?;
        let judgement = judge::judge(&alignment, &assessments);
        let verdict = report::verdict(&alignment, &assessments, judgement, columns.unwrap_or_default(), spots);
        sides.iter().try_for_each(|side| side.run.require_unchanged()).map(|()| verdict)
    })
}

/// Also gives what `look` makes of each pair, since its tokens' figures are not kept.
fn assess<'a, T: Send>(
    alignment: &'a Alignment<'a>,
    look: impl Fn(&measure::Measured<'a>) -> T + Sync,
) -> Result<(Vec<Assessment<'a>>, Vec<T>)> {
    let progress = progress::items("Comparing", alignment.pairs.iter().map(|pair| pair.run.series.pieces.len()).sum());
    let assess = |pair| {
        let measured = measure::measure(alignment, pair, &progress);
        let seen = look(&measured);
        (signs::assess(measured), seen)
    };
    let (mut assessments, seen): (Vec<_>, _) =
        workers(alignment)?.install(|| alignment.pairs.par_iter().with_max_len(1).map(assess).unzip());
    signs::weigh(&mut assessments);
    Ok((assessments, seen))
}

/// Each thread holds a dump of every run, so the run with the largest dumps decides how many there are.
fn workers(alignment: &Alignment<'_>) -> Result<ThreadPool> {
    let fewer = |pool: ThreadPool, side: &Side<'_>| {
        Ok(std::cmp::min_by_key(pool, side.run.workers()?, ThreadPool::current_num_threads))
    };
    alignment.sides().skip(1).try_fold(alignment.run.run.workers()?, fewer)
}
