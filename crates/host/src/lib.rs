//! What the `llmdump` tool and its Python package do on a laptop.
//!
//! Data flows one way: a [`run`] is read, aligned with another, measured, judged once, and then shown. Nothing here
//! writes to a terminal. Notes and warnings go to [`log`], and long tasks tell their [`progress`].

pub mod compare;
pub mod device;
pub mod export;
pub mod inspect;
pub mod progress;
pub mod run;
mod staging;
pub mod verdict;
pub mod words;
