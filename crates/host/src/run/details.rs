//! One dump's description and data, owned so that the library's views can borrow from them.

use anyhow::Result;
use llmdump::store::Entry;
use llmdump::{DType, Form, Origin, Quantization, Summary, Tensor, TensorInfo};
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;

/// The owned form of a [`Quantization`], as an index holds it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Scales {
    pub axis: Option<usize>,
    #[serde(deserialize_with = "null_as_nan")]
    pub scales: Vec<f32>,
    #[serde(default)]
    pub zero_points: Vec<i32>,
}

fn null_as_nan<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Vec<f32>, D::Error> {
    Ok(Vec::<Option<f32>>::deserialize(json)?.into_iter().map(|scale| scale.unwrap_or(f32::NAN)).collect())
}

impl Scales {
    pub fn of(quantization: Quantization<'_>) -> Self {
        let (scales, zero_points) = (0..quantization.channels()).map(|channel| quantization.get(channel)).unzip();
        Self { axis: quantization.axis(), scales, zero_points }
    }

    fn view(&self) -> Quantization<'_> {
        match self.axis {
            Some(axis) => Quantization::per_axis(axis, &self.scales, &self.zero_points),
            None => Quantization::per_tensor(
                self.scales.first().copied().unwrap_or(f32::NAN),
                self.zero_points.first().copied().unwrap_or(0),
            ),
        }
    }
}

/// The owned form of an [`Origin`].
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Context {
    /// Its number in the process.
    pub id: u64,
    /// Its name, after those of its parents.
    pub path: String,
    /// The source file.
    pub file: String,
    /// The function.
    pub function: String,
    /// The line.
    pub line: u32,
}

/// Everything about a dump but its data.
#[derive(Clone, Debug)]
pub struct Details {
    /// As the dump's, but raw bytes that a description covers are a tensor here.
    pub form: Form,
    /// Without the quantization, which borrows from `scales`.
    layout: TensorInfo<'static>,
    scales: Option<Scales>,
    /// The debug context that it was made under.
    pub context: Option<Context>,
    /// The summary that the run stored, if it did.
    pub summary: Option<Summary>,
}

impl Details {
    pub(super) fn new(form: Form, layout: TensorInfo<'static>) -> Self {
        Self { form, layout, scales: None, context: None, summary: None }
    }

    pub(super) fn of_entry(entry: &Entry<'_>) -> Result<Self> {
        let mut layout = TensorInfo::new(entry.info.dtype(), entry.info.shape())?;
        if let Some(tokens) = entry.info.tokens() {
            layout = layout.with_tokens(tokens)?;
        }
        let context = entry.origin.map(|Origin { id, path, file, function, line, .. }| Context {
            id,
            path: path.into(),
            file: file.into(),
            function: function.into(),
            line,
        });
        let scales = entry.info.quantization().map(Scales::of);
        Ok(Self { form: entry.form, layout, scales, context, summary: entry.summary })
    }

    pub(super) fn flat(form: Form, dtype: DType, elements: usize) -> Result<Self> {
        Ok(Self::new(form, TensorInfo::new(dtype, &[elements])?))
    }

    pub(super) fn with_scales(mut self, scales: Option<Scales>) -> Result<Self> {
        if let Some(scales) = &scales {
            self.layout.with_quantization(scales.view())?;
        }
        self.scales = scales;
        Ok(self)
    }

    /// The same scales for another shape, if they fit it.
    pub(super) fn reshaped(self, layout: TensorInfo<'static>) -> Result<Self> {
        Self::new(self.form, layout).with_scales(self.scales)
    }

    /// Its dtype, shape, scales and token axis.
    pub fn info(&self) -> TensorInfo<'_> {
        let quantized = self.scales.as_ref().and_then(|scales| self.layout.with_quantization(scales.view()).ok());
        quantized.unwrap_or(self.layout)
    }

    /// What describes the data once it has been given `layout`, with its scales applied unless `raw`.
    pub(crate) fn exported_as(mut self, layout: TensorInfo<'static>, raw: bool) -> Self {
        // Blocks and unknown dtypes that are passed on as bytes are still what they were.
        let dtype = self.layout.dtype();
        let stays_bytes = !dtype.is_decodable() || raw && matches!(dtype, DType::Ggml(_));
        if !stays_bytes && (layout.dtype() != dtype || !raw && self.scales.is_some()) {
            self.layout = self.layout.tokens().and_then(|tokens| layout.with_tokens(tokens).ok()).unwrap_or(layout);
            self.scales.take_if(|_| !raw);
            self.summary = None;
        }
        self
    }

    /// Whether the data can be read as numbers.
    pub fn is_numeric(&self) -> bool {
        !matches!(self.form, Form::Text | Form::Bytes) && self.layout.dtype().is_decodable()
    }

    /// The stored summary, unless it is only a hash, as that of raw bytes stays when they are described.
    pub fn counted_summary(&self) -> Option<Summary> {
        let has_counted = |summary: &Summary| {
            let non_finite = [summary.nans, summary.positive_infinities, summary.negative_infinities];
            !summary.min.is_nan() || non_finite != [0; 3] || self.layout.elements() == 0
        };
        self.summary.filter(has_counted)
    }

    /// The context, as the library takes it.
    pub fn origin(&self) -> Option<Origin<'_>> {
        let Context { id, path, file, function, line } = self.context.as_ref()?;
        Some(Origin::new(*id, path).at(function, file, *line))
    }
}

/// A dump with a copy of its data.
pub struct Loaded<'run> {
    details: Details,
    bytes: Bytes<'run>,
}

impl<'run> Loaded<'run> {
    pub(super) fn new(details: Details, bytes: impl Into<Bytes<'run>>) -> Result<Self> {
        let bytes = bytes.into();
        Tensor::from_info(details.info(), &bytes)?;
        Ok(Self { details, bytes })
    }

    pub(super) fn of_ids(ids: &[i64], context: Option<Context>) -> Result<Self> {
        let details = Details { context, ..Details::flat(Form::List, DType::I64, ids.len())? };
        Self::new(details, ids.iter().flat_map(|id| id.to_le_bytes()).collect::<Vec<_>>())
    }

    /// The same bytes, understood anew.
    pub(super) fn described_as(self, details: Details) -> Result<Self> {
        Self::new(details, self.bytes)
    }

    /// Everything but the data.
    pub fn details(&self) -> &Details {
        &self.details
    }

    /// The elements in row-major order, little-endian, at any alignment.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Text and raw bytes are `u8`; a number and a list have the dtype that they were dumped with.
    pub fn tensor(&self) -> Tensor<'_> {
        Tensor::from_info(self.details.info(), self.bytes()).expect("`new` checked that the data fits")
    }

    /// The elements as token ids, padding included.
    pub fn ids(&self) -> impl Iterator<Item = i64> {
        let tensor = self.tensor();
        (0..).map_while(move |index| tensor.get(index)).map(|id| id.to_f64() as i64)
    }
}
