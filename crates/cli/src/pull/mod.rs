//! `llmdump pull`.

mod copy;
mod remove;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use serde_json::json;

use crate::device::runs::{self, DeviceRun, PlaceArgs, Survey};
use crate::device::{Device, DeviceArgs};
use crate::output::Staging;
use crate::report::ReportArgs;
use crate::terminal::{self, Escaped, counted};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  llmdump pull --out run
  llmdump pull --package com.example.chat --out run --remove
  llmdump pull -s emulator-5554 --run 20261225-124951-4242")]
pub struct Args {
    /// The folder to make, which must be new or empty [default: the run's id]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The run's id or its folder on the device, as `status` lists them [default: the newest]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Delete a finished run from the device once its copy is verified
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    place: PlaceArgs,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let survey = Survey::take(&Device::connect(&args.device)?, &args.place)?;
    survey.require_a_run()?;
    let run = match &args.run {
        None => &survey.runs[0],
        Some(wanted) => (survey.runs.iter())
            .find(|run| run.identity.id.as_ref() == Some(wanted) || run.folder == *wanted)
            .with_context(|| format!("the device has no run {wanted}; `llmdump status` lists those it has"))?,
    };
    let folder = args.out.unwrap_or_else(|| default_folder(run));
    let staging = Staging::folder(&folder)?;
    let copied =
        copy::copy(&survey.device, run, staging.path()).with_context(|| format!("cannot copy {}", run.folder))?;
    staging.publish()?;
    if copied.may_lack_files && run.live != Some(true) {
        terminal::warn("every dump was copied, but some other file in the run changed or could not be read");
    }

    let removal = args.remove.then(|| remove::remove(&survey.device, run, &copied, &folder));
    let removed = matches!(removal, Some(Ok(())));
    let others: Vec<_> = survey.runs.iter().filter(|other| other.folder != run.folder).collect();
    let json = json!({
        "out": folder.to_string_lossy(), "run": run, "file_count": copied.files, "bytes": copied.bytes,
        "removed": removed, "other_runs": others,
    });
    args.report.print(&json, |out| write(out, run, &copied, &folder, removed, &others))?;
    removal.transpose().with_context(|| format!("{} is copied, but stays on the device", run.folder))?;
    Ok(ExitCode::SUCCESS)
}

/// A free name in the current folder. The id is the device's word, so only its harmless characters are kept.
fn default_folder(run: &DeviceRun) -> PathBuf {
    let id = run.identity.id.as_deref().unwrap_or_default();
    let id: String = id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(64).collect();
    let stem = Some(id.trim_start_matches('-')).filter(|id| !id.is_empty()).unwrap_or("run");
    let names = (1u64..).map(|attempt| if attempt == 1 { stem.to_owned() } else { format!("{stem}-{attempt}") });
    names.map(PathBuf::from).find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}

fn write(
    out: &mut dyn Write,
    run: &DeviceRun,
    copied: &copy::Copied,
    to: &Path,
    removed: bool,
    others: &[&DeviceRun],
) -> Result<()> {
    let (from, to, files) = (Escaped(&run.folder), Escaped(to.display()), counted(copied.files, "file"));
    writeln!(out, "Copied {from} to {to}: {files}, {}.", HumanBytes(copied.bytes))?;
    if run.live == Some(true) {
        writeln!(out, "The run is still being written; the copy holds its dumps so far.")?;
    }
    if removed {
        writeln!(out, "Verified the copy, and removed the run from the device.")?;
    }
    if !others.is_empty() {
        writeln!(out, "\nOther runs on the device (choose one with --run):")?;
        runs::write_table(out, others)?;
    }
    Ok(())
}
