//! Debug contexts, read back with decoders that share no code with the writer.

mod failures;
mod formats;
mod naming;
#[cfg(unix)]
mod processes;

use llmdump::Error;
use llmdump::context::{Format, Streamer};
use serde_json::Value as Json;

const FORMATS: [Format; 2] = [Format::Cbor, Format::Json];

/// The bytes that `work` streams, and what closing said.
fn stream(format: Format, storage: Option<usize>, work: impl FnOnce(&Streamer)) -> (Vec<u8>, Result<(), Error>) {
    let (mut bytes, mut storage) = (Vec::new(), storage.map(|length| vec![0xff; length]));
    let streamer = Streamer::new();
    assert_eq!(streamer.open_sink(&mut bytes, format, storage.as_deref_mut()), Ok(true));
    work(&streamer);
    let closed = streamer.close();
    drop(streamer);
    (bytes, closed)
}

/// `None` unless `bytes` are exactly one document.
fn decode(format: Format, mut bytes: &[u8]) -> Option<Json> {
    match format {
        Format::Json => serde_json::from_slice(bytes).ok(),
        _ => ciborium::from_reader(&mut bytes).ok().filter(|_| bytes.is_empty()),
    }
}

/// The records, with the table's strings in place of their indices.
fn resolve(format: Format, bytes: &[u8]) -> Vec<Json> {
    let document = decode(format, bytes).expect("not one document");
    assert_eq!(document.as_object().unwrap().len(), 2);
    let table = document["stringTable"].as_array().unwrap();
    let distinct: std::collections::HashSet<_> = table.iter().map(|text| text.as_str().unwrap()).collect();
    assert_eq!(distinct.len(), table.len(), "the table has duplicates");
    let mut records = document["contexts"].as_array().unwrap().clone();
    for record in &mut records {
        for pointer in ["/name", "/location/fileName", "/location/functionName"] {
            let index = record.pointer_mut(pointer).unwrap();
            *index = table[index.as_u64().unwrap() as usize].clone();
        }
    }
    records
}

fn records(format: Format, work: impl FnOnce(&Streamer)) -> Vec<Json> {
    let (bytes, closed) = stream(format, None, work);
    closed.unwrap();
    resolve(format, &bytes)
}

fn names(records: &[Json]) -> Vec<&str> {
    records.iter().map(|record| record["name"].as_str().unwrap()).collect()
}
