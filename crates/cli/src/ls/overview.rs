//! What a run is, in a few lines.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::Style;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use crate::terminal::{BAD, Escaped, FAINT, WARNING, counted};
use llmdump_host::inspect::{Found, NonFinite, find_non_finite};
use llmdump_host::run::{Dump, Ending, Format, Identity, Place, Problems, Run, Stored, Unread};

/// The dumps, steps, chunks and NaNs are those of one sequence.
#[derive(Serialize)]
pub struct Overview<'a> {
    #[serde(skip)]
    run: &'a Run,
    format: Format,
    #[serde(flatten)]
    identity: &'a Identity,
    facts: &'a BTreeMap<String, String>,
    sequence: Option<u32>,
    sequence_count: usize,
    steps: Numbers,
    /// Those of `steps` that were given up, but for their tokens.
    token_only_steps: Numbers,
    chunks: Numbers,
    dump_count: usize,
    summary_only_count: usize,
    bytes: u64,
    drops: &'a BTreeMap<String, u64>,
    ending: Ending,
    problems: &'a Problems,
    unread_files: &'a Unread,
    #[serde(flatten)]
    search: NonFinite<'a>,
    /// Of the whole run: where a process that died had got to.
    last_dump: Option<Place<'a>>,
}

/// The distinct steps or chunks.
#[derive(Serialize)]
struct Numbers {
    count: usize,
    /// The first and last of each unbroken stretch.
    ranges: Vec<[u64; 2]>,
}

impl Numbers {
    fn of(numbers: impl Iterator<Item = u64>) -> Self {
        let mut numbers: Vec<_> = numbers.collect();
        numbers.sort_unstable();
        numbers.dedup();
        let ranges = numbers.chunk_by(|a, b| b - a == 1).map(|range| [range[0], range[range.len() - 1]]).collect();
        Self { count: numbers.len(), ranges }
    }

    fn text(&self) -> String {
        const SHOWN: usize = 8;
        let range =
            |&[first, last]: &[u64; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
        let shown = self.ranges.iter().take(SHOWN).map(range).collect::<Vec<_>>().join(",");
        match self.ranges.last() {
            None => "none".into(),
            Some(last) if self.ranges.len() > SHOWN => format!("{} ({shown} ... {})", self.count, range(last)),
            Some(_) => format!("{} ({shown})", self.count),
        }
    }
}

impl<'a> Overview<'a> {
    pub fn of(run: &'a Run, dumps: &[&Dump]) -> anyhow::Result<Self> {
        let catalog = run.catalog();
        let stepped = || dumps.iter().filter(|dump| dump.kind.has_step());
        Ok(Self {
            run,
            format: catalog.format,
            identity: &catalog.identity,
            facts: &catalog.facts,
            sequence: dumps.first().map(|dump| dump.sequence),
            sequence_count: run.sequences().len(),
            steps: Numbers::of(stepped().map(|dump| dump.step)),
            token_only_steps: Numbers::of(run.token_only_steps(dumps.iter().copied()).into_iter()),
            chunks: Numbers::of(dumps.iter().filter(|dump| dump.kind.has_chunk()).map(|dump| dump.chunk)),
            dump_count: dumps.len(),
            summary_only_count: dumps.iter().filter(|dump| dump.stored == Stored::Summary).count(),
            bytes: catalog.bytes,
            drops: &catalog.drops,
            ending: catalog.ending,
            problems: &catalog.problems,
            unread_files: &catalog.unread,
            search: find_non_finite(run, dumps)?,
            last_dump: run.dumps().last().map(|dump| Place::of(run, dump)),
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let plain = Style::new();
        let mut line = |label: &str, style: Style, text: &str| {
            writeln!(out, "{FAINT}{label:10}{FAINT:#} {style}{}{style:#}", Escaped(text))
        };
        let Identity { id, pid, process, .. } = self.identity;
        let id = id.as_ref().filter(|id| !id.is_empty()).map(|id| format!("{id}, ")).unwrap_or_default();
        line("run", plain, &format!("{id}{}, {}", self.format, HumanBytes(self.bytes)))?;
        if let Some(process) = process.as_ref().filter(|name| !name.is_empty()) {
            line(
                "process",
                plain,
                &format!("{process}{}", pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default()),
            )?;
        }
        let model = ["model.path", "model.backend", "model.fingerprint"].map(|key| self.run.fact(key));
        if model.iter().any(Option::is_some) {
            line("model", plain, &model.into_iter().flatten().collect::<Vec<_>>().join(", "))?;
        }
        for (key, value) in self.facts.iter().filter(|(key, _)| !key.starts_with("model.")) {
            line("fact", plain, &format!("{key}: {value}"))?;
        }
        if let Some(sequence) = self.sequence.filter(|_| self.sequence_count > 1) {
            line("sequence", plain, &format!("{sequence}, one of {}", self.sequence_count))?;
        }
        line("steps", plain, &self.steps.text())?;
        if self.token_only_steps.count > 0 {
            line("given up", plain, &format!("{}, but for their tokens", self.token_only_steps.text()))?;
        }
        line("chunks", plain, &self.chunks.text())?;
        let summaries = match self.summary_only_count {
            0 => String::new(),
            count => format!(", {} of them only as summaries", HumanCount(count as u64)),
        };
        line("dumps", plain, &format!("{}{summaries}", HumanCount(self.dump_count as u64)))?;
        if self.unread_files.count > 0 {
            line(
                "not read",
                WARNING,
                &format!("{}; dumps are .npy, .npz, .bin, .raw or .txt files", self.unread_files),
            )?;
        }

        let drops: Vec<_> = self.drops.iter().map(|(cause, count)| format!("{count} {cause}")).collect();
        match self.format {
            Format::PlainTree => line("drops", plain, "not recorded"),
            _ if drops.is_empty() => line("drops", plain, "none"),
            _ => line("drops", WARNING, &drops.join(", ")),
        }?;
        match (self.ending, &self.last_dump) {
            (Ending::Clean, _) => line("ending", plain, "clean"),
            (Ending::Unknown, _) => line("ending", plain, "not recorded"),
            (Ending::Unclosed, last) => {
                let last = last.as_ref().map(|last| format!("; the last dump is {}", last.path)).unwrap_or_default();
                line("ending", WARNING, &format!("not clean: the process died or is still running{last}"))
            }
        }?;
        if let Some(first) = self.problems.listed.first() {
            let more = if self.problems.count > 1 { "; `llmdump verify` lists the rest" } else { "" };
            line("damage", BAD, &format!("{}: {}{more}", first.place, first.what))?;
        }
        if self.search.unreadable_count > 0 {
            line(
                "damage",
                BAD,
                &format!("{} cannot be read; see `llmdump verify`", counted(self.search.unreadable_count, "dump")),
            )?;
        }

        let found =
            |found: &Found<'_>| format!("{} ({} of {} values)", found.place.path, found.count, found.element_count);
        if let Some(infinity) = &self.search.first_positive_infinity {
            line("first +inf", BAD, &found(infinity))?;
        }
        match (&self.search.first_nan, self.search.undecoded_count) {
            (Some(nan), _) => line("first NaN", BAD, &found(nan)),
            (None, 0) => line("first NaN", plain, "none"),
            (None, raw) => {
                line("first NaN", plain, &format!("none, but {} unread; see --describe", counted(raw, "raw dump")))
            }
        }
    }
}
