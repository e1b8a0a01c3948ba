//! Reading every dump, to see whether a run is whole.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use llmdump::store::recording::parts::BROKEN_CACHE;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::progress;
use crate::run::{Dump, Ending, Format, Problems, Run, Stored, Unread};

/// What [`verify`] found.
#[derive(Serialize)]
pub struct Verified<'a> {
    /// Whether nothing is torn or damaged.
    pub whole: bool,
    /// How the run is stored.
    pub format: Format,
    /// How it ended.
    pub ending: Ending,
    /// How many dumps are sound.
    pub readable_count: usize,
    /// How many were lost while it was written, by cause.
    pub drops: &'a BTreeMap<String, u64>,
    /// What is torn or damaged.
    pub problems: Problems,
    /// The files of a plain tree that were not read, and so not checked.
    pub unread_files: &'a Unread,
}

/// Checks one sequence, or else all.
pub fn verify(run: &Run, sequence: Option<u32>) -> Result<Verified<'_>> {
    let mut dumps =
        if sequence.is_some() { run.sequence_with_repeats(sequence)? } else { run.dumps().iter().collect() };
    dumps.retain(|dump| dump.stored != Stored::Replaced);
    run.check_description(&dumps)?;

    let (mut problems, mut readable_count) = (run.problems()?, 0);
    let is_sound_cache = run.check_caches()?;
    let check = |dump| match is_sound_cache(dump) {
        Some(is_sound) => is_sound.then_some(()).ok_or_else(|| BROKEN_CACHE.into()),
        None => check(run, dump),
    };
    run.for_each_in_order(&dumps, &progress::items("Verifying", dumps.len()), check, |dump, checked| {
        match checked {
            Ok(()) => readable_count += 1,
            Err(error) => problems.add(run.address(dump), error.root_cause()),
        }
        Ok(())
    })?;
    let (catalog, whole) = (run.catalog(), problems.count == 0);
    let is_empty = whole && dumps.is_empty() && catalog.format == Format::PlainTree;
    let unread = &catalog.unread;
    let others = if unread.count > 0 { format!(", only {unread} that cannot be read as dumps") } else { String::new() };
    ensure!(!is_empty, "{} holds no dumps{others}", run.path().display());
    Ok(Verified {
        whole,
        format: catalog.format,
        ending: catalog.ending,
        readable_count,
        drops: &catalog.drops,
        problems,
        unread_files: unread,
    })
}

fn check(run: &Run, dump: &Dump) -> Result<()> {
    if dump.stored == Stored::Summary {
        return run.describe(dump).map(drop);
    }
    let loaded = run.load(dump)?;
    // Text does not keep the bits of a NaN.
    let summary =
        loaded.details().summary.filter(|_| !matches!(dump.form, llmdump::Form::Number | llmdump::Form::List));
    ensure!(summary.is_none_or(|summary| summary.hash == xxh3_64(loaded.bytes())), "its data does not match its hash");
    Ok(())
}
