//! The model's own values at a few positions, against which readings are tried.

use std::collections::{BTreeMap, BTreeSet};

use super::likeness::Profile;
use crate::compare::align::{Content, Cursor, Key, Role, Row, Side, Track};

/// What a model computes from a run's tokens.
#[derive(Default)]
pub struct Expected {
    /// Each layer's output, by position.
    pub(super) layers: Vec<BTreeMap<u64, Profile>>,
    pub(super) logits: BTreeMap<u64, Profile>,
    pub(super) width: usize,
    /// 0 if it is not known.
    pub(super) vocabulary: usize,
    /// How many heads the caches have, and their size.
    pub(super) heads: Option<(usize, usize)>,
}

impl Expected {
    /// Each of `layers`, and `logits`, has a row for each of `positions`. `heads` are the caches', with their size.
    pub fn new(positions: &[u64], layers: &[Vec<f32>], logits: &[f32], heads: Option<(usize, usize)>) -> Self {
        let width_of = |rows: &[f32]| rows.len() / positions.len().max(1);
        let by_position = |rows: &[f32], profile: fn(&[f32]) -> Profile| {
            positions.iter().copied().zip(rows.chunks_exact(width_of(rows).max(1)).map(profile)).collect()
        };
        Self {
            layers: layers.iter().map(|rows| by_position(rows, Profile::of_hidden)).collect(),
            logits: by_position(logits, Profile::of_logits),
            width: layers.first().map_or(0, |rows| width_of(rows)),
            vocabulary: width_of(logits),
            heads,
        }
    }

    /// `None` unless `reference` has the numbers of every layer, for some of the tokens of `side`.
    pub(super) fn of(reference: &Side<'_>, side: &Side<'_>) -> Option<Self> {
        let end = side.timeline.fork(&reference.timeline).unwrap_or(u64::MAX);
        let positions: Vec<u64> = positions(side).into_iter().filter(|position| *position < end).collect();
        let rows = |series, profile| rows(Track::new(reference, series), &positions, profile);
        let width = |rows: &BTreeMap<u64, Profile>| rows.values().next().map(Profile::len);
        let layer = |layer| Some(rows(reference.series.get(&Key::output(layer))?, Profile::of_hidden));
        let layers: Vec<_> = (0..reference.chunks().len() as u64).map(layer).collect::<Option<_>>()?;
        let logits = reference.series.values().find(|series| series.key.role() == Role::Logits);
        let fact = |key| reference.number_fact(key).map(|number| number as usize);
        Some(Self {
            width: width(layers.first()?).filter(|width| *width > 0)?,
            vocabulary: logits.and_then(|series| series.pieces.first()).map_or(0, |piece| piece.width()),
            logits: logits.map(|series| rows(series, Profile::of_logits)).unwrap_or_default(),
            layers,
            heads: fact("model.kv_heads").zip(fact("model.head_dim")),
        })
    }

    pub(super) fn positions(&self) -> Vec<u64> {
        let positions = self.layers.iter().chain([&self.logits]).flat_map(BTreeMap::keys);
        Vec::from_iter(positions.copied().collect::<BTreeSet<_>>())
    }

    /// Whether a row of that width may be the logits. Runtimes and models pad the vocabulary.
    pub(super) fn vocabularies(&self) -> std::ops::Range<usize> {
        const MOST_PADDING: usize = 1024;
        let least = self.vocabulary.saturating_sub(MOST_PADDING).max(self.vocabulary - self.vocabulary / 8);
        if self.vocabulary == 0 { 0..0 } else { least..self.vocabulary + MOST_PADDING + 1 }
    }
}

/// The rows that `track` has of `positions`.
pub fn rows(track: Track<'_>, positions: &[u64], profile: fn(&[f32]) -> Profile) -> BTreeMap<u64, Profile> {
    let (mut cursor, mut row) = (Cursor::new(track), Row::default());
    let read = |&position: &u64| {
        let piece = cursor.covering(position).filter(|piece| piece.content == Content::Numbers)?;
        cursor.read(piece, position, &mut row).ok().map(|()| (position, profile(&row.values)))
    };
    positions.iter().filter_map(read).collect()
}

/// From both ends of a few steps of each size, since that is where padding shows.
pub fn positions(side: &Side<'_>) -> Vec<u64> {
    const SIZES: usize = 4;
    const FROM_EACH_END: u64 = 4;
    let (mut taken, mut positions) = (BTreeMap::<_, u64>::new(), BTreeSet::new());
    // A long run may have only the tokens of its early steps.
    let outputs = side.series.values().filter(|series| series.key.role() == Role::Layer);
    let with_outputs: BTreeSet<u64> = outputs.flat_map(|series| &series.pieces).map(|piece| piece.dump.step).collect();
    let spans = side.timeline.spans.iter().filter(|(step, _)| with_outputs.is_empty() || with_outputs.contains(step));
    for (_, span) in spans.filter(|(_, span)| span.fed.is_some() && span.end() <= span.redone_from) {
        let size = (span.start == 0, span.count);
        let has_room = taken.len() < SIZES || taken.contains_key(&size) || span.count == 1;
        if has_room && *taken.entry(size).or_default() < 2 * FROM_EACH_END {
            let is_at_end = |at: &u64| at - span.start < FROM_EACH_END || span.end() - at <= FROM_EACH_END;
            positions.extend((span.start..span.end()).filter(is_at_end));
            *taken.entry(size).or_default() += span.count as u64;
        }
    }
    Vec::from_iter(positions)
}
