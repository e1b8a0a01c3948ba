//! The figures by layer, as CSV.

use std::path::Path;

use anyhow::Result;
use csv::{QuoteStyle, WriterBuilder};
use serde::Serialize;

use super::chart::Mark;
use super::view::Cell;
use super::wording::{inert, quoted};
use super::{Stage, Verdict, output};

/// Every version's table starts so.
const START: &[u8] = br#""stage","label","chunk","first_layer","last_layer","result","test","figure","limit""#;
const LATER_COLUMNS: &[u8] =
    br#","error","noise","smallest_fault","worst_position","worst_token_id","worst_token","worst_figure""#;

#[derive(Serialize)]
struct Record<'a> {
    stage: Stage,
    label: String,
    chunk: Option<u64>,
    layers: [Option<u64>; 2],
    result: Mark,
    test: Option<&'a str>,
    /// From `figure` to `smallest_fault`.
    figures: [Option<f32>; 5],
    worst_token: (Option<u64>, Option<i64>, Option<String>, Option<f32>),
}

pub fn check_csv_target(path: &Path) -> Result<()> {
    output::check_target(path, |start| start.starts_with(START), "a table", "--csv")
}

impl Verdict {
    /// Writes the figures by layer, for their owner only. It may replace an earlier table, but no other file.
    pub fn write_csv(&self, path: &Path) -> Result<()> {
        check_csv_target(path)?;
        let header = [START, LATER_COLUMNS, b"\n"].concat();
        // Quoted, so that a spreadsheet that splits at semicolons does not start a cell within a token.
        let mut table = WriterBuilder::new().has_headers(false).quote_style(QuoteStyle::NonNumeric).from_writer(header);
        for row in self.view.rows.iter().filter(|row| !row.is_inner) {
            let (judged, worst) = (self.judged(row), row.cells.iter().copied().reduce(Cell::worse));
            let token = worst.and_then(|cell| self.view.token_at(cell.position));
            // Quotes within the cell keep `=1+1` and `007` as they are.
            let text = token.and_then(|token| token.text.as_deref()).map(|text| inert(&quoted(text)));
            let (figure, limit) = judged.test.unzip();
            table.serialize(Record {
                stage: row.stage,
                label: inert(&row.label),
                chunk: row.chunk,
                layers: row.layers.unzip().into(),
                result: judged.mark,
                test: judged.test.map(|_| row.test.as_ref().map_or("replay", |test| test.name)),
                figures: [figure, limit, row.error, row.noise, row.smallest_fault],
                worst_token: (worst.map(|it| it.position), token.map(|it| it.id), text, worst.map(|it| it.excess)),
            })?;
        }
        output::replace(path, &table.into_inner()?)
    }
}
