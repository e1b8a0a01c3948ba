//! Reading a cache by its changes agrees with rebuilding each dump, and costs only what changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use llmdump::store::recording::Reader;
use llmdump::{DType, Kind, Tensor, TokenAxis};
use llmdump_host::inspect::{find_non_finite, verify};
use llmdump_host::run::{CacheReader, Reading, Run, Window};
use tempfile::tempdir;
use xxhash_rust::xxh3::xxh3_64;

use crate::dumper;

/// More than twice the 64 after which the writer points at every position anew.
const STEPS: u64 = 140;
const LAYOUTS: [&str; 6] = ["growing", "preallocated", "transposed", "ring", "sliding", "left-padded"];

/// Each dump's window, and its rows by position.
type Truth = Vec<(Window, BTreeMap<u64, Vec<u8>>)>;

/// Some tokens repeat an earlier row, some steps take back the two before, and some overwrite an old position.
fn record(folder: &Path, layout: &str) -> Truth {
    let (dumper, mut rows, mut truth) = (dumper(folder, "recording"), vec![[1; 4], [2; 4], [3; 4]], Truth::new());
    for step in 0..STEPS {
        let random = xxh3_64(&step.to_le_bytes());
        let (new, old) = ((random as u32).to_le_bytes(), (random >> 40) as usize % rows.len());
        match (random >> 32) % 16 {
            0 => rows.push(rows[old]),
            1 if rows.len() > 4 => drop(rows.splice(rows.len() - 2.., [new])),
            2 => rows[old] = new,
            _ => rows.push(new),
        }
        let (count, room) = (rows.len(), STEPS as usize + 3);
        let zeros = vec![[0; 4]; room - count];
        let (cache, skip, positions) = match layout {
            "growing" => (rows.clone(), 0, 0..count),
            "preallocated" => ([&rows[..], &zeros].concat(), 0, 0..room),
            "transposed" => ([&rows[..], &zeros].concat(), 0, 0..count),
            "left-padded" => ([&zeros, &rows[..]].concat(), room - count, 0..count),
            "sliding" => (rows[count.saturating_sub(40)..].into(), 0, count.saturating_sub(40)..count),
            _ => (
                (0..count.min(40)).map(|slot| rows[slot + (count - 1 - slot) / 40 * 40]).collect(),
                0,
                0..count.min(40),
            ),
        };
        let (outer, length) = (if layout == "transposed" { 4 } else { 2 }, cache.len());
        let planes = (0..outer).map(|plane| cache.iter().flat_map(move |row| &row[plane * 4 / outer..][..4 / outer]));
        let bytes: Vec<u8> = planes.flatten().copied().collect();
        let axis = TokenAxis::new(2, positions.start as u64).padded(skip, length - skip - positions.len());
        dumper.set_step(step);
        dumper
            .dump(Kind::Cache, "k", Tensor::new(&bytes, &[1, outer, length, 4 / outer]).unwrap().with_tokens(axis))
            .unwrap();
        let positions = positions.start as u64..positions.end as u64;
        let by_position = positions.clone().zip(cache[skip..].iter().map(Vec::from)).collect();
        truth.push((Window { outer, length, skip, positions }, by_position));
    }
    dumper.close().unwrap();
    truth
}

#[test]
fn every_change_is_reported_and_little_else() {
    for layout in LAYOUTS {
        let folder = tempdir().unwrap();
        let (truth, run) = (record(folder.path(), layout), Run::open(folder.path(), None).unwrap());
        // Skipping dumps costs more, but loses nothing.
        for stride in [1, 3] {
            let (mut cache, mut before, mut extra) = (CacheReader::new(&run), &BTreeMap::new(), 0);
            for (dump, (window, rows)) in run.dumps().iter().zip(&truth).step_by(stride) {
                assert!(cache.open(dump, window.clone()).unwrap());
                for (position, row) in rows {
                    let is_reported = cache.changed().iter().any(|range| range.contains(position));
                    let has_changed = before.get(position) != Some(row);
                    assert!(is_reported || !has_changed, "{layout}, step {}, position {position}", dump.step);
                    // After a step back, the writer may take the empty part for one that has moved.
                    extra += u64::from(is_reported && !has_changed && row[..] != [0; 4]);
                    let read = cache.row(*position).unwrap();
                    assert_eq!([0, 1, 2, 3].map(|index| read.get(index).unwrap().to_f64() as u8), row[..]);
                }
                before = rows;
            }
            assert!(stride > 1 || extra < STEPS, "{layout}: {extra}");
        }
    }
}

#[test]
fn verify_finds_exactly_the_dumps_that_cannot_be_rebuilt() {
    let mut partly_lost = 0;
    for (layout, seed) in LAYOUTS.into_iter().zip(0u64..) {
        let folder = tempdir().unwrap();
        record(folder.path(), layout);
        let path = folder.path().join("recording.llmdump");
        let whole = fs::read(&path).unwrap();
        for flip in 0..6 {
            let mut bytes = whole.clone();
            bytes[200 + xxh3_64(&(seed * 100 + flip).to_le_bytes()) as usize % (whole.len() - 300)] ^= 4;
            fs::write(&path, &bytes).unwrap();
            let reader = Reader::new(&bytes, None).unwrap();
            let expected = reader.records().flatten().filter(|(offset, _)| reader.data(*offset).is_ok()).count();
            let run = Run::open(&path, None).unwrap();
            assert_eq!(verify(&run, None).unwrap().readable_count, expected, "{layout}, flip {flip}");
            partly_lost += usize::from(expected < STEPS as usize - 1);
        }
    }
    assert!(partly_lost > 10);
}

#[test]
fn a_nan_in_a_cache_of_blocks_is_found_at_its_step_and_counted_in_the_whole() {
    let folder = tempdir().unwrap();
    let (dumper, mut bytes) = (dumper(folder.path(), "recording"), Vec::new());
    for step in 0..10u8 {
        let scale: u16 = if step >= 7 { 0x7e00 } else { 0x3c00 };
        bytes.extend(scale.to_le_bytes().into_iter().chain([step; 32]));
        let cache = Tensor::from_bytes("ggml_q8_0".parse::<DType>().unwrap(), &bytes, &[bytes.len() / 34, 32]).unwrap();
        dumper.set_step(step.into());
        dumper.dump(Kind::Cache, "k", cache.with_tokens(TokenAxis::new(0, 0))).unwrap();
    }
    dumper.close().unwrap();
    let run = Run::open_with(folder.path(), Reading { screens: true, ..Reading::default() }).unwrap();
    let dumps = run.sequence(None).unwrap();
    for (from, expected) in [(0, ("7", 32, 256)), (8, ("8", 64, 288))] {
        let found = find_non_finite(&run, &dumps[from..]).unwrap().first_nan.unwrap();
        assert_eq!((found.place.path.split('/').nth(1).unwrap(), found.count, found.element_count), expected);
    }
}
