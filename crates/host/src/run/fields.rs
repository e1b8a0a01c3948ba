//! A dump as `--json` and the Python package describe it.

use llmdump::Summary;
use serde::Serialize;

use super::details::{Context, Scales};
use super::index_line::{SummaryFields, Tokens};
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
    quantization: Option<Scales>,
    tokens: Option<Tokens>,
    context: Option<Context>,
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
            quantization: info.and_then(|info| info.quantization()).map(Scales::of),
            tokens: info.and_then(|info| info.tokens()).map(Into::into),
            context: details.and_then(|details| details.context.clone()),
            summary: details.and_then(|details| details.summary).map(Into::into),
            statistics: statistics.map(Into::into),
        }
    }
}
