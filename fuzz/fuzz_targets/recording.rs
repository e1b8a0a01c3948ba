//! Recordings and their tails. The first byte chooses between bytes to read, and calls for the writer.

#![no_main]

use libfuzzer_sys::fuzz_target;
use llmdump::store::recording::{FILE_NAME as RECORDING, Reader, TAIL_NAME as TAIL};
use llmdump_fuzz::folder::Folder;
use llmdump_fuzz::script::{self, Script, noise};
use llmdump_fuzz::{reading, seed};
use xxhash_rust::xxh3::xxh3_64;

const AS_CALLS: u8 = b'c';
const BEFORE_ANOTHER_RUN: u8 = b'n';

// As in docs/recording.md.
const HEADER_BYTES: usize = 16;
const FRAME_BYTES: usize = 20;
const TAIL_HEADER_BYTES: usize = 32;

/// Three `u16`s, then what to XOR a tail's header with.
const CONTROL_BYTES: usize = 6 + TAIL_HEADER_BYTES;

fuzz_target!(init: seed(seeds), |input: &[u8]| match input {
    [] => {}
    [AS_CALLS, calls @ ..] => script::check_round_trip(calls, "recording"),
    [mode, rest @ ..] => {
        if let Some((control, file)) = rest.split_first_chunk() {
            read(*mode, control, file.to_vec());
        }
    }
});

fn seeds() -> Vec<Vec<u8>> {
    let of_calls = |number: u64| {
        let (calls, folder) = (noise(number, 10 + number as usize / 2), Folder::default());
        Script::play(&calls, &folder, "recording").close();
        let mut control = [0; CONTROL_BYTES];
        control[0] = if number.is_multiple_of(2) { 0 } else { 2 };
        let mode = if number == 0 { BEFORE_ANOTHER_RUN } else { 0 };
        [[&[mode], &control[..], &folder.read(RECORDING)].concat(), [&[AS_CALLS], &calls[..]].concat()]
    };
    (0..60).flat_map(of_calls).collect()
}

fn read(mode: u8, control: &[u8; CONTROL_BYTES], mut file: Vec<u8>) {
    let [first_in_tail, overlap, flip] =
        [0, 2, 4].map(|at| usize::from(u16::from_le_bytes([control[at], control[at + 1]])));
    let records = mend_checksums(&mut file);
    if let Some(byte) = flip.checked_sub(1).and_then(|bit| file.get_mut(bit / 8)) {
        *byte ^= 1 << (flip % 8);
    }
    let tail = records.get(first_in_tail).filter(|_| first_in_tail > 0).map(|&offset| {
        let mut tail = tail_from(&file, offset);
        tail.iter_mut().zip(&control[6..]).for_each(|(byte, flips)| *byte ^= flips);
        // A drain may be under way, or a copy of the file may have been cut short.
        file.truncate(offset.saturating_add_signed((overlap as i16).into()));
        tail
    });

    let Ok(reader) = Reader::new(&file, tail.as_deref()) else { return };
    check_records(&reader, file.len() + tail.as_ref().map_or(0, Vec::len));
    let folder = Folder::default();
    let path = folder.write(RECORDING, &file);
    tail.inspect(|tail| drop(folder.write(TAIL, tail)));
    if let Ok(run) = reading::open(&path) {
        reading::check(&run);
    }
    if mode == BEFORE_ANOTHER_RUN {
        folder.check_next_run_keeps_everything("recording");
    }
}

/// Makes the checks of all that looks like a record right, so that changes get past them. Returns the offsets.
fn mend_checksums(file: &mut [u8]) -> Vec<usize> {
    let (mut records, mut offset) = (Vec::new(), HEADER_BYTES);
    while let Some(skip) = file.get(offset..).and_then(|rest| memchr::memmem::find(rest, b"\xd7LD")) {
        offset += skip;
        let Some(frame) = file[offset..].first_chunk_mut::<FRAME_BYTES>() else { break };
        let check = xxh3_64(&[&frame[..16], &(offset as u64).to_le_bytes()].concat()) as u32;
        frame[16..].copy_from_slice(&check.to_le_bytes());
        let head_length = u32::from_le_bytes(*frame[4..].first_chunk().unwrap()).into();
        let data_length = u64::from_le_bytes(*frame[8..].first_chunk().unwrap());
        records.push(offset);
        offset += FRAME_BYTES;
        for length in [head_length, data_length] {
            let Some(section) = file[offset..].get_mut(..(length as usize).saturating_add(8)) else { return records };
            offset += section.len();
            let (bytes, checksum) = section.split_last_chunk_mut().unwrap();
            *checksum = xxh3_64(bytes).to_le_bytes();
        }
    }
    records
}

/// A sound tail with the records of `file` from `offset` on.
fn tail_from(file: &[u8], offset: usize) -> Vec<u8> {
    let id = file.get(HEADER_BYTES + FRAME_BYTES..).and_then(|head| head.get(1..=usize::from(*head.first()?)));
    let length = (file.len() - offset) as u32;
    let words = [xxh3_64(id.unwrap_or_default()), offset as u64, (length | length.count_ones() << 31).into()];
    [b"\x89LLMTAIL", words.map(u64::to_le_bytes).as_flattened(), &file[offset..]].concat()
}

/// Records and damage come in order and do not overlap, and a record is found again at its offset.
fn check_records(reader: &Reader<'_>, bytes: usize) {
    let mut next = 0;
    for (count, found) in reader.records().enumerate() {
        let (offset, length) = match found {
            Ok((offset, _)) => reader.record(offset).map(|_| (offset, FRAME_BYTES as u64)).unwrap(),
            Err(damage) => (damage.offset, damage.length),
        };
        assert!(offset >= next && count <= bytes, "{found:?} after {next}");
        next = offset + length;
    }
}
