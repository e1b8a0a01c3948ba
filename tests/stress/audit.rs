//! Reads every run of some dump folders, and holds it against what the calls returned.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use llmdump::Cause;
use xxhash_rust::xxh3::xxh3_64;

use crate::script::{Ledger, Nth, Outcome};
use crate::support::{Dump, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    Data,
    Summary,
    /// A tree has its line, and a later dump's file.
    Replaced,
    /// A tree has its line, and a replacement of its file stopped halfway. `true`: its bytes wait under `meta/`.
    Interrupted(bool),
}

#[derive(Clone, Copy, Debug)]
pub struct Found {
    /// Its index in [`Audit::runs`].
    pub run: usize,
    pub held: Held,
}

#[derive(Debug)]
pub struct RunFacts {
    pub folder: PathBuf,
    pub is_tree: bool,
    pub ended: bool,
    pub is_torn: bool,
}

pub struct Audit {
    pub found: Vec<Option<Found>>,
    pub runs: Vec<RunFacts>,
    /// The drops that the runs count: of replaced files, and all others.
    pub replaced: u64,
    pub refused: u64,
}

impl Audit {
    /// Fails on damage other than a torn end, on wrong bytes, and on a dump that is there twice, was refused, or was
    /// never made.
    pub fn of(dump_folders: &[impl AsRef<Path>], ledger: &Ledger) -> Self {
        let mut audit = Self { found: ledger.all().map(|_| None).collect(), runs: Vec::new(), replaced: 0, refused: 0 };
        for top in dump_folders.iter().map(AsRef::as_ref) {
            let earlier = top.join("runs").read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
            earlier.chain([top.into()]).for_each(|folder| audit.read_run(folder, ledger));
        }
        audit
    }

    fn read_run(&mut self, folder: PathBuf, ledger: &Ledger) {
        let has = |name| folder.join(name).metadata().is_ok_and(|file| file.len() > 0);
        let is_tree = has("meta/index.jsonl");
        assert!(!(is_tree && has("recording.llmdump")), "two runs are in {folder:?}");
        if !is_tree && !has("recording.llmdump") {
            return;
        }
        let run = Run::open(&folder);
        assert!(run.damage.iter().all(|damage| damage.torn), "{folder:?}: {:?}", run.damage);
        self.replaced += run.drops.get(Cause::Replaced);
        self.refused += run.drops.total() - run.drops.get(Cause::Replaced);

        // The last line for a file is the one that it belongs to.
        let mut later_files = HashSet::new();
        for dump in run.dumps.iter().rev() {
            let may_be = |nth: &Nth| {
                matches!(ledger.outcome(*nth), Outcome::Acknowledged | Outcome::InFlight) && self.found[nth.0].is_none()
            };
            let mut candidates = Nth::at(&dump.path).filter(may_be);
            let is_replaced = is_tree && dump.data != Ok(None) && !later_files.insert(&dump.path);
            let found = match &dump.data {
                Err(_) if is_tree => {
                    self.note_interrupted(&folder, dump, ledger);
                    continue;
                }
                Err(cause) => panic!("{} in {folder:?}: {cause:?}", dump.path),
                _ if is_replaced => continue,
                Ok(Some(data)) => candidates.find(|nth| nth.bytes() == data).map(|nth| (nth, Held::Data)),
                Ok(None) => {
                    candidates.find(|nth| dump.hash == Some(xxh3_64(nth.bytes()))).map(|nth| (nth, Held::Summary))
                }
            };
            let (nth, held) = found.unwrap_or_else(|| panic!("no call accounts for {} in {folder:?}", dump.path));
            self.found[nth.0] = Some(Found { run: self.runs.len(), held });
        }
        for dump in run.dumps.iter().filter(|dump| dump.replaces && dump.data.is_ok()) {
            let nth = Nth::at(&dump.path).find(|nth| self.found[nth.0].is_none());
            let nth = nth.filter(|&nth| ledger.outcome(nth) == Outcome::Acknowledged);
            let nth = nth.unwrap_or_else(|| panic!("{} in {folder:?} replaced no dump", dump.path));
            self.found[nth.0] = Some(Found { run: self.runs.len(), held: Held::Replaced });
        }
        self.runs.push(RunFacts { is_tree, ended: run.ended, is_torn: !run.damage.is_empty(), folder });
    }

    fn note_interrupted(&mut self, folder: &Path, dump: &Dump, ledger: &Ledger) {
        let (stored, unfinished): (Vec<_>, Vec<_>) =
            Nth::at(&dump.path).partition(|&nth| ledger.outcome(nth) == Outcome::Acknowledged);
        let was_being_replaced = |by: Nth| ledger.outcome(by) != Outcome::NotCalled;
        match (&stored[..], &unfinished[..]) {
            (&[old], &[new]) if was_being_replaced(new) => {
                let is_kept = fs::read(folder.join("meta/replaced")).is_ok_and(|bytes| bytes == old.bytes());
                self.found[old.0] = Some(Found { run: self.runs.len(), held: Held::Interrupted(is_kept) });
            }
            _ => panic!("{} is missing from {folder:?}", dump.path),
        }
    }

    pub fn count(&self, held: Held) -> u64 {
        self.found.iter().flatten().filter(|found| found.held == held).count() as u64
    }

    /// Fails unless every acknowledged dump was found.
    pub fn assert_complete(&self, ledger: &Ledger) -> &Self {
        let is_lost = |dump: &Nth| ledger.outcome(*dump) == Outcome::Acknowledged && self.found[dump.0].is_none();
        let lost: Vec<_> = ledger.all().filter(is_lost).take(10).collect();
        assert!(lost.is_empty(), "lost {lost:?}, of which {:#?} say nothing", self.runs);
        self
    }

    /// Fails unless the runs count every drop. A call that never returned may have been counted, or not.
    pub fn assert_drops_counted(&self, ledger: &Ledger) -> &Self {
        let unknown = ledger.count(Outcome::InFlight);
        for (counted, dropped) in
            [(self.refused, ledger.count(Outcome::Refused)), (self.replaced, self.count(Held::Replaced))]
        {
            assert!(counted.abs_diff(dropped) <= unknown, "the runs count {counted} of {dropped} drops");
        }
        self
    }

    /// Fails unless every run ended cleanly, with nothing half done.
    pub fn assert_clean(&self) -> &Self {
        assert!(self.runs.iter().all(|run| run.ended && !run.is_torn), "{:#?}", self.runs);
        assert_eq!(self.count(Held::Interrupted(true)) + self.count(Held::Interrupted(false)), 0);
        self
    }
}
