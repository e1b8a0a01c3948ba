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
    /// Use this device from `adb devices` [default: ANDROID_SERIAL, or the only one].
    #[arg(short, long)]
    pub serial: Option<String>,
}

#[derive(clap::Args)]
pub struct PlaceArgs {
    /// Look for the runs of this app, which must be debuggable.
    ///
    /// Its data folder is searched through run-as, as well as the dump folder that is set. The app's own runs come
    /// before any other process's.
    #[arg(short, long, value_name = "NAME")]
    package: Option<String>,
    /// Take the app that is installed for this Android user or profile.
    #[arg(long, value_name = "ID", requires = "package")]
    user: Option<u32>,
    /// Look for runs in this dump folder on the device.
    ///
    /// It may be a template, as for `set`. Without it, the folder that is set is used, and if that has no run,
    /// /data/local/tmp is searched six levels down.
    #[arg(long, value_name = "PATH")]
    dir: Option<String>,
}

impl PlaceArgs {
    pub fn search(&self) -> Search<'_> {
        Search { package: self.package.as_deref(), user: self.user, dir: self.dir.as_deref() }
    }
}

/// Copy a run from the device.
///
/// This copies the newest run byte for byte through adb, and lists the others. A run that is still being written gives
/// a whole copy of its dumps so far. A run that another user's process wrote needs `adb root`, or --package for an app.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  llmdump pull --out run
  llmdump pull --package com.example.chat --out run --remove
  llmdump pull -s emulator-5554 --run 20261225-124951-4242")]
pub struct Args {
    /// Copy to this folder, which must be new or empty [default: the run's id].
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Copy the run with this id or folder, as `status` lists them [default: the newest].
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Delete the run from the device once its copy is verified.
    ///
    /// It is deleted only if no process is writing it, the copy is on disk, and the checksums of both agree. Otherwise
    /// both are kept, and the exit status is 2. Other files in its folder stay, and so does a run that another program
    /// wrote.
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
