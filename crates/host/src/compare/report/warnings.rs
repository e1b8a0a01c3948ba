//! What the reader should know, whatever the verdict.

use std::collections::BTreeSet;
use std::f32::consts::SQRT_2;

use llmdump::Kind;

use crate::compare::align::{Alignment, Role, Series, Side, TOKENS};
use crate::compare::limits::FLOOR;
use crate::compare::measure::{View, Whole};
use crate::compare::signs::Assessment;
use crate::run::{Ending, GIVEN_UP};
use crate::verdict::{Code, Remark};
use crate::words::{counted, ranges};

pub fn all(alignment: &Alignment<'_>, all: &[Assessment<'_>]) -> Vec<Remark> {
    let mut warnings: Vec<Remark> = different_models(alignment.run, alignment.reference).into_iter().collect();
    warnings.extend(alignment.sides().flat_map(of_side));
    warnings.extend(unknown_names(alignment.run, alignment.mapping.run_names()));
    warnings.extend(unknown_names(alignment.reference, alignment.mapping.reference_names()));
    if alignment.baseline.is_some() {
        warnings.extend(partial_baseline(alignment, all));
        warnings.extend(noisier_than_baseline(all));
    }
    warnings.extend(of_wholes(alignment, all));
    warnings
}

fn different_models(run: &Side<'_>, reference: &Side<'_>) -> Option<Remark> {
    let differing = |key: &str| run.run.fact(key).zip(reference.run.fact(key)).filter(|(ours, theirs)| ours != theirs);
    for key in ["model.layers", "model.heads", "model.kv_heads", "model.head_dim"] {
        if let Some((ours, theirs)) = differing(key) {
            let text = format!("the models differ: `{key}` is {ours} in the run and {theirs} in the reference");
            return Some(Code::DifferentModels.with(text));
        }
    }
    let (ours, theirs) = differing("model.fingerprint")?;
    Some(Code::DifferentFingerprints.with(format!(
        "the model files differ (fingerprints {ours} and {theirs}), as they do when one was converted or quantized \
         from the other; check that both come from the same model"
    )))
}

pub fn of_side(side: &Side<'_>) -> Vec<Remark> {
    let (label, catalog, mut warnings) = (side.label, side.run.catalog(), Vec::new());
    if catalog.ending == Ending::Unclosed {
        let last = side.run.dumps().last().map(|dump| format!("; its last dump is {}", side.run.address(dump)));
        warnings.push(Code::Unclosed.with(format!("the {label} did not end cleanly{}", last.unwrap_or_default())));
    }
    for (cause, count) in catalog.drops.iter().filter(|(cause, count)| **count > 0 && *cause != GIVEN_UP) {
        warnings.push(Code::Drops.with(format!("the {label} dropped {} ({cause})", counted(*count as usize, "dump"))));
    }
    let given_up = side.run.token_only_steps(side.run.dumps().iter().filter(|dump| dump.sequence == side.sequence));
    if !given_up.is_empty() {
        let text = format!("the {label} has only the tokens of steps {}, so those were not checked", ranges(given_up));
        warnings.push(Code::StepsGivenUp.with(text));
    }
    warnings.extend(hints(side));
    if side.timeline.tokens.is_empty() && !side.series.is_empty() {
        let text = format!("the {label} has no readable `{TOKENS}`, so other tokens would look like a fault");
        warnings.push(Code::NoTokens.with(text));
    }
    warnings.extend(fitted_scales(side));
    warnings
}

fn fitted_scales(side: &Side<'_>) -> Option<Remark> {
    let is_fitted = |it: &Series<'_>| it.fitted_scale.get().is_some() || side.run.has_fitted_scale(it.first);
    side.series.values().any(is_fitted).then(|| {
        Code::ScalesFitted.with(format!(
            "the scales of the {}'s integers were fitted. That could hide a fault which only multiplies a chunk's \
             whole output, such as a wrong scale; give each `scale` of the export in a description",
            side.label
        ))
    })
}

fn hints(side: &Side<'_>) -> Option<Remark> {
    let (label, steps) = (side.label, side.run.fact("cache.checked_within_steps")?);
    Some(match side.run.fact("cache.stray_write") {
        Some(path) => Code::StrayWrite.with(format!(
            "a cache of the {label} changed where its runtime said that it had not written; that was first seen in \
             {path}, and happened up to {steps} steps before"
        )),
        None => Code::CacheHints.with(format!(
            "the {label}'s caches were read where its runtime said that it wrote; a write anywhere else shows up to \
             {steps} steps late, or not at all if the run ended first"
        )),
    })
}

fn unknown_names<'a>(side: &Side<'_>, names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Remark> {
    let unknown: BTreeSet<_> = names.filter(|name| side.run.catalog().name_id(name).is_none()).collect();
    unknown.into_iter().map(|name| {
        Code::UnknownName.with(format!("the mapping names `{name}`, which the {} does not have", side.label))
    })
}

fn partial_baseline(alignment: &Alignment<'_>, all: &[Assessment<'_>]) -> Option<Remark> {
    let stages = all.iter().filter(|found| found.pair.role.is_stage());
    let [compared, covered] =
        [View::Run, View::Noise].map(|view| stages.clone().map(|found| found.typical(view).count).sum::<usize>());
    let fork = (alignment.baseline_end < alignment.end)
        .then(|| format!(": its tokens differ from position {} on", alignment.baseline_end));
    let text = format!("the baseline covers {covered} of {compared} rows{}", fork.unwrap_or_default());
    (covered < compared).then_some(Code::PartialBaseline.with(text))
}

fn noisier_than_baseline(all: &[Assessment<'_>]) -> Option<Remark> {
    let is_noisier = |found: &Assessment<'_>| {
        let (run, noise) = (found.typical(View::Run), found.typical(View::Noise));
        noise.count > 0 && run.update_error > SQRT_2 * noise.update_error.max(FLOOR)
    };
    let mut layers = all.iter().filter(|found| found.pair.role == Role::Layer).peekable();
    let text =
        "every layer is noisier than in the baseline, as it would also be if the baseline had a higher precision";
    (layers.peek().is_some() && layers.all(is_noisier)).then(|| Code::NoisierThanBaseline.with(text))
}

fn of_wholes(alignment: &Alignment<'_>, all: &[Assessment<'_>]) -> Vec<Remark> {
    let mut warnings = Vec::new();
    if all.iter().flat_map(|found| &found.wholes).any(Whole::is_differing_summary) {
        let text = "some dumps are summaries, whose statistics miss any fault that keeps the mean and the size";
        warnings.push(Code::SummariesOnly.with(text));
    }
    for found in all.iter().filter(|found| !found.pair.is_activation()) {
        let code = match found.pair.run.series.key.kind {
            Kind::Inputs => Code::InputDiffers,
            // A fork already says that the responses differ.
            Kind::Response if alignment.end == u64::MAX => Code::ResponseDiffers,
            _ => continue,
        };
        let differing =
            found.wholes.iter().find(|whole| !whole.is_identical && whole.is_same_type && whole.statistics.is_none());
        warnings.extend(differing.map(|whole| code.with(format!("{} differs", found.pair.place(Some(whole.step))))));
    }
    warnings
}
