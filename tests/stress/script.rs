//! The dumps that the tests make, each known by its number, and what each call returned.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;

use llmdump::settings::Key;
use llmdump::{Dumper, Kind, Position, Site, Value};

use crate::support::noise;

/// The kind, the name and the folder within its step of each dump of a step.
const STEP: [(Kind, &str, &str); 8] = [
    (Kind::Inputs, "tokens", ""),
    (Kind::ChunkOutput, "output", "chunk_0/"),
    (Kind::Cache, "k", "chunk_0/cache_outputs/"),
    (Kind::ChunkOutput, "in/a/subfolder", "chunk_0/"),
    (Kind::Inputs, BAD_NAME, ""),
    (Kind::Response, "logits", "response/"),
    (Kind::Inputs, "tokens", ""), // In a tree it replaces the first.
    (Kind::Inputs, "extra", ""),
];
const BAD_NAME: &str = "../bad";
pub const PER_STEP: usize = STEP.len();

/// What `dumpkv` must be for the script's cache, which shifts left by a row at each step.
pub const KV: &str = "1x32";

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| noise(1, 140_000));

/// One dump of the script.
#[derive(Clone, Copy, Debug)]
pub struct Nth(pub usize);

impl Nth {
    pub fn step(self) -> usize {
        self.0 / PER_STEP
    }

    pub fn kind(self) -> Kind {
        STEP[self.0 % PER_STEP].0
    }

    pub fn name(self) -> &'static str {
        STEP[self.0 % PER_STEP].1
    }

    pub fn is_bad(self) -> bool {
        self.name() == BAD_NAME
    }

    /// Mostly small, with a few that are too large for a recording's tail.
    pub fn bytes(self) -> &'static [u8] {
        let length = match (self.name(), self.step()) {
            ("k", step) => return &NOISE[step % 2000 * 32..][..16 * 32],
            ("logits", step) if step % 128 == 1 => 70_000,
            ("logits", step) if step % 16 == 2 => 20_000,
            ("output", step) => [300, 1500, 40][step % 3],
            _ => 24,
        };
        &NOISE[self.0 % 65_521 * 7919 % 65_521..][..length]
    }

    /// The dumps that belong at `path`, which is as in a tree but has no extension.
    pub fn at(path: &str) -> impl Iterator<Item = Self> {
        let (step, rest) = path.strip_prefix("inference/").and_then(|rest| rest.split_once('/')).expect(path);
        let first = step.parse::<usize>().expect(path) * PER_STEP;
        let slots = STEP.iter().enumerate().filter(move |(_, slot)| rest.strip_prefix(slot.2) == Some(slot.1));
        slots.map(move |(slot, _)| Self(first + slot))
    }
}

/// A dumper at level 2 that finds the changes of the script's cache.
pub fn dumper_in(folder: &str, format: &str) -> Dumper {
    let dumper = Dumper::new();
    for (key, value) in [(Key::Level, "2"), (Key::Kv, KV), (Key::Dir, folder), (Key::Format, format)] {
        dumper.pin(key, value).unwrap();
    }
    dumper
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    NotCalled,
    InFlight,
    Acknowledged,
    Refused,
}

/// What became of each call. Forked children share it, and it outlives them.
pub struct Ledger(&'static [AtomicU8]);

impl Ledger {
    pub fn new(dumps: usize) -> Self {
        LazyLock::force(&NOISE);
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
        // SAFETY: a new mapping replaces nothing, and its zeroed bytes stay until the drop.
        Self(unsafe {
            let start = libc::mmap(std::ptr::null_mut(), dumps, access, flags | libc::MAP_POPULATE, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            std::slice::from_raw_parts(start.cast(), dumps)
        })
    }

    pub fn all(&self) -> impl Iterator<Item = Nth> + use<> {
        (0..self.0.len()).map(Nth)
    }

    pub fn get(&self, number: usize) -> Option<Nth> {
        (number < self.0.len()).then_some(Nth(number))
    }

    pub fn outcome(&self, dump: Nth) -> Outcome {
        [Outcome::NotCalled, Outcome::InFlight, Outcome::Acknowledged, Outcome::Refused]
            [usize::from(self.0[dump.0].load(SeqCst))]
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.all().filter(|&dump| self.outcome(dump) == outcome).count() as u64
    }

    /// Makes a dump at its own step, whichever step the dumper is at. `false` if it is refused.
    pub fn dump(&self, dumper: &Dumper, dump: Nth) -> bool {
        let position = Position { step: dump.step() as u64, ..Position::default() };
        if dump.0.is_multiple_of(PER_STEP) {
            dumper.set_step(position.step);
        }
        self.0[dump.0].store(Outcome::InFlight as u8, SeqCst);
        let result = dumper.dump(Site::from(dump.kind()).at(position), dump.name(), Value::bytes(dump.bytes()));
        self.0[dump.0].store(if result.is_ok() { Outcome::Acknowledged } else { Outcome::Refused } as u8, SeqCst);
        result.is_ok()
    }

    /// Makes each of `dumps` in turn.
    pub fn play(&self, dumper: &Dumper, dumps: std::ops::Range<usize>) {
        dumps.for_each(|dump| _ = self.dump(dumper, Nth(dump)));
    }

    /// Fails unless exactly the bad names have been refused.
    pub fn assert_only_bad_names_failed(&self) {
        let unexpected = |dump: Nth| if dump.is_bad() { Outcome::Acknowledged } else { Outcome::Refused };
        assert_eq!(self.all().find(|&dump| self.outcome(dump) == unexpected(dump)).map(|dump| dump.0), None);
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no method hands out a borrow of it.
        unsafe { libc::munmap(self.0.as_ptr().cast_mut().cast(), self.0.len()) };
    }
}
