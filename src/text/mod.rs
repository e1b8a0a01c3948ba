//! Text, without a heap.

pub(crate) mod glob;
pub(crate) mod json;
pub(crate) mod unicode;

use core::fmt;

/// Takes a warning from code that must not log by itself, because a lock is held.
pub(crate) type Warn<'a> = &'a mut dyn FnMut(fmt::Arguments<'_>);
