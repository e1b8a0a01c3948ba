//! What the reader should know, whatever the verdict.

use std::collections::BTreeSet;

use llmdump::Kind;

use super::Sides;
use super::align::{Alignment, Role};
use super::assess::Assessment;
use super::doubts::is_activation;
use super::judge::Judge;
use super::limits::{FLOOR, HINT};
use super::mapping::Mapping;
use super::remark::{Code, Remark};
use super::report::place;
use super::side::{Side, TOKENS};
use super::signs::Peers;
use crate::terminal::counted;
use llmdump_host::run::Ending;

pub fn all(sides: &Sides<'_>, alignment: &Alignment<'_>, judge: &Judge<'_, '_>, mapping: &Mapping) -> Vec<Remark> {
    let mut warnings: Vec<Remark> = different_models(sides.run, sides.reference).into_iter().collect();
    warnings.extend(sides.all().flat_map(of_side));
    warnings.extend(unknown_names(sides.run, mapping.run_names()));
    warnings.extend(unknown_names(sides.reference, mapping.reference_names()));
    if sides.baseline.is_some() {
        warnings.extend(partial_baseline(alignment, judge));
        warnings.extend(noisier_than_baseline(judge));
    }
    warnings.extend(of_wholes(alignment, judge));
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

fn of_side(side: &Side<'_>) -> Vec<Remark> {
    let (label, catalog, mut warnings) = (side.label, side.run.catalog(), Vec::new());
    if catalog.ending == Ending::Unclosed {
        let last = side.run.dumps().last().map(|dump| format!("; its last dump is {}", side.run.address(dump)));
        warnings.push(Code::Unclosed.with(format!("the {label} did not end cleanly{}", last.unwrap_or_default())));
    }
    for (cause, count) in catalog.drops.iter().filter(|(_, count)| **count > 0) {
        warnings.push(Code::Drops.with(format!("the {label} dropped {} ({cause})", counted(*count as usize, "dump"))));
    }
    if side.timeline.tokens.is_empty() && !side.series.is_empty() {
        let text = format!("the {label} has no readable `{TOKENS}`, so other tokens would look like a fault");
        warnings.push(Code::NoTokens.with(text));
    }
    warnings
}

fn unknown_names<'a>(side: &Side<'_>, names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Remark> {
    let unknown: BTreeSet<_> = names.filter(|name| side.run.catalog().name_id(name).is_none()).collect();
    unknown.into_iter().map(|name| {
        Code::UnknownName.with(format!("the mapping names `{name}`, which the {} does not have", side.label))
    })
}

fn partial_baseline(alignment: &Alignment<'_>, judge: &Judge<'_, '_>) -> Option<Remark> {
    let rows = |count: fn(&Assessment) -> usize| {
        judge.all().filter(|(pair, _)| pair.role.is_stage()).map(|(_, found)| count(found)).sum::<usize>()
    };
    let (compared, covered) = (rows(|found| found.peers.run.count), rows(|found| found.peers.noise.count));
    let fork = (alignment.baseline_end < alignment.end)
        .then(|| format!(": its tokens differ from position {} on", alignment.baseline_end));
    let text = format!("the baseline covers {covered} of {compared} rows{}", fork.unwrap_or_default());
    (covered < compared).then_some(Code::PartialBaseline.with(text))
}

fn noisier_than_baseline(judge: &Judge<'_, '_>) -> Option<Remark> {
    let is_noisier =
        |peers: &Peers| peers.noise.count > 0 && peers.run.update_error > HINT * peers.noise.update_error.max(FLOOR);
    let mut layers = judge.all().filter(|(pair, _)| pair.role == Role::Layer).map(|(_, found)| &found.peers).peekable();
    let text =
        "every layer is noisier than in the baseline, as it would also be if the baseline had a higher precision";
    (layers.peek().is_some() && layers.all(is_noisier)).then(|| Code::NoisierThanBaseline.with(text))
}

fn of_wholes(alignment: &Alignment<'_>, judge: &Judge<'_, '_>) -> Vec<Remark> {
    let mut warnings = Vec::new();
    if judge.all().flat_map(|(_, found)| &found.wholes).any(|whole| whole.statistics.is_some() && !whole.is_identical) {
        let text = "some dumps are summaries, whose statistics miss any fault that keeps the mean and the size";
        warnings.push(Code::SummariesOnly.with(text));
    }
    for (pair, found) in judge.all().filter(|(pair, _)| !is_activation(pair)) {
        let code = match pair.tracks.run.series.key.kind {
            Kind::Inputs => Code::InputDiffers,
            // A fork already says that the responses differ.
            Kind::Response if alignment.end == u64::MAX => Code::ResponseDiffers,
            _ => continue,
        };
        let differing =
            found.wholes.iter().find(|whole| !whole.is_identical && whole.is_same_type && whole.statistics.is_none());
        warnings.extend(differing.map(|whole| code.with(format!("{} differs", place(pair, Some(whole.step))))));
    }
    warnings
}
