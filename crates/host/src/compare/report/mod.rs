//! Fills in the verdict from what was judged.

mod fault;
mod soundness;
mod totals;
mod view;
mod warnings;

pub use soundness::soundness;
pub use view::{columns, spots};

use super::align::Alignment;
use super::judge::{Judgement, fork};
use super::signs::Assessment;
use crate::verdict::{Answer, Cell, Columns, Verdict};

pub fn verdict(
    alignment: &Alignment<'_>,
    all: &[Assessment<'_>],
    judgement: Judgement<'_>,
    columns: Columns,
    spots: Vec<Vec<Cell>>,
) -> Verdict {
    let Judgement { answer, faults, alone, reasons, warnings } = judgement;
    let (fork, tolerance) = (fork(alignment), alignment.tolerance);
    let mut wrong = faults.iter().map(|fault| fault::describe(alignment, &all[fault.finding.pair], fault));
    let first = wrong.next().or_else(|| Some(fault::describe_alone(alignment, &alone?)));
    Verdict {
        unchecked: totals::unchecked(alignment, all, first.as_ref().map(|first| first.stage)),
        logits: totals::logits(all),
        answer,
        first,
        also: wrong.collect(),
        reasons,
        warnings: [warnings::all(alignment, all), warnings].concat(),
        notes: alignment.notes.clone(),
        fork,
        noise_floor: totals::noise_floor(all).filter(|_| answer != Answer::Diverged && tolerance.is_none()),
        tolerance,
        compared: totals::compared(all),
        unmatched: totals::unmatched(alignment, all),
        pairs: totals::pairs(all),
        advice: None,
        inferred: None,
        view: view::of(alignment, all, &faults, columns, spots),
    }
}
