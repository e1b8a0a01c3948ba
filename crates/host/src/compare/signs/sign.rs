//! What a sign is, and what it finds.

use std::ops::Deref;

use super::group::Group;
use super::margin::{self, Strength};
use crate::compare::align::{Pair, Role};
use crate::compare::limits::LOST;
use crate::compare::math::share;
use crate::compare::measure::{Cell, Measured, View, Whole};
use crate::words::figure;

pub struct Sign {
    pub name: &'static str,
    /// For the median of all tokens.
    pub limit: f32,
    /// Tests one pair by itself.
    pub test: fn(&Measured<'_>) -> Vec<Finding>,
    /// Has the last word on those findings, with the other pairs in view.
    pub weigh: fn(Vec<Finding>, &Among<'_, '_>) -> Vec<Finding>,
    /// Whether a token is among the wrong ones.
    pub marks: fn(&Finding, &Measured<'_>, &Cell) -> bool,
    /// The same for a dump that has no rows.
    pub marks_whole: fn(&Finding, &Measured<'_>, &Whole) -> bool,
    /// Whether `marks` also holds for tokens before those in which the fault was proven.
    pub reaches_back: bool,
    /// The length of the smallest error in a token's update that it is sure to find.
    pub smallest: fn(&Measured<'_>, &Cell) -> f32,
    /// What was seen, in words.
    pub evidence: fn(&Finding, &Pair<'_>) -> String,
}

impl Sign {
    /// What a sign does where it says nothing else.
    pub const USUAL: Self = Self {
        name: "",
        limit: 1.0,
        test: |_| Vec::new(),
        weigh: |findings, _| findings,
        marks: has_its_share,
        marks_whole: |_, _, _| false,
        reaches_back: false,
        smallest: |_, _| f32::INFINITY,
        evidence: |_, _| String::new(),
    };

    pub fn finding(&'static self, measured: &Measured<'_>, group: Group, value: f32) -> Finding {
        let limit = margin::for_group(self.limit, group, measured.typical(View::Run).count);
        // A layer has many tensors, each noisier than its output.
        let needs = Some(if measured.pair.role.is_stage() { Strength::Shown } else { Strength::Clear });
        Finding { sign: self, pair: measured.pair.index, group, view: View::Run, value, limit, size: 0.0, needs }
    }

    /// A finding that needs no limit, if it `is_seen`.
    pub fn certain(&'static self, measured: &Measured<'_>, is_seen: bool) -> Vec<Finding> {
        Vec::from_iter(is_seen.then(|| Finding { limit: 1.0, ..self.finding(measured, Group::Single, f32::INFINITY) }))
    }
}

/// Whether a token's error is above the floor, and at least a quarter of the median token's.
fn has_its_share(finding: &Finding, measured: &Measured<'_>, cell: &Cell) -> bool {
    let gap = cell.view(finding.view).unwrap_or(&cell.gap);
    share(gap.added, gap.floor) > 1.0 && gap.added * 4.0 > measured.typical(finding.view).added
}

/// One test of one pair, passed or not.
#[derive(Clone, Copy)]
pub struct Finding {
    pub sign: &'static Sign,
    pub pair: usize,
    pub group: Group,
    pub view: View,
    pub value: f32,
    pub limit: f32,
    /// A figure that its sign sets beside that of other layers.
    pub size: f32,
    /// How strong it has to be to prove a fault by itself. `None` if it can only place one that another proves.
    pub needs: Option<Strength>,
}

impl Finding {
    /// As seen against the baseline. Inside a layer two healthy runs differ in too many ways for that to be proof.
    pub fn direct(self) -> Self {
        Self { view: View::Direct, needs: self.needs.filter(|needs| *needs == Strength::Shown), ..self }
    }

    pub fn at_least(self, limit: f32) -> Self {
        Self { limit: self.limit.max(limit), ..self }
    }

    pub fn allowing(self, baseline_value: Option<f32>) -> Self {
        self.at_least(margin::over_baseline(baseline_value.unwrap_or(0.0), self.group))
    }

    /// Above 1 for a fault.
    pub fn score(&self) -> f32 {
        self.value / self.limit
    }

    pub fn strength(&self) -> Strength {
        Strength::of(self.score())
    }

    /// Whether it is proof where a few tokens have to stand for all.
    pub fn is_beyond_doubt(&self) -> bool {
        self.needs.is_some_and(|needs| margin::is_beyond_doubt(self.score(), needs))
    }

    pub fn is(&self, name: &str) -> bool {
        self.sign.name == name
    }

    /// Whether one token's `value` has its part in it.
    pub fn takes_in(&self, value: f32) -> bool {
        margin::takes_part(value, self.group, self.value, self.limit)
    }

    pub fn evidence(&self, pair: &Pair<'_>) -> String {
        (self.sign.evidence)(self, pair)
    }

    /// Fills in `{value}`, `{whose}`, `{error}` and `{update}`, and adds the limit.
    pub fn says(&self, pair: &Pair<'_>, text: &str) -> String {
        let text = (text.replace("{value}", &figure(self.value)).replace("{whose}", self.group.words()))
            .replace("{error}", if self.view == View::Direct { "difference from the baseline" } else { "error" })
            .replace("{update}", update_of(pair));
        format!("{text} (limit {})", figure(self.limit))
    }

    /// Of equals the first, which is the more specific.
    pub fn strongest<'f>(findings: impl DoubleEndedIterator<Item = &'f Self>) -> Option<Self> {
        findings.rev().copied().max_by(|a, b| a.score().total_cmp(&b.score()))
    }
}

pub fn update_of(pair: &Pair<'_>) -> &'static str {
    if pair.role == Role::Layer { "what the layer adds" } else { "the values" }
}

/// A pair's figures, and what the signs make of them.
pub struct Assessment<'a> {
    pub measured: Measured<'a>,
    /// Every test that applied.
    pub findings: Vec<Finding>,
    /// How many times what came in explains its error.
    pub own_error: f32,
    /// Whether the run, more than the baseline, is to blame for a clear difference between them.
    pub leans_wrong: bool,
    /// The smallest error in a layer's update, for every token, that is sure to be found.
    pub smallest_fault: f32,
}

impl<'a> Deref for Assessment<'a> {
    type Target = Measured<'a>;

    fn deref(&self) -> &Measured<'a> {
        &self.measured
    }
}

impl Assessment<'_> {
    pub fn findings_of(&self, sign: &Sign) -> impl Iterator<Item = Finding> {
        self.findings.iter().copied().filter(|finding| finding.is(sign.name))
    }

    /// The strongest finding that makes it wrong by itself.
    pub fn alarm(&self) -> Option<Finding> {
        Finding::strongest(self.findings.iter().filter(|it| it.needs.is_some_and(|needs| it.strength() >= needs)))
    }

    /// Whether it is further off than quantization takes a model, and than the baseline excuses.
    pub fn is_lost(&self) -> bool {
        self.typical(View::Run).relative_error > LOST.max(2.0 * self.typical(View::Noise).relative_error)
    }
}

/// One pair among its namesakes in the other layers.
pub struct Among<'s, 'a> {
    pub all: &'s [Assessment<'a>],
    pub own: &'s Assessment<'a>,
    pub earlier: &'s [&'s Assessment<'a>],
    pub later: &'s [&'s Assessment<'a>],
}

impl<'a> Among<'_, 'a> {
    pub fn input(&self) -> Option<&Assessment<'a>> {
        self.own.pair.input.map(|input| &self.all[input])
    }
}
