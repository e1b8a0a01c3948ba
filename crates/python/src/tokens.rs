//! Every dump of the tokens that a model was fed, repeats included, for the reference to feed them again.

use anyhow::{Context as _, Result, bail, ensure};
use llmdump::{DType, Form, Kind, TokenAxis};
use llmdump_host::run::{Details, Dump, EARLIER_TOKENS, INPUT_TOKENS, Run, Stored};
use pyo3::prelude::*;

use crate::call::host;
use crate::run::{Handle, extension};

/// The fields of `llmdump_torch._steps.TokenDump`.
#[derive(IntoPyObject)]
pub struct TokenDump {
    name: String,
    step: u64,
    position: Option<u64>,
    is_counted: bool,
    tokens: Option<Vec<i64>>,
    loss: String,
}

impl TokenDump {
    fn new(name: &str, step: u64) -> Self {
        Self { name: name.into(), step, position: None, is_counted: false, tokens: None, loss: String::new() }
    }
}

/// The sequence's token dumps in the order made, and the step after the last of the sequence before.
#[pyfunction]
pub fn token_dumps(py: Python<'_>, handle: &Handle) -> PyResult<(Vec<TokenDump>, u64)> {
    let run = &*handle.run;
    host(py, || {
        let dumps = run.sequence_with_repeats(Some(handle.sequence))?;
        let holds_tokens =
            |dump: &Dump| dump.kind == Kind::Inputs && matches!(run.name(dump), INPUT_TOKENS | EARLIER_TOKENS);
        let mut found = Vec::new();
        for step in dumps.chunk_by(|a, b| a.step == b.step) {
            let number = step.iter().find(|dump| dump.kind.has_step()).map(|dump| dump.step);
            let followed = number.and_then(|number| run.followed(handle.sequence).tokens.get_key_value(&number));
            found.extend(
                followed.map(|(step, token)| TokenDump {
                    tokens: Some(vec![*token]),
                    ..TokenDump::new(INPUT_TOKENS, *step)
                }),
            );
            // Raw bytes give way to the same tokens in a form that needs no description.
            let gives_way = |dump: &Dump| {
                dump.form == Form::Bytes
                    && step.iter().any(|other| other.name_id == dump.name_id && other.form != Form::Bytes)
            };
            for (at, dump) in step.iter().enumerate().filter(|(_, dump)| holds_tokens(dump) && !gives_way(dump)) {
                let failure = || format!("cannot read tokens from {}{}", run.address(dump), extension(dump));
                found.push(read(run, dump, &step[at + 1..]).with_context(failure)?);
            }
        }
        run.require_unchanged()?;
        if let Some(problem) = run.catalog().problems.listed.first().filter(|_| found.is_empty()) {
            bail!(
                "{} is damaged, and has no {INPUT_TOKENS}: {}: {}",
                run.path().display(),
                problem.place,
                problem.what
            );
        }
        let is_before = |dump: &&Dump| dump.kind.has_step() && Some(dump.sequence) == handle.sequence.checked_sub(1);
        Ok((found, run.dumps().iter().rfind(is_before).map_or(0, |dump| dump.step.saturating_add(1))))
    })
}

/// `later` is the rest of the dump's step.
fn read(run: &Run, dump: &Dump, later: &[&Dump]) -> Result<TokenDump> {
    let mut found = TokenDump::new(run.name(dump), dump.step);
    let damaged = |error: anyhow::Error| format!("they are damaged ({error:#})");
    let details = match run.describe(dump) {
        Ok(details) => details,
        Err(error) => return Ok(TokenDump { loss: damaged(error), ..found }),
    };
    let marked = match details.info().tokens() {
        Some(axis) => Some((axis, dump)),
        None if found.name == EARLIER_TOKENS => Some((TokenAxis::new(0, 0), dump)),
        None => borrowed_axis(run, details.info().elements(), later),
    };
    found.position = marked.map(|(axis, _)| axis.first_position);
    found.is_counted = marked.is_some_and(|(_, source)| source.form == Form::Bytes && found.name == INPUT_TOKENS);
    match (dump.stored, run.load(dump)) {
        (Stored::Summary, _) => found.loss = "only a summary of them was stored".into(),
        (Stored::Replaced, _) => found.loss = "a later dump of that step replaced them".into(),
        (_, Err(error)) => found.loss = damaged(error),
        (_, Ok(loaded)) => {
            require_ids(&details)?;
            let (before, after) = marked.map_or((0, 0), |(axis, _)| (axis.padding_before, axis.padding_after));
            let end = details.info().elements().saturating_sub(after);
            found.tokens = Some(loaded.ids().take(end).skip(before).collect());
        }
    }
    Ok(found)
}

/// A list has no token axis, but a tensor of its step with a row for each of its `count` tokens may.
fn borrowed_axis<'a>(run: &Run, count: usize, later: &[&'a Dump]) -> Option<(TokenAxis, &'a Dump)> {
    let same_call = later.iter().take_while(|dump| run.name(dump) != INPUT_TOKENS || dump.form == Form::Bytes);
    let tensors = same_call.filter(|dump| matches!(dump.kind, Kind::Inputs | Kind::ChunkOutput));
    tensors.filter(|dump| run.name(dump) != EARLIER_TOKENS).find_map(|dump| {
        let details = run.describe(dump).ok()?;
        let axis = details.info().tokens()?;
        let rows = details.info().shape()[axis.axis];
        if rows - axis.padding_before - axis.padding_after == count {
            return Some((TokenAxis::new(0, axis.first_position), *dump));
        }
        (rows == count).then_some((axis, *dump))
    })
}

fn require_ids(details: &Details) -> Result<()> {
    use DType::{I8, I16, I32, I64, U8, U16, U32, U64};
    let info = details.info();
    let (dtype, shape) = (info.dtype(), info.shape());
    match details.form {
        Form::Bytes => bail!("they are raw bytes; give their dtype with --describe"),
        Form::Text => bail!("it is not a whole list, such as {{1, 2, 3}}"),
        _ if info.elements() == 0 => return Ok(()),
        _ => ensure!(matches!(dtype, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64), "it holds {dtype}, not integers"),
    }
    let is_batch = shape.iter().filter(|size| **size > 1).count() > 1;
    ensure!(!is_batch, "its shape {shape:?} is a batch, and a reference follows one sequence");
    Ok(())
}
