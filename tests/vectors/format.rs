//! The cases of `format.jsonl`.
