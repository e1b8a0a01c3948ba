//! Keeps a run within its budget, and off the last of the disk.

use super::parts::{Account, Parts};
use crate::platform::{Dir, File};
use crate::value::{Cause, Error};

/// Kept back from the budget, so that a run can always say what it dropped and that it ended.
const RESERVE: u64 = 2048;

/// Other processes write too, so free space is measured again after this many bytes.
const MEASURE_EVERY: u64 = 16 << 20;

/// The least that a file or a folder takes, also where the volume does not say.
const SMALLEST_BLOCK: u64 = 4096;

pub(super) const SPENT: Error = Error::new(Cause::BudgetSpent, "the run's budget is spent (debug.llm.dumpbudget)");

const STEP_TOO_LARGE: Error =
    Error::new(Cause::BudgetSpent, "one step is larger than the run's budget (debug.llm.dumpbudget)");

pub(crate) struct Room {
    /// The run's folder. `None` when the run is not on a disk of ours to watch.
    folder: Option<Dir>,
    budget: u64,
    used: u64,
    /// With `dumpkeep=last`, what is used by each part.
    parts: Option<Parts>,
    /// 0 where there is no disk.
    block: u64,
    /// Smaller dumps might still fit, but a run with holes in it misleads.
    stopped: bool,
    /// What may be written before free space is measured again.
    headroom: u64,
    /// How much may have been accepted and not be on the disk yet.
    staging: u64,
    longest_file: u64,
}

impl Room {
    pub fn new(folder: Option<Dir>, budget: u64) -> Self {
        let longest_file = if folder.is_some() { File::size_limit() } else { u64::MAX };
        let block = folder.as_ref().map_or(0, |folder| folder.space().map_or(0, |space| space.block));
        // A network volume gives the size of its transfers.
        let block = if folder.is_some() { block.clamp(SMALLEST_BLOCK, 32 * SMALLEST_BLOCK) } else { block };
        // The folder itself, and the last block of the file that grows in it.
        let used = 2 * block;
        Self { folder, budget, used, parts: None, block, stopped: false, headroom: 0, staging: 0, longest_file }
    }

    pub fn blocks(&self, count: u64) -> u64 {
        count * self.block
    }

    /// What a file of `length` bytes takes, with a name of `name_length` in a folder that may be half empty.
    pub fn file_cost(&self, length: u64, name_length: usize) -> u64 {
        length.max(1).next_multiple_of(self.block.max(1)) + 3 * (name_length as u64 + 12)
    }

    pub fn folder(&mut self) -> Option<&mut Dir> {
        self.folder.as_mut()
    }

    pub fn budget(&self) -> u64 {
        self.budget
    }

    pub fn set_budget(&mut self, budget: u64) {
        self.stopped &= budget == self.budget;
        self.budget = budget;
    }

    pub fn used(&self) -> u64 {
        self.parts.as_ref().map_or(self.used, Parts::used)
    }

    /// Fails once dumping has stopped at the budget, before any work is spent on a dump.
    pub fn check_open(&self) -> Result<(), Error> {
        if self.stopped { Err(SPENT) } else { Ok(()) }
    }

    /// Writing past the process's limit would kill it with `SIGXFSZ`.
    pub fn check_file_length(&self, length: u64) -> Result<(), Error> {
        if length + RESERVE > self.longest_file {
            return Err(Error::new(Cause::Io, "the file would pass the process's limit on file size"));
        }
        Ok(())
    }

    /// Whether the run may grow by `bytes`, which take `on_disk` there, in a file of `file_length`.
    pub fn check(&mut self, bytes: u64, on_disk: u64, file_length: u64) -> Result<(), Error> {
        self.stopped |= self.parts.is_none() && self.used.saturating_add(bytes + RESERVE) > self.budget;
        self.check_open()?;
        self.check_file_length(file_length)?;
        self.make_room(bytes)?;
        if on_disk > self.headroom {
            let spare = self
                .folder
                .as_ref()
                .and_then(Dir::space)
                .map_or(u64::MAX, |space| above_floor(space.total, space.free).saturating_sub(self.staging));
            if on_disk > spare {
                return Err(Error::new(
                    Cause::DiskFull,
                    "free space would fall below the smaller of 1 GiB and a tenth of the volume",
                ));
            }
            self.headroom = spare.min(MEASURE_EVERY).max(on_disk);
        }
        self.headroom -= on_disk;
        Ok(())
    }

    /// How much more is known to fit, once a file that is the whole run has grown by `bytes` to `file_length`.
    pub fn spare(&self, bytes: u64, file_length: u64) -> u64 {
        let in_budget = if self.parts.is_some() { 0 } else { self.budget.saturating_sub(self.used + bytes + RESERVE) };
        self.headroom.min(in_budget).min(self.longest_file.saturating_sub(file_length))
    }

    /// The most that a file for staging is worth. Each part of a run has to make its own.
    pub fn for_staging(&self) -> u64 {
        if self.parts.is_some() { (self.budget / 32).min(32 << 10).max(self.block) } else { self.budget / 8 }
    }

    /// Accounts for a file in which up to `bytes` wait to be written.
    pub fn add_staging(&mut self, bytes: u64) {
        self.staging = bytes.next_multiple_of(self.block.max(1));
        self.spend(self.staging);
    }

    pub fn spend(&mut self, bytes: u64) {
        *self.charged() += bytes;
    }

    /// For a file that is gone.
    pub fn refund(&mut self, bytes: u64) {
        *self.charged() = self.charged().saturating_sub(bytes);
    }

    fn charged(&mut self) -> &mut u64 {
        self.parts.as_mut().map_or(&mut self.used, |parts| &mut parts.open[parts.charged as usize])
    }
}

/// For a run in parts.
impl Room {
    /// What is used so far is the root's, and a block for the folder of parts.
    pub fn divide(&mut self) {
        self.parts = Some(Parts::new(self.used + self.block));
    }

    fn with_parts(&mut self, act: impl FnOnce(&mut Parts, &Dir) -> Result<(), Error>) -> Result<(), Error> {
        self.parts.as_mut().zip(self.folder.as_ref()).map_or(Ok(()), |(parts, root)| act(parts, root))
    }

    /// Gives up old steps until `bytes` fit, unless that would be in vain.
    fn make_room(&mut self, bytes: u64) -> Result<(), Error> {
        let (budget, block) = (self.budget, self.block);
        self.with_parts(|parts, root| {
            // Steps leave enough to save their tokens in.
            let wanted = bytes + RESERVE + if parts.charged == Account::Steps { 3 * block } else { 0 };
            if parts.fixed().saturating_add(wanted) > budget {
                return Err(STEP_TOO_LARGE);
            }
            while parts.used() + wanted > budget {
                parts.free_some(root, block)?;
            }
            Ok(())
        })
    }

    pub(super) fn charge(&mut self, account: Account) {
        if let Some(parts) = &mut self.parts {
            parts.charged = account;
        }
    }

    /// The parts of steps before `number` may be given up.
    pub(super) fn note_saved(&mut self, number: u64) {
        if let Some(parts) = &mut self.parts {
            parts.saved = number;
        }
    }

    pub(super) fn part_bytes(&self, account: Account) -> u64 {
        self.parts.as_ref().map_or(0, |parts| parts.open[account as usize])
    }

    /// How much of the budget the prompts and the tokens leave.
    pub(super) fn for_steps(&self) -> u64 {
        self.budget.saturating_sub(self.parts.as_ref().map_or(0, Parts::lasting))
    }

    /// Makes the folder of the account's next part, and charges to it. Also returns its number.
    pub(super) fn open_part(&mut self, account: Account) -> Result<(Dir, u64), Error> {
        self.charge(account);
        // A try that failed may have been charged.
        *self.charged() = 0;
        let bytes = self.blocks(2)
            + RESERVE / 4
            + if account == Account::Steps { self.for_staging().max(self.blocks(2)) } else { 0 };
        self.check(bytes, bytes, 0)?;
        self.with_parts(|parts, root| if parts.is_full(account) { parts.give_up(root, account) } else { Ok(()) })?;
        self.spend(self.blocks(2));
        let (parts, root) = self.parts.as_ref().zip(self.folder.as_ref()).ok_or(SPENT)?;
        parts.make_folder(root, account)
    }

    /// Lets the account's open part be given up. If it `has_ended`, its tail is gone.
    pub(super) fn close_part(&mut self, account: Account, has_ended: bool) {
        self.charge(account);
        let staging = if account == Account::Steps { core::mem::take(&mut self.staging) } else { 0 };
        self.refund(if has_ended { staging } else { 0 });
        if let Some(parts) = &mut self.parts {
            parts.close(account);
        }
    }

    /// Gives up the oldest tokens where they would leave the steps less than a quarter of the budget, or too few blocks.
    pub(super) fn limit_tokens(&mut self) -> Result<(), Error> {
        let most = (self.budget / 4 * 3).min(self.budget.saturating_sub(self.blocks(16))).max(self.budget / 2);
        self.with_parts(|parts, root| {
            while parts.lasting() > most && parts.count(Account::Tokens) > 0 {
                parts.give_up(root, Account::Tokens)?;
            }
            Ok(())
        })
    }

    /// Leaves no half-deleted part in a run that ends.
    pub fn finish_deleting(&mut self) -> Result<(), Error> {
        self.with_parts(Parts::finish_deleting)
    }
}

fn above_floor(total: u64, free: u64) -> u64 {
    free.saturating_sub((total / 10).min(1 << 30))
}

#[cfg(test)]
mod tests {
    use super::above_floor;

    #[test]
    fn the_floor_is_a_tenth_of_a_small_volume_and_a_gibibyte_of_a_large_one() {
        assert_eq!(above_floor(1000, 150), 50);
        assert_eq!(above_floor(1000, 99), 0);
        assert_eq!(above_floor(256 << 30, 3 << 30), 2 << 30);
    }
}
