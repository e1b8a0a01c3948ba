use core::ffi::CStr;

use super::Settings;
use crate::value::Error;

/// One of the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Key {
    /// `dumplevel`: 0 is off, 1 dumps all but caches, 2 dumps caches too.
    Level,
    /// `dumpdir`: the dump folder, as a path template.
    Dir,
    /// `dumpformat`: `tree` or `recording`.
    Format,
    /// `dumpdata`: `full`, `summary` or `nan`.
    Data,
    /// `dumpsteps`: the steps to dump, as in `0,5-9,100-`.
    Steps,
    /// `dumpchunks`: the chunks to dump, written as the steps are.
    Chunks,
    /// `dumpnames`: globs, with `-` to exclude, as in `*,-cache_*`.
    Names,
    /// `dumpkv`: `OUTERxROWBYTES`, the layout of caches that are dumped as raw bytes.
    Kv,
    /// `dumpbudget`: bytes per run, as in `512M`; 0 for no limit.
    Budget,
    /// `dumpecho`: also print each dump to the log, with this many items at each end.
    Echo,
    /// `dumpapp`: a glob; only processes with this name dump.
    App,
    /// `dumpkeep`: at the budget, `first` stops and `last` gives up the oldest steps.
    Keep,
    /// `dumpuntil`: a list of `nan` and `loop`; dumping stops one step after that happens.
    Until,
}

pub(super) const KEY_COUNT: usize = Key::ALL.len();

pub(super) const PROPERTIES: [&CStr; KEY_COUNT] = [
    c"debug.llm.dumplevel",
    c"debug.llm.dumpdir",
    c"debug.llm.dumpformat",
    c"debug.llm.dumpdata",
    c"debug.llm.dumpsteps",
    c"debug.llm.dumpchunks",
    c"debug.llm.dumpnames",
    c"debug.llm.dumpkv",
    c"debug.llm.dumpbudget",
    c"debug.llm.dumpecho",
    c"debug.llm.dumpapp",
    c"debug.llm.dumpkeep",
    c"debug.llm.dumpuntil",
];

impl Key {
    /// Every setting.
    pub const ALL: &'static [Key] = &[
        Key::Level,
        Key::Dir,
        Key::Format,
        Key::Data,
        Key::Steps,
        Key::Chunks,
        Key::Names,
        Key::Kv,
        Key::Budget,
        Key::Echo,
        Key::App,
        Key::Keep,
        Key::Until,
    ];

    /// The system property, such as `debug.llm.dumplevel`.
    pub fn property(self) -> &'static str {
        PROPERTIES[self as usize].to_str().unwrap_or_default()
    }

    /// The environment variable, such as `LLMDUMP_LEVEL`.
    pub const fn variable(self) -> &'static str {
        match self {
            Key::Level => "LLMDUMP_LEVEL",
            Key::Dir => "LLMDUMP_DIR",
            Key::Format => "LLMDUMP_FORMAT",
            Key::Data => "LLMDUMP_DATA",
            Key::Steps => "LLMDUMP_STEPS",
            Key::Chunks => "LLMDUMP_CHUNKS",
            Key::Names => "LLMDUMP_NAMES",
            Key::Kv => "LLMDUMP_KV",
            Key::Budget => "LLMDUMP_BUDGET",
            Key::Echo => "LLMDUMP_ECHO",
            Key::App => "LLMDUMP_APP",
            Key::Keep => "LLMDUMP_KEEP",
            Key::Until => "LLMDUMP_UNTIL",
        }
    }

    /// The setting that `name` means, in any letter case: its property, with or without
    /// `debug.llm.`, or its environment variable.
    pub fn from_name(name: &str) -> Option<Key> {
        Key::ALL.iter().copied().find(|key| {
            let short = key.property().trim_start_matches("debug.llm.");
            [key.property(), short, key.variable()].iter().any(|known| known.eq_ignore_ascii_case(name))
        })
    }

    /// Whether a dumper would understand `value`. The error says what is expected.
    pub fn check(self, value: &str) -> Result<(), Error> {
        Settings::new().set(self, value)
    }
}
