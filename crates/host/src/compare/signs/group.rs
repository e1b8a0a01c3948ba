//! The tokens that are judged together.

use crate::compare::limits::FEW_TOKENS;
use crate::compare::math::median;
use crate::compare::measure::Cell;

/// A fault persists in later tokens, so each group runs to the last.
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
    pub fn of(cells: &[Cell]) -> impl Iterator<Item = Self> {
        let tails = (1..usize::BITS).take_while(|halvings| cells.len() >> halvings >= 2 * FEW_TOKENS);
        let groups = [Self::All, Self::AfterFirstStep, Self::EachAfterFirstStep].into_iter();
        groups.chain(tails.map(|halvings| Self::Last { halvings })).filter(|group| match group {
            Self::EachAfterFirstStep => (2..FEW_TOKENS).contains(&group.members(cells).len()),
            _ => group.members(cells).len() >= FEW_TOKENS,
        })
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

    /// The one figure that stands for those of its members, of which NaN is one that has none.
    pub fn figure(self, cells: &[Cell], of: impl Fn(&Cell) -> f32) -> Option<f32> {
        let values = self.members(cells).iter().map(of);
        let figure = match self {
            Self::EachAfterFirstStep => values.reduce(|a, b| if a.is_nan() || a < b { a } else { b }),
            Self::Single => values.reduce(f32::max),
            _ => median(values),
        };
        figure.filter(|figure| !figure.is_nan())
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::All => "the median token",
            Self::AfterFirstStep => "the median token after the first step",
            Self::EachAfterFirstStep => "every token after the first step",
            Self::Last { .. } => "the median of the last tokens",
            Self::Single => "the worst token",
        }
    }
}
