//! Cataloguing a recording. Each record's place follows from the one before, so one core would mostly wait for memory.

use std::collections::HashMap;

use llmdump::Kind;
use llmdump::store::recording::{Damage, Reader};
use llmdump::store::{Entry, Record};
use rayon::prelude::*;

use super::catalog::{Catalog, Dump, Ending, Format, Stored};
use super::screen;

const SMALLEST_SHARE: u64 = 4 << 20;
/// How far to look for the start of a record. Where records are longer than this, there are few.
const SEARCH_BYTES: u64 = 64 << 10;

/// What one thread found.
struct Share {
    catalog: Catalog,
    /// The offset of the first record that it left, if there is one.
    next: Option<u64>,
}

/// `length` is that of the main file. With `screens`, each dump's data is screened while it is in the cache.
pub fn catalog(reader: &Reader<'_>, length: u64, screens: bool) -> Catalog {
    let shares = (length / SMALLEST_SHARE).min(8 * rayon::current_num_threads() as u64);
    let starts = (1..shares).into_par_iter().filter_map(|share| {
        let from = length / shares * share;
        (from..from + SEARCH_BYTES).find(|&offset| reader.record(offset).is_ok())
    });
    let bounds = [&[0][..], &starts.collect::<Vec<_>>(), &[u64::MAX]].concat();
    let shares: Vec<_> = bounds.par_windows(2).map(|bounds| scan(reader, bounds[0], bounds[1], screens)).collect();

    let (mut whole, mut next) = (Catalog::new(Format::Recording, Ending::Unclosed), Some(0));
    whole.dumps.reserve_exact(shares.iter().map(|share| share.catalog.dumps.len()).sum());
    for (mut share, bounds) in shares.into_iter().zip(bounds.windows(2)) {
        let Some(start) = next else { break };
        // What passed for a record was inside another's data.
        if start != bounds[0] {
            share = scan(reader, start, bounds[1], screens);
        }
        whole.append(share.catalog);
        next = share.next;
    }
    if screens {
        doubt_inherited_caches(&mut whole.dumps);
    }
    whole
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

fn scan(reader: &Reader<'_>, start: u64, end: u64, screens: bool) -> Share {
    let mut catalog = Catalog::new(Format::Recording, Ending::Unknown);
    let mut records = reader.records_from(start);
    // By reference, since a record is large enough for its copies to show in a profile.
    while let Some(found) = &records.next() {
        let offset = found.as_ref().map_or_else(|damage| damage.offset, |found| found.0);
        if offset >= end {
            return Share { catalog, next: Some(offset) };
        }
        let record = match found {
            Ok((_, record)) => record,
            Err(damage) if damage.length == 0 => {
                catalog.problems.add("the tail", "it is damaged or is another run's, so the newest dumps are missing");
                continue;
            }
            Err(damage) => {
                let place = format_args!("bytes {offset} to {}", offset.saturating_add(damage.length));
                let what = match damage {
                    Damage { newer: true, .. } => "a later version wrote this dump: update llmdump",
                    Damage { torn: true, .. } => "a record is torn",
                    _ => "the records are damaged",
                };
                catalog.problems.add(place, what);
                continue;
            }
        };
        catalog.ending = if matches!(record, Record::End) { Ending::Clean } else { Ending::Unclosed };
        match record {
            Record::Start(run) => catalog.identity = (*run).into(),
            Record::Dump(entry) => add_dump(reader, offset, entry, screens, &mut catalog),
            Record::Fact { key, value } => drop(catalog.facts.insert((*key).into(), (*value).into())),
            Record::Drops(drops) => {
                catalog.drops = drops.iter().map(|(cause, count)| (cause.name().into(), count)).collect();
            }
            _ => {}
        }
    }
    Share { catalog, next: None }
}

fn add_dump(reader: &Reader<'_>, offset: u64, entry: &Entry<'_>, screens: bool, catalog: &mut Catalog) {
    let stored = if entry.summary.is_some() && reader.has_no_data(offset) { Stored::Summary } else { Stored::Data };
    // Of a cache, a record holds only what is new. The rest was screened with the record that brought it.
    let is_finite = screens && screen::is_finite(entry, || reader.unchecked_bytes(offset));
    catalog.add(entry.kind, entry.position, entry.name, entry.form, stored, offset).is_finite = is_finite;
}
