//! The signs of a fault, and how strongly one token shows each.

use serde::Serialize;

use super::gap::Gap;
use super::limits::{FEW_TOKENS, FLOOR, HINT, MARGIN, SHORT_RUN, WIDE_MARGIN};
use super::math::{median, share};
use super::measure::{BaselineGaps, Cell};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    /// NaN or infinity.
    NonFinite,
    /// A row of zeros.
    Zeros,
    /// The right values in another order.
    Permuted,
    /// More error than any quantization gives.
    Gross,
    /// More error than came in.
    Growth,
    /// More error in one token than came in, and than other tokens have.
    Outlier,
    /// More added error than the baseline has in this layer.
    Level,
    /// A step in the distance from the baseline.
    Spike,
    /// An error along the update.
    Direction,
    /// The same error in every token.
    Sameness,
    /// An error in neighbouring channels.
    Channels,
    /// An error in every token but the first, which attends only to itself.
    Attention,
    /// More error than the same tensor has in other layers.
    Unusual,
    /// A value outside `--atol` and `--rtol`.
    Tolerance,
    /// Summaries too far apart.
    Statistics,
    /// Another hash.
    Hash,
}

/// The tokens that are judged together. A fault persists in later tokens, so each group runs to the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    All,
    AfterFirstStep,
    /// The same where they are too few for a median, so that each has to show the sign.
    EachAfterFirstStep,
    /// The last half, quarter and so on.
    Last {
        halvings: u32,
    },
    /// Each token by itself.
    Single,
}

impl Group {
    /// The groups that have enough tokens.
    pub fn of(cells: &[Cell]) -> impl Iterator<Item = (Self, &[Cell])> {
        let tails = (1..usize::BITS).take_while(|halvings| cells.len() >> halvings >= 2 * FEW_TOKENS);
        let groups = [Self::All, Self::AfterFirstStep, Self::EachAfterFirstStep]
            .into_iter()
            .chain(tails.map(|halvings| Self::Last { halvings }));
        groups.map(|group| (group, group.members(cells))).filter(|(group, members)| match group {
            Self::EachAfterFirstStep => (2..FEW_TOKENS).contains(&members.len()),
            _ => members.len() >= FEW_TOKENS,
        })
    }

    /// The one figure that stands for those of its members.
    pub fn figure(self, values: impl Iterator<Item = f32>) -> Option<f32> {
        match self {
            Self::EachAfterFirstStep => {
                values.reduce(|a, b| if a.is_nan() || a < b { a } else { b }).filter(|least| !least.is_nan())
            }
            _ => median(values),
        }
    }

    /// A part of the tokens is one of several looks at them, and may be an odd stretch of text.
    pub fn widen(self, limit: f32) -> f32 {
        if self == Self::All { limit } else { limit * HINT }
    }

    pub fn members(self, cells: &[Cell]) -> &[Cell] {
        match self {
            Self::All | Self::Single => cells,
            Self::AfterFirstStep | Self::EachAfterFirstStep => {
                &cells[cells.partition_point(|cell| cell.step == cells[0].step)..]
            }
            Self::Last { halvings } => &cells[cells.len() - (cells.len() >> halvings)..],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Finding {
    pub sign: Sign,
    pub group: Group,
    pub value: f32,
    pub limit: f32,
    /// Whether it was seen against the baseline, not against the reference.
    pub is_direct: bool,
}

impl Finding {
    pub fn new(sign: Sign, group: Group, value: f32, limit: f32) -> Self {
        Self { sign, group, value, limit, is_direct: false }
    }

    pub fn certain(sign: Sign) -> Self {
        Self::new(sign, Group::Single, f32::INFINITY, 1.0)
    }

    pub fn direct(self) -> Self {
        Self { is_direct: true, ..self }
    }

    /// Above 1 for a fault.
    pub fn score(&self) -> f32 {
        self.value / self.limit
    }

    /// Raises the limit as far as the baseline shows the same sign: that much is the model's nature.
    pub fn allowing(self, baseline_value: Option<f32>) -> Self {
        Self { limit: self.limit.max(baseline_value.unwrap_or(0.0) * HINT), ..self }
    }
}

/// The median token of one comparison.
#[derive(Clone, Copy, Debug, Default)]
pub struct Typical {
    pub count: usize,
    pub norm: f32,
    pub error: f32,
    pub relative_error: f32,
    pub update: f32,
    pub added: f32,
    pub update_error: f32,
    pub relative_floor: f32,
    /// The added error in floors.
    pub significance: f32,
}

impl Typical {
    pub fn of<'a>(gaps: impl Iterator<Item = &'a Gap> + Clone) -> Self {
        let typical = |value: fn(&Gap) -> f32| median(gaps.clone().map(value)).unwrap_or(0.0);
        Self {
            count: gaps.clone().count(),
            norm: typical(|gap| gap.norm),
            error: typical(|gap| gap.error),
            relative_error: typical(Gap::relative_error),
            update: typical(|gap| gap.update),
            added: typical(|gap| gap.added),
            update_error: typical(Gap::update_error),
            relative_floor: typical(|gap| share(gap.floor, gap.norm)),
            significance: typical(|gap| share(gap.added, gap.floor)),
        }
    }
}

/// What the tokens of one series have in common, against which each is judged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peers {
    pub run: Typical,
    pub noise: Typical,
    pub direct: Typical,
    /// The median of [`apartness`].
    pub apartness: f32,
    /// Whether the error that comes in says how much noise to expect.
    pub has_history: bool,
}

impl Peers {
    pub fn of(cells: &[Cell], has_history: bool) -> Self {
        let baselines = cells.iter().filter_map(|cell| cell.baseline.as_ref());
        Self {
            run: Typical::of(cells.iter().filter(|cell| !cell.is_broken).map(|cell| &cell.gap)),
            noise: Typical::of(baselines.clone().map(|gaps| &gaps.noise)),
            direct: Typical::of(baselines.clone().map(|gaps| &gaps.direct)),
            apartness: median(baselines.map(apartness)).unwrap_or(0.0),
            has_history,
        }
    }

    /// The comparison in which `finding` was made.
    pub fn view(&self, finding: &Finding) -> &Typical {
        if finding.is_direct { &self.direct } else { &self.run }
    }

    /// The baseline's noise in one token. It may be low by luck, so it is taken as no less than the typical.
    fn token_noise(&self, noise: &Gap) -> f32 {
        noise.added.max(self.noise.added).max(self.noise.update_error * noise.update).hypot(noise.floor)
    }

    /// The margin for the worst token. The largest of n figures grows as √(ln n).
    pub fn token_margin(&self) -> f32 {
        WIDE_MARGIN * (self.run.count as f32).log(SHORT_RUN).max(1.0).sqrt()
    }

    /// Allows for the heavy tail of single tokens. One on the steep part of a gate turns a small error into a large
    /// one, so its floor is higher. An unusually large update shows a gate that opens for few tokens, and is steeper
    /// still; the first token is always well past that. So does an error towards another token's massive activation.
    fn discount(&self, cell: &Cell, gap: &Gap, excess: f32) -> f32 {
        let steepness = if cell.position == 0 { 1.0 } else { share(gap.update, self.run.update) };
        let most = gap.update_error() / (WIDE_MARGIN * FLOOR);
        let elsewhere = (1.0 - gap.towards_massive.powi(2)).max(0.0).sqrt().max(WIDE_MARGIN.powi(-2));
        (excess * elsewhere.min(1.0 / steepness.clamp(1.0, WIDE_MARGIN))).min(most)
    }

    /// [`Sign::Outlier`], for one of `cell`'s gaps.
    pub fn outlier(&self, cell: &Cell, gap: &Gap, typical: &Typical) -> f32 {
        // Tokens differ in size by orders of magnitude, and some errors scale with that while others don't.
        let among_peers = share(gap.error, typical.error.max(typical.relative_error * gap.norm).hypot(gap.floor));
        let excess = match (self.has_history && !gap.inherited.is_nan(), typical.count >= FEW_TOKENS) {
            (true, true) => growth(gap).min(among_peers * MARGIN),
            (true, false) => growth(gap),
            (false, true) => among_peers,
            (false, false) => 0.0,
        };
        self.discount(cell, gap, excess)
    }

    pub fn token_outlier(&self, cell: &Cell) -> Finding {
        let finding =
            Finding::new(Sign::Outlier, Group::Single, self.outlier(cell, &cell.gap, &self.run), self.token_margin());
        finding.allowing(cell.baseline.map(|gaps| self.outlier(cell, &gaps.noise, &self.noise) * HINT))
    }

    pub fn token_level(&self, cell: &Cell) -> Option<f32> {
        let noise = self.token_noise(&cell.baseline?.noise).max(cell.gap.floor);
        Some(self.discount(cell, &cell.gap, share(cell.gap.added, noise)))
    }

    pub fn token_apartness(&self, gaps: &BaselineGaps) -> f32 {
        share(gaps.direct.added, self.token_noise(&gaps.noise))
    }

    pub fn token_spike(&self, cell: &Cell) -> Option<f32> {
        let gaps = cell.baseline.as_ref()?;
        let expected = inherited_apartness(gaps).max(self.apartness) * self.token_noise(&gaps.noise);
        Some(self.discount(cell, &gaps.direct, share(gaps.direct.added, expected.hypot(gaps.direct.floor))))
    }

    pub fn is_zeroed(&self, cell: &Cell) -> bool {
        cell.is_zero && cell.gap.norm > self.run.norm / WIDE_MARGIN && cell.gap.error > MARGIN * cell.gap.floor
    }
}

/// The error that goes out, in errors that came in. NaN without an input.
pub fn growth(gap: &Gap) -> f32 {
    if gap.inherited.is_nan() {
        f32::NAN
    } else {
        share(gap.error, gap.inherited.hypot(gap.floor).hypot(gap.inner_rounding))
    }
}

/// The error that the layer adds in the run, in those that it adds in the baseline.
pub fn level(cell: &Cell) -> f32 {
    cell.baseline
        .map_or(f32::NAN, |gaps| share(cell.gap.added, gaps.noise.added.max(cell.gap.floor).max(gaps.noise.floor)))
}

/// How far the run's update is from the baseline's, in the baseline's noise. The model's own profile, in which some
/// layers are more sensitive than others, cancels.
pub fn apartness(gaps: &BaselineGaps) -> f32 {
    share(gaps.direct.added, gaps.noise.added.hypot(gaps.noise.floor))
}

/// The same for the layer's input.
fn inherited_apartness(gaps: &BaselineGaps) -> f32 {
    // `max` turns the NaN of a missing input into 0.
    share(gaps.direct.inherited, gaps.noise.inherited.hypot(gaps.noise.floor)).max(0.0)
}

/// The distance from the baseline's update that the input's distance explains.
pub fn expected_distance(gaps: &BaselineGaps) -> f32 {
    (inherited_apartness(gaps) * gaps.noise.added.hypot(gaps.noise.floor)).hypot(gaps.direct.floor)
}

pub fn spike(cell: &Cell) -> f32 {
    cell.baseline.map_or(f32::NAN, |gaps| share(gaps.direct.added, expected_distance(&gaps)))
}
