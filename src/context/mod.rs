//! Debug contexts, which say which part of a program made a thing.
//!
//! A dump made [under](crate::Site::under) a context carries its id, path name and source location, whether or not a
//! streamer is open. A [`Streamer`] also writes each context, with its values, in Poplar's shape.
//!
//! ```
//! use llmdump::context;
//! use llmdump::context::{Format, Streamer, Value};
//!
//! let (mut stream, mut table) = (Vec::new(), [0; 1024]);
//! let streamer = Streamer::new();
//! streamer.open_sink(&mut stream, Format::Json, Some(&mut table))?;
//! {
//!     let model = streamer.info(context!("model"), "runtime");
//!     let mut layer = streamer.info(context!(model, "layer7"), "runtime");
//!     layer.set("shape", [1, 576])?;
//!     layer.set("rope", Value::Map(&[("base", 1e4.into()), ("neox", true.into())]))?;
//!     assert!(layer.set("shape", "again").is_err());
//!     assert_eq!(layer.path()?, "model/layer7");
//! }
//! streamer.close()?;
//! drop(streamer);
//!
//! let document: serde_json::Value = serde_json::from_slice(&stream)?;
//! let (layer, model) = (&document["contexts"][0], &document["contexts"][1]);
//! assert_eq!(layer["parentId"], model["id"]);
//! assert_eq!(layer["rope"]["neox"], true);
//! assert_eq!(document["stringTable"][layer["name"].as_u64().unwrap() as usize], "layer7");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Most programs use the process's own [`streamer()`] instead: they call [`Streamer::open_file`] on it once, and then
//! [`Info::new`] anywhere.
//!
//! # The three types
//!
//! | Type | Holds | Made by |
//! |---|---|---|
//! | [`Context`] | A name, a location and perhaps a parent. It borrows them, and is `Copy`. | `context!()`, `context!(name)`, `context!(parent, name)`; `Context::new(name)`, `parent.context(name)` |
//! | [`Info`] | A context, an id, a layer and values. Its record is written when it is dropped. | `Info::new(context, layer)`, `streamer.info(context, layer)` |
//! | [`NameAndId`] | A name, an id and the parent's path name, in 512 bytes. It borrows nothing, and is `Copy`. | `parent.name_and_id(name)`; `NameAndId::new`, `from_name`, `from_id` |
//!
//! - A parent is an info or a name-and-id. A child borrows its parent, so its record comes first. Use a name-and-id for
//!   queued work that may outlive the info.
//! - A path name is the names from the root, joined by `/`, with empty ones skipped.
//! - Ids count from 1 across the process, and 0 means no parent.
//! - The functions capture the caller's file and line, and the [macro](crate::context!) adds the function.
//!   [`Context::at`] gives another location.
//!
//! A path name may have [`MAX_PATH`] bytes. Beyond that, `path()` and `name_and_id()` return [`Cause::TooLong`], as do
//! those of its children. The record is still whole, and a dump keeps the id and the location and has the path `<path
//! too long>`.
//!
//! # The document
//!
//! ```json
//! {"contexts":[
//! {"id":2,"layer":"runtime","name":0,"location":{"fileName":1,"functionName":2,"lineNumber":9},"parentId":1,"shape":[1,576]}
//! ,{"id":1,"layer":"runtime","name":3,"location":{"fileName":1,"functionName":2,"lineNumber":8}}
//! ],"stringTable":["layer7","src/main.rs","app::main","model"]}
//! ```
//!
//! `name` is the record's own name, without its parents'. It, `fileName` and `functionName` are indices into
//! `stringTable`, which has no duplicates. A root has no `parentId`. CBOR is the default and has the same structure,
//! with `contexts` of indefinite length and 64-bit floats. CBOR keeps NaN and the infinities, where JSON has `null`.
//!
//! If the process is killed before the stream is closed, the file has every record that had ended but no string table,
//! and decoders refuse it as cut short. Append `]}` to JSON, or the bytes `ff 60 80` to CBOR, to read the records.
//! Dumps keep their own contexts.

mod document;
mod handle;
mod info;
mod place;
mod storage;
mod streamer;
mod table;
mod value;

pub use document::Format;
pub use handle::NameAndId;
pub use info::Info;
pub use place::{Context, Location};
pub use streamer::{Streamer, streamer};
pub use value::{Slot, ToValue, Value};

use crate::value::{Cause, Error};

/// The longest path name, in bytes.
pub const MAX_PATH: usize = 500;

/// How many lists and maps may lie inside each other.
pub const MAX_DEPTH: usize = 32;

/// The most keys in one info, and in one map.
pub const MAX_KEYS: usize = 4096;

const PATH_TOO_LONG: Error = Error::new(Cause::TooLong, "a context's path name is over 500 bytes");

/// The pieces of a path name, which skips empty names.
#[inline]
fn joined<'a>(parent: &'a str, name: &'a str) -> [&'a str; 3] {
    [parent, if parent.is_empty() || name.is_empty() { "" } else { "/" }, name]
}
