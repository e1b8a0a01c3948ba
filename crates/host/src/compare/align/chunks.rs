//! Works out which layers a chunk holds, when one run has fewer chunks than the other.

use std::collections::BTreeMap;

use super::key::Key;
use super::mapping::LayersPerChunk;
use super::piece::Content;
use super::rows::{Cursor, Row, Track};
use super::side::Side;
use crate::compare::limits::{FLOOR, LOST, MAX_LAYERS};
use crate::compare::math::{distance, median, norm, share};

/// From a chunk of one run to the chunk of the other that ends at the same layer.
pub type Ends = BTreeMap<u64, u64>;

/// The relative error between two series over a few of their tokens before `end`, at most 1.
pub fn sample_error(ours: Track<'_>, theirs: Track<'_>, end: u64) -> Option<f32> {
    const SAMPLES: usize = 5;
    let (mut our_cursor, mut their_cursor) = (Cursor::new(ours), Cursor::new(theirs));
    let (mut our_row, mut their_row) = (Row::default(), Row::default());
    let pieces = ours.series.pieces.iter().filter(|piece| piece.content == Content::Numbers);
    let rows = pieces.flat_map(|piece| (piece.first..piece.end().min(end)).map(move |position| (piece, position)));
    let errors = rows.filter_map(|(piece, position)| {
        their_cursor.read_beside(piece, position, &mut their_row).ok().filter(|found| *found)?;
        our_cursor.read(piece, position, &mut our_row).ok().filter(|()| piece.width() == their_row.values.len())?;
        if our_row.lacks_scale && !their_row.lacks_scale {
            let scale = share(norm(&their_row.values), norm(&our_row.values).max(1.0));
            our_row.values.iter_mut().for_each(|value| *value *= scale);
        }
        Some(share(distance(&our_row.values, &their_row.values), norm(&their_row.values)).min(1.0))
    });
    median(errors.take(SAMPLES))
}

/// How badly a way of pairing series fits: the mean logarithm of their errors, so that a fault that spoils most of
/// them does not drown the few that fit well.
pub fn misfit(errors: impl IntoIterator<Item = f32>) -> Option<f32> {
    let logarithms: Vec<f32> = errors.into_iter().map(|error| error.max(FLOOR).ln()).collect();
    (!logarithms.is_empty()).then(|| logarithms.iter().sum::<f32>() / logarithms.len() as f32)
}

pub fn given(layers: &LayersPerChunk, ours: &Side<'_>, theirs: &Side<'_>) -> Ends {
    let count = theirs.chunks().last().map_or(1, |last| last.saturating_add(1));
    match layers {
        LayersPerChunk::Same(size) => ends(&ours.chunks(), count, |_| size.get().into()),
        LayersPerChunk::Each(sizes) => {
            let listed: Vec<u64> = ours.chunks().into_iter().filter(|chunk| *chunk < sizes.len() as u64).collect();
            ends(&listed, count, |chunk| sizes[chunk as usize].get().into())
        }
    }
}

/// `None` when a chunk is the same on both sides, and one side merely lacks some.
pub fn infer(ours: &Side<'_>, theirs: &Side<'_>, end: u64) -> Option<Ends> {
    let (our_last, their_last) = (*ours.chunks().last()?, *theirs.chunks().last()?);
    if our_last == their_last || our_last.max(their_last) >= MAX_LAYERS {
        None
    } else if our_last < their_last {
        infer_for_coarse(ours, theirs, end)
    } else {
        Some(infer_for_coarse(theirs, ours, end)?.into_iter().map(|(theirs, ours)| (ours, theirs)).collect())
    }
}

/// Tries only the regular splits. Matching each chunk to its closest layer would explain away a skipped layer.
fn infer_for_coarse(coarse: &Side<'_>, fine: &Side<'_>, end: u64) -> Option<Ends> {
    let chunks = coarse.chunks();
    let (count, layers) = (chunks.last()? + 1, fine.chunks().last()? + 1);
    let (size, extra) = (layers / count, layers % count);
    let sizes = (1..=layers).take_while(|size| layers.div_ceil(*size) >= count);
    let mut splits: Vec<Ends> = sizes.map(|size| ends(&chunks, layers, |_| size)).collect();
    splits.push(ends(&chunks, layers, |chunk| size + u64::from(chunk < extra)));
    splits.push(ends(&chunks, layers, |chunk| size + u64::from(chunk >= count - extra)));
    splits.push(ends(&chunks, layers, |chunk| size + if chunk + 1 == count { extra } else { 0 }));

    let errors_of = |split: &Ends| -> Vec<f32> {
        let error = |(chunk, layer): (&u64, &u64)| {
            let layer = Track::new(fine, fine.series.get(&Key::output(*layer))?);
            sample_error(Track::new(coarse, &coarse.series[&Key::output(*chunk)]), layer, end)
        };
        split.iter().filter_map(error).collect()
    };
    let errors: Vec<Vec<f32>> = splits.iter().map(errors_of).collect();
    let best = if errors.iter().flatten().any(|error| *error < LOST) {
        let fits =
            errors.iter().enumerate().filter_map(|(index, errors)| Some((index, misfit(errors.iter().copied())?)));
        fits.min_by(|a, b| a.1.total_cmp(&b.1))?.0
    } else if errors.iter().all(Vec::is_empty) || coarse.number_fact("model.layers").is_some_and(|n| count < n.into()) {
        0
    } else {
        // Nothing fits, so the fault is in the first chunk. Take the run to be whole.
        splits.iter().position(|split| split.get(&(count - 1)) == Some(&(layers - 1)))?
    };
    Some(splits.swap_remove(best)).filter(|split| split.iter().any(|(chunk, layer)| chunk != layer))
}

fn ends(chunks: &[u64], layers: u64, size_of: impl Fn(u64) -> u64) -> Ends {
    let end = |chunk: u64| {
        let before: u64 = (0..chunk).map(&size_of).sum();
        (before < layers).then(|| (chunk, (before + size_of(chunk)).min(layers) - 1))
    };
    chunks.iter().copied().filter(|chunk| *chunk < MAX_LAYERS).filter_map(end).collect()
}
