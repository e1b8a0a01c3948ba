//! Prints values.
