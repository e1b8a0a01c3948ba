//! `dumpdata=nan`: full data from the first NaN or +inf to the end of the next step.

use crate::value::{Position, Summary};

/// A step, with its sequence.
type Step = (u32, u64);

#[derive(Clone, Copy)]
pub(super) enum NanWindow {
    Waiting,
    Open { first: Step, next: Option<Step> },
    Closed,
}

impl NanWindow {
    /// Whether the dump at `position` keeps its data. −inf is how masks look, so it is no fault.
    pub fn admits(&mut self, position: Position, summary: &Summary) -> bool {
        let step = (position.sequence, position.step);
        match self {
            Self::Waiting if summary.nans > 0 || summary.positive_infinities > 0 => {
                *self = Self::Open { first: step, next: None };
            }
            // Steps may be set twice, skip or go back, so the next is the next one that dumps.
            Self::Open { first, next: next @ None } if step != *first => *next = Some(step),
            Self::Open { first, next } if step != *first && Some(step) != *next => *self = Self::Closed,
            _ => {}
        }
        matches!(self, Self::Open { .. })
    }
}
