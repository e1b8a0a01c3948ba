//! Reads a run as the commands do. It may be refused, but what is accepted has to hold together.

use std::collections::BTreeMap;
use std::path::Path;

use llmdump::print::Printer;
use llmdump::{Kind, Summary, Tensor};
use llmdump_host::inspect::verify;
use llmdump_host::run::values::{self, Values};
use llmdump_host::run::{CacheReader, Dump, DumpFields, Format, Reading, Run, Stored, Window};

/// A few bytes can stand for a cache of 1 GiB, which is sound, but too slow to rebuild over and over.
const MAX_LOADED_BYTES: usize = 4 << 10;
/// Of a longer run, only the last are read: those may depend on any before them.
const MAX_READ_DUMPS: usize = 4;

pub fn open(path: &Path) -> anyhow::Result<Run> {
    Run::open_with(path, Reading { screens: true, ..Reading::default() })
}

pub fn check(run: &Run) {
    run.problems().unwrap();
    assert!(
        run.sequence(None).is_ok_and(|dumps| dumps.len() <= run.dumps().len())
            || run.catalog().format == Format::PlainTree
    );
    run.dumps().iter().rev().take(MAX_READ_DUMPS).for_each(|dump| read(run, dump));
    let is_small = |dump| {
        run.describe(dump).is_ok_and(|found| found.info().byte_len().is_some_and(|length| length <= MAX_LOADED_BYTES))
    };
    if run.catalog().format == Format::Recording && run.dumps().iter().all(is_small) {
        check_caches(run);
    }
}

/// Working from a cache's changes agrees with rebuilding each dump.
fn check_caches(run: &Run) {
    let (mut cache, mut before, mut readable) = (CacheReader::new(run), BTreeMap::new(), 0);
    for dump in run.dumps() {
        let loaded = run.load(dump);
        readable += usize::from(loaded.is_ok() || dump.stored == Stored::Summary);
        let Some(loaded) = loaded.ok().filter(|_| dump.kind == Kind::Cache) else { continue };
        let info = loaded.details().info();
        let Some(tokens) = info.tokens().filter(|tokens| tokens.first_position < 1 << 60) else { continue };
        let (outer, length) = (info.shape()[..tokens.axis].iter().product::<usize>(), info.shape()[tokens.axis]);
        let (skip, first) = (tokens.padding_before, tokens.first_position);
        let positions = first..first.saturating_add((length - skip - tokens.padding_after) as u64);
        if !cache.open(dump, Window { outer, length, skip, positions: positions.clone() }).unwrap() {
            continue;
        }
        let (whole, inner) = (loaded.tensor(), info.elements() / outer / length);
        let bits = |tensor: &Tensor<'_>, index| tensor.get(index).map(|value| value.to_f64().to_bits());
        let rows = positions.zip(skip..).map(|(position, index)| {
            let at = |element: usize| (element / inner * length + index) * inner + element % inner;
            let expected: Vec<_> = (0..outer * inner).map(|element| bits(&whole, at(element))).collect();
            assert!(cache.changed().iter().any(|range| range.contains(&position)) || before[&position] == expected);
            let row = cache.row(position).unwrap();
            assert!((0..outer * inner).map(|element| bits(&row, element)).eq(expected.iter().copied()));
            (position, expected)
        });
        before = rows.collect();
    }
    // A stored hash is one more thing that `verify` checks.
    if run.dumps().iter().all(|dump| dump.stored == Stored::Summary || run.describe(dump).unwrap().summary.is_none()) {
        assert_eq!(verify(run, None).unwrap().readable_count, readable);
    }
}

fn read(run: &Run, dump: &Dump) {
    assert!(run.address_ends_in(dump, &run.address(dump)));
    let Ok(details) = run.describe(dump) else { return };
    serde_json::to_vec(&DumpFields::of(run, dump, Some(&details), None)).unwrap();
    values::scaled_summary(&details);
    let info = details.info();
    if info.byte_len().is_some_and(|length| length > MAX_LOADED_BYTES) {
        return;
    }
    let Ok(loaded) = run.load(dump) else { return };
    let tensor = loaded.tensor();
    assert_eq!((tensor.info().dtype(), tensor.info().shape()), (info.dtype(), info.shape()));
    assert!(info.byte_len().is_none_or(|length| length == loaded.bytes().len()));
    for raw in [false, true] {
        Values::of(&loaded, raw).unwrap().tensor().unwrap();
    }
    assert!(Printer::new(tensor).to_string().len() < 1 << 20);
    if info.dtype().is_decodable() {
        check_decoding(&tensor);
    }
}

/// The bulk decoders and the vector kernels agree with the decoder of single elements.
fn check_decoding(tensor: &Tensor<'_>) {
    const MAX_COMPARED: usize = 80;
    let elements = tensor.info().elements();
    let start = elements.saturating_sub(MAX_COMPARED);
    let mut bulk = vec![0.0; elements - start];
    tensor.dequantize_into(start, &mut bulk).unwrap();
    for (index, bulk) in (start..).zip(bulk) {
        let single = tensor.dequantized(index).unwrap() as f32;
        assert!(bulk == single || bulk.is_nan() && single.is_nan(), "element {index}: {bulk} and {single}");
    }
    let summary = Summary::of(tensor);
    if start == 0 {
        let nans = (0..elements).filter(|&index| tensor.get(index).unwrap().to_f64().is_nan());
        assert_eq!(summary.nans, nans.count() as u64);
    }
}
