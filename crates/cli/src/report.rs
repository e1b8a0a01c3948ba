//! What a command prints on standard output: JSON, which is promised, or text for people, which is not.
//!
//! docs/tool.md has the rules of the JSON, and tests/released/json.txt its keys.

use std::io::Write;

use anyhow::Result;
pub use llmdump_host::run::DumpFields;
use serde::Serialize;

use crate::terminal;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Report in JSON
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
        printed.or_else(|error| if terminal::is_closed_pipe(&error) { Ok(()) } else { Err(error) })
    }
}
