//! Decides, once, whether the runs diverge and where, or why that cannot be told. Nothing after this changes it.

mod doubts;
mod fault;
mod first;

pub use doubts::fork;
pub use fault::Fault;

use super::align::Alignment;
use super::signs::{Assessment, tolerance};
use crate::verdict::{Answer, Code, Remark};

pub struct Judgement {
    pub answer: Answer,
    /// The wrong tensors of one chunk, in order. A divergence that has none is the choice of another token.
    pub faults: Vec<Fault>,
    pub reasons: Vec<Remark>,
    pub warnings: Vec<Remark>,
}

pub fn judge(alignment: &Alignment<'_>, all: &[Assessment<'_>]) -> Judgement {
    let (mut reasons, mut warnings) = (doubts::reasons(alignment, all), Vec::new());
    let faults = if let Some(tolerance) = alignment.tolerance {
        Vec::from_iter(
            tolerance::first_violation(all, tolerance).map(|finding| Fault::locate(alignment, finding, None)),
        )
    } else if let Some(doubt) = doubts::repeated_token(alignment, &first::alarms(all)) {
        reasons.push(doubt);
        Vec::new()
    } else {
        first::faults(alignment, all, &mut warnings)
    };
    // Under a fixed tolerance, choosing another token is itself the divergence.
    let has_forked = alignment.tolerance.is_some() && fork(alignment).is_some_and(|fork| !fork.in_prompt);
    let answer = if !faults.is_empty() || has_forked {
        // A fault explains the size of the error.
        warnings.extend(reasons.drain(..).filter(|reason| reason.code != Code::TooNoisy));
        Answer::Diverged
    } else if reasons.is_empty() {
        Answer::Match
    } else {
        Answer::Inconclusive
    };
    Judgement { answer, faults, reasons, warnings }
}
