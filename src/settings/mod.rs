//! The settings, and where they come from.
//!
//! The program's own value wins, then the environment, then the property.

pub(crate) mod filter;
mod key;
mod live;
pub(crate) mod properties_file;
mod values;
mod watched_file;

pub use key::Key;
pub(crate) use live::Live;
pub use live::Source;
pub(crate) use values::{Data, Format, RawCacheLayout, Settings, Until};

use crate::value::{Cause, Error};

const fn bad_setting(expected: &'static str) -> Error {
    Error::new(Cause::BadSetting, expected)
}
