//! The keys and types that a command's documents have between them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::released::List;

/// Objects whose keys are data.
const MAPS: [&str; 2] = [" facts", " drops"];

#[derive(Default)]
pub struct Shapes {
    types: BTreeMap<String, BTreeSet<&'static str>>,
    /// The keys of the first object that was met at each path.
    keys: BTreeMap<String, Vec<String>>,
}

impl Shapes {
    /// `path` starts with the command.
    pub fn add(&mut self, path: &str, value: &Value) {
        self.types.entry(path.into()).or_default().insert(type_of(value));
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add(&format!("{path}[]"), item)),
            Value::Object(map) if MAPS.iter().any(|end| path.ends_with(end)) => {
                map.values().for_each(|value| self.add(&format!("{path}.*"), value))
            }
            Value::Object(object) => {
                let keys: Vec<_> = object.keys().cloned().collect();
                let first = self.keys.entry(path.into()).or_insert_with(|| keys.clone());
                assert_eq!(*first, keys, "`{path}` must have every key every time, with null for no value");
                let separator = if path.contains(' ') { '.' } else { ' ' };
                object.iter().for_each(|(key, value)| self.add(&format!("{path}{separator}{key}"), value));
            }
            _ => {}
        }
    }

    /// A key that may be null need not have been null here.
    pub fn into_list(self, released: &List) -> List {
        let describe = |(path, mut types): (String, BTreeSet<&str>)| {
            let is_nullable = types.remove("null") || released.get(&path).is_some_and(|what| what.ends_with("| null"));
            let types: Vec<_> = types.into_iter().chain(is_nullable.then_some("null")).collect();
            (path, types.join(" | "))
        };
        self.types.into_iter().map(describe).collect()
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "list",
        Value::Object(_) => "object",
    }
}
