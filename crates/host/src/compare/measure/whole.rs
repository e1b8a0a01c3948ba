//! Compares dumps that have no rows to read: summaries, text, ids and raw bytes.

use anyhow::{Context, Result};
use llmdump::Summary;

use super::alone::Flaw;
use crate::compare::align::{Content, Pair, Piece, Track};
use crate::compare::math::share;
use crate::run::values::scaled_summary;
use crate::run::{Details, Stored};
use crate::verdict::Tolerance;

#[derive(Clone, Copy, Debug, Default)]
pub struct Whole {
    pub step: u64,
    pub tokens: u32,
    pub is_identical: bool,
    /// Whether both have one dtype and scale, so that other bytes mean other values.
    pub is_same_type: bool,
    pub more_nans: bool,
    pub more_infinities: bool,
    pub reference_flaw: Option<Flaw>,
    /// `None` for text, ids and raw bytes.
    pub statistics: Option<[Statistics; 2]>,
}

/// Of the real values.
#[derive(Clone, Copy, Debug)]
pub struct Statistics {
    pub mean: f32,
    pub rms: f32,
}

impl Whole {
    pub fn is_broken(&self) -> bool {
        self.more_nans || self.more_infinities
    }

    pub fn is_differing_summary(&self) -> bool {
        !self.is_identical && self.statistics.is_some()
    }

    /// The least root mean square error that the statistics allow, by the triangle inequality, and the right size.
    fn least_distance(&self) -> Option<(f32, f32)> {
        let [ours, right] = self.statistics?;
        Some(((ours.rms - right.rms).abs().max((ours.mean - right.mean).abs()), right.rms))
    }

    pub fn least_error(&self) -> f32 {
        self.least_distance().map_or(0.0, |(distance, size)| share(distance, size))
    }

    /// Whether the statistics prove that some value is outside `tolerance`.
    pub fn is_outside(&self, tolerance: Tolerance) -> bool {
        let allowed = |size: f32| tolerance.atol + tolerance.rtol * f64::from(size);
        self.least_distance().is_some_and(|(distance, size)| f64::from(distance) > allowed(size))
    }
}

/// `None` unless `beside` holds the same tokens in the same way.
pub fn compare(pair: &Pair<'_>, piece: &Piece<'_>, beside: Option<&Piece<'_>>) -> Result<Option<Whole>> {
    let Some(beside) = beside else { return Ok(None) };
    let is_opaque = piece.content == Content::Opaque;
    let extent = |piece: &Piece<'_>| (piece.first, piece.count, piece.length, piece.width());
    if is_opaque != (beside.content == Content::Opaque) || !is_opaque && extent(piece) != extent(beside) {
        return Ok(None);
    }
    let ((our_details, ours), (details, right)) = (summarise(pair.run, piece)?, summarise(pair.reference, beside)?);
    let (our_info, info) = (our_details.info(), details.info());
    let is_same_type = (our_info.dtype(), our_info.quantization()) == (info.dtype(), info.quantization());
    let statistics = statistics(&our_details, ours).zip(statistics(&details, right));
    Ok(Some(Whole {
        step: piece.dump.step,
        tokens: piece.count,
        is_identical: is_same_type && ours.hash == right.hash,
        is_same_type,
        more_nans: ours.nans > right.nans,
        // A mask may hold any number of −∞.
        more_infinities: ours.positive_infinities > right.positive_infinities
            || ours.negative_infinities > 0 && right.negative_infinities == 0 && right.min > -1e4,
        reference_flaw: Flaw::of_summary(pair.role, &right, info.elements()),
        statistics: statistics.filter(|_| !is_opaque).map(Into::into),
    }))
}

fn summarise(track: Track<'_>, piece: &Piece<'_>) -> Result<(Details, Summary)> {
    let run = track.side.run;
    if piece.dump.stored == Stored::Data {
        let loaded = run.load(piece.dump)?;
        return Ok((loaded.details().clone(), Summary::of(&loaded.tensor())));
    }
    let details = run.describe(piece.dump)?;
    let summary = details.summary.with_context(|| format!("{}: its data is gone", run.address(piece.dump)))?;
    Ok((details, summary))
}

fn statistics(details: &Details, stored: Summary) -> Option<Statistics> {
    if details.info().quantization().is_some_and(|quantization| quantization.axis().is_some()) {
        return None;
    }
    let mut details = details.clone();
    details.summary = Some(stored);
    let real = scaled_summary(&details).filter(|real| !real.rms.is_nan())?;
    Some(Statistics { mean: real.mean as f32, rms: real.rms as f32 })
}
