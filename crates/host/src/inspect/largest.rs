//! Ranking tensors by their magnitude.

use anyhow::Result;
use llmdump::Form;

use crate::progress;
use crate::run::values::statistics;
use crate::run::{Dump, Run};

/// The `count` tensors that reach furthest from zero. Of equals, the earlier comes first.
pub fn largest<'a>(run: &Run, dumps: &[&'a Dump], count: usize) -> Result<Vec<&'a Dump>> {
    let magnitude = |dump: &Dump| {
        let details = run.describe(dump).ok().filter(|details| details.form == Form::Tensor)?;
        let summary = statistics(run, dump, &details).ok()??;
        Some(summary.max.abs().max(summary.min.abs())).filter(|magnitude| !magnitude.is_nan())
    };
    let mut ranked = Vec::new();
    run.for_each_in_order(dumps, &progress::items("Reading", dumps.len()), magnitude, |dump, magnitude| {
        ranked.extend(magnitude.map(|magnitude| (magnitude, dump)));
        Ok(())
    })?;
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(ranked.into_iter().take(count).map(|(_, dump)| dump).collect())
}
