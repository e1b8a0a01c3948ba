//! Judges one pair of series by itself, and keeps what the verdict needs of it.

use super::align::{Pair, Role};
use super::gap::{Gap, Meter};
use super::limits::{ALIGNED, COARSEST_NOISE, FEW_TOKENS, HINT, MARGIN, WIDE_MARGIN};
use super::math::{median, share};
use super::measure::{Cell, Measured, Omissions, Totals};
use super::signs::{self, Finding, Group, Peers, Sign, Typical};
use super::whole::Whole;

/// A step in the distance from the baseline. It counts only if the layers after it are closer again.
pub struct Spike {
    pub finding: Finding,
    pub apartness: f32,
}

pub struct Assessment {
    /// Every test that applied, passed or not.
    pub findings: Vec<Finding>,
    pub spikes: Vec<Spike>,
    pub peers: Peers,
    /// How many times what came in explains its error.
    pub own_error: f32,
    /// Whether the run, more than the baseline, is to blame for a clear difference between them.
    pub leans_wrong: bool,
    /// The smallest error in a layer's update, for every token, that is sure to be found.
    pub smallest_fault: f32,
    pub totals: Vec<Totals>,
    pub wholes: Vec<Whole>,
    pub omissions: Omissions,
    /// The first step with a value outside the tolerance.
    pub violation: Option<u64>,
}

impl Assessment {
    pub fn strongest(&self) -> Option<Finding> {
        // Of equals the first, which is the more specific.
        self.findings.iter().rev().copied().max_by(|a, b| a.score().total_cmp(&b.score()))
    }

    /// The largest fault that the layer could hide: none is larger than the error that it shows.
    pub fn noise_floor(&self) -> f32 {
        let Peers { run, direct, .. } = &self.peers;
        let shown = if direct.count > 0 { run.update_error.min(direct.update_error) } else { run.update_error };
        shown.min(self.smallest_fault)
    }

    /// Whether it is further off than quantization takes a model, and than the baseline excuses.
    pub fn is_lost(&self) -> bool {
        self.peers.run.relative_error > (COARSEST_NOISE * WIDE_MARGIN).max(MARGIN * self.peers.noise.relative_error)
    }

    pub fn has_rows(&self) -> bool {
        !self.totals.is_empty()
    }
}

pub fn has_history(pair: &Pair<'_>) -> bool {
    pair.role.is_stage() && !pair.is_early
}

pub fn assess(pair: &Pair<'_>, measured: Measured) -> Assessment {
    let cells = &measured.cells[..];
    let peers = Peers::of(cells, has_history(pair));
    let mut findings = certainties(&measured, &peers);
    findings.extend(sizes(pair, cells, &peers));
    // Logits are mostly one direction that all tokens share, so their noise has every pattern.
    if pair.role != Role::Logits {
        findings.extend(patterns(pair, &measured, &peers));
    }
    findings.retain(|finding| !finding.score().is_nan());
    let own_error =
        median(cells.iter().map(signs::spike)).or(median(cells.iter().map(|cell| signs::growth(&cell.gap))));
    Assessment {
        findings,
        spikes: if pair.role == Role::Layer { spikes(cells, &peers) } else { Vec::new() },
        peers,
        own_error: own_error.unwrap_or(f32::INFINITY),
        leans_wrong: leans_wrong(cells, &peers),
        smallest_fault: median(cells.iter().map(|cell| smallest_fault(pair, cell))).unwrap_or(f32::NAN),
        violation: cells.iter().find(|cell| cell.violations > 0).map(|cell| cell.step),
        totals: measured.totals,
        wholes: measured.wholes,
        omissions: measured.omissions,
    }
}

fn certainties(measured: &Measured, peers: &Peers) -> Vec<Finding> {
    let Measured { cells, wholes, permuted, .. } = measured;
    let wholly_broken = wholes.iter().any(|whole| whole.more_nans || whole.more_infinities);
    let seen = [
        (Sign::NonFinite, wholly_broken || cells.iter().any(|cell| cell.is_broken)),
        (Sign::Zeros, cells.iter().any(|cell| peers.is_zeroed(cell))),
        (Sign::Permuted, permuted.is_some_and(|at| cells[at].gap.error > WIDE_MARGIN * cells[at].gap.floor)),
    ];
    seen.into_iter().filter(|(_, seen)| *seen).map(|(sign, _)| Finding::certain(sign)).collect()
}

/// A stage that spans more layers than came before it adds more noise than it inherits.
fn growth_limit(pair: &Pair<'_>) -> f32 {
    MARGIN * pair.layers.map_or(1.0, |(before, _)| (pair.layer_count() as f32 / before as f32).max(1.0).sqrt())
}

/// The error in an update that no quantization explains, for a stage with no history.
fn gross_limit(gap: &Gap) -> f32 {
    let noise = COARSEST_NOISE.max(share(gap.inherited, gap.norm));
    (WIDE_MARGIN * noise).max(MARGIN * share(gap.floor, gap.update))
}

/// Tests of how large the error is.
fn sizes(pair: &Pair<'_>, cells: &[Cell], peers: &Peers) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (group, members) in Group::of(cells) {
        let level = group.figure(members.iter().map(signs::level));
        findings.extend(level.map(|value| Finding::new(Sign::Level, group, value, group.widen(MARGIN))));
        if let Some(value) =
            group.figure(members.iter().map(|cell| signs::growth(&cell.gap))).filter(|_| peers.has_history)
        {
            let usual = median(members.iter().filter_map(|cell| Some(signs::growth(&cell.baseline?.noise))));
            findings.push(Finding::new(Sign::Growth, group, value, group.widen(growth_limit(pair))).allowing(usual));
        }
    }
    let level = cells.iter().filter_map(|cell| peers.token_level(cell)).reduce(f32::max);
    findings.extend(level.map(|value| Finding::new(Sign::Level, Group::Single, value, peers.token_margin())));
    findings.extend(cells.iter().map(|cell| peers.token_outlier(cell)).max_by(|a, b| a.score().total_cmp(&b.score())));
    if !pair.role.is_stage() {
        let outliers = cells.iter().filter_map(|cell| Some(peers.outlier(cell, &cell.baseline?.direct, &peers.direct)));
        let outlier = outliers
            .reduce(f32::max)
            .map(|value| Finding::new(Sign::Outlier, Group::Single, value, peers.token_margin()));
        findings.extend(outlier.map(Finding::direct));
    } else if pair.is_early && !cells.is_empty() {
        let worst = || cells.iter().map(|cell| cell.gap.update_error()).fold(0.0, f32::max);
        let value = if cells.len() < FEW_TOKENS { worst() } else { peers.run.update_error };
        let limit = median(cells.iter().map(|cell| gross_limit(&cell.gap))).unwrap_or(f32::NAN);
        findings.push(Finding::new(Sign::Gross, Group::All, value, limit).allowing(Some(peers.noise.update_error)));
    }
    findings
}

/// Tests of what the error looks like. They find faults that are smaller than the noise.
fn patterns(pair: &Pair<'_>, measured: &Measured, peers: &Peers) -> Vec<Finding> {
    let Measured { cells, meters, width, .. } = measured;
    let seen = |view: fn(&Cell) -> Option<&Gap>, typical: &Typical, meter: &Meter| {
        let groups = Group::of(cells)
            .filter(|(group, _)| *group != Group::EachAfterFirstStep)
            .chain((cells.len() < FEW_TOKENS).then_some((Group::All, &cells[..])));
        let mut findings: Vec<Finding> = groups
            .filter_map(|(group, members)| direction(group, members.iter().filter_map(view), *width, meter))
            .collect();
        // Elsewhere channels differ by nature: they belong to heads, or to blocks with a scale each.
        if pair.role == Role::Layer && typical.significance > 1.0 {
            let sameness = meter.sameness().map(|value| (Sign::Sameness, value));
            let channels = meter.worst_channels().map(|(_, value)| (Sign::Channels, value));
            findings.extend(
                sameness.into_iter().chain(channels).map(|(sign, value)| Finding::new(sign, Group::All, value, MARGIN)),
            );
        }
        findings
    };
    let mut usual = seen(|cell| cell.baseline.as_ref().map(|gaps| &gaps.noise), &peers.noise, &meters.noise);
    let mut findings = seen(|cell| Some(&cell.gap), &peers.run, &meters.run);
    if pair.role == Role::Layer && pair.is_early && cells.first().is_some_and(|cell| cell.position == 0) {
        findings.extend(attention(&cells[0].gap, &peers.run));
        usual.extend(cells[0].baseline.and_then(|gaps| attention(&gaps.noise, &peers.noise)));
    }
    for finding in &mut findings {
        let usual = usual.iter().find(|usual| (usual.sign, usual.group) == (finding.sign, finding.group));
        *finding = finding.allowing(usual.map(|usual| usual.value));
    }
    let direct = seen(|cell| cell.baseline.as_ref().map(|gaps| &gaps.direct), &peers.direct, &meters.direct);
    // A baseline with other weights brings its own patterns into the difference.
    let is_usual = |finding: &Finding| usual.iter().any(|usual| usual.sign == finding.sign && usual.score() > 1.0);
    findings.extend(direct.into_iter().filter(|finding| !is_usual(finding)).map(Finding::direct));
    findings
}

/// Noise keeps the update's length, and turns it by less than [`ALIGNED`] until it is as large as the update itself.
fn direction<'a>(
    group: Group,
    gaps: impl Iterator<Item = &'a Gap> + Clone,
    width: usize,
    meter: &Meter,
) -> Option<Finding> {
    let count = gaps.clone().count();
    median(gaps.clone().map(|gap| share(gap.added, gap.floor))).filter(|significance| *significance > 1.0)?;
    let typical = |value: fn(&Gap) -> f32| median(gaps.clone().map(value));
    let value = typical(|gap| gap.cosine)?.abs().max(typical(|gap| gap.stretch)?.abs());
    // An input that is off by some share can change the update's length by as much. It can also turn the update by
    // a few times that angle, and half of a turn shows as a cosine.
    let explained = typical(|gap| share(gap.inherited, gap.norm) * gap.update_error().recip().max(WIDE_MARGIN / 2.0))
        .unwrap_or(0.0);
    // Among n values, chance alone gives a cosine of about 1/√n.
    let by_chance = MARGIN * WIDE_MARGIN / ((width * count) as f32).sqrt();
    let limit = if meter.has_varied_tokens() { group.widen(ALIGNED) } else { ALIGNED * HINT };
    Some(Finding::new(Sign::Direction, group, value, limit.max(by_chance).max(explained)))
}

/// The first token meets no other token and no rotation, so it shows the noise of everything else in a layer.
fn attention(first: &Gap, typical: &Typical) -> Option<Finding> {
    let noise = first.added.hypot(first.floor);
    let value = share(typical.added, noise).min(share(typical.update_error * first.update, noise));
    (typical.count >= FEW_TOKENS).then(|| Finding::new(Sign::Attention, Group::All, value, WIDE_MARGIN))
}

fn spikes(cells: &[Cell], peers: &Peers) -> Vec<Spike> {
    let new = |group, value, limit, apartness| Spike {
        finding: Finding::new(Sign::Spike, group, value, limit).direct(),
        apartness,
    };
    let of_group = |(group, members): (Group, &[Cell])| {
        let apartness = median(members.iter().filter_map(|cell| cell.baseline.as_ref()).map(signs::apartness))?;
        Some(new(group, group.figure(members.iter().map(signs::spike))?, group.widen(MARGIN), apartness))
    };
    let mut spikes: Vec<Spike> = Group::of(cells).filter_map(of_group).collect();
    let baselines = cells.iter().filter_map(|cell| cell.baseline.as_ref());
    let value = cells.iter().filter_map(|cell| peers.token_spike(cell)).reduce(f32::max);
    let apartness = baselines.map(|gaps| peers.token_apartness(gaps)).fold(0.0, f32::max);
    spikes.extend(value.map(|value| new(Group::Single, value, peers.token_margin(), apartness)));
    spikes
}

/// Two healthy runs are equally far from the reference. Where one has a fault, the energy of their difference shows
/// up as that run's excess.
fn leans_wrong(cells: &[Cell], peers: &Peers) -> bool {
    let (mut excess, mut difference) = (0.0, 0.0);
    for (cell, gaps) in cells.iter().filter_map(|cell| Some((cell, cell.baseline?))) {
        excess += cell.gap.update_error().powi(2) - gaps.noise.update_error().powi(2);
        difference += gaps.direct.update_error().powi(2);
    }
    excess > difference / 2.0 && peers.apartness > 1.0 / WIDE_MARGIN && peers.direct.significance > 1.0
}

fn smallest_fault(pair: &Pair<'_>, cell: &Cell) -> f32 {
    let gap = &cell.gap;
    let alone = match has_history(pair) {
        true => (growth_limit(pair).powi(2) - 1.0).sqrt() * gap.inherited.hypot(gap.floor).hypot(gap.inner_rounding),
        false => gross_limit(gap) * gap.update,
    };
    let with_baseline = cell.baseline.map_or(f32::INFINITY, |gaps| {
        let level = gaps.noise.added.max(gap.floor);
        MARGIN
            * if has_history(pair) { level.min(signs::expected_distance(&gaps).max(gaps.direct.added)) } else { level }
    });
    share(alone.min(with_baseline), gap.update)
}
