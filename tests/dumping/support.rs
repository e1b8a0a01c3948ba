use std::cell::RefCell;
use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};

use llmdump::settings::Key;
use llmdump::store::Record;
use llmdump::store::recording::{Damage, FILE_NAME, Reader, TAIL_NAME};
use llmdump::{Cause, Drops, Dumper, Error, Sink};
use serde_json::Value as Json;
use tempfile::TempDir;

pub const FORMATS: [&str; 2] = ["tree", "recording"];

/// A dumper at level 2, with a folder of its own.
pub struct Fixture {
    pub dumper: Dumper,
    pub folder: PathBuf,
    pub outer: TempDir,
}

impl Fixture {
    pub fn new(format: &str) -> Self {
        let outer = tempfile::tempdir().unwrap();
        let folder = outer.path().join("dump");
        Self { dumper: dumper_in(&folder, format), folder, outer }
    }

    pub fn with(self, key: Key, value: &str) -> Self {
        self.dumper.pin(key, value).unwrap();
        self
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        std::fs::read(self.folder.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn run(&self) -> Run {
        Run::open(&self.folder)
    }
}

pub fn dumper_in(folder: &Path, format: &str) -> Dumper {
    take_log();
    let dumper = Dumper::new();
    for (key, value) in [(Key::Level, "2"), (Key::Dir, folder.to_str().unwrap()), (Key::Format, format)] {
        dumper.pin(key, value).unwrap();
    }
    dumper
}

/// Every file under `folder`, sorted.
pub fn files(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            found.extend(files(&entry.path()).iter().map(|inner| format!("{name}/{inner}")));
        } else {
            found.push(name);
        }
    }
    found.sort();
    found
}

pub fn size_of_files(folder: &Path) -> u64 {
    files(folder).iter().map(|file| folder.join(file).metadata().unwrap().len()).sum()
}

pub fn index(folder: &Path) -> Vec<Json> {
    let text = std::fs::read_to_string(folder.join("meta/index.jsonl")).unwrap();
    text.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[derive(Debug, PartialEq)]
pub struct Dump {
    /// As in a tree, without the extension.
    pub path: String,
    pub sequence: u32,
    /// A file of a tree, or the elements in a recording.
    pub data: Result<Option<Vec<u8>>, Cause>,
    /// From its summary.
    pub hash: Option<u64>,
    /// In a tree, whether its file took the place of another.
    pub replaces: bool,
}

impl Dump {
    pub fn bytes(&self) -> &[u8] {
        self.data.as_ref().unwrap().as_ref().unwrap()
    }
}

/// A run in either format.
#[derive(Debug, Default)]
pub struct Run {
    pub dumps: Vec<Dump>,
    pub facts: Vec<(String, String)>,
    pub drops: Drops,
    pub ended: bool,
    pub damage: Vec<Damage>,
}

impl Run {
    pub fn open(folder: &Path) -> Self {
        let tail = std::fs::read(folder.join(TAIL_NAME)).ok();
        match std::fs::read(folder.join(FILE_NAME)) {
            Ok(file) => Self::of_recording(&file, tail.as_deref()),
            Err(_) => Self::of_tree(folder),
        }
    }

    pub fn of_recording(file: &[u8], tail: Option<&[u8]>) -> Self {
        let (reader, mut run) = (Reader::new(file, tail).unwrap(), Self::default());
        for item in reader.records() {
            run.ended = matches!(item, Ok((_, Record::End)));
            match item {
                Ok((offset, Record::Dump(entry))) => run.dumps.push(Dump {
                    path: entry.path().to_string().rsplit_once('.').unwrap().0.to_owned(),
                    sequence: entry.position.sequence,
                    data: reader.data(offset).map(|data| data.map(Vec::from)).map_err(|error| error.cause()),
                    hash: entry.summary.map(|summary| summary.hash),
                    replaces: false,
                }),
                Ok((_, Record::Fact { key, value })) => run.facts.push((key.into(), value.into())),
                Ok((_, Record::Drops(drops))) => run.drops = drops,
                Ok(_) => {}
                Err(damage) => run.damage.push(damage),
            }
        }
        run
    }

    fn of_tree(folder: &Path) -> Self {
        let mut run = Self::default();
        for line in index(folder) {
            let text = |key: &str| line[key].as_str().map(str::to_owned);
            run.ended = line["end"] == true;
            run.facts.extend(text("fact").zip(text("value")));
            let Some(name) = text("dump") else { continue };
            let (step, chunk) = (&line["step"], &line["chunk"]);
            let path = match line["kind"].as_str().unwrap() {
                "prompt" => format!("prompt/{name}"),
                "inputs" => format!("inference/{step}/{name}"),
                "response" => format!("inference/{step}/response/{name}"),
                "chunk_output" => format!("inference/{step}/chunk_{chunk}/{name}"),
                _ => format!("inference/{step}/chunk_{chunk}/cache_outputs/{name}"),
            };
            let data = text("file").map(|file| std::fs::read(folder.join(file)).map_err(|_| Cause::Io)).transpose();
            let hash = line["summary"]["hash"].as_str().map(|hex| u64::from_str_radix(hex, 16).unwrap());
            let sequence = line["sequence"].as_u64().unwrap() as u32;
            run.dumps.push(Dump { path, sequence, data, hash, replaces: line["replaces"] == true });
        }
        // A run that was killed as it opened has none yet.
        let drops = std::fs::read(folder.join("meta/drops.json")).ok().filter(|text| !text.is_empty());
        let drops: Json = drops.map_or(Json::Null, |text| serde_json::from_slice(&text).unwrap());
        Cause::ALL.iter().for_each(|&cause| run.drops.add(cause, drops[cause.name()].as_u64().unwrap_or(0)));
        run
    }

    pub fn paths(&self) -> Vec<&str> {
        self.dumps.iter().map(|dump| dump.path.as_str()).collect()
    }

    pub fn drops(&self) -> Vec<(Cause, u64)> {
        self.drops.iter().collect()
    }
}

type Hook = Option<Box<dyn Fn()>>;

thread_local! {
    static LOG: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    pub static ON_LOG: RefCell<Hook> = const { RefCell::new(None) };
}

/// What this thread has logged since it last asked.
pub fn take_log() -> Vec<String> {
    struct Logger;
    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            LOG.with_borrow_mut(|log| log.push(format!("{} {}", record.level(), record.args())));
            ON_LOG.with_borrow(|hook| hook.as_ref().map(|hook| hook()));
        }
        fn flush(&self) {}
    }
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        log::set_logger(&Logger).unwrap();
        log::set_max_level(log::LevelFilter::Info);
    });
    LOG.take()
}

pub fn take_warnings() -> Vec<String> {
    take_log().into_iter().filter(|line| line.starts_with("WARN")).collect()
}

pub struct Child(pub libc::pid_t);

impl Child {
    /// Runs `work` in a fork, where it may change the environment, the limits and the global dumper.
    pub fn start(work: impl FnOnce()) -> Self {
        take_log();
        // SAFETY: the child only runs `work` and exits.
        let pid = unsafe { libc::fork() };
        assert!(pid >= 0);
        if pid == 0 {
            let result = catch_unwind(AssertUnwindSafe(work));
            let message =
                result.as_ref().err().and_then(|panic| panic.downcast_ref::<String>()).map_or("", String::as_str);
            // SAFETY: the pointer and length are the message's.
            unsafe {
                libc::write(2, message.as_ptr().cast(), message.len());
                libc::_exit(result.is_err().into());
            }
        }
        Self(pid)
    }

    /// The exit code, or the signal that ended it.
    pub fn wait(self) -> Result<i32, i32> {
        let mut status = 0;
        // SAFETY: the pointer is to an integer.
        assert_eq!(unsafe { libc::waitpid(self.0, &mut status, 0) }, self.0);
        if libc::WIFEXITED(status) { Ok(libc::WEXITSTATUS(status)) } else { Err(libc::WTERMSIG(status)) }
    }
}

pub fn in_child(work: impl FnOnce()) {
    assert_eq!(Child::start(work).wait(), Ok(0));
}

/// Only where no other thread runs, as in a [`Child`].
pub fn set_env(name: &str, value: &str) {
    let (name, value) = (CString::new(name).unwrap(), CString::new(value).unwrap());
    // SAFETY: both end in a NUL, and no other thread runs.
    unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 1) };
}

/// Only for a [`Child`].
pub fn set_limit(resource: impl Into<i64>, value: u64) {
    let limit = libc::rlimit { rlim_cur: value as _, rlim_max: value as _ };
    // SAFETY: the pointer is to a whole `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(resource.into() as _, &limit) }, 0);
}

/// A sink that asks `take` how much of each write to take.
struct Scripted<F>(Arc<Mutex<Vec<u8>>>, F);

impl<F: FnMut(usize) -> Result<usize, Error>> Sink for Scripted<F> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        let count = (self.1)(bytes.len())?;
        self.0.lock().unwrap().extend_from_slice(&bytes[..count]);
        Ok(count)
    }
}

/// A dumper at level 2 that records to memory.
pub fn on_sink(
    cache_memory: usize,
    take: impl FnMut(usize) -> Result<usize, Error> + Send + 'static,
) -> (Dumper, Arc<Mutex<Vec<u8>>>) {
    take_log();
    let (dumper, bytes) = (Dumper::new(), Arc::new(Mutex::new(Vec::new())));
    dumper.pin(Key::Level, "2").unwrap();
    // Not zeroed, as on a board.
    dumper.set_sink(Box::leak(Box::new(Scripted(bytes.clone(), take))), vec![0xa5; cache_memory].leak());
    (dumper, bytes)
}

/// Bytes that depend only on `seed`.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let words = std::iter::repeat_with(|| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state.to_le_bytes()
    });
    words.flatten().take(length).collect()
}

pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
