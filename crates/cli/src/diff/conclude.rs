//! Turns the judged pairs into a report.

use super::align::{Alignment, Pair, Role};
use super::assess::Assessment;
use super::judge::{Fault, Judge};
use super::limits::MARGIN;
use super::locate::locate;
use super::mapping::Mapping;
use super::math::median;
use super::remark::{Code, Remark};
use super::report::{
    Compared, First, Fork, NoiseFloor, Report, TensorSummary, Unmatched, Verdict, merge_unmatched, place,
};
use super::rows::Track;
use super::side::TOKENS;
use super::signs::{Group, Sign};
use super::tolerance::Tolerance;
use super::{Sides, cause, doubts, evidence, warnings};
use crate::terminal::counted;

pub struct Case<'a, 'p> {
    pub sides: Sides<'a>,
    pub alignment: &'p Alignment<'a>,
    pub judge: &'p Judge<'a, 'p>,
    pub tolerance: Option<Tolerance>,
}

impl<'a> Case<'a, '_> {
    pub fn report(&self, mapping: &Mapping) -> Report<'a> {
        let Self { sides, alignment, judge, tolerance } = self;
        let fork = doubts::fork(sides, alignment.end);
        let mut warnings = warnings::all(sides, alignment, judge, mapping);
        let mut reasons = doubts::reasons(sides, judge, fork.as_ref(), *tolerance);
        let faults = match (tolerance, doubts::repeated_token(sides, alignment, judge)) {
            (Some(tolerance), _) => judge.first_violation(*tolerance).into_iter().collect(),
            (None, Some(doubt)) => {
                reasons.push(doubt);
                Vec::new()
            }
            (None, None) => {
                self.first_fault(&mut warnings).map(|fault| judge.within(judge.trace_back(fault))).unwrap_or_default()
            }
        };
        let mut wrong = faults.iter().map(|fault| self.describe(fault));
        let forked = fork.filter(|fork| tolerance.is_some() && !fork.in_prompt).and_then(|fork| self.forked(fork));
        let first = wrong.next().or(forked);

        let verdict = match (&first, reasons.is_empty()) {
            (Some(_), _) => Verdict::Diverged,
            (None, true) => Verdict::Match,
            (None, false) => Verdict::Inconclusive,
        };
        if verdict == Verdict::Diverged {
            // A fault explains the size of the error.
            warnings.extend(reasons.drain(..).filter(|reason| reason.code != Code::TooNoisy));
        }
        Report {
            verdict,
            first,
            also: wrong.collect(),
            reasons,
            warnings,
            notes: alignment.notes.clone(),
            fork,
            noise_floor: self.noise_floor().filter(|_| verdict != Verdict::Diverged && tolerance.is_none()),
            tolerance: *tolerance,
            compared: self.compared(),
            unmatched: self.unmatched(),
            tensors: self.judge.all().map(|(pair, assessment)| summarise(pair, assessment)).collect(),
        }
    }

    /// The lowest layer, since a fault never reaches down. A second, clear fault in an earlier step comes before it.
    fn first_fault(&self, warnings: &mut Vec<Remark>) -> Option<Fault> {
        let step_of = |fault: &Fault| locate(self.alignment, fault, None).step;
        let mut alarms = self.judge.alarms();
        let mut first = alarms.next()?;
        let clear: Vec<Fault> = alarms.filter(|other| other.finding.score() > MARGIN).collect();
        // One token just over its limit may be chance. Only the first token, which all attend to, can spoil the rest.
        if first.finding.group == Group::Single && first.finding.score() < MARGIN {
            let widespread =
                clear.iter().find(|other| other.finding.group == Group::All || other.finding.sign == Sign::NonFinite);
            if let Some(other) = widespread.filter(|_| !locate(self.alignment, &first, None).positions.contains(&0)) {
                let (pair, sign) = (&self.judge.pairs[first.pair], first.finding);
                let text = format!("{} is doubtful too: {}", place(pair, None), evidence::describe(pair, &sign));
                warnings.push(Code::DoubtfulToken.with(text));
                first = *other;
            }
        }
        let mut step = step_of(&first);
        for other in clear {
            if self.judge.pairs[other.pair].tracks.run.series.first.step < step && step_of(&other) < step {
                (first, step) = (other, step_of(&other));
            }
        }
        Some(first)
    }

    fn describe(&self, fault: &Fault) -> First<'a> {
        let pair = &self.judge.pairs[fault.pair];
        let run = pair.tracks.run;
        let location = locate(self.alignment, fault, self.tolerance);
        let mut evidence = vec![match fault.finding.score() > 1.0 {
            true => evidence::describe(pair, &fault.finding),
            false => "the error starts here, though this layer alone would not prove a fault".to_owned(),
        }];
        if self.tolerance.is_none() {
            let findings = &self.judge.assessments[fault.pair].findings;
            let mut shown = vec![fault.finding.sign];
            for other in findings.iter().filter(|other| other.score() > 1.0 && other.sign != Sign::Outlier) {
                if !shown.contains(&other.sign) {
                    shown.push(other.sign);
                    evidence.push(evidence::describe(pair, other));
                }
            }
        }
        evidence.extend(evidence::size(pair, &location, self.tolerance));
        if let Some((later, finding)) = fault.confirmed_by {
            let later = &self.judge.pairs[later];
            evidence.push(format!("{} confirms it: {}", place(later, None), evidence::describe(later, &finding)));
        }
        let dump = run.dump_at(location.step);
        let tokens = location.positions.iter().map(|position| run.side.timeline.tokens.get(position).copied());
        First {
            layers: pair.layers,
            token_ids: tokens.collect(),
            evidence,
            cause: cause::find(self.alignment, pair, &fault.finding, &location),
            tensor: Some(fault.pair),
            positions: location.positions,
            heads: location.heads,
            ..First::at(run.side.run, dump)
        }
    }

    /// Under a fixed tolerance, choosing another token is itself the divergence.
    fn forked(&self, fork: Fork) -> Option<First<'a>> {
        let run = self.sides.run;
        let series = run.series.values().find(|series| series.key.name == TOKENS)?;
        Some(First {
            positions: vec![fork.position],
            token_ids: vec![Some(fork.run_token_id)],
            evidence: vec![format!("the reference has token {} here", fork.reference_token_id)],
            ..First::at(run.run, Track::new(run, series).dump_at(fork.step))
        })
    }

    fn noise_floor(&self) -> Option<NoiseFloor> {
        let layers = self.judge.all().filter(|(pair, found)| pair.role == Role::Layer && found.has_rows());
        let floors = layers.map(|(pair, found)| (pair.tracks.run.chunk(), found.noise_floor()));
        let (worst_chunk, worst) = floors.clone().max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(NoiseFloor { typical: median(floors.map(|floor| floor.1))?, worst, worst_chunk })
    }

    fn compared(&self) -> Compared {
        let mut compared = Compared::default();
        for (pair, found) in self.judge.all() {
            let counts =
                found.totals.iter().map(|totals| totals.tokens).chain(found.wholes.iter().map(|whole| whole.tokens));
            let counts = counts.map(|count| count as usize);
            // Each dump of a cache repeats the tokens before it.
            let tokens = if pair.role == Role::Cache { counts.max().unwrap_or(0) } else { counts.sum() };
            compared.dump_count += found.totals.len() + found.wholes.len();
            compared.layer_count += usize::from(pair.role == Role::Layer && tokens > 0);
            compared.token_count = compared.token_count.max(tokens);
        }
        compared
    }

    fn unmatched(&self) -> Vec<Unmatched<'a>> {
        let entry = |track: &Track<'a>, reason: Remark| Unmatched {
            side: track.side.label,
            kind: track.series.first.kind.name(),
            name: track.name(),
            chunks: track.chunk().into_iter().collect(),
            reason,
        };
        let only_in = |track: &Track<'_>| Code::NoCounterpart.with(format!("only in the {}", track.side.label));
        let alone = self.alignment.unmatched.iter().map(|track| entry(track, only_in(track)));
        let partly = self.judge.all().flat_map(|(pair, found)| {
            let omissions = &found.omissions;
            let missing = |rows: u64, side: &str| {
                let text = format!("{} with no counterpart in the {side}", counted(rows as usize, "row"));
                (rows > 0).then_some(Code::MissingRows.with(text))
            };
            let ours = omissions.misfit.iter().map(|text| Code::ShapeMismatch.with(text));
            let ours = ours.chain(missing(omissions.missing_rows, "reference"));
            let theirs = missing(omissions.unused_rows, "run").filter(|_| omissions.misfit.is_none());
            ours.map(|reason| entry(&pair.tracks.run, reason))
                .chain(theirs.map(|reason| entry(&pair.tracks.reference, reason)))
        });
        merge_unmatched(alone.chain(partly))
    }
}

fn summarise<'a>(pair: &Pair<'a>, assessment: &Assessment) -> TensorSummary<'a> {
    let (peers, strongest) = (&assessment.peers, assessment.strongest());
    TensorSummary {
        chunk: pair.tracks.run.chunk(),
        name: pair.tracks.run.name(),
        reference_name: pair.tracks.reference.name(),
        role: pair.role,
        layers: pair.layers,
        error: assessment.has_rows().then_some(peers.run.relative_error),
        update_error: assessment.has_rows().then_some(peers.run.update_error),
        baseline_update_error: (peers.noise.count > 0).then_some(peers.noise.update_error),
        distance_from_baseline: (peers.direct.count > 0).then_some(peers.direct.update_error),
        smallest_fault: (pair.role == Role::Layer).then_some(assessment.smallest_fault),
        score: strongest.map_or(0.0, |finding| finding.score().min(f32::MAX)),
        sign: strongest.map(|finding| finding.sign),
    }
}
