//! `llmdump pull`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;
use llmdump_host::device::{self, DeviceRun, Search};
use serde_json::json;

use crate::report::ReportArgs;
use crate::terminal::{self, Escaped, counted};

#[derive(clap::Args)]
pub struct DeviceArgs {
    /// The device to use [default: ANDROID_SERIAL, or the only one]
    #[arg(short, long)]
    pub serial: Option<String>,
}

#[derive(clap::Args)]
pub struct PlaceArgs {
    /// Look in this debuggable app's data folder, through run-as
    #[arg(short, long, value_name = "NAME")]
    package: Option<String>,
    /// The Android user or profile that the app is installed for
    #[arg(long, value_name = "ID", requires = "package")]
    user: Option<u32>,
    /// The dump folder on the device [default: the one that is set, else a search of /data/local/tmp or the app]
    #[arg(long, value_name = "PATH")]
    dir: Option<String>,
}

impl PlaceArgs {
    pub fn search(&self) -> Search<'_> {
        Search { package: self.package.as_deref(), user: self.user, dir: self.dir.as_deref() }
    }
}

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
    let pulled = device::pull(args.device.serial.as_deref(), args.place.search(), args.run.as_deref(), args.out)?;
    let removal = args.remove.then(|| pulled.remove());
    let (removed, (files, bytes), to) = (matches!(removal, Some(Ok(()))), pulled.size(), pulled.out.to_string_lossy());
    let json = json!({
        "out": to, "run": pulled.run, "file_count": files, "bytes": bytes, "removed": removed,
        "other_runs": pulled.others,
    });
    args.report.print(&json, |out| {
        let (from, files) = (Escaped(&pulled.run.folder), counted(files, "file"));
        writeln!(out, "Copied {from} to {}: {files}, {}.", Escaped(&to), HumanBytes(bytes))?;
        if pulled.run.live == Some(true) {
            writeln!(out, "The run is still being written; the copy holds its dumps so far.")?;
        }
        if removed {
            writeln!(out, "Verified the copy, and removed the run from the device.")?;
        }
        if !pulled.others.is_empty() {
            writeln!(out, "\nOther runs on the device (choose one with --run):")?;
        }
        Ok(write_runs(out, &pulled.others)?)
    })?;
    removal.unwrap_or(Ok(())).map(|()| ExitCode::SUCCESS)
}

/// One line for each run.
pub fn write_runs(out: &mut dyn Write, runs: &[DeviceRun]) -> io::Result<()> {
    let rows = runs.iter().map(|run| {
        let live = if run.live == Some(true) { ", being written" } else { "" };
        let kept = if run.keeps_last { " of the last steps" } else { "" };
        [
            run.identity.id.clone().unwrap_or("-".into()),
            run.identity.process.clone().unwrap_or("-".into()),
            format!("{}{kept}{live}", run.format),
            HumanBytes(run.bytes).to_string(),
            run.folder.clone(),
        ]
    });
    terminal::write_table(out, &rows.collect::<Vec<_>>())
}
