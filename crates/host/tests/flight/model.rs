//! A runtime whose every dump follows from its position, so that a run can be checked without a second one.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use llmdump::settings::Key;
use llmdump::{DType, Dumper, Kind, Position, Site, Tensor, TokenAxis};
use llmdump_host::run::{Dump, Run};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const FORMATS: [&str; 2] = ["tree", "recording"];
pub const PROMPT: u64 = 5;
const CHUNKS: u64 = 2;

pub struct Model {
    pub dumper: Dumper,
    pub folder: PathBuf,
    /// The values in a layer's output, and the bytes in a position of its cache; 0 for none.
    pub width: usize,
    pub cache_row: usize,
    _outer: Option<TempDir>,
}

pub fn token(sequence: u32, position: u64) -> i32 {
    (xxh3_64_with_seed(&position.to_le_bytes(), sequence.into()) % 50_000) as i32
}

fn positions(step: u64) -> std::ops::Range<u64> {
    if step == 0 { 0..PROMPT } else { PROMPT + step - 1..PROMPT + step }
}

impl Model {
    pub fn new(format: &str, budget: &str) -> Self {
        let outer = tempfile::tempdir().unwrap();
        Self { _outer: Some(outer), ..Self::unowned() }.started(format, budget)
    }

    pub fn in_folder(folder: &Path, format: &str, budget: &str) -> Self {
        Self { folder: folder.into(), ..Self::unowned() }.started(format, budget)
    }

    fn unowned() -> Self {
        Self { dumper: Dumper::new(), folder: PathBuf::new(), width: 1000, cache_row: 0, _outer: None }
    }

    fn started(mut self, format: &str, budget: &str) -> Self {
        self.folder = self._outer.as_ref().map_or(self.folder, |outer| outer.path().join("dump"));
        let folder = self.folder.to_str().unwrap().to_owned();
        let settings = [(Key::Level, "2"), (Key::Dir, &folder), (Key::Format, format), (Key::Budget, budget)];
        settings.into_iter().fold(self, |model, (key, value)| model.with(key, value)).with(Key::Keep, "last")
    }

    pub fn with(self, key: Key, value: &str) -> Self {
        self.dumper.pin(key, value).unwrap();
        self
    }

    pub fn sized(self, width: usize, cache_row: usize) -> Self {
        Self { width, cache_row, ..self }
    }

    /// The bytes of a dump.
    fn expected(&self, Position { sequence, step, chunk }: Position, name: &str) -> Vec<u8> {
        let of_token = |position| token(sequence, position).to_le_bytes();
        let row = |position| of_token(position + chunk).repeat(self.cache_row / 4);
        match name {
            "text" => format!("prompt {sequence}").into(),
            "input_tokens" => positions(step).flat_map(of_token).collect(),
            "sampled_token" => of_token(positions(step).end).into(),
            "output" => ((2 * step + chunk) as f32).to_le_bytes().repeat(self.width),
            "k" => (0..positions(step).end).map(row).collect::<Vec<_>>().concat(),
            "position_ids" => vec![1; 400],
            _ => panic!("no dump is called {name}"),
        }
    }

    /// One pass through the model, for a step of each of some sequences. Failures are for the run to count.
    pub fn pass(&self, steps: &[(u32, u64)]) {
        let each = |kind, chunk, name: &str, dump: &dyn Fn(Site<'_>, u64, &[u8])| {
            for &(sequence, step) in steps {
                let position = Position { sequence, step, chunk };
                dump(Site::from(kind).at(position), step, &self.expected(position, name));
            }
        };
        self.dumper.set_step(steps[0].1);
        each(Kind::Inputs, 0, "input_tokens", &|site, step, bytes| {
            let axis = TokenAxis::new(0, positions(step).start);
            _ = self.dumper.dump(
                site,
                "input_tokens",
                Tensor::from_bytes(DType::I32, bytes, &[bytes.len() / 4]).unwrap().with_tokens(axis),
            );
        });
        for chunk in 0..CHUNKS {
            each(Kind::ChunkOutput, chunk, "output", &|site, _, bytes| {
                _ = self.dumper.dump(site, "output", Tensor::from_bytes(DType::F32, bytes, &[1, self.width]));
            });
            if self.cache_row == 0 {
                continue;
            }
            each(Kind::Cache, chunk, "k", &|site, step, bytes| {
                let cache = Tensor::new(bytes, &[positions(step).end as usize, self.cache_row]).unwrap();
                _ = self.dumper.dump(site, "k", cache.with_tokens(TokenAxis::new(0, 0)));
            });
        }
        each(Kind::Response, 0, "sampled_token", &|site, _, bytes| {
            _ = self.dumper.dump(site, "sampled_token", i32::from_le_bytes(bytes.try_into().unwrap()));
        });
    }

    pub fn prompt(&self, sequence: u32) {
        let site = Site::from(Kind::Prompt).at(Position { sequence, ..Position::default() });
        _ = self.dumper.dump(site, "text", format!("prompt {sequence}").as_str());
    }

    pub fn generate(&self, sequence: u32, steps: std::ops::Range<u64>) {
        if steps.start == 0 {
            self.prompt(sequence);
        }
        steps.for_each(|step| self.pass(&[(sequence, step)]));
    }

    pub fn open(&self) -> Run {
        Run::open(&self.folder, None).unwrap()
    }

    /// Checks every dump of a sequence, and says what there is.
    pub fn audit(&self, run: &Run, sequence: u32) -> Kept {
        let dumps: Vec<_> = run.dumps().iter().filter(|dump| dump.sequence == sequence).collect();
        for dump in &dumps {
            let (loaded, name) = (run.load(dump).unwrap(), run.name(dump));
            assert!(loaded.bytes() == self.expected(dump.position(), name), "{}", run.address(dump));
            if name == "input_tokens" {
                assert_eq!(loaded.details().info().tokens(), Some(TokenAxis::new(0, positions(dump.step).start)));
            }
        }
        let steps = |wanted: &dyn Fn(&Dump) -> bool| -> Vec<u64> {
            dumps.iter().filter(|dump| wanted(dump)).map(|dump| dump.step).collect()
        };
        let in_every_chunk = |name: &str| {
            let [first, last] =
                [0, CHUNKS - 1].map(|chunk| steps(&|dump| run.name(dump) == name && dump.chunk == chunk));
            BTreeSet::from_iter(first).intersection(&BTreeSet::from_iter(last)).copied().collect()
        };
        Kept {
            has_prompt: !steps(&|dump| dump.kind == Kind::Prompt).is_empty(),
            inputs: steps(&|dump| run.name(dump) == "input_tokens"),
            sampled: steps(&|dump| run.name(dump) == "sampled_token"),
            begun: steps(&|dump| run.name(dump) == "output" && dump.chunk == 0),
            outputs: in_every_chunk("output"),
            caches: in_every_chunk("k"),
        }
    }
}

/// The steps that have each kind of dump.
#[derive(Debug)]
pub struct Kept {
    pub has_prompt: bool,
    pub inputs: Vec<u64>,
    pub sampled: Vec<u64>,
    pub begun: Vec<u64>,
    pub outputs: Vec<u64>,
    pub caches: Vec<u64>,
}

impl Kept {
    /// The prompt, every token, and at least the last `newest` of `steps` steps, whole.
    #[track_caller]
    pub fn assert_has(&self, steps: u64, newest: u64) {
        let all = Vec::from_iter(0..steps);
        assert!(self.has_prompt && self.inputs == all && self.sampled == all, "{self:?}");
        assert!(all.ends_with(&self.outputs) && self.begun == self.outputs, "{self:?}");
        assert!(self.outputs.len() as u64 >= newest, "only {:?}", self.outputs);
    }
}

/// As `du` counts.
pub fn on_disk(path: &Path) -> u64 {
    let inside = path.read_dir().into_iter().flatten().map(|entry| on_disk(&entry.unwrap().path()));
    path.metadata().unwrap().blocks() * 512 + inside.sum::<u64>()
}

pub fn drops(run: &Run) -> Vec<&str> {
    run.catalog().drops.keys().map(String::as_str).collect()
}
