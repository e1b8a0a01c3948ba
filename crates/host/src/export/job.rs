//! An export under way, and what it has had to leave out.

use std::fmt::Display;

use llmdump::Form;
use serde::Serialize;

use crate::run::{Dump, Ending, Loaded, Problems, Run, Stored};
use crate::words::counted;

/// What an export wrote, and what it left out.
#[derive(Default, Serialize)]
pub struct Exported {
    /// The new folder or file.
    pub out: String,
    /// How many dumps it holds.
    pub exported_count: usize,
    /// Left out because a later dump took their files, which the run counts among its drops.
    pub replaced_count: usize,
    /// Left out because the format holds only data.
    pub summary_only_count: usize,
    /// Written as bytes, because their dtype is not known.
    pub undecoded_count: usize,
    /// Left out because they are torn or damaged.
    pub problems: Problems,
}

pub struct Job<'a> {
    pub run: &'a Run,
    pub raw: bool,
    pub done: Exported,
}

impl<'a> Job<'a> {
    /// `None`, with the reason kept for the report, if the dump's data cannot be had.
    pub fn load(&mut self, dump: &Dump) -> Option<Loaded<'a>> {
        if dump.stored == Stored::Summary {
            self.done.summary_only_count += 1;
            return None;
        }
        // Nothing will be published, so the rest is not worth reading.
        self.run.require_unchanged().ok()?;
        self.run.load(dump).inspect_err(|error| self.leave_out(dump, error.root_cause())).ok()
    }

    pub fn leave_out(&mut self, dump: &Dump, why: impl Display) {
        self.done.problems.add(self.run.address(dump), why);
    }

    pub fn count(&mut self, loaded: &Loaded<'_>) {
        self.done.exported_count += 1;
        self.done.undecoded_count += usize::from(!loaded.details().is_numeric() && loaded.details().form != Form::Text);
    }

    pub fn warn(&self) {
        const SHOWN: usize = 20;
        let (done, catalog, dumps) = (&self.done, self.run.catalog(), |count| counted(count, "dump"));
        for problem in done.problems.listed.iter().take(SHOWN) {
            log::warn!("not exported: {}: {}", problem.place, problem.what);
        }
        if done.problems.count > SHOWN {
            log::warn!("not exported: {} more; see `llmdump verify`", done.problems.count - SHOWN);
        }
        if let count @ 1.. = done.summary_only_count {
            log::warn!("not exported: {} with only a summary, which `--to tree` keeps", dumps(count));
        }
        if let count @ 1.. = done.replaced_count {
            log::warn!("not exported: {} that a later prompt replaced; a recording keeps all", dumps(count));
        }
        if let count @ 1.. = done.undecoded_count {
            log::info!("exported {} as plain bytes; --describe gives raw dumps a dtype and shape", dumps(count));
        }
        if catalog.ending == Ending::Unclosed {
            log::info!("the run did not end cleanly: the process died or is still running");
        }
        for (cause, count) in &catalog.drops {
            log::info!("the run dropped {}: {cause}", dumps(*count as usize));
        }
    }
}
