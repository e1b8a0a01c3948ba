//! `llmdump set` and `llmdump status`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;
use llmdump::settings::Key;
use llmdump_host::device::{Changes, Settings, Values, is_on, short_name};

use crate::pull::{DeviceArgs, PlaceArgs, write_runs};
use crate::report::ReportArgs;
use crate::terminal::{self, Escaped, counted};

#[derive(clap::Args)]
struct TargetArgs {
    #[command(flatten)]
    device: DeviceArgs,
    /// Act on this settings file, not on a device [default: LLMDUMP_PROPS].
    ///
    /// A process on this machine reads the file that LLMDUMP_PROPS names. `set` keeps the file's other lines. An option
    /// that only suits a device, such as --serial, wins over the variable.
    #[arg(long, value_name = "FILE", conflicts_with = "serial")]
    props: Option<PathBuf>,
}

impl TargetArgs {
    fn choose(self, wants_device: bool) -> Result<Settings> {
        let from_environment = std::env::var_os("LLMDUMP_PROPS").filter(|path| !path.is_empty());
        let from_environment = from_environment.filter(|_| !wants_device && self.device.serial.is_none());
        match self.props.or(from_environment.map(PathBuf::from)) {
            Some(path) => Ok(Settings::in_file(path)),
            None => Settings::on_device(self.device.serial.as_deref()),
        }
    }
}

/// Switch dumping on or off, or change what is dumped.
///
/// This sets the properties of an Android device through adb, or edits the settings file of a process on this machine.
/// A running process takes the change at its next step or prompt.
///
/// Settings that are not given keep their values, and an empty value restores the default. Every value is checked
/// before any is set. Dumping is switched on last and off first, so no process dumps under half of the new settings.
#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "\
Examples:
  llmdump set --level 1
  llmdump set --level 2 --steps 0-3 --format recording
  llmdump set --level 1 --format recording --keep last --budget 64M --until nan,loop
  llmdump set --dir '/data/local/tmp/%tag%/%launch_time%'
  LLMDUMP_PROPS=dump.props llmdump set --level 1 --data nan
  llmdump set --steps ''
  llmdump set --off"
)]
pub struct SetArgs {
    #[command(flatten)]
    settings: SettingArgs,
    /// Clear every setting, which switches dumping off.
    #[arg(long, conflicts_with = "SettingArgs")]
    off: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(clap::Args)]
struct SettingArgs {
    /// Dump nothing at 0, all but the caches at 1, and the caches too at 2 [default: 0].
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    level: Option<String>,
    /// Write the run to this folder.
    ///
    /// The path may hold keys such as %tag%, %pid% and %launch_time%. An app ignores a folder outside its own cache
    /// folder, unless its program allows that.
    #[arg(long, value_name = "TEMPLATE")]
    dir: Option<String>,
    /// Store the run as a `tree` or as a `recording` [default: tree].
    ///
    /// A tree has a file for each dump. A recording is one checksummed file, which is faster to write and holds only
    /// what changed in a cache.
    #[arg(long)]
    format: Option<String>,
    /// Store `full` data, only a `summary`, or summaries until a `nan` [default: full].
    ///
    /// A summary is a tensor's statistics and a hash. With `nan`, the first tensor that holds NaN or +inf is stored in
    /// full, and so are the rest of its step and the next step.
    #[arg(long)]
    data: Option<String>,
    /// Dump only these steps, as in 0,5-9,100- [default: all].
    #[arg(long, value_name = "RANGES")]
    steps: Option<String>,
    /// Dump only these layers or groups of layers, as in 0,5-9,20- [default: all].
    #[arg(long, value_name = "RANGES")]
    chunks: Option<String>,
    /// Dump only these names, as in '*,-cache_*' [default: all].
    ///
    /// In a glob, `*` is any text and `?` any character, and a `-` before it excludes. The last glob that matches
    /// decides.
    #[arg(long, value_name = "GLOBS", allow_hyphen_values = true)]
    names: Option<String>,
    /// Give the layout of caches that are dumped as raw bytes, as in 32x256 [default: none].
    ///
    /// They are then taken as OUTER parts with ROWBYTES bytes for each position, so that a recording can store only
    /// their changes.
    #[arg(long, value_name = "OUTERxROWBYTES")]
    kv: Option<String>,
    /// Let a run take at most this much of the disk, as in 512M [default: 4G].
    ///
    /// K, M, G and T are powers of 1024, and 0 means no limit.
    #[arg(long, value_name = "BYTES")]
    budget: Option<String>,
    /// Also print each dump to the log, with this many items at each end [default: off].
    #[arg(long, value_name = "N")]
    echo: Option<String>,
    /// Let only the processes with these names dump, written as for --names [default: all].
    #[arg(long, value_name = "GLOBS", allow_hyphen_values = true)]
    app: Option<String>,
    /// Keep the `first` or the `last` steps when the budget is reached [default: first].
    ///
    /// With `first`, dumping stops there. With `last`, the run keeps the prompt, every token and the newest whole steps
    /// that fit.
    #[arg(long, value_name = "WHICH")]
    keep: Option<String>,
    /// Stop dumping one step after `nan`, `loop` or either, as in nan,loop [default: none].
    ///
    /// `nan` is a dump that holds NaN or +inf, and `loop` is a cycle of tokens that keeps repeating. Stopping keeps the
    /// evidence from being given up.
    #[arg(long, value_name = "EVENTS")]
    until: Option<String>,
}

impl SettingArgs {
    fn given(self) -> Values {
        let Self { level, dir, format, data, steps, chunks, names, kv, budget, echo, app, keep, until } = self;
        let all = [
            (Key::Level, level),
            (Key::Dir, dir),
            (Key::Format, format),
            (Key::Data, data),
            (Key::Steps, steps),
            (Key::Chunks, chunks),
            (Key::Names, names),
            (Key::Kv, kv),
            (Key::Budget, budget),
            (Key::Echo, echo),
            (Key::App, app),
            (Key::Keep, keep),
            (Key::Until, until),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key, value?.trim().to_owned()))).collect()
    }
}

pub fn set(args: SetArgs) -> Result<ExitCode> {
    let cleared = Key::ALL.iter().map(|&key| (key, String::new()));
    let changes = Changes::new(if args.off { cleared.collect() } else { args.settings.given() })?;
    let settings = args.target.choose(false)?;
    let values = settings.write(&changes)?;
    settings.warn_of_surprises(&values);
    args.report.print(&json(&settings, &values), |out| write(out, &settings, &values))?;
    Ok(ExitCode::SUCCESS)
}

/// Show the settings, and list the runs on the device.
///
/// The runs are listed newest first, each with its id, process, format, size and folder. For a settings file, only the
/// settings are shown.
#[derive(clap::Args)]
#[command(mut_arg("props", |arg| arg.conflicts_with_all(["package", "dir"])))]
#[command(after_help = "\
Examples:
  llmdump status
  llmdump status --package com.example.chat
  llmdump status --props dump.props --json")]
pub struct StatusArgs {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    place: PlaceArgs,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn status(args: StatusArgs) -> Result<ExitCode> {
    let search = args.place.search();
    let settings = args.target.choose(search.package.is_some() || search.dir.is_some())?;
    let values = settings.read()?;
    settings.warn_of_surprises(&values);
    let runs = settings.runs(search)?;
    let total = runs.iter().flatten().map(|run| run.bytes).fold(0, u64::saturating_add);

    let mut json = json(&settings, &values);
    json["runs"] = serde_json::to_value(&runs)?;
    json["total_bytes"] = runs.as_ref().map(|_| total).into();
    args.report.print(&json, |out| {
        write(out, &settings, &values)?;
        let Some(runs) = &runs else { return Ok(()) };
        match runs.len() {
            0 if search.package.is_some() => writeln!(out, "\nNo runs."),
            0 => writeln!(out, "\nNo runs. An app's runs show with --package NAME."),
            count => writeln!(out, "\n{}, {} in all, newest first:", counted(count, "run"), HumanBytes(total)),
        }?;
        Ok(write_runs(out, runs)?)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn write(out: &mut dyn Write, settings: &Settings, values: &Values) -> Result<()> {
    let place = settings.file().map_or("for the device".into(), |path| format!("in {}", Escaped(path.display())));
    writeln!(out, "Dumping is {} {place}.", if is_on(values) { "on" } else { "off" })?;
    let set = values.iter().filter(|(_, value)| !value.is_empty());
    let rows: Vec<_> = set.map(|(key, value)| [key.property().into(), value.clone()]).collect();
    Ok(terminal::write_table(out, &rows)?)
}

fn json(settings: &Settings, values: &Values) -> serde_json::Value {
    let entry = |(key, value): &(Key, String)| (short_name(*key), (!value.is_empty()).then_some(value.as_str()).into());
    let all: serde_json::Map<_, _> = values.iter().map(entry).collect();
    serde_json::json!({ "on": is_on(values), "props": settings.file().map(Path::to_string_lossy), "settings": all })
}
