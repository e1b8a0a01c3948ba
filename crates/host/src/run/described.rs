//! Raw dumps, read as the tensors that a description says they are.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use llmdump::{Form, Kind, TensorInfo, TokenAxis};

use super::description::{Padding, Rule};
use super::details::Details;
use super::{Dump, Run};

#[derive(Default)]
pub struct Described {
    rules: Vec<Rule>,
    /// The positions of the tokens that each sequence and step took in.
    positions: HashMap<(u32, u64), Range<u64>>,
}

impl Described {
    pub fn new(rules: Vec<Rule>) -> Self {
        Self { rules, positions: HashMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The first rule that covers a raw dump.
    pub fn rule(&self, dump: &Dump, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| dump.form == Form::Bytes && rule.covers(dump, name))
    }

    /// Follows each sequence's `input_tokens`, which the description may itself cover.
    pub fn count_tokens(run: &mut Run) {
        if run.described.rules.iter().all(|rule| rule.token_axis.is_none()) {
            return;
        }
        let (mut positions, mut ends) = (HashMap::<_, Range<u64>>::new(), HashMap::new());
        for dump in run.dumps().iter().filter(|dump| dump.kind == Kind::Inputs && run.name(dump) == "input_tokens") {
            let Some(details) = run.describe(dump).ok().filter(Details::is_numeric) else { continue };
            let (info, step) = (details.info(), (dump.sequence, dump.step));
            let follows = positions.get(&step).map(|earlier| earlier.start).or(ends.get(&dump.sequence).copied());
            let (start, count) = match info.tokens() {
                Some(at) => (at.first_position, info.shape()[at.axis] - at.padding_before - at.padding_after),
                None => (follows.unwrap_or(0), info.elements()),
            };
            let end = start.saturating_add(count as u64);
            positions.insert(step, start..end);
            ends.insert(dump.sequence, end);
        }
        run.described.positions = positions;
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
            "the step has no input_tokens to count; give padding_before, padding_after and first_position";
        let step = self.positions.get(&(dump.sequence, dump.step));
        let free = || {
            let step = step.context(UNKNOWN)?;
            let tokens = if dump.kind == Kind::Cache { step.end } else { step.end - step.start };
            anyhow::Ok((size as u64).saturating_sub(tokens) as usize)
        };
        let (before, after) = match rule.padding {
            Padding::Counted { before, after } => (before, after),
            Padding::Left => (free()?, 0),
            Padding::Right => (0, free()?),
        };
        let held = size.saturating_sub(before).saturating_sub(after) as u64;
        let first_position = match (rule.first_position, step) {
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
