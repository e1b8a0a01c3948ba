//! What each of a model's files is for.

use core::fmt;

use super::{Backend, base_name};
use crate::platform::LIBRARY_SUFFIX;

/// JSON files that lie beside a graph without being one.
const NOT_GRAPHS: [&str; 3] = ["model-shapes.json", "hyperparams.json", "version.json"];

/// A job that one file of a model has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The graph, in `.json`.
    Graph,
    /// The compiled library, or a `.tensorrt` engine.
    Library,
    /// The parameters, in `.params`.
    Parameters,
    /// The metadata, in `.meta`.
    Metadata,
    /// The Relay executable, in `.ro`.
    RelayExecutable,
}

impl Role {
    /// The role that a file with this name or path has in a model for `backend`.
    pub fn of(file: &str, backend: Backend) -> Option<Self> {
        match file.rsplit_once('.')?.1 {
            "meta" => Some(Self::Metadata),
            _ if backend.allows_many_files() => None,
            "json" if !NOT_GRAPHS.contains(&base_name(file)) => Some(Self::Graph),
            "params" => Some(Self::Parameters),
            "ro" => Some(Self::RelayExecutable),
            "tensorrt" => Some(Self::Library),
            _ => is_model_library(file).then_some(Self::Library),
        }
    }

    /// Its name, such as `graph`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Graph => "graph",
            Self::Library => "library",
            Self::Parameters => "parameters",
            Self::Metadata => "metadata",
            Self::RelayExecutable => "relay_executable",
        }
    }
}

/// Whether it is a library of this platform, other than DLR's own.
pub(super) fn is_model_library(file: &str) -> bool {
    let dlr = if LIBRARY_SUFFIX == ".dll" { "dlr" } else { "libdlr" };
    file.strip_suffix(LIBRARY_SUFFIX).is_some_and(|stem| !stem.ends_with(dlr))
}

/// The file that has each role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roles<'a>([Option<&'a str>; 5]);

impl<'a> Roles<'a> {
    /// Gives each file its role. Two files in one role are an error.
    pub fn of(files: impl IntoIterator<Item = &'a str, IntoIter: Clone>) -> Result<Self, Conflict<'a>> {
        let files = files.into_iter();
        let backend = Backend::of_files(files.clone());
        let mut roles = Self::default();
        for file in files {
            if let Some(role) = Role::of(file, backend)
                && let Some(first) = roles.0[role as usize].replace(file)
            {
                return Err(Conflict { role, first, second: file });
            }
        }
        Ok(roles)
    }

    /// The file in `role`, if there is one.
    pub const fn get(&self, role: Role) -> Option<&'a str> {
        self.0[role as usize]
    }
}

/// Two files in one role.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict<'a> {
    /// The role.
    pub role: Role,
    /// The file that had it.
    pub first: &'a str,
    /// The file that would have it too.
    pub second: &'a str,
}

impl fmt::Display for Conflict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a model has one {} file, but here are two: {:?} and {:?}", self.role.name(), self.first, self.second)
    }
}

impl core::error::Error for Conflict<'_> {}
