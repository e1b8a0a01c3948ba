//! Faults that need no counterpart in the reference.

use super::doubts::fork;
use crate::compare::align::{Alignment, Role, TOKENS, Track};
use crate::compare::measure::Flaw;
use crate::compare::signs::Assessment;

pub struct Alone<'a> {
    pub track: Track<'a>,
    pub step: u64,
    pub positions: Vec<u64>,
    /// `None` for another token than the reference's.
    pub flaw: Option<Flaw>,
}

/// Under a fixed tolerance, choosing another token is itself the divergence.
pub fn other_token<'a>(alignment: &Alignment<'a>) -> Option<Alone<'a>> {
    let fork = fork(alignment).filter(|fork| alignment.tolerance.is_some() && !fork.in_prompt)?;
    let series = alignment.run.series.values().find(|series| series.key.name == TOKENS)?;
    Some(Alone {
        track: Track::new(alignment.run, series),
        step: fork.step,
        positions: vec![fork.position],
        flaw: None,
    })
}

/// The run's first flaw in what was not compared: after a fork, or where the reference has nothing.
pub fn flaw<'a>(alignment: &Alignment<'a>, all: &[Assessment<'a>]) -> Option<Alone<'a>> {
    if all.iter().any(|found| found.reference_flaw.is_some()) {
        return None;
    }
    let is_partial =
        |found: &&Assessment<'_>| alignment.end < u64::MAX || found.missing_rows > 0 || found.misfit.is_some();
    let partial = all.iter().filter(is_partial).filter(|found| found.pair.is_activation()).map(|found| found.pair.run);
    // A tensor that is known by its name alone may be scratch space.
    let is_known = |track: &Track<'_>| track.side.label == "run" && track.series.key.role() != Role::Inner;
    Alone::first_flaw(partial.chain(alignment.unmatched.iter().copied().filter(is_known)))
}

impl<'a> Alone<'a> {
    /// By step, and then in the order made.
    pub fn first_flaw(tracks: impl Iterator<Item = Track<'a>>) -> Option<Self> {
        let first = |track| {
            Flaw::first_in(track).map(|(step, positions, flaw)| Self { track, step, positions, flaw: Some(flaw) })
        };
        tracks.filter_map(first).min_by_key(|found| (found.step, std::ptr::from_ref(found.track.dump_at(found.step))))
    }
}
