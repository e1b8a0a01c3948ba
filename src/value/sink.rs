use super::{Cause, Error};

/// Somewhere to send bytes where there is no file system: a UART, semihosting, a RAM buffer.
///
/// Calls arrive in order and one at a time. A sink must not call back into whatever writes to it.
pub trait Sink {
    /// Takes some of `bytes`, at least one, and returns how many. An error means that it took none.
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error>;
}

/// Writes all of `bytes`, adding what the sink took to `taken` even when it then fails.
pub(crate) fn write_all(sink: &mut dyn Sink, mut bytes: &[u8], taken: &mut u64) -> Result<(), Error> {
    while !bytes.is_empty() {
        let count = sink.write(bytes)?.min(bytes.len());
        if count == 0 {
            return Err(Error::new(Cause::Io, "the sink took no bytes"));
        }
        *taken += count as u64;
        bytes = &bytes[count..];
    }
    Ok(())
}

#[cfg(feature = "std")]
impl Sink for std::vec::Vec<u8> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        self.extend_from_slice(bytes);
        Ok(bytes.len())
    }
}
