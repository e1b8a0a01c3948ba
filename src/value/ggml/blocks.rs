//! Decodes GGML's blocks.
//!
//! In every layout here, each run of 16 elements is 16 small integer codes with one scale and one
//! offset. In most, each part of those codes is the same bit field of 16 neighbouring bytes.

use crate::value::scalar::f16_to_f32;

/// The elements in a [`Group`].
pub(in crate::value) const GROUP: usize = 16;

/// Adding this changes nothing, not even the sign of a zero.
pub(in crate::value) const NO_OFFSET: f32 = -0.0;

/// What the 4-bit codes of the `iq4` types stand for.
const IQ4_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
/// Twice the value of each 4-bit float (E2M1).
const FP4_LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

macro_rules! layouts {
    ($($layout:ident),*) => {
        /// The block types that can be decoded.
        #[derive(Clone, Copy)]
        #[allow(non_camel_case_types)]
        pub(super) enum Layout {
            $($layout),*
        }

        impl Layout {
            /// Unpacks a batch from the start of `data`. A loop for each layout is several times quicker than one for all.
            pub(super) fn unpack(self, data: &[u8], out: &mut Batch) -> Option<()> {
                match self {
                    $(Self::$layout => {
                        const SIZE: (usize, usize) = super::block_size(Layout::$layout);
                        Self::$layout.unpack_each::<{ SIZE.0 / GROUP }, { SIZE.1 }>(data, out)
                    })*
                }
            }
        }
    };
}

layouts!(Q1_0, Q2_0, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q8_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, Q8_K, Iq4Nl, Iq4Xs, Mxfp4);

/// The groups in a [`Batch`]: a whole number of blocks in every layout.
pub(in crate::value) const BATCH: usize = 32;

/// Neighbouring [`Group`]s, field by field, for vector code.
#[derive(Default)]
pub(in crate::value) struct Batch {
    pub codes: [[u8; GROUP]; BATCH],
    pub zero: i8,
    pub scales: [f32; BATCH],
    pub offsets: [f32; BATCH],
}

/// Sixteen elements, each `scale * (code - zero) + offset`.
struct Group {
    /// One signed byte each, the first element's lowest.
    codes: u128,
    zero: i8,
    scale: f32,
    offset: f32,
}

impl Layout {
    /// Elements `16 * group..` of `block`, which is one whole block.
    pub(super) fn decode(self, block: &[u8], group: usize, out: &mut [f32; GROUP]) {
        let Group { codes, zero, scale, offset } = self.group(Block(block), group);
        for (value, code) in out.iter_mut().zip(codes.to_le_bytes()) {
            *value = scale * f32::from((code as i8).wrapping_sub(zero)) + offset;
        }
    }

    #[inline(always)]
    fn unpack_each<const GROUPS: usize, const BYTES: usize>(self, data: &[u8], out: &mut Batch) -> Option<()> {
        for (index, block) in data.as_chunks::<BYTES>().0.get(..BATCH / GROUPS)?.iter().enumerate() {
            for group in 0..GROUPS {
                let (Group { codes, zero, scale, offset }, at) =
                    (self.group(Block(block), group), index * GROUPS + group);
                (out.codes[at], out.zero, out.scales[at], out.offsets[at]) = (codes.to_le_bytes(), zero, scale, offset);
            }
        }
        Some(())
    }

    /// Each arm's comment lists the block's fields in order, with their sizes in bytes.
    #[inline(always)]
    fn group(self, block: Block<'_>, group: usize) -> Group {
        let centred = |codes, zero, scale| Group { codes, zero, scale, offset: NO_OFFSET };
        let shifted = |codes, scale, offset| Group { codes, zero: 0, scale, offset };
        match self {
            // scale 2, signs 16
            Self::Q1_0 => centred(block.in_order(2, 1, group) << 1, 1, block.half(0)),
            // scale 2, codes 16
            Self::Q2_0 => centred(block.in_order(2, 2, group), 1, block.half(0)),
            // scale 2, codes 16
            Self::Q4_0 => centred(block.plane(2, 16, 4, group), 8, block.half(0)),
            // scale 2, offset 2, codes 16
            Self::Q4_1 => shifted(block.plane(4, 16, 4, group), block.half(0), block.half(2)),
            // scale 2, top bits 4, low bits 16
            Self::Q5_0 => centred(block.five_bits(2, group), 16, block.half(0)),
            // scale 2, offset 2, top bits 4, low bits 16
            Self::Q5_1 => shifted(block.five_bits(4, group), block.half(0), block.half(2)),
            // scale 2, codes 32
            Self::Q8_0 => centred(block.plane(2, 16, 8, group), 0, block.half(0)),
            // scale 2, sum 2, codes 32
            Self::Q8_1 => centred(block.plane(4, 16, 8, group), 0, block.half(0)),
            // a 4-bit scale and minimum for each group 16, codes 64, the unit of each 2 + 2
            Self::Q2_K => {
                let (scale, minimum) = (block.byte(group) & 15, block.byte(group) >> 4);
                let codes = block.plane(16, 32, 2, group);
                shifted(codes, block.half(80) * f32::from(scale), -(block.half(82) * f32::from(minimum)))
            }
            // top bits 32, low bits 64, the scales' low bits 8, their top bits 4, their unit 2
            Self::Q3_K => {
                let low = block.byte(96 + group % 8) >> (group / 8 * 4) & 15;
                let top = block.byte(104 + group % 4) >> (group / 4 * 2) & 3;
                let codes = block.plane(32, 32, 2, group) | block.plane(0, 32, 1, group) << 2;
                centred(codes, 4, block.half(108) * signed_scale(low, top))
            }
            // the units of scales and minima 2 + 2, scales and minima 12, (top bits 32,) low bits 128
            Self::Q4_K | Self::Q5_K => {
                let codes = match self {
                    Self::Q4_K => block.plane(16, 32, 4, group),
                    _ => block.plane(48, 32, 4, group) | block.plane(16, 32, 1, group) << 4,
                };
                let (scale, minimum) = block.scale_and_minimum(group / 2);
                shifted(codes, block.half(0) * f32::from(scale), -(block.half(2) * f32::from(minimum)))
            }
            // low bits 128, top bits 64, scales 16, their unit 2
            Self::Q6_K => {
                let codes = block.plane(0, 64, 4, group) | block.plane(128, 32, 2, group) << 4;
                centred(codes, 32, block.half(208) * f32::from(block.byte(192 + group) as i8))
            }
            // scale 4, codes 256, sums 32
            Self::Q8_K => centred(block.plane(4, 16, 8, group), 0, f32::from_le_bytes(block.bytes(0))),
            // scale 2, codes 16
            Self::Iq4Nl => centred(look_up(block.plane(2, 16, 4, group), &IQ4_LEVELS), 0, block.half(0)),
            // the scales' unit 2, their top bits 2, their low bits 4, codes 128
            Self::Iq4Xs => {
                let pair = group / 2;
                let low = block.byte(4 + pair / 2) >> (pair % 2 * 4) & 15;
                let top = block.byte(2 + pair / 4) >> (pair % 4 * 2) & 3;
                centred(look_up(block.plane(8, 16, 4, group), &IQ4_LEVELS), 0, block.half(0) * signed_scale(low, top))
            }
            // exponent 1, codes 16
            Self::Mxfp4 => {
                // 2^(exponent - 128), which also undoes the doubling of the levels.
                let exponent = u32::from(block.byte(0));
                let scale = f32::from_bits(if exponent < 2 { 1 << (21 + exponent) } else { (exponent - 1) << 23 });
                centred(look_up(block.plane(1, 16, 4, group), &FP4_LEVELS), 0, scale)
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Block<'a>(&'a [u8]);

impl Block<'_> {
    fn bytes<const N: usize>(self, at: usize) -> [u8; N] {
        self.0.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
    }

    fn byte(self, at: usize) -> u8 {
        u8::from_le_bytes(self.bytes(at))
    }

    fn half(self, at: usize) -> f32 {
        f16_to_f32(u16::from_le_bytes(self.bytes(at)))
    }

    /// A group's `bits`-wide fields, from the array at `at`. Its elements fill the lowest field of
    /// `width` bytes, then the next field of the same bytes, and so on before the next `width`.
    #[inline]
    fn plane(self, at: usize, width: usize, bits: usize, group: usize) -> u128 {
        let (layer, column) = (group * GROUP / width, group * GROUP % width);
        let bytes = u128::from_le_bytes(self.bytes(at + layer * bits / 8 * width + column));
        // The mask takes off whatever a shift would carry between the halves, so two quick shifts do.
        let field = |half: u64| u128::from(half >> (layer * bits % 8) & u64::from_le_bytes([u8::MAX >> (8 - bits); 8]));
        field(bytes as u64) | field((bytes >> 64) as u64) << 64
    }

    /// A group's `bits`-wide fields, from an array at `at` that holds them in the elements' order.
    fn in_order(self, at: usize, bits: usize, group: usize) -> u128 {
        let first = group * GROUP * bits;
        u128::from_le_bytes(core::array::from_fn(|index| {
            let bit = first + index * bits;
            self.byte(at + bit / 8) >> (bit % 8) & u8::MAX >> (8 - bits)
        }))
    }

    /// A group's 5-bit codes, from 32 top bits in element order and the nibbles that follow them.
    fn five_bits(self, at: usize, group: usize) -> u128 {
        let spread = |byte: u8| {
            // Byte n keeps bit n, and the addition carries it up to bit 7.
            let kept = (u64::from(byte) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
            u128::from((kept + 0x7f7f_7f7f_7f7f_7f7f) >> 3 & 0x1010_1010_1010_1010)
        };
        let [first, second] = self.bytes(at + 2 * group);
        self.plane(at + 4, 16, 4, group) | spread(first) | spread(second) << 64
    }

    /// The 6-bit scale and minimum of a pair of groups in `q4_k` and `q5_k`. The first four of each
    /// have a byte, whose spare bits are the top bits of the last four.
    fn scale_and_minimum(self, pair: usize) -> (u8, u8) {
        let [scale, minimum, low_bits] = [4, 8, 12].map(|at| self.byte(at + pair % 4));
        if pair < 4 {
            (scale & 63, minimum & 63)
        } else {
            (scale >> 6 << 4 | low_bits & 15, minimum >> 6 << 4 | low_bits >> 4)
        }
    }
}

/// A 6-bit scale, stored 32 too high.
fn signed_scale(low: u8, top: u8) -> f32 {
    f32::from((top << 4 | low) as i8 - 32)
}

fn look_up(codes: u128, levels: &[i8; 16]) -> u128 {
    u128::from_le_bytes(codes.to_le_bytes().map(|code| levels[usize::from(code & 15)] as u8))
}
