//! Follows each sequence's steps and tokens, for what may only happen between two steps.

use crate::store::{Begins, Entry};
use crate::value::{Kind, Scalar, Tensor};

/// How many sequences may take turns. One more takes the place of another, and starts afresh.
const SEQUENCES: usize = 8;

/// The longest cycle of tokens that is a loop.
const MAX_PERIOD: usize = 32;
/// A loop has gone round this many times, and over this many tokens: a rule of dashes is none.
const MIN_ROUNDS: usize = 4;
const MIN_TOKENS: usize = 32;

#[derive(Clone, Copy)]
struct Sequence {
    /// One more than its number, or 0.
    key: u32,
    step: u64,
    /// It dumps the tokens that it chooses, which would come again as inputs.
    has_sampled: bool,
    /// The low bits of its last tokens, newest first, and how many of them there are.
    tokens: [u16; MAX_PERIOD],
    count: u8,
    /// For each period, how many tokens in a row have been the one that far back.
    repeats: [u8; MAX_PERIOD],
}

impl Sequence {
    const NONE: Self =
        Self { key: 0, step: 0, has_sampled: false, tokens: [0; MAX_PERIOD], count: 0, repeats: [0; MAX_PERIOD] };

    fn loops_after(&mut self, token: u16) -> bool {
        let (mut loops, mut newer) = (false, token);
        for (index, (earlier, repeats)) in self.tokens.iter_mut().zip(&mut self.repeats).enumerate() {
            let period = index + 1;
            *repeats = if index < self.count.into() && *earlier == token { repeats.saturating_add(1) } else { 0 };
            loops |= usize::from(*repeats) + period >= MIN_TOKENS.max(MIN_ROUNDS * period);
            newer = core::mem::replace(earlier, newer);
        }
        self.count = self.count.saturating_add(1);
        loops
    }
}

pub(super) struct Progress {
    sequences: [Sequence; SEQUENCES],
    /// One more than the highest sequence so far.
    newest: u32,
    /// The sequence that began the current step, and the kind of the last dump.
    leader: u32,
    last: Kind,
}

impl Progress {
    pub const fn new() -> Self {
        Self { sequences: [Sequence::NONE; SEQUENCES], newest: 0, leader: 0, last: Kind::Prompt }
    }

    /// Whether no step is known to be under way.
    pub fn is_between_steps(&self) -> bool {
        matches!(self.last, Kind::Prompt | Kind::Response)
    }

    /// Work that `is_queued` may dump for a step that others have left.
    pub fn note(&mut self, entry: &Entry<'_>, is_queued: bool) -> Begins {
        let (key, step) = (entry.position.sequence.wrapping_add(1), entry.position.step);
        let (last, is_newest) = (core::mem::replace(&mut self.last, entry.kind), key > self.newest);
        self.newest = self.newest.max(key);
        let mut begins_step = false;
        if entry.kind.has_step() {
            let sequence = &mut self.sequences[key as usize % SEQUENCES];
            begins_step = sequence.key != key || step > sequence.step || step < sequence.step && !is_queued;
            if sequence.key != key {
                *sequence = Sequence { key, ..Sequence::NONE };
            }
            if begins_step {
                sequence.step = step;
            }
        }
        // Sequences that share a pass through the model dump their inputs one after the other.
        let shares_pass = last == Kind::Inputs && entry.kind == Kind::Inputs && self.leader != key;
        if shares_pass || !begins_step && !is_newest {
            return Begins::Nothing;
        }
        self.leader = key;
        if is_newest { Begins::Sequence } else { Begins::Step }
    }

    /// Whether the tokens that its sequence generates are in a short cycle, after a dump that was [noted](Self::note).
    pub fn loops_after(&mut self, entry: &Entry<'_>, tokens: &Tensor<'_>) -> bool {
        let sequence = &mut self.sequences[entry.position.sequence.wrapping_add(1) as usize % SEQUENCES];
        let (before, after) = entry.info.tokens().map_or((0, 0), |axis| (axis.padding_before, axis.padding_after));
        let indices = before..entry.info.elements().saturating_sub(after);
        match (entry.kind, entry.name) {
            (Kind::Response, "sampled_token") => sequence.has_sampled = true,
            // A prompt may repeat itself as it likes.
            (Kind::Inputs, "input_tokens") if !sequence.has_sampled && indices.len() == 1 => {}
            _ => return false,
        }
        let ids = indices.filter_map(|index| tokens.get(index)).map(Scalar::to_f64);
        entry.form.has_numbers() && ids.fold(false, |loops, id| sequence.loops_after(id as i64 as u16) | loops)
    }
}
