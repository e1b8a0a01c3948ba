//! `llmdump status`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;

use super::{Target, TargetArgs};
use crate::device::runs::{self, DeviceRun, PlaceArgs, Survey};
use crate::report::ReportArgs;
use crate::terminal::counted;

#[derive(clap::Args)]
#[command(mut_arg("props", |arg| arg.conflicts_with_all(["package", "dir"])))]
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
    #[command(flatten)]
    report: ReportArgs,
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

    let mut json = target.json(&values);
    json["runs"] = serde_json::to_value(&runs)?;
    json["total_bytes"] = runs.as_deref().map(total_bytes).into();
    args.report.print(&json, |out| {
        target.write_report(out, &values)?;
        runs.as_deref().map_or(Ok(()), |runs| write_runs(out, runs, args.place.package.is_some()))
    })?;
    Ok(ExitCode::SUCCESS)
}

fn total_bytes(runs: &[&DeviceRun]) -> u64 {
    runs.iter().map(|run| run.bytes).fold(0, u64::saturating_add)
}

fn write_runs(out: &mut dyn Write, runs: &[&DeviceRun], in_app: bool) -> Result<()> {
    match runs {
        [] if in_app => writeln!(out, "\nNo runs.")?,
        [] => writeln!(out, "\nNo runs. An app's runs show with --package NAME.")?,
        _ => {
            let (count, total) = (counted(runs.len(), "run"), HumanBytes(total_bytes(runs)));
            writeln!(out, "\n{count}, {total} in all, newest first:")?;
            runs::write_table(out, runs)?;
        }
    }
    Ok(())
}
