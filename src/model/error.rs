//! What can be wrong with a model, with the files concerned.

use core::fmt;
use std::path::{Path, PathBuf};
use std::string::{String, ToString};

use super::{Conflict, Device, Role};

/// Why a model or its metadata cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelError {
    /// Nothing has this path.
    NotFound(PathBuf),
    /// A file or folder cannot be read as a model.
    Unreadable {
        /// The file or folder.
        path: PathBuf,
        /// Why not.
        reason: String,
    },
    /// This model file has no bytes.
    Empty(PathBuf),
    /// Two files are in one role.
    Multiple {
        /// The role.
        role: Role,
        /// Both files.
        files: [String; 2],
    },
    /// There is no `.meta` file.
    NoMetadata,
    /// The metadata names no device.
    NoDeviceType,
    /// The metadata is not JSON, or has a value of the wrong type.
    BadMetadata {
        /// The file, unless the metadata came from memory.
        path: Option<PathBuf>,
        /// What is wrong, and at which line and column or key.
        reason: String,
    },
    /// The model was compiled for another device.
    DeviceMismatch {
        /// The device as the metadata names it.
        required: String,
        /// The device in use.
        in_use: Device,
    },
}

impl ModelError {
    pub(super) fn unreadable(path: &Path, reason: impl fmt::Display) -> Self {
        Self::Unreadable { path: path.into(), reason: reason.to_string() }
    }

    pub(super) fn io(path: &Path, error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory => Self::NotFound(path.into()),
            _ => Self::unreadable(path, error),
        }
    }
}

impl From<Conflict<'_>> for ModelError {
    fn from(conflict: Conflict<'_>) -> Self {
        Self::Multiple { role: conflict.role, files: [conflict.first.into(), conflict.second.into()] }
    }
}

// Names are quoted and escaped, so that one cannot send commands to a terminal.
impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound(path) => write!(f, "{path:?}: no such file or folder"),
            Self::Unreadable { path, reason } => write!(f, "{path:?}: {reason}"),
            Self::Empty(path) => write!(f, "{path:?}: the model file is empty"),
            Self::Multiple { role, files: [first, second] } => Conflict { role: *role, first, second }.fmt(f),
            Self::NoMetadata => f.write_str("the model has no .meta file"),
            Self::NoDeviceType => f.write_str("the metadata has no Requirements.TargetDeviceType"),
            Self::BadMetadata { path: Some(path), reason } => write!(f, "{path:?}: bad metadata: {reason}"),
            Self::BadMetadata { path: None, reason } => write!(f, "bad metadata: {reason}"),
            Self::DeviceMismatch { required, in_use } => {
                write!(f, "the model was compiled for {required:?}, but the device in use is {in_use}")
            }
        }
    }
}

impl core::error::Error for ModelError {}
