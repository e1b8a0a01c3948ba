//! Recordings that were cut, flipped, forged, or written through a failing sink.

use llmdump::settings::Key;
use llmdump::store::recording::{OpenError, Reader};
use llmdump::{Cause, Dumper, Error, Kind, Value};
use proptest::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::support::*;

/// Plain dumps between the steps of a cache that shifts left, as `(path, bytes)`.
fn script(dumper: &Dumper, mut after_each: impl FnMut(String, &[u8], bool)) {
    dumper.pin(Key::Kv, "1x8").unwrap();
    let history = noise(1, 80);
    for step in 0..6 {
        dumper.set_step(step as u64);
        let (plain, cache) = (noise(step as u64 + 2, 10), &history[step * 8..][..24]);
        after_each(format!("inference/{step}/x"), &plain, dumper.dump(Kind::Inputs, "x", Value::bytes(&plain)).is_ok());
        let path = format!("inference/{step}/chunk_0/cache_outputs/k");
        after_each(path, cache, dumper.dump(Kind::Cache, "k", Value::bytes(cache)).is_ok());
    }
}

/// The recording, and where each dump ends in it.
fn sample() -> (Vec<u8>, Vec<usize>) {
    let ((dumper, bytes), mut ends) = (on_sink(1000, Ok), Vec::new());
    script(&dumper, |_, _, _| ends.push(bytes.lock().unwrap().len()));
    dumper.close().unwrap();
    let file = bytes.lock().unwrap().clone();
    (file, ends)
}

#[test]
fn a_file_cut_at_any_byte_yields_every_complete_record() {
    let (file, ends) = sample();
    let whole = Run::of_recording(&file, None);
    assert_eq!((whole.dumps.len(), whole.ended), (12, true));
    for length in 0..file.len() {
        let run = Run::of_recording(&file[..length], None);
        assert_eq!(run.dumps, whole.dumps[..ends.partition_point(|&end| end <= length)], "{length}");
        assert!(!run.ended && run.damage.iter().all(|damage| damage.torn));
        assert!(length < ends[0] || length > ends[11] || run.damage.is_empty() == ends.contains(&length), "{length}");
    }
}

#[test]
fn a_flipped_bit_is_detected_never_returned_and_costs_only_what_depends_on_it() {
    let (file, ends) = sample();
    let whole = Run::of_recording(&file, None);
    for at in 0..file.len() {
        let mut flipped = file.clone();
        flipped[at] ^= 1 << (at % 8);
        let run = Run::of_recording(&flipped, None);
        assert!(!run.damage.is_empty() || run.dumps.iter().any(|dump| dump.data.is_err()), "byte {at} went unnoticed");
        assert!(
            run.dumps.iter().all(|dump| dump.data == Err(Cause::Damaged) || whole.dumps.contains(dump)),
            "byte {at}"
        );
        let hit = ends.partition_point(|&end| end <= at);
        for lost in (0..12).filter(|&index| !run.dumps.contains(&whole.dumps[index])) {
            // Odd dumps are the cache, in which a position lives for three steps.
            assert!(
                lost == hit || hit % 2 == 1 && [hit + 2, hit + 4].contains(&lost),
                "byte {at} in dump {hit} cost dump {lost}"
            );
        }
    }
}

#[test]
fn a_sink_that_fails_at_any_byte_loses_only_the_dump_that_reported_it() {
    for fail_at in 0..sample().1[11] {
        let (mut taken, mut has_failed) = (0, false);
        let (dumper, bytes) = on_sink(1000, move |length| {
            if taken == fail_at && !std::mem::replace(&mut has_failed, true) {
                return Err(Error::new(Cause::Io, "injected"));
            }
            let count = if has_failed { length } else { length.min(fail_at - taken) };
            taken += count;
            Ok(count)
        });
        let (mut acknowledged, mut failed) = (Vec::new(), 0);
        script(&dumper, |path, data, stored| match stored {
            true => {
                acknowledged.push(Dump { path, sequence: 0, data: Ok(Some(data.into())), hash: None, replaces: false })
            }
            false => failed += 1,
        });
        dumper.close().unwrap();
        let run = Run::of_recording(&bytes.lock().unwrap(), None);
        assert!(acknowledged.iter().all(|dump| run.dumps.contains(dump)), "failing at {fail_at}");
        assert!((1..=2).contains(&failed) && run.drops() == [(Cause::Io, failed)] && run.ended, "failing at {fail_at}");
    }
}

/// A record built from `docs/recording.md` alone.
fn append_record(file: &mut Vec<u8>, record_type: u8, head: &[u8], data: &[u8]) {
    let frame =
        [&b"\xd7LD"[..], &[record_type], &(head.len() as u32).to_le_bytes(), &(data.len() as u64).to_le_bytes()]
            .concat();
    let check = xxh3_64(&[&frame[..], &(file.len() as u64).to_le_bytes()].concat()) as u32;
    file.extend(
        [&frame[..], &check.to_le_bytes(), head, &xxh3_64(head).to_le_bytes(), data, &xxh3_64(data).to_le_bytes()]
            .concat(),
    );
}

#[test]
fn unknown_record_types_and_later_fields_are_skipped() {
    let (mut file, _) = sample();
    append_record(&mut file, 200, b"from the future", b"data");
    append_record(&mut file, 3, b"\x01k\x01v and more", b"");
    let run = Run::of_recording(&file, None);
    assert_eq!((run.dumps.len(), run.facts, run.damage), (12, vec![("k".into(), "v".into())], vec![]));
}

#[test]
fn a_newer_version_is_refused_by_name_and_other_files_too() {
    let newer = [&b"\x89LLMDUMP"[..], &7u32.to_le_bytes(), &(!7u32).to_le_bytes()].concat();
    assert!(Reader::new(&newer, None).err().unwrap().to_string().contains("version 7"));
    assert_eq!(Reader::new(&noise(1, 100), None).err(), Some(OpenError::NotARecording));
}

#[test]
fn a_recording_that_is_itself_dumped_is_not_mistaken_for_records() {
    let (dumper, bytes) = on_sink(0, Ok);
    dumper.dump(Kind::Inputs, "before", 1).unwrap();
    let frame_at = bytes.lock().unwrap().len();
    dumper.dump(Kind::Inputs, "inner", Value::bytes(&sample().0)).unwrap();
    dumper.dump(Kind::Inputs, "after", 1).unwrap();
    let mut file = bytes.lock().unwrap().clone();
    file[frame_at] = 0;
    assert_eq!(Run::of_recording(&file, None).paths(), ["inference/0/before", "inference/0/after"]);
}

#[test]
fn a_cache_that_claims_to_be_huge_is_refused() {
    let (mut file, _) = sample();
    // Raw cache bytes of shape [1] whose changes claim 2^40 × 1 × 1, all new.
    append_record(&mut file, 2, b"\x03\x03\x00\x0d\0\0\0\0\x01k\x01\x01\x02\x80\x80\x80\x80\x80\x20\x01\x01\x04", b"x");
    assert_eq!(Run::of_recording(&file, None).damage.len(), 1);
    append_record(&mut file, 2, b"\x03\x03\x00\x0d\0\0\0\0\x01k\x01\x01\x02\x01\x01\x01\x04", b"x");
    assert_eq!(Run::of_recording(&file, None).dumps[12].bytes(), b"x", "the same record at its true size");
}

proptest! {
    #![proptest_config(seeded(1500))]

    /// Heads are changed and their checksums made right again, as only a forger would.
    #[test]
    fn a_forged_head_costs_at_most_its_own_record(which in 0..11usize, edits in prop::collection::vec((0..64usize, any::<u8>()), 1..4)) {
        let (mut file, ends) = sample();
        let record = &file[ends[which]..ends[which + 1]];
        let head_length = u32::from_le_bytes(record[4..8].try_into().unwrap()) as usize;
        let (mut head, data) = (record[20..][..head_length].to_vec(), record[28 + head_length..record.len() - 8].to_vec());
        edits.into_iter().for_each(|(at, byte)| head[at % head_length] = byte);
        let whole = Run::of_recording(&file, None);
        append_record(&mut file, 2, &head, &data);
        prop_assert_eq!(&Run::of_recording(&file, None).dumps[..12], &whole.dumps[..]);
    }
}

#[test]
fn a_flipped_bit_in_a_tails_header_is_noticed() {
    let fixture = Fixture::new("recording");
    (0..10).for_each(|_| fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap());
    let (file, tail) = (fixture.read("recording.llmdump"), fixture.read("recording.llmdump.tail"));
    let silent: Vec<_> = (0..28)
        .filter(|&at| {
            let mut flipped = tail.clone();
            flipped[at] ^= 1;
            let run = Run::of_recording(&file, Some(&flipped));
            run.dumps.len() < 10 && run.damage.is_empty()
        })
        .collect();
    assert_eq!(silent, [0usize; 0]);
}

fn number(out: &mut Vec<u8>, mut n: u64) {
    while n >= 0x80 {
        out.push(n as u8 | 0x80);
        n >>= 7;
    }
    out.push(n as u8);
}

#[test]
fn a_chain_longer_than_any_writer_makes_is_refused() {
    const POSITIONS: u64 = 16;
    let mut file = [&b"\x89LLMDUMP"[..], &1u32.to_le_bytes(), &(!1u32).to_le_bytes()].concat();
    let mut last = 0;
    for link in 0..=65 {
        let (at, mut head) = (file.len() as u64, b"\x03\x03\x00\x0d\0\0\0\0\x01k\x01".to_vec());
        [POSITIONS, 2, 1, POSITIONS, 1].into_iter().for_each(|n| number(&mut head, n));
        let spans = match link {
            0 => vec![POSITIONS << 2],
            _ => vec![POSITIONS << 2 | 1, at - last, 0],
        };
        spans.into_iter().for_each(|n| number(&mut head, n));
        append_record(&mut file, 2, &head, &vec![0; if link == 0 { POSITIONS as usize } else { 0 }]);
        last = at;
    }
    let readable: Vec<bool> = Run::of_recording(&file, None).dumps.iter().map(|dump| dump.data.is_ok()).collect();
    assert_eq!(readable, [vec![true; 65], vec![false]].concat());
}
