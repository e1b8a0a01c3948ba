//! Follows each sequence's steps and tokens, for what may only happen between two steps.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::token_loop::RecentTokens;
use crate::store::{Begins, Entry};
use crate::value::{Kind, Scalar, Tensor};

/// How many sequences may take turns. One more takes the place of another, and starts afresh.
const SEQUENCES: usize = 8;

const FED: &str = "input_tokens";
const SAMPLED: &str = "sampled_token";

#[derive(Clone, Copy)]
struct Sequence {
    /// One more than its number, or 0.
    key: u32,
    step: u64,
    /// A hash of the dump that began the step. When that comes again, so has the step.
    first_dump: u32,
    /// The last pass that it dumped in.
    pass: u32,
    /// It dumps the tokens that it chooses, which would come again as inputs.
    has_sampled: bool,
    recent: RecentTokens,
}

impl Sequence {
    const NONE: Self = Self { key: 0, step: 0, first_dump: 0, pass: 0, has_sampled: false, recent: RecentTokens::NONE };
}

pub(super) struct Progress {
    sequences: [Sequence; SEQUENCES],
    /// One more than the highest sequence so far.
    newest: u32,
    /// Counts the passes through the model, each of which is a step of one sequence or of several.
    pass: u32,
    last: Kind,
    /// Whether a step is known to be under way.
    pub is_in_step: bool,
}

impl Progress {
    pub const fn new() -> Self {
        Self { sequences: [Sequence::NONE; SEQUENCES], newest: 0, pass: 0, last: Kind::Prompt, is_in_step: false }
    }

    /// Work that `is_queued` may dump for a step that others have left, but does not feed its tokens again.
    pub fn note(&mut self, entry: &Entry<'_>, is_queued: bool) -> Begins {
        let (key, step) = (entry.position.sequence.wrapping_add(1), entry.position.step);
        let (last, is_newest) = (core::mem::replace(&mut self.last, entry.kind), key > self.newest);
        self.newest = self.newest.max(key);
        let mut begins = if is_newest { Begins::Afresh } else { Begins::Nothing };
        if !entry.kind.has_step() {
            self.is_in_step = false;
            return begins;
        }
        let sequence = &mut self.sequences[key as usize % SEQUENCES];
        let chunk = if entry.kind.has_chunk() { entry.position.chunk } else { 0 };
        let dump = xxh3_64_with_seed(entry.name.as_bytes(), chunk << 3 | entry.kind as u64) as u32;
        let is_new = sequence.key != key;
        let goes_back = step < sequence.step && (!is_queued || entry.name == FED);
        if is_new || goes_back {
            *sequence = Sequence { key, pass: self.pass.wrapping_sub(is_new.into()), ..Sequence::NONE };
        }
        let repeats = !is_new && (goes_back || (step, dump) == (sequence.step, sequence.first_dump));
        if is_new || repeats || step > sequence.step {
            (sequence.step, sequence.first_dump) = (step, dump);
            // Sequences that share a pass dump their inputs one after the other.
            let joins_pass = last == Kind::Inputs && entry.kind == Kind::Inputs && sequence.pass != self.pass;
            begins = match (joins_pass, repeats) {
                (true, _) => Begins::Nothing,
                (_, true) => Begins::Afresh,
                _ => begins.max(Begins::Step),
            };
            self.pass = self.pass.wrapping_add((!joins_pass).into());
        }
        let is_sampled = (entry.kind, entry.name) == (Kind::Response, SAMPLED);
        (sequence.pass, sequence.has_sampled) = (self.pass, sequence.has_sampled || is_sampled);
        self.is_in_step = entry.kind != Kind::Response || sequence.has_sampled && !is_sampled;
        begins
    }

    /// Whether the tokens that its sequence generates are in a short cycle, after a dump that was [noted](Self::note).
    pub fn loops_after(&mut self, entry: &Entry<'_>, tokens: &Tensor<'_>) -> bool {
        let sequence = &mut self.sequences[entry.position.sequence.wrapping_add(1) as usize % SEQUENCES];
        let (before, after) = entry.info.tokens().map_or((0, 0), |axis| (axis.padding_before, axis.padding_after));
        let indices = before..entry.info.elements().saturating_sub(after);
        match (entry.kind, entry.name) {
            (Kind::Response, SAMPLED) => {}
            // A prompt may repeat itself as it likes.
            (Kind::Inputs, FED) if !sequence.has_sampled && indices.len() == 1 => {}
            _ => return false,
        }
        let ids = indices.filter_map(|index| tokens.get(index)).map(Scalar::to_f64);
        entry.form.has_numbers() && ids.fold(false, |loops, id| sequence.recent.loops_after(id as i64 as u16) | loops)
    }
}
