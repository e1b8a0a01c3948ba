//! What the program has said about itself, kept for each run that opens later.

use crate::platform::{Anchor, MAX_PATH};
use crate::value::{Cause, Error};

type Describe = fn(&str, &mut [u8], &mut dyn FnMut(&str, &str)) -> Result<(), Error>;

pub(super) struct Facts {
    /// Keys and values in turn, each ended by a NUL.
    pairs: heapless::String<1024>,
    /// The model is only looked at when a run opens, so that naming it is free when off.
    pub model: heapless::String<MAX_PATH>,
    pub model_anchor: Anchor,
    /// Set with the model, so that a program which names none does not link the code that reads one.
    pub describe_model: Option<Describe>,
}

impl Facts {
    pub const fn new() -> Self {
        Self {
            pairs: heapless::String::new(),
            model: heapless::String::new(),
            model_anchor: Anchor::new(),
            describe_model: None,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.pairs.split_terminator('\0');
        core::iter::from_fn(move || Some((parts.next()?, parts.next()?)))
    }

    /// `false` if the key already had this value.
    pub fn set(&mut self, key: &str, value: &str) -> Result<bool, Error> {
        if key.contains('\0') || value.contains('\0') {
            return Err(Error::new(Cause::BadArgument, "a fact holds a NUL"));
        }
        if self.iter().any(|pair| pair == (key, value)) {
            return Ok(false);
        }
        let size = |(key, value): (&str, &str)| key.len() + value.len() + 2;
        let start: usize = self.iter().take_while(|pair| pair.0 != key).map(size).sum();
        let old = self.iter().find(|pair| pair.0 == key).map_or(0, size);
        if self.pairs.len() - old + size((key, value)) > self.pairs.capacity() {
            return Err(Error::new(Cause::TooLong, "the facts are longer than 1024 bytes together"));
        }
        self.pairs.drain(start..start + old);
        for part in [key, "\0", value, "\0"] {
            let _ = self.pairs.push_str(part);
        }
        Ok(true)
    }
}
