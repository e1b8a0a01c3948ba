//! Cataloguing a recording. Each record's place follows from the one before, so one core would mostly wait for memory.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use llmdump::Kind;
use llmdump::store::Record;
use llmdump::store::recording::Damage;
use llmdump::store::recording::parts::{Holding, Raw, find_frame};
use rayon::prelude::*;

use super::file::{HEAD_BYTES, Recording};
use super::screen;
use crate::run::catalog::{Catalog, Dump, Ending, Format, Stored};

/// The most that is read at once. It stays in the processor's cache.
const MAX_READ_AHEAD: u64 = 256 << 10;
const SMALLEST_SHARE: u64 = 4 << 20;
/// How far to look for the start of a record. Where records are longer than this, there are few.
const SEARCH_BYTES: u64 = 64 << 10;

/// What one thread found.
struct Share {
    catalog: Catalog,
    /// The offset of the first record that it left, if there is one.
    next: Option<u64>,
}

/// With `screens`, each dump's data is screened while it is in the cache.
pub fn catalog(recording: &Recording, screens: bool) -> Result<Catalog> {
    let length = recording.length().min(recording.extent.tail_offset);
    let shares = (length / SMALLEST_SHARE).min(8 * rayon::current_num_threads() as u64);
    let starts = (1..shares).into_par_iter().filter_map(|share| {
        let from = length / shares * share;
        find_frame(from, from + SEARCH_BYTES, |offset, out| recording.at(offset).read_exact(out).is_ok())
    });
    let bounds = [&[0][..], &starts.collect::<Vec<_>>(), &[u64::MAX]].concat();
    let shares = bounds.par_windows(2).map(|bounds| scan(recording, bounds[0], bounds[1], screens));
    let shares: Vec<_> = shares.collect::<Result<_>>()?;

    let (mut whole, mut next) = (Catalog::new(Format::Recording, Ending::Unclosed), Some(0));
    whole.dumps.reserve_exact(shares.iter().map(|share| share.catalog.dumps.len()).sum());
    for (mut share, bounds) in shares.into_iter().zip(bounds.windows(2)) {
        let Some(start) = next else { break };
        // What passed for a record was inside another's data.
        if start != bounds[0] {
            share = scan(recording, start, bounds[1], screens)?;
        }
        whole.append(share.catalog);
        next = share.next;
    }
    if screens {
        doubt_inherited_caches(&mut whole.dumps);
    }
    Ok(whole)
}

/// A cache may keep positions that an earlier sequence brought, whose records a reader of this one never meets.
fn doubt_inherited_caches(dumps: &mut [Dump]) {
    let mut first_doubt = HashMap::new();
    for dump in dumps.iter_mut().filter(|dump| dump.kind == Kind::Cache) {
        let cache = (dump.chunk, dump.name_id);
        if !dump.is_finite {
            first_doubt.entry(cache).or_insert(dump.sequence);
        } else if first_doubt.get(&cache).is_some_and(|&sequence| sequence != dump.sequence) {
            dump.is_finite = false;
        }
    }
}

/// Reads further ahead for as long as little is skipped.
struct ReadAhead<'a> {
    recording: &'a Recording,
    start: u64,
    length: u64,
    buffer: Vec<u8>,
    failure: Option<io::Error>,
}

impl<'a> ReadAhead<'a> {
    fn new(recording: &'a Recording) -> Self {
        Self { recording, start: 0, length: 0, buffer: Vec::new(), failure: None }
    }

    fn get(&mut self, offset: u64, length: u64) -> io::Result<&[u8]> {
        let end = self.start + self.length;
        if offset < self.start || offset + length > end {
            let ahead = if offset <= end + 4 * HEAD_BYTES { (2 * self.length).min(MAX_READ_AHEAD) } else { 0 };
            (self.start, self.length) =
                (offset, ahead.max(HEAD_BYTES).min(self.recording.extent.left(offset)).max(length));
            self.buffer.resize(self.buffer.len().max(self.length as usize), 0);
            self.recording.at(offset).read_exact(&mut self.buffer[..self.length as usize])?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..][..length as usize])
    }

    fn fill(&mut self, offset: u64, out: &mut [u8]) -> bool {
        let filled = self.get(offset, out.len() as u64).map(|bytes| out.copy_from_slice(bytes));
        filled.map_err(|error| self.failure = Some(error)).is_ok()
    }
}

fn scan(recording: &Recording, start: u64, end: u64, screens: bool) -> Result<Share> {
    let mut catalog = Catalog::new(Format::Recording, Ending::Unknown);
    let (mut frames, mut file) = (recording.extent.frames_from(start), ReadAhead::new(recording));
    while let Some(found) = frames.next(|offset, out| file.fill(offset, out)) {
        file.failure.take().map_or(Ok(()), Err)?;
        let offset = found.map_or_else(|damage| damage.offset, |found| found.0);
        if offset >= end {
            return Ok(Share { catalog, next: Some(offset) });
        }
        let Ok((_, frame)) = found.inspect_err(|damage| add_damage(damage, &mut catalog)) else { continue };
        let takes_data = screens && frame.data_len <= MAX_READ_AHEAD;
        let bytes = file.get(offset, if takes_data { frame.record_len() } else { frame.described_len() })?;
        let raw = Raw::new(offset, frame, bytes).context("a record is too long for this machine")?;
        // By reference, since a record is large enough for its copies to show in a profile.
        let record = &raw.record();
        match record {
            Err(damage) => add_damage(damage, &mut catalog),
            Ok(Some(Record::Start(run))) => catalog.identity = (*run).into(),
            Ok(Some(Record::Dump(entry))) => {
                let has_no_data = || matches!(raw.holding(), Ok(Holding::Nothing)) && raw.data().is_ok();
                let stored = if entry.summary.is_some() && has_no_data() { Stored::Summary } else { Stored::Data };
                // Of a cache, a record holds only what is new. The rest was screened with the record that brought it.
                let is_finite = screens
                    && screen::is_finite(entry, |all_finite| match takes_data {
                        true => all_finite(&bytes[frame.data_start() as usize..][..frame.data_len as usize]),
                        false => all_pieces(recording, offset + frame.data_start(), frame.data_len, all_finite),
                    });
                catalog.note_size(entry.info.byte_len().map_or(frame.data_len, |length| length as u64));
                catalog.add(entry.kind, entry.position, entry.name, entry.form, stored, offset).is_finite = is_finite;
            }
            Ok(Some(Record::Fact { key, value })) => drop(catalog.facts.insert((*key).into(), (*value).into())),
            Ok(Some(Record::Drops(drops))) => {
                catalog.drops = drops.iter().map(|(cause, count)| (cause.name().into(), count)).collect();
            }
            _ => {}
        }
        if let Ok(Some(record)) = record {
            catalog.ending = if matches!(record, Record::End) { Ending::Clean } else { Ending::Unclosed };
        }
    }
    Ok(Share { catalog, next: None })
}

/// Whether `test` passes each piece of a long stretch, which threads share.
fn all_pieces(recording: &Recording, start: u64, length: u64, test: screen::Test<'_>) -> bool {
    let pieces = (0..length.div_ceil(MAX_READ_AHEAD)).into_par_iter().map(|piece| piece * MAX_READ_AHEAD);
    let passes =
        |file: &mut ReadAhead<'_>, done: u64| file.get(start + done, MAX_READ_AHEAD.min(length - done)).is_ok_and(test);
    pieces.map_init(|| ReadAhead::new(recording), passes).all(|passed| passed)
}

fn add_damage(&Damage { offset, length, torn, newer, .. }: &Damage, catalog: &mut Catalog) {
    let what = match (length, newer, torn) {
        (0, ..) => {
            return catalog
                .problems
                .add("the tail", "it is damaged or is another run's, so the newest dumps are missing");
        }
        (_, true, _) => "a later version wrote this dump: update llmdump",
        (_, _, true) => "a record is torn",
        _ => "the records are damaged",
    };
    catalog.problems.add(format_args!("bytes {offset} to {}", offset.saturating_add(length)), what);
}

/// The length of a recording's file without a last record that is torn.
pub fn whole_length(path: &Path) -> Result<u64> {
    let recording = Recording::with_tail(path, None)?;
    let (mut frames, mut file) = (recording.extent.frames_from(0), ReadAhead::new(&recording));
    let last = std::iter::from_fn(|| frames.next(|offset, out| file.fill(offset, out))).last();
    file.failure.map_or(Ok(()), Err)?;
    Ok(last.and_then(Result::err).filter(|damage| damage.torn).map_or(recording.length(), |damage| damage.offset))
}
