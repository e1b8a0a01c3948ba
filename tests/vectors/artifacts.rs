//! The cases of `artifacts.jsonl`.
