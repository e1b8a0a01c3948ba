//! Reads a run as the commands do. It may be refused, but what is accepted has to hold together.

use std::path::Path;

use llmdump::print::Printer;
use llmdump::{Summary, Tensor};

use crate::run::index_line::DumpLine;
use crate::run::{Dump, ReadArgs, Run};
use crate::values::{self, Values};

/// A few bytes can stand for a cache of 1 GiB, which is sound, but too slow to rebuild over and over.
const MAX_LOADED_BYTES: usize = 4 << 10;
/// Of a longer run, only the last are read: those may depend on any before them.
const MAX_READ_DUMPS: usize = 4;

pub fn open(path: &Path) -> anyhow::Result<Run> {
    ReadArgs::default().open_screened(path)
}

pub fn check(run: &Run) {
    run.problems().unwrap();
    assert!(run.sequence(None).unwrap().len() <= run.dumps().len());
    run.dumps().iter().rev().take(MAX_READ_DUMPS).for_each(|dump| read(run, dump));
}

fn read(run: &Run, dump: &Dump) {
    assert!(run.address_ends_in(dump, &run.address(dump)));
    let Ok(details) = run.describe(dump) else { return };
    serde_json::to_vec(&DumpLine::new(run, dump, &details)).unwrap();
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
