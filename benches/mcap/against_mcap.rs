//! A recording against the `mcap` crate, writing the same bytes without compression.
//!
//! mcap keeps records in a private buffer, so unlike a recording it loses them in a crash.

#[path = "../support/mod.rs"]
mod support;

use std::fs::File;
use std::io::BufWriter;
use std::time::Duration;

use llmdump::settings::Key;
use llmdump::{Dumper, Kind, Value};
use support::{race, time};

const BYTES_A_ROUND: usize = 64 << 20;
const CHUNKS: usize = 32;

fn recording(data: &[u8]) -> Duration {
    let (folder, dumper) = (tempfile::tempdir().unwrap(), Dumper::new());
    for (key, value) in [(Key::Level, "1"), (Key::Format, "recording"), (Key::Dir, folder.path().to_str().unwrap())] {
        dumper.pin(key, value).unwrap();
    }
    time(|| {
        for step in 0..BYTES_A_ROUND / data.len() / CHUNKS {
            dumper.set_step(step as u64);
            for chunk in 0..CHUNKS {
                dumper.set_chunk(chunk as u64);
                dumper.dump(Kind::ChunkOutput, "output", Value::bytes(data)).unwrap();
            }
        }
        dumper.close().unwrap();
    })
}

fn mcap(data: &[u8], checksums: bool) -> Duration {
    let folder = tempfile::tempdir().unwrap();
    time(|| {
        let file = BufWriter::with_capacity(256 << 10, File::create(folder.path().join("run.mcap")).unwrap());
        let options = mcap::WriteOptions::new().calculate_chunk_crcs(checksums).calculate_data_section_crc(checksums);
        let mut writer = options.create(file).unwrap();
        let channels: Vec<u16> = (0..CHUNKS)
            .map(|chunk| writer.add_channel(0, &format!("chunk_{chunk}/output"), "", &Default::default()).unwrap())
            .collect();
        for step in 0..BYTES_A_ROUND / data.len() / CHUNKS {
            for &channel_id in &channels {
                let header = mcap::records::MessageHeader {
                    channel_id,
                    sequence: step as u32,
                    log_time: step as u64,
                    publish_time: 0,
                };
                writer.write_to_known_channel(&header, data).unwrap();
            }
        }
        writer.finish().unwrap();
    })
}

fn main() {
    for size in [256, 4096] {
        let data: Vec<u8> = (0..size).map(|index| index as u8).collect();
        let times = race(9, [&mut || recording(&data), &mut || mcap(&data, true), &mut || mcap(&data, false)]);
        let [ours, checked, unchecked] = times.map(|seconds| seconds * 1e9 * size as f64 / BYTES_A_ROUND as f64);
        println!(
            "{size:>4} B: recording {ours:.0} ns; mcap takes {:.2}x that with its checksums, {:.2}x without",
            checked / ours,
            unchecked / ours
        );
    }
}
