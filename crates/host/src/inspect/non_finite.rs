//! Finding a run's first NaN and first +inf. -inf is no fault: masks are made of it.

use std::collections::HashSet;

use anyhow::Result;
use llmdump::{DType, Form, Kind, Summary};
use rayon::prelude::*;
use serde::Serialize;

use crate::progress;
use crate::run::{BATCH, Dump, Place, Run, Stored, has_finite_scales, values};

/// A dump that holds NaN or +inf.
#[derive(Serialize)]
pub struct Found<'a> {
    /// Which it is.
    #[serde(flatten)]
    pub place: Place<'a>,
    /// How many of its values are so.
    pub count: u64,
    /// How many it has.
    pub element_count: usize,
}

/// What was met up to the first NaN.
#[derive(Default, Serialize)]
pub struct NonFinite<'a> {
    /// The first dump with a NaN.
    pub first_nan: Option<Found<'a>>,
    /// The first with +inf, if it comes no later than the first NaN, which it often causes.
    pub first_positive_infinity: Option<Found<'a>>,
    /// How many could not be searched, for lack of a dtype.
    pub undecoded_count: usize,
    /// How many could not be read.
    pub unreadable_count: usize,
}

enum Verdict {
    Fine,
    Undecoded,
    Holds { nans: u64, infinities: u64, elements: usize },
}

/// Searches `dumps` in their order. It is quickest on a run that was opened with `screens`.
pub fn find_non_finite<'a>(run: &'a Run, dumps: &[&Dump]) -> Result<NonFinite<'a>> {
    let (mut search, mut caches) = (NonFinite::default(), HashSet::new());
    // After a cache's first dump, a NaN can only come with the positions that are new.
    let mut is_later = |dump: &Dump| dump.kind == Kind::Cache && !caches.insert((dump.chunk, dump.name_id));
    let dumps: Vec<_> = dumps.iter().map(|&dump| (dump, is_later(dump))).filter(|(dump, _)| !dump.is_finite).collect();
    let (progress, workers) = (progress::items("Looking for NaN", dumps.len()), run.workers()?);
    for batch in dumps.chunks(BATCH) {
        let verdicts = batch.par_iter().map(|&(dump, is_later)| examine(run, dump, is_later).ok());
        let verdicts: Vec<_> = workers.install(|| verdicts.collect());
        run.require_unchanged()?;
        for (&(dump, is_later), mut verdict) in batch.iter().zip(verdicts) {
            // What is reported is counted in the whole cache.
            let has_infinity = search.first_positive_infinity.is_some();
            if is_later && matches!(verdict, Some(Verdict::Holds { nans, .. }) if nans > 0 || !has_infinity) {
                verdict = examine(run, dump, false).ok();
            }
            match verdict {
                None => search.unreadable_count += 1,
                Some(Verdict::Fine) => {}
                Some(Verdict::Undecoded) => search.undecoded_count += 1,
                Some(Verdict::Holds { nans, infinities, elements }) => {
                    let found = |count| Found { place: Place::of(run, dump), count, element_count: elements };
                    if infinities > 0 && !has_infinity {
                        search.first_positive_infinity = Some(found(infinities));
                    }
                    if nans > 0 {
                        search.first_nan = Some(found(nans));
                        return Ok(search);
                    }
                }
            }
        }
        progress(batch.len() as u64);
    }
    Ok(search)
}

fn examine(run: &Run, dump: &Dump, only_new: bool) -> Result<Verdict> {
    if dump.form == Form::Text || dump.stored == Stored::Replaced {
        return Ok(Verdict::Fine);
    }
    let details = run.describe(dump)?;
    let (dtype, elements) = (details.info().dtype(), details.info().elements());
    let summary = match details.counted_summary() {
        _ if !details.is_numeric() => return Ok(Verdict::Undecoded),
        _ if dump.stored == Stored::Data && !has_finite_scales(&details.info()) => {
            values::statistics(run, dump, &details)?.unwrap_or_default()
        }
        Some(summary) => summary,
        _ if dump.stored == Stored::Summary => return Ok(Verdict::Undecoded),
        _ if !dtype.is_float() && !matches!(dtype, DType::Ggml(_)) => return Ok(Verdict::Fine),
        _ => {
            let new = only_new.then(|| run.new_values(dump, &details)).flatten();
            Summary::of(&new.map_or_else(|| run.load(dump), Ok)?.tensor())
        }
    };
    Ok(match (summary.nans, summary.positive_infinities) {
        (0, 0) => Verdict::Fine,
        (nans, infinities) => Verdict::Holds { nans, infinities, elements },
    })
}
