//! The settings, and where they come from.
//!
//! The program's own value wins, then the environment, then the property. See `docs/settings.md`.

mod filter;
mod key;
mod live;
mod properties_file;
mod values;

pub use filter::{Names, Ranges};
pub use key::Key;
pub(crate) use live::Live;
pub use live::Source;
pub use properties_file::read_properties;
pub(crate) use values::{Data, Format, RawCacheLayout, Settings};

use crate::value::{Cause, Error};

const fn bad_setting(expected: &'static str) -> Error {
    Error::new(Cause::BadSetting, expected)
}
