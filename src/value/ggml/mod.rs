//! GGML's block-quantized types.

mod blocks;

use blocks::Layout;
#[allow(unused_imports)] // Only the vector kernels need them all.
pub(super) use blocks::{BATCH, Batch, GROUP, NO_OFFSET};

/// The id in `enum ggml_type`, the name, a block's elements and bytes, and how to decode it.
const TYPES: &[(u8, &str, u16, u16, Option<Layout>)] = &[
    (2, "q4_0", 32, 18, Some(Layout::Q4_0)),
    (3, "q4_1", 32, 20, Some(Layout::Q4_1)),
    (6, "q5_0", 32, 22, Some(Layout::Q5_0)),
    (7, "q5_1", 32, 24, Some(Layout::Q5_1)),
    (8, "q8_0", 32, 34, Some(Layout::Q8_0)),
    (9, "q8_1", 32, 36, Some(Layout::Q8_1)),
    (10, "q2_k", 256, 84, Some(Layout::Q2_K)),
    (11, "q3_k", 256, 110, Some(Layout::Q3_K)),
    (12, "q4_k", 256, 144, Some(Layout::Q4_K)),
    (13, "q5_k", 256, 176, Some(Layout::Q5_K)),
    (14, "q6_k", 256, 210, Some(Layout::Q6_K)),
    (15, "q8_k", 256, 292, Some(Layout::Q8_K)),
    (16, "iq2_xxs", 256, 66, None),
    (17, "iq2_xs", 256, 74, None),
    (18, "iq3_xxs", 256, 98, None),
    (19, "iq1_s", 256, 50, None),
    (20, "iq4_nl", 32, 18, Some(Layout::Iq4Nl)),
    (21, "iq3_s", 256, 110, None),
    (22, "iq2_s", 256, 82, None),
    (23, "iq4_xs", 256, 136, Some(Layout::Iq4Xs)),
    (29, "iq1_m", 256, 56, None),
    (34, "tq1_0", 256, 54, None),
    (35, "tq2_0", 256, 66, None),
    (39, "mxfp4", 32, 17, Some(Layout::Mxfp4)),
    (40, "nvfp4", 64, 36, None),
    (41, "q1_0", 128, 18, Some(Layout::Q1_0)),
    (42, "q2_0", 64, 18, Some(Layout::Q2_0)),
];

/// The elements and the bytes in a block.
const fn block_size(layout: Layout) -> (usize, usize) {
    let mut row = 0;
    while !matches!(TYPES[row].4, Some(found) if found as u8 == layout as u8) {
        row += 1;
    }
    (TYPES[row].2 as usize, TYPES[row].3 as usize)
}

/// One of GGML's block-quantized types. [`DType::from_ggml`](crate::DType::from_ggml) finds it.
///
/// Elements can be read from `q1_0`, `q2_0`, `q4_0`, `q4_1`, `q5_0`, `q5_1`, `q8_0`, `q8_1`, `q2_k` to `q8_k`,
/// `iq4_nl`, `iq4_xs` and `mxfp4`. The others are stored with their shape, but not decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GgmlType {
    row: u8,
}

impl GgmlType {
    pub(super) fn from_id(id: u32) -> Option<Self> {
        let row = TYPES.iter().position(|row| u32::from(row.0) == id)?;
        Some(Self { row: row as u8 })
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        let row = TYPES.iter().position(|row| row.1 == name)?;
        Some(Self { row: row as u8 })
    }

    /// The type's id in `enum ggml_type`.
    pub fn id(self) -> u32 {
        TYPES[usize::from(self.row)].0.into()
    }

    pub(super) fn name(self) -> &'static str {
        TYPES[usize::from(self.row)].1
    }

    pub(super) fn block_elements(self) -> usize {
        TYPES[usize::from(self.row)].2.into()
    }

    pub(super) fn block_bytes(self) -> usize {
        TYPES[usize::from(self.row)].3.into()
    }

    pub(super) fn is_decodable(self) -> bool {
        TYPES[usize::from(self.row)].4.is_some()
    }

    /// How many bytes make a [`Batch`].
    #[allow(dead_code)] // Only the vector kernels need it.
    pub(super) fn batch_bytes(self) -> usize {
        BATCH * GROUP / self.block_elements() * self.block_bytes()
    }

    /// `None` if the type cannot be decoded, or `data` is shorter than a batch.
    #[allow(dead_code)] // Only the vector kernels need it.
    pub(super) fn unpack(self, data: &[u8], out: &mut Batch) -> Option<()> {
        TYPES[usize::from(self.row)].4?.unpack(data, out)
    }

    /// Fills `out` with elements `start..` of the blocks in `data`.
    pub(super) fn decode(self, data: &[u8], start: usize, mut out: &mut [f32]) -> Option<()> {
        let layout = TYPES[usize::from(self.row)].4?;
        let (per_block, block_bytes) = (self.block_elements(), self.block_bytes());
        let mut blocks = data.get(start / per_block * block_bytes..)?.chunks_exact(block_bytes);
        let (mut first_group, mut skip) = (start % per_block / GROUP, start % GROUP);
        while !out.is_empty() {
            let block = blocks.next()?;
            for group in first_group..per_block / GROUP {
                let length = out.len().min(GROUP - skip);
                let (head, rest) = out.split_at_mut(length);
                match head.first_chunk_mut() {
                    Some(whole) => layout.decode(block, group, whole),
                    None if length == 0 => return Some(()),
                    None => {
                        let mut whole = [0.0; GROUP];
                        layout.decode(block, group, &mut whole);
                        head.copy_from_slice(&whole[skip..][..length]);
                    }
                }
                (out, skip) = (rest, 0);
            }
            first_group = 0;
        }
        Some(())
    }
}
