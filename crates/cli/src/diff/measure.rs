//! Reads one pair of series, token by token.

use anyhow::Result;
use llmdump::Kind;

use super::align::{Alignment, Pair, Role, Tracks};
use super::gap::{Gap, Meter};
use super::math::{are_same, is_permutation, is_tame, largest_difference, norm, share};
use super::piece::{Content, Piece};
use super::readers::Readers;
use super::repeats::Repeats;
use super::rows::Track;
use super::tolerance::Tolerance;
use super::whole::{self, Whole};

/// One token of one dump, or one head of that in a cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub step: u64,
    pub position: u64,
    pub head: Option<u32>,
    /// The run against the reference.
    pub gap: Gap,
    pub baseline: Option<BaselineGaps>,
    /// The run has NaN or infinity where the reference has not.
    pub is_broken: bool,
    pub is_zero: bool,
    /// How many values are outside the tolerance, if one was given.
    pub violations: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct BaselineGaps {
    /// The baseline against the reference.
    pub noise: Gap,
    /// The run against the baseline. Whatever error they share cancels.
    pub direct: Gap,
}

/// Sums over one dump of the run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub step: u64,
    pub tokens: u32,
    pub differs: bool,
    pub largest_error: f32,
    pub run_energy: f64,
    pub reference_energy: f64,
    pub error_energy: f64,
}

/// What could not be compared.
#[derive(Debug, Default)]
pub struct Omissions {
    pub damage: Option<String>,
    pub misfit: Option<String>,
    /// The first step with NaN in the reference.
    pub reference_nan: Option<u64>,
    /// Rows of the run that the reference lacks.
    pub missing_rows: u64,
    /// Rows of the reference that the run lacks.
    pub unused_rows: u64,
}

pub struct Meters {
    pub run: Meter,
    pub noise: Meter,
    pub direct: Meter,
}

pub struct Measured {
    pub cells: Vec<Cell>,
    pub totals: Vec<Totals>,
    /// Dumps that could be compared only as a whole.
    pub wholes: Vec<Whole>,
    pub meters: Meters,
    pub width: usize,
    /// The worst cell, if it holds the right values in another order.
    pub permuted: Option<usize>,
    pub omissions: Omissions,
}

/// Makes two rows fit for arithmetic. Returns whether `ours` has a NaN or an infinity that `right` lacks.
fn tame(ours: &mut [f32], right: &mut [f32]) -> bool {
    const LARGEST: f32 = 1e15;
    // Masks use −∞, or a number low enough to act like it.
    const MASKED: f32 = -1e4;
    let mut is_broken = false;
    for (ours, right) in ours.iter_mut().zip(right) {
        let both_masked = *ours <= MASKED && *right <= MASKED && ours.min(*right) < -LARGEST;
        if both_masked || !ours.is_finite() || right.is_nan() {
            is_broken |= !both_masked && ours != right && !right.is_nan();
            (*ours, *right) = (0.0, 0.0);
        }
        (*ours, *right) = (ours.clamp(-LARGEST, LARGEST), right.clamp(-LARGEST, LARGEST));
    }
    is_broken
}

struct Pass<'a, 'p> {
    alignment: &'p Alignment<'a>,
    pair: &'p Pair<'a>,
    tolerance: Option<Tolerance>,
    readers: Readers<'a>,
    measured: Measured,
    repeats: Repeats,
    /// The index, error and values of the worst cell so far.
    worst: (usize, f32, Vec<f32>, Vec<f32>),
}

/// Calls `advance` after each dump of the run.
pub fn measure<'a>(
    alignment: &Alignment<'a>,
    pair: &Pair<'a>,
    tolerance: Option<Tolerance>,
    advance: &dyn Fn(),
) -> Measured {
    let layers = pair.layer_count();
    let Tracks { run, reference, .. } = pair.tracks;
    let measured = Measured {
        cells: Vec::new(),
        totals: Vec::new(),
        wholes: Vec::new(),
        meters: Meters { run: Meter::new(layers), noise: Meter::new(layers), direct: Meter::new(layers) },
        width: 0,
        permuted: None,
        omissions: Omissions::default(),
    };
    let readers = Readers::new(alignment, pair);
    let mut pass =
        Pass { alignment, pair, tolerance, readers, measured, repeats: Repeats::default(), worst: Default::default() };
    let mut damage = run.series.damage.clone().or(reference.series.damage.clone());
    for piece in &run.series.pieces {
        if let Err(error) = pass.compare_piece(piece) {
            damage.get_or_insert_with(|| format!("{error:#}"));
        }
        advance();
    }
    let (mut measured, (worst, _, ours, right)) = (pass.measured, pass.worst);
    measured.permuted = is_permutation(&ours, &right).then_some(worst);
    measured.omissions.damage = damage;
    let shared = positions(run, alignment.end).saturating_sub(measured.omissions.missing_rows);
    measured.omissions.unused_rows = positions(reference, alignment.end).saturating_sub(shared);
    measured.totals.shrink_to_fit();
    measured
}

/// How many positions before `end` a series holds.
fn positions(track: Track<'_>, end: u64) -> u64 {
    let (mut count, mut reached) = (0, 0);
    for piece in &track.series.pieces {
        count += piece.end().min(end).saturating_sub(piece.first.max(reached));
        reached = reached.max(piece.end());
    }
    count
}

impl<'a> Pass<'a, '_> {
    fn compare_piece(&mut self, piece: &'a Piece<'a>) -> Result<()> {
        let span = self.pair.tracks.run.side.timeline.span(piece.dump.step);
        let has_step = piece.dump.kind.has_step();
        if piece.count == 0 || has_step && span.start >= self.alignment.end {
            return Ok(());
        }
        let cursor = &self.readers.reference.cursor;
        let beside = cursor.find(piece, piece.end() - 1);
        if piece.content != Content::Numbers || beside.is_some_and(|beside| beside.content != Content::Numbers) {
            // These hold something for each token of their step, so those of another split cannot be equal.
            let is_by_token = matches!(piece.dump.kind, Kind::Inputs | Kind::ChunkOutput);
            let count = |beside: &Piece<'_>| self.pair.tracks.reference.side.timeline.span(beside.dump.step).count;
            let beside =
                beside.filter(|beside| piece.content != Content::Opaque || !is_by_token || count(beside) == span.count);
            if !has_step || span.end() <= self.alignment.end {
                match whole::compare(&self.pair.tracks, piece, beside)? {
                    Some(whole) => self.measured.wholes.push(whole),
                    None => self.measured.omissions.missing_rows += u64::from(piece.count),
                }
            }
            return Ok(());
        }
        let mut end = piece.end().min(self.alignment.end);
        if cursor.twin(piece).is_none() {
            end = end.min(span.redone_from);
            // Past its step, a cache holds nothing yet.
            if self.pair.role == Role::Cache && !self.pair.tracks.run.side.timeline.tokens.is_empty() {
                end = end.min(span.end());
            }
        }
        let mut totals = Totals { step: piece.dump.step, ..Totals::default() };
        for position in piece.first..end {
            if !self.readers.read(piece, position)? {
                self.measured.omissions.missing_rows += 1;
            } else if self.readers.fit_widths(self.pair.role) {
                self.compare_row(piece, position, &mut totals)?;
            } else {
                return self.note_misfit(piece, position);
            }
        }
        self.measured.totals.extend((totals.tokens > 0).then_some(totals));
        Ok(())
    }

    fn note_misfit(&mut self, piece: &Piece<'_>, position: u64) -> Result<()> {
        let beside = self.readers.reference.cursor.find(piece, position);
        if let (None, Some(beside)) = (&self.measured.omissions.misfit, beside) {
            let ours = self.pair.tracks.run.side.run.describe(piece.dump)?;
            let theirs = self.pair.tracks.reference.side.run.describe(beside.dump)?;
            let (ours, theirs) = (ours.info(), theirs.info());
            let text = format!("shapes {:?} and {:?} cannot be aligned", ours.shape(), theirs.shape());
            self.measured.omissions.misfit = Some(text);
        }
        Ok(())
    }

    fn compare_row(&mut self, piece: &'a Piece<'a>, position: u64, totals: &mut Totals) -> Result<()> {
        let Readers { run, reference, baseline, .. } = &mut self.readers;
        let (width, step) = (run.row.values.len(), piece.dump.step);
        let Some(beside) = reference.cursor.find(piece, position) else { return Ok(()) };
        let head_dims =
            [piece.head_dim, beside.head_dim, self.alignment.head_dim.unwrap_or(0)].map(|size| size as usize);
        let head_dim =
            head_dims.into_iter().find(|size| self.pair.role == Role::Cache && *size > 0 && width % size == 0);
        let cell_width = head_dim.unwrap_or(width);
        totals.differs = totals.differs || !are_same(&run.row.values, &reference.row.values);
        let may_differ = !totals.differs && (run.row.is_narrowed || reference.row.is_narrowed);
        let exact = match self.tolerance.is_some() || may_differ {
            true => Some((
                run.cursor.widen(piece, position, &run.row)?,
                reference.cursor.widen(beside, position, &reference.row)?,
            )),
            false => None,
        };
        totals.differs |= may_differ && exact.as_ref().is_some_and(|(ours, right)| !are_same(ours, right));
        let is_wild = !is_tame(&run.row.values) || !is_tame(&reference.row.values);
        if is_wild && reference.row.values.iter().any(|value| value.is_nan()) {
            self.measured.omissions.reference_nan.get_or_insert(step);
            totals.error_energy = f64::NAN;
        }
        let baseline =
            baseline.as_ref().filter(|baseline| baseline.has_row && !is_wild && is_tame(&baseline.row.values));

        for (head, start) in (0..width).step_by(cell_width).enumerate() {
            let range = start..start + cell_width;
            let mut cell = Cell { step, position, head: head_dim.map(|_| head as u32), ..Cell::default() };
            if let Some((tolerance, (ours, right))) = self.tolerance.zip(exact.as_ref()) {
                cell.violations = tolerance.violations(&ours[range.clone()], &right[range.clone()]);
            }
            cell.is_broken =
                is_wild && tame(&mut run.row.values[range.clone()], &mut reference.row.values[range.clone()]);
            let (ours, right, meters) =
                (run.values(range.clone()), reference.values(range.clone()), &mut self.measured.meters);
            cell.gap = meters.run.measure(ours, right);
            cell.baseline = baseline.map(|baseline| baseline.values(range)).map(|baseline| BaselineGaps {
                noise: meters.noise.measure(baseline, right),
                direct: meters.direct.measure(ours, baseline),
            });
            let our_norm = norm(ours.values);
            cell.is_zero = our_norm == 0.0;
            totals.run_energy += f64::from(our_norm).powi(2);
            totals.reference_energy += f64::from(cell.gap.norm).powi(2);
            totals.error_energy += if cell.is_broken { f64::NAN } else { f64::from(cell.gap.error).powi(2) };
            totals.largest_error = totals.largest_error.max(largest_difference(ours.values, right.values));
            if self.pair.role == Role::Cache && !self.repeats.admits(&cell) {
                continue;
            }
            let excess = share(cell.gap.error, cell.gap.floor);
            if excess > self.worst.1 {
                self.worst = (self.measured.cells.len(), excess, ours.values.to_vec(), right.values.to_vec());
            }
            self.measured.cells.push(cell);
        }
        self.measured.width = cell_width;
        totals.tokens += 1;
        Ok(())
    }
}
