//! The report as one page that needs no network. Its size does not grow with the run.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::chart::Mark;
use super::view::{Cell, Columns, Row};
use super::wording::{self, Section, inert};
use super::{Verdict, output};
use crate::words::{figure, percent};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// Every version's page has this near its start. The script then gives the page its real title.
const MARK: &[u8] = b"<title>llmdump diff</title>";
const MAX_LISTED: usize = 100;
const MAX_ROWS: usize = 160;
const MAX_INNER_ROWS: usize = 40;

pub fn check_page_target(path: &Path) -> Result<()> {
    output::check_target(path, |start| memchr::memmem::find(start, MARK).is_some(), "a page", "--html")
}

impl Verdict {
    /// Writes the page for its owner only. It may replace an earlier page, but no other file.
    pub fn write_page(&self, path: &Path) -> Result<()> {
        check_page_target(path)?;
        let mut inputs = Section::new("Files", MAX_LISTED);
        self.view.inputs.iter().for_each(|(label, path)| inputs.add_verbatim(label, Some(path.clone())));
        let mut sections = wording::sections(self, MAX_LISTED);
        sections.push(inputs);
        let data = json!({
            "command": self.view.command,
            "verdict": self.answer,
            "headline": wording::headline(self),
            "sections": sections,
            "chart": self.chart(),
        });
        // Nothing can end or confuse a script element without a `<`, and JSON has that only inside strings.
        let data = data.to_string().replace('<', "\\u003c");
        let page = PAGE.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", SCRIPT).replace("/*DATA*/", &data);
        output::replace(path, page.as_bytes())
    }

    fn chart(&self) -> Value {
        let rows: Vec<&Row> = self.view.rows.iter().filter(|row| !row.is_inner).collect();
        let positions = || rows.iter().flat_map(|row| &row.cells).map(|cell| cell.position);
        let end = positions().max().map_or(0, |last| last.saturating_add(1));
        let columns = self.view.columns.unwrap_or_else(|| Columns::spanning(positions().min().unwrap_or(0), end));
        let first_wrong = rows.iter().position(|row| self.judged(row).mark == Mark::Wrong).unwrap_or(0);
        let start = first_wrong.saturating_sub(MAX_ROWS / 2).min(rows.len().saturating_sub(MAX_ROWS));
        let row = |row: &&Row| {
            let cells = columns.worst(row.cells.iter().copied()).into_iter().map(|cell| Some(self.cell(cell?)));
            let inner = self.view.rows.iter().filter(|other| other.is_inner && other.chunk == row.chunk);
            let inner = inner.take(MAX_INNER_ROWS).map(|other| (inert(&other.label), other.error.map(percent)));
            let mut drawn = self.row(row);
            (drawn["cells"], drawn["inner"]) = (json!(Vec::from_iter(cells)), json!(Vec::from_iter(inner)));
            drawn
        };
        json!({
            "columns": columns,
            "has_tolerance": self.tolerance.is_some(),
            "rows": Vec::from_iter(rows[start..].iter().take(MAX_ROWS).map(row)),
            "rows_left_out": rows.len().saturating_sub(MAX_ROWS),
        })
    }

    fn row(&self, row: &Row) -> Value {
        let judged = self.judged(row);
        // Each with the digits that it has in the evidence.
        let figures = judged.test.map(|(value, limit)| match &row.test {
            _ if !value.is_finite() => "∞".into(),
            Some(test) if test.is_share => format!("{} (limit {})", percent(value), percent(limit)),
            Some(_) => format!("{} (limit {})", figure(value), figure(limit)),
            None if value >= 1e6 => format!("{value:.1e} (limit {})", (limit * 100.0).round() / 100.0),
            None => format!("{value:.1} (limit {})", (limit * 100.0).round() / 100.0),
        });
        json!({
            "label": inert(&row.label),
            "mark": judged.mark,
            "figures": figures,
            "share_of_limit": judged.test.map(|(value, limit)| (value / limit).min(2.0)),
            "test": row.test.as_ref().map(|test| inert(&test.text)),
            "error": row.error.map(percent),
            "noise": row.noise.map(percent),
            "smallest_fault": row.smallest_fault.filter(|share| share.is_finite()).map(percent),
        })
    }

    fn cell(&self, cell: Cell) -> Value {
        const MAX_TOKEN_CHARS: usize = 24;
        let token = self.view.token_at(cell.position);
        let text = token.and_then(|token| token.text.as_ref());
        let text = text.map(|text| inert(&String::from_iter(text.chars().take(MAX_TOKEN_CHARS))));
        let (id, error) = (token.map(|token| token.id), cell.error.filter(|it| it.is_finite()).map(percent));
        let [excess, limit] =
            [Some(cell.excess), cell.limit].map(|it| it.map(|it| (f64::from(it) * 100.0).round() / 100.0));
        json!([self.mark(&cell), excess, limit, error, cell.position, cell.step, id, text])
    }
}
