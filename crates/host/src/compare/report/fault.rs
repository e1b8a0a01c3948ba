//! Puts a fault into words.

use crate::compare::align::{Alignment, Pair, Role, Track};
use crate::compare::cause;
use crate::compare::judge::{Alone, Fault};
use crate::compare::math::median;
use crate::compare::measure::View;
use crate::compare::signs::{Assessment, Strength};
use crate::verdict::{self, Stage};
use crate::words::{counted, percent};

pub fn describe(alignment: &Alignment<'_>, found: &Assessment<'_>, fault: &Fault) -> verdict::Fault {
    let (pair, finding) = (found.pair, &fault.finding);
    let mut evidence = vec![match finding.strength() >= Strength::Shown {
        true => finding.evidence(pair),
        false => "the error starts here, though this layer alone would not prove a fault".to_owned(),
    }];
    // A fault in every token has a worst one too.
    let mut shown = vec![finding.sign.name, "outlier"];
    for other in found.findings.iter().filter(|other| other.strength() >= Strength::Shown) {
        if alignment.tolerance.is_none() && !shown.contains(&other.sign.name) {
            shown.push(other.sign.name);
            evidence.push(other.evidence(pair));
        }
    }
    evidence.extend(size(alignment, pair, fault));
    if let Some(finding) = fault.confirmed_by {
        let later = &alignment.pairs[finding.pair];
        evidence.push(format!("{} confirms it: {}", later.place(None), finding.evidence(later)));
    }
    let (chunk, layers) = (fault.blames.or(pair.run.chunk()), fault.layers);
    if let Some((first, last)) = layers.filter(|_| layers != pair.layers && layers_with_head(alignment, pair).is_none())
    {
        let layers = if first == last { format!("layer {first}") } else { format!("layers {first} to {last}") };
        evidence.push(match fault.blames {
            Some(before) => {
                format!("all that layer {last} makes of its input is wrong, which points at layer {before}")
            }
            None => format!("the fault may also lie in {layers}, whose output was not compared"),
        });
    }
    let with_head = layers_with_head(alignment, pair);
    evidence.extend(with_head.map(|layers| {
        format!("this chunk's output is the logits, so the fault is in {} or in the head", verdict::layers(layers))
    }));
    verdict::Fault {
        stage: if with_head.is_some() { Stage::Layer } else { pair.run.stage() },
        chunk,
        layers: with_head.or(layers),
        heads: fault.heads.clone(),
        cause: cause::find(alignment, pair, fault),
        ..at(pair.run, fault.step, &fault.positions, evidence)
    }
}

/// The layers of a chunk that ends in the logits.
fn layers_with_head(alignment: &Alignment<'_>, pair: &Pair<'_>) -> Option<(u64, u64)> {
    let is_chunk = pair.role == Role::Logits && alignment.run.run.logits_chunk().is_some();
    let first = pair.input.and_then(|input| alignment.pairs[input].layers).map_or(0, |(_, last)| last + 1);
    Some((first, *alignment.reference.chunks().last()?)).filter(|(first, last)| is_chunk && first <= last)
}

pub fn describe_alone(alignment: &Alignment<'_>, alone: &Alone<'_>) -> verdict::Fault {
    if alone.flaw.is_none() {
        let evidence =
            vec![format!("the reference has token {} here", alignment.reference.timeline.tokens[&alignment.end])];
        return verdict::Fault { stage: Stage::Sampler, ..at(alone.track, alone.step, &alone.positions, evidence) };
    }
    let pair = alignment.pairs.iter().find(|pair| pair.run.series.key == alone.track.series.key);
    let fault = of_flaw(alone);
    verdict::Fault { layers: pair.map_or(fault.layers, |pair| pair.layers), ..fault }
}

pub fn of_flaw(alone: &Alone<'_>) -> verdict::Fault {
    let evidence =
        alone.flaw.map(|flaw| format!("it holds {}, which is wrong whatever it is compared with", flaw.words()));
    verdict::Fault {
        stage: alone.track.stage(),
        layers: alone.track.chunk().map(|chunk| (chunk, chunk)),
        cause: alone.flaw.map(cause::of_flaw),
        ..at(alone.track, alone.step, &alone.positions, Vec::from_iter(evidence))
    }
}

fn at(track: Track<'_>, step: u64, positions: &[u64], evidence: Vec<String>) -> verdict::Fault {
    let (run, dump) = (track.side.run, track.dump_at(step));
    verdict::Fault {
        path: run.address(dump),
        sequence: dump.sequence,
        step: dump.step,
        chunk: dump.kind.has_chunk().then_some(dump.chunk),
        name: run.name(dump).into(),
        kind: dump.kind.name().into(),
        positions: positions.to_vec(),
        token_ids: positions.iter().map(|position| track.side.timeline.tokens.get(position).copied()).collect(),
        context: run.describe(dump).ok().and_then(|details| details.context),
        evidence,
        ..Default::default()
    }
}

/// How large the error is in the wrong tokens.
fn size(alignment: &Alignment<'_>, pair: &Pair<'_>, fault: &Fault) -> Option<String> {
    if alignment.tolerance.is_some() && fault.whole.is_none() {
        let count: usize = fault.cells.iter().map(|cell| cell.violations as usize).sum();
        return Some(format!("{} in this dump", counted(count, "such value")));
    }
    let cells = fault.cells.iter().filter(|cell| !cell.is_broken);
    let error = |view| median(cells.clone().filter_map(|cell| Some(cell.view(view)?.update_error()))).map(percent);
    let what = if pair.role == Role::Layer { "what the layer adds is" } else { "the values are" };
    let before = median(cells.clone().map(|cell| cell.gap.inherited / cell.gap.norm));
    let beside = match (error(View::Noise), before.filter(|_| pair.role == Role::Layer)) {
        (Some(noise), _) => format!("; the baseline is off by {noise}"),
        (None, Some(before)) => format!("; its input was off by {}", percent(before)),
        (None, None) => String::new(),
    };
    Some(format!("in these tokens {what} off by {}{beside}", error(View::Run)?))
}
