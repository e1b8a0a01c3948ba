//! Which positions each step of a run covers, and the token at each.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroU32;

use crate::compare::limits::FEW_TOKENS;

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
    pub start: Option<u64>,
    pub span: Span,
    pub ids: Vec<i64>,
    /// From position 0.
    pub earlier_ids: Vec<i64>,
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
