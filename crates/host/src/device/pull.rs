//! Bringing a run from a device to this machine.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::adb::Device;
use super::copy::{self, Copied};
use super::remove;
use super::runs::{DeviceRun, Search, Survey};
use crate::staging::Staging;

/// A run that has been copied.
pub struct Pulled {
    /// The folder of the copy.
    pub out: PathBuf,
    /// The run as the device has it.
    pub run: DeviceRun,
    /// The device's other runs, newest first.
    pub others: Vec<DeviceRun>,
    device: Device,
    copied: Copied,
}

/// Copies the run with the id or folder `wanted`, or else the newest, to `out`, or else to a folder named after it.
pub fn pull(serial: Option<&str>, search: Search<'_>, wanted: Option<&str>, out: Option<PathBuf>) -> Result<Pulled> {
    let mut survey = Survey::take(&Device::connect(serial)?, search)?;
    let run = survey.runs.remove(survey.choose(wanted)?);
    let out = out.unwrap_or_else(|| default_folder(&run));
    let staging = Staging::folder(&out)?;
    let copied =
        copy::copy(&survey.device, &run, staging.path()).with_context(|| format!("cannot copy {}", run.folder))?;
    staging.publish()?;
    if copied.may_lack_files && run.live != Some(true) {
        log::warn!("every dump was copied, but some other file in the run changed or could not be read");
    }
    Ok(Pulled { out, run, others: survey.runs, device: survey.device, copied })
}

impl Pulled {
    /// How many files were copied, and how many bytes.
    pub fn size(&self) -> (usize, u64) {
        (self.copied.files, self.copied.bytes)
    }

    /// Deletes the run from the device, if it is finished and is exactly what was copied.
    pub fn remove(&self) -> Result<()> {
        let removed = remove::remove(&self.device, &self.run, &self.copied, &self.out);
        removed.with_context(|| format!("{} is copied, but stays on the device", self.run.folder))
    }
}

/// A free name in the current folder. The id is the device's word, so only its harmless characters are kept.
fn default_folder(run: &DeviceRun) -> PathBuf {
    let id = run.identity.id.as_deref().unwrap_or_default();
    let id: String = id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(64).collect();
    let stem = Some(id.trim_start_matches('-')).filter(|id| !id.is_empty()).unwrap_or("run");
    let names = (1u64..).map(|attempt| if attempt == 1 { stem.to_owned() } else { format!("{stem}-{attempt}") });
    names.map(PathBuf::from).find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}
