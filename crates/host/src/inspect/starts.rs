//! How each sequence of a run begins, so that one can be chosen.

use std::collections::{BTreeMap, BTreeSet};

use llmdump::{Form, Kind};
use serde::Serialize;

use crate::run::{Dump, INPUT_TOKENS, Run};

const MOST_CHARACTERS: usize = 1000;
const MOST_TOKENS: usize = 16;

/// What is replaced, damaged or was never dumped is `None`.
#[derive(Serialize)]
pub struct Start {
    /// Its number.
    pub sequence: u32,
    /// How many of its steps have dumps.
    pub step_count: usize,
    /// Where its first dumped step begins. Above 0, it reused a cache or was dumped late.
    pub first_position: Option<u64>,
    /// The start of its prompt.
    pub text: Option<String>,
    /// The start of its first step's tokens, without padding.
    pub token_ids: Option<Vec<i64>>,
}

#[derive(Default)]
struct Found<'a> {
    steps: BTreeSet<u64>,
    text: Option<&'a Dump>,
    tokens: Option<&'a Dump>,
}

/// In the order of their numbers.
pub fn starts(run: &Run) -> Vec<Start> {
    let mut sequences = BTreeMap::<u32, Found<'_>>::new();
    for dump in run.dumps() {
        let found = sequences.entry(dump.sequence).or_default();
        if dump.kind.has_step() {
            found.steps.insert(dump.step);
        }
        match (dump.kind, run.name(dump)) {
            (Kind::Prompt, "text" | "prompt_text") if dump.form == Form::Text => found.text = found.text.or(Some(dump)),
            (Kind::Inputs, INPUT_TOKENS) if found.tokens.is_none_or(|first| dump.step < first.step) => {
                found.tokens = Some(dump);
            }
            _ => {}
        }
    }
    let start = |(sequence, found): (u32, Found<'_>)| {
        let axis = found.tokens.and_then(|dump| run.describe(dump).ok()?.info().tokens());
        let text = found.text.and_then(|dump| run.load(dump).ok());
        let tokens = found.tokens.and_then(|dump| run.load(dump).ok()).filter(|ids| ids.details().is_numeric());
        Start {
            sequence,
            step_count: found.steps.len(),
            first_position: axis.map(|axis| axis.first_position),
            text: text.map(|text| String::from_utf8_lossy(text.bytes()).chars().take(MOST_CHARACTERS).collect()),
            token_ids: tokens.map(|tokens| {
                let (before, after) = axis.map_or((0, 0), |axis| (axis.padding_before, axis.padding_after));
                let end = tokens.details().info().elements().saturating_sub(after);
                tokens.ids().take(end).skip(before).take(MOST_TOKENS).collect()
            }),
        }
    };
    sequences.into_iter().map(start).collect()
}
