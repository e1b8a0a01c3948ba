//! The fields of a record's head: LEB128 numbers, and strings after their length.

use crate::store::Put;
use crate::value::Error;

/// Collects a head in a buffer, so that a usual one is encoded once and hashed in one call.
pub(super) struct Encoder<'a> {
    buffer: &'a mut [u8],
    filled: usize,
    /// How many bytes no longer fit, and were spilled.
    spilled: u64,
    spill: Put<'a>,
    result: Result<(), Error>,
}

impl<'a> Encoder<'a> {
    pub fn new(buffer: &'a mut [u8], spill: Put<'a>) -> Self {
        Self { buffer, filled: 0, spilled: 0, spill, result: Ok(()) }
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        if self.filled == self.buffer.len() {
            self.spill();
        }
        self.buffer[self.filled] = byte;
        self.filled += 1;
    }

    pub fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.byte(byte));
    }

    pub fn text(&mut self, text: &str) {
        self.number(text.len() as u64);
        self.bytes(text.as_bytes());
    }

    pub fn len(&self) -> u64 {
        self.spilled + self.filled as u64
    }

    #[cold]
    fn spill(&mut self) {
        self.result = self.result.and_then(|()| (self.spill)(&self.buffer[..self.filled]));
        self.spilled += core::mem::take(&mut self.filled) as u64;
    }

    /// Spills the rest.
    pub fn finish(mut self) -> Result<(), Error> {
        self.spill();
        self.result
    }
}

/// Reads fields in order. `None` means that the head is too short or breaks the format.
#[cfg(feature = "std")]
#[derive(Clone)]
pub(super) struct Decoder<'a>(pub &'a [u8]);

#[cfg(feature = "std")]
impl<'a> Decoder<'a> {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn number<T: TryFrom<u64>>(&mut self) -> Option<T> {
        let mut number = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            let bits = u64::from(byte & 0x7f);
            number |= Some(bits << shift).filter(|shifted| shifted >> shift == bits)?;
            if byte < 0x80 {
                return number.try_into().ok();
            }
        }
        None
    }

    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    pub fn text(&mut self) -> Option<&'a str> {
        let length = self.number()?;
        str::from_utf8(self.bytes(length)?).ok()
    }
}
