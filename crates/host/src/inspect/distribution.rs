//! Where a tensor's values lie.

use llmdump::{Scalar, Summary, Tensor};
use serde::Serialize;

const BINS: usize = 12;

/// Where a tensor's values lie.
#[derive(Default)]
pub struct Distribution {
    /// The row-major positions of the first minimum, maximum and NaN.
    pub extremes: [Option<usize>; 3],
    /// At most twelve bins.
    pub histogram: Vec<Bin>,
}

/// The finite values from `from` up to the next bin's.
#[derive(Serialize)]
pub struct Bin {
    /// Its lower edge.
    pub from: f64,
    /// How many values it holds.
    pub count: u64,
}

impl Distribution {
    /// Takes the range from the summary of `tensor`.
    pub fn of(tensor: &Tensor<'_>, &Summary { min, max, .. }: &Summary) -> Self {
        // Divided first, since the whole range may be more than a float holds.
        let mut width = max / BINS as f64 - min / BINS as f64;
        let mut bins = if width > 0.0 { BINS } else { usize::from(!min.is_nan()) };
        if !matches!(tensor.get(0), Some(Scalar::F32(_) | Scalar::F64(_))) && width > 0.0 {
            // Each bin of integers holds as many of them.
            width = ((max - min + 1.0) / BINS as f64).ceil();
            bins = ((max - min) / width) as usize + 1;
        }
        let edge = |bin: usize| if bin == 0 { min } else { (min / 2.0 + width / 2.0 * bin as f64) * 2.0 };
        let mut found =
            Self { histogram: (0..bins).map(|bin| Bin { from: edge(bin), count: 0 }).collect(), ..Self::default() };
        for (position, value) in (0..).map_while(|position| tensor.get(position)).map(Scalar::to_f64).enumerate() {
            for (first, is_it) in found.extremes.iter_mut().zip([value == min, value == max, value.is_nan()]) {
                *first = first.or(is_it.then_some(position));
            }
            if value.is_finite() {
                let bin = found.histogram.partition_point(|bin| bin.from <= value).saturating_sub(1);
                found.histogram.get_mut(bin).into_iter().for_each(|bin| bin.count += 1);
            }
        }
        found
    }
}
