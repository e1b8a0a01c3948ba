//! Values that are wrong by themselves, whatever another run holds.

use llmdump::Summary;

use crate::compare::align::{Content, Cursor, Piece, Role, Row, Track};
use crate::compare::math::is_tame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Nan,
    Infinity,
    Zeros,
}

impl Flaw {
    /// Of one token's values.
    pub fn of_row(role: Role, values: &[f32]) -> Option<Self> {
        let count = |is_it: fn(f32) -> bool| values.iter().filter(|value| is_it(**value)).count() as u64;
        let mut summary = Summary::default();
        if !is_tame(values) {
            summary.nans = count(f32::is_nan);
            summary.positive_infinities = count(|value| value == f32::INFINITY);
            summary.negative_infinities = count(|value| value == f32::NEG_INFINITY);
        } else if values.iter().all(|value| *value == 0.0) {
            summary.zeros = values.len() as u64;
        }
        Self::of_summary(role, &summary, values.len())
    }

    /// Masks hold −∞, and so may some of the logits. Embeddings, caches and gates may be zero.
    pub fn of_summary(role: Role, summary: &Summary, count: usize) -> Option<Self> {
        let are_all = |some: u64| some > 0 && some == count as u64;
        let has_infinity = match role {
            Role::Inner => false,
            Role::Logits => summary.positive_infinities > 0 || are_all(summary.negative_infinities),
            _ => summary.positive_infinities > 0 || summary.negative_infinities > 0,
        };
        let is_blank = matches!(role, Role::Layer | Role::Logits) && are_all(summary.zeros);
        let flaws = [(summary.nans > 0, Self::Nan), (has_infinity, Self::Infinity), (is_blank, Self::Zeros)];
        flaws.into_iter().find(|flaw| flaw.0).map(|flaw| flaw.1)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Nan => "NaN",
            Self::Infinity => "infinity",
            Self::Zeros => "only zeros",
        }
    }

    /// The first step of a series that has one, with the positions. What cannot be read is left to `verify`.
    pub fn first_in(track: Track<'_>) -> Option<(u64, Vec<u64>, Self)> {
        let (role, run) = (track.series.key.role(), track.side.run);
        let (mut cursor, mut row) = (Cursor::new(track), Row::default());
        let of_summary = |piece: &Piece<'_>| {
            let details = run.describe(piece.dump).ok()?;
            // Padding may hold anything.
            let summary = details.counted_summary().filter(|_| piece.count == piece.length)?;
            Some((piece.dump.step, Vec::new(), Self::of_summary(role, &summary, details.info().elements())?))
        };
        track.series.pieces.iter().find_map(|piece| match piece.content {
            Content::Opaque => None,
            Content::Summary => of_summary(piece),
            Content::Numbers => {
                // A cache repeats the earlier steps, and holds nothing yet past this one.
                let span = track.side.timeline.span(piece.dump.step);
                let positions = piece.first.max(span.start)..piece.end().min(span.end());
                let count = positions.clone().count();
                let mut flaw_at =
                    |at| cursor.read(piece, at, &mut row).ok().and_then(|()| Self::of_row(role, &row.values));
                let flaws: Vec<_> = positions.filter_map(|at| Some((at, flaw_at(at)?))).collect();
                // A few rows of zeros may be padding that nobody marked.
                let flaw = flaws.iter().map(|it| it.1).find(|flaw| *flaw != Self::Zeros || flaws.len() == count)?;
                Some((piece.dump.step, flaws.iter().filter(|it| it.1 == flaw).map(|it| it.0).collect(), flaw))
            }
        })
    }
}
