#![cfg_attr(feature = "metadata", doc = include_str!("../../docs/models.md"))]
#![cfg_attr(not(feature = "metadata"), doc = "Model folders: backends, file roles, devices and fingerprints.")]

mod backend;
mod device;
#[cfg(feature = "std")]
mod error;
#[cfg(feature = "std")]
mod folder;
mod identity;
#[cfg(feature = "metadata")]
mod metadata;
mod path;
mod role;
mod shape;

pub use backend::{Backend, Element};
pub use device::Device;
#[cfg(feature = "std")]
pub use error::ModelError;
#[cfg(feature = "std")]
pub use folder::{Model, ModelFile, list_files, metadata_file};
pub(crate) use identity::describe;
pub use identity::{Fingerprint, Identity, SCRATCH_BYTES, identify};
#[cfg(feature = "metadata")]
pub use metadata::{Input, Metadata};
pub use path::{base_name, parent_folder, split_drive, split_paths};
pub use role::{Conflict, Role, Roles};
pub use shape::{input_shape, is_dynamic};
