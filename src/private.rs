//! What the C library and the tool need, and nobody else may rely on. They pin this crate's exact version.

use core::sync::atomic::AtomicU8;

pub use crate::platform::{Holder, Uncancellable, at_unload, thread_id};
pub use crate::settings::filter::{Names, Ranges};
pub use crate::settings::properties_file::read_properties;
pub use crate::store::flight::{LAST_PART_FACT, outlives_step};
pub use crate::store::parts::KEPT;
pub use crate::store::tree::{Tree, npy_header};
pub use crate::text::is_litter;
#[cfg(feature = "std")]
pub use crate::text::unicode::to_utf8;
pub use crate::value::plain_dtype;

/// Keeps `gate` equal to the global dumper's level, or 255 until the settings are read.
pub fn mirror_gate(gate: &'static AtomicU8) {
    crate::global::global().mirror_gate(gate);
}
