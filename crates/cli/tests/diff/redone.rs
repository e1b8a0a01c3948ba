//! Runs that go back over positions, as after a rejected draft.

use std::ops::Range;

use llmdump::Kind;

use crate::diff;
use crate::model::*;
use crate::support::{Desk, dumper};

/// A step with a number above 0 is a draft: its tokens and values are those of another text.
fn save(desk: &Desk, name: &str, steps: &[(Range<usize>, i32)]) {
    let dumper = dumper(&desk.path(name), "recording");
    for (step, (span, draft)) in steps.iter().enumerate() {
        let mut trace = healthy(EXACT);
        trace.tokens.iter_mut().for_each(|token| *token += draft);
        trace.stages.iter_mut().for_each(|stage| stage.rotate_left(*draft as usize));
        dumper.set_step(step as u64);
        dumper.dump(Kind::Inputs, "input_tokens", &trace.tokens[span.clone()]).unwrap();
        dumper.dump(Kind::ChunkOutput, "output", trace.tensor(1, span)).unwrap();
    }
    dumper.close().unwrap();
}

#[test]
fn a_rejected_draft_is_set_beside_no_other_tokens() {
    let desk = Desk::new();
    save(&desk, "plain", &[(0..10, 0)]);
    save(&desk, "drafts", &[(0..6, 0), (6..7, 1), (7..8, 1), (6..10, 0)]);
    save(&desk, "other_drafts", &[(0..6, 0), (6..7, 2), (7..8, 2), (6..10, 0)]);
    save(&desk, "ends_early", &[(0..6, 0), (6..10, 1), (6..7, 0)]);
    for (runs, tokens) in
        [("plain drafts", 10), ("drafts other_drafts", 10), ("ends_early plain", 7), ("plain ends_early", 7)]
    {
        let report = diff(&desk, &format!("{runs} --exact"), "match");
        assert_eq!(report["compared"]["token_count"], tokens, "{runs}");
    }
    let report = diff(&desk, "drafts drafts --baseline plain", "match");
    crate::mentions(&report["warnings"], "the baseline covers 10 of 12");
}
