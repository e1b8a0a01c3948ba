//! `dumpuntil=loop`: tells when generated tokens go round in a short cycle.

/// The longest cycle of tokens that is a loop.
const MAX_PERIOD: usize = 32;
/// A loop has gone round this many times, and over this many tokens: a rule of dashes is none.
const MIN_ROUNDS: usize = 4;
const MIN_TOKENS: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct RecentTokens {
    /// The low bits of the last tokens, newest first, and how many of them there are.
    tokens: [u16; MAX_PERIOD],
    count: u8,
    /// For each period, how many tokens in a row have been the one that far back.
    repeats: [u8; MAX_PERIOD],
}

impl RecentTokens {
    pub const NONE: Self = Self { tokens: [0; MAX_PERIOD], count: 0, repeats: [0; MAX_PERIOD] };

    pub fn loops_after(&mut self, token: u16) -> bool {
        let (mut loops, mut newer) = (false, token);
        for (index, (earlier, repeats)) in self.tokens.iter_mut().zip(&mut self.repeats).enumerate() {
            let period = index + 1;
            *repeats = if index < self.count.into() && *earlier == token { repeats.saturating_add(1) } else { 0 };
            loops |= usize::from(*repeats) + period >= MIN_TOKENS.max(MIN_ROUNDS * period);
            newer = core::mem::replace(earlier, newer);
        }
        self.count = self.count.saturating_add(1);
        loops
    }
}
