//! GGML's block-quantized types.

/// The id in `enum ggml_type`, the name, and a block's elements and bytes.
const TYPES: &[(u8, &str, u16, u16)] = &[
    (2, "q4_0", 32, 18),
    (3, "q4_1", 32, 20),
    (6, "q5_0", 32, 22),
    (7, "q5_1", 32, 24),
    (8, "q8_0", 32, 34),
    (9, "q8_1", 32, 36),
    (10, "q2_k", 256, 84),
    (11, "q3_k", 256, 110),
    (12, "q4_k", 256, 144),
    (13, "q5_k", 256, 176),
    (14, "q6_k", 256, 210),
    (15, "q8_k", 256, 292),
    (16, "iq2_xxs", 256, 66),
    (17, "iq2_xs", 256, 74),
    (18, "iq3_xxs", 256, 98),
    (19, "iq1_s", 256, 50),
    (20, "iq4_nl", 32, 18),
    (21, "iq3_s", 256, 110),
    (22, "iq2_s", 256, 82),
    (23, "iq4_xs", 256, 136),
    (29, "iq1_m", 256, 56),
    (34, "tq1_0", 256, 54),
    (35, "tq2_0", 256, 66),
    (39, "mxfp4", 32, 17),
    (40, "nvfp4", 64, 36),
    (41, "q1_0", 128, 18),
];

/// One of GGML's block-quantized types. [`DType::from_ggml`](crate::DType::from_ggml) finds it.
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
}
