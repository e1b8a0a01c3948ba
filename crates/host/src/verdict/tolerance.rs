//! The fixed limits that a user can set in place of the method.

/// Requires `|run - reference| <= atol + rtol * |reference|` of every value.
#[derive(Clone, Copy, Debug, serde::Deserialize, serde::Serialize)]
pub struct Tolerance {
    /// The absolute part.
    pub atol: f64,
    /// The relative part.
    pub rtol: f64,
}

impl Tolerance {
    pub(crate) fn is_exact(self) -> bool {
        self.atol == 0.0 && self.rtol == 0.0
    }

    /// As NumPy's `isclose` with `equal_nan`.
    pub(crate) fn allows(self, ours: f64, right: f64) -> bool {
        let close = right.is_finite() && (ours - right).abs() <= self.atol + self.rtol * right.abs();
        close || ours == right || ours.is_nan() && right.is_nan()
    }

    pub(crate) fn violations(self, ours: &[f64], right: &[f64]) -> u32 {
        ours.iter().zip(right).filter(|(ours, right)| !self.allows(**ours, **right)).count() as u32
    }
}
