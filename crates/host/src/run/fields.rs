//! A dump as `--json` and the Python package describe it.

use llmdump::{Origin, Quantization, Summary, TokenAxis};
use serde::Serialize;

use super::index_line::SummaryFields;
use super::{Details, Dump, Place, Run, Stored};

/// A dump without its values. Unlike a line of the index, it has every key every time.
#[derive(Serialize)]
pub struct DumpFields<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    stored: Stored,
    form: &'static str,
    dtype: Option<String>,
    shape: Option<Vec<usize>>,
    quantization: Option<ScaleFields>,
    tokens: Option<TokenFields>,
    context: Option<ContextFields>,
    summary: Option<SummaryFields>,
    statistics: Option<SummaryFields>,
}

impl<'a> DumpFields<'a> {
    /// There are no `details` of a dump whose description is damaged.
    pub fn of(run: &'a Run, dump: &Dump, details: Option<&Details>, statistics: Option<Summary>) -> Self {
        let info = details.map(Details::info);
        Self {
            place: Place::of(run, dump),
            stored: dump.stored,
            form: details.map_or(dump.form, |details| details.form).name(),
            dtype: info.map(|info| info.dtype().to_string()),
            shape: info.map(|info| info.shape().to_vec()),
            quantization: info.and_then(|info| info.quantization()).map(Into::into),
            tokens: info.and_then(|info| info.tokens()).map(Into::into),
            context: details.and_then(Details::origin).map(Into::into),
            summary: details.and_then(|details| details.summary).map(Into::into),
            statistics: statistics.map(Into::into),
        }
    }
}

#[derive(Serialize)]
struct ScaleFields {
    axis: Option<usize>,
    scales: Vec<f32>,
    zero_points: Vec<i32>,
}

impl From<Quantization<'_>> for ScaleFields {
    fn from(from: Quantization<'_>) -> Self {
        let (scales, zero_points) = (0..from.channels()).map(|channel| from.get(channel)).unzip();
        Self { axis: from.axis(), scales, zero_points }
    }
}

#[derive(Serialize)]
struct TokenFields {
    axis: usize,
    first_position: u64,
    padding_before: usize,
    padding_after: usize,
}

impl From<TokenAxis> for TokenFields {
    fn from(TokenAxis { axis, first_position, padding_before, padding_after, .. }: TokenAxis) -> Self {
        Self { axis, first_position, padding_before, padding_after }
    }
}

#[derive(Serialize)]
struct ContextFields {
    id: u64,
    path: String,
    file: String,
    function: String,
    line: u32,
}

impl From<Origin<'_>> for ContextFields {
    fn from(Origin { id, path, file, function, line, .. }: Origin<'_>) -> Self {
        Self { id, path: path.into(), file: file.into(), function: function.into(), line }
    }
}
