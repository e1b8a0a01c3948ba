//! The JSON that describes a dump: a line of a tree's index. Exports and `--json` use the same keys.

use std::borrow::Cow;

use anyhow::{Context as _, Error, Result, anyhow};
use llmdump::{DType, Form, Kind, Position, Summary, TensorInfo, TokenAxis};
use serde::{Deserialize, Serialize};

use super::details::{Context, Details, Scales};
use super::{Dump, Run};

#[derive(Deserialize, Serialize)]
pub struct DumpLine<'a> {
    #[serde(borrow)]
    pub dump: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(default)]
    sequence: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    chunk: Option<u64>,
    #[serde(borrow, default)]
    form: Cow<'a, str>,
    #[serde(borrow, default)]
    dtype: Cow<'a, str>,
    shape: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    quantization: Option<Scales>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens: Option<Tokens>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<Context>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<SummaryFields>,
}

/// A [`TokenAxis`] as JSON holds it.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Tokens {
    axis: usize,
    first_position: u64,
    padding_before: usize,
    padding_after: usize,
}

impl From<TokenAxis> for Tokens {
    fn from(TokenAxis { axis, first_position, padding_before, padding_after, .. }: TokenAxis) -> Self {
        Self { axis, first_position, padding_before, padding_after }
    }
}

/// A [`Summary`] as JSON holds it.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct SummaryFields {
    min: Option<f64>,
    max: Option<f64>,
    mean: Option<f64>,
    rms: Option<f64>,
    nans: u64,
    positive_infinities: u64,
    negative_infinities: u64,
    zeros: u64,
    saturated: u64,
    hash: String,
}

impl<'a> DumpLine<'a> {
    pub fn new(run: &'a Run, dump: &Dump, details: &Details) -> Self {
        let info = details.info();
        Self {
            dump: run.name(dump).into(),
            kind: dump.kind.name().into(),
            sequence: dump.sequence,
            step: dump.kind.has_step().then_some(dump.step),
            chunk: dump.kind.has_chunk().then_some(dump.chunk),
            form: details.form.name().into(),
            dtype: info.dtype().to_string().into(),
            shape: info.shape().to_vec(),
            file: None,
            bytes: None,
            quantization: info.quantization().map(Scales::of),
            tokens: info.tokens().map(Tokens::from),
            context: details.context.clone(),
            summary: details.summary.map(SummaryFields::from),
        }
    }

    pub(super) fn kind(&self) -> Result<Kind> {
        Kind::ALL.iter().copied().find(|kind| kind.name() == self.kind).ok_or_else(|| unknown("kind", &self.kind))
    }

    /// 0.1.0's `read_steps` took lines with neither a form nor a dtype, which other programs may have written.
    fn is_untyped(&self) -> bool {
        self.form.is_empty() && self.dtype.is_empty()
    }

    /// Gives such a line the type of its file: a list of tokens, or a tensor with the dtype in its header.
    pub(super) fn type_by_file(&mut self, npy_dtype: impl FnOnce(&str) -> Result<DType>) -> Result<()> {
        if self.is_untyped() {
            let form = self.form()?;
            let dtype = match &self.file {
                Some(file) if form == Form::Tensor => npy_dtype(file)?,
                _ => DType::I64,
            };
            (self.form, self.dtype) = (form.name().into(), dtype.to_string().into());
        }
        Ok(())
    }

    pub(super) fn form(&self) -> Result<Form> {
        if self.is_untyped() {
            let is_list = self.file.as_ref().is_some_and(|file| file.ends_with(".txt"));
            return Ok(if is_list { Form::List } else { Form::Tensor });
        }
        Form::ALL.iter().copied().find(|form| form.name() == self.form).ok_or_else(|| unknown("form", &self.form))
    }

    pub(super) fn position(&self) -> Position {
        Position { sequence: self.sequence, step: self.step.unwrap_or(0), chunk: self.chunk.unwrap_or(0) }
    }

    pub(super) fn into_details(self) -> Result<Details> {
        let dtype = self.dtype.parse().map_err(|_| unknown("dtype", &self.dtype))?;
        let mut layout = TensorInfo::new(dtype, &self.shape)?;
        if let Some(Tokens { axis, first_position, padding_before, padding_after }) = self.tokens {
            layout = layout.with_tokens(TokenAxis::new(axis, first_position).padded(padding_before, padding_after))?;
        }
        let mut details = Details::new(self.form()?, layout).with_scales(self.quantization)?;
        details.context = self.context;
        details.summary = self.summary.map(SummaryFields::into_summary).transpose()?;
        Ok(details)
    }
}

/// An index has no checksums, so damage and a later version look alike.
fn unknown(key: &str, value: &str) -> Error {
    if value.is_empty() {
        return anyhow!("it is damaged: it has no {key}");
    }
    anyhow!("its {key}, `{value:.80}`, is not known; if a later version wrote it, update llmdump")
}

impl SummaryFields {
    fn into_summary(self) -> Result<Summary> {
        let mut summary = Summary::default();
        [summary.min, summary.max, summary.mean, summary.rms] =
            [self.min, self.max, self.mean, self.rms].map(|value| value.unwrap_or(f64::NAN));
        summary.nans = self.nans;
        summary.positive_infinities = self.positive_infinities;
        summary.negative_infinities = self.negative_infinities;
        summary.zeros = self.zeros;
        summary.saturated = self.saturated;
        summary.hash = u64::from_str_radix(&self.hash, 16).context("its summary's hash is not hexadecimal")?;
        Ok(summary)
    }
}

impl From<Summary> for SummaryFields {
    fn from(summary: Summary) -> Self {
        // JSON has no NaN: serde writes it as null.
        Self {
            min: Some(summary.min),
            max: Some(summary.max),
            mean: Some(summary.mean),
            rms: Some(summary.rms),
            nans: summary.nans,
            positive_infinities: summary.positive_infinities,
            negative_infinities: summary.negative_infinities,
            zeros: summary.zeros,
            saturated: summary.saturated,
            hash: format!("{:016x}", summary.hash),
        }
    }
}
