//! `dumpkeep=last`, `dumpuntil` and the budget: written by the library, and read as the tool reads them.

#![cfg(unix)]

mod budget;
mod damage;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod deaths;
mod keeping;
mod model;
mod odd_runtimes;
mod stopping;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[path = "../../../../tests/stress/system_calls.rs"]
#[allow(dead_code)] // The stress tests use the rest.
mod system_calls;
