//! The folders under `kept.llmdump/`, which a run with `dumpkeep=last` gives up oldest first.

use core::fmt::Write;

use crate::platform::{Access, Dir, Named};
use crate::value::{Cause, Error};

/// The folder of a run's parts, in its dump folder.
pub const KEPT: &str = "kept.llmdump";

/// The most subfolders that a dump's name may have in a part. It bounds the stack that deleting one takes.
pub(super) const MAX_SUBFOLDERS: usize = 8;

/// The most parts of one series.
const MAX_PARTS: usize = 32;

/// How many entries are deleted at a time, so that no one dump waits for a whole part to go.
const SWEEP: u64 = 64;

/// Asks for the tokens to be saved, and for another try.
pub(super) const UNSAVED: Error = Error::new(Cause::Io, "the tokens of the oldest steps are not saved");

/// What a write is charged to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Account {
    Steps,
    /// Tokens, and the prompts after the first.
    Tokens,
    /// What is never given up.
    Root,
}

type Name = heapless::String<32>;

fn name(prefix: &str, number: u64) -> Name {
    let mut name = Name::new();
    let _ = write!(name, "{prefix}-{number}");
    name
}

fn part_name(account: Account, number: u64) -> Name {
    name(if account == Account::Steps { "steps" } else { "tokens" }, number)
}

pub(super) fn open_folder(root: &Dir, account: Account, number: u64) -> Result<Dir, Error> {
    root.open_dir(KEPT)?.open_dir(&part_name(account, number))
}

/// The parts of one account that are no longer written to.
#[derive(Clone, Copy)]
struct Series {
    first: u64,
    /// The number of the part that is open, or opens next.
    next: u64,
    sizes: [u64; MAX_PARTS],
    bytes: u64,
}

/// What each part takes on disk.
pub(super) struct Parts {
    pub charged: Account,
    /// By account, the part that is being written.
    pub open: [u64; 3],
    closed: [Series; 2],
    /// The parts of steps before this one have had their tokens saved.
    pub saved: u64,
    /// What is left of the part that is being deleted, and how many have been before it.
    old_bytes: u64,
    old_number: u64,
}

impl Parts {
    pub const fn new(root_bytes: u64) -> Self {
        let closed = [Series { first: 0, next: 0, sizes: [0; MAX_PARTS], bytes: 0 }; 2];
        Self { charged: Account::Root, open: [0, 0, root_bytes], closed, saved: 0, old_bytes: 0, old_number: 0 }
    }

    fn series(&self, account: Account) -> &Series {
        &self.closed[account as usize & 1]
    }

    /// What stays however many steps are given up, without the step being written.
    pub fn lasting(&self) -> u64 {
        self.open[Account::Root as usize] + self.open[Account::Tokens as usize] + self.series(Account::Tokens).bytes
    }

    /// What cannot be given up to make room for a dump.
    pub fn fixed(&self) -> u64 {
        self.lasting() + self.open[Account::Steps as usize]
    }

    pub fn used(&self) -> u64 {
        self.fixed() + self.series(Account::Steps).bytes + self.old_bytes
    }

    /// The folder of the account's next part, and its number.
    pub fn make_folder(&self, root: &Dir, account: Account) -> Result<(Dir, u64), Error> {
        let number = self.series(account).next;
        root.open_dir(KEPT)?.make_dir(&part_name(account, number), Access::Owner)?;
        Ok((open_folder(root, account, number)?, number))
    }

    /// Lets the account's open part be given up.
    pub fn close(&mut self, account: Account) {
        let (series, bytes) =
            (&mut self.closed[account as usize & 1], core::mem::take(&mut self.open[account as usize]));
        series.sizes[series.next as usize % MAX_PARTS] = bytes;
        (series.next, series.bytes) = (series.next + 1, series.bytes + bytes);
    }

    pub fn count(&self, account: Account) -> u64 {
        self.series(account).next - self.series(account).first
    }

    pub fn is_full(&self, account: Account) -> bool {
        self.count(account) == MAX_PARTS as u64
    }

    /// Frees some blocks: of the part that is being deleted, or else of the oldest steps.
    pub fn free_some(&mut self, root: &Dir, block: u64) -> Result<(), Error> {
        if self.old_bytes == 0 {
            self.give_up(root, Account::Steps)?;
        }
        self.sweep(root, SWEEP, block)
    }

    /// One `rename` takes the oldest part out of the run, so a death leaves all of it or none.
    pub fn give_up(&mut self, root: &Dir, account: Account) -> Result<(), Error> {
        if self.charged == Account::Steps && self.series(account).first >= self.saved {
            return Err(UNSAVED);
        }
        self.finish_deleting(root)?;
        let (kept, series) = (root.open_dir(KEPT)?, &mut self.closed[account as usize & 1]);
        let oldest = part_name(account, series.first);
        if kept.look_up(&oldest)? != Named::Nothing {
            kept.rename(&oldest, &kept, &name("old", self.old_number))?;
        }
        self.old_bytes = series.sizes[series.first as usize % MAX_PARTS];
        (series.first, series.bytes) = (series.first + 1, series.bytes - self.old_bytes);
        Ok(())
    }

    pub fn finish_deleting(&mut self, root: &Dir) -> Result<(), Error> {
        if self.old_bytes == 0 { Ok(()) } else { self.sweep(root, u64::MAX, 0) }
    }

    /// Deletes up to `count` entries, each of which was charged a block or more.
    fn sweep(&mut self, root: &Dir, count: u64, block: u64) -> Result<(), Error> {
        let mut left = count;
        match remove(&root.open_dir(KEPT)?, &name("old", self.old_number), 0, &mut left) {
            Ok(_) => (self.old_bytes, self.old_number) = (0, self.old_number + 1),
            Err(_) if left == 0 => self.old_bytes = self.old_bytes.saturating_sub(count * block).max(1),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Whether a file's name is of a kind that a store writes.
fn is_ours(name: &str) -> bool {
    [".txt", ".bin", ".npy", "index.jsonl", "drops.json", ".llmdump", ".tail"].iter().any(|end| name.ends_with(end))
}

/// Returns whether the entry is gone: someone else's file stays, with the folders above it. Fails once `left` have gone.
fn remove(folder: &Dir, name: &str, depth: usize, left: &mut u64) -> Result<bool, Error> {
    /// From a part down to a cache's files.
    const OWN_DEPTH: usize = 5;
    if *left == 0 {
        return Err(Error::new(Cause::Io, "old steps are still being deleted"));
    }
    let unlinked = is_ours(name).then(|| folder.remove_file(name));
    if unlinked != Some(Ok(())) {
        if folder.look_up(name)? != Named::Folder || depth == OWN_DEPTH + MAX_SUBFOLDERS {
            return unlinked.unwrap_or(Ok(())).map(|()| false);
        }
        let (inner, mut is_empty) = (folder.open_dir(name)?, true);
        inner.for_each_entry(&mut |name| {
            is_empty &= name.map_or(Ok(false), |name| remove(&inner, name, depth + 1, left))?;
            Ok(())
        })?;
        if !is_empty {
            return Ok(false);
        }
        folder.remove_dir(name)?;
    }
    *left = left.saturating_sub(1);
    Ok(true)
}
