//! Puts a finding into words.

use super::align::{Pair, Role};
use super::locate::Location;
use super::math::median;
use super::report::{figure, percent};
use super::signs::{Finding, Group, Sign};
use super::tolerance::Tolerance;
use crate::terminal::counted;

pub fn describe(pair: &Pair<'_>, finding: &Finding) -> String {
    let (value, limit) = (figure(finding.value), figure(finding.limit));
    let whose = match finding.group {
        Group::All => "the median token",
        Group::AfterFirstStep => "the median token after the first step",
        Group::EachAfterFirstStep => "every token after the first step",
        Group::Last { .. } => "the median of the last tokens",
        Group::Single => "the worst token",
    };
    let error = if finding.is_direct { "difference from the baseline" } else { "error" };
    let update = if pair.role == Role::Layer { "the layer's update" } else { "the values" };
    let text = match finding.sign {
        Sign::NonFinite => return "it holds NaN or infinity where the reference does not".into(),
        Sign::Zeros => return "whole rows are zero where the reference's are not".into(),
        Sign::Permuted => return "sorting a row's values removes its error".into(),
        Sign::Hash => return "its hash differs from the reference's".into(),
        Sign::Tolerance => return "it has values outside the tolerance".into(),
        Sign::Statistics if finding.value.is_infinite() => return "its statistics are outside the tolerance".into(),
        Sign::Statistics => return format!("its mean or size is off by {}", percent(finding.value)),
        Sign::Gross => {
            return format!("the error is {} of {update}, more than quantization explains", percent(finding.value));
        }
        Sign::Growth => format!("{whose} leaves with {value} times the error that it came in with"),
        Sign::Outlier => format!("{whose} has {value} times the {error} that its input and the other tokens explain"),
        Sign::Level => format!("in {whose}, {value} times as much error arises here as in the baseline"),
        Sign::Spike => format!("{whose} moves {value} times as far from the baseline as the other layers explain"),
        Sign::Direction => format!("the {error} lies along {update}, with a cosine of {value} in {whose}"),
        Sign::Sameness => format!("the {error} varies {value} times less from token to token than {update}"),
        Sign::Channels => format!("a block of channels has {value} times the {error} of the others"),
        Sign::Attention => format!("{whose} has {value} times the error of the first, which attends to no other"),
        Sign::Unusual => format!("its {error} is {value} times what its input and the other layers explain"),
    };
    format!("{text} (limit {limit})")
}

/// How large the error is in the wrong tokens.
pub fn size(pair: &Pair<'_>, location: &Location, tolerance: Option<Tolerance>) -> Option<String> {
    let cells = &location.cells;
    if tolerance.is_some() && location.whole.is_none() {
        let count: usize = cells.iter().map(|cell| cell.violations as usize).sum();
        return Some(format!("{} in this dump", counted(count, "such value")));
    }
    let cells = cells.iter().filter(|cell| !cell.is_broken);
    let what = if pair.role == Role::Layer { "the layer's update is" } else { "the values are" };
    let mut text = format!(
        "in these tokens {what} off by {}",
        percent(median(cells.clone().map(|cell| cell.gap.update_error()))?)
    );
    if let Some(noise) = median(cells.clone().filter_map(|cell| Some(cell.baseline?.noise.update_error()))) {
        text += &format!("; the baseline is off by {}", percent(noise));
    } else if let Some(before) =
        median(cells.map(|cell| cell.gap.inherited / cell.gap.norm)).filter(|_| pair.role == Role::Layer)
    {
        text += &format!("; its input was off by {}", percent(before));
    }
    Some(text)
}
