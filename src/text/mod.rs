//! Text, without a heap.

pub(crate) mod glob;
pub(crate) mod json;
