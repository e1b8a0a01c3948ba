//! Of all the pairs that are wrong, picks the one where it started.

use std::f32::consts::SQRT_2;

use super::fault::Fault;
use crate::compare::align::{Alignment, Role};
use crate::compare::limits::COARSEST_NOISE;
use crate::compare::measure::View;
use crate::compare::signs::{Assessment, Finding, Group, Strength, middle};
use crate::verdict::{Code, Remark};

/// An error is another's cause only if it is at least a quarter of its size.
const CAUSE: f32 = 4.0;

/// Every pair that is wrong by itself, in the order of computation.
pub fn alarms(all: &[Assessment<'_>]) -> Vec<Finding> {
    // Once the runs have drifted that far apart, a layer can show any sign without being at fault.
    let lost = all.iter().position(|found| found.pair.role == Role::Layer && found.is_lost()).unwrap_or(usize::MAX);
    let alarms = all.iter().filter_map(Assessment::alarm);
    alarms.filter(|alarm| alarm.pair <= lost || alarm.strength() == Strength::Certain).collect()
}

/// The first wrong chunk's tensors that show its fault.
pub fn faults(alignment: &Alignment<'_>, all: &[Assessment<'_>], warnings: &mut Vec<Remark>) -> Vec<Fault> {
    let Some(certain) = earliest(alignment, all, warnings) else { return Vec::new() };
    let start = trace_back(all, certain);
    let locate = |finding: Finding| {
        let is_proof = finding.pair == start.pair || all[finding.pair].alarm().is_some();
        Fault::locate(alignment, finding, (start.pair != certain.pair || !is_proof).then_some(certain))
    };
    let mut faults: Vec<Fault> = within(alignment, all, start).into_iter().map(locate).collect();
    look_behind(all, &mut faults[0]);
    faults
}

/// A tensor may only be the first to show the fault of a layer whose output was not compared. If all that its own layer
/// makes of that output is wrong, such as both keys and values, the layer before is named.
fn look_behind(all: &[Assessment<'_>], fault: &mut Fault) {
    let own = &all[fault.finding.pair];
    if !own.pair.is_blind {
        return;
    }
    let before = all[..own.pair.index].iter().rev().filter_map(|found| found.pair.layers);
    let Some((layer, _)) = own.pair.layers else {
        let is_the_head = ["shifted", "unwritten", "permuted"].iter().any(|name| fault.finding.is(name));
        fault.layers = before.map(|(_, last)| (last, last)).next().filter(|_| !is_the_head);
        return;
    };
    let Some(previous) = layer.checked_sub(1) else { return };
    let mut siblings = all.iter().filter(|found| found.pair.layers == own.pair.layers && found.has_rows());
    let is_alike = |finding: &Finding| (finding.group == Group::Single) == (fault.finding.group == Group::Single);
    let shows_it =
        |found: &Assessment<'_>| found.findings.iter().any(|it| is_alike(it) && it.strength() >= Strength::Hint);
    // Values that are moved or lost would not come through a projection like that.
    let is_passed_on = fault.finding.strength() < Strength::Certain || fault.finding.is("non_finite");
    if is_passed_on && siblings.all(shows_it) {
        let seen = before.map(|(_, last)| last).find(|last| *last < layer);
        (fault.layers, fault.blames) = (Some((seen.unwrap_or(0), layer)), Some(previous));
    }
}

/// The lowest layer, since a fault never reaches down. A second, clear fault in an earlier step comes before it.
fn earliest(alignment: &Alignment<'_>, all: &[Assessment<'_>], warnings: &mut Vec<Remark>) -> Option<Finding> {
    let locate = |finding: &Finding| Fault::locate(alignment, *finding, None);
    let mut alarms = alarms(all).into_iter();
    let mut first = alarms.next()?;
    let clear: Vec<Finding> = alarms.filter(|other| other.strength() >= Strength::Clear).collect();
    // One token just over its limit may be chance. Only the first token, which all attend to, can spoil the rest.
    if first.group == Group::Single && first.strength() < Strength::Clear {
        let widespread = clear.iter().find(|other| other.group == Group::All || other.is("non_finite"));
        if let Some(other) = widespread.filter(|_| !locate(&first).positions.contains(&0)) {
            let pair = all[first.pair].pair;
            warnings.push(Code::DoubtfulToken.with(format!(
                "{} is doubtful too: {}",
                pair.place(None),
                first.evidence(pair)
            )));
            first = *other;
        }
    }
    let mut step = locate(&first).step;
    for other in clear {
        if all[other.pair].pair.run.series.first.step < step && locate(&other).step < step {
            (first, step) = (other, locate(&other).step);
        }
    }
    Some(first)
}

/// A fault can be too small to be sure of where it starts, and grow from there.
fn trace_back(all: &[Assessment<'_>], mut finding: Finding) -> Finding {
    if finding.group == Group::Single && finding.strength() >= Strength::Clear {
        return finding;
    }
    loop {
        let found = &all[finding.pair];
        let before = found.pair.input.map(|input| &all[input]).filter(|before| before.pair.role == Role::Layer);
        let is_its_own = found.pair.role != Role::Layer || found.own_error > CAUSE;
        match before.filter(|_| !is_its_own).and_then(hint) {
            Some(hint) => finding = hint,
            None => return finding,
        }
    }
}

/// Any layer but the first was cleared by its own history, unless the baseline speaks against it.
fn hint(layer: &Assessment<'_>) -> Option<Finding> {
    let is_large = layer.typical(View::Noise).count == 0
        && layer.typical(View::Run).relative_error > COARSEST_NOISE * (layer.pair.layer_count() as f32).sqrt();
    Finding::strongest(layer.findings.iter()).filter(|finding| match layer.pair.is_early {
        true => finding.strength() >= Strength::Hint || is_large || layer.leans_wrong,
        false => layer.leans_wrong && layer.own_error > SQRT_2,
    })
}

/// The tensors that show `fault` on the way from its stage's input, in order, ending with the stage's own.
fn within(alignment: &Alignment<'_>, all: &[Assessment<'_>], fault: Finding) -> Vec<Finding> {
    let stage = all[fault.pair..].iter().find(|found| found.pair.role.is_stage());
    let Some(last) = stage.and_then(|stage| if stage.pair.index == fault.pair { Some(fault) } else { stage.alarm() })
    else {
        return vec![fault];
    };
    let shows_it = |inner: &Assessment<'_>| {
        let matters = |finding: &&Finding| match finding.group {
            group if (group == Group::Single) != (fault.group == Group::Single) => false,
            Group::All => {
                inner.typical(finding.view).relative_error * CAUSE > all[last.pair].typical(finding.view).update_error
            }
            _ => true,
        };
        let shown = inner.findings.iter().filter(|finding| finding.strength() >= Strength::Shown).filter(matters);
        inner.alarm().or(Finding::strongest(shown.rev()))
    };
    let inside = &all[all[fault.pair].pair.input.map_or(0, |input| input + 1)..last.pair];
    let mut findings: Vec<Finding> = inside.iter().filter_map(shows_it).collect();
    // Healthy tensors can be just over their limit, but not halfway to the worst of a faulty layer.
    let worst = findings.iter().map(Finding::score).filter(|score| score.is_finite()).fold(1.0, f32::max);
    findings.retain(|finding| finding.score() >= middle(worst) || all[finding.pair].alarm().is_some());
    if !alignment.is_ordered() {
        findings.sort_by(|a, b| b.score().total_cmp(&a.score()));
    }
    findings.push(last);
    findings
}
