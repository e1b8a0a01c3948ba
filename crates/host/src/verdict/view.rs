//! What the text, the page and the CSV show beside the verdict. It is not in the JSON: the method must stay free to change.

use serde::{Deserialize, Serialize};

use super::{Stage, nan_for_null};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    pub command: Command,
    /// What was compared, as labels and paths.
    pub inputs: Vec<(String, String)>,
    pub stages: Vec<StageText>,
    /// By position.
    pub tokens: Vec<Token>,
    /// The prompt and its continuations, with their labels.
    pub texts: Vec<(String, String)>,
    pub rows: Vec<Row>,
    /// Set if the rows keep only one cell for each of these.
    #[serde(skip)]
    pub columns: Option<Columns>,
}

impl View {
    pub fn token_at(&self, position: u64) -> Option<&Token> {
        self.tokens.get(self.tokens.binary_search_by_key(&position, |token| token.position).ok()?)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    #[default]
    Diff,
    Diagnose,
}

/// What was checked, or why nothing could be.
#[derive(Deserialize)]
pub struct StageText {
    pub stage: Stage,
    pub text: String,
    /// No fault was found in it, but that proves nothing.
    #[serde(default)]
    pub is_in_doubt: bool,
}

#[derive(Deserialize)]
pub struct Token {
    pub position: u64,
    pub id: i64,
    pub text: Option<String>,
}

/// One tensor over all steps. `error` and `noise` are the median token's, as shares of what the layer adds.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Row {
    pub stage: Stage,
    pub label: String,
    pub chunk: Option<u64>,
    pub layers: Option<(u64, u64)>,
    pub error: Option<f32>,
    pub noise: Option<f32>,
    /// The figure that was held against `limit`: the median of the cells', unless `test` says otherwise.
    pub excess: Option<f32>,
    pub limit: Option<f32>,
    #[serde(skip)]
    pub test: Option<Test>,
    pub smallest_fault: Option<f32>,
    /// It lies inside a layer, and is shown on request.
    pub is_inner: bool,
    /// The verdict names it, whatever its figures.
    pub is_named: bool,
    pub cells: Vec<Cell>,
}

/// One of the signs of `diff`.
pub struct Test {
    pub name: &'static str,
    /// Its result.
    pub text: String,
    /// Whether its figure is a share, not a multiple.
    pub is_share: bool,
}

/// One token of a row.
#[derive(Clone, Copy, Deserialize)]
pub struct Cell {
    pub position: u64,
    pub step: u64,
    /// How many times the error that noise explains.
    #[serde(deserialize_with = "nan_for_null")]
    pub excess: f32,
    /// `None` where tokens are judged only together.
    pub limit: Option<f32>,
    pub error: Option<f32>,
    /// The verdict names it, whatever its `excess`.
    #[serde(skip)]
    pub is_named: bool,
}

impl Cell {
    pub fn is_over(&self) -> bool {
        self.is_named || self.excess.is_nan() || self.limit.is_some_and(|limit| self.excess > limit)
    }

    /// The more suspect of the two.
    pub fn worse(self, other: Self) -> Self {
        let rank = |cell: &Self| (cell.is_over(), cell.excess.is_nan(), cell.excess);
        if rank(&other) > rank(&self) { other } else { self }
    }
}

/// Positions in columns of equal size, whose number does not grow with the run.
#[derive(Clone, Copy, Serialize)]
pub struct Columns {
    pub first: u64,
    pub size: u64,
    pub count: u64,
}

impl Default for Columns {
    fn default() -> Self {
        Self::spanning(0, 0)
    }
}

impl Columns {
    const MAX: u64 = 64;

    pub fn spanning(first: u64, end: u64) -> Self {
        let length = end.saturating_sub(first).max(1);
        let size = length.div_ceil(Self::MAX);
        Self { first, size, count: length.div_ceil(size) }
    }

    pub fn of(self, position: u64) -> usize {
        (position.saturating_sub(self.first) / self.size).min(self.count - 1) as usize
    }

    /// The most suspect cell of each column.
    pub fn worst(self, cells: impl Iterator<Item = Cell>) -> Vec<Option<Cell>> {
        let mut worst: Vec<Option<Cell>> = vec![None; self.count as usize];
        for cell in cells {
            let slot = &mut worst[self.of(cell.position)];
            *slot = Some(slot.map_or(cell, |held| held.worse(cell)));
        }
        worst
    }
}
