//! What a stream holds.

use std::collections::{BTreeMap, HashSet};

use llmdump::context;
use llmdump::context::{Context, Format, Location, Slot, Streamer, ToValue, Value};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use crate::{FORMATS, decode, names, records, resolve, stream};

#[test]
fn records_have_poplars_shape_and_children_come_first() {
    for format in FORMATS {
        let mut ids = (0, 0);
        let (bytes, _) = stream(format, Some(256), |streamer| {
            let root = streamer.info(Context::new("model").at(Location::new("main", "a.cc", 3)), "app");
            let mut child = streamer.info(root.context("main").at(Location::new("run", "a.cc", 9)), "runtime");
            child.set("text", String::from("model")).unwrap();
            child.set("edges", Value::List(&[i64::MIN.into(), u64::MAX.into(), 0.5f32.into(), false.into()])).unwrap();
            child.set("map", BTreeMap::from([("id", vec![[1u8], [2]]), ("none", vec![])])).unwrap();
            ids = (root.id(), child.id());
        });
        let expected = json!({
            "contexts": [
                {
                    "id": ids.1, "parentId": ids.0, "layer": "runtime", "name": 0,
                    "location": {"fileName": 1, "functionName": 2, "lineNumber": 9},
                    "text": "model", "edges": [i64::MIN, u64::MAX, 0.5, false], "map": {"id": [[1], [2]], "none": []},
                },
                {"id": ids.0, "layer": "app", "name": 3, "location": {"fileName": 1, "functionName": 0, "lineNumber": 3}},
            ],
            "stringTable": ["main", "a.cc", "run", "model"],
        });
        assert_eq!(decode(format, &bytes), Some(expected));
    }
}

#[test]
fn the_default_is_cbor_with_contexts_of_indefinite_length() {
    assert_eq!(stream(Format::default(), None, |_| {}).0, b"\xa2\x68contexts\x9f\xff\x6bstringTable\x80");
    assert!(records(Format::Json, |_| {}).is_empty());
}

#[test]
fn only_infos_that_end_while_it_is_open_are_recorded() {
    let (mut first, mut ignored, mut second) = (Vec::new(), Vec::new(), Vec::new());
    {
        let streamer = Streamer::new();
        drop(streamer.info(context!("before"), "test"));
        let mut early = streamer.info(context!("early"), "test");
        early.set("kept", true).unwrap();
        assert_eq!(streamer.open_sink(&mut first, Format::Json, None), Ok(true));
        assert_eq!(streamer.open_sink(&mut ignored, Format::Cbor, None), Ok(false));
        early.finish().unwrap();
        assert_eq!((streamer.close(), streamer.close(), streamer.is_open()), (Ok(()), Ok(()), false));
        drop(streamer.info(context!("between"), "test"));
        assert_eq!(streamer.open_sink(&mut second, Format::Cbor, None), Ok(true));
        drop(streamer.info(context!("closed by drop"), "test"));
    }
    let first = resolve(Format::Json, &first);
    assert_eq!((names(&first), &first[0]["kept"]), (vec!["early"], &json!(true)));
    assert!(ignored.is_empty());
    assert_eq!(names(&resolve(Format::Cbor, &second)), ["closed by drop"]);
}

#[test]
fn threads_share_a_stream_whose_table_grows() {
    for format in FORMATS {
        let huge = "x".repeat(100_000);
        let found = records(format, |streamer| {
            let root = streamer.info(context!(&huge), "test");
            std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| {
                        for index in 0..1000 {
                            streamer.info(context!(root, &format!("op{index}")), "test").set("index", index).unwrap();
                        }
                    });
                }
            });
        });
        let (root, children) = found.split_last().unwrap();
        assert_eq!(root["name"], huge);
        assert_eq!(children.iter().map(|child| child["id"].as_u64()).collect::<HashSet<_>>().len(), 4000);
        for child in children {
            assert_eq!((&child["parentId"], &child["name"]), (&root["id"], &json!(format!("op{}", child["index"]))));
        }
    }
}

struct Any<'a>(&'a Json);

impl ToValue for Any<'_> {
    fn write(&self, slot: Slot<'_>) {
        match self.0 {
            Json::Null => slot.value(f64::NAN.into()),
            Json::Bool(truth) => truth.write(slot),
            Json::String(text) => text.write(slot),
            Json::Number(number) => {
                let integer = number.as_i64().map(Value::Int).or(number.as_u64().map(Value::UInt));
                slot.value(integer.unwrap_or(Value::Float(number.as_f64().unwrap())));
            }
            Json::Array(items) => slot.list(items.iter().map(Any)),
            Json::Object(entries) => slot.map(entries.iter().map(|(key, value)| (key, Any(value)))),
        }
    }
}

fn text() -> impl Strategy<Value = String> + Clone {
    let length = prop_oneof![4 => 0..3usize, 4 => 0..30usize, 1 => 200..300usize];
    length.prop_flat_map(|length| vec(any::<char>(), length)).prop_map(String::from_iter)
}

fn value() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        (any::<i64>(), 0..64).prop_map(|(bits, shift)| Json::from(bits >> shift)),
        any::<u64>().prop_map(Json::from),
        any::<u64>().prop_map(|bits| Json::from(f64::from_bits(bits))),
        any::<i8>().prop_map(|whole| Json::from(f64::from(whole))),
        text().prop_map(Json::from),
    ];
    leaf.prop_recursive(5, 40, 6, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..6).prop_map(Json::from),
            btree_map(text(), inner, 0..6).prop_map(Json::from_iter)
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn json_and_cbor_both_hold_what_was_given(
        infos in vec(([text(), text(), text(), text()], any::<u32>(), any::<u64>(), btree_map(text(), value(), 0..4)), 0..5),
    ) {
        for format in FORMATS {
            let mut expected = Vec::new();
            let found = records(format, |streamer| {
                for ([name, layer, function, file], line, parent, values) in &infos {
                    let handle = context::NameAndId::from_id(parent | 1);
                    let mut info = streamer.info(handle.context(name).at(Location::new(function, file, *line)), layer);
                    let mut record = json!({
                        "id": info.id(), "parentId": handle.id(), "name": name, "layer": layer,
                        "location": {"fileName": file, "functionName": function, "lineNumber": line},
                    });
                    for (key, value) in values {
                        assert_eq!(info.set(key, Any(value)).is_ok(), record.get(key).is_none());
                        record.as_object_mut().unwrap().entry(key).or_insert(value.clone());
                    }
                    expected.push(record);
                }
            });
            prop_assert_eq!(found, expected);
        }
    }

    #[test]
    fn a_table_of_any_size_gives_each_name_or_says_that_it_is_full(size in 64..600usize, given in vec(text(), 0..12)) {
        let (bytes, closed) = stream(Format::Cbor, Some(size), |streamer| {
            given.iter().for_each(|name| drop(streamer.info(Context::new(name).at(Location::default()), "")));
        });
        let found = resolve(Format::Cbor, &bytes);
        prop_assert_eq!(found.len(), given.len());
        prop_assert!(names(&found).iter().zip(&given).all(|(found, given)| found == given || *found == "<string table full>"));
        prop_assert_eq!(closed.is_err(), json!(found).to_string().contains("<string table full>"));
    }
}
