//! The result of `diff` and of `diagnose`: one type, with its JSON, its text, its page and its CSV.

mod advice;
mod chart;
mod inferred;
mod output;
mod page;
mod pairs;
mod remark;
mod table;
mod text;
mod tolerance;
mod view;
mod wording;

use std::path::Path;

use anyhow::ensure;
use serde::{Deserialize, Deserializer, Serialize};

use crate::run::Context;
pub(crate) use inferred::Inferred;
pub(crate) use pairs::{Distance, Pairs};
pub(crate) use remark::{Code, Remark};
pub use tolerance::Tolerance;
pub(crate) use view::{Cell, Columns, Row, Test, Token, View};

/// A verdict in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// No fault was found.
    Match,
    /// A fault was found.
    Diverged,
    /// No fault was found, but that proves nothing.
    Inconclusive,
}

/// It serializes as the JSON of docs/json.md, and displays as text, with `{:#}` in colour.
#[derive(Deserialize, Serialize)]
pub struct Verdict {
    /// What it comes to.
    #[serde(rename = "verdict")]
    pub answer: Answer,
    pub(crate) first: Option<Fault>,
    pub(crate) also: Vec<Fault>,
    /// Why it cannot tell.
    pub(crate) reasons: Vec<Remark>,
    pub(crate) warnings: Vec<Remark>,
    /// How the runs were aligned.
    pub(crate) notes: Vec<Remark>,
    /// The stages that the run gave no way to check.
    pub(crate) unchecked: Vec<Stage>,
    pub(crate) logits: Option<Logits>,
    pub(crate) fork: Option<Fork>,
    pub(crate) noise_floor: Option<NoiseFloor>,
    pub(crate) tolerance: Option<Tolerance>,
    pub(crate) compared: Compared,
    #[serde(default)]
    pub(crate) unmatched: Vec<Unmatched>,
    #[serde(skip_deserializing)]
    pub(crate) pairs: Pairs,
    pub(crate) advice: Option<advice::Advice>,
    pub(crate) inferred: Option<Inferred>,
    #[serde(default, skip_serializing)]
    pub(crate) view: View,
}

impl Verdict {
    fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.first.iter().chain(&self.also)
    }
}

/// Refuses, before the work is done, a path that writing the page, the table or the description would refuse after it.
pub fn check_targets(html: Option<&Path>, csv: Option<&Path>, description: Option<&Path>) -> anyhow::Result<()> {
    ensure!(html.is_none() || html != csv, "--html and --csv name the same file");
    ensure!(
        description.is_none() || ![html, csv].contains(&description),
        "--save-description names the same file as the page or the table"
    );
    description.map_or(Ok(()), inferred::check_description_target)?;
    html.map_or(Ok(()), page::check_page_target)?;
    csv.map_or(Ok(()), table::check_csv_target)
}

/// JSON has `null` for NaN and infinity.
fn nan_for_null<'de, D: Deserializer<'de>, T: Deserialize<'de> + From<f32>>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f32::NAN.into()))
}

/// `layer 3` or `layers 3-5`.
pub(crate) fn layers((first, last): (u64, u64)) -> String {
    if first == last { format!("layer {first}") } else { format!("layers {first}-{last}") }
}

/// A part of the path from text to text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Tokens,
    Weights,
    Embeddings,
    #[default]
    Layer,
    Head,
    Sampler,
}

impl Stage {
    pub const ALL: [Self; 6] = [Self::Tokens, Self::Weights, Self::Embeddings, Self::Layer, Self::Head, Self::Sampler];
}

/// How far the run's choice of tokens is from the reference's.
#[derive(Deserialize, Serialize)]
pub(crate) struct Logits {
    #[serde(deserialize_with = "nan_for_null")]
    pub top1_agreement: f64,
    #[serde(deserialize_with = "nan_for_null")]
    pub kl_mean: f64,
    #[serde(deserialize_with = "nan_for_null")]
    pub kl_max: f64,
}

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Fault {
    pub stage: Stage,
    pub path: String,
    pub sequence: u32,
    pub step: u64,
    pub chunk: Option<u64>,
    pub name: String,
    pub kind: String,
    /// The first and last layer in which the fault may lie.
    pub layers: Option<(u64, u64)>,
    pub positions: Vec<u64>,
    /// One for each position, where the run has it.
    pub token_ids: Vec<Option<i64>>,
    pub heads: Vec<u32>,
    pub context: Option<Context>,
    pub evidence: Vec<String>,
    pub cause: Option<Cause>,
}

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Cause {
    /// Scripts depend on it.
    pub code: String,
    pub text: String,
    /// Only if an experiment reproduced the run, or the files themselves show it.
    pub confirmed: bool,
    /// The number that was fitted or read.
    pub value: Option<f64>,
    /// Where in their own code the user should look.
    pub look_at: String,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Fork {
    pub position: u64,
    pub step: u64,
    pub run_token_id: i64,
    pub reference_token_id: i64,
    pub in_prompt: bool,
}

/// The errors in a layer's update that could have gone unseen.
#[derive(Deserialize, Serialize)]
pub(crate) struct NoiseFloor {
    #[serde(deserialize_with = "nan_for_null")]
    pub typical: f32,
    #[serde(deserialize_with = "nan_for_null")]
    pub worst: f32,
    pub worst_chunk: Option<u64>,
}

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Compared {
    pub dump_count: usize,
    pub layer_count: usize,
    pub token_count: usize,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Unmatched {
    pub side: String,
    pub kind: String,
    pub name: String,
    pub chunks: Vec<u64>,
    pub reason: Remark,
}
