//! Shows what happened inside an on-device LLM, at no cost until it is switched on.
//!
#![doc = include_str!("../docs/rust.md")]
#![no_std]
#![deny(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]
// The library is a guest in someone else's process.
#![cfg_attr(not(test), warn(clippy::panic, clippy::unwrap_used, clippy::expect_used, clippy::print_stdout))]

#[cfg(any(feature = "std", test))]
extern crate std;

#[cfg(target_endian = "big")]
compile_error!("llmdump stores memory as it is, and its formats are little-endian");

mod value;

#[allow(unsafe_code)]
mod platform;

pub mod print;
pub mod template;
mod text;

pub mod context;
pub mod model;
pub mod settings;

pub mod store;

mod dumper;

mod global;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

pub use dumper::{Dumper, Site, Status};
pub use global::global;
pub use store::drops::Drops;
pub use value::{
    Cause, DType, Element, Error, Form, GgmlType, IntoValue, Kind, Level, MAX_RANK, Origin, Position, Quantization,
    Scalar, Sink, Summary, Tensor, TensorInfo, TokenAxis, Value,
};
