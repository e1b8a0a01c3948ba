//! What the page draws beside the verdict.

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct View {
    /// What was compared, as labels and paths.
    pub inputs: Vec<(String, String)>,
    pub columns: Columns,
    pub rows: Vec<Row>,
}

/// The positions on the map, in columns of equal size.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Columns {
    pub first: u64,
    pub size: u64,
    pub count: u64,
}

/// One name of one chunk, over all steps. The errors are those of the median token.
#[derive(Serialize)]
pub struct Row {
    pub chunk: Option<u64>,
    pub name: String,
    pub reference_name: String,
    pub role: String,
    pub is_first: bool,
    pub error: Option<f32>,
    pub update_error: Option<f32>,
    pub baseline_update_error: Option<f32>,
    pub distance_from_baseline: Option<f32>,
    pub smallest_fault: Option<f32>,
    /// The strongest test's figure over its limit, at most `f32::MAX`.
    pub score: f32,
    pub sign: Option<String>,
    pub spots: Vec<Option<Spot>>,
}

/// The most suspect token of a column.
#[derive(Clone, Copy, Serialize)]
pub struct Spot {
    pub step: u64,
    pub position: u64,
    pub token: Option<i64>,
    pub head: Option<u32>,
    /// How many times the error that noise explains. `None` for NaN and infinity.
    pub excess: Option<f32>,
    pub error: f32,
    pub update_error: f32,
    pub baseline_update_error: Option<f32>,
}
