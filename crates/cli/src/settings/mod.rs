//! `llmdump set` and `llmdump status`: the settings of a device, or of the file that stands in for one on a host.

mod file;
pub mod set;
pub mod status;

use std::fmt::Write as _;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use llmdump::settings::Key;

use crate::device::{Device, DeviceArgs, quote};
use crate::terminal;

#[derive(clap::Args)]
struct TargetArgs {
    #[command(flatten)]
    device: DeviceArgs,
    /// Use this settings file, not a device [default: LLMDUMP_PROPS, unless another option names a device]
    #[arg(long, value_name = "FILE", conflicts_with = "serial")]
    props: Option<PathBuf>,
}

/// Settings with their values. An empty value is one that is not set.
type Values = Vec<(Key, String)>;

enum Target {
    Device(Device),
    File(PathBuf),
}

impl Target {
    fn choose(args: &TargetArgs, wants_device: bool) -> Result<Self> {
        let from_environment = std::env::var_os("LLMDUMP_PROPS").filter(|path| !path.is_empty());
        let from_environment = from_environment.filter(|_| !wants_device && args.device.serial.is_none());
        match args.props.clone().or(from_environment.map(PathBuf::from)) {
            Some(path) => Ok(Self::File(path)),
            None => Device::connect(&args.device).map(Self::Device),
        }
    }

    /// Every setting.
    fn read(&self) -> Result<Values> {
        match self {
            Self::File(path) => file::read(path),
            Self::Device(device) => {
                let names: Vec<_> = Key::ALL.iter().map(|key| key.property()).collect();
                Ok(Key::ALL.iter().copied().zip(device.properties(&names)?).collect())
            }
        }
    }

    /// Makes the changes in their order, and returns every setting as it then reads.
    fn write(&self, changes: &Values) -> Result<Values> {
        match self {
            Self::File(path) => file::write(path, changes)?,
            Self::Device(device) => {
                let mut script = String::new();
                for (key, value) in changes {
                    writeln!(script, "setprop {} {} || exit", key.property(), quote(value))?;
                }
                device.output(&script)?;
            }
        }
        // Before Android 8, setprop does not learn of a refusal.
        let values = self.read()?;
        for change in changes {
            ensure!(values.contains(change), "{} did not take the value `{}`", change.0.property(), change.1);
        }
        Ok(values)
    }

    /// Tells of anything that will make a process act otherwise than `values` suggest.
    fn warn_of_surprises(&self, values: &Values) {
        for (key, value) in values {
            if let Some(error) = key.check(value).err().filter(|_| !value.is_empty()) {
                terminal::warn(format_args!("{} is `{value}`, which processes ignore: {error}", key.property()));
            }
            if matches!(self, Self::File(_)) && std::env::var_os(key.variable()).is_some_and(|set| !set.is_empty()) {
                terminal::warn(format_args!("{} is set here, and wins over the file", key.variable()));
            }
        }
    }

    fn write_report(&self, out: &mut dyn Write, values: &Values) -> Result<()> {
        let state = if is_on(values) { "on" } else { "off" };
        match self {
            Self::Device(_) => writeln!(out, "Dumping is {state} for the device.")?,
            Self::File(path) => writeln!(out, "Dumping is {state} in {}.", terminal::Escaped(path.display()))?,
        }
        let set = values.iter().filter(|(_, value)| !value.is_empty());
        let rows: Vec<_> = set.map(|(key, value)| [key.property().into(), value.clone()]).collect();
        Ok(terminal::write_table(out, &rows)?)
    }

    fn json(&self, values: &Values) -> serde_json::Value {
        let entry =
            |(key, value): &(Key, String)| (short_name(*key), (!value.is_empty()).then_some(value.as_str()).into());
        let settings: serde_json::Map<_, _> = values.iter().map(entry).collect();
        let props = if let Self::File(path) = self { Some(path.to_string_lossy()) } else { None };
        serde_json::json!({ "on": is_on(values), "props": props, "settings": settings })
    }
}

/// `level`: the setting's option of `set`, and its key in JSON.
fn short_name(key: Key) -> String {
    key.property().trim_start_matches("debug.llm.dump").into()
}

/// The level is its value's leading digits.
fn is_on(values: &Values) -> bool {
    let level = values.iter().find(|(key, _)| *key == Key::Level);
    level.is_some_and(|(_, level)| level.bytes().take_while(u8::is_ascii_digit).any(|digit| digit != b'0'))
}
