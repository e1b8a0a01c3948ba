//! What was worked out about a run's raw dumps, for the user to keep.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Verdict, output};

#[derive(Deserialize, Serialize)]
pub struct Inferred {
    /// The text of a `describe.toml`.
    pub description: String,
    /// The setting that suits the run's caches.
    pub dumpkv: Option<String>,
}

/// A description is there to be edited, so not even an earlier one of ours is replaced.
pub fn check_description_target(path: &Path) -> Result<()> {
    ensure!(path.symlink_metadata().is_err(), "{} exists; choose another --save-description", path.display());
    Ok(())
}

impl Verdict {
    /// Writes the description that was inferred to a new file, or else warns that there is none.
    pub fn write_description(&self, path: &Path) -> Result<()> {
        check_description_target(path)?;
        let Some(inferred) = &self.inferred else {
            log::warn!("{} was not written, as no description was inferred", path.display());
            return Ok(());
        };
        output::replace(path, inferred.description.as_bytes())
    }
}
