//! Choosing one of the prompts that a process served.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{Dump, Run};

impl Run {
    /// The numbers of the sequences that have dumps, ascending.
    pub fn sequences(&self) -> Vec<u32> {
        let stretches = self.dumps().chunk_by(|a, b| a.sequence == b.sequence);
        stretches.map(|stretch| stretch[0].sequence).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The sequence to read: `wanted`, or else the last, with a note if there are others.
    fn choose_sequence(&self, wanted: Option<u32>) -> Result<u32> {
        let all = self.sequences();
        let (first, last) = (all.first().copied().unwrap_or(0), all.last().copied().unwrap_or(0));
        let path = self.path().display();
        match wanted {
            Some(wanted) if all.contains(&wanted) || wanted == last => return Ok(wanted),
            Some(wanted) if first == last => bail!("{path} has no sequence {wanted}, only {last}"),
            Some(wanted) => bail!("{path} has no dumps in sequence {wanted}; its sequences run from {first} to {last}"),
            None if first != last => log::info!(
                "{path} has {} sequences ({first} to {last}); reading the last. Choose another with --sequence",
                all.len()
            ),
            None => {}
        }
        Ok(last)
    }

    /// The dumps of the chosen sequence in the order made. Of those with the same place and name, only the last.
    /// Fails if a list of its tokens cannot be read, since nothing could then be compared by position.
    pub fn sequence(&self, wanted: Option<u32>) -> Result<Vec<&Dump>> {
        let dumps = self.sequence_with_repeats(wanted).map(without_repeats)?;
        for dump in dumps.iter().filter(|dump| self.token_texts.holds(dump)) {
            let file = self.path().join(self.address(dump)).display().to_string();
            self.token_texts.require_readable(dump, &file)?;
        }
        Ok(dumps)
    }

    /// As [`Run::sequence`], with every dump of a place and name.
    pub fn sequence_with_repeats(&self, wanted: Option<u32>) -> Result<Vec<&Dump>> {
        let sequence = self.choose_sequence(wanted)?;
        Ok(self.dumps().iter().filter(|dump| dump.sequence == sequence).collect())
    }
}

/// `dumps` point into one slice, in its order, so their addresses say which came later.
pub(crate) fn without_repeats(mut dumps: Vec<&Dump>) -> Vec<&Dump> {
    let address = |dump: &Dump| std::ptr::from_ref(dump).addr();
    dumps.reverse();
    dumps.sort_by_key(|dump| dump.slot());
    dumps.dedup_by_key(|dump| dump.slot());
    dumps.sort_by_key(|dump| address(dump));
    dumps
}
