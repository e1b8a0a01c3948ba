//! Which side of a step's rows is padding.

use super::expected::Expected;
use super::forms::Form;
use super::likeness::Likeness;
use super::raw::{Pad, Raw};

#[derive(Clone, Copy, Default)]
pub struct Padding {
    /// Of the step that starts with an empty cache. `None` if it is full.
    first: Option<Found>,
    later: Option<Found>,
}

#[derive(Clone, Copy)]
struct Found {
    pad: Pad,
    is_assumed: bool,
    /// The first padded step, and how many of its rows are padding.
    step: u64,
    rows: usize,
}

impl Padding {
    /// For the first step and for later ones. Where the run shows nothing, as MediaTek's runner pads.
    pub fn sides(self) -> (Pad, Pad) {
        (self.first.map_or(Pad::Left, |found| found.pad), self.later.map_or(Pad::Right, |found| found.pad))
    }

    pub fn note(self) -> Option<String> {
        let words = |Found { pad, step, rows, .. }| format!("{rows} on the {} in step {step}", pad.word());
        let both: Vec<String> = [self.first, self.later].into_iter().flatten().map(words).collect();
        (!both.is_empty()).then(|| format!("rows of padding were left out: {}", both.join(", and ")))
    }

    pub fn doubt(self) -> Option<String> {
        let found = [self.first, self.later].into_iter().flatten().find(|found| found.is_assumed)?;
        Some(format!(
            "neither end of step {} is like the model's values, so its padding was taken to be on the {}",
            found.step,
            found.pad.word()
        ))
    }
}

pub fn find(stages: &[Raw<'_>], forms: &[Form], expected: &Expected) -> Result<Padding, String> {
    let [first, later] = [true, false].map(|is_first| find_for(stages, forms, expected, is_first));
    Ok(Padding { first: first?, later: later? })
}

fn find_for(stages: &[Raw<'_>], forms: &[Form], expected: &Expected, is_first: bool) -> Result<Option<Found>, String> {
    let (mut example, mut likenesses, mut are_same) = (None, Vec::new(), true);
    for (raw, form) in stages.iter().zip(forms) {
        let padding = |dump: &super::raw::RawDump<'_>| (dump.bytes / form.row_bytes()).saturating_sub(dump.span.count);
        let is_padded = |dump: &&_| padding(dump) > 0 && dump.span.fed.is_some() && (dump.span.start == 0) == is_first;
        let padded: Vec<_> = raw.dumps.iter().filter(is_padded).collect();
        example = example.or(padded.first().map(|dump| (dump.piece.dump.step, padding(dump))));
        let mut positions = expected.positions();
        positions.retain(|at| padded.iter().any(|dump| (dump.span.start..dump.span.end()).contains(at)));
        let readings = Pad::BOTH.map(|pad| raw.rows(&positions, form.row_bytes(), pad));
        are_same &= readings[0] == readings[1] && (padded.is_empty() || !positions.is_empty());
        likenesses.push(readings.map(|rows| form.likeness(&rows, expected)));
    }
    let Some((step, rows)) = example else { return Ok(None) };
    let found = |pad, is_assumed| Ok(Some(Found { pad, is_assumed, step, rows }));
    let usual = if is_first { Pad::Left } else { Pad::Right };
    // The chunk that is most like the model is the least touched by noise and faults.
    let best = likenesses.into_iter().reduce(|a, b| if Likeness::best(b) > Likeness::best(a) { b } else { a });
    match best.unwrap_or_default() {
        [left, right] if left.beats(right) => found(Pad::Left, false),
        [left, right] if right.beats(left) => found(Pad::Right, false),
        _ if are_same => found(usual, false),
        both if Likeness::best(both).fits() => Err(format!(
            "step {step} fits with its {rows} rows of padding on the left and on the right; use a prompt of ordinary \
             text, or give the outputs' dtype, shape and padding with --describe"
        )),
        _ => found(usual, true),
    }
}
