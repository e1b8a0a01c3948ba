//! One row for each dump.

use std::io::Write;

use anyhow::{Result, anyhow};
use llmdump::print::Printer;
use llmdump::{Form, Summary, Value};
use llmdump_host::progress;
use llmdump_host::run::values::{Short, alarms, statistics};
use llmdump_host::run::{Dump, DumpFields, Run, Stored};
use serde::ser::{Error, Serialize, SerializeSeq, Serializer};

use crate::terminal::{BAD, Escaped, FAINT, WARNING};

pub struct Listing<'a> {
    pub run: &'a Run,
    pub dumps: &'a [&'a Dump],
}

impl Listing<'_> {
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        if self.dumps.is_empty() {
            return Ok(writeln!(out, "\nNo dump matches.")?);
        }
        let longest = self.dumps.iter().map(|dump| self.run.address(dump).chars().count()).max();
        let width = longest.unwrap_or(0).min(64);
        let [dump, dtype, shape, min, max, mean, rms] = ["dump", "dtype", "shape", "min", "max", "mean", "rms"];
        writeln!(
            out,
            "\n{FAINT}{dump:width$}  {dtype:9} {shape:18} {min:>12} {max:>12} {mean:>12} {rms:>12}{FAINT:#}"
        )?;
        let row = |dump: &Dump| {
            let cells = self.cells(dump).unwrap_or_else(|error| format!("{BAD}{}{BAD:#}", Escaped(error.root_cause())));
            format!("{:width$}  {cells}", Escaped(self.run.address(dump)))
        };
        self.run
            .for_each_in_order(self.dumps, &progress::unseen(), row, |_, row| Ok(writeln!(out, "{}", row.trim_end())?))
    }

    fn cells(&self, dump: &Dump) -> Result<String> {
        let details = self.run.describe(dump)?;
        let info = details.info();
        let dtype = match details.form {
            Form::Text | Form::Bytes => details.form.name().to_owned(),
            _ => info.dtype().to_string(),
        };
        let content = match (dump.stored, details.form) {
            (Stored::Data, Form::Text | Form::Number | Form::List) => {
                let loaded = self.run.load(dump)?;
                let printer = Printer::new(Value::with_form(details.form, loaded.tensor()));
                Escaped(printer.edge_items(if details.form == Form::Text { 1 } else { 4 }).for_log()).to_string()
            }
            _ => statistics(self.run, dump, &details)?.as_ref().map(statistics_cells).unwrap_or_default(),
        };
        let remark = match dump.stored {
            Stored::Data => "",
            Stored::Summary => "  (summary only)",
            Stored::Replaced => "(replaced by a later dump)",
        };
        Ok(format!("{dtype:9} {:18} {content}{remark}", format!("{:?}", info.shape())))
    }
}

fn statistics_cells(summary: &Summary) -> String {
    let [min, max, mean, rms] = [summary.min, summary.max, summary.mean, summary.rms].map(Short);
    let style = if summary.nans > 0 || summary.positive_infinities > 0 { BAD } else { WARNING };
    let alarms = Some(alarms(summary)).filter(|text| !text.is_empty()).map(|text| format!("  {style}{text}{style:#}"));
    format!("{min:>12} {max:>12} {mean:>12} {rms:>12}{}", alarms.unwrap_or_default())
}

#[derive(serde::Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    dump: DumpFields<'a>,
    error: Option<String>,
}

/// Reads the dumps as it goes, so that a long listing is never all in memory.
impl Serialize for Listing<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let run = self.run;
        let row = |dump: &Dump| {
            let (details, summary) = match run.describe(dump) {
                Ok(details) => {
                    let summary = statistics(run, dump, &details);
                    (Some(details), summary)
                }
                Err(error) => (None, Err(error)),
            };
            let error = summary.as_ref().err().map(|error| error.root_cause().to_string());
            Row { dump: DumpFields::of(run, dump, details.as_ref(), summary.ok().flatten()), error }
        };
        let mut rows = serializer.serialize_seq(Some(self.dumps.len()))?;
        // The serializer's own error says whether the pipe was closed.
        let mut failure = None;
        let mut add = |_, row| rows.serialize_element(&row).map_err(|error| anyhow!("{}", failure.insert(error)));
        let listed = run.for_each_in_order(self.dumps, &progress::unseen(), row, &mut add);
        listed.map_err(|error| failure.unwrap_or_else(|| S::Error::custom(error)))?;
        rows.end()
    }
}
