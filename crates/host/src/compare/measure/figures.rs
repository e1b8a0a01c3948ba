//! What is measured of one pair.

use super::alone::Flaw;
use super::gap::{Gap, Meter};
use super::logits::Choice;
use super::whole::Whole;
use crate::compare::align::Pair;
use crate::compare::limits::FEW_TOKENS;
use crate::compare::math::{median, share};
use crate::verdict::Tolerance;

/// Which two runs are set side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// The run against the reference.
    Run,
    /// The baseline against the reference.
    Noise,
    /// The run against the baseline. Whatever error they share cancels.
    Direct,
}

/// One token of one dump, or one head of that in a cache.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell {
    pub step: u64,
    pub position: u64,
    pub head: Option<u32>,
    pub gap: Gap,
    /// [`View::Noise`] and [`View::Direct`].
    pub baseline: Option<(Gap, Gap)>,
    /// The run has NaN or infinity where the reference has not.
    pub is_broken: bool,
    pub is_zero: bool,
    /// How many values are outside the tolerance, if one was given.
    pub violations: u32,
}

impl Cell {
    /// How far the run's update is from the baseline's, in the baseline's noise. The model's own profile, in which some
    /// layers are more sensitive than others, cancels.
    pub fn apartness(&self) -> f32 {
        self.baseline.map_or(f32::NAN, |(noise, direct)| share(direct.added, noise.added.hypot(noise.floor)))
    }

    pub fn view(&self, view: View) -> Option<&Gap> {
        match view {
            View::Run => Some(&self.gap),
            View::Noise => self.baseline.as_ref().map(|gaps| &gaps.0),
            View::Direct => self.baseline.as_ref().map(|gaps| &gaps.1),
        }
    }
}

/// Sums over one dump of the run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub step: u64,
    pub tokens: u32,
    pub differs: bool,
    pub largest_error: f32,
    pub run_energy: f64,
    pub reference_energy: f64,
    pub error_energy: f64,
}

/// The median token of one view.
#[derive(Clone, Copy, Debug, Default)]
pub struct Typical {
    pub count: usize,
    pub norm: f32,
    pub error: f32,
    pub relative_error: f32,
    pub update: f32,
    pub added: f32,
    pub update_error: f32,
    /// The same among the last few tokens, which are the decode steps of a short run.
    pub last_update_error: f32,
    pub relative_floor: f32,
    /// The added error in floors.
    pub significance: f32,
}

impl Typical {
    pub(super) fn of(cells: &[Cell], view: View) -> Self {
        let gaps = cells.iter().filter(|cell| !cell.is_broken).filter_map(|cell| cell.view(view));
        let typical = |value: fn(&Gap) -> f32| median(gaps.clone().map(value)).unwrap_or(0.0);
        Self {
            count: gaps.clone().count(),
            norm: typical(|gap| gap.norm),
            error: typical(|gap| gap.error),
            relative_error: typical(Gap::relative_error),
            update: typical(|gap| gap.update),
            added: typical(|gap| gap.added),
            update_error: typical(Gap::update_error),
            last_update_error: median(gaps.clone().rev().take(FEW_TOKENS).map(Gap::update_error)).unwrap_or(0.0),
            relative_floor: typical(|gap| share(gap.floor, gap.norm)),
            significance: typical(|gap| share(gap.added, gap.floor)),
        }
    }
}

pub struct Measured<'a> {
    pub pair: &'a Pair<'a>,
    pub tolerance: Option<Tolerance>,
    /// Empty once they have been tested: keeping them would take memory in proportion to the runs.
    pub cells: Vec<Cell>,
    /// How many values a cell has.
    pub width: usize,
    /// The worst cell, if it holds the right values in another order.
    pub permuted: Option<usize>,
    /// By how many places its values are off, if they are.
    pub shift: Option<isize>,
    pub totals: Vec<Totals>,
    /// For each token, if they are logits.
    pub choices: Vec<Choice>,
    /// Dumps that could be compared only as a whole.
    pub wholes: Vec<Whole>,
    pub(super) meters: [Meter; 3],
    pub(super) typical: [Typical; 3],
    /// The median of [`Cell::apartness`].
    pub apartness: f32,
    /// Why some dump could not be read.
    pub damage: Option<String>,
    /// Why the shapes do not fit.
    pub misfit: Option<String>,
    /// The first step in which the reference is wrong by itself.
    pub reference_flaw: Option<(u64, Flaw)>,
    /// The first step with a value outside the tolerance.
    pub violation: Option<u64>,
    /// Rows of the run that the reference lacks.
    pub missing_rows: u64,
    /// Rows of the reference that the run lacks.
    pub unused_rows: u64,
}

impl Measured<'_> {
    pub fn typical(&self, view: View) -> &Typical {
        &self.typical[view as usize]
    }

    /// The median token's relative error, if any token was seen.
    pub fn error(&self, view: View) -> Option<f32> {
        Some(self.typical(view)).filter(|typical| typical.count > 0).map(|typical| typical.relative_error)
    }

    pub fn meter(&self, view: View) -> &Meter {
        &self.meters[view as usize]
    }

    pub fn choice(&self, cell: &Cell) -> Option<&Choice> {
        let at = self.choices.binary_search_by_key(&(cell.step, cell.position), |it| (it.step, it.position));
        at.ok().map(|at| &self.choices[at])
    }

    pub fn has_rows(&self) -> bool {
        !self.totals.is_empty()
    }

    pub fn was_compared(&self) -> bool {
        self.has_rows() || !self.wholes.is_empty()
    }

    /// The largest relative error that a summary proves.
    pub fn least_error(&self) -> f32 {
        self.wholes.iter().map(Whole::least_error).fold(0.0, f32::max)
    }

    pub fn forget_cells(&mut self) {
        (self.cells, self.meters) = Default::default();
    }
}
