//! Keeps a run within its budget, and off the last of the disk.

use crate::platform::{Dir, File};
use crate::value::{Cause, Error};

/// Kept back from the budget, so that a run can always say what it dropped and that it ended.
const RESERVE: u64 = 2048;

/// Other processes write too, so free space is measured again after this many bytes.
const MEASURE_EVERY: u64 = 16 << 20;

const SPENT: Error = Error::new(Cause::BudgetSpent, "the run's budget is spent (debug.llm.dumpbudget)");

pub(crate) struct Room {
    /// The run's folder. `None` when the run is not on a disk of ours to watch.
    folder: Option<Dir>,
    budget: u64,
    used: u64,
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
        Self { folder, budget, used: 0, stopped: false, headroom: 0, staging: 0, longest_file }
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
        self.used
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
        self.stopped |= self.used.saturating_add(bytes + RESERVE) > self.budget;
        self.check_open()?;
        self.check_file_length(file_length)?;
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
        let in_budget = self.budget.saturating_sub(self.used + bytes);
        self.headroom.min(in_budget).min(self.longest_file.saturating_sub(file_length))
    }

    /// Accounts for a file in which up to `bytes` wait to be written.
    pub fn add_staging(&mut self, bytes: u64) {
        self.spend(bytes);
        self.staging += bytes;
    }

    pub fn spend(&mut self, bytes: u64) {
        self.used += bytes;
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
