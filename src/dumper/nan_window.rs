//! `dumpdata=nan`: full data from the first NaN or +inf to the end of the next step.

use crate::store::Entry;
use crate::value::Summary;

/// A step, with its sequence.
type Step = (u32, u64);

/// −inf is how masks look, so it is no fault.
pub(super) fn is_faulty(summary: &Summary) -> bool {
    summary.nans > 0 || summary.positive_infinities > 0
}

#[derive(Clone, Copy)]
pub(super) enum NanWindow {
    Waiting,
    Open { first: Step, next: Option<Step> },
    Closed,
}

impl NanWindow {
    /// Whether `entry` keeps its data.
    pub fn admits(&mut self, entry: &Entry<'_>, summary: &Summary) -> bool {
        let step = (entry.position.sequence, entry.position.step);
        match self {
            Self::Waiting if is_faulty(summary) => {
                *self = Self::Open { first: step, next: None };
            }
            _ if !entry.kind.has_step() => {}
            // Steps may skip, and queued work may still dump for an earlier one.
            Self::Open { first, next: next @ None } if step > *first => *next = Some(step),
            Self::Open { next: Some(next), .. } if step > *next => *self = Self::Closed,
            _ => {}
        }
        matches!(self, Self::Open { .. })
    }
}
