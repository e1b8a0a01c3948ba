//! Finds out which tokens each step of a run took in.

use std::collections::BTreeMap;

use llmdump::{Form, Kind, TensorInfo};

use super::key::{EARLIER_TOKENS, EMBEDDINGS, OUTPUT, TOKENS};
use super::side::Side;
use super::timeline::{Span, StepTokens};
use crate::run::Dump;

/// Reads each step's tokens from the dump that says most about them.
pub fn read_steps(side: &Side<'_>) -> BTreeMap<u64, StepTokens> {
    let mut witnesses: BTreeMap<u64, Vec<&Dump>> = BTreeMap::new();
    for name in [TOKENS, EMBEDDINGS, OUTPUT] {
        for series in side.series.values().filter(|series| series.key.name == name) {
            for dump in &series.dumps {
                // One may be torn, and the tokens may lack the position that a tensor has.
                let witnesses = witnesses.entry(dump.step).or_default();
                witnesses.extend((witnesses.len() < 3).then_some(dump));
            }
        }
    }
    for dump in side.series.values().flat_map(|series| &series.dumps).filter(|dump| dump.kind.has_step()) {
        witnesses.entry(dump.step).or_insert_with(|| vec![dump]);
    }
    let mut steps: BTreeMap<_, _> =
        witnesses.into_iter().map(|(step, dumps)| (step, read_step(side, &dumps))).collect();
    for (step, token) in &side.run.followed(side.sequence).tokens {
        if let Some(step) = steps.get_mut(step).filter(|step| step.span.count == 1) {
            step.ids = vec![*token];
        }
    }
    for dump in side.series.values().filter(|series| series.key.name == EARLIER_TOKENS).flat_map(|series| &series.dumps)
    {
        if let Some(step) = steps.get_mut(&dump.step) {
            step.earlier_ids = read_ids(side, dump, Span { count: usize::MAX, ..Span::default() });
        }
    }
    steps
}

fn read_step(side: &Side<'_>, witnesses: &[&Dump]) -> StepTokens {
    let mut found: Option<StepTokens> = None;
    for dump in witnesses {
        let Ok(details) = side.run.describe(dump) else { continue };
        if matches!(details.form, Form::Text | Form::Bytes) || dump.kind == Kind::Cache {
            continue;
        }
        let are_tokens = side.name(dump) == TOKENS;
        let (start, span) = extent(&details.info(), are_tokens);
        match &mut found {
            None => {
                let ids = if are_tokens { read_ids(side, dump, span) } else { Vec::new() };
                found = Some(StepTokens { start, span, ids, ..StepTokens::default() });
            }
            Some(tokens) if start.is_some() && span.count == tokens.span.count => tokens.start = start,
            // The token list holds padding that only the tensor marks.
            Some(tokens) if start.is_some() && span.length == tokens.ids.len() => {
                let ids = tokens.ids[span.padding_before..][..span.count].to_vec();
                *tokens = StepTokens { start, span, ids, ..StepTokens::default() };
            }
            Some(_) => {}
        }
        if found.as_ref().is_some_and(|found| found.start.is_some()) {
            break;
        }
    }
    found.unwrap_or(StepTokens { span: Span { count: 1, length: 1, ..Span::default() }, ..StepTokens::default() })
}

fn extent(info: &TensorInfo<'_>, are_tokens: bool) -> (Option<u64>, Span) {
    let Some(axis) = info.tokens() else {
        let width = if are_tokens { 1 } else { info.shape().last().map_or(1, |width| *width.max(&1)) };
        let count = info.elements() / width;
        return (None, Span { count, length: count, ..Span::default() });
    };
    let length = info.shape()[axis.axis];
    let count = length - axis.padding_before - axis.padding_after;
    (Some(axis.first_position), Span { count, padding_before: axis.padding_before, length, ..Span::default() })
}

fn read_ids(side: &Side<'_>, dump: &Dump, span: Span) -> Vec<i64> {
    let Ok(loaded) = side.run.load(dump) else { return Vec::new() };
    loaded.ids().skip(span.padding_before).take(span.count).collect()
}
