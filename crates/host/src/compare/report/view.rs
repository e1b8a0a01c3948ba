//! The figures that the page draws, at a size that does not grow with the run.

use std::collections::BTreeSet;

use llmdump::{Form, Kind};

use crate::compare::align::{Alignment, Pair, Role, Side};
use crate::compare::judge::Fault;
use crate::compare::measure::{Cell, Measured, View};
use crate::compare::signs::{Assessment, Finding, growth, level, outlier, spike};
use crate::verdict::{self, Columns, Row, Test, Token};

/// The signs whose figure is an error over its noise. A row shows another only where that one fails.
const OVER_NOISE: [&str; 5] = ["growth", "carried", "level", "spike", "outlier"];

pub fn columns(alignment: &Alignment<'_>) -> Columns {
    let pieces = alignment.pairs.iter().flat_map(|pair| &pair.run.series.pieces);
    let first = pieces.clone().map(|piece| piece.first).min().unwrap_or(0);
    Columns::spanning(first, pieces.map(|piece| piece.end()).max().unwrap_or(0).min(alignment.end))
}

/// The most suspect token of each column.
pub fn spots(alignment: &Alignment<'_>, columns: Option<Columns>, measured: &Measured<'_>) -> Vec<verdict::Cell> {
    let spot = |cell: &Cell| verdict::Cell {
        position: cell.position,
        step: cell.step,
        excess: if alignment.tolerance.is_some() { cell.violations as f32 } else { excess(measured, cell) },
        limit: alignment.tolerance.map(|_| 0.0),
        error: Some(cell.gap.update_error()),
        is_named: false,
    };
    columns.iter().flat_map(|columns| columns.worst(measured.cells.iter().map(spot))).flatten().collect()
}

/// Shows where an error arises, not everywhere that it is passed on.
fn excess(measured: &Measured<'_>, cell: &Cell) -> f32 {
    let figure = match (cell.baseline, measured.pair.has_history()) {
        _ if cell.is_broken => return f32::NAN,
        (Some(_), true) => spike::figure(cell),
        (Some(_), false) => level::figure(cell),
        (None, true) => growth::figure(&cell.gap),
        (None, false) => outlier::figure(measured, cell, View::Run).unwrap_or(0.0),
    };
    if figure.is_nan() { 0.0 } else { figure.min(f32::MAX) }
}

pub fn of(
    alignment: &Alignment<'_>,
    all: &[Assessment<'_>],
    faults: &[Fault],
    columns: Columns,
    spots: Vec<Vec<verdict::Cell>>,
) -> verdict::View {
    let has_layers = all.iter().any(|found| found.pair.role == Role::Layer);
    let row = |(found, mut cells): (&Assessment<'_>, Vec<verdict::Cell>)| {
        let (pair, fault) = (found.pair, faults.iter().find(|fault| fault.finding.pair == found.pair.index));
        let named: BTreeSet<_> = fault.iter().flat_map(|fault| &fault.positions).map(|at| columns.of(*at)).collect();
        cells.iter_mut().for_each(|cell| cell.is_named = named.contains(&columns.of(cell.position)));
        let of_size = |it: &&Finding| it.needs.is_some() && OVER_NOISE.iter().any(|name| it.is(name));
        let strongest = || found.alarm().or_else(|| Finding::strongest(found.findings.iter().filter(of_size)));
        let finding = fault.map(|fault| fault.finding).or_else(strongest).filter(|_| alignment.tolerance.is_none());
        let error = |view| found.error(view).map(|_| found.typical(view).update_error);
        Row {
            stage: pair.run.stage(),
            label: label(pair),
            chunk: pair.run.chunk(),
            layers: pair.layers,
            error: error(View::Run),
            noise: error(View::Noise),
            excess: finding.map(|finding| finding.value),
            limit: finding.map(|finding| finding.limit),
            test: finding.map(|finding| Test {
                name: finding.sign.name,
                text: finding.evidence(pair),
                is_share: finding.is("gross"),
            }),
            smallest_fault: (pair.role == Role::Layer && finding.is_some()).then(|| super::totals::floor(found)),
            is_inner: has_layers && !pair.role.is_stage() && fault.is_none(),
            is_named: fault.is_some(),
            cells,
        }
    };
    let rows: Vec<Row> = all.iter().zip(spots).filter(|(found, _)| found.pair.is_activation()).map(row).collect();
    let shown: BTreeSet<u64> = rows.iter().flat_map(|row| &row.cells).map(|cell| cell.position).collect();
    let token = |position| Some(Token { position, id: *alignment.run.timeline.tokens.get(&position)?, text: None });
    let inputs = alignment.sides().map(|side| (side.label.into(), side.run.path().to_string_lossy().into()));
    verdict::View {
        inputs: inputs.collect(),
        tokens: shown.into_iter().filter_map(token).collect(),
        texts: texts(alignment),
        rows,
        columns: Some(columns),
        ..Default::default()
    }
}

/// Without a tokenizer, there is only the text that the runs themselves dumped.
fn texts(alignment: &Alignment<'_>) -> Vec<(String, String)> {
    let text = |side: &Side<'_>, kind, name| {
        let series = side.series.values().find(|series| (series.key.kind, series.key.name) == (kind, name))?;
        let loaded = series.pieces.iter().filter_map(|piece| side.run.load(piece.dump).ok());
        let bytes = loaded.filter(|it| it.details().form == Form::Text).flat_map(|it| it.bytes().to_vec());
        Some(String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned())
    };
    let prompt = |side| text(side, Kind::Prompt, "prompt_text").or_else(|| text(side, Kind::Prompt, "text"));
    let (run, reference) = (alignment.run, alignment.reference);
    let texts = [
        ("prompt", prompt(run)),
        ("the reference's prompt", prompt(reference).filter(|text| Some(text) != prompt(run).as_ref())),
        ("the run went on", text(run, Kind::Response, "text")),
        ("the reference went on", text(reference, Kind::Response, "text")),
    ];
    texts.into_iter().filter_map(|(label, text)| Some((label.into(), text?))).collect()
}

/// It starts with a word of our own, so that no spreadsheet takes a run's name for a formula.
fn label(pair: &Pair<'_>) -> String {
    match (pair.role, pair.layers.filter(|_| pair.run.chunk().is_some()).map(verdict::layers)) {
        (Role::Embeddings, _) => "embeddings".into(),
        (Role::Logits, _) => "head".into(),
        (Role::Layer, Some(layers)) => layers,
        (_, Some(layers)) => format!("{layers}: {}", pair.run.name()),
        (_, None) => format!("dump {}", pair.run.name()),
    }
}
