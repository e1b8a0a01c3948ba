//! What contexts cost while idle and while streaming, and what a model's fingerprint costs.

mod support;

use std::hint::black_box;

use llmdump::context::{Format, Info, Streamer};
use llmdump::model::Model;
use llmdump::{Error, Sink, context};
use support::{race, time};

const MILLION: usize = 1_000_000;

struct Discard;

impl Sink for Discard {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        Ok(black_box(bytes).len())
    }
}

fn main() {
    idle();
    streaming();
    fingerprint();
}

fn idle() {
    fn repeat(work: impl Fn()) -> impl FnMut() -> std::time::Duration {
        move || time(|| (0..MILLION / 10).for_each(|_| work()))
    }
    let root = Info::new(context!("model/layer7"), "bench");
    let [formatted, plain, info] = race(
        51,
        [
            &mut repeat(|| drop(black_box(format!("{}/{}", black_box("model/layer7"), black_box("attention"))))),
            &mut repeat(|| _ = black_box(&context!(root, black_box("attention")))),
            &mut repeat(|| _ = black_box(&Info::new(context!(root, black_box("attention")), "bench"))),
        ],
    );
    println!("while nothing records (target: next to nothing)");
    for (what, seconds) in [("a context", plain), ("an info, begun and ended", info)] {
        println!("  {what}: {:.1} ns, {:.2}x a `format!` of its path", seconds * 1e10 / 1e6, seconds / formatted);
    }
}

fn streaming() {
    let names: Vec<String> = (0..MILLION).map(|index| format!("op{index}")).collect();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("contexts");
    println!("a million contexts (target: memory grows only with the distinct strings)");
    for (format, distinct, to_file) in [
        (Format::Cbor, 100, false),
        (Format::Json, 100, false),
        (Format::Cbor, 100, true),
        (Format::Cbor, MILLION, false),
    ] {
        let mut sink = Discard;
        let streamer = Streamer::new();
        let before = proc_number("status", "VmRSS:");
        match to_file {
            true => streamer.open_file(file.to_str().unwrap(), format).unwrap(),
            false => streamer.open_sink(&mut sink, format, None).unwrap(),
        };
        let elapsed = time(|| {
            for (index, name) in names[..distinct].iter().cycle().take(MILLION).enumerate() {
                streamer.info(context!(name), "bench").set("index", index).unwrap();
            }
        });
        let grown = growth(before, proc_number("status", "VmRSS:"), 1);
        streamer.close().unwrap();
        let (to, each) = (if to_file { "a file" } else { "a sink" }, elapsed.as_nanos() / MILLION as u128);
        println!("  {format:?} to {to}, {distinct} names: {each} ns each, memory +{grown} KiB");
    }
}

fn fingerprint() {
    let folder = tempfile::tempdir().unwrap();
    let [small, large] = [4 << 20, 64 << 30].map(|size: u64| {
        let path = folder.path().join(format!("{size}.gguf"));
        std::fs::File::create(&path).unwrap().set_len(size).unwrap();
        move || time(|| drop(Model::open(&path).unwrap()))
    });
    let before = proc_number("io", "rchar:");
    large();
    let read = growth(before, proc_number("io", "rchar:"), 1024);
    let [small, large] = race(21, [&mut &small, &mut &large]);
    println!("the fingerprint of a sparse 64 GiB file (target: reads at most a few MiB)");
    println!("  {read} KiB read, {:.2} ms when cached, {:.2}x that of a 4 MiB file", large * 1e3, large / small);
}

/// A number from `/proc/self`, where there is one.
fn proc_number(file: &str, label: &str) -> Option<u64> {
    let text = std::fs::read_to_string(format!("/proc/self/{file}")).ok()?;
    text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
}

fn growth(before: Option<u64>, after: Option<u64>, unit: u64) -> String {
    before.zip(after).map_or("?".into(), |(before, after)| (after.saturating_sub(before) / unit).to_string())
}
