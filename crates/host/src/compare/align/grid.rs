//! Finds integers that were turned into floats to be dumped. Their rounding is noise, but no dtype tells of it.

use crate::compare::limits::CHANNEL_BLOCK;

/// How far from a whole number of steps a value may be.
const SLACK: f32 = 1.0 / 16.0;

/// The root mean square of the error from rounding to the row's step, if it has one that is coarser than its type.
pub fn rounding(values: &[f32], relative_rounding: f32) -> Option<f32> {
    let mut sizes: Vec<f32> = values.iter().map(|value| value.abs()).chain([0.0]).collect();
    sizes.sort_unstable_by(f32::total_cmp);
    let typical = sizes[sizes.len() / 2];
    sizes.dedup();
    if values.len() < CHANNEL_BLOCK || sizes.len() < 3 {
        return None;
    }
    // Small values give the step with the most digits, and each larger one that fits adds more.
    let mut step = sizes[..=sizes.len() / 2].windows(2).map(|pair| pair[1] - pair[0]).reduce(f32::min)?;
    for size in &sizes[1..] {
        let multiple = (size / step).round();
        ((size / step - multiple).abs() < SLACK).then_some(())?;
        step = size / multiple;
    }
    Some(step / 12f32.sqrt()).filter(|rounding| *rounding > relative_rounding * typical)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounding_of(change: impl Fn(f32) -> f32, relative_rounding: f32) -> Option<f32> {
        let values: Vec<_> = (1..=512).map(|index| change((index as f32).powi(2).sin() * 3.0)).collect();
        rounding(&values, relative_rounding)
    }

    #[test]
    fn only_a_step_that_every_value_has_is_found() {
        for step in [0.0013, 0.07, 1.1] {
            let found = rounding_of(|value| (value / step).round() * step, 0.0).unwrap();
            assert!((found * 12f32.sqrt() / step - 1.0).abs() < 1e-5, "{found} for {step}");
        }
        assert_eq!(rounding_of(|value| value, 0.0), None);
        assert_eq!(rounding_of(to_bf16, 0.002), None);
        assert_eq!(rounding_of(f32::signum, 0.0), None);
        assert_eq!(rounding_of(|value| value.round().sqrt(), 0.0), None);
    }

    fn to_bf16(value: f32) -> f32 {
        f32::from_bits(value.to_bits() & 0xffff_0000)
    }
}
