//! Random tensor views, each with a dense copy that was made without the library.

use llmdump::{DType, Tensor};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

/// Every dtype of a known size.
pub fn dtypes() -> Vec<DType> {
    let plain = "f64 f32 f16 bf16 f8e4m3 f8e5m2 i64 i32 i16 i8 u64 u32 u16 u8 bool i4 u4 i2 u2";
    let blocks = (0..64).map(DType::from_ggml).filter(|dtype| matches!(dtype, DType::Ggml(_)));
    plain.split(' ').map(|name| name.parse().unwrap()).chain(blocks).collect()
}

#[derive(Clone, Debug)]
pub struct View {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    /// Exactly the bytes that the view reaches.
    pub data: Vec<u8>,
    /// The same elements in row-major order, without gaps.
    pub dense: Vec<u8>,
}

impl View {
    /// `axes` are sizes and strides in blocks, which for most dtypes are single elements.
    fn new(dtype: DType, axes: &[(usize, isize)], seed: u64) -> Self {
        let (per_block, bits) = dtype.block().unwrap();
        let offsets = axes.iter().fold(vec![0], |offsets: Vec<isize>, &(size, stride)| {
            offsets.iter().flat_map(|offset| (0..size as isize).map(move |index| offset + index * stride)).collect()
        });
        let lowest = offsets.iter().copied().min().unwrap_or(0);
        let blocks: Vec<usize> = offsets.iter().map(|offset| offset.abs_diff(lowest)).collect();
        let reached_bits = blocks.iter().max().map_or(0, |last| (last + 1) * bits);

        let states = std::iter::successors(Some(seed), |state| {
            Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1))
        });
        // Whole runs of 0 and of 255 make zeros, limits and NaNs in every width.
        let noise = states.map(|state| [0, u64::MAX, state ^ state >> 32, state.swap_bytes()][(state >> 62) as usize]);
        let mut data: Vec<u8> = noise.flat_map(u64::to_le_bytes).take(reached_bits.div_ceil(8)).collect();
        if let (Some(last), used @ 1..) = (data.last_mut(), reached_bits % 8) {
            *last &= (1 << used) - 1;
        }
        let mut dense = vec![0; (blocks.len() * bits).div_ceil(8)];
        for (to, from) in blocks.iter().flat_map(|block| block * bits..(block + 1) * bits).enumerate() {
            dense[to / 8] |= (data[from / 8] >> (from % 8) & 1) << (to % 8);
        }

        let (mut shape, mut strides): (Vec<_>, Vec<_>) =
            axes.iter().map(|&(size, stride)| (size, stride * per_block as isize)).unzip();
        if per_block > 1 {
            *shape.last_mut().unwrap() *= per_block;
            *strides.last_mut().unwrap() = 1;
        }
        Self { dtype, shape, strides, data, dense }
    }

    pub fn strided(&self) -> Tensor<'_> {
        Tensor::strided(self.dtype, &self.data, &self.shape, &self.strides).unwrap()
    }

    pub fn dense(&self) -> Tensor<'_> {
        Tensor::from_bytes(self.dtype, &self.dense, &self.shape).unwrap()
    }
}

/// Strides are negative, zero, overlapping or far apart. Some views are several pieces long.
pub fn views() -> impl Strategy<Value = View> {
    let stride = || prop_oneof![-2..=2isize, -40..=40isize];
    let size = prop_oneof![1 => Just(0), 30 => 1..5usize];
    let axes = prop_oneof![3 => vec((size, stride()), 0..5), 1 => vec((20..60usize, stride()), 2), 1 => vec((1..3usize, stride()), 8)];
    (select(dtypes()), axes, any::<u64>()).prop_map(|(dtype, mut axes, seed)| {
        if dtype.block().unwrap().0 > 1 {
            let blocks_in_row = axes.pop().map_or(1, |(size, _)| size.min(3));
            axes.truncate(if axes.first().is_some_and(|axis| axis.0 > 4) { 1 } else { 2 });
            axes.push((blocks_in_row, 1));
        }
        View::new(dtype, &axes, seed)
    })
}
