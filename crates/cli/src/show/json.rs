//! A dump, for programs.

use llmdump::{Form, Scalar, Tensor};
use llmdump_host::inspect::Bin;
use llmdump_host::run::DumpFields;
use serde::{Serialize, Serializer};

use super::Shown;
use super::text::bytes_of;

#[derive(Serialize)]
pub struct Report<'a> {
    #[serde(flatten)]
    dump: DumpFields<'a>,
    min_at: Option<Vec<usize>>,
    max_at: Option<Vec<usize>>,
    first_nan_at: Option<Vec<usize>>,
    histogram: &'a [Bin],
    text: Option<String>,
    values_shape: Option<&'a [usize]>,
    values: Option<Flat<'a>>,
}

impl<'a> Report<'a> {
    pub fn of(shown: &'a Shown<'_>) -> Self {
        let [min_at, max_at, first_nan_at] = shown.extremes();
        let tensor = shown.tensor.as_ref();
        let text = tensor.filter(|_| shown.details.form == Form::Text).map(bytes_of);
        Self {
            dump: DumpFields::of(shown.run, shown.dump, Some(shown.details), shown.statistics),
            min_at,
            max_at,
            first_nan_at,
            histogram: shown.spread.as_ref().map_or(&[], |(_, distribution)| &distribution.histogram),
            text: text.map(|text| String::from_utf8_lossy(&text).into_owned()),
            values_shape: tensor.map(|tensor| tensor.info().shape()),
            values: tensor.map(Flat),
        }
    }
}

/// The elements in row-major order.
struct Flat<'a>(&'a Tensor<'a>);

impl Serialize for Flat<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..).map_while(|index| self.0.get(index)).map(Element))
    }
}

struct Element(Scalar);

impl Serialize for Element {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Scalar::Bool(value) => serializer.serialize_bool(value),
            Scalar::Int(value) => serializer.serialize_i64(value),
            Scalar::UInt(value) => serializer.serialize_u64(value),
            // JSON has no word for these, and Python's `float` reads the strings.
            float if !float.to_f64().is_finite() => serializer.collect_str(&float),
            float => serializer.serialize_f64(float.to_f64()),
        }
    }
}
