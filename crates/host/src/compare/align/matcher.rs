//! Finds the counterpart of each series in the reference.

use std::collections::BTreeMap;
use std::f32::consts::SQRT_2;

use llmdump::Kind;

use super::chunks::{Ends, misfit, sample_error};
use super::key::{EARLIER_TOKENS, Key, OUTPUT, TOKENS};
use super::mapping::Mapping;
use super::rows::{Reorder, Track};
use super::runtime::{Alias, RUNTIMES};
use super::side::Side;
use crate::verdict::{Code, Remark};

/// By the reference's key.
type Matches<'a> = BTreeMap<Key<'a>, Track<'a>>;

pub struct Matcher<'a> {
    pub ours: &'a Side<'a>,
    pub reference: &'a Side<'a>,
    pub mapping: &'a Mapping,
    pub end: u64,
    pub head_dim: Option<u32>,
    pub notes: Vec<Remark>,
}

impl<'a> Matcher<'a> {
    /// The timelines have compared the tokens, however the steps split them.
    pub fn leaves_out(&self, track: &Track<'_>) -> bool {
        let both_have_tokens = !self.ours.timeline.tokens.is_empty() && !self.reference.timeline.tokens.is_empty();
        self.mapping.ignores(track.name())
            || both_have_tokens && matches!(track.series.key.name, TOKENS | EARLIER_TOKENS)
    }

    pub fn match_all(&mut self, split: Option<&Ends>) -> Matches<'a> {
        let mut matches = Matches::new();
        for series in self.ours.series.values() {
            let (mut key, mut track) = (series.key, Track::new(self.ours, series));
            if let Some(split) = split.filter(|_| key.kind.has_chunk()) {
                // Which of its layers another tensor of a chunk belongs to is not known.
                let Some(chunk) = split.get(&key.chunk).filter(|_| key.name == OUTPUT) else { continue };
                key.chunk = *chunk;
            }
            if self.mapping.interleaved.iter().any(|name| name == track.name()) {
                track.reorder = self.head_dim_of(track).map(|head_dim| Reorder::Split { head_dim });
                if track.reorder.is_none() {
                    let text = format!("`{}` was not reordered: the mapping needs a `head_dim`", track.name());
                    self.notes.push(Code::NotReordered.with(text));
                }
            }
            if self.reference.series.contains_key(&key) {
                matches.insert(key, track);
            }
        }
        for runtime in RUNTIMES.iter().filter(|_| split.is_none()) {
            runtime.aliases.iter().for_each(|alias| self.match_alias(&runtime.name, alias, &mut matches));
        }
        self.notes.sort();
        self.notes.dedup();
        matches.retain(|_, track| !self.leaves_out(track));
        for name in ["k", "v"] {
            let is_rotated = |side: &Side<'_>| side.run.fact(&format!("cache.{name}.rotated")) == Some("true");
            let count = matches.len();
            if is_rotated(self.ours) != is_rotated(self.reference) {
                matches.retain(|key, _| (key.kind, key.name) != (Kind::Cache, name));
            }
            if matches.len() < count {
                self.notes
                    .push(Code::RotatedCache.with(format!("cache `{name}` was left out: only one run rotates it")));
            }
        }
        matches
    }

    fn head_dim_of(&self, track: Track<'_>) -> Option<usize> {
        let from_shape = track.series.pieces.first().map(|piece| piece.head_dim).filter(|size| *size > 0);
        self.head_dim.or(from_shape).map(|size| size as usize)
    }

    /// Of the readings that an alias allows, takes the one that fits best over all layers. One faulty layer cannot
    /// turn that vote, so it still shows.
    fn match_alias(&mut self, runtime: &str, alias: &'a Alias, matches: &mut Matches<'a>) {
        let is_runtime = |side: &Side<'_>| side.run.fact("runtime") == Some(runtime);
        let has =
            |side: &Side<'_>, names: &[String]| side.series.keys().any(|key| names.iter().any(|name| name == key.name));
        let is_ours = match (has(self.ours, &alias.own), has(self.reference, &alias.own)) {
            (ours, theirs) if ours != theirs => ours,
            (true, true) if is_runtime(self.ours) != is_runtime(self.reference) => is_runtime(self.ours),
            _ => return,
        };
        let (our_names, their_names) =
            if is_ours { (&alias.own, &alias.transformers) } else { (&alias.transformers, &alias.own) };
        let mut best: Option<(f32, Matches<'a>)> = None;
        for (our_name, their_name) in
            our_names.iter().flat_map(|a| their_names.iter().map(move |b| (a.as_str(), b.as_str())))
        {
            for reordered in [false, true].into_iter().filter(|reordered| alias.rotary || !reordered) {
                let mut reading = Matches::new();
                let mut errors = Vec::new();
                for series in self.ours.series.values().filter(|series| series.key.name == our_name) {
                    let key = Key { name: their_name, ..series.key };
                    let Some(theirs) = self.reference.series.get(&key) else { continue };
                    let (mut ours, theirs) = (Track::new(self.ours, series), Track::new(self.reference, theirs));
                    let head_dim = self.head_dim_of(ours).or(self.head_dim_of(theirs)).filter(|_| reordered);
                    ours.reorder = head_dim.map(|head_dim| match is_ours {
                        true => Reorder::Split { head_dim },
                        false => Reorder::Interleave { head_dim },
                    });
                    errors.extend(sample_error(ours, theirs, self.end));
                    reading.insert(key, ours);
                }
                let fit = misfit(errors).unwrap_or(0.0);
                if !reading.is_empty() && best.as_ref().is_none_or(|best| fit + SQRT_2.ln() < best.0) {
                    best = Some((fit, reading));
                }
            }
        }
        let Some((_, reading)) = best else { return };
        if let Some(track) = reading.values().find(|track| track.reorder.is_some()) {
            let text = format!("each head of `{}` was put into the reference's rotary order", track.name());
            self.notes.push(Code::Reordered.with(text));
        }
        matches.extend(reading);
    }
}
