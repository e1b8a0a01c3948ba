//! Runtimes such as MediaTek's dump no `input_tokens` in a decode step. It took the token that the step before chose.

use std::collections::{BTreeMap, BTreeSet};

use llmdump::Kind;

use super::catalog::{Catalog, Dump, Format};
use super::token_list::{INPUT_TOKENS, SAMPLED_TOKEN};

/// The steps of one sequence that have no `input_tokens`.
#[derive(Default)]
pub struct Followed {
    /// All of them.
    pub unfed: BTreeSet<u64>,
    /// The token that each took, where the run shows it.
    pub tokens: BTreeMap<u64, i64>,
    /// They check drafts, as with Medusa heads. A draft's tokens are in no dump.
    pub has_drafts: bool,
}

#[derive(Default)]
struct Step<'a> {
    is_fed: bool,
    sampled: Vec<&'a Dump>,
}

/// By sequence and step.
fn steps(catalog: &Catalog) -> Vec<((u32, u64), Step<'_>)> {
    let [fed, sampled] = [INPUT_TOKENS, SAMPLED_TOKEN].map(|name| catalog.name_id(name));
    let mut steps = BTreeMap::<_, Step<'_>>::new();
    for dump in catalog.dumps.iter().filter(|dump| dump.kind.has_step()) {
        let step = steps.entry((dump.sequence, dump.step)).or_default();
        step.is_fed |= Some(dump.name_id) == fed;
        step.sampled.extend((dump.kind == Kind::Response && Some(dump.name_id) == sampled).then_some(dump));
    }
    steps.into_iter().collect()
}

/// By sequence. `ids` reads a dump of tokens.
pub fn follow(catalog: &Catalog, ids: impl Fn(&Dump) -> Vec<i64>) -> BTreeMap<u32, Followed> {
    if catalog.name_id(INPUT_TOKENS).is_none() {
        return BTreeMap::new();
    }
    let steps = steps(catalog);
    let sequences = steps.chunk_by(|a, b| a.0.0 == b.0.0);
    let follow = |steps: &[((u32, u64), Step<'_>)]| {
        let unfed = steps.iter().filter(|(_, step)| !step.is_fed);
        let mut tokens = BTreeMap::new();
        let mut has_drafts = unfed.clone().any(|(_, step)| step.sampled.len() > 1);
        for pair in steps.windows(2).filter(|pair| !pair[1].1.is_fed && pair[0].0.1 + 1 == pair[1].0.1) {
            match pair[0].1.sampled.last().map(|dump| ids(dump)).as_deref() {
                Some(&[token]) => drop(tokens.insert(pair[1].0.1, token)),
                Some([_, ..]) => has_drafts = true,
                _ => {}
            }
        }
        if has_drafts {
            tokens.clear();
        }
        (steps[0].0.0, Followed { unfed: unfed.map(|((_, step), _)| *step).collect(), tokens, has_drafts })
    };
    sequences.filter(|steps| steps.iter().any(|(_, step)| step.is_fed)).map(follow).collect()
}

/// The SDK's own header numbers no sequences, but its runner starts afresh whenever it is fed again after decoding.
pub fn split_prompts(catalog: &mut Catalog) {
    let is_runner = ["input_string", SAMPLED_TOKEN].iter().all(|name| catalog.name_id(name).is_some());
    if catalog.format != Format::PlainTree || !is_runner {
        return;
    }
    let steps = steps(catalog);
    let follows_decoding =
        |three: &&[(_, Step<'_>)]| !three[0].1.sampled.is_empty() && !three[1].1.is_fed && three[2].1.is_fed;
    let starts: Vec<u64> = steps.windows(3).filter(follows_decoding).map(|three| three[2].0.1).collect();
    for dump in &mut catalog.dumps {
        // Each prompt's files replaced those of the one before.
        dump.sequence = starts.partition_point(|start| !dump.kind.has_step() || *start <= dump.step) as u32;
    }
    catalog.dumps.sort_by_key(|dump| dump.sequence);
}
