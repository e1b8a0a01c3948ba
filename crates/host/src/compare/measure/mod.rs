//! Reads one pair of series token by token, and says how far apart they are. It judges nothing.

mod alone;
mod changes;
mod figures;
mod gap;
mod logits;
mod pass;
mod readers;
mod repeats;
mod whole;

pub use alone::Flaw;
pub use figures::{Cell, Measured, Totals, Typical, View};
pub use gap::Gap;
pub use logits::Choice;
pub use pass::measure;
pub use readers::{Reader, Readers};
pub use whole::Whole;
