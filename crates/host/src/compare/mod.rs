//! Finds where a run first departs from a reference. docs/diff.md explains the method.
//!
//! Each step uses only those before it: `align` pairs the runs' tensors, `infer` works out raw ones, `measure` reads a
//! pair token by token, `signs` tests the figures, `judge` decides, `cause` looks at the wrong values, and `report`
//! fills in the verdict.

mod align;
mod cause;
mod infer;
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
pub use infer::{Expected, Inference};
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
        let (sequence, mapping) = (options.sequence, &options.mapping);
        let as_given = align::arrange(run, reference, options.baseline, sequence, mapping)?;
        // Fixed limits are on the values as they are.
        let infer = |side| match options.tolerance {
            Some(_) => Ok(Inference::default()),
            None => infer::beside(side, &as_given[1], mapping),
        };
        let (ours, known_good) = (infer(&as_given[0])?, as_given.get(2).map(infer).transpose()?);
        let sides = match (ours.run.as_deref(), known_good.as_ref().and_then(|inference| inference.run.as_deref())) {
            (None, None) => as_given,
            (ours, baseline) => {
                align::arrange(ours.unwrap_or(run), reference, baseline.or(options.baseline), sequence, mapping)?
            }
        };
        let mut alignment = Alignment::new(&sides, mapping, options.tolerance);
        alignment.doubts.clone_from(&ours.reasons);
        let columns = options.for_page.then(|| report::columns(&alignment));
        let (assessments, spots) = assess(&alignment, |measured| report::spots(&alignment, columns, measured))?;
        let judgement = judge::judge(&alignment, &assessments);
        let mut verdict = report::verdict(&alignment, &assessments, judgement, columns.unwrap_or_default(), spots);
        ours.report(&alignment.fitted_scales(), &mut verdict);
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
