//! Shows what happened inside an on-device LLM, at no cost until it is switched on.
//!
//! Put a site wherever something is worth seeing, and say when a step or a layer begins. Nothing happens until
//! `LLMDUMP_LEVEL=1` is in the environment, or `setprop debug.llm.dumplevel 1` has run on the device. [`settings::Key`]
//! lists the other settings.
//!
//! ```
//! use llmdump::{Kind, Tensor, TokenAxis, dump};
//!
//! let (tokens, hidden) = ([1, 15043, 29991], [0.0f32; 3 * 64]);
//! let dumper = llmdump::global();
//!
//! dump!(Kind::Prompt, "text", "Hello!");
//! dumper.set_step(0);
//! dump!(Kind::Inputs, "input_tokens", &tokens);
//! for layer in 0..2 {
//!     dumper.set_chunk(layer);
//!     dump!(Kind::ChunkOutput, "output", Tensor::new(&hidden, &[3, 64]).and_then(|t| t.with_tokens(TokenAxis::new(0, 0))));
//! }
//! dump!(Kind::Response, "token", 42);
//! ```
//!
//! That writes `llm_dump/prompt/text.txt`, `llm_dump/inference/0/chunk_1/output.npy` and so on. While off, a site costs
//! one load and a branch, and does not evaluate its name or value. Messages go to the `log` crate, with the target
//! `llmdump`; on a host, install a logger to see them.
//!
//! # What can be dumped
//!
//! - Text is a `&str`, or [`Value::text`] for a fragment of UTF-8.
//! - A number is given as it is, and a list as `&[T]`, `&[T; N]` or `&Vec<T>`. A tree writes a list as decimal text,
//!   which is slow, so give activations as a tensor. `dumpdata=summary` summarises a list of more than 64 floats.
//! - Raw bytes are given through [`Value::bytes`].
//! - A tensor is made by [`Tensor::new`], by [`Tensor::from_bytes`] for f16, bf16, fp8, packed and GGML types, or by
//!   [`Tensor::strided`] for a view. [`Tensor::with_quantization`] and [`Tensor::with_tokens`] say more about it.
//!
//! A `Result` can be given as it is, so that a shape which does not fit is counted and logged like any other failure.
//!
//! Use the names `input_tokens`, `embeddings`, `output` and `logits`, and mark the token axis: `llmdump diff` aligns
//! runs by them, and a recording needs the axis to store only a cache's changes.
//!
//! # Threads and prompts
//!
//! - The step and the chunk belong to the dumper, so pool workers see them. [`Dumper::set_position`] changes both at
//!   once.
//! - A thread that works on its own layer names it with [`Site::chunk`]. Queued work takes [`Dumper::position`] along,
//!   and dumps [at](Site::at) that position.
//! - Each prompt of a process is a *sequence*. The next one starts at [`Dumper::next_sequence`], or at the first prompt
//!   site after a step has dumped.
//! - Dumps are written one at a time, by the thread that calls. Slow storage makes it wait; nothing is queued.
//! - A test or a second model can own a [`Dumper`], and use `dump!(dumper: mine, kind, name, value)`.
//!
//! # When a dump fails
//!
//! [`Dumper::dump`] returns an [`Error`] with a [`Cause`], and [`dump!`] ignores it. Either way it is counted in the
//! run and logged once for each cause, and the program goes on.
//!
//! A dump that interrupts another on the same thread, from a signal handler or a sink, is refused and counted; a
//! `set_step` made there takes effect at the next call. A logger may dump.
//!
//! # Features
//!
//! | Feature | Adds | Default |
//! |---|---|---|
//! | none | Only `core`. The program supplies the settings and a sink. | |
//! | `os` | Files, properties and the environment, through `libc` with no `std` and no heap. | yes |
//! | `std` | `store::recording::Reader`, model folders on disk, and systems that are not Unix. | yes |
//! | `logcat` | On Android, messages go to logcat through `android_logger` while the program has no logger. | yes |
//! | `atrace` | On Android, a trace section around each dump, through `ndk-sys`. It links `libandroid`. | yes |
//! | `demangle`, `metadata` | C++ symbol names; reading a model's `.meta` file. | yes |
//! | `disable` | Compiles every dump site away, for an app that ships. | |
//!
//! The dump path never uses Rust's allocator. The C library may allocate when a run opens: to load the time zone or,
//! outside Linux and Android, to list a folder.
//!
//! # Bare metal
//!
//! With `default-features = false` the crate needs only `core`: no operating system and no heap. The program supplies
//! the following.
//!
//! - It fixes a setting with [`Dumper::pin`], or gives settings that change with [`Dumper::set_source`].
//! - It gives somewhere to send bytes, and memory for caches, with [`Dumper::set_sink`]. Without a sink, each dump
//!   fails and is counted.
//! - It may install any logger for the `log` crate. Without one, nobody hears why a setting was ignored or a dump was
//!   lost.
//!
//! These things differ from a system with files.
//!
//! - The output is always a recording, so `dumpdir` and `dumpformat` have no effect. `llmdump export --to tree` makes a
//!   tree of it.
//! - No exit hook marks the recording's end, so call [`Dumper::close`].
//! - There is no clock or process, so a run's start time and process id are 0.
//! - A call never waits for the lock. A dump from an interrupt, another task or a second core during another dump is
//!   refused and counted, and a `set_step` made there takes effect at the next call.
//!
//! `examples/cortex-m` in the repository is a toy model on a Cortex-M4, which writes through semihosting. It has run on
//! qemu's `mps2-an386`, with `core` built from source, and on no real board.
//!
//! ```sh
//! rustup target add thumbv7em-none-eabihf
//! cd examples/cortex-m
//! cargo run --release                 # under qemu-system-arm; prints "13 dumps, 0 lost"
//! llmdump ls recording.llmdump
//! ```
//!
//! # What stays
//!
//! Every documented item and feature keeps working in later versions. Types marked `#[non_exhaustive]` may gain fields
//! or variants, traits may gain methods that have a default, and limits may rise. `#[doc(hidden)]` items and the
//! wording of messages are not promised; match on [`Error::cause`].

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
