//! The stream's document, in either format.

use core::convert::Infallible;
use core::fmt::{self, Write};

use minicbor::Encoder;

use super::Location;
use super::table::Table;
use super::value::{Item, Items};
use crate::text::json::{Float, Quoted};
use crate::value::{Error, Sink, write_all};

/// The keys that an info's values cannot have.
pub(super) const OWN_KEYS: [&str; 5] = ["id", "layer", "name", "location", "parentId"];

/// How a stream is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// CBOR, as in RFC 8949.
    #[default]
    Cbor,
    /// JSON, with each record on a line of its own.
    Json,
}

/// An info that has ended.
pub(super) struct Record<'a> {
    pub id: u64,
    pub parent_id: u64,
    pub name: &'a str,
    pub layer: &'a str,
    pub location: Location<'a>,
    pub values: &'a [u8],
}

/// Writes one part of the document: its start, a record or its end.
pub(super) struct Writer<'a> {
    format: Format,
    sink: &'a mut dyn Sink,
    /// Lets most records reach the sink in one call.
    staged: heapless::Vec<u8, 512>,
    /// The sink's first error. Nothing is sent after it.
    result: Result<(), Error>,
}

impl<'a> Writer<'a> {
    pub fn new(format: Format, sink: &'a mut dyn Sink) -> Self {
        Self { format, sink, staged: heapless::Vec::new(), result: Ok(()) }
    }

    pub fn start(&mut self) {
        self.begin_map(2);
        self.key("", "contexts");
        self.cbor(|encoder| encoder.begin_array());
        self.json("[\n");
    }

    pub fn record(&mut self, record: &Record<'_>, table: &mut Table<'_>, is_first: bool) {
        let (values, has_parent) = (Items(record.values), record.parent_id != 0);
        self.json(if is_first { "" } else { "," });
        self.begin_map(4 + usize::from(has_parent) + values.len() / 2);
        self.number("", "id", record.id);
        self.key(",", "layer");
        self.item(Item::Text(record.layer));
        self.number(",", "name", table.intern(record.name).into());
        self.key(",", "location");
        self.begin_map(3);
        self.number("", "fileName", table.intern(record.location.file()).into());
        self.number(",", "functionName", table.intern(record.location.function()).into());
        self.number(",", "lineNumber", record.location.line().into());
        self.json("}");
        if has_parent {
            self.number(",", "parentId", record.parent_id);
        }
        self.items(values, ",", [":", ","]);
        self.json("}\n");
    }

    pub fn end(&mut self, table: &Table<'_>) {
        self.cbor(|encoder| encoder.end());
        self.key("],", "stringTable");
        self.begin_list(table.len());
        for (index, text) in table.strings().enumerate() {
            self.json(if index == 0 { "" } else { "," });
            self.item(Item::Text(text));
        }
        self.json("]}\n");
    }

    /// Sends what is left, and says whether the sink took everything.
    pub fn flush(&mut self) -> Result<(), Error> {
        self.result = self.result.and_then(|()| write_all(self.sink, &self.staged, &mut 0));
        self.staged.clear();
        self.result
    }

    /// In JSON, `before` comes before the first item, and `between` take turns before the others.
    fn items(&mut self, mut items: Items<'_>, mut before: &'static str, mut between: [&'static str; 2]) {
        while let Some(item) = items.next() {
            self.json(before);
            self.item(item);
            before = between[0];
            between.reverse();
        }
    }

    fn item(&mut self, item: Item<'_>) {
        // An error stays in `self.result`.
        let _ = match (item, self.format) {
            (Item::List(items), _) => {
                self.begin_list(items.len());
                self.items(items, "", [",", ","]);
                return self.json("]");
            }
            (Item::Map(items), _) => {
                self.begin_map(items.len() / 2);
                self.items(items, "", [":", ","]);
                return self.json("}");
            }
            (Item::Text(text), Format::Cbor) => return self.cbor(|encoder| encoder.str(text)),
            (Item::Int(number), Format::Cbor) => return self.cbor(|encoder| encoder.i64(number)),
            (Item::UInt(number), Format::Cbor) => return self.cbor(|encoder| encoder.u64(number)),
            (Item::Float(number), Format::Cbor) => return self.cbor(|encoder| encoder.f64(number)),
            (Item::Bool(truth), Format::Cbor) => return self.cbor(|encoder| encoder.bool(truth)),
            (Item::Text(text), Format::Json) => write!(self, "{}", Quoted(text)),
            (Item::Int(number), Format::Json) => write!(self, "{number}"),
            (Item::UInt(number), Format::Json) => write!(self, "{number}"),
            (Item::Float(number), Format::Json) => write!(self, "{}", Float(number)),
            (Item::Bool(truth), Format::Json) => write!(self, "{truth}"),
        };
    }

    fn number(&mut self, before: &str, key: &str, number: u64) {
        self.key(before, key);
        self.item(Item::UInt(number));
    }

    /// One of the document's own keys, which need no escapes.
    fn key(&mut self, before: &str, key: &str) {
        self.cbor(|encoder| encoder.str(key));
        for piece in [before, "\"", key, "\":"] {
            self.json(piece);
        }
    }

    fn begin_map(&mut self, entries: usize) {
        self.cbor(|encoder| encoder.map(entries as u64));
        self.json("{");
    }

    fn begin_list(&mut self, items: usize) {
        self.cbor(|encoder| encoder.array(items as u64));
        self.json("[");
    }

    fn json(&mut self, text: &str) {
        if self.format == Format::Json {
            self.bytes(text.as_bytes());
        }
    }

    fn cbor<'s>(&'s mut self, encode: impl for<'e> FnOnce(&'e mut Encoder<&'s mut Self>) -> Encoded<'e, &'s mut Self>) {
        if self.format == Format::Cbor {
            let _ = encode(&mut Encoder::new(self));
        }
    }

    fn bytes(&mut self, bytes: &[u8]) {
        if self.staged.extend_from_slice(bytes).is_err()
            && self.flush().is_ok()
            && self.staged.extend_from_slice(bytes).is_err()
        {
            self.result = write_all(self.sink, bytes, &mut 0);
        }
    }
}

type Encoded<'e, W> = Result<&'e mut Encoder<W>, minicbor::encode::Error<Infallible>>;

impl minicbor::encode::Write for Writer<'_> {
    type Error = Infallible;

    fn write_all(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        self.bytes(bytes);
        Ok(())
    }
}

impl Write for Writer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.bytes(text.as_bytes());
        Ok(())
    }
}
