//! The report as one page that needs no network.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::heat::{Columns, Spot};
use super::report::Report;
use super::{Sides, text};

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = include_str!("page/page.js");

pub fn write(
    path: &Path,
    sides: &Sides<'_>,
    report: &Report<'_>,
    columns: Columns,
    spots: &[Vec<Option<Spot>>],
) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Data<'a> {
        report: &'a Report<'a>,
        text: serde_json::Value,
        columns: Columns,
        spots: &'a [Vec<Option<Spot>>],
    }
    let runs = [sides.run, sides.reference].into_iter().chain(sides.baseline);
    let runs: Vec<_> = runs.map(|side| (side.label, side.run.path().to_string_lossy())).collect();
    let text = json!({
        "headline": text::headline(report),
        "details": text::details(report),
        "unmatched": text::unmatched(report, usize::MAX),
        "runs": runs,
    });
    // Nothing can end or confuse a script element without a `<`, and JSON has that only inside strings.
    let data = serde_json::to_string(&Data { report, text, columns, spots })?.replace('<', "\\u003c");
    let page = PAGE.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", SCRIPT).replace("/*DATA*/", &data);
    std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))
}
