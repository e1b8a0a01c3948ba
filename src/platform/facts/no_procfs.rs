//! Without `/proc`, `std` knows the arguments and libc only the program's name.

use core::ops::Range;

use super::VisitArgument;

#[cfg(feature = "std")]
pub(super) fn arguments(indices: Range<usize>, visit: VisitArgument<'_>) {
    for (index, argument) in std::env::args_os().enumerate().take(indices.end).skip(indices.start) {
        visit(index, argument.as_encoded_bytes());
    }
}

#[cfg(not(feature = "std"))]
pub(super) fn arguments(indices: Range<usize>, visit: VisitArgument<'_>) {
    let program = crate::platform::process_name();
    if indices.contains(&0) && !program.is_empty() {
        visit(0, program.as_bytes());
    }
}

pub(super) fn age_ms() -> Option<u64> {
    None
}

pub(crate) fn siblings() -> u32 {
    0
}
