//! A recording stores only what changed in a cache, and gives it back exactly.

use llmdump::settings::Key;
use llmdump::store::Record;
use llmdump::store::recording::Reader;
use llmdump::{DType, Dumper, Kind, Tensor, TokenAxis, Value};
use proptest::prelude::*;

use crate::support::*;

#[path = "../../benches/support/cache_patterns.rs"]
mod patterns;

#[test]
fn each_pattern_comes_back_exactly_in_a_hundredth_of_the_bytes() {
    for pattern in patterns::ALL {
        let (fixture, mut cache) = (Fixture::new("recording"), patterns::Cache::new(pattern, 2, 96));
        let (mut whole, mut kept) = (0, Vec::new());
        for step in 0..patterns::STEPS {
            cache.advance();
            fixture.dumper.dump(Kind::Cache, "k", cache.tensor()).unwrap();
            whole += cache.tensor().byte_len();
            kept.push((step % 51 == 0).then(|| cache.tensor().dense_bytes().unwrap().to_vec()));
        }
        fixture.dumper.close().unwrap();
        let file = fixture.read("recording.llmdump");
        assert!(file.len() * 100 <= whole, "{pattern:?}: {} of {whole}", file.len());
        let reader = Reader::new(&file, None).unwrap();
        let dumps = reader.records().map(Result::unwrap).filter(|(_, record)| matches!(record, Record::Dump(_)));
        let same = |((offset, _), kept): ((u64, Record), Option<Vec<u8>>)| {
            kept.is_none_or(|kept| reader.data(offset).unwrap().unwrap() == kept)
        };
        assert_eq!(dumps.zip(kept).map(same).collect::<Vec<_>>(), [true; patterns::STEPS], "{pattern:?}");
    }
}

#[derive(Clone, Debug)]
enum Edit {
    Write(usize, u64),
    FlipBit(usize),
    Rotate(usize),
    Resize(usize),
    Duplicate(usize, usize),
    Reverse,
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        (0..40usize, 0..6u64).prop_map(|(position, seed)| Edit::Write(position, seed)),
        (0..100_000usize).prop_map(Edit::FlipBit),
        (0..40usize).prop_map(Edit::Rotate),
        (1..40usize).prop_map(Edit::Resize),
        (0..40usize, 0..40usize).prop_map(|(from, to)| Edit::Duplicate(from, to)),
        Just(Edit::Reverse),
    ]
}

proptest! {
    #![proptest_config(seeded(40))]

    /// Three caches share the memory, and the history is long enough to pass a direct dump.
    #[test]
    fn any_history_comes_back_exactly(
        outer in 1..4usize,
        row in prop_oneof![Just(1usize), Just(2), Just(6), Just(4000)],
        strided: bool,
        memory in prop_oneof![Just(0usize), Just(1500), Just(10_000)],
        edits in prop::collection::vec((0..3usize, edit()), 1..240),
    ) {
        let (dumper, bytes) = on_sink(memory, Ok);
        let mut caches = vec![vec![vec![0u8; outer * row]; 8]; 3];
        let mut expected = Vec::new();
        for (which, edit) in edits.into_iter().take(if row > 100 { 12 } else { usize::MAX }) {
            let cache = &mut caches[which];
            let length = cache.len();
            match edit {
                Edit::Write(position, seed) => cache[position % length] = noise(seed, outer * row),
                Edit::FlipBit(bit) => cache[bit % length][bit / 8 % (outer * row)] ^= 1 << (bit % 8),
                Edit::Rotate(by) => cache.rotate_left(by % length),
                Edit::Resize(length) => cache.resize(length, vec![0; outer * row]),
                Edit::Duplicate(from, to) => cache[to % length] = cache[from % length].clone(),
                Edit::Reverse => cache.reverse(),
            }
            let (shape, by_position) = ([outer, cache.len(), row], cache.concat());
            let dense: Vec<u8> = (0..outer).flat_map(|plane| cache.iter().flat_map(move |all| &all[plane * row..][..row])).copied().collect();
            let tensor = match strided {
                true => Tensor::strided(DType::U8, &by_position, &shape, &[row as isize, (outer * row) as isize, 1]),
                false => Tensor::new(&dense, &shape),
            };
            dumper.set_chunk(which as u64);
            dumper.dump(Kind::Cache, "k", tensor.unwrap().with_tokens(TokenAxis::new(1, 0))).unwrap();
            expected.push(dense);
        }
        let run = Run::of_recording(&bytes.lock().unwrap(), None);
        prop_assert!(run.dumps.iter().map(Dump::bytes).eq(expected.iter().map(Vec::as_slice)));
    }
}

fn dump_raw(dumper: &Dumper, cache: &[u8]) {
    dumper.dump(Kind::Cache, "k", Value::bytes(cache)).unwrap();
}

#[test]
fn dumpkv_gives_raw_bytes_their_layout_and_a_stray_write_is_kept() {
    let (fixture, mut cache) = (Fixture::new("recording").with(Key::Kv, "4x256"), noise(1, 4 * 100 * 256));
    dump_raw(&fixture.dumper, &cache);
    let before = fixture.dumper.status().bytes;
    cache[70_000] ^= 1;
    dump_raw(&fixture.dumper, &cache);
    assert!((1024..1200).contains(&(fixture.dumper.status().bytes - before)), "one position of 4 rows");
    assert_eq!(fixture.run().dumps[1].bytes(), cache);
}

#[test]
fn the_empty_part_of_a_new_cache_costs_one_position() {
    let fixture = Fixture::new("recording").with(Key::Kv, "2x256");
    fixture.dumper.dump(Kind::Inputs, "opens", 1).unwrap();
    let (before, cache) = (fixture.dumper.status().bytes, [noise(1, 3 * 256), vec![0; 4093 * 256]].concat().repeat(2));
    dump_raw(&fixture.dumper, &cache);
    assert!((4 * 512..5 * 512).contains(&(fixture.dumper.status().bytes - before)));
    assert!(fixture.run().dumps[1].bytes() == cache);
}

#[test]
fn a_cache_that_does_not_fit_dumpkv_is_stored_whole_with_one_warning() {
    let (fixture, cache) = (Fixture::new("recording").with(Key::Kv, "4x256"), noise(1, 5000));
    (0..3).for_each(|_| dump_raw(&fixture.dumper, &cache));
    let warnings = take_warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("dumpkv")), "{warnings:?}");
    assert_eq!(fixture.run().dumps.iter().map(Dump::bytes).collect::<Vec<_>>(), [&cache; 3]);
}

#[test]
fn every_step_of_a_long_run_is_within_the_longest_chain() {
    let fixture = Fixture::new("recording").with(Key::Kv, "1x64");
    let cache = |step| [noise(1000, 64), noise(step, 64)].concat();
    (0..200).for_each(|step| dump_raw(&fixture.dumper, &cache(step)));
    assert!(fixture.run().dumps.iter().map(Dump::bytes).eq((0..200).map(cache)));
}

#[test]
fn a_late_step_needs_neither_the_early_records_nor_a_long_chain() {
    let (dumper, bytes) = on_sink(10_000, Ok);
    dumper.pin(Key::Kv, "1x64").unwrap();
    // Position 0 never changes, and position 1 always does.
    let cache = |step| [noise(1000, 64), noise(step, 64)].concat();
    let mut ends = Vec::new();
    for step in 0..200 {
        dump_raw(&dumper, &cache(step));
        ends.push(bytes.lock().unwrap().len());
    }
    let mut file = bytes.lock().unwrap().clone();
    file[ends[0]..ends[190]].fill(0);
    assert_eq!(Run::of_recording(&file, None).dumps.last().unwrap().bytes(), cache(199));
}
