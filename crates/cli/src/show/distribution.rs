//! Where a tensor's values lie.

use std::io::{self, Write};

use llmdump::{Scalar, Summary, Tensor};
use serde::Serialize;

use llmdump_host::run::values::Short;

const BINS: usize = 12;
const BAR_WIDTH: f64 = 40.0;

/// Positions are in row-major order.
#[derive(Default)]
pub struct Distribution {
    pub min_at: Option<usize>,
    pub max_at: Option<usize>,
    pub nan_at: Option<usize>,
    pub histogram: Vec<Bin>,
}

/// The finite values from `from` up to the next bin's.
#[derive(Serialize)]
pub struct Bin {
    from: f64,
    count: u64,
}

impl Distribution {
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
            for (first, is_it) in [
                (&mut found.min_at, value == min),
                (&mut found.max_at, value == max),
                (&mut found.nan_at, value.is_nan()),
            ] {
                *first = first.or(is_it.then_some(position));
            }
            if value.is_finite() {
                let bin = found.histogram.partition_point(|bin| bin.from <= value).saturating_sub(1);
                found.histogram.get_mut(bin).into_iter().for_each(|bin| bin.count += 1);
            }
        }
        found
    }

    /// The bars are logarithmic, so that one outlier shows beside a million ordinary values.
    pub fn write_histogram(&self, out: &mut dyn Write) -> io::Result<()> {
        let most = self.histogram.iter().map(|bin| bin.count).max().unwrap_or(0);
        let digits = most.to_string().len().max("count".len());
        writeln!(out, "{:>14}  {:>digits$}  (logarithmic)", "from", "count")?;
        for Bin { from, count } in &self.histogram {
            let bar = "█".repeat((BAR_WIDTH * ((*count as f64).ln_1p() / (most as f64).ln_1p())).ceil() as usize);
            writeln!(out, "{}", format!("{:>14}  {count:digits$}  {bar}", Short(*from)).trim_end())?;
        }
        Ok(())
    }
}
