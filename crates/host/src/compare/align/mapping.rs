//! The mapping file, which says how a runtime's names and chunks correspond to the reference's.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::Path;

use anyhow::{Context, Result};
use llmdump::__private::Names;
use serde::{Deserialize, Deserializer};

pub use crate::run::LayersPerChunk;
use crate::run::toml_file;

/// How a runtime's names and chunks correspond to the reference's. docs/diff.md gives the file's keys.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// `None` leaves it to be found from the runs.
    pub layers_per_chunk: Option<LayersPerChunk>,
    pub(super) head_dim: Option<NonZeroU32>,
    /// Tensors whose heads hold rotary pairs side by side, where the reference has them half a head apart.
    pub(super) interleaved: Vec<String>,
    #[serde(deserialize_with = "globs")]
    ignore: Option<Names>,
    /// From the run's name to the reference's.
    names: BTreeMap<String, String>,
}

/// As `--names` takes them, in one string or in several.
fn globs<'de, D: Deserializer<'de>>(toml: D) -> Result<Option<Names>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected globs in quotes, or a list of them")]
    enum Globs {
        One(String),
        Many(Vec<String>),
    }
    let text = match Globs::deserialize(toml)? {
        Globs::One(text) => text,
        Globs::Many(items) => items.join(","),
    };
    // An empty filter would take in every name.
    let is_empty = text.split(',').all(|glob| glob.trim().is_empty());
    (!is_empty).then(|| Names::parse(&text).map_err(serde::de::Error::custom)).transpose()
}

impl Mapping {
    /// Reads the TOML file.
    pub fn read(path: &Path) -> Result<Self> {
        let mapping = toml_file::read(path).and_then(toml_file::fields);
        mapping.with_context(|| format!("cannot read the mapping {}", path.display()))
    }

    pub(super) fn rename<'a>(&'a self, name: &'a str) -> &'a str {
        self.names.get(name).map_or(name, String::as_str)
    }

    pub(super) fn ignores(&self, name: &str) -> bool {
        self.ignore.as_ref().is_some_and(|ignored| ignored.contains(name))
    }

    /// Whether `name` is on either side of a renaming.
    pub(super) fn renames(&self, name: &str) -> bool {
        self.names.contains_key(name) || self.reference_names().any(|given| given == name)
    }

    /// The names that the file expects the reference to have.
    pub(crate) fn reference_names(&self) -> impl Iterator<Item = &str> {
        self.names.values().map(String::as_str)
    }

    /// The names that the file expects the run to have.
    pub(crate) fn run_names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().chain(&self.interleaved).map(String::as_str)
    }
}
