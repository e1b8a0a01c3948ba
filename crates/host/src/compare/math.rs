//! Sums over rows, written so that they vectorize, and medians.

const LANES: usize = 16;

#[inline(always)]
fn lanes(a: &[f32], b: &[f32], fold: impl Fn(f32, f32, f32) -> f32) -> [f32; LANES] {
    let ((a_whole, a_rest), (b_whole, b_rest)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a_whole.iter().zip(b_whole) {
        for lane in 0..LANES {
            lanes[lane] = fold(lanes[lane], a[lane], b[lane]);
        }
    }
    for ((lane, a), b) in lanes.iter_mut().zip(a_rest).zip(b_rest) {
        *lane = fold(*lane, *a, *b);
    }
    lanes
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    lanes(a, b, |sum, a, b| sum + a * b).iter().sum()
}

pub fn norm(a: &[f32]) -> f32 {
    dot(a, a).sqrt()
}

/// Whether the values are finite, with room to square them.
pub fn is_tame(values: &[f32]) -> bool {
    dot(values, values) < 1e36
}

pub fn distance(a: &[f32], b: &[f32]) -> f32 {
    lanes(a, b, |sum, a, b| sum + (a - b) * (a - b)).iter().sum::<f32>().sqrt()
}

pub fn largest_difference(a: &[f32], b: &[f32]) -> f32 {
    // Unlike `f32::max`, a plain comparison is one instruction.
    let larger = |most: f32, a: f32, b: f32| if (a - b).abs() > most { (a - b).abs() } else { most };
    lanes(a, b, larger).into_iter().fold(0.0, f32::max)
}

/// Whether the values are equal, taking NaN to equal NaN.
pub fn are_same<T: Copy + Into<f64>>(a: &[T], b: &[T]) -> bool {
    let is_same = |a: f64, b: f64| a == b || a.is_nan() && b.is_nan();
    a.iter().zip(b).fold(true, |so_far, (a, b)| so_far & is_same((*a).into(), (*b).into()))
}

pub fn subtract(a: &[f32], b: &[f32], out: &mut Vec<f32>) {
    out.clear();
    out.extend(a.iter().zip(b).map(|(a, b)| a - b));
}

/// `a / b`, where nothing out of nothing is 0.
pub fn share(a: f32, b: f32) -> f32 {
    if a == 0.0 { 0.0 } else { a / b }
}

/// The median of the values that are not NaN.
pub fn median(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    let mut values: Vec<f32> = values.into_iter().filter(|value| !value.is_nan()).collect();
    let (count, middle) = (values.len(), values.len() / 2);
    if count == 0 {
        return None;
    }
    let (below, upper, _) = values.select_nth_unstable_by(middle, f32::total_cmp);
    let lower = if count % 2 == 1 { *upper } else { below.iter().copied().fold(f32::NEG_INFINITY, f32::max) };
    Some(lower / 2.0 + *upper / 2.0)
}

/// Whether `a` holds the values of `b` in another order.
///
/// Sorting alone brings any two samples of one distribution about √n times closer, so it must do four times better.
pub fn is_permutation(a: &[f32], b: &[f32]) -> bool {
    let sorted = |values: &[f32]| {
        let mut values = values.to_vec();
        values.sort_unstable_by(f32::total_cmp);
        values
    };
    distance(&sorted(a), &sorted(b)) * 4.0 * (a.len() as f32).sqrt() < distance(a, b)
}

/// By how many places `a` is `b` moved towards its end, if that removes half of the error in the steps between values.
/// Steps leave out what neighbours share.
pub fn shift(a: &[f32], b: &[f32]) -> Option<isize> {
    const MOST: usize = 4;
    let steps = |values: &[f32]| values.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>();
    let (a, b) = (steps(a), steps(b));
    // The ends hold whatever was moved in, and a few values can fit by chance.
    let length = a.len().checked_sub(2 * MOST).filter(|length| *length >= super::limits::CHANNEL_BLOCK)?;
    let error = |from: usize| distance(&a[MOST..][..length], &b[from..]);
    let best = (0..=2 * MOST).min_by(|x, y| error(*x).total_cmp(&error(*y)))?;
    (error(best) * 2.0 < error(MOST)).then_some(MOST as isize - best as isize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_cover_the_values_after_the_last_whole_lane() {
        let a: Vec<f32> = (1..=19).map(|value| value as f32).collect();
        assert_eq!(dot(&a, &a), 2470.0);
        assert_eq!(largest_difference(&a, &[0.0; 19]), 19.0);
    }

    #[test]
    fn the_median_skips_nan() {
        assert_eq!(median([4.0, f32::NAN, 1.0, 2.0, 9.0]), Some(3.0));
        assert_eq!(median([f32::NAN]), None);
    }
}
