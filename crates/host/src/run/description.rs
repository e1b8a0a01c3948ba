//! The TOML file that says which dumps a folder's files are, and what raw dumps hold.

use std::num::NonZeroU16;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use llmdump::__private::{Names, Ranges};
use llmdump::{DType, Kind};
use serde::Deserialize;
use toml::{Table, Value};

use super::Dump;
use super::details::Scales;
use super::pattern::{self, Pattern};
use super::toml_file::{self, fields, keyword};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    tensor: Vec<Table>,
    #[serde(default)]
    file: Vec<Table>,
    layers_per_chunk: Option<LayersPerChunk>,
    logits_chunk: Option<u64>,
}

#[derive(Default)]
pub struct Description {
    pub rules: Vec<Rule>,
    pub patterns: Vec<Pattern>,
    pub layers_per_chunk: Option<LayersPerChunk>,
    /// The chunk whose `output` is the logits, as where the model has no separate head.
    pub logits_chunk: Option<u64>,
    /// All of it, as TOML that more tables can follow.
    pub text: String,
}

/// How many layers a chunk holds.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a number above 0, or a list with one for each chunk")]
pub enum LayersPerChunk {
    /// In every chunk.
    Same(NonZeroU16),
    /// By chunk.
    Each(Vec<NonZeroU16>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    name: String,
    kind: Option<String>,
    steps: Option<Value>,
    chunks: Option<Value>,
    dtype: String,
    shape: Option<Vec<i64>>,
    scale: Option<OneOrMany<f32>>,
    fitted_scale: Option<f32>,
    zero_point: Option<OneOrMany<i32>>,
    scale_axis: Option<usize>,
    token_axis: Option<usize>,
    first_position: Option<u64>,
    padding: Option<String>,
    first_padding: Option<String>,
    padding_before: Option<usize>,
    padding_after: Option<usize>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or a list of numbers, without quotes (zero points are integers)")]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// Which indices of the token axis hold no token.
#[derive(Clone, Copy)]
pub enum Padding {
    Counted {
        before: usize,
        after: usize,
    },
    /// Whatever the step's tokens leave free at the start.
    Left,
    Right,
}

/// One `[[tensor]]` table.
pub struct Rule {
    /// How an error names it.
    pub label: String,
    names: Names,
    kind: Option<Kind>,
    steps: Ranges,
    chunks: Ranges,
    pub dtype: DType,
    /// `None` is the size that follows from the file's length.
    pub shape: Vec<Option<usize>>,
    pub scales: Option<Scales>,
    /// Whether the scale came from a run's values, so that a fault of that run may be in it.
    pub is_fitted: bool,
    pub token_axis: Option<usize>,
    pub first_position: Option<u64>,
    pub padding: Padding,
    /// In the step that starts at position 0.
    pub first_padding: Padding,
}

impl Description {
    pub fn read(path: &Path) -> Result<Self> {
        let description = toml_file::read(path).and_then(|table| Self::new(table, &path.display().to_string()));
        description.with_context(|| format!("cannot use {}", path.display()))
    }

    /// `source` is how an error names it.
    pub fn new(table: Table, source: &str) -> Result<Self> {
        const MAX_PATTERNS: usize = 1000;
        let text = table.iter().map(|(key, value)| (keyword(key), value.clone())).collect::<Table>().to_string();
        let Document { tensor, file, layers_per_chunk, logits_chunk } =
            fields(table).context("outside its `[[tensor]]` and `[[file]]` tables")?;
        ensure!(
            !tensor.is_empty() || !file.is_empty() || layers_per_chunk.is_some() || logits_chunk.is_some(),
            "it has no `[[tensor]]` or `[[file]]` table"
        );
        ensure!(file.len() <= MAX_PATTERNS, "it is over the limit of {MAX_PATTERNS} `[[file]]` tables");
        let rules = (1..).zip(tensor).map(|(number, table)| {
            let label = format!("[[tensor]] {number} of {source}");
            fields(table).and_then(|fields| Rule::new(fields, label)).with_context(|| format!("[[tensor]] {number}"))
        });
        let patterns = (1..)
            .zip(file)
            .map(|(number, table)| fields(table).and_then(Pattern::new).with_context(|| format!("[[file]] {number}")));
        let (rules, patterns) = (rules.collect::<Result<_>>()?, patterns.collect::<Result<_>>()?);
        Ok(Self { rules, patterns, layers_per_chunk, logits_chunk, text })
    }
}

impl Rule {
    fn new(fields: Fields, label: String) -> Result<Self> {
        // People write the file's name as often as the dump's.
        let globs: Vec<_> =
            fields.name.split(',').map(|glob| glob.trim().trim_end_matches(".bin").trim_end_matches(".raw")).collect();
        let kind = fields.kind.as_deref().map(pattern::kind);
        let sizes = fields.shape.unwrap_or(vec![-1]);
        let shape: Vec<_> = sizes.iter().map(|&size| usize::try_from(size).ok()).collect();
        ensure!(
            sizes.iter().all(|&size| size >= -1) && shape.iter().filter(|size| size.is_none()).count() <= 1,
            "shape {sizes:?} may have only one negative size, -1"
        );
        for (key, axis) in [("token_axis", fields.token_axis), ("scale_axis", fields.scale_axis)] {
            ensure!(
                axis.is_none_or(|axis| axis < shape.len()),
                "{key} is not an axis of shape {sizes:?}; they count from 0"
            );
        }
        let padding =
            match (fields.padding.as_deref().map(keyword).as_deref(), fields.padding_before, fields.padding_after) {
                (None | Some("none"), before, after) => {
                    Padding::Counted { before: before.unwrap_or(0), after: after.unwrap_or(0) }
                }
                (Some("left"), None, None) => Padding::Left,
                (Some("right"), None, None) => Padding::Right,
                (Some("left" | "right"), ..) => bail!("give either padding, or padding_before and padding_after"),
                (Some(other), ..) => bail!("padding `{other}` is not left, right or none"),
            };
        let first_padding = match fields.first_padding.as_deref().map(keyword).as_deref() {
            None => padding,
            Some("left") => Padding::Left,
            Some("right") => Padding::Right,
            Some(other) => bail!("first_padding `{other}` is not left or right"),
        };
        let needs_axis =
            fields.first_position.is_some() || !matches!(first_padding, Padding::Counted { before: 0, after: 0 });
        ensure!(fields.token_axis.is_some() || !needs_axis, "padding and first_position need a token_axis");
        ensure!(fields.scale.is_none() || fields.fitted_scale.is_none(), "give either scale or fitted_scale");
        let scale = fields.scale.or(fields.fitted_scale.map(OneOrMany::One));
        Ok(Self {
            label,
            names: Names::parse(&globs.join(",")).context("name")?,
            kind: kind.transpose()?,
            steps: ranges(fields.steps).context("steps")?,
            chunks: ranges(fields.chunks).context("chunks")?,
            dtype: dtype(&fields.dtype)?,
            shape,
            scales: scales(scale, fields.zero_point, fields.scale_axis)?,
            is_fitted: fields.fitted_scale.is_some(),
            token_axis: fields.token_axis,
            first_position: fields.first_position,
            padding,
            first_padding,
        })
    }

    pub fn covers(&self, dump: &Dump, name: &str) -> bool {
        self.kind.is_none_or(|kind| kind == dump.kind)
            && self.steps.contains(dump.step)
            && self.chunks.contains(dump.chunk)
            && self.names.contains(name)
    }
}

fn ranges(value: Option<Value>) -> Result<Ranges> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    Ok(Ranges::parse(&match &value {
        None => String::new(),
        Some(Value::Array(items)) => items.iter().map(text).collect::<Vec<_>>().join(","),
        Some(value) => text(value),
    })?)
}

/// Our names, NumPy's (`int16`) and GGML's (`Q4_0`).
fn dtype(name: &str) -> Result<DType> {
    let spellings = [("bfloat", "bf"), ("float8_", "f8"), ("float", "f"), ("uint", "u"), ("int", "i"), ("fp", "f")];
    let short = spellings.iter().fold(keyword(name), |name, (long, short)| name.replace(long, short));
    let dtype = short.parse::<DType>().or_else(|_| format!("ggml_{short}").parse()).or_else(|_| keyword(name).parse());
    dtype
        .ok()
        .filter(|dtype| dtype.block().is_some())
        .with_context(|| format!("dtype `{name}` is not known; use f32, f16, bf16, i16, u8, i4, ggml_q4_0 or the like"))
}

fn scales(
    scale: Option<OneOrMany<f32>>,
    zero_point: Option<OneOrMany<i32>>,
    axis: Option<usize>,
) -> Result<Option<Scales>> {
    let (axis, scales) = match (scale, axis) {
        (None, None) if zero_point.is_none() => return Ok(None),
        (None, None) => (None, vec![1.0]),
        (Some(OneOrMany::One(scale)), _) => (None, vec![scale]),
        (Some(OneOrMany::Many(scales)), Some(axis)) => (Some(axis), scales),
        _ => bail!("a list of scales and scale_axis go together"),
    };
    ensure!(scales.iter().all(|scale| scale.is_normal()), "a scale must be finite, and not 0");
    let zero_points = match zero_point.unwrap_or(OneOrMany::One(0)) {
        OneOrMany::One(zero_point) => vec![zero_point; scales.len()],
        OneOrMany::Many(zero_points) => zero_points,
    };
    ensure!(zero_points.len() == scales.len(), "there is not one zero point for each scale");
    Ok(Some(Scales { axis, scales, zero_points }))
}
