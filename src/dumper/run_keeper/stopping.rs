//! Applies the [`Brake`], at the program's wish or at what `dumpuntil` names.

use core::fmt::{self, Write};

use super::RunKeeper;
use crate::dumper::brake::{Brake, STOPPED_FACT, holds_nan};
use crate::dumper::run::Run;
use crate::store::Entry;
use crate::value::{Error, Position, Tensor};

impl RunKeeper {
    pub fn is_stopped(&self) -> bool {
        self.brake == Brake::Stopped
    }

    /// Returns whether it had stopped.
    pub fn release_brake(&mut self) -> bool {
        core::mem::replace(&mut self.brake, Brake::Released) == Brake::Stopped
    }

    /// At the program's wish.
    pub fn stop(&mut self) -> Result<(), Error> {
        if !self.run().is_some_and(Run::has_started) || self.is_stopped() {
            return Ok(());
        }
        self.apply_brake(Brake::AfterThisStep, format_args!("by the program"));
        if self.progress.is_in_step { Ok(()) } else { self.halt() }
    }

    #[cold]
    #[inline(never)]
    fn apply_brake(&mut self, brake: Brake, why: fmt::Arguments<'_>) {
        if core::mem::replace(&mut self.brake, brake) == Brake::Released {
            let mut text = heapless::String::<80>::new();
            let _ = text.write_fmt(why);
            let _ = self.write_fact(STOPPED_FACT, &text);
            self.notes.info(format_args!("dumping is being stopped {text}"));
        }
    }

    pub(super) fn halt(&mut self) -> Result<(), Error> {
        self.brake = Brake::Stopped;
        self.close()
    }

    /// Looks for what `dumpuntil` names.
    pub(super) fn watch(&mut self, entry: &Entry<'_>, tensor: &Tensor<'_>) {
        let event = if self.until.token_loop && self.progress.loops_after(entry, tensor) {
            "loop"
        } else if self.until.nan && holds_nan(entry, tensor, &mut self.scratch) {
            "NaN"
        } else {
            return;
        };
        let Position { sequence, step, .. } = entry.position;
        self.apply_brake(Brake::AfterNextStep, format_args!("after a {event} in step {step} of sequence {sequence}"));
    }
}
