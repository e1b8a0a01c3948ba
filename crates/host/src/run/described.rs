//! Raw dumps, read as the tensors that a description says they are.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use llmdump::{Form, Kind, TensorInfo, TokenAxis};

use super::description::{Description, Padding, Rule};
use super::details::Details;
use super::given_tokens::Room;
use super::token_list::INPUT_TOKENS;
use super::{Dump, Run};

#[derive(Default)]
pub struct Described {
    pub description: Description,
    /// The positions of the tokens that each sequence and step took in.
    positions: HashMap<(u32, u64), Range<u64>>,
    /// The steps that have no `input_tokens`, and were taken to be of one token.
    guessed: HashSet<(u32, u64)>,
}

impl Described {
    pub fn new(description: Description) -> Self {
        Self { description, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.description.rules.is_empty()
    }

    /// The first rule that covers a raw dump.
    pub fn rule(&self, dump: &Dump, name: &str) -> Option<&Rule> {
        self.description.rules.iter().find(|rule| dump.form == Form::Bytes && rule.covers(dump, name))
    }

    /// Follows each sequence's `input_tokens`, which the description may itself cover.
    pub fn count_tokens(run: &mut Run) {
        if run.described.description.rules.iter().all(|rule| rule.token_axis.is_none()) {
            return;
        }
        let (mut positions, mut ends) = (HashMap::<_, Range<u64>>::new(), HashMap::new());
        let (mut last_steps, mut guessed) = (HashMap::<_, u64>::new(), HashSet::new());
        for dump in run.dumps().iter().filter(|dump| dump.kind.has_step()) {
            let step = (dump.sequence, dump.step);
            if run.followed(dump.sequence).unfed.contains(&dump.step) && !positions.contains_key(&step) {
                // The steps that were not dumped took one token each too.
                let start = match (ends.get(&dump.sequence), last_steps.get(&dump.sequence)) {
                    (Some(end), Some(last)) => dump.step.saturating_sub(*last).saturating_sub(1).saturating_add(*end),
                    _ => continue,
                };
                positions.insert(step, start..start.saturating_add(1));
                guessed.insert(step);
                ends.insert(dump.sequence, start.saturating_add(1));
                last_steps.insert(dump.sequence, dump.step);
            }
            if dump.kind != Kind::Inputs || run.name(dump) != INPUT_TOKENS {
                continue;
            }
            let Some(details) = run.describe(dump).ok().filter(Details::is_numeric) else { continue };
            let info = details.info();
            let follows = positions.get(&step).map(|earlier| earlier.start).or(ends.get(&dump.sequence).copied());
            let (start, count) = match info.tokens() {
                Some(at) => (at.first_position, info.shape()[at.axis] - at.padding_before - at.padding_after),
                None => (follows.unwrap_or(0), info.elements()),
            };
            let end = start.saturating_add(count as u64);
            positions.insert(step, start..end);
            ends.insert(dump.sequence, end);
            last_steps.insert(dump.sequence, dump.step);
        }
        (run.described.positions, run.described.guessed) = (positions, guessed);
    }

    /// Each step, with what its first layer's output shows of its tokens. That needs no `input_tokens`.
    pub fn rooms(run: &Run) -> BTreeMap<u64, Option<Room>> {
        let room = |dump: &Dump| {
            let raw = run.source.describe(dump).ok()?;
            let rule = run.described.rule(dump, run.name(dump));
            let info = match rule {
                Some(rule) => fit(rule, raw.info().elements()).ok()?,
                None if raw.form == Form::Bytes => return Some(Room::Bytes(raw.info().elements())),
                None => raw.info(),
            };
            let marked = info.tokens().map(|at| (at.axis, at.padding_before + at.padding_after));
            let (axis, padding) = match rule.map(|rule| (rule.token_axis, rule.first_padding)) {
                Some((Some(axis), Padding::Counted { before, after })) => Some((axis, before.saturating_add(after))),
                Some((Some(axis), _)) => return Some(Room::PaddedRows(info.shape()[axis])),
                _ => marked,
            }
            .unzip();
            let rows = axis.map_or(info.elements() / info.shape().last()?.max(&1), |axis| info.shape()[axis]);
            Some(Room::Rows(rows.saturating_sub(padding.unwrap_or(0))))
        };
        let mut rooms = BTreeMap::<_, Option<Room>>::new();
        for dump in run.dumps().iter().filter(|dump| dump.kind.has_step()) {
            let found = rooms.entry(dump.step).or_default();
            if found.is_none() && dump.kind == Kind::ChunkOutput && run.name(dump) == "output" {
                *found = room(dump);
            }
        }
        rooms
    }

    pub fn apply(&self, rule: &Rule, dump: &Dump, raw: &Details) -> Result<Details> {
        let describe = || {
            let mut layout = fit(rule, raw.info().elements())?;
            if let Some(axis) = rule.token_axis {
                layout = layout.with_tokens(self.tokens(rule, dump, axis, layout.shape()[axis])?)?;
            }
            let mut details = Details::new(Form::Tensor, layout).with_scales(rule.scales.clone())?;
            details.context = raw.context.clone();
            details.summary = raw.summary;
            anyhow::Ok(details)
        };
        describe().with_context(|| format!("{} does not fit", rule.label))
    }

    /// A tensor holds the newest tokens that it has room for: of its step, or for a cache, of the whole sequence.
    fn tokens(&self, rule: &Rule, dump: &Dump, axis: usize, size: usize) -> Result<TokenAxis> {
        const UNKNOWN: &str =
            "the step has no input_tokens to count; give --tokens, or padding_before, padding_after and first_position";
        let step = self.positions.get(&(dump.sequence, dump.step));
        let free = || {
            let step = step.context(UNKNOWN)?;
            let tokens = if dump.kind == Kind::Cache { step.end } else { step.end - step.start };
            anyhow::Ok((size as u64).saturating_sub(tokens) as usize)
        };
        let is_first = step.is_some_and(|step| step.start == 0);
        let (before, after) = match if is_first { rule.first_padding } else { rule.padding } {
            Padding::Counted { before, after } => (before, after),
            Padding::Left => (free()?, 0),
            Padding::Right => (0, free()?),
        };
        let held = size.saturating_sub(before).saturating_sub(after) as u64;
        let is_guessed = self.guessed.contains(&(dump.sequence, dump.step)) && held != 1 && dump.kind != Kind::Cache;
        let first_position = match (rule.first_position, step.filter(|_| !is_guessed)) {
            (Some(position), _) => position,
            (None, Some(step)) if dump.kind == Kind::Cache => step.end.saturating_sub(held),
            (None, Some(step)) if dump.kind == Kind::Response || held == 1 => {
                step.end.saturating_sub(held).max(step.start)
            }
            (None, Some(step)) => step.start,
            (None, None) => (dump.step == 0).then_some(0).context(UNKNOWN)?,
        };
        Ok(TokenAxis::new(axis, first_position).padded(before, after))
    }
}

fn fit(rule: &Rule, bytes: usize) -> Result<TensorInfo<'static>> {
    let dtype = rule.dtype;
    let (per_block, bits) = dtype.block().context("the dtype has no size")?;
    let known = rule.shape.iter().flatten().fold(1usize, |product, &size| product.saturating_mul(size));
    let elements = (bytes.saturating_mul(8) / bits).saturating_mul(per_block);
    let shape: Vec<_> = rule.shape.iter().map(|size| size.unwrap_or(elements / known.max(1))).collect();
    let info = TensorInfo::new(dtype, &shape)?;
    let needed = info.byte_len().unwrap_or(0);
    ensure!(
        needed == bytes,
        "{dtype} {shape:?} takes {needed} bytes, but the file has {bytes}, which is {elements} elements; \
         correct its dtype or shape (one size may be -1)"
    );
    Ok(info)
}
