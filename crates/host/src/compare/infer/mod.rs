//! Works out what a run's raw dumps are, from their sizes and from which reading is most like the model's own values.
//!
//! The result is a description, which is then read as a user's would be. So the one that is offered is the one that
//! was used. Scales are left out of it until the comparison has fitted them.

mod caches;
mod expected;
mod forms;
mod layers;
mod likeness;
mod offer;
mod padding;
mod raw;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::align::{Key, Mapping, Placed, Role, Side};
use crate::run::Run;
use crate::verdict::{Code, Inferred, Remark, Verdict};
pub use expected::Expected;
use offer::Offer;
use raw::Raw;

/// What was worked out about one run.
#[derive(Default)]
pub struct Inference {
    /// The run as it is now read. `None` if nothing was inferred.
    pub run: Option<Arc<Run>>,
    /// Why a match would be no sure thing.
    pub(super) reasons: Vec<Remark>,
    warnings: Vec<Remark>,
    notes: Vec<Remark>,
    offer: Offer,
}

impl Inference {
    /// The `reasons`, `warnings`, `notes` and `inferred` of a verdict. `scales` are by chunk, and `None` is for the
    /// logits.
    pub fn to_json(&self, scales: &BTreeMap<Option<u64>, f32>) -> serde_json::Value {
        let Self { reasons, warnings, notes, .. } = self;
        serde_json::json!({"reasons": reasons, "warnings": warnings, "notes": notes, "inferred": self.offered(scales)})
    }

    /// The judge has had the reasons.
    pub(super) fn report(&self, scales: &BTreeMap<Option<u64>, f32>, verdict: &mut Verdict) {
        verdict.notes.splice(..0, self.notes.iter().cloned());
        verdict.warnings.splice(..0, self.warnings.iter().cloned());
        verdict.inferred = self.offered(scales);
    }

    fn offered(&self, scales: &BTreeMap<Option<u64>, f32>) -> Option<Inferred> {
        self.run.as_ref().map(|_| Inferred { description: self.offer.text(scales), dumpkv: self.offer.dumpkv() })
    }

    fn refused(why: String) -> Self {
        Self { reasons: vec![Code::UnclearReading.with(why)], ..Self::default() }
    }
}

impl Placed<'_> {
    /// The positions at which [`Placed::infer`] needs the values of a model with that many layers. Empty if there is
    /// nothing to infer.
    pub fn positions_to_infer_from(&self, layers: usize) -> Vec<u64> {
        let side = self.side();
        if has_questions(side, layers) { expected::positions(side) } else { Vec::new() }
    }

    /// Reads what the run's description leaves open.
    pub fn infer(&self, expected: &Expected, mapping: &Mapping) -> Result<Inference> {
        infer(self.side(), expected, mapping)
    }
}

/// For `diff`, where the reference stands for the model.
pub(super) fn beside(side: &Side<'_>, reference: &Side<'_>, mapping: &Mapping) -> Result<Inference> {
    let expected = has_questions(side, reference.chunks().len()).then(|| Expected::of(reference, side)).flatten();
    expected.map_or(Ok(Inference::default()), |expected| infer(side, &expected, mapping))
}

fn has_questions(side: &Side<'_>, layers: usize) -> bool {
    !side.timeline.tokens.is_empty() && (lacks_layers(side, layers) || !Raw::stages(side).is_empty())
}

fn has_raw_outputs(side: &Side<'_>) -> bool {
    side.series.values().any(|series| series.key.role() == Role::Layer && raw::was_raw(series))
}

/// Whether a description gives the outputs a shape, and does not say which part of the model each ends.
fn lacks_layers(side: &Side<'_>, layers: usize) -> bool {
    let chunks = side.chunks();
    let width = |chunk: Option<&u64>| Some(side.series[&Key::output(*chunk?)].pieces.first()?.width());
    let has_fewer = chunks.last().is_some_and(|last| last.saturating_add(1) < layers as u64);
    let may_end_in_logits = width(chunks.first()) != width(chunks.last());
    has_raw_outputs(side) && (has_fewer && side.layers_per_chunk().is_none() || may_end_in_logits)
}

fn infer(side: &Side<'_>, expected: &Expected, mapping: &Mapping) -> Result<Inference> {
    let mut inference = Inference { offer: Offer::after(side.run.description()), ..Inference::default() };
    let mut stages = Raw::stages(side);
    // The layers can be judged without the embeddings or the logits.
    stages.retain(|raw| raw.role() == Role::Layer || forms::has_one(raw, expected));
    if stages.is_empty() && !lacks_layers(side, expected.layers.len()) {
        return Ok(Inference::default());
    }
    // The result is TOML, whose integers are signed.
    if let Some(series) = side.series.values().find(|series| i64::try_from(series.key.chunk).is_err()) {
        return Ok(Inference::refused(format!("no model has a chunk like that of {}", side.run.address(series.first))));
    }
    let read =
        forms::choose(&stages, expected).and_then(|forms| Ok((padding::find(&stages, &forms, expected)?, forms)));
    let (padding, forms) = match read {
        Ok(read) => read,
        Err(why) => return Ok(Inference::refused(why)),
    };
    if let Some(step) = side.run.followed(side.sequence).tokens.keys().next() {
        let text = format!("from step {step} on, a step's token is the `sampled_token` of the step before");
        inference.notes.push(Code::Inferred.with(text));
    }
    inference.notes.extend(forms::note(&stages, &forms).map(|text| Code::Inferred.with(text)));
    inference.notes.extend(padding.note().map(|text| Code::Inferred.with(text)));
    inference.warnings.extend(padding.doubt().map(|text| Code::UnclearReading.with(text)));
    inference.offer.add_stages(&stages, &forms, padding);

    let typed = side.run.described_by(&inference.offer.text(&BTreeMap::new()))?;
    let typed = Placed::new(&typed, Some(side.sequence), mapping)?;
    let logits_chunk = layers::logits_chunk(typed.side(), expected, &stages, &forms);
    if let Some(chunk) = logits_chunk.filter(|_| side.run.logits_chunk().is_none()) {
        inference.notes.push(Code::Inferred.with(format!("the output of chunk {chunk} was read as the logits")));
        inference.offer.logits_chunk = Some(chunk);
    }
    let caches = Raw::caches(side);
    let mut layers = None;
    if side.layers_per_chunk().is_none() && has_raw_outputs(side) {
        let split = match layers::split(typed.side(), expected, &caches, logits_chunk) {
            Ok(split) => split,
            Err(why) => return Ok(Inference::refused(why)),
        };
        inference.notes.extend(split.note().map(|text| Code::ChunksGrouped.with(text)));
        inference.reasons.extend(split.doubt.map(|text| Code::UnclearReading.with(text)));
        inference.offer.layers = split.sizes.clone();
        layers = Some(split.sizes);
    }
    let layouts = caches::layouts(&caches, expected, layers.as_deref().unwrap_or_default());
    inference.notes.extend(caches::note(&layouts).map(|text| Code::Inferred.with(text)));
    inference.offer.add_caches(&caches, &layouts);
    inference.run = Some(Arc::new(side.run.described_by(&inference.offer.text(&BTreeMap::new()))?));
    Ok(inference)
}
