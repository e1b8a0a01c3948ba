//! Each row's figures as the verdict judged them, for the page and the CSV.

use serde::Serialize;

use super::view::{Cell, Command, Row};
use super::{Answer, Fault, Stage, Verdict};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    Within,
    /// Over its limit, but not held to be a fault.
    Over,
    Wrong,
}

pub struct Judged {
    pub mark: Mark,
    /// A figure and its limit.
    pub test: Option<(f32, f32)>,
}

impl Verdict {
    pub(super) fn mark(&self, cell: &Cell) -> Mark {
        match (cell.is_over(), self.answer) {
            (false, _) => Mark::Within,
            (true, Answer::Diverged) => Mark::Wrong,
            (true, _) => Mark::Over,
        }
    }

    pub(super) fn judged(&self, row: &Row) -> Judged {
        let mut over: Vec<&Cell> = row.cells.iter().filter(|cell| cell.is_over()).collect();
        over.sort_by(|a, b| a.excess.total_cmp(&b.excess));
        // As in the evidence: of the wrong tokens the lower median, and the lowest limit.
        let of_tokens = over.iter().filter_map(|cell| cell.limit).reduce(f32::min).filter(|_| self.tolerance.is_none());
        let test = of_tokens.map(|limit| (over[(over.len() - 1) / 2].excess, limit)).or(row.excess.zip(row.limit));
        // `diagnose` may find a layer wrong by its caches, or by a cause that it proved in a later one.
        let holds = |fault: &Fault| (fault.stage, row.stage, fault.chunk) == (Stage::Layer, Stage::Layer, row.chunk);
        let is_named = row.is_named || self.view.command == Command::Diagnose && self.faults().any(holds);
        let mark = match over.first() {
            _ if is_named => Mark::Wrong,
            Some(cell) => self.mark(cell),
            None if test.is_some_and(|(figure, limit)| figure > limit) => Mark::Over,
            None => Mark::Within,
        };
        Judged { mark, test }
    }
}
