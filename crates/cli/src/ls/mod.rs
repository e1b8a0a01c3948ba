//! `llmdump ls`.

mod listing;
mod overview;
mod sequences;

use std::process::ExitCode;

use anyhow::Result;
use llmdump_host::run::{Reading, Run};
use serde::Serialize;

use crate::report::ReportArgs;
use crate::select::{FilterArgs, RunArgs};
use listing::Listing;
use overview::Overview;

/// Give an overview of a run, and list its dumps.
///
/// The overview says what made the run, what it holds, what was lost and how it ended. It names the first NaN, and the
/// first +inf if that comes no later. It does not count -inf, of which masks are made.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  llmdump ls run
  llmdump ls run --steps 0 --chunks 10-12
  llmdump ls run --names output --largest 3
  llmdump ls run -l --json")]
pub struct Args {
    #[command(flatten)]
    input: RunArgs,
    /// Also list each dump with its dtype, shape and statistics.
    ///
    /// Any filter does this too. The statistics are of the finite real values, padding included. Every dump of a cache
    /// is read whole, which is slow in a long run; --names can leave caches out.
    #[arg(short = 'l', long)]
    dumps: bool,
    /// List only the N tensors that reach furthest from zero, or 10 without N.
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "10")]
    largest: Option<usize>,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    overview: Overview<'a>,
    sequences: Vec<llmdump_host::inspect::Start>,
    dumps: Option<Listing<'a>>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let filter = args.filter.filter();
    let run = Run::open_with(&args.input.path, Reading { screens: true, ..args.input.read.reading() })?;
    let dumps = run.sequence_with_repeats(args.input.read.sequence)?;
    let mut selected = Vec::new();
    let lists = args.dumps || args.largest.is_some() || filter.is_given();
    if lists {
        selected.clone_from(&dumps);
        filter.apply(&run, &mut selected);
    }
    run.check_description(if lists { &selected } else { &dumps })?;
    let overview = Overview::of(&run, &dumps)?;
    if let Some(count) = args.largest {
        selected = llmdump_host::inspect::largest(&run, &selected, count)?;
    }
    let sequences = llmdump_host::inspect::starts(&run);
    let report = Report { overview, sequences, dumps: lists.then_some(Listing { run: &run, dumps: &selected }) };
    args.report.print(&report, |out| {
        report.overview.write(out)?;
        sequences::write(out, &report.sequences)?;
        report.dumps.as_ref().map_or(Ok(()), |listing| listing.write(out))
    })?;
    Ok(ExitCode::SUCCESS)
}
