//! A toy model on a Cortex-M4. It gives llmdump its settings and a sink, and the debugger's host gets a recording.

#![no_std]
#![no_main]

use core::fmt;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use llmdump::settings::{Key, Source};
use llmdump::{Cause, Error, Kind, Sink, Tensor, dump, global};
use semihosting::fs::File;
use semihosting::io::Write;
use semihosting::{println, process};
use static_cell::{ConstStaticCell, StaticCell};

const LAYERS: u64 = 2;
const WIDTH: usize = 4;
const TOKENS: [i32; 4] = [1, 7, 3, 5];

/// Settings that a console or a debugger could change while the model runs.
struct Settings {
    level: AtomicU32,
}

static SETTINGS: Settings = Settings { level: AtomicU32::new(0) };

impl Source for Settings {
    fn serial(&self) -> u32 {
        // Nothing else changes.
        self.level.load(Relaxed)
    }

    fn get(&self, key: Key, value: &mut dyn fmt::Write) -> fmt::Result {
        match key {
            Key::Level => write!(value, "{}", self.level.load(Relaxed)),
            Key::Budget => value.write_str("1M"),
            Key::Kv => write!(value, "1x{WIDTH}"),
            _ => Ok(()),
        }
    }
}

/// A file on the debugger's host. A UART would do as well.
struct HostFile(File);

impl Sink for HostFile {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        self.0.write(bytes).map_err(|_| Error::new(Cause::Io, "the debugger refused a write"))
    }
}

/// Without a logger, nobody hears why a setting was ignored or a dump was lost.
struct Console;

impl log::Log for Console {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        println!("{}: {}", record.level(), record.args());
    }

    fn flush(&self) {}
}

fn set_up_dumps() {
    static SINK: StaticCell<HostFile> = StaticCell::new();
    static CACHE_MEMORY: ConstStaticCell<[u8; 1024]> = ConstStaticCell::new([0; 1024]);

    log::set_logger(&Console).expect("there is no other logger");
    log::set_max_level(log::LevelFilter::Info);
    let file = File::create(c"recording.llmdump").expect("the host's folder is writable");
    global().set_source(&SETTINGS);
    global().set_sink(SINK.init(HostFile(file)), CACHE_MEMORY.take());
}

fn run_step(step: usize, caches: &mut [[[u8; WIDTH]; TOKENS.len()]]) {
    global().set_step(step as u64);
    dump!(Kind::Inputs, "input_tokens", &TOKENS[step..=step]);
    let mut hidden: [f32; WIDTH] = core::array::from_fn(|index| (TOKENS[step] + index as i32) as f32);
    for (layer, cache) in (0..LAYERS).zip(caches) {
        global().set_chunk(layer);
        cache[step] = hidden.map(|value| value as u8);
        hidden = hidden.map(|value| value * 0.5);
        dump!(Kind::ChunkOutput, "output", Tensor::new(&hidden, &[1, WIDTH]));
        dump!(Kind::Cache, "keys", llmdump::Value::bytes(cache.as_flattened()));
    }
}

#[cortex_m_rt::entry]
fn main() -> ! {
    set_up_dumps();
    let mut caches = [[[0; WIDTH]; TOKENS.len()]; LAYERS as usize];
    for (step, level) in [0, 1, 2, 2].into_iter().enumerate() {
        SETTINGS.level.store(level, Relaxed);
        run_step(step, &mut caches);
    }
    let closed = global().close();
    let status = global().status();
    println!("{} dumps, {} lost", status.dumps, status.drops.total());
    process::exit(i32::from(closed.is_err() || status.drops.total() > 0))
}
