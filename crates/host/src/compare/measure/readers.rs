//! Reads one token's row, and the layer's input for it, from each of the runs.

use anyhow::Result;

use super::gap::Values;
use super::logits::is_padding;
use crate::compare::align::{Alignment, Cursor, Pair, Piece, Role, Row};
use crate::compare::math::is_tame;

/// One run's part in the comparison of a token.
pub struct Reader<'a> {
    pub cursor: Cursor<'a>,
    input_cursor: Option<Cursor<'a>>,
    pub row: Row,
    pub input: Row,
    pub has_row: bool,
    pub has_input: bool,
}

impl<'a> Reader<'a> {
    fn read_input(&mut self, like: &Piece<'_>, position: u64) {
        // Damage to the input is reported with its own pair.
        let read = |cursor: &mut Cursor<'a>| cursor.read_beside(like, position, &mut self.input).unwrap_or(false);
        self.has_input = self.input_cursor.as_mut().is_some_and(read) && is_tame(&self.input.values);
    }

    pub fn values(&self, range: std::ops::Range<usize>) -> Values<'_> {
        Values { values: &self.row.values[range], row: &self.row, input: self.has_input.then_some(&self.input) }
    }
}

/// The rows of one token in each run.
pub struct Readers<'a> {
    pub run: Reader<'a>,
    pub reference: Reader<'a>,
    pub baseline: Option<Reader<'a>>,
    baseline_end: u64,
    /// Runtimes and models pad the vocabulary.
    may_be_padded: bool,
}

impl<'a> Readers<'a> {
    pub fn new(alignment: &Alignment<'a>, pair: &Pair<'a>) -> Self {
        let input = pair.input.filter(|_| pair.role.is_stage()).map(|input| &alignment.pairs[input]);
        let reader = |track, input: Option<_>| Reader {
            cursor: Cursor::new(track),
            input_cursor: input.map(Cursor::new),
            row: Row::default(),
            input: Row::default(),
            has_row: false,
            has_input: false,
        };
        let Pair { run, reference, baseline, .. } = *pair;
        Self {
            run: reader(run, input.map(|input| input.run)),
            reference: reader(reference, input.map(|input| input.reference)),
            baseline: baseline.map(|baseline| reader(baseline, input.and_then(|input| input.baseline))),
            baseline_end: alignment.baseline_end,
            may_be_padded: pair.role == Role::Logits && !alignment.tolerance.is_some_and(|it| it.is_exact()),
        }
    }

    /// Reads the run's `piece` at `position` and what lies beside it. Returns whether the reference has that row.
    pub fn read(&mut self, piece: &'a Piece<'a>, position: u64) -> Result<bool> {
        let Self { run, reference, baseline, baseline_end, .. } = self;
        if !reference.cursor.read_beside(piece, position, &mut reference.row)? {
            return Ok(false);
        }
        run.cursor.read(piece, position, &mut run.row)?;
        run.read_input(piece, position);
        reference.read_input(piece, position);
        run.has_input &= reference.has_input && run.input.values.len() == reference.input.values.len();
        reference.has_input = run.has_input;
        if let Some(baseline) = baseline {
            baseline.read_input(piece, position);
            baseline.has_input &= run.has_input && baseline.input.values.len() == run.input.values.len();
            baseline.has_row = position < *baseline_end
                && (run.cursor.is_final(piece, position) || baseline.cursor.twin(piece).is_some())
                && baseline.cursor.read_beside(piece, position, &mut baseline.row)?
                && baseline.has_input == run.has_input;
        }
        Ok(true)
    }

    /// Cuts the rows to one width, if they can be.
    pub fn fit_widths(&mut self) -> bool {
        let width = self.run.row.values.len().min(self.reference.row.values.len());
        let fits = |other: usize| other == width || self.may_be_padded && other > width && other - width <= width / 8;
        let right = &self.reference.row.values;
        let do_fit = fits(self.run.row.values.len()) && fits(right.len()) && is_padding(&right[width..], right);
        if let Some(baseline) = &mut self.baseline {
            baseline.has_row &= fits(baseline.row.values.len());
        }
        for reader in [&mut self.run, &mut self.reference].into_iter().chain(&mut self.baseline) {
            reader.row.values.truncate(width);
        }
        do_fit
    }
}
