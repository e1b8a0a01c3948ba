//! `llmdump status`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;

use super::{Target, TargetArgs};
use crate::device::runs::{self, PlaceArgs, Survey};
use crate::terminal::{self, counted};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  llmdump status
  llmdump status --package com.example.chat
  llmdump status --props dump.props --json")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    place: PlaceArgs,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let target = Target::choose(&args.target, args.place.package.is_some() || args.place.dir.is_some())?;
    let values = target.read()?;
    target.warn_of_surprises(&values);
    let survey = if let Target::Device(device) = &target { Some(Survey::take(device, &args.place)?) } else { None };
    let runs: Option<Vec<_>> = survey.as_ref().map(|survey| {
        survey.warn_of_denied();
        survey.runs.iter().collect()
    });
    let total = runs.iter().flatten().map(|run| run.bytes).fold(0, u64::saturating_add);

    if args.json {
        let mut json = target.json(&values);
        if let Some(runs) = &runs {
            json["runs"] = serde_json::to_value(runs)?;
            json["total_bytes"] = total.into();
        }
        terminal::print_json(&json)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut out = terminal::stdout();
    target.write_report(&mut out, &values)?;
    match runs.as_deref() {
        None => {}
        Some([]) if args.place.package.is_none() => {
            writeln!(out, "\nNo runs. An app's runs show with --package NAME.")?
        }
        Some([]) => writeln!(out, "\nNo runs.")?,
        Some(runs) => {
            writeln!(out, "\n{}, {} in all, newest first:", counted(runs.len(), "run"), HumanBytes(total))?;
            runs::write_table(&mut out, runs)?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
