//! `llmdump ls`.

mod listing;
mod non_finite;
mod overview;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::run::ReadArgs;
use crate::select::Filter;
use crate::terminal;
use listing::Listing;
use overview::Overview;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  llmdump ls run
  llmdump ls run --steps 0 --chunks 10-12
  llmdump ls run --names output --largest 3
  llmdump ls run -l --json")]
pub struct Args {
    /// A dump folder, a recording, or an exported safetensors file
    run: PathBuf,
    /// Also list each dump with its dtype, shape and statistics. A filter implies it
    #[arg(short = 'l', long, alias = "long")]
    dumps: bool,
    /// List only the N tensors with the largest finite magnitude, largest first
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "10")]
    largest: Option<usize>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    read: ReadArgs,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    overview: Overview<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dumps: Option<Listing<'a>>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let run = args.read.open_screened(&args.run)?;
    let dumps = run.sequence_with_repeats(args.read.sequence)?;
    let mut selected = Vec::new();
    let lists = args.dumps || args.largest.is_some() || args.filter.is_given();
    if lists {
        selected.clone_from(&dumps);
        args.filter.apply(&run, &mut selected);
    }
    run.check_description(if lists { &selected } else { &dumps })?;
    let overview = Overview::of(&run, &dumps)?;
    if let Some(count) = args.largest {
        selected = listing::largest(&run, &selected, count)?;
    }
    let report = Report { overview, dumps: lists.then_some(Listing { run: &run, dumps: &selected }) };

    if args.json {
        terminal::print_json(&report)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = terminal::stdout();
    report.overview.write(&mut out)?;
    if let Some(listing) = &report.dumps {
        listing.write(&mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
