//! The fixed limits that a user can set in place of the method.

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Tolerance {
    pub atol: f64,
    pub rtol: f64,
}

impl Tolerance {
    pub fn is_exact(self) -> bool {
        self.atol == 0.0 && self.rtol == 0.0
    }

    /// As NumPy's `isclose` with `equal_nan`.
    pub fn allows(self, ours: f64, right: f64) -> bool {
        let close = right.is_finite() && (ours - right).abs() <= self.atol + self.rtol * right.abs();
        close || ours == right || ours.is_nan() && right.is_nan()
    }

    pub fn violations(self, ours: &[f64], right: &[f64]) -> u32 {
        ours.iter().zip(right).filter(|(ours, right)| !self.allows(**ours, **right)).count() as u32
    }
}

pub fn parse(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok();
    number.filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or("give a number of 0 or more, such as 1e-3")
}
