//! The shapes of a model's inputs, in which a negative size is one that is chosen at run time.

use crate::value::{Cause, Error};

/// Whether any size is negative.
pub fn is_dynamic(shape: &[i64]) -> bool {
    shape.iter().any(|&size| size < 0)
}

/// The shape of one input, or an error if the model has no such input.
pub fn input_shape(shapes: &[impl AsRef<[i64]>], index: usize) -> Result<&[i64], Error> {
    shapes.get(index).map(AsRef::as_ref).ok_or(Error::new(Cause::BadArgument, "the input's index is out of range"))
}
