//! The cases of `dump.jsonl`.
