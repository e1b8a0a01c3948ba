//! Statistics that stand in for a tensor's data.

use xxhash_rust::xxh3::Xxh3Default;

use super::Tensor;

/// Statistics of every stored element of a tensor, before any scale and zero point.
///
/// `min`, `max`, `mean` and `rms` cover the finite elements, and are NaN when there are none or
/// the dtype cannot be decoded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The smallest finite element.
    pub min: f64,
    /// The largest finite element.
    pub max: f64,
    /// The mean of the finite elements.
    pub mean: f64,
    /// The root mean square of the finite elements.
    pub rms: f64,
    /// How many elements are NaN.
    pub nans: u64,
    /// How many are +∞.
    pub positive_infinities: u64,
    /// How many are −∞.
    pub negative_infinities: u64,
    /// How many are zero.
    pub zeros: u64,
    /// How many integers are at a limit of their type. An unsigned 0 does not count.
    pub saturated: u64,
    /// XXH3-64 of the dense row-major bytes.
    pub hash: u64,
}

impl Summary {
    /// Summarises `tensor`.
    pub fn of(tensor: &Tensor<'_>) -> Self {
        Self::with_scratch(tensor, &mut [0; 1024])
    }

    /// Gathers a strided tensor through `scratch`, which has at least 1024 bytes.
    pub(crate) fn with_scratch(tensor: &Tensor<'_>, scratch: &mut [u8]) -> Self {
        let mut hasher = Xxh3Default::new();
        let _ = tensor.for_each_piece(scratch, &mut |piece| {
            hasher.update(piece);
            Ok(())
        });
        let mut summary = Self::of_bytes(&[]);
        summary.hash = hasher.digest();
        for value in (0..tensor.info().elements()).map_while(|index| tensor.get(index)) {
            summary.nans += u64::from(value.to_f64().is_nan());
            summary.positive_infinities += u64::from(value.to_f64() == f64::INFINITY);
        }
        summary
    }

    /// Raw bytes have a hash and nothing else.
    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_64(bytes);
        Self { min: f64::NAN, max: f64::NAN, mean: f64::NAN, rms: f64::NAN, hash, ..Self::default() }
    }
}
