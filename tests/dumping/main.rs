//! The rules of the dump path, through the public API.

#![cfg(unix)]

#[path = "../allocations/mod.rs"]
mod allocations;
mod cache_hints;
mod caches;
mod crashes;
mod damage;
mod folders;
mod formats_agree;
mod guest;
mod hosts;
mod limits;
mod settings;
mod summaries;
mod support;
mod tree;
mod wiring;
