//! Which positions each step of a run covers, and the token at each.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroU32;

use llmdump::{Form, Kind, Scalar, TensorInfo};

use super::limits::FEW_TOKENS;
use super::side::{EARLIER_TOKENS, EMBEDDINGS, OUTPUT, Side, TOKENS};
use llmdump_host::run::Dump;

/// The tokens of one step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: u64,
    pub count: usize,
    pub padding_before: usize,
    /// With the padding.
    pub length: usize,
    /// The first position that a later step does again, as after a rejected draft.
    pub redone_from: u64,
    /// A hash of the ids. Two drafts for the same positions differ in it.
    pub fed: Option<NonZeroU32>,
}

impl Span {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.count as u64)
    }
}

/// What a step's own dumps say about its tokens.
#[derive(Default)]
pub struct StepTokens {
    start: Option<u64>,
    span: Span,
    ids: Vec<i64>,
    /// From position 0.
    earlier_ids: Vec<i64>,
}

#[derive(Default)]
pub struct Timeline {
    pub spans: BTreeMap<u64, Span>,
    /// By position.
    pub tokens: BTreeMap<u64, i64>,
}

impl Timeline {
    /// Counts positions where the dumps don't give them. Across steps that were not dumped it follows `other`.
    pub fn new(steps: &BTreeMap<u64, StepTokens>, other: &Timeline) -> Self {
        let mut timeline = Self::default();
        let (mut next_step, mut position) = (0, 0u64);
        for (&step, found) in steps {
            let start = found.start.unwrap_or_else(|| match other.spans.get(&step) {
                // Some runtimes number a step by its position.
                _ if step == next_step || step == position => position,
                Some(span) if span.count == found.span.count => span.start,
                _ if position == 0 => 0,
                _ => position.saturating_add(step - next_step),
            });
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&found.ids);
            let span =
                Span { start, fed: NonZeroU32::new(hash as u32).filter(|_| !found.ids.is_empty()), ..found.span };
            // What a rejected draft had past this step's end is gone too.
            if start > 0 {
                timeline.tokens.split_off(&start);
            }
            timeline.tokens.extend((0..start).zip(found.earlier_ids.iter().copied()));
            timeline.tokens.extend((start..span.end()).zip(found.ids.iter().copied()));
            timeline.spans.insert(step, span);
            (next_step, position) = (step.saturating_add(1), span.end());
        }
        let mut redone_from = u64::MAX;
        for span in timeline.spans.values_mut().rev() {
            span.redone_from = redone_from;
            redone_from = redone_from.min(span.start);
        }
        timeline
    }

    pub fn span(&self, step: u64) -> Span {
        self.spans.get(&step).copied().unwrap_or(Span { count: 1, length: 1, redone_from: u64::MAX, ..Span::default() })
    }

    pub fn step_at(&self, position: u64) -> Option<(u64, Span)> {
        let mut spans = self.spans.iter().rev();
        spans.find(|(_, span)| (span.start..span.end()).contains(&position)).map(|(step, span)| (*step, *span))
    }

    /// Whether the tokens before `end` are only a few ids, over and over.
    pub fn is_repetitive(&self, end: u64) -> bool {
        let tokens = self.tokens.range(..end).map(|(_, token)| token);
        let distinct = tokens.clone().collect::<BTreeSet<_>>().len();
        distinct < FEW_TOKENS && tokens.count() > 2 * distinct
    }

    /// The first position at which the two runs were fed different tokens.
    pub fn fork(&self, other: &Timeline) -> Option<u64> {
        let differs =
            |(position, token): &(&u64, &i64)| other.tokens.get(position).is_some_and(|other| other != *token);
        self.tokens.iter().find(differs).map(|(position, _)| *position)
    }
}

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
    let tensor = loaded.tensor();
    let indices = (span.padding_before..).take(span.count);
    indices.map_while(|index| tensor.get(index).map(Scalar::to_f64)).map(|id| id as i64).collect()
}
