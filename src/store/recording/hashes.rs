//! One hash for each position of a cache.

use xxhash_rust::xxh3::xxh3_64;

use super::layout::Geometry;
use crate::value::Tensor;

/// One-to-one in each argument, so a change to a single row's hash always changes the position's.
fn absorb(hash: &mut [u8; 8], row: u64) {
    let product = (u64::from_ne_bytes(*hash) ^ row).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    *hash = (product ^ product >> 32).to_ne_bytes();
}

/// Fills `hashes` with those of the positions from `first` on.
pub(super) fn hash_positions(
    tensor: &Tensor<'_>,
    geometry: Geometry,
    first: usize,
    scratch: &mut [u8],
    hashes: &mut [[u8; 8]],
) {
    let Geometry { outer, positions, row_bytes } = geometry;
    hashes.fill(*b"position");
    let reach = if tensor.dense_bytes().is_some() { usize::MAX } else { scratch.len() };
    let most_rows = reach / row_bytes;
    for plane in 0..outer {
        let mut done = 0;
        while done < hashes.len() {
            let start = (plane * positions + first + done) * row_bytes;
            let rows = most_rows.min(hashes.len() - done);
            let hashes = &mut hashes[done..];
            if rows == 0 {
                for done in (0..row_bytes).step_by(reach) {
                    absorb(&mut hashes[0], xxh3_64(tensor.dense_piece(start + done, row_bytes - done, scratch)));
                }
            } else if row_bytes == 2 {
                // A transposed 16-bit cache: too little in a row to be worth hashing first.
                let values = tensor.dense_piece(start, rows * 2, scratch).as_chunks().0;
                values.iter().zip(hashes).for_each(|(&value, hash)| absorb(hash, u16::from_ne_bytes(value).into()));
            } else {
                let piece = tensor.dense_piece(start, rows * row_bytes, scratch);
                piece.chunks_exact(row_bytes).zip(hashes).for_each(|(row, hash)| absorb(hash, xxh3_64(row)));
            }
            done += rows.max(1);
        }
    }
}
