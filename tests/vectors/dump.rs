//! The cases of `dump.jsonl`.

use std::fmt::Write;
use std::path::Path;

use llmdump::settings::Key;
use llmdump::{Dumper, Error, Kind, Value};
use serde_json::{Map, Value as Json, json};

#[test]
fn dump() {
    super::check("dump.jsonl", |case| {
        let outer = tempfile::tempdir().unwrap();
        let folder = outer.path().join("a/b/dump");
        let dumper = Dumper::new();
        dumper.pin(Key::Dir, folder.to_str().unwrap()).unwrap();
        dumper.set_source(Box::leak(Box::new(LevelOnly(case["level"].as_str().unwrap_or("").to_owned()))));
        let (mut should_dump, mut refused) = (Vec::new(), Vec::new());
        for (index, op) in case["ops"].as_array().unwrap().iter().enumerate() {
            match op["op"].as_str().unwrap() {
                "set_index" => dumper.set_step(op["value"].as_u64().unwrap()),
                "set_chunk" => dumper.set_chunk(op["value"].as_u64().unwrap()),
                "should_dump" => should_dump.push(dumper.enabled(kind(op))),
                _ => refused.extend(dump_op(&dumper, op).err().map(|_| index)),
            }
        }
        let mut files = Map::new();
        collect(outer.path(), &folder, &mut files);
        json!({"files": files, "should_dump": should_dump, "refused": refused})
    });
}

struct LevelOnly(String);

impl llmdump::settings::Source for LevelOnly {
    fn serial(&self) -> u32 {
        0
    }

    fn get(&self, key: Key, value: &mut dyn Write) -> std::fmt::Result {
        value.write_str(if key == Key::Level { &self.0 } else { "" })
    }
}

fn kind(op: &Json) -> Kind {
    match op["type"].as_str().unwrap() {
        "PROMPT" => Kind::Prompt,
        "INPUTS" => Kind::Inputs,
        "CHUNK_OUT" => Kind::ChunkOutput,
        "CACHE" => Kind::Cache,
        "RESPONSE" => Kind::Response,
        other => panic!("unknown type {other}"),
    }
}

fn dump_op(dumper: &Dumper, op: &Json) -> Result<(), Error> {
    let (kind, name) = (kind(op), op["name"].as_str().unwrap());
    macro_rules! numbers {
        ($type:ty) => {
            match op.get("values") {
                Some(values) => dumper.dump(kind, name, &serde_json::from_value::<Vec<$type>>(values.clone()).unwrap()),
                None => dumper.dump(kind, name, serde_json::from_value::<$type>(op["value"].clone()).unwrap()),
            }
        };
    }
    match (op["op"].as_str().unwrap(), op["dtype"].as_str()) {
        ("string", _) => dumper.dump(kind, name, op["text"].as_str().unwrap()),
        ("binary", _) => {
            let hex = op["hex"].as_str().unwrap();
            let bytes: Vec<u8> =
                (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
            dumper.dump(kind, name, Value::bytes(&bytes))
        }
        (_, Some("i32")) => numbers!(i32),
        (_, Some("i64")) => numbers!(i64),
        (_, Some("u32")) => numbers!(u32),
        (_, Some("u64")) => numbers!(u64),
        other => panic!("unknown op {other:?}"),
    }
}

/// Starts above the dump folder, so that a file which escaped it shows too.
fn collect(path: &Path, folder: &Path, files: &mut Map<String, Json>) {
    if path == folder.join("meta") {
    } else if path.is_dir() {
        path.read_dir().unwrap().for_each(|entry| collect(&entry.unwrap().path(), folder, files));
    } else {
        let (name, bytes) = (path.strip_prefix(folder).unwrap_or(path).to_str().unwrap(), std::fs::read(path).unwrap());
        let content = match name.ends_with(".bin") {
            true => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            false => String::from_utf8(bytes).unwrap(),
        };
        files.insert(name.to_owned(), content.into());
    }
}
