//! Looking into one run: whether it is whole, where its first NaN is, and what a dump holds.

mod distribution;
mod largest;
mod non_finite;
mod slice;
mod starts;
mod verify;

pub use distribution::{Bin, Distribution};
pub use largest::largest;
pub use non_finite::{Found, NonFinite, find_non_finite};
pub use slice::Slice;
pub use starts::{Start, starts};
pub use verify::{Verified, verify};
