//! The tool as users run it, on runs that the library writes.

#![cfg(unix)]

mod browse;
mod damage;
mod description;
mod device;
mod export;
mod json;
mod patterns;
mod plain;
mod settings;
mod stored;
mod support;
