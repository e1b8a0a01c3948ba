//! Seeded weights, and multiplying by them.

/// SplitMix64, so that every machine makes the same weights.
pub struct Random(pub u64);

impl Random {
    /// Evenly spread, with a mean of 0 and a variance of 1.
    pub fn sample(&mut self) -> f32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits >> 40) as f32 / (1 << 23) as f32 - 1.0) * 3f32.sqrt()
    }
}

pub struct Matrix {
    columns: usize,
    values: Vec<f32>,
}

impl Matrix {
    /// A matrix that makes its input about `gain` times as large.
    pub fn random(rows: usize, columns: usize, gain: f32, random: &mut Random) -> Self {
        let deviation = gain / (columns as f32).sqrt();
        Self { columns, values: (0..rows * columns).map(|_| random.sample() * deviation).collect() }
    }

    /// Leaves the values that 8-bit integers with a scale for each row would hold.
    pub fn round_to_int8(&mut self) {
        for row in self.values.chunks_mut(self.columns) {
            let scale = row.iter().fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest)) / 127.0;
            row.iter_mut().for_each(|value| *value = (*value / scale).round() * scale);
        }
    }

    pub fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.columns..][..self.columns]
    }

    /// Multiplies each token's vector in `inputs`.
    pub fn apply(&self, inputs: &[f32]) -> Vec<f32> {
        let multiply = |input| self.values.chunks(self.columns).map(move |row| dot(row, input));
        inputs.chunks(self.columns).flat_map(multiply).collect()
    }
}

pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}
