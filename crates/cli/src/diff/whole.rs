//! Compares dumps that have no rows to read: summaries, text, ids and raw bytes.

use anyhow::{Context, Result};
use llmdump::Summary;

use super::align::Tracks;
use super::piece::{Content, Piece};
use super::rows::Track;
use super::tolerance::Tolerance;
use crate::run::{Details, Stored};

#[derive(Clone, Copy, Debug, Default)]
pub struct Whole {
    pub step: u64,
    pub tokens: u32,
    pub is_identical: bool,
    /// Whether both have one dtype and scale, so that other bytes mean other values.
    pub is_same_type: bool,
    pub more_nans: bool,
    pub more_infinities: bool,
    pub reference_has_nan: bool,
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
    /// The least relative error that the statistics allow, by the triangle inequality.
    pub fn least_error(&self) -> f32 {
        self.statistics.map_or(0.0, |[ours, right]| {
            super::math::share((ours.rms - right.rms).abs().max((ours.mean - right.mean).abs()), right.rms)
        })
    }

    /// Whether the statistics prove that some value is outside `tolerance`.
    pub fn is_outside(&self, tolerance: Tolerance) -> bool {
        let allowed = |right: Statistics| tolerance.atol + tolerance.rtol * f64::from(right.rms);
        self.statistics.is_some_and(|[_, right]| f64::from(self.least_error() * right.rms) > allowed(right))
    }
}

/// `None` unless `beside` holds the same tokens in the same way.
pub fn compare(tracks: &Tracks<'_>, piece: &Piece<'_>, beside: Option<&Piece<'_>>) -> Result<Option<Whole>> {
    let Some(beside) = beside else { return Ok(None) };
    let is_opaque = piece.content == Content::Opaque;
    let extent = |piece: &Piece<'_>| (piece.first, piece.count, piece.length, piece.width());
    if is_opaque != (beside.content == Content::Opaque) || !is_opaque && extent(piece) != extent(beside) {
        return Ok(None);
    }
    let ((our_details, ours), (details, right)) = (summarise(tracks.run, piece)?, summarise(tracks.reference, beside)?);
    let (our_info, info) = (our_details.info(), details.info());
    let is_same_type = (our_info.dtype(), our_info.quantization()) == (info.dtype(), info.quantization());
    let statistics = statistics(&our_details, &ours).zip(statistics(&details, &right));
    Ok(Some(Whole {
        step: piece.dump.step,
        tokens: piece.count,
        is_identical: is_same_type && ours.hash == right.hash,
        is_same_type,
        more_nans: ours.nans > right.nans,
        // A mask may hold any number of −∞.
        more_infinities: ours.positive_infinities > right.positive_infinities
            || ours.negative_infinities > 0 && right.negative_infinities == 0 && right.min > -1e4,
        reference_has_nan: right.nans > 0,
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

fn statistics(details: &Details, summary: &Summary) -> Option<Statistics> {
    let (scale, zero_point) = match details.info().quantization() {
        Some(quantization) if quantization.axis().is_some() => return None,
        Some(quantization) => quantization.get(0),
        None => (1.0, 0),
    };
    let (scale, zero) = (f64::from(scale), f64::from(zero_point));
    let mean_square = summary.rms.powi(2) - 2.0 * zero * summary.mean + zero * zero;
    let (mean, rms) = ((summary.mean - zero) * scale, mean_square.max(0.0).sqrt() * scale.abs());
    // Raw bytes have a hash and no statistics, even once they are described.
    (!summary.rms.is_nan()).then_some(Statistics { mean: mean as f32, rms: rms as f32 })
}
