//! `llmdump set`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use llmdump::settings::Key;

use super::{Target, TargetArgs, Values, is_on, short_name};
use crate::report::ReportArgs;

/// What an Android property holds.
const MAX_VALUE_BYTES: usize = 91;

#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    after_help = "\
Settings that are not given keep their values. An empty value restores the default.

Examples:
  llmdump set --level 1
  llmdump set --level 2 --steps 0-3 --format recording
  llmdump set --dir '/data/local/tmp/%tag%/%launch_time%'
  LLMDUMP_PROPS=dump.props llmdump set --level 1 --data nan
  llmdump set --off"
)]
pub struct Args {
    #[command(flatten)]
    settings: SettingArgs,
    /// Clear every setting, which switches dumping off
    #[arg(long, conflicts_with = "SettingArgs")]
    off: bool,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(clap::Args)]
struct SettingArgs {
    /// 0 is off, 1 dumps all but caches, 2 dumps caches too
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    level: Option<String>,
    /// The dump folder, which may hold keys such as %tag% and %pid%
    #[arg(long, value_name = "TEMPLATE")]
    dir: Option<String>,
    /// `tree` (a file for each dump) or `recording` (one file; faster)
    #[arg(long)]
    format: Option<String>,
    /// `full`, `summary` (statistics only) or `nan` (summaries until the first NaN)
    #[arg(long)]
    data: Option<String>,
    /// The steps to dump, as in 0,5-9,100-
    #[arg(long, value_name = "RANGES")]
    steps: Option<String>,
    /// The chunks to dump, written as the steps are
    #[arg(long, value_name = "RANGES")]
    chunks: Option<String>,
    /// The names to dump, as in '*,-cache_*'
    #[arg(long, value_name = "GLOBS", allow_hyphen_values = true)]
    names: Option<String>,
    /// The layout of caches that are dumped as raw bytes, as in 32x256
    #[arg(long, value_name = "OUTERxROWBYTES")]
    kv: Option<String>,
    /// The most that a run may store, as in 512M; 0 for no limit
    #[arg(long, value_name = "BYTES")]
    budget: Option<String>,
    /// Also print each dump to the log, with this many items at each end
    #[arg(long, value_name = "N")]
    echo: Option<String>,
    /// Only processes with such a name dump, written as the names are
    #[arg(long, value_name = "GLOBS", allow_hyphen_values = true)]
    app: Option<String>,
}

impl SettingArgs {
    fn given(self) -> Values {
        let Self { level, dir, format, data, steps, chunks, names, kv, budget, echo, app } = self;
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
        ];
        all.into_iter().filter_map(|(key, value)| Some((key, value?.trim().to_owned()))).collect()
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut changes =
        if args.off { Key::ALL.iter().map(|&key| (key, String::new())).collect() } else { args.settings.given() };
    ensure!(!changes.is_empty(), "there is nothing to set; try `llmdump set --level 1`");
    for (key, value) in changes.iter().filter(|(_, value)| !value.is_empty()) {
        let option = short_name(*key);
        check(*key, value).with_context(|| format!("nothing was set, because of --{option} `{value}`"))?;
    }
    // A running process sees each change at once, so it must not dump under half of the new settings.
    let switches_on = is_on(&changes);
    changes.sort_by_key(|(key, _)| (*key == Key::Level) == switches_on);

    let target = Target::choose(&args.target, false)?;
    let values = target.write(&changes)?;
    target.warn_of_surprises(&values);
    args.report.print(&target.json(&values), |out| target.write_report(out, &values))?;
    Ok(ExitCode::SUCCESS)
}

fn check(key: Key, value: &str) -> Result<()> {
    ensure!(!value.contains(char::is_control), "it holds a control character");
    let (length, variable) = (value.len(), key.variable());
    ensure!(
        length <= MAX_VALUE_BYTES,
        "it has {length} bytes, and a property holds {MAX_VALUE_BYTES}; shorten it, or start the process with {variable}"
    );
    Ok(key.check(value)?)
}
