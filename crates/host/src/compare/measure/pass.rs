//! Reads one pair of series, token by token.

use std::ops::Range;

use anyhow::Result;
use llmdump::Kind;

use super::alone::Flaw;
use super::changes::Changes;
use super::figures::{Cell, Measured, Totals, Typical, View};
use super::gap::Meter;
use super::logits::Choice;
use super::readers::Readers;
use super::repeats::Repeats;
use super::whole;
use crate::compare::align::{Alignment, Content, Pair, Piece, Role, Track};
use crate::compare::math::{are_same, is_permutation, is_tame, largest_difference, median, norm, share, shift};
use crate::progress::Progress;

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

struct Pass<'a> {
    alignment: &'a Alignment<'a>,
    pair: &'a Pair<'a>,
    readers: Readers<'a>,
    measured: Measured<'a>,
    repeats: Repeats,
    changes: Changes,
    /// The index, error and values of the worst cell so far.
    worst: (usize, f32, Vec<f32>, Vec<f32>),
}

pub fn measure<'a>(alignment: &'a Alignment<'a>, pair: &'a Pair<'a>, progress: &Progress) -> Measured<'a> {
    let Pair { run, reference, .. } = *pair;
    let measured = Measured {
        pair,
        tolerance: alignment.tolerance,
        cells: Vec::new(),
        width: 0,
        permuted: None,
        shift: None,
        totals: Vec::new(),
        choices: Vec::new(),
        wholes: Vec::new(),
        meters: std::array::from_fn(|_| Meter::new(pair.layer_count())),
        typical: Default::default(),
        apartness: 0.0,
        damage: run.series.damage.clone().or(reference.series.damage.clone()),
        misfit: None,
        reference_flaw: None,
        violation: None,
        missing_rows: 0,
        unused_rows: 0,
    };
    let readers = Readers::new(alignment, pair);
    let mut pass = Pass {
        alignment,
        pair,
        readers,
        measured,
        repeats: Repeats::default(),
        changes: Changes::default(),
        worst: Default::default(),
    };
    for piece in &run.series.pieces {
        if let Err(error) = pass.compare_piece(piece) {
            pass.measured.damage.get_or_insert_with(|| format!("{error:#}"));
        }
        progress(1);
    }
    let (mut measured, (worst, _, ours, right)) = (pass.measured, pass.worst);
    measured.permuted = is_permutation(&ours, &right).then_some(worst);
    measured.shift = shift(&ours, &right).filter(|_| pair.role.is_stage());
    measured.typical = [View::Run, View::Noise, View::Direct].map(|view| Typical::of(&measured.cells, view));
    measured.apartness = median(measured.cells.iter().map(Cell::apartness)).unwrap_or(0.0);
    measured.violation = measured.cells.iter().find(|cell| cell.violations > 0).map(|cell| cell.step);
    let shared = positions(run, alignment.end).saturating_sub(measured.missing_rows);
    measured.unused_rows = positions(reference, alignment.end).saturating_sub(shared);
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

impl<'a> Pass<'a> {
    fn compare_piece(&mut self, piece: &'a Piece<'a>) -> Result<()> {
        let span = self.pair.run.side.timeline.span(piece.dump.step);
        let has_step = piece.dump.kind.has_step();
        if piece.count == 0 || has_step && span.start >= self.alignment.end {
            return Ok(());
        }
        let cursor = &self.readers.reference.cursor;
        let beside = cursor.find(piece, piece.end() - 1);
        if piece.content != Content::Numbers || beside.is_some_and(|beside| beside.content != Content::Numbers) {
            // These hold something for each token of their step, so those of another split cannot be equal.
            let is_by_token = matches!(piece.dump.kind, Kind::Inputs | Kind::ChunkOutput);
            let count = |beside: &Piece<'_>| self.pair.reference.side.timeline.span(beside.dump.step).count;
            let beside =
                beside.filter(|beside| piece.content != Content::Opaque || !is_by_token || count(beside) == span.count);
            if !has_step || span.end() <= self.alignment.end {
                match whole::compare(self.pair, piece, beside)? {
                    Some(whole) => {
                        let flaw = whole.reference_flaw.map(|flaw| (whole.step, flaw));
                        self.measured.reference_flaw = self.measured.reference_flaw.or(flaw);
                        self.measured.wholes.push(whole);
                    }
                    None => self.measured.missing_rows += u64::from(piece.count),
                }
            }
            return Ok(());
        }
        let mut end = piece.end().min(self.alignment.end);
        if cursor.twin(piece).is_none() {
            end = end.min(span.redone_from);
            // Past its step, a cache holds nothing yet.
            if self.pair.role == Role::Cache && !self.pair.run.side.timeline.tokens.is_empty() {
                end = end.min(span.end());
            }
        }
        if self.pair.role == Role::Cache {
            return self.compare_cache(piece, piece.first..end.max(piece.first), span.redone_from);
        }
        let mut totals = Totals { step: piece.dump.step, ..Totals::default() };
        for position in piece.first..end {
            if !self.readers.read(piece, position)? {
                self.measured.missing_rows += 1;
            } else if self.readers.fit_widths() {
                self.compare_row(piece, position, &mut totals)?;
            } else {
                return self.note_misfit(piece, position);
            }
        }
        if totals.tokens > 0 && totals.reference_energy == 0.0 && matches!(self.pair.role, Role::Layer | Role::Logits) {
            self.measured.reference_flaw.get_or_insert((totals.step, Flaw::Zeros));
        }
        self.measured.totals.extend((totals.tokens > 0).then_some(totals));
        Ok(())
    }

    fn compare_cache(&mut self, piece: &'a Piece<'a>, positions: Range<u64>, redone_from: u64) -> Result<()> {
        let stale = self.changes.advance(&mut self.readers, piece, positions.clone(), redone_from);
        let mut unreadable = Ok(());
        for position in if self.repeats.is_full() { stale } else { vec![positions.clone()] }.into_iter().flatten() {
            let mut totals = Totals::default();
            match self.readers.read(piece, position) {
                Ok(true) if self.readers.fit_widths() => {
                    unreadable = unreadable.and(self.compare_row(piece, position, &mut totals));
                }
                Ok(true) => {
                    self.changes.forget();
                    return self.note_misfit(piece, position);
                }
                read => unreadable = unreadable.and(read.map(drop)),
            }
            self.changes.set(position, totals);
        }
        let totals = Totals { step: piece.dump.step, ..self.changes.sum(positions.clone()) };
        self.measured.missing_rows += positions.end - positions.start - u64::from(totals.tokens);
        self.measured.totals.extend((totals.tokens > 0).then_some(totals));
        unreadable
    }

    fn note_misfit(&mut self, piece: &Piece<'_>, position: u64) -> Result<()> {
        let beside = self.readers.reference.cursor.find(piece, position);
        if let (None, Some(beside)) = (&self.measured.misfit, beside) {
            let ours = self.pair.run.side.run.describe(piece.dump)?;
            let theirs = self.pair.reference.side.run.describe(beside.dump)?;
            let (ours, theirs) = (ours.info(), theirs.info());
            let text = format!("shapes {:?} and {:?} cannot be aligned", ours.shape(), theirs.shape());
            self.measured.misfit = Some(text);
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
        let exact = match self.alignment.tolerance.is_some() || may_differ {
            true => Some((
                run.cursor.widen(piece, position, &run.row)?,
                reference.cursor.widen(beside, position, &reference.row)?,
            )),
            false => None,
        };
        totals.differs |= may_differ && exact.as_ref().is_some_and(|(ours, right)| !are_same(ours, right));
        let is_wild = !is_tame(&run.row.values) || !is_tame(&reference.row.values);
        if let Some(flaw) = is_wild
            .then(|| Flaw::of_row(self.pair.role, &reference.row.values))
            .flatten()
            .filter(|flaw| *flaw != Flaw::Zeros)
        {
            self.measured.reference_flaw.get_or_insert((step, flaw));
            totals.error_energy = f64::NAN;
        }
        let baseline =
            baseline.as_ref().filter(|baseline| baseline.has_row && !is_wild && is_tame(&baseline.row.values));

        for (head, start) in (0..width).step_by(cell_width).enumerate() {
            let range = start..start + cell_width;
            let mut cell = Cell { step, position, head: head_dim.map(|_| head as u32), ..Cell::default() };
            if let Some((tolerance, (ours, right))) = self.alignment.tolerance.zip(exact.as_ref()) {
                cell.violations = tolerance.violations(&ours[range.clone()], &right[range.clone()]);
            }
            cell.is_broken =
                is_wild && tame(&mut run.row.values[range.clone()], &mut reference.row.values[range.clone()]);
            let (ours, right, meters) =
                (run.values(range.clone()), reference.values(range.clone()), &mut self.measured.meters);
            cell.gap = meters[View::Run as usize].measure(ours, right);
            cell.baseline = baseline.map(|baseline| baseline.values(range)).map(|baseline| {
                (
                    meters[View::Noise as usize].measure(baseline, right),
                    meters[View::Direct as usize].measure(ours, baseline),
                )
            });
            if self.pair.role == Role::Logits && !cell.is_broken {
                self.measured.choices.push(Choice::of(step, position, ours.values, right.values));
            }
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
