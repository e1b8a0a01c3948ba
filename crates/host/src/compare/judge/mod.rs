//! Decides, once, whether the runs diverge and where, or why that cannot be told. Nothing after this changes it.

mod alone;
mod coverage;
mod doubts;
mod fault;
mod first;
pub mod single;

pub use alone::Alone;
pub use doubts::fork;
pub use fault::Fault;

use super::align::Alignment;
use super::signs::{Assessment, tolerance};
use crate::verdict::{Answer, Code, Remark};

pub struct Judgement<'a> {
    pub answer: Answer,
    /// The wrong tensors of one chunk, in order.
    pub faults: Vec<Fault>,
    /// The fault, where no pair shows one.
    pub alone: Option<Alone<'a>>,
    pub reasons: Vec<Remark>,
    pub warnings: Vec<Remark>,
}

pub fn judge<'a>(alignment: &Alignment<'a>, all: &[Assessment<'a>]) -> Judgement<'a> {
    let (mut reasons, mut warnings) = (doubts::reasons(alignment, all), Vec::new());
    reasons.extend(coverage::reasons(alignment, all, &mut warnings));
    let faults = if let Some(tolerance) = alignment.tolerance {
        Vec::from_iter(
            tolerance::first_violation(all, tolerance).map(|finding| Fault::locate(alignment, finding, None)),
        )
    } else if let Some(doubt) = doubts::few_tokens(alignment, &first::alarms(all)) {
        reasons.push(doubt);
        Vec::new()
    } else {
        reasons.extend(doubts::borderline(alignment, all).filter(|_| reasons.is_empty()));
        first::faults(alignment, all, &mut warnings)
    };
    let alone =
        faults.is_empty().then(|| alone::other_token(alignment).or_else(|| alone::flaw(alignment, all))).flatten();
    let answer = if !faults.is_empty() || alone.is_some() {
        // A fault explains the size of the error.
        warnings.extend(
            reasons
                .drain(..)
                .filter(|reason| !matches!(reason.code, Code::TooNoisy | Code::UnseenLayers | Code::Borderline)),
        );
        Answer::Diverged
    } else if reasons.is_empty() {
        Answer::Match
    } else {
        Answer::Inconclusive
    };
    Judgement { answer, faults, alone, reasons, warnings }
}
