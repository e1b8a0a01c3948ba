//! The dump path under threads, kills, failing calls and full disks. `docs/stress.md` says how to run it.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod audit;
mod faults;
mod forks;
mod full_volume;
mod harness;
mod kills;
mod large_files;
mod logger;
mod memory;
mod races;
mod script;
mod stack;
#[path = "../dumping/support.rs"]
#[allow(dead_code)] // The other target uses the rest.
mod support;
mod system_calls;
mod threads;
