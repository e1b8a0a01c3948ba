//! What a dump is, and where it belongs in a run.

/// How much is dumped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[repr(u8)]
pub enum Level {
    /// Nothing.
    #[default]
    Off = 0,
    /// Everything but caches.
    Outputs = 1,
    /// Caches too.
    Caches = 2,
}

/// What a dump is of. It decides the dump's level and its folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
#[repr(u8)]
pub enum Kind {
    /// The prompt, in `prompt/`.
    Prompt = 0,
    /// A step's inputs, in `inference/<step>/`.
    Inputs = 1,
    /// The output of a layer or a group of layers, in `inference/<step>/chunk_<chunk>/`.
    ChunkOutput = 2,
    /// A chunk's cache, in `inference/<step>/chunk_<chunk>/cache_outputs/`.
    Cache = 3,
    /// A step's result, in `inference/<step>/response/`.
    Response = 4,
}

impl Kind {
    /// Every kind, in the order of their numbers.
    pub const ALL: &'static [Kind] = &[Kind::Prompt, Kind::Inputs, Kind::ChunkOutput, Kind::Cache, Kind::Response];

    /// The lowest level at which this kind is dumped.
    #[inline]
    pub const fn level(self) -> Level {
        match self {
            Kind::Cache => Level::Caches,
            _ => Level::Outputs,
        }
    }

    /// The name that an index uses, such as `chunk_output`.
    pub const fn name(self) -> &'static str {
        match self {
            Kind::Prompt => "prompt",
            Kind::Inputs => "inputs",
            Kind::ChunkOutput => "chunk_output",
            Kind::Cache => "cache",
            Kind::Response => "response",
        }
    }

    /// Whether dumps of this kind belong to a step.
    pub const fn has_step(self) -> bool {
        !matches!(self, Kind::Prompt)
    }

    /// Whether dumps of this kind belong to a chunk.
    pub const fn has_chunk(self) -> bool {
        matches!(self, Kind::ChunkOutput | Kind::Cache)
    }
}

/// Where a run has got to. Copy it into queued work, so that its dumps land where it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    /// Which prompt of the process this is, from 0.
    pub sequence: u32,
    /// The inference step.
    pub step: u64,
    /// The layer, or group of layers.
    pub chunk: u64,
}

/// The debug context that a dump was made under. An [`Info`](crate::context::Info) converts into one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin<'a> {
    /// The context's id.
    pub id: u64,
    /// The names from the root, joined by `/`.
    pub path: &'a str,
    /// The source file.
    pub file: &'a str,
    /// The function.
    pub function: &'a str,
    /// The line in `file`.
    pub line: u32,
}

impl<'a> Origin<'a> {
    /// A context that the program keeps track of by itself, with no location.
    pub const fn new(id: u64, path: &'a str) -> Self {
        Self { id, path, file: "", function: "", line: 0 }
    }

    /// The same context, at a place in the source.
    #[must_use]
    pub const fn at(self, function: &'a str, file: &'a str, line: u32) -> Self {
        Self { function, file, line, ..self }
    }
}
