//! An info's values, and how they are kept until it ends.
//!
//! The stream's format is not known until then, so each item is kept as a tag, a 32-bit length and
//! a body. A list's body is its items, and a map's is its keys and values in turn.

use core::fmt;

use super::storage::Buffer;
use super::{MAX_DEPTH, MAX_KEYS};
use crate::value::{Cause, Error};

const HEADER_BYTES: usize = 5;
const TEXT: u8 = 0;
const INT: u8 = 1;
const UINT: u8 = 2;
const FLOAT: u8 = 3;
const BOOL: u8 = 4;
const LIST: u8 = 5;
const MAP: u8 = 6;

/// What [`Info::set`](super::Info::set) takes: strings, numbers, booleans, slices and arrays of them,
/// a [`Value`], or a type of your own.
///
/// With `std` it also takes `String`, `Vec` and `BTreeMap`.
pub trait ToValue {
    /// Calls one method of `slot`.
    fn write(&self, slot: Slot<'_>);
}

/// A value of any type, for maps and mixed lists.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A string.
    Text(&'a str),
    /// A string that may not be UTF-8, such as one token. Each invalid sequence becomes U+FFFD.
    Lossy(&'a [u8]),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    UInt(u64),
    /// A float. JSON has `null` for NaN and the infinities.
    Float(f64),
    /// A boolean.
    Bool(bool),
    /// A list.
    List(&'a [Value<'a>]),
    /// A map, whose keys must differ.
    Map(&'a [(&'a str, Value<'a>)]),
}

/// The place for one value. [`Info::set`](super::Info::set) returns any error in filling it.
pub struct Slot<'a> {
    buffer: &'a mut dyn Buffer,
    depth: usize,
    result: &'a mut Result<(), Error>,
}

impl Slot<'_> {
    /// Fills it with a value that is at hand.
    pub fn value(self, value: Value<'_>) {
        match value {
            Value::Text(text) => self.leaf(TEXT, text.as_bytes()),
            Value::Lossy(bytes) => *self.result = item(self.buffer, TEXT, &mut |buffer| push_lossy(buffer, bytes)),
            Value::Int(number) => self.leaf(INT, &number.to_le_bytes()),
            Value::UInt(number) => self.leaf(UINT, &number.to_le_bytes()),
            Value::Float(number) => self.leaf(FLOAT, &number.to_le_bytes()),
            Value::Bool(truth) => self.leaf(BOOL, &[truth.into()]),
            Value::List(items) => self.list(items),
            Value::Map(entries) => self.map(entries.iter().map(|(key, value)| (key, value))),
        }
    }

    /// Fills it with a list.
    pub fn list(self, items: impl IntoIterator<Item: ToValue>) {
        let mut items = items.into_iter();
        self.nest(LIST, &mut |buffer, depth| items.try_for_each(|value| push_value(buffer, depth, &value)));
    }

    /// Fills it with a map.
    pub fn map(self, entries: impl IntoIterator<Item = (impl AsRef<str>, impl ToValue)>) {
        let mut entries = entries.into_iter();
        self.nest(MAP, &mut |buffer, depth| {
            let start = buffer.written().len();
            entries.try_for_each(|(key, value)| push_entry(buffer, start, depth, key.as_ref(), &value))
        });
    }

    /// Refuses the whole value, for a reason of your own.
    pub fn fail(self, error: Error) {
        *self.result = Err(error);
    }

    fn leaf(self, tag: u8, body: &[u8]) {
        *self.result = item(self.buffer, tag, &mut |buffer| buffer.push(body));
    }

    fn nest(self, tag: u8, fill: &mut dyn FnMut(&mut dyn Buffer, usize) -> Result<(), Error>) {
        *self.result = match self.depth {
            MAX_DEPTH => Err(Error::new(Cause::TooLong, "lists and maps are nested more than 32 deep")),
            depth => item(self.buffer, tag, &mut |buffer| fill(buffer, depth + 1)),
        };
    }
}

impl fmt::Debug for Slot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}

/// Adds one of an info's keys with its value, or nothing.
pub(super) fn append(buffer: &mut dyn Buffer, key: &str, value: &dyn ToValue) -> Result<(), Error> {
    /// Also undoes half a value if the caller's `write` panics, since the info is recorded while that unwinds.
    struct Undo<'a>(&'a mut dyn Buffer, usize);

    impl Drop for Undo<'_> {
        fn drop(&mut self) {
            self.0.truncate(self.1);
        }
    }

    let length = buffer.written().len();
    let undo = Undo(buffer, length);
    push_entry(undo.0, 0, 0, key, value)?;
    core::mem::forget(undo);
    Ok(())
}

/// Adds to the map whose body starts at `start`.
fn push_entry(
    buffer: &mut dyn Buffer,
    start: usize,
    depth: usize,
    key: &str,
    value: &dyn ToValue,
) -> Result<(), Error> {
    let (mut earlier, mut keys) = (Items(&buffer.written()[start..]), 0);
    while let (Some((_, taken)), Some(_)) = (earlier.next_raw(), earlier.next_raw()) {
        if taken == key.as_bytes() {
            return Err(Error::new(Cause::BadName, "the key is taken"));
        }
        keys += 1;
    }
    if keys >= MAX_KEYS {
        return Err(Error::new(Cause::TooLong, "an info or a map has more than 4096 keys"));
    }
    push_value(buffer, depth, &key)?;
    push_value(buffer, depth, value)
}

fn push_value(buffer: &mut dyn Buffer, depth: usize, value: &dyn ToValue) -> Result<(), Error> {
    let mut result = Err(Error::new(Cause::BadArgument, "a value left its slot empty"));
    value.write(Slot { buffer, depth, result: &mut result });
    result
}

fn push_lossy(buffer: &mut dyn Buffer, bytes: &[u8]) -> Result<(), Error> {
    bytes.utf8_chunks().try_for_each(|chunk| {
        buffer.push(chunk.valid().as_bytes())?;
        buffer.push(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" }.as_bytes())
    })
}

fn item(
    buffer: &mut dyn Buffer,
    tag: u8,
    body: &mut dyn FnMut(&mut dyn Buffer) -> Result<(), Error>,
) -> Result<(), Error> {
    let start = buffer.written().len();
    buffer.push(&[tag, 0, 0, 0, 0])?;
    body(buffer)?;
    let (header, body) = buffer.written()[start..].split_at_mut(HEADER_BYTES);
    header[1..].copy_from_slice(&(body.len() as u32).to_le_bytes());
    Ok(())
}

/// A value as it was kept.
pub(super) enum Item<'a> {
    Text(&'a str),
    Int(i64),
    UInt(u64),
    Float(f64),
    Bool(bool),
    List(Items<'a>),
    Map(Items<'a>),
}

/// Kept values that follow each other.
#[derive(Clone, Copy)]
pub(super) struct Items<'a>(pub &'a [u8]);

impl<'a> Items<'a> {
    fn next_raw(&mut self) -> Option<(u8, &'a [u8])> {
        let (&[tag, length @ ..], rest) = self.0.split_first_chunk::<HEADER_BYTES>()?;
        let (body, rest) = rest.split_at_checked(u32::from_le_bytes(length) as usize)?;
        self.0 = rest;
        Some((tag, body))
    }

    pub fn len(mut self) -> usize {
        core::iter::from_fn(|| self.next_raw()).count()
    }

    pub fn next(&mut self) -> Option<Item<'a>> {
        let (tag, body) = self.next_raw()?;
        let word = body.try_into().unwrap_or_default();
        Some(match tag {
            TEXT => Item::Text(str::from_utf8(body).unwrap_or_default()),
            INT => Item::Int(i64::from_le_bytes(word)),
            UINT => Item::UInt(u64::from_le_bytes(word)),
            FLOAT => Item::Float(f64::from_le_bytes(word)),
            BOOL => Item::Bool(body == [1]),
            LIST => Item::List(Items(body)),
            _ => Item::Map(Items(body)),
        })
    }
}

macro_rules! scalars {
    ($($variant:ident as $wide:ty: $($scalar:ty)*;)*) => {$($(
        impl From<$scalar> for Value<'_> {
            fn from(value: $scalar) -> Self {
                Self::$variant(value as $wide)
            }
        }

        impl ToValue for $scalar {
            #[inline]
            fn write(&self, slot: Slot<'_>) {
                slot.value((*self).into());
            }
        }
    )*)*};
}

scalars! {
    Int as i64: i8 i16 i32 i64 isize;
    UInt as u64: u8 u16 u32 u64 usize;
    Float as f64: f32 f64;
    Bool as bool: bool;
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl ToValue for Value<'_> {
    fn write(&self, slot: Slot<'_>) {
        slot.value(*self);
    }
}

impl ToValue for str {
    fn write(&self, slot: Slot<'_>) {
        slot.leaf(TEXT, self.as_bytes());
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn write(&self, slot: Slot<'_>) {
        (**self).write(slot);
    }
}

impl<T: ToValue> ToValue for [T] {
    fn write(&self, slot: Slot<'_>) {
        slot.list(self);
    }
}

impl<T: ToValue, const N: usize> ToValue for [T; N] {
    fn write(&self, slot: Slot<'_>) {
        slot.list(self.as_slice());
    }
}

#[cfg(feature = "std")]
impl ToValue for std::string::String {
    fn write(&self, slot: Slot<'_>) {
        self.as_str().write(slot);
    }
}

#[cfg(feature = "std")]
impl<T: ToValue> ToValue for std::vec::Vec<T> {
    fn write(&self, slot: Slot<'_>) {
        slot.list(self.as_slice());
    }
}

#[cfg(feature = "std")]
impl<K: AsRef<str>, T: ToValue> ToValue for std::collections::BTreeMap<K, T> {
    fn write(&self, slot: Slot<'_>) {
        slot.map(self);
    }
}
