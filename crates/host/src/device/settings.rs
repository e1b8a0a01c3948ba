//! The settings of a device, or of the file that stands in for one on a host.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use llmdump::settings::Key;

use super::adb::{Device, quote};
use super::runs::{DeviceRun, Search, Survey};
use super::settings_file::{self, Values};

/// What an Android property holds.
const MAX_VALUE_BYTES: usize = 91;

/// New values that are valid, in an order that is safe for a running process.
pub struct Changes(Values);

impl Changes {
    /// An empty value restores the default.
    pub fn new(mut changes: Values) -> Result<Self> {
        ensure!(!changes.is_empty(), "there is nothing to set; try `llmdump set --level 1`");
        for (key, value) in changes.iter().filter(|(_, value)| !value.is_empty()) {
            let option = short_name(*key);
            check(*key, value).with_context(|| format!("nothing was set, because of --{option} `{value}`"))?;
        }
        // A running process sees each change at once, so it must not dump under half of the new settings.
        let switches_on = is_on(&changes);
        changes.sort_by_key(|(key, _)| (*key == Key::Level) == switches_on);
        Ok(Self(changes))
    }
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

/// Where settings are kept.
pub struct Settings(Place);

enum Place {
    Device(Device),
    File(PathBuf),
}

impl Settings {
    /// Those of the device with that serial, or else of the one that adb chooses.
    pub fn on_device(serial: Option<&str>) -> Result<Self> {
        Device::connect(serial).map(Place::Device).map(Self)
    }

    /// Those in a file such as `LLMDUMP_PROPS` names.
    pub fn in_file(path: PathBuf) -> Self {
        Self(Place::File(path))
    }

    /// `None` for a device.
    pub fn file(&self) -> Option<&Path> {
        if let Place::File(path) = &self.0 { Some(path) } else { None }
    }

    /// Every setting.
    pub fn read(&self) -> Result<Values> {
        match &self.0 {
            Place::File(path) => settings_file::read(path),
            Place::Device(device) => {
                let names: Vec<_> = Key::ALL.iter().map(|key| key.property()).collect();
                Ok(Key::ALL.iter().copied().zip(device.properties(&names)?).collect())
            }
        }
    }

    /// Makes the changes, and returns every setting as it then reads.
    pub fn write(&self, Changes(changes): &Changes) -> Result<Values> {
        match &self.0 {
            Place::File(path) => settings_file::write(path, changes)?,
            Place::Device(device) => {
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
    pub fn warn_of_surprises(&self, values: &Values) {
        for (key, value) in values {
            if let Some(error) = key.check(value).err().filter(|_| !value.is_empty()) {
                log::warn!("{} is `{value}`, which processes ignore: {error}", key.property());
            }
            if matches!(self.0, Place::File(_)) && std::env::var_os(key.variable()).is_some_and(|set| !set.is_empty()) {
                log::warn!("{} is set here, and wins over the file", key.variable());
            }
        }
    }

    /// The device's runs, newest first. `None` for a file.
    pub fn runs(&self, search: Search<'_>) -> Result<Option<Vec<DeviceRun>>> {
        let Place::Device(device) = &self.0 else { return Ok(None) };
        let survey = Survey::take(device, search)?;
        survey.warn_of_denied();
        Ok(Some(survey.runs))
    }
}

/// `level`: the setting's option of `set`, and its key in JSON.
pub fn short_name(key: Key) -> String {
    key.property().trim_start_matches("debug.llm.dump").into()
}

/// Whether dumping is on. The level is its value's leading digits.
pub fn is_on(values: &Values) -> bool {
    let level = values.iter().find(|(key, _)| *key == Key::Level);
    level.is_some_and(|(_, level)| level.bytes().take_while(u8::is_ascii_digit).any(|digit| digit != b'0'))
}
