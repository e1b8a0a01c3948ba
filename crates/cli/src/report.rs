//! What a command prints on standard output: JSON, which is promised, or text for people, which is not.
//!
//! tests/released/json.txt has the keys of the JSON.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use crate::terminal;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Print one JSON object in place of the text.
    ///
    /// Later versions keep its keys, while the text may change. Warnings and errors stay text, on standard error.
    #[arg(long)]
    json: bool,
}

impl ReportArgs {
    /// A reader that has gone is no error: the command goes on to its own exit code.
    pub fn print(&self, json: &impl Serialize, text: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let printed = if self.json {
            terminal::print_json(json).map_err(Into::into)
        } else {
            let mut out = terminal::stdout();
            text(&mut out).and_then(|()| Ok(out.flush()?))
        };
        terminal::ignore_closed_pipe(printed)
    }
}
