//! Tells what a model is from its files: the backend, each file's role, the device that it was compiled for, and a
//! fingerprint.
//!
//! The rules for backends, roles, metadata and paths are those of Neo-AI DLR, with today's formats added. Names alone
//! need no operating system and no heap:
//!
//! ```
//! use llmdump::model::{Backend, Role, Roles};
//!
//! let names = ["net.json", "net.params", "net.meta", "version.json"];
//! assert_eq!(Backend::of_files(names), Backend::Tvm);
//! assert_eq!(Roles::of(names)?.get(Role::Graph), Some("net.json"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`identify`] gives the backend, sizes and [`Fingerprint`] with only the `os` feature. [`Model`], [`list_files`] and
//! [`metadata_file`] need `std`, and [`Metadata`] needs the `metadata` feature. All are on by default.
//!
//! The functions for paths, such as [`base_name`], take `/`, `\` and drive letters on every platform.
//!
//! # Backends
//!
//! The first row that any file matches decides, and within a row the first such file. A folder's files are taken in the
//! order of their names. Letter case matters.
//!
//! | A file ends in | Backend (code) |
//! |---|---|
//! | `.params`; `_hexagon_model.so`; `.ro`; `saved_model.pb` or `saved_model.pbtxt` | `tvm` (0); `hexagon` (2); `relayvm` (3); `tensorflow` (6) |
//! | `.gguf`; `.pte`; `.tflite`; `.litertlm`; `.onnx`; `.dla`; `.mnn`; `.safetensors` | `gguf` (7); `executorch` (8); `tflite` (9); `litertlm` (10); `onnx` (11); `dla` (12); `mnn` (13); `safetensors` (14) |
//! | `.so`, `.dylib` or `.dll`, by platform, but not DLR's own library | `treelite` (1) |
//! | anything else | `unknown` (5) |
//!
//! `pipeline` (4) is never detected. [`Backend::of_elements`] does the same for parts that are in memory.
//!
//! # Roles
//!
//! | Role | Files |
//! |---|---|
//! | graph | `.json`, except `model-shapes.json`, `hyperparams.json` and `version.json` |
//! | library | the platform's libraries, except DLR's own; `.tensorrt` |
//! | parameters | `.params` |
//! | metadata | `.meta` |
//! | Relay executable | `.ro` |
//!
//! Two files in one role are an error that names both. For backends with codes of 7 and up, many files are normal and
//! only `.meta` has a role.
//!
//! # Which files are the model's
//!
//! A path to a file means that file alone, so give the folder for a model in shards. A folder's model files are those
//! with a role and those in the first two rows of the table of backends. Unless the first row decided, they include
//! configuration, tokenizers and external weights: `.json`, `.model`, `.bin`, `.data`, `.onnx_data`, `.weight` and
//! `.ptd`.
//!
//! Symlinks are followed. Subfolders, hidden files and names that are not UTF-8 are left out. A folder with no model
//! file, or with over 4,096, is an error.
//!
//! # What a run records
//!
//! After [`Dumper::set_model`](crate::Dumper::set_model), each run has these facts.
//!
//! | Fact | Value |
//! |---|---|
//! | `model.path` | The path as it was given. |
//! | `model.backend` | The backend's name. |
//! | `model.file.<name>` | The size of each model file. An empty one is recorded, and reported as an error. |
//! | `model.fingerprint` | 16 hex digits. |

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
