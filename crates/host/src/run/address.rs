//! A dump's address, which is how users name it and how a tree with no index says what it is.

use llmdump::{Kind, Position};
use serde::Serialize;

use super::{Dump, Run};

/// Which dump is meant.
#[derive(Serialize)]
pub struct Place<'a> {
    /// As [`Run::address`] gives it.
    pub path: String,
    name: &'a str,
    kind: &'static str,
    sequence: u32,
    step: Option<u64>,
    chunk: Option<u64>,
}

impl<'a> Place<'a> {
    /// Names `dump`.
    pub fn of(run: &'a Run, dump: &Dump) -> Self {
        Self::named(dump, run.name(dump))
    }

    pub(crate) fn named(dump: &Dump, name: &'a str) -> Self {
        Self {
            path: address(dump, name),
            name,
            kind: dump.kind.name(),
            sequence: dump.sequence,
            step: dump.kind.has_step().then_some(dump.step),
            chunk: dump.kind.has_chunk().then_some(dump.chunk),
        }
    }
}

impl Run {
    /// The dump's path in a tree, without an extension: `inference/3/chunk_7/output`.
    pub fn address(&self, dump: &Dump) -> String {
        address(dump, self.name(dump))
    }

    /// Whether `end` is the dump's address, or whole parts at its end.
    pub fn address_ends_in(&self, dump: &Dump, end: &str) -> bool {
        // Not through `address`, which is too slow for a million dumps.
        let Some(folders) = end.strip_suffix(self.name(dump)) else { return false };
        let Some(folders) = folders.strip_suffix('/') else { return folders.is_empty() };
        let is_step = |part: &str| part.parse() == Ok(dump.step);
        let is_chunk = |part: &str| part.strip_prefix("chunk_").is_some_and(|chunk| chunk.parse() == Ok(dump.chunk));
        let is_inference = |part: &str| part == "inference";
        let tests: &[&dyn Fn(&str) -> bool] = match dump.kind {
            Kind::Prompt => &[&|part| part == "prompt"],
            Kind::ChunkOutput => &[&is_chunk, &is_step, &is_inference],
            Kind::Cache => &[&|part| part == "cache_outputs", &is_chunk, &is_step, &is_inference],
            Kind::Response => &[&|part| part == "response", &is_step, &is_inference],
            _ => &[&is_step, &is_inference],
        };
        let mut tests = tests.iter();
        folders.rsplit('/').all(|part| tests.next().is_some_and(|test| test(part)))
    }
}

fn address(dump: &Dump, name: &str) -> String {
    let (step, chunk) = (dump.step, dump.chunk);
    match dump.kind {
        Kind::Prompt => format!("prompt/{name}"),
        Kind::ChunkOutput => format!("inference/{step}/chunk_{chunk}/{name}"),
        Kind::Cache => format!("inference/{step}/chunk_{chunk}/cache_outputs/{name}"),
        Kind::Response => format!("inference/{step}/response/{name}"),
        _ => format!("inference/{step}/{name}"),
    }
}

/// The inverse of [`Run::address`].
pub(super) fn parse(address: &str) -> Option<(Kind, Position, &str)> {
    let mut position = Position::default();
    if let Some(name) = address.strip_prefix("prompt/") {
        return Some((Kind::Prompt, position, name));
    }
    let (step, rest) = address.strip_prefix("inference/")?.split_once('/')?;
    position.step = step.parse().ok()?;
    if let Some(name) = rest.strip_prefix("response/") {
        return Some((Kind::Response, position, name));
    }
    let in_chunk = rest.strip_prefix("chunk_").and_then(|rest| rest.split_once('/'));
    let Some((Ok(chunk), rest)) = in_chunk.map(|(chunk, rest)| (chunk.parse(), rest)) else {
        return Some((Kind::Inputs, position, rest));
    };
    position.chunk = chunk;
    Some(match rest.strip_prefix("cache_outputs/") {
        Some(name) => (Kind::Cache, position, name),
        None => (Kind::ChunkOutput, position, rest),
    })
}
