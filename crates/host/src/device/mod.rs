//! An Android device, through adb: its settings and its runs.

mod adb;
mod copy;
mod pull;
mod remove;
mod reply;
mod runs;
mod settings;
mod settings_file;

pub use pull::{Pulled, pull};
pub use runs::{DeviceRun, Search};
pub use settings::{Changes, Settings, is_on, short_name};
pub use settings_file::Values;
