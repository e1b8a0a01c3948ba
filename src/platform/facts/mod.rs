//! What templates can say about the process.
