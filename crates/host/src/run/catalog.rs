//! What is known of a run without reading any dump's data.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Display};
use std::sync::Arc;

use llmdump::store::RunInfo;
use llmdump::{Form, Kind, Position};
use serde::{Deserialize, Serialize};

use super::token_list::INPUT_TOKENS;
use crate::words::counted;

/// Past this many, problems are only counted.
const MAX_LISTED_PROBLEMS: usize = 1000;

/// How a run is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// A file for each dump, and an index.
    Tree,
    /// One checksummed file.
    Recording,
    /// A tree with no `meta/`.
    PlainTree,
    /// What `export` wrote.
    Safetensors,
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tree => "tree",
            Self::Recording => "recording",
            Self::PlainTree => "plain tree",
            Self::Safetensors => "safetensors",
        })
    }
}

/// Which process made a run, and when, as far as the run says.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Identity {
    /// The run's name.
    pub id: Option<String>,
    /// When it began, in milliseconds since 1970.
    pub started_ms: Option<u64>,
    /// The process's id.
    pub pid: Option<u32>,
    /// The process's name.
    pub process: Option<String>,
}

impl From<RunInfo<'_>> for Identity {
    fn from(RunInfo { id, started_ms, pid, process, .. }: RunInfo<'_>) -> Self {
        Self { id: Some(id.into()), started_ms: Some(started_ms), pid: Some(pid), process: Some(process.into()) }
    }
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It was closed.
    Clean,
    /// The process died, or is still running.
    Unclosed,
    /// The format does not say.
    Unknown,
}

/// What the run holds of a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stored {
    /// Its values.
    Data,
    /// Only statistics and a hash.
    Summary,
    /// A later dump took its file.
    Replaced,
}

/// One dump's place in a run. `step` and `chunk` are 0 where the kind has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dump {
    /// Which part of the work made it.
    pub kind: Kind,
    /// Text, a number, a list, raw bytes or a tensor.
    pub form: Form,
    /// What the run holds of it.
    pub stored: Stored,
    /// It is known to add no NaN or +inf to the run. `false` says nothing.
    pub(crate) is_finite: bool,
    /// Which prompt of the process, from 0.
    pub sequence: u32,
    /// Which pass through the model.
    pub step: u64,
    /// Which layer, or group of layers.
    pub chunk: u64,
    /// The same for equal names within one run. [`Run::name`](super::Run::name) gives the text.
    pub name_id: u32,
    /// How the source finds the dump again.
    pub(super) locator: u64,
}

impl Dump {
    /// Its sequence, step and chunk.
    pub fn position(&self) -> Position {
        Position { sequence: self.sequence, step: self.step, chunk: self.chunk }
    }

    /// Equal for dumps of one sequence that a tree keeps in one file. `x.txt` and `x.bin` are two files.
    pub fn slot(&self) -> impl Ord + use<> {
        let form = if matches!(self.form, Form::Number | Form::List) { Form::Text } else { self.form };
        (self.step, self.chunk, self.kind, self.name_id, form as u8)
    }
}

/// A torn or damaged part of a run.
#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    /// Where it is.
    pub place: String,
    /// What is wrong there.
    pub what: String,
}

/// The first problems, and how many there are.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Problems {
    /// How many there are.
    pub count: usize,
    /// The first thousand.
    pub listed: Vec<Problem>,
}

impl Problems {
    pub(super) fn append(&mut self, later: Self) {
        self.count += later.count;
        self.listed.extend(later.listed);
        self.listed.truncate(MAX_LISTED_PROBLEMS);
    }

    pub(crate) fn add(&mut self, place: impl Display, what: impl Display) {
        self.count += 1;
        if self.listed.len() < MAX_LISTED_PROBLEMS {
            self.listed.push(Problem { place: place.to_string(), what: format!("{what:#}") });
        }
    }
}

/// The files of a plain tree that were not read as dumps. They may hold what a comparison lacks.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Unread {
    /// How many there are.
    pub count: usize,
    /// The first few paths within the run, sorted.
    pub listed: Vec<String>,
}

impl Unread {
    pub(super) fn add(&mut self, file: &str) {
        const MAX_LISTED: usize = 20;
        self.count += 1;
        self.listed.insert(self.listed.partition_point(|other| other.as_str() < file), file.into());
        self.listed.truncate(MAX_LISTED);
    }
}

/// `7 files (a.pt, b.pt, c.pt, ...)`, not yet escaped.
impl Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.listed[..self.listed.len().min(3)];
        let more = if self.count > shown.len() { ", ..." } else { "" };
        write!(f, "{} ({}{more})", counted(self.count, "file"), shown.join(", "))
    }
}

/// What is known of a run once it is open.
pub struct Catalog {
    /// How it is stored.
    pub format: Format,
    /// Who made it.
    pub identity: Identity,
    /// What the runtime said of it, such as `model.path`.
    pub facts: BTreeMap<String, String>,
    /// How many dumps were lost, by cause.
    pub drops: BTreeMap<String, u64>,
    /// How it ended.
    pub ending: Ending,
    /// Those seen on opening. Damage within a dump's data shows when it is loaded.
    pub problems: Problems,
    /// The files that were passed over.
    pub unread: Unread,
    /// What the run takes on disk.
    pub bytes: u64,
    /// It is only the root of a run, which goes on in its parts.
    pub(super) has_parts: bool,
    /// The most bytes that one dump is known to have.
    pub(super) largest: u64,
    pub(super) dumps: Vec<Dump>,
    names: Vec<Arc<str>>,
    name_ids: HashMap<Arc<str>, u32>,
}

impl Catalog {
    pub(super) fn new(format: Format, ending: Ending) -> Self {
        Self {
            format,
            identity: Identity::default(),
            facts: BTreeMap::new(),
            drops: BTreeMap::new(),
            ending,
            problems: Problems::default(),
            unread: Unread::default(),
            bytes: 0,
            has_parts: false,
            largest: 0,
            dumps: Vec::new(),
            names: Vec::new(),
            name_ids: HashMap::new(),
        }
    }

    pub(super) fn add(
        &mut self,
        kind: Kind,
        at: Position,
        name: &str,
        form: Form,
        stored: Stored,
        locator: u64,
    ) -> &mut Dump {
        let (name_id, sequence, index) = (self.intern(name), at.sequence, self.dumps.len());
        let step = if kind.has_step() { at.step } else { 0 };
        let chunk = if kind.has_chunk() { at.chunk } else { 0 };
        self.dumps.push(Dump { kind, form, stored, is_finite: false, sequence, step, chunk, name_id, locator });
        &mut self.dumps[index]
    }

    pub(super) fn note_size(&mut self, bytes: u64) {
        self.largest = self.largest.max(bytes);
    }

    /// Counts a file that holds dumps.
    pub(super) fn count_file(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
        self.note_size(bytes);
    }

    fn intern(&mut self, name: &str) -> u32 {
        self.name_id(name).unwrap_or_else(|| {
            let (name, id) = (Arc::<str>::from(name), self.names.len() as u32);
            self.names.push(name.clone());
            self.name_ids.insert(name, id);
            id
        })
    }

    /// Adds what the next stretch of the same run holds.
    pub(super) fn append(&mut self, later: Self) {
        let ids: Vec<_> = later.names().map(|name| self.intern(name)).collect();
        self.dumps.extend(later.dumps.iter().map(|dump| Dump { name_id: ids[dump.name_id as usize], ..*dump }));
        self.note_size(later.largest);
        self.facts.extend(later.facts);
        // Counts of drops are totals so far.
        self.drops.extend(later.drops);
        self.problems.append(later.problems);
        if later.identity.id.is_some() {
            self.identity = later.identity;
        }
        if later.ending != Ending::Unknown {
            self.ending = later.ending;
        }
    }

    /// For formats that keep no order: as a decoder works, with a chunk's `output` after its inner tensors.
    pub(super) fn sort_as_made(&mut self) {
        self.dumps.sort_unstable_by_key(|dump| {
            let name = &*self.names[dump.name_id as usize];
            let stage = if dump.kind == Kind::Cache { Kind::ChunkOutput } else { dump.kind };
            let rank = (name != INPUT_TOKENS, name == "output");
            (dump.kind.has_step(), dump.step, stage, dump.chunk, dump.kind, rank, name, dump.slot(), dump.locator)
        });
    }

    pub(super) fn name(&self, dump: &Dump) -> &str {
        &self.names[dump.name_id as usize]
    }

    /// Every distinct name, in the order of their ids.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }

    /// The [`Dump::name_id`] of the dumps with that name.
    pub fn name_id(&self, name: &str) -> Option<u32> {
        self.name_ids.get(name).copied()
    }
}
