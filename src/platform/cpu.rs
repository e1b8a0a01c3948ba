//! What the processor can do.
