//! The figures that the page draws, at a size that does not grow with the run.

use crate::compare::align::{Alignment, Role};
use crate::compare::judge::Fault;
use crate::compare::limits::COARSEST_NOISE;
use crate::compare::measure::{Cell, Measured, View};
use crate::compare::signs::{Assessment, Finding, growth, level, outlier, spike};
use crate::verdict::{self, Columns, Row, Spot};

const MAX_COLUMNS: u64 = 96;

pub fn columns(alignment: &Alignment<'_>) -> Columns {
    let pieces = alignment.pairs.iter().flat_map(|pair| &pair.run.series.pieces);
    let first = pieces.clone().map(|piece| piece.first).min().unwrap_or(0);
    let length = pieces.map(|piece| piece.end()).max().unwrap_or(0).min(alignment.end).saturating_sub(first).max(1);
    let size = length.div_ceil(MAX_COLUMNS);
    Columns { first, size, count: length.div_ceil(size) }
}

/// The most suspect token of each column.
pub fn spots(columns: Option<Columns>, measured: &Measured<'_>) -> Vec<Option<Spot>> {
    let Some(Columns { first, size, count }) = columns else { return Vec::new() };
    let mut worst: Vec<Option<(f32, &Cell)>> = vec![None; count as usize];
    for cell in &measured.cells {
        let slot = &mut worst[(cell.position.saturating_sub(first) / size).min(count - 1) as usize];
        let excess = excess(measured, cell);
        if slot.is_none_or(|(most, _)| excess > most) {
            *slot = Some((excess, cell));
        }
    }
    let spot = |(excess, cell): (f32, &Cell)| Spot {
        step: cell.step,
        position: cell.position,
        token: measured.pair.run.side.timeline.tokens.get(&cell.position).copied(),
        head: cell.head,
        excess: (!cell.is_broken).then_some(excess.min(f32::MAX)),
        error: cell.gap.relative_error(),
        update_error: cell.gap.update_error(),
        baseline_update_error: cell.view(View::Noise).map(|noise| noise.update_error()),
    };
    worst.into_iter().map(|worst| worst.map(spot)).collect()
}

/// Shows where an error arises, not everywhere that it is passed on.
fn excess(measured: &Measured<'_>, cell: &Cell) -> f32 {
    match (cell.baseline, measured.pair.has_history()) {
        _ if cell.is_broken => f32::INFINITY,
        (Some(_), true) => spike::figure(cell),
        (Some(_), false) => level::figure(cell),
        (None, true) => growth::figure(&cell.gap).max(0.0),
        (None, false) => outlier::figure(measured, cell, View::Run)
            .unwrap_or(0.0)
            .max(cell.gap.relative_error() / COARSEST_NOISE / 2.0),
    }
}

pub fn of(
    alignment: &Alignment<'_>,
    all: &[Assessment<'_>],
    first: Option<&Fault>,
    columns: Columns,
    spots: Vec<Vec<Option<Spot>>>,
) -> verdict::View {
    let row = |(found, spots): (&Assessment<'_>, _)| {
        let (pair, strongest) = (found.pair, Finding::strongest(found.findings.iter()));
        let update_error = |view| found.error(view).map(|_| found.typical(view).update_error);
        Row {
            chunk: pair.run.chunk(),
            name: pair.run.name().into(),
            reference_name: pair.reference.name().into(),
            role: format!("{:?}", pair.role).to_lowercase(),
            is_first: first.is_some_and(|first| first.finding.pair == pair.index),
            error: found.error(View::Run),
            update_error: update_error(View::Run),
            baseline_update_error: update_error(View::Noise),
            distance_from_baseline: update_error(View::Direct),
            smallest_fault: (pair.role == Role::Layer).then_some(found.smallest_fault),
            score: strongest.map_or(0.0, |finding| finding.score().min(f32::MAX)),
            sign: strongest.map(|finding| finding.sign.name.into()),
            spots,
        }
    };
    let inputs = alignment.sides().map(|side| (side.label.into(), side.run.path().to_string_lossy().into()));
    verdict::View { inputs: inputs.collect(), columns, rows: all.iter().zip(spots).map(row).collect() }
}
