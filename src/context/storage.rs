//! The bytes in which an info keeps its values.

use crate::value::{Cause, Error};

const INLINE_BYTES: usize = 512;
const MAX_BYTES: usize = 16 << 20;
const FULL: Error = Error::new(Cause::TooLong, "the value does not fit in the info's storage");

// A box would put every info on the heap.
#[allow(clippy::large_enum_variant)]
pub(super) enum Storage<'a> {
    Inline(heapless::Vec<u8, INLINE_BYTES>),
    Given {
        bytes: &'a mut [u8],
        used: usize,
    },
    #[cfg(feature = "std")]
    Heap(std::vec::Vec<u8>),
}

impl<'a> Storage<'a> {
    #[inline]
    pub const fn new() -> Self {
        Self::Inline(heapless::Vec::new())
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Inline(bytes) => bytes,
            Self::Given { bytes, used } => &bytes[..*used],
            #[cfg(feature = "std")]
            Self::Heap(bytes) => bytes,
        }
    }

    pub fn move_into(&mut self, bytes: &'a mut [u8]) -> Result<(), Error> {
        let mut given = Self::Given { bytes, used: 0 };
        given.push(self.bytes())?;
        *self = given;
        Ok(())
    }
}

/// [`Storage`] without its lifetime, which would otherwise show in [`Slot`](super::Slot).
pub(super) trait Buffer {
    fn written(&mut self) -> &mut [u8];
    fn push(&mut self, more: &[u8]) -> Result<(), Error>;
    fn truncate(&mut self, length: usize);
}

impl Buffer for Storage<'_> {
    fn written(&mut self) -> &mut [u8] {
        match self {
            Self::Inline(bytes) => bytes,
            Self::Given { bytes, used } => &mut bytes[..*used],
            #[cfg(feature = "std")]
            Self::Heap(bytes) => bytes,
        }
    }

    fn push(&mut self, more: &[u8]) -> Result<(), Error> {
        let end = self.bytes().len() + more.len();
        if end > MAX_BYTES {
            return Err(FULL);
        }
        match self {
            #[cfg(feature = "std")]
            Self::Inline(bytes) if end > INLINE_BYTES => {
                let mut heap = std::vec::Vec::new();
                heap.try_reserve(end).map_err(|_| FULL)?;
                heap.extend_from_slice(bytes);
                heap.extend_from_slice(more);
                *self = Self::Heap(heap);
            }
            Self::Inline(bytes) => bytes.extend_from_slice(more).map_err(|_| FULL)?,
            Self::Given { bytes, used } => {
                bytes.get_mut(*used..end).ok_or(FULL)?.copy_from_slice(more);
                *used = end;
            }
            #[cfg(feature = "std")]
            Self::Heap(bytes) => {
                bytes.try_reserve(more.len()).map_err(|_| FULL)?;
                bytes.extend_from_slice(more);
            }
        }
        Ok(())
    }

    fn truncate(&mut self, length: usize) {
        match self {
            Self::Inline(bytes) => bytes.truncate(length),
            Self::Given { used, .. } => *used = length.min(*used),
            #[cfg(feature = "std")]
            Self::Heap(bytes) => bytes.truncate(length),
        }
    }
}
