use super::dtype::bytes_of;

/// How stored integers map to real values: `(stored - zero_point) * scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization<'a>(Scheme<'a>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scheme<'a> {
    PerTensor { scale: f32, zero_point: i32 },
    // As bytes, because a reader borrows them from a file at any alignment.
    PerAxis { axis: usize, scales: &'a [[u8; 4]], zero_points: &'a [[u8; 4]] },
}

impl<'a> Quantization<'a> {
    /// One scale and zero point for the whole tensor.
    pub const fn per_tensor(scale: f32, zero_point: i32) -> Self {
        Self(Scheme::PerTensor { scale, zero_point })
    }

    /// A scale and zero point for each index along `axis`. No zero points means that all are 0.
    pub fn per_axis(axis: usize, scales: &'a [f32], zero_points: &'a [i32]) -> Self {
        Self::per_axis_bytes(axis, bytes_of(scales), bytes_of(zero_points))
    }

    pub(crate) fn per_axis_bytes(axis: usize, scales: &'a [u8], zero_points: &'a [u8]) -> Self {
        Self(Scheme::PerAxis { axis, scales: scales.as_chunks().0, zero_points: zero_points.as_chunks().0 })
    }

    /// The axis along which the scale changes, if it does.
    pub const fn axis(&self) -> Option<usize> {
        match self.0 {
            Scheme::PerTensor { .. } => None,
            Scheme::PerAxis { axis, .. } => Some(axis),
        }
    }

    /// How many scales there are.
    pub const fn channels(&self) -> usize {
        match self.0 {
            Scheme::PerTensor { .. } => 1,
            Scheme::PerAxis { scales, .. } => scales.len(),
        }
    }

    /// The scale and zero point at index `channel` of [`axis`](Self::axis). Past its end the
    /// scale is NaN.
    pub fn get(&self, channel: usize) -> (f32, i32) {
        match self.0 {
            Scheme::PerTensor { scale, zero_point } => (scale, zero_point),
            Scheme::PerAxis { scales, zero_points, .. } => (
                scales.get(channel).copied().map_or(f32::NAN, f32::from_le_bytes),
                zero_points.get(channel).copied().map_or(0, i32::from_le_bytes),
            ),
        }
    }

    pub(super) fn fits(&self, shape: &[usize]) -> bool {
        match self.0 {
            Scheme::PerTensor { .. } => true,
            Scheme::PerAxis { axis, scales, zero_points } => {
                shape.get(axis) == Some(&scales.len()) && (zero_points.is_empty() || zero_points.len() == scales.len())
            }
        }
    }
}
