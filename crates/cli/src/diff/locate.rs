//! Finds the step, tokens and heads that a finding is about.

use std::collections::BTreeSet;
use std::ops::Range;

use super::align::Alignment;
use super::assess::has_history;
use super::judge::Fault;
use super::limits::{FLOOR, HINT, WIDE_MARGIN};
use super::math::share;
use super::measure::{Cell, Measured, measure};
use super::signs::{self, Finding, Group, Peers, Sign};
use super::tolerance::Tolerance;
use super::whole::Whole;

pub struct Location {
    pub step: u64,
    /// Those of the step that are wrong, ascending.
    pub positions: Vec<u64>,
    pub heads: Vec<u32>,
    /// The step's wrong cells.
    pub cells: Vec<Cell>,
    /// How many values a cell has.
    pub width: usize,
    pub channels: Option<Range<usize>>,
    /// The dump, where it was compared as a whole.
    pub whole: Option<Whole>,
}

/// Reads the pair again: keeping every pair's tokens until now would take memory in proportion to the runs.
pub fn locate(alignment: &Alignment<'_>, fault: &Fault, tolerance: Option<Tolerance>) -> Location {
    let (pair, finding) = (&alignment.pairs[fault.pair], &fault.finding);
    let measured = measure(alignment, pair, tolerance, &|| ());
    let mut cells = wrong_cells(&measured, finding, &Peers::of(&measured.cells, has_history(pair)));
    let whole = measured.wholes.iter().copied().find(|whole| match (finding.sign, tolerance) {
        (Sign::NonFinite, _) => whole.more_nans || whole.more_infinities,
        (Sign::Statistics, Some(tolerance)) => whole.is_outside(tolerance),
        (Sign::Statistics, None) => whole.least_error() >= finding.limit.min(finding.value),
        (Sign::Hash, _) => !whole.is_identical,
        _ => false,
    });
    let whole = whole.filter(|whole| cells.first().is_none_or(|cell| whole.step < cell.step));
    let step = whole
        .map(|whole| whole.step)
        .or(cells.first().map(|cell| cell.step))
        .unwrap_or(pair.tracks.run.series.first.step);
    cells.retain(|cell| cell.step == step);
    let positions: BTreeSet<u64> = cells.iter().map(|cell| cell.position).collect();
    let heads: BTreeSet<u32> = cells.iter().filter_map(|cell| cell.head).collect();
    let meter = if finding.is_direct { &measured.meters.direct } else { &measured.meters.run };
    let channels = meter.worst_channels().filter(|(_, excess)| *excess > super::limits::MARGIN).map(|found| found.0);
    let (positions, heads) = (positions.into_iter().collect(), heads.into_iter().collect());
    Location { step, positions, heads, cells, width: measured.width, channels, whole }
}

fn wrong_cells(measured: &Measured, finding: &Finding, peers: &Peers) -> Vec<Cell> {
    let members = finding.group.members(&measured.cells);
    let gap = |cell: &Cell| cell.baseline.filter(|_| finding.is_direct).map_or(cell.gap, |gaps| gaps.direct);
    let typical = peers.view(finding);
    let stands_out = |value: f32| value >= (finding.limit / HINT).min(finding.value);
    let is_wrong = |cell: &&Cell| match (finding.sign, finding.group) {
        (Sign::NonFinite, _) => cell.is_broken,
        (Sign::Zeros, _) => peers.is_zeroed(cell),
        (Sign::Tolerance, _) => cell.violations > 0,
        (Sign::Statistics | Sign::Hash, _) => false,
        (Sign::Outlier, _) => stands_out(peers.outlier(cell, &gap(cell), typical)),
        (Sign::Level, Group::Single) => peers.token_level(cell).is_some_and(stands_out),
        (Sign::Spike, Group::Single) => peers.token_spike(cell).is_some_and(stands_out),
        // A healthy token can reach a small part of a large fault's figure, but hardly its geometric middle.
        (Sign::Growth, _) => signs::growth(&cell.gap) > finding.value.sqrt().min(WIDE_MARGIN),
        (Sign::Level, _) => signs::level(cell) > finding.value.sqrt().min(WIDE_MARGIN),
        (Sign::Spike, _) => signs::spike(cell) > finding.value.sqrt().min(WIDE_MARGIN),
        (Sign::Permuted, _) => {
            let worst = measured.permuted.map_or(FLOOR, |at| measured.cells[at].gap.relative_error());
            cell.gap.relative_error() * WIDE_MARGIN > worst
        }
        _ => share(gap(cell).added, gap(cell).floor) > 1.0 && gap(cell).added * WIDE_MARGIN > typical.added,
    };
    // A group is only where the fault was proven. Tokens just before it may be wrong too.
    let before = &measured.cells[..measured.cells.len() - members.len()];
    let reaches_back = matches!(finding.sign, Sign::Growth | Sign::Level | Sign::Spike);
    let lead = before.iter().rev().take_while(|cell| reaches_back && is_wrong(cell)).count();
    measured.cells[before.len() - lead..].iter().filter(is_wrong).copied().collect()
}
