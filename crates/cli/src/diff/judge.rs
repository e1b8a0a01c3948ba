//! Weighs the pairs against each other, and picks the first that is wrong.

use std::collections::BTreeMap;

use super::align::{Alignment, Pair, Role};
use super::assess::Assessment;
use super::limits::{COARSEST_NOISE, FLOOR, HINT, MARGIN, WIDE_MARGIN};
use super::mapping::{Source, source_of};
use super::math::{median, share};
use super::signs::{Finding, Group, Peers, Sign, Typical};
use super::tolerance::Tolerance;
use super::whole::Whole;

/// A pair that is wrong.
#[derive(Clone, Copy)]
pub struct Fault {
    pub pair: usize,
    pub finding: Finding,
    /// A later pair that made the fault certain, where this one only shows its start.
    pub confirmed_by: Option<(usize, Finding)>,
}

pub struct Judge<'a, 'p> {
    pub pairs: &'p [Pair<'a>],
    pub assessments: Vec<Assessment>,
    is_ordered: bool,
    /// For each pair, whether its error is within the wide margin of its namesakes' in later layers.
    is_like_later: Vec<bool>,
}

impl<'a, 'p> Judge<'a, 'p> {
    pub fn new(alignment: &'p Alignment<'a>, assessments: Vec<Assessment>) -> Self {
        let is_like_later = vec![false; assessments.len()];
        let mut judge = Self { pairs: &alignment.pairs, assessments, is_ordered: alignment.is_ordered, is_like_later };
        let mut namesakes: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, pair) in judge.pairs.iter().enumerate() {
            let key = pair.tracks.reference.series.key;
            namesakes.entry((key.kind, key.name)).or_default().push(index);
        }
        for indices in namesakes.values() {
            for (at, &index) in indices.iter().enumerate() {
                let (earlier, later) = (&indices[..at], &indices[at + 1..]);
                let error = |index: &usize| judge.assessments[*index].peers.run.relative_error;
                judge.is_like_later[index] =
                    median(later.iter().map(error)).is_some_and(|later| error(&index) < WIDE_MARGIN * later);
                let mut findings = judge.spikes(index, later);
                findings.extend(judge.unusual(index, earlier, later));
                findings.extend(judge.summaries(index, earlier, later));
                judge.assessments[index].findings.extend(findings.into_iter().filter(|found| !found.score().is_nan()));
            }
        }
        judge
    }

    pub fn all(&self) -> impl Iterator<Item = (&Pair<'a>, &Assessment)> + Clone {
        self.pairs.iter().zip(&self.assessments)
    }

    /// Two healthy runs drift apart as their roundings start to differ, and stay apart. After a fault, later layers
    /// only pass on a part of it.
    fn spikes(&self, index: usize, later: &[usize]) -> Vec<Finding> {
        let judged = self.assessments[index].spikes.iter().filter_map(|spike| {
            let later = later.iter().flat_map(|later| &self.assessments[*later].spikes);
            let later =
                median(later.filter(|other| other.finding.group == spike.finding.group).map(|other| other.apartness));
            let peak = match (later, self.pairs[index].is_early) {
                (None, true) => return None,
                (None, false) => return Some(spike.finding),
                (Some(later), true) => share(spike.apartness, later) / MARGIN,
                (Some(later), false) => share(spike.apartness, later),
            };
            let value = spike.finding.value.min(peak * spike.finding.limit);
            (peak > 1.0).then_some(Finding {
                value: if self.pairs[index].is_early { value } else { spike.finding.value },
                ..spike.finding
            })
        });
        judged.collect()
    }

    /// Holds a tensor that has no history of its own to what its input and its namesakes show.
    fn unusual(&self, index: usize, earlier: &[usize], later: &[usize]) -> Vec<Finding> {
        let pair = &self.pairs[index];
        let test = |view: fn(&Peers) -> &Typical| {
            let typical = |index: usize| Some(view(&self.assessments[index].peers)).filter(|typical| typical.count > 0);
            let error_of = |index: &usize| typical(*index).map(|typical| typical.relative_error);
            let (own, later) = (typical(index)?, median(later.iter().filter_map(error_of)));
            let (expected, limit) = match pair.role {
                // Errors accumulate, so the first layer's is never far above the rest.
                Role::Layer if pair.is_early => (later?, WIDE_MARGIN),
                Role::Inner | Role::Cache => {
                    let before = earlier.iter().filter_map(error_of).reduce(f32::max);
                    let source = self.source(index).and_then(|source| error_of(&source));
                    let guess = later.unwrap_or(COARSEST_NOISE).min(COARSEST_NOISE);
                    let known = before.into_iter().chain(source).reduce(f32::max).unwrap_or(guess);
                    (known.max(pair.input.and_then(|input| error_of(&input)).unwrap_or(0.0)), MARGIN)
                }
                _ => return None,
            };
            Some(Finding::new(
                Sign::Unusual,
                Group::All,
                share(own.relative_error, expected.hypot(own.relative_floor)),
                limit,
            ))
        };
        let usual = test(|peers| &peers.noise).map(|usual| usual.value);
        let direct = test(|peers| &peers.direct).filter(|_| !pair.role.is_stage()).map(Finding::direct);
        test(|peers| &peers.run).map(|finding| finding.allowing(usual)).into_iter().chain(direct).collect()
    }

    fn source(&self, index: usize) -> Option<usize> {
        let pair = &self.pairs[index];
        let key_of = |index: usize| self.pairs[index].tracks.reference.series.key;
        match source_of(key_of(index).name)? {
            Source::LayerInput => pair.input.filter(|input| {
                self.pairs[*input].layers.map_or(0, |(_, last)| last.saturating_add(1)) == key_of(index).chunk
            }),
            Source::Inner(names) => {
                let in_layer =
                    (pair.input.unwrap_or(0)..index).filter(|other| key_of(*other).chunk == key_of(index).chunk);
                names.iter().find_map(|name| in_layer.clone().find(|other| key_of(*other).name == *name))
            }
        }
    }

    fn summaries(&self, index: usize, earlier: &[usize], later: &[usize]) -> Option<Finding> {
        let wholes = |index: &usize| &self.assessments[*index].wholes;
        let least_error = |index: &usize| wholes(index).iter().map(Whole::least_error).fold(0.0, f32::max);
        let differing = wholes(&index).iter().find(|whole| !whole.is_identical && whole.statistics.is_some())?;
        let is_identical =
            |index: &usize| !wholes(index).is_empty() && wholes(index).iter().all(|whole| whole.is_identical);
        // Equal bits so far mean the same arithmetic, which leaves no room for noise.
        if !earlier.is_empty() && earlier.iter().all(is_identical) && differing.is_same_type {
            let most = later.iter().chain([&index]).map(least_error).fold(0.0, f32::max);
            return (most > FLOOR).then(|| Finding::certain(Sign::Hash));
        }
        let before = earlier.iter().chain(&self.pairs[index].input).map(least_error).fold(0.0, f32::max);
        let limit = (COARSEST_NOISE * MARGIN).max(before * WIDE_MARGIN);
        Some(Finding::new(Sign::Statistics, Group::Single, least_error(&index), limit))
    }

    /// The finding that makes a pair wrong by itself. A layer has many tensors, each noisier than its output, so they
    /// need a wider margin.
    fn alarm(&self, index: usize) -> Option<Finding> {
        let threshold = |finding: &Finding| match finding.sign {
            _ if self.pairs[index].role.is_stage() => 1.0,
            Sign::Direction if self.pairs[index].role == Role::Cache && self.outgrows_input(index, finding) => HINT,
            _ if finding.is_direct => f32::INFINITY,
            // Noise grows fast over the first layers. Only where no weights add to it is it known.
            Sign::Unusual if self.is_like_later[index] && self.source(index).is_none() => f32::INFINITY,
            _ => MARGIN,
        };
        let alarms =
            self.assessments[index].findings.iter().rev().filter(|finding| finding.score() > threshold(finding));
        alarms.copied().max_by(|a, b| a.score().total_cmp(&b.score()))
    }

    fn outgrows_input(&self, index: usize, finding: &Finding) -> bool {
        let error = |index: usize| self.assessments[index].peers.view(finding).relative_error;
        error(index) > MARGIN * self.pairs[index].input.map_or(0.0, error)
    }

    /// Every pair that is wrong by itself, in the order of computation.
    pub fn alarms(&self) -> impl Iterator<Item = Fault> {
        // Once the runs have drifted that far apart, a layer can show any sign without being at fault.
        let is_lost = |index: &usize| self.pairs[*index].role == Role::Layer && self.assessments[*index].is_lost();
        let lost = (0..self.pairs.len()).find(is_lost).unwrap_or(usize::MAX);
        let alarms = (0..self.pairs.len())
            .filter_map(|pair| Some(Fault { pair, finding: self.alarm(pair)?, confirmed_by: None }));
        alarms.filter(move |fault| fault.pair <= lost || fault.finding.score().is_infinite())
    }

    /// A fault can be too small to be sure of where it starts, and grow from there.
    pub fn trace_back(&self, mut fault: Fault) -> Fault {
        let certain = (fault.pair, fault.finding);
        if fault.finding.group == Group::Single && fault.finding.score() > MARGIN {
            return fault;
        }
        while let Some(input) = self.pairs[fault.pair].input.filter(|input| self.pairs[*input].role == Role::Layer) {
            let (before, is_early) = (&self.assessments[input], self.pairs[input].is_early);
            // Any layer but the first was cleared by its own history, unless the baseline speaks against it.
            let is_large = before.peers.noise.count == 0
                && before.peers.run.relative_error > COARSEST_NOISE * (self.pairs[input].layer_count() as f32).sqrt();
            let hint = before.strongest().filter(|finding| match is_early {
                true => finding.score() * HINT > 1.0 || is_large || before.leans_wrong,
                false => before.leans_wrong && before.own_error > HINT,
            });
            let is_its_own =
                self.pairs[fault.pair].role != Role::Layer || self.assessments[fault.pair].own_error > WIDE_MARGIN;
            match hint {
                Some(finding) if !is_its_own => {
                    fault = Fault { pair: input, finding, confirmed_by: Some(certain) };
                }
                _ => break,
            }
        }
        fault
    }

    /// The tensors that show `fault` on the way from its stage's input, in order, ending with its own.
    pub fn within(&self, fault: Fault) -> Vec<Fault> {
        let pair = &self.pairs[fault.pair];
        let stage = (fault.pair..self.pairs.len()).find(|index| self.pairs[*index].role.is_stage());
        let stage_is_wrong = stage.is_some_and(|stage| stage == fault.pair || self.alarm(stage).is_some());
        let Some(stage) = stage.filter(|_| stage_is_wrong) else { return vec![fault] };
        let peers = &self.assessments[stage].peers;
        let shows_it = |index: usize| {
            let own = &self.assessments[index].peers;
            // It has to be large enough to be the cause.
            let matters = |finding: &&Finding| match finding.group {
                group if (group == Group::Single) != (fault.finding.group == Group::Single) => false,
                Group::All => own.view(finding).relative_error * WIDE_MARGIN > peers.view(finding).update_error,
                _ => true,
            };
            let findings =
                self.assessments[index].findings.iter().filter(|finding| finding.score() > 1.0).filter(matters);
            let finding = self.alarm(index).or(findings.copied().max_by(|a, b| a.score().total_cmp(&b.score())))?;
            let confirmed_by =
                fault.confirmed_by.or((self.alarm(index).is_none()).then_some((fault.pair, fault.finding)));
            Some(Fault { pair: index, finding, confirmed_by })
        };
        let inside = pair.input.map_or(0, |input| input + 1)..stage;
        let mut faults: Vec<Fault> = inside.filter_map(shows_it).collect();
        // Healthy tensors can be just over their limit, but not halfway to the worst of a faulty layer.
        let worst =
            faults.iter().map(|fault| fault.finding.score()).filter(|score| score.is_finite()).fold(1.0, f32::max);
        faults
            .retain(|fault| fault.finding.score() >= worst.sqrt().min(WIDE_MARGIN) || self.alarm(fault.pair).is_some());
        if !self.is_ordered {
            faults.sort_by(|a, b| b.finding.score().total_cmp(&a.finding.score()));
        }
        let finding = if stage == fault.pair { Some(fault.finding) } else { self.alarm(stage) };
        faults.extend(finding.map(|finding| Fault { pair: stage, finding, ..fault }));
        faults
    }

    /// The first dump, by step and then by order, that is outside `tolerance`.
    pub fn first_violation(&self, tolerance: Tolerance) -> Option<Fault> {
        let first = |(pair, assessment): (usize, &Assessment)| {
            let whole = assessment.wholes.iter().find_map(|whole| match whole {
                whole if whole.more_nans || whole.more_infinities => Some((whole.step, Sign::NonFinite)),
                whole if whole.is_identical => None,
                whole if tolerance.is_exact() => whole.is_same_type.then_some((whole.step, Sign::Hash)),
                whole => whole.is_outside(tolerance).then_some((whole.step, Sign::Statistics)),
            });
            let found = assessment.violation.map(|step| (step, Sign::Tolerance)).into_iter().chain(whole);
            let (step, sign) = found.min_by_key(|found| found.0)?;
            Some((step, Fault { pair, finding: Finding::certain(sign), confirmed_by: None }))
        };
        self.assessments.iter().enumerate().filter_map(first).min_by_key(|found| found.0).map(|found| found.1)
    }
}
