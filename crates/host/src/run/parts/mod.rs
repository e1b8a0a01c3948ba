//! A run with `dumpkeep=last`: its root, and the parts beside it, read as one.

mod tokens;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
pub(crate) use llmdump::__private::KEPT;
use llmdump::__private::{LAST_PART_FACT, outlives_step};
use llmdump::store::recording::FILE_NAME;

use super::catalog::{Catalog, Dump, Ending, Format, Problems};
use super::details::{Details, Loaded};
use super::input::{OVERWRITTEN, explain};
use super::source::Source;
use super::{recording, tree};
use tokens::Tokens;

/// The cause under which a run counts the dumps of the steps that it gave up.
pub const GIVEN_UP: &str = "given_up";
/// In a tree that such a run was exported to, which has no such cause, this fact has the count.
pub const GIVEN_UP_FACT: &str = "kept.given_up";
/// The fact that a run has where even tokens had to go.
const TOKENS_GIVEN_UP: (&str, &str) = ("kept.tokens", "the oldest were given up");

/// Far above the 64 that a writer keeps.
const MAX_PARTS: usize = 1000;
/// A locator has its source's number above this many bits of that source's own.
const OWN_BITS: u32 = 48;

type Opened = (Catalog, Arc<dyn Source>);

/// The two series of parts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Series {
    Steps,
    Tokens,
}

/// A folder under `kept.llmdump/`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Part {
    pub series: Series,
    number: u64,
}

impl Part {
    pub fn named(name: &str) -> Option<Self> {
        let (series, number) = name.split_once('-')?;
        let series = if series == "steps" { Series::Steps } else { Series::Tokens };
        Some(Self { series, number: number.parse().ok()? }).filter(|part| part.name() == name)
    }

    fn name(self) -> String {
        format!("{}-{}", if self.series == Series::Steps { "steps" } else { "tokens" }, self.number)
    }

    /// Within the run's folder.
    pub fn path(self) -> String {
        format!("{KEPT}/{}", self.name())
    }

    /// How it is stored in a run of `format`.
    pub fn format(self, format: Format) -> Format {
        if self.series == Series::Steps { format } else { Format::Recording }
    }
}

#[derive(Default)]
pub struct Parts(Vec<(String, Arc<dyn Source>)>);

impl Parts {
    /// The source that holds `dump`, and the dump as that one knows it.
    pub fn source_of(&self, dump: &Dump) -> Option<(&dyn Source, Dump)> {
        let (_, source) = self.0.get((dump.locator >> OWN_BITS) as usize)?;
        Some((&**source, Dump { locator: dump.locator % (1 << OWN_BITS), ..*dump }))
    }

    fn add(&mut self, whole: &mut Catalog, folder: String, (mut part, source): Opened) {
        let number = (self.0.len() as u64) << OWN_BITS;
        part.dumps.iter_mut().for_each(|dump| dump.locator = number | (dump.locator % (1 << OWN_BITS)));
        part.problems.listed.iter_mut().for_each(|problem| problem.place.insert_str(0, &folder));
        whole.bytes = whole.bytes.saturating_add(part.bytes);
        whole.append(part);
        self.0.push((folder, source));
    }
}

/// Adds to the root of a run in `folder` what its parts hold.
pub fn open(folder: &Path, (mut root, source): Opened, screens: bool) -> Result<(Catalog, Parts)> {
    ensure!(
        root.identity.id.is_some() || folder.join(KEPT).exists(),
        "it has format version 2, but is not like such a run; if a later version wrote it, update llmdump"
    );
    let mut problems = Problems::default();
    // A live run saves a part's tokens before it gives that part up, so the steps come first.
    let steps = open_series(folder, Series::Steps, &root, screens, &mut problems)?;
    let saved = open_series(folder, Series::Tokens, &root, screens, &mut problems)?;
    let oldest = steps.first().map_or(u64::MAX, |(part, _)| part.number);

    let last = root.facts.remove(LAST_PART_FACT).and_then(|number| number.parse().ok());
    if let Some(number) = last.filter(|&last| steps.last().is_none_or(|(newest, _)| newest.number < last)) {
        problems.add(Part { series: Series::Steps, number }.path(), "it is missing, with the newest steps");
    }

    let mut whole = Catalog::new(root.format, root.ending);
    let (mut parts, facts, ending) = (Parts::default(), root.facts.clone(), root.ending);
    root.facts.clear();
    parts.add(&mut whole, String::new(), (root, source));
    let lacks_tokens = saved.first().is_some_and(|(part, _)| part.number > 0);
    if lacks_tokens {
        whole.facts.insert(TOKENS_GIVEN_UP.0.into(), TOKENS_GIVEN_UP.1.into());
    }
    let mut given_up = None;
    for (part, opened) in saved {
        let (catalog, tokens) = Tokens::read(opened, oldest, &mut given_up);
        parts.add(&mut whole, part.path() + "/", (catalog, Arc::new(tokens)));
    }
    let (last_gone, mut count) = given_up.unzip();
    if oldest != u64::MAX && !lacks_tokens && last_gone != oldest.checked_sub(1) {
        problems.add(KEPT, "the tokens of the steps that were given up are missing");
    }
    let stepped = whole.dumps.iter().filter(|dump| dump.kind.has_step());
    let last_steps: HashMap<_, _> = stepped.map(|dump| (dump.sequence, dump.step)).collect();
    for (index, (part, (mut catalog, source))) in steps.into_iter().enumerate() {
        if index == 0 {
            count = count.map(|count| count.saturating_add(drop_remnants(&mut catalog, &last_steps)));
        }
        parts.add(&mut whole, part.path() + "/", (catalog, source));
    }
    whole.facts.extend(facts);
    whole.drops.extend(count.filter(|count| *count > 0).map(|count| (GIVEN_UP.into(), count)));
    whole.problems.append(problems);
    whole.ending = ending;
    Ok((whole, parts))
}

/// The steps among `dumps` that were given up. Where steps started again, they need not be the lowest.
pub fn token_only_steps<'d>(catalog: &Catalog, dumps: impl IntoIterator<Item = &'d Dump>) -> Vec<u64> {
    let mut is_whole = BTreeMap::<u64, bool>::new();
    if catalog.drops.contains_key(GIVEN_UP) {
        for dump in dumps.into_iter().filter(|dump| dump.kind.has_step()) {
            *is_whole.entry(dump.step).or_default() |= !outlives_step(dump.kind, catalog.name(dump));
        }
    }
    is_whole.into_iter().filter(|(_, is_whole)| !is_whole).map(|(step, _)| step).collect()
}

/// Queued work may have dumped into the oldest part for a step whose start is gone. Returns how many dumps that was.
fn drop_remnants(oldest: &mut Catalog, last_gone: &HashMap<u32, u64>) -> u64 {
    let newest: HashMap<_, _> = oldest.dumps.iter().map(|dump| (dump.sequence, dump.step)).collect();
    let (mut dumps, mut started_again) = (std::mem::take(&mut oldest.dumps), HashSet::new());
    let before = dumps.len();
    dumps.retain(|dump| {
        let Some(&gone) = last_gone.get(&dump.sequence).filter(|_| dump.kind.has_step()) else { return true };
        started_again.extend((dump.step < gone).then_some(dump.sequence));
        let is_remnant = dump.step == gone && newest[&dump.sequence] > gone && !started_again.contains(&dump.sequence);
        !is_remnant || outlives_step(dump.kind, oldest.name(dump))
    });
    oldest.dumps = dumps;
    (before - oldest.dumps.len()) as u64
}

fn list(folder: &Path, series: Series) -> Result<Vec<Part>> {
    let entries = fs::read_dir(folder.join(KEPT)).map_err(explain).with_context(|| {
        format!("it has format version 2, and its steps are in the folder {KEPT} beside it, which cannot be read")
    })?;
    let mut parts = Vec::new();
    for entry in entries {
        let entry = entry?;
        let part = entry.file_name().to_str().and_then(Part::named).filter(|part| part.series == series);
        // No link leads out of a run.
        parts.extend(part.filter(|_| entry.file_type().is_ok_and(|kind| kind.is_dir())));
        ensure!(parts.len() <= MAX_PARTS, "{KEPT} has over {MAX_PARTS} parts");
    }
    parts.sort_unstable();
    Ok(parts)
}

/// Oldest first. A live run may give some up meanwhile.
fn open_series(
    folder: &Path,
    series: Series,
    root: &Catalog,
    screens: bool,
    problems: &mut Problems,
) -> Result<Vec<(Part, Opened)>> {
    const TRIES: usize = 8;
    for _ in 0..TRIES {
        let (listed, mut opened) = (list(folder, series)?, Vec::<(Part, Opened)>::new());
        for (index, &part) in listed.iter().enumerate().rev() {
            let (path, is_newest) = (folder.join(part.path()), index + 1 == listed.len());
            let result = open_part(&path, part, root, screens);
            if !path.exists() {
                break;
            }
            match result {
                // The process died, or was caught, as it began the part.
                Ok((catalog, _)) if is_newest && catalog.dumps.is_empty() && root.ending != Ending::Clean => {}
                Err(_) if is_newest && root.ending != Ending::Clean && is_unbegun(&path) => {}
                Ok(one) => opened.push((part, one)),
                Err(error) => problems.add(part.path(), error),
            }
            if let Some(earlier) = listed[..index].last().filter(|earlier| earlier.number + 1 != part.number) {
                problems.add(Part { series, number: earlier.number + 1 }.path(), "it is missing");
            }
        }
        if !opened.is_empty() || listed.iter().all(|part| folder.join(part.path()).exists()) {
            opened.reverse();
            return Ok(opened);
        }
    }
    bail!(OVERWRITTEN)
}

fn is_unbegun(part: &Path) -> bool {
    [FILE_NAME, tree::INDEX].iter().all(|name| !part.join(name).exists())
}

fn open_part(path: &Path, part: Part, root: &Catalog, screens: bool) -> Result<Opened> {
    let (catalog, source): Opened = if part.format(root.format) == Format::Tree {
        tree::open(path).map(|(catalog, tree)| (catalog, Arc::new(tree) as _))?
    } else {
        let opened = recording::open(&path.join(FILE_NAME), screens, part.series == Series::Steps);
        opened.map(|(catalog, recording)| (catalog, Arc::new(recording) as _))?
    };
    let ids = catalog.identity.id.as_ref().zip(root.identity.id.as_ref());
    ensure!(ids.is_none_or(|(own, roots)| own == roots), "it is another run's");
    Ok((catalog, source))
}

impl Source for Parts {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        let (source, own) = self.source_of(dump).context("no part holds it")?;
        source.describe(&own)
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'static>> {
        let (source, own) = self.source_of(dump).context("no part holds it")?;
        source.load(&own)
    }

    fn find_uncommitted(&self, problems: &mut Problems) -> Result<()> {
        for (folder, source) in &self.0 {
            let mut found = Problems::default();
            source.find_uncommitted(&mut found)?;
            found.listed.iter_mut().for_each(|problem| problem.place.insert_str(0, folder));
            problems.append(found);
        }
        Ok(())
    }
}
