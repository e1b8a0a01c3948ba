//! llmdump's C ABI. cbindgen makes `include/llmdump.h` from this crate, comments included.
//!
//! The top of the header, in `cbindgen.toml`, defines the words that each `# Safety` section uses.

#![no_std]
#![allow(non_camel_case_types, non_upper_case_globals)]
#![warn(clippy::panic, clippy::unwrap_used, clippy::expect_used, clippy::print_stdout)]

// Only `std` can unwind, so a profile that unwinds gets it even without the feature.
#[cfg(any(feature = "full", panic = "unwind"))]
extern crate std;

mod platform;

mod argument;
mod entry;
mod last_error;
mod output;
mod size_prefixed;

// The header declares functions in the order of these modules.
pub mod version;

pub mod result;

pub mod dump;

pub mod tensor;

pub mod run;

pub mod logging;

pub mod sink;

pub mod print;

pub mod template;

pub mod context;

pub mod context_value;

pub mod streamer;

pub mod model;

pub mod model_metadata;
