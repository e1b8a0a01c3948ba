//! The cases of `template.jsonl`.
