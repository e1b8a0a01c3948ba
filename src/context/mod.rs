//! Debug contexts.
