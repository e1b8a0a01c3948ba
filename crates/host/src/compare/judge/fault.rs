//! A finding, with the step, tokens and heads that it is about.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::compare::align::Alignment;
use crate::compare::measure::{Cell, Measured, Whole, measure};
use crate::compare::signs::{Finding, channels};
use crate::progress;

pub struct Fault {
    pub finding: Finding,
    /// A later finding that made the fault certain, where this one only shows its start.
    pub confirmed_by: Option<Finding>,
    /// The first and last layer in which it may lie.
    pub layers: Option<(u64, u64)>,
    /// The layer that made it, where that is the one before the tensor's own.
    pub blames: Option<u64>,
    pub step: u64,
    /// Those of the step that are wrong, ascending.
    pub positions: Vec<u64>,
    pub heads: Vec<u32>,
    /// The step's wrong cells.
    pub cells: Vec<Cell>,
    /// How many values a cell has.
    pub width: usize,
    pub shift: Option<isize>,
    pub channels: Option<Range<usize>>,
    /// The dump, where it was compared as a whole.
    pub whole: Option<Whole>,
}

impl Fault {
    /// Reads the pair again.
    pub fn locate(alignment: &Alignment<'_>, finding: Finding, confirmed_by: Option<Finding>) -> Self {
        let measured = measure(alignment, &alignment.pairs[finding.pair], &progress::unseen());
        let mut cells = wrong_cells(&measured, &finding);
        let whole =
            measured.wholes.iter().copied().find(|whole| (finding.sign.marks_whole)(&finding, &measured, whole));
        let whole = whole.filter(|whole| cells.first().is_none_or(|cell| whole.step < cell.step));
        let step = whole.map(|whole| whole.step).or(cells.first().map(|cell| cell.step));
        let step = step.unwrap_or(measured.pair.run.series.first.step);
        cells.retain(|cell| cell.step == step);
        let positions = Vec::from_iter(BTreeSet::from_iter(cells.iter().map(|cell| cell.position)));
        let heads = Vec::from_iter(BTreeSet::from_iter(cells.iter().filter_map(|cell| cell.head)));
        let channels = channels::wrong(&measured, finding.view);
        Self {
            finding,
            confirmed_by,
            layers: measured.pair.layers,
            blames: None,
            shift: measured.shift,
            step,
            positions,
            heads,
            cells,
            width: measured.width,
            channels,
            whole,
        }
    }
}

fn wrong_cells(measured: &Measured<'_>, finding: &Finding) -> Vec<Cell> {
    let is_wrong = |cell: &&Cell| (finding.sign.marks)(finding, measured, cell);
    // A group is only where the fault was proven. Tokens just before it may be wrong too.
    let before = &measured.cells[..measured.cells.len() - finding.group.members(&measured.cells).len()];
    let lead = before.iter().rev().take_while(|cell| finding.sign.reaches_back && is_wrong(cell)).count();
    measured.cells[before.len() - lead..].iter().filter(is_wrong).copied().collect()
}
