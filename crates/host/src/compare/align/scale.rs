//! An NPU's integers, which nothing gives a scale. Each series gets the one that suits the reference.

use super::piece::Content;
use super::rows::{Cursor, Row, Track};
use crate::compare::math::{dot, norm};

/// From each end of the run.
const TOKENS: usize = 16;

/// Gives `ours` a scale if it lacks one and `theirs` does not.
pub fn fit(ours: Track<'_>, theirs: Track<'_>, end: u64) {
    let (mut our_cursor, mut their_cursor) = (Cursor::new(ours), Cursor::new(theirs));
    let (mut our_row, mut their_row) = (Row::default(), Row::default());
    let pieces = ours.series.pieces.iter().filter(|piece| piece.content == Content::Numbers);
    let rows = pieces.flat_map(|piece| (piece.first..piece.end().min(end)).map(move |position| (piece, position)));
    let mut votes = Vec::new();
    for (piece, position) in rows.clone().take(TOKENS).chain(rows.rev().take(TOKENS)) {
        if our_cursor.read(piece, position, &mut our_row).is_err() || !our_row.lacks_scale {
            return;
        }
        if their_cursor.read_beside(piece, position, &mut their_row).unwrap_or(false) && !their_row.lacks_scale {
            let width = our_row.values.len().min(their_row.values.len());
            votes.extend(vote(&our_row.values[..width], &their_row.values[..width]));
        }
    }
    if let Some(scale) = weighted_median(votes) {
        ours.series.fitted_scale.get_or_init(|| scale);
    }
}

/// The scale that one token asks for, and its weight. A token that is closer to the reference tells more, so neither a
/// faulty token nor a coarsely rounded one decides.
fn vote(ours: &[f32], theirs: &[f32]) -> Option<(f32, f32)> {
    let (our_norm, their_norm) = (norm(ours), norm(theirs));
    let cosine = dot(ours, theirs) / our_norm / their_norm;
    let scale = their_norm / our_norm;
    scale.is_normal().then(|| (scale, 1.0 / (1.0 - cosine * cosine).max(1e-6)))
}

fn weighted_median(mut votes: Vec<(f32, f32)>) -> Option<f32> {
    votes.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = votes.iter().map(|(_, weight)| weight).sum::<f32>() / 2.0;
    let passes_middle = |(_, weight): &(f32, f32)| {
        left -= weight;
        left <= 0.0
    };
    votes.into_iter().find(passes_middle).map(|(scale, _)| scale)
}
