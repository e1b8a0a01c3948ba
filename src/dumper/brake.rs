//! Stops dumping while the run still holds what went wrong: `dumpuntil`, and [`stop`](crate::Dumper::stop).

use super::nan_window::is_faulty;
use crate::store::{Begins, Entry};
use crate::value::{DType, Kind, Summary, Tensor};

/// The fact that says why a run was stopped.
pub(super) const STOPPED_FACT: &str = "stopped";

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Brake {
    Released,
    AfterNextStep,
    AfterThisStep,
    Stopped,
}

impl Brake {
    /// A fresh start would tell nothing more, and readers would take it in place of what went wrong.
    pub fn advance(&mut self, begins: Begins) {
        *self = match (*self, begins) {
            (Self::Released, _) | (_, Begins::Nothing) => *self,
            (Self::AfterNextStep, Begins::Step) => Self::AfterThisStep,
            _ => Self::Stopped,
        };
    }
}

/// Whether a dump holds NaN or +inf. A cache with unused positions is not searched, as those may hold anything.
pub(super) fn holds_nan(entry: &Entry<'_>, tensor: &Tensor<'_>, scratch: &mut [u8]) -> bool {
    let dtype = entry.info.dtype();
    let has_padding = entry.info.tokens().is_some_and(|axis| axis.padding_before + axis.padding_after > 0);
    let may_hold = dtype.is_float() || matches!(dtype, DType::Ggml(_));
    may_hold
        && !(has_padding && entry.kind == Kind::Cache)
        && is_faulty(&entry.summary.unwrap_or_else(|| Summary::with_scratch(tensor, scratch)))
}
