//! Runs, with every dump given its token positions.

use std::collections::BTreeMap;

use anyhow::Result;
use llmdump::{DType, Kind};

use super::key::Key;
use super::mapping::{LayersPerChunk, Mapping};
use super::piece::Content;
use super::rows::{Cursor, Row, Track, hides_integers};
use super::side::Side;
use super::steps::read_steps;
use super::timeline::Timeline;
use crate::run::Run;

/// The run, the reference and perhaps the baseline. A run with gaps in its steps takes positions from one without.
pub fn arrange<'a>(
    run: &'a Run,
    reference: &'a Run,
    baseline: Option<&'a Run>,
    sequence: Option<u32>,
    mapping: &'a Mapping,
) -> Result<Vec<Side<'a>>> {
    // A reference is usually made for one sequence, and need not number it as the run does.
    let sequence_of = |other: &Run| sequence.filter(|_| other.sequences().len() > 1);
    let mut run = Side::new(run, "run", sequence, Some(mapping))?;
    let mut reference = Side::new(reference, "reference", sequence_of(reference), None)?;
    let baseline = baseline.map(|other| Side::new(other, "baseline", sequence_of(other), Some(mapping)));
    let mut baseline = baseline.transpose()?;

    // Two runs with drafts can still be compared step by step.
    if !reference.has_drafts() {
        [&mut run].into_iter().chain(&mut baseline).for_each(Side::leave_out_drafts);
    }
    let (steps, reference_steps) = rayon::join(|| read_steps(&run), || read_steps(&reference));
    run.place(Timeline::new(&steps, &Timeline::new(&reference_steps, &Timeline::default())));
    reference.place(Timeline::new(&reference_steps, &run.timeline));
    if let Some(baseline) = &mut baseline {
        baseline.place(Timeline::new(&read_steps(baseline), &run.timeline));
    }
    for side in [&mut run].into_iter().chain(&mut baseline) {
        // Where the reference has round numbers too, they are the model's own.
        side.hides_integers = hides_integers(side) && !hides_integers(&reference);
    }
    Ok([run, reference].into_iter().chain(baseline).collect())
}

/// One sequence of a run by token position, exactly as [`diff`](crate::compare::diff) reads it.
pub struct Placed<'a>(Side<'a>);

/// The real values of one dump, as a row for each token and without padding.
pub struct Rows {
    /// The dump's address.
    pub path: String,
    /// The position of the first row.
    pub first: u64,
    /// How many values a row has.
    pub width: usize,
    /// The rows, one after the other.
    pub values: Vec<f32>,
    /// The size of a head where the shape shows one, else 0.
    pub head_dim: u32,
    /// As stored.
    pub dtype: DType,
    /// The root mean square of the error from storing a value, as a share of it.
    pub relative_rounding: f32,
    /// The same for integers, in the values' units.
    pub absolute_rounding: f32,
}

impl<'a> Placed<'a> {
    /// Places `sequence`, or else the last one.
    pub fn new(run: &'a Run, sequence: Option<u32>, mapping: &'a Mapping) -> Result<Self> {
        let mut side = Side::new(run, "run", sequence, Some(mapping))?;
        side.leave_out_drafts();
        side.place(Timeline::new(&read_steps(&side), &Timeline::default()));
        side.hides_integers = hides_integers(&side);
        run.require_unchanged().map(|()| Self(side))
    }

    pub(in crate::compare) fn side(&self) -> &Side<'a> {
        &self.0
    }

    /// Each step with its first position and its number of tokens. A later one may go back over an earlier one.
    pub fn steps(&self) -> Vec<(u64, u64, usize)> {
        self.0.timeline.spans.iter().map(|(step, span)| (*step, span.start, span.count)).collect()
    }

    /// As the mapping gives them, or else the description.
    pub fn layers_per_chunk(&self) -> Option<&'a LayersPerChunk> {
        self.0.layers_per_chunk()
    }

    /// The token at each position.
    pub fn tokens(&self) -> &BTreeMap<u64, i64> {
        &self.0.timeline.tokens
    }

    /// The kind, chunk and name of each tensor, in the order made.
    pub fn series(&self) -> Vec<(Kind, u64, &'a str)> {
        let mut series: Vec<_> = self.0.series.values().collect();
        series.sort_by_key(|series| series.order);
        series.into_iter().map(|series| (series.key.kind, series.key.chunk, series.key.name)).collect()
    }

    /// `None` if the step has no such dump, or only a summary, text or bytes.
    pub fn rows(&self, kind: Kind, chunk: u64, name: &str, step: u64) -> Result<Option<Rows>> {
        let series: &BTreeMap<Key<'_>, _> = &self.0.series;
        let Some(series) = series.get(&Key { kind, chunk, name }) else { return Ok(None) };
        let Some(piece) = series.of_step(step).last().filter(|piece| piece.content == Content::Numbers) else {
            return Ok(None);
        };
        let (mut cursor, mut row) = (Cursor::new(Track::new(&self.0, series)), Row::default());
        let (mut values, mut relative_rounding, mut absolute_rounding) = (Vec::new(), f32::INFINITY, 0f32);
        for position in piece.first..piece.end() {
            cursor.read(piece, position, &mut row)?;
            values.extend_from_slice(&row.values);
            // One row, as of zeros, can seem coarser than its type.
            relative_rounding = relative_rounding.min(row.relative_rounding);
            absolute_rounding = absolute_rounding.max(row.absolute_rounding);
        }
        Ok((piece.count > 0).then_some(Rows {
            path: self.0.run.address(piece.dump),
            first: piece.first,
            width: piece.width(),
            values,
            head_dim: piece.head_dim,
            dtype: self.0.run.describe(piece.dump)?.info().dtype(),
            relative_rounding,
            absolute_rounding,
        }))
    }
}
