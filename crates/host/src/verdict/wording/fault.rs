//! A fault in words: where it is, why, and what shows it.

use super::section::{Section, shortened};
use super::{numbered, quoted};
use crate::verdict::view::Command;
use crate::verdict::{Cause, Fault, Stage, Verdict, layers};

pub fn sentence(fault: &Fault) -> String {
    match (fault.stage, fault.layers) {
        (Stage::Tokens, _) => "the model is given the wrong tokens, before any layer runs".into(),
        (Stage::Weights, Some((first, _))) => format!("the device's model file is wrong, first in layer {first}"),
        (Stage::Weights, None) => format!("the device's model file is wrong in `{}`", fault.name),
        (Stage::Embeddings, _) => "the run first goes wrong in the embeddings, before any layer runs".into(),
        (Stage::Layer, _) => format!("the run first goes wrong in {}", place(fault)),
        (Stage::Head, Some(last)) => format!("the run first goes wrong in {}, or in the head after it", layers(last)),
        (Stage::Head, None) => "the run first goes wrong in the head, after the last layer".into(),
        (Stage::Sampler, _) => "the run first goes wrong in the sampler, which chooses the next token".into(),
    }
}

fn place(fault: &Fault) -> String {
    fault.layers.map_or_else(|| format!("the {}", fault.stage.name()), layers)
}

pub fn add_cause(section: &mut Section, fault: &Fault) {
    let look_at = fault.cause.as_ref().map(|cause| cause.look_at.clone()).filter(|text| !text.is_empty());
    let usual = || match fault.stage {
        Stage::Layer if fault.name == "output" => format!("{} of {}", fault.stage.look_at(), place(fault)),
        Stage::Layer => format!("{} that compute `{}` in {}", fault.stage.look_at(), fault.name, place(fault)),
        stage => stage.look_at().into(),
    };
    section.add("look at", [look_at.unwrap_or_else(usual)]);
    let site = fault.context.as_ref().map(|at| format!("{}:{} in {} ({})", at.file, at.line, at.function, at.path));
    section.add_verbatim("dumped at", site);
    match &fault.cause {
        Some(cause) if cause.confirmed => section.add("cause", [said(cause)]),
        Some(cause) => section.add("hint", [said(cause)]),
        None => section.add("cause", ["not known"]),
    }
}

fn said(cause: &Cause) -> String {
    format!("{} ({})", cause.text.trim_end_matches('.'), if cause.confirmed { "confirmed" } else { "not confirmed" })
}

pub fn evidence(verdict: &Verdict, first: &Fault, most: usize) -> Section {
    let mut section = Section::new("Evidence", most);
    let dump = if first.path.is_empty() { &first.name } else { &first.path };
    section.add("where", [format!("`{dump}`{}", extent(first))]);
    let text = |id: &i64| verdict.view.tokens.iter().find(|token| token.id == *id)?.text.as_deref().map(quoted);
    let tokens: Option<Vec<String>> = first.token_ids.iter().flatten().take(12).map(text).collect();
    let more = if first.token_ids.len() > 12 { " ..." } else { "" };
    section.add_verbatim("tokens", tokens.filter(|all| !all.is_empty()).map(|all| all.join(" ") + more));
    // The evidence is short, and all of it counts.
    section.most = most.max(20);
    section.add("found", first.evidence.iter().filter(|line| first.cause.as_ref().is_none_or(|it| it.text != **line)));
    section.most = most;

    // Those of `diff` only pass on the first fault.
    let has_own_causes = verdict.view.command == Command::Diagnose;
    let alike = |a: &Fault, b: &Fault| !has_own_causes && (place(a), extent(a)) == (place(b), extent(b));
    let line = |faults: &[Fault]| {
        let (fault, names) = (&faults[0], faults.iter().map(|fault| format!("`{}`", fault.name)).collect());
        let why = fault.cause.as_ref().map(said).or_else(|| fault.evidence.first().cloned());
        let why = why.filter(|_| has_own_causes).map(|why| format!(": {why}")).unwrap_or_default();
        format!("{} in {}{}{why}", shortened(names, most, "").join(", "), place(fault), extent(fault))
    };
    section.add("also wrong", verdict.also.chunk_by(alike).map(line));
    section
}

fn extent(fault: &Fault) -> String {
    let heads = numbered("attention head", fault.heads.iter().map(|head| u64::from(*head)));
    let positions = numbered("token position", fault.positions.iter().copied());
    heads.into_iter().chain(positions).map(|part| format!(", {part}")).collect()
}
