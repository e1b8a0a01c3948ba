//! Tokens that the user gives for a run that has none. They become each step's `input_tokens`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use llmdump::{Form, Kind, Position};

use super::catalog::{Catalog, Dump, Stored};
use super::details::Loaded;
use super::input::read_text;
use super::token_list::{self, INPUT_TOKENS};

const MAX_FILE_MIB: u64 = 16;
const BY_STEP: &str = "put `/` between the steps' tokens, as in 1,2,3/4/5";

/// What one of a step's tensors shows of how many tokens it has.
#[derive(Clone, Copy)]
pub enum Room {
    Rows(usize),
    /// Some may be padding.
    PaddedRows(usize),
    /// Raw bytes that nothing describes.
    Bytes(usize),
}

/// By step. The dump of the list at `index` has the locator `u64::MAX - index`, which no source reaches.
#[derive(Default)]
pub struct GivenTokens(Vec<Vec<i64>>);

impl GivenTokens {
    /// `given` is a list of ids or the file that holds one. `steps` are those of the run's only sequence.
    pub fn new(given: &str, steps: &BTreeMap<u64, Option<Room>>) -> Result<Self> {
        let lists = read(given)?;
        ensure!(!steps.is_empty(), "the run has no steps");
        if let Some((step, _)) = steps.keys().zip(steps.keys().skip(1)).find(|(step, next)| *next - *step > 1) {
            bail!("the run lacks step {}, so the later tokens have no position", step + 1);
        }
        if lists.len() > 1 {
            ensure!(lists.len() == steps.len(), "they are for {} steps, and the run has {}", lists.len(), steps.len());
            for (list, (step, room)) in lists.iter().zip(steps) {
                let fits = match *room {
                    Some(Room::Rows(rows)) => list.len() == rows,
                    Some(Room::PaddedRows(rows)) => list.len() <= rows,
                    _ => true,
                };
                ensure!(fits, "{} are for step {step}, whose tensors have another number of rows", list.len());
            }
            return Ok(Self(lists));
        }
        let rooms: Option<Vec<Room>> = steps.values().copied().collect();
        let rooms = rooms.with_context(|| format!("a step has no `output` to count them by; {BY_STEP}"))?;
        let (counts, mut ids) = (share_out(lists[0].len(), &rooms)?, lists[0].iter().copied());
        Ok(Self(counts.into_iter().map(|count| ids.by_ref().take(count).collect()).collect()))
    }

    /// Puts a dump before the first of each step.
    pub fn add_to(&self, catalog: &mut Catalog, steps: impl Iterator<Item = u64>) {
        let (others, mut indices) = (std::mem::take(&mut catalog.dumps), steps.zip(0..).collect::<BTreeMap<_, u64>>());
        for dump in others {
            if let Some(index) = dump.kind.has_step().then(|| indices.remove(&dump.step)).flatten() {
                let position = Position { chunk: 0, ..dump.position() };
                catalog.add(Kind::Inputs, position, INPUT_TOKENS, Form::List, Stored::Data, u64::MAX - index);
            }
            catalog.dumps.push(dump);
        }
    }

    pub fn holds(&self, dump: &Dump) -> bool {
        u64::MAX - dump.locator < self.0.len() as u64
    }

    pub fn load(&self, dump: &Dump) -> Result<Loaded<'static>> {
        Loaded::of_ids(&self.0[(u64::MAX - dump.locator) as usize], None)
    }
}

fn read(given: &str) -> Result<Vec<Vec<i64>>> {
    let path = Path::new(given);
    // Among folders that are named after steps, `1/2` is still two tokens.
    if !path.exists() || path.is_dir() {
        return parse(given).with_context(|| format!("`{given:.40}` is neither a file nor a list of ids"));
    }
    read_text(path, MAX_FILE_MIB).and_then(|text| parse(&text)).with_context(|| given.to_owned())
}

fn parse(text: &str) -> Result<Vec<Vec<i64>>> {
    // A comment may hold a `/`, and so does a spreadsheet's `#N/A`.
    let lines: Vec<_> =
        text.split_inclusive(['\n', '\r']).map(|line| line.split_once("# ").map_or(line, |it| it.0)).collect();
    let plain = lines.join("\n");
    let has_steps = plain.contains('/') && !plain.contains('#') && !plain.contains("//");
    let parts: Vec<_> = if has_steps { plain.split('/').collect() } else { vec![text] };
    let list = |(index, part): (usize, &&str)| {
        let ids = token_list::parse(part.as_bytes()).and_then(|ids| match ids.iter().min() {
            None => bail!("it is empty"),
            Some(id @ ..0) => bail!("{id} is no token's id"),
            Some(_) => Ok(ids),
        });
        if parts.len() > 1 { ids.with_context(|| format!("list {}", index + 1)) } else { ids }
    };
    parts.iter().enumerate().map(list).collect()
}

/// How many of `total` tokens each step took. Padding is not left to take up the rest, as it would hide a miscount.
fn share_out(total: usize, rooms: &[Room]) -> Result<Vec<usize>> {
    let bytes = rooms.iter().filter_map(|room| if let Room::Bytes(bytes) = room { Some(*bytes) } else { None });
    let smallest = bytes.min().unwrap_or(1).max(1);
    let rows = |room: &Room| match *room {
        Room::Rows(rows) | Room::PaddedRows(rows) => rows,
        Room::Bytes(bytes) => bytes.div_ceil(smallest),
    };
    let counts: Vec<usize> = rooms.iter().map(rows).collect();
    let all = counts.iter().copied().fold(0, usize::saturating_add);
    if all == total {
        return Ok(counts);
    }
    if matches!(rooms, [Room::Bytes(_)]) || matches!(rooms, [Room::PaddedRows(rows)] if total < *rows) {
        return Ok(vec![total]);
    }
    let has_padding = rooms.iter().any(|room| matches!(room, Room::PaddedRows(2..)));
    match rooms[0] {
        Room::Bytes(_) => bail!("the files' sizes do not show which of the {total} each step took; {BY_STEP}"),
        _ if all < total || !has_padding => {
            bail!("there are {total}, and the run has rows for {all}; give those that were fed to the model")
        }
        _ => bail!("the padding hides which of the {total} each step took; {BY_STEP}"),
    }
}
