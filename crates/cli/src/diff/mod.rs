//! `llmdump diff`: finds where a run first departs from a reference. docs/diagnosis.md explains the method.
//!
//! The runs are arranged (`side`, `timeline`, `piece`, `rows`, `grid`) and paired (`align`, `chunks`, `mapping`). Each pair is
//! read (`measure`, `readers`, `gap`, `whole`) and tested (`signs`, `assess`). Then `judge` picks the first wrong one, `locate` and
//! `cause` look closer at it, and `conclude` makes the report, with its `doubts` and `warnings`.

mod align;
mod assess;
mod cause;
mod chunks;
mod conclude;
mod doubts;
mod evidence;
mod gap;
mod grid;
mod heat;
mod html;
mod judge;
mod limits;
mod locate;
mod mapping;
mod math;
mod measure;
mod piece;
mod readers;
mod remark;
mod repeats;
mod report;
mod rows;
mod side;
mod signs;
mod text;
mod timeline;
mod tolerance;
mod warnings;
mod whole;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use llmdump::Kind;
use rayon::ThreadPool;
use rayon::prelude::*;

use crate::report::ReportArgs;
use crate::select::ReadArgs;
use crate::{exit, terminal};
use align::{Alignment, Pair};
use assess::Assessment;
use conclude::Case;
use heat::{Columns, Spot};
use judge::Judge;
use llmdump_host::run::Run;
use mapping::Mapping;
use report::{Document, Pairs, Verdict};
use side::Side;
use timeline::Timeline;
use tolerance::Tolerance;

/// Each thread holds the figures of one series, so this bounds the heap. More would only wait for memory.
const MAX_THREADS: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "\
Exit status: 0 match, 1 diverged, 2 error, 3 cannot tell.

Examples:
  llmdump diff phone reference                   Name the first faulty layer
  llmdump diff phone reference --baseline good   See smaller faults, given a known-good run
  llmdump diff phone reference --html diff.html  Also write a page with a heat map
  llmdump diff today yesterday --exact           In CI: fail on any change")]
pub struct Args {
    /// The run to check
    run: PathBuf,
    /// The run to check it against, such as PyTorch's in f32
    reference: PathBuf,
    /// A known-good run of the same tokens at about the run's precision, best with the same weights
    #[arg(long, value_name = "KNOWN_GOOD", conflicts_with_all = ["exact", "atol", "rtol"])]
    baseline: Option<PathBuf>,
    /// A TOML file that maps the run's names and chunks to the reference's
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// Require equal values
    #[arg(long, conflicts_with_all = ["atol", "rtol"])]
    exact: bool,
    /// Require |run - reference| <= ATOL + RTOL * |reference| of every value
    #[arg(long, value_parser = tolerance::parse, allow_negative_numbers = true)]
    atol: Option<f64>,
    /// See --atol; the one not given is 0
    #[arg(long, value_parser = tolerance::parse, allow_negative_numbers = true)]
    rtol: Option<f64>,
    #[command(flatten)]
    report: ReportArgs,
    /// Also write a self-contained page. It may replace an earlier page, but no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(Clone, Copy)]
struct Sides<'a> {
    run: &'a Side<'a>,
    reference: &'a Side<'a>,
    baseline: Option<&'a Side<'a>>,
}

impl<'a> Sides<'a> {
    fn all(&self) -> impl Iterator<Item = &'a Side<'a>> {
        [self.run, self.reference].into_iter().chain(self.baseline)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let verdict = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| compare(&args))?;
    Ok(match verdict {
        Verdict::Match => ExitCode::SUCCESS,
        Verdict::Diverged => exit::FAULT.into(),
        Verdict::Inconclusive => exit::INCONCLUSIVE.into(),
    })
}

fn compare(args: &Args) -> Result<Verdict> {
    args.html.as_deref().map_or(Ok(()), html::check_target)?;
    let mapping = args.map.as_deref().map(Mapping::read).transpose()?.unwrap_or_default();
    let tolerance = (args.exact || args.atol.or(args.rtol).is_some())
        .then(|| Tolerance { atol: args.atol.unwrap_or(0.0), rtol: args.rtol.unwrap_or(0.0) });
    let (run, reference) = rayon::join(|| args.read.open(&args.run), || args.read.open(&args.reference));
    let (run, reference) = (run?, reference?);
    let baseline = args.baseline.as_deref().map(|path| args.read.open(path)).transpose()?;

    // A reference is usually made for one sequence, and need not number it as the run does.
    let sequence_of = |other: &Run| args.read.sequence.filter(|_| other.sequences().len() > 1);
    let mut run = Side::new(&run, "run", args.read.sequence, Some(&mapping))?;
    let mut reference = Side::new(&reference, "reference", sequence_of(&reference), None)?;
    let baseline = baseline.as_ref().map(|other| Side::new(other, "baseline", sequence_of(other), Some(&mapping)));
    let mut baseline = baseline.transpose()?;
    place(&mut run, &mut reference, baseline.as_mut());
    for side in [&mut run].into_iter().chain(&mut baseline) {
        // Where the reference has round numbers too, they are the model's own.
        side.hides_integers = tolerance.is_none() && grid::hides_integers(side) && !grid::hides_integers(&reference);
    }

    let sides = Sides { run: &run, reference: &reference, baseline: baseline.as_ref() };
    let alignment = align::align(sides.run, sides.reference, sides.baseline, &mapping);
    let workers = workers(&sides)?;
    let columns = args.html.is_some().then(|| columns(&alignment));
    let (assessments, spots) = workers.install(|| assess_all(&alignment, tolerance, columns));
    let judge = Judge::new(&alignment, assessments);
    let report = Case { sides, alignment: &alignment, judge: &judge, tolerance }.report(&mapping);

    let document = Document { report: &report, pairs: Pairs(&judge) };
    args.report.print(&document, |out| Ok(text::write(out, &report)?))?;
    if let Some((path, columns)) = args.html.as_deref().zip(columns) {
        html::write(path, &sides, &report, columns, &spots)?;
    }
    Ok(report.verdict)
}

/// Gives every dump its positions. A run with gaps in its steps takes them from one without.
fn place(run: &mut Side<'_>, reference: &mut Side<'_>, baseline: Option<&mut Side<'_>>) {
    let (steps, reference_steps) = rayon::join(|| timeline::read_steps(run), || timeline::read_steps(reference));
    run.place(Timeline::new(&steps, &Timeline::new(&reference_steps, &Timeline::default())));
    reference.place(Timeline::new(&reference_steps, &run.timeline));
    if let Some(baseline) = baseline {
        baseline.place(Timeline::new(&timeline::read_steps(baseline), &run.timeline));
    }
}

/// Each thread holds a dump of every run, so the run with the largest caches decides how many there are.
fn workers(sides: &Sides<'_>) -> Result<ThreadPool> {
    let of = |side: &Side<'_>| {
        let caches = side.series.values().filter(|series| series.key.kind == Kind::Cache);
        side.run.workers(&caches.flat_map(|series| &series.pieces).map(|piece| piece.dump).collect::<Vec<_>>())
    };
    let fewer = |pool: ThreadPool, side| Ok(std::cmp::min_by_key(pool, of(side)?, ThreadPool::current_num_threads));
    sides.all().skip(1).try_fold(of(sides.run)?, fewer)
}

fn columns(alignment: &Alignment<'_>) -> Columns {
    let pieces = alignment.pairs.iter().flat_map(|pair| &pair.tracks.run.series.pieces);
    let (first, end) = (pieces.clone().map(|piece| piece.first).min(), pieces.map(|piece| piece.end()).max());
    Columns::new(first.unwrap_or(0)..end.unwrap_or(0).min(alignment.end))
}

fn assess_all<'a>(
    alignment: &Alignment<'a>,
    tolerance: Option<Tolerance>,
    columns: Option<Columns>,
) -> (Vec<Assessment>, Vec<Vec<Option<Spot>>>) {
    let dumps: usize = alignment.pairs.iter().map(|pair| pair.tracks.run.series.pieces.len()).sum();
    let progress = terminal::progress("Comparing", dumps as u64);
    let assess = |pair: &Pair<'a>| {
        let measured = measure::measure(alignment, pair, tolerance, &|| progress.inc(1));
        let timeline = &pair.tracks.run.side.timeline;
        let spots = columns.map(|columns| columns.spots(&measured.cells, assess::has_history(pair), timeline));
        (assess::assess(pair, measured), spots.unwrap_or_default())
    };
    alignment.pairs.par_iter().with_max_len(1).map(assess).unzip()
}
