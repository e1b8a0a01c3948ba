//! Bad input, and sinks that misbehave.

use std::panic::{AssertUnwindSafe, catch_unwind};

use llmdump::context::{Context, Format, Info, Location, MAX_DEPTH, MAX_KEYS, Slot, Streamer, ToValue, Value};
use llmdump::{Cause, Error, Sink, context};
use serde_json::{Value as Json, json};

use crate::{FORMATS, names, records, resolve, stream};

fn cause<T>(result: Result<T, Error>) -> Option<Cause> {
    result.err().map(|error| error.cause())
}

/// Checks that the values that `work` sets come out as `expected` in both formats.
fn assert_values(expected: Json, work: impl Fn(&mut Info)) {
    for format in FORMATS {
        let mut record = records(format, |streamer| work(&mut streamer.info(context!("a"), "test"))).remove(0);
        for key in ["id", "layer", "name", "location"] {
            record.as_object_mut().unwrap().remove(key).unwrap();
        }
        assert_eq!(record, expected);
    }
}

struct Custom<F>(F);

impl<F: Fn(Slot<'_>)> ToValue for Custom<F> {
    fn write(&self, slot: Slot<'_>) {
        self.0(slot);
    }
}

struct Nested(usize);

impl ToValue for Nested {
    fn write(&self, slot: Slot<'_>) {
        if self.0 == 0 { slot.value(0.into()) } else { slot.list([Nested(self.0 - 1)]) }
    }
}

#[test]
fn a_refused_value_changes_nothing() {
    let deepest = (0..MAX_DEPTH).fold(json!(0), |inner, _| json!([inner]));
    assert_values(json!({"k": 1, "x": deepest}), |info| {
        info.set("k", 1).unwrap();
        for key in ["k", "id", "layer", "name", "location", "parentId"] {
            assert_eq!(cause(info.set(key, 2)), Some(Cause::BadName));
        }
        assert_eq!(cause(info.set("x", Value::Map(&[("a", 1.into()), ("a", 2.into())]))), Some(Cause::BadName));
        assert_eq!(cause(info.set("x", Nested(MAX_DEPTH + 1))), Some(Cause::TooLong));
        assert_eq!(cause(info.set("x", Nested(usize::MAX))), Some(Cause::TooLong));
        let endless = Custom(|slot: Slot| slot.list(std::iter::repeat("x".repeat(1 << 20))));
        assert_eq!(cause(info.set("x", endless)), Some(Cause::TooLong));
        assert_eq!(cause(info.set("x", [Custom(|_: Slot| {})])), Some(Cause::BadArgument));
        let refusing = Custom(|slot: Slot| slot.fail(Error::new(Cause::Unsupported, "no")));
        assert_eq!(cause(info.set("x", refusing)), Some(Cause::Unsupported));
        assert!(catch_unwind(AssertUnwindSafe(|| info.set("x", [Custom(|_: Slot| panic!("on purpose"))]))).is_err());
        info.set("x", Nested(MAX_DEPTH)).unwrap();
    });
}

#[test]
fn keys_are_limited() {
    let mut info = Info::new(context!(), "test");
    assert_eq!((0..).position(|key: usize| info.set(&key.to_string(), true).is_err()), Some(MAX_KEYS));
}

#[test]
fn given_storage_takes_over_and_never_grows() {
    let found = records(Format::Json, |streamer| {
        let (mut tiny, mut storage) = ([0; 18], [0; 38]);
        let mut info = streamer.info(context!(), "test");
        info.set("a", 1).unwrap();
        assert_eq!(cause(info.use_storage(&mut tiny)), Some(Cause::TooLong));
        info.use_storage(&mut storage).unwrap();
        assert_eq!(cause(info.set("b", [2])), Some(Cause::TooLong));
        info.set("b", 2).unwrap();
    });
    assert_eq!([&found[0]["a"], &found[0]["b"]], [1, 2]);
}

#[test]
fn invalid_utf8_is_replaced() {
    assert_values(json!({"token": "a\u{fffd}é\u{fffd}"}), |info| {
        info.set("token", Value::Lossy(b"a\xff\xc3\xa9\xe6\xa8")).unwrap();
    });
}

#[test]
fn json_has_null_for_the_floats_that_cbor_keeps() {
    let floats = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let work = |streamer: &Streamer| streamer.info(context!(), "test").set("x", floats).unwrap();
    assert_eq!(records(Format::Json, work)[0]["x"], json!([null, null, null]));

    let document: ciborium::Value = ciborium::from_reader(&stream(Format::Cbor, None, work).0[..]).unwrap();
    let record = document.as_map().unwrap()[0].1.as_array().unwrap()[0].as_map().unwrap();
    let found: Vec<f64> = record.last().unwrap().1.deserialized().unwrap();
    assert!(found[0].is_nan() && found[1..] == floats[1..]);
}

#[test]
fn a_full_table_loses_new_names_and_says_so() {
    for format in FORMATS {
        let long = "n".repeat(100);
        let (bytes, closed) = stream(format, Some(128), |streamer| {
            let end = |name| cause(streamer.info(Context::new(name).at(Location::default()), "test").finish());
            assert_eq!(["a", &long, "a"].map(end), [None, Some(Cause::TooLong), None]);
        });
        assert_eq!(cause(closed), Some(Cause::TooLong));
        assert_eq!(names(&resolve(format, &bytes)), ["a", "<string table full>", "a"]);
    }
}

#[test]
fn a_failed_open_leaves_it_closed() {
    let (mut bytes, mut storage) = (Vec::new(), [0; 63]);
    let streamer = Streamer::new();
    assert_eq!(cause(streamer.open_sink(&mut bytes, Format::Cbor, Some(&mut storage))), Some(Cause::BadArgument));
    assert_eq!(cause(streamer.open_file("no/such/folder/contexts.cbor", Format::Cbor)), Some(Cause::Io));
    assert!(!streamer.is_open());
}

struct Calls<F>(F);

impl<F: FnMut(&[u8]) -> Result<usize, Error>> Sink for Calls<F> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        self.0(bytes)
    }
}

#[test]
fn nothing_follows_a_failed_write() {
    let mut calls = 0;
    let mut one_byte_at_a_time = Calls(|_: &[u8]| {
        calls += 1;
        if calls == 30 { Err(Error::new(Cause::DiskFull, "full")) } else { Ok(1) }
    });
    let streamer = Streamer::new();
    streamer.open_sink(&mut one_byte_at_a_time, Format::Json, None).unwrap();
    let end = || streamer.info(context!(), "test").finish();
    assert_eq!([end(), end(), streamer.close()].map(cause), [Some(Cause::DiskFull); 3]);
    drop(streamer);
    assert_eq!(calls, 30);
}

#[test]
fn a_sink_that_panics_is_not_called_while_that_unwinds() {
    let mut sink = Calls(|bytes: &[u8]| if bytes.ends_with(b"[\n") { Ok(bytes.len()) } else { panic!("on purpose") });
    let streamer = Streamer::new();
    streamer.open_sink(&mut sink, Format::Json, None).unwrap();
    let two = || drop([streamer.info(context!(), "test"), streamer.info(context!(), "test")]);
    assert!(catch_unwind(AssertUnwindSafe(two)).is_err());
    assert_eq!(cause(streamer.close()), Some(Cause::Io));
}

#[test]
fn a_sink_that_calls_back_loses_that_record_and_does_not_deadlock() {
    static STREAMER: Streamer = Streamer::new();
    let sink = Box::leak(Box::new(Calls(|bytes: &[u8]| {
        drop(STREAMER.info(context!("inner"), "test"));
        Ok(bytes.len())
    })));
    STREAMER.open_sink(sink, Format::Cbor, None).unwrap();
    STREAMER.info(context!("outer"), "test").finish().unwrap();
    assert_eq!(cause(STREAMER.close()), Some(Cause::Reentered));
}
