use crate::value::Cause;

/// How many dumps were lost, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Drops([u64; Cause::ALL.len()]);

impl Drops {
    /// No drops.
    #[doc(hidden)]
    pub const fn new() -> Self {
        Self([0; Cause::ALL.len()])
    }

    /// Counts `count` more dumps as lost.
    #[doc(hidden)]
    pub fn add(&mut self, cause: Cause, count: u64) {
        let slot = &mut self.0[cause as usize - 1];
        *slot = slot.saturating_add(count);
    }

    /// How many were lost to `cause`.
    pub fn get(&self, cause: Cause) -> u64 {
        self.0[cause as usize - 1]
    }

    /// How many were lost in all.
    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |total, &count| total.saturating_add(count))
    }

    /// Each cause that lost any, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (Cause, u64)> + '_ {
        Cause::ALL.iter().copied().zip(self.0.iter().copied()).filter(|&(_, count)| count > 0)
    }
}
