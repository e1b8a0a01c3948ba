//! One safetensors file, written as a stream: the `safetensors` crate would hold its whole header, twice over.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use llmdump::DType;
use safetensors::{Dtype, tensor};
use serde::Serialize;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::job::Job;
use crate::progress;
use crate::run::index::{StartLine, VERSION};
use crate::run::index_line::DumpLine;
use crate::run::safetensors::{DROPS_KEY, INDEX_KEY, MAX_HEADER_BYTES};
use crate::run::values::Values;
use crate::run::{Dump, Ending, Run};

/// No dump takes less of the header, so more than this many are refused before any work.
const MAX_DUMPS: usize = MAX_HEADER_BYTES as usize / 200;
const TOO_MANY: &str = "a safetensors header holds 100 MB, about 300,000 dumps; choose fewer with --steps or --names";

/// A dump that was found whole.
struct Planned<'a> {
    dump: &'a Dump,
    /// Its path is an earlier dump's key, so its own has the form added.
    is_second: bool,
    /// Its bytes as the run stores them, and in the file.
    stored_bytes: usize,
    bytes: usize,
    element_bits: usize,
    offset: usize,
}

impl Planned<'_> {
    fn key(&self, run: &Run) -> String {
        run.address(self.dump) + &if self.is_second { format!(".{}", self.dump.form.name()) } else { String::new() }
    }
}

pub fn write(job: &mut Job<'_>, dumps: &[&Dump], path: &Path) -> Result<()> {
    ensure!(dumps.len() <= MAX_DUMPS, TOO_MANY);
    let mut plan = plan(job, dumps)?;
    // Widest elements first, so that every tensor is aligned with no gap, which the format forbids.
    let mut order: Vec<_> = (0..plan.len()).collect();
    order.sort_by_key(|&index| Reverse(plan[index].element_bits));
    order.iter().fold(0, |offset, &index| {
        plan[index].offset = offset;
        offset + plan[index].bytes
    });

    let mut out = BufWriter::with_capacity(1 << 20, File::create_new(path)?);
    out.write_all(&[0; 8])?;
    write_header(&mut out, job, &plan)?;
    let end = out.stream_position()?;
    out.write_all(&b"        "[..(end.next_multiple_of(8) - end) as usize])?;
    let header_bytes = end.next_multiple_of(8) - 8;
    ensure!(header_bytes <= MAX_HEADER_BYTES, TOO_MANY);

    for index in progress::over("Exporting", order.into_iter()) {
        let loaded = job.run.load(plan[index].dump)?;
        let values = Values::of(&loaded, job.raw)?;
        ensure!(values.bytes.len() == plan[index].bytes, "the run changed during the export");
        out.write_all(&values.bytes)?;
    }
    out.rewind()?;
    out.write_all(&header_bytes.to_le_bytes())?;
    Ok(out.flush()?)
}

fn plan<'a>(job: &mut Job<'_>, dumps: &[&'a Dump]) -> Result<Vec<Planned<'a>>> {
    let (mut plan, mut keys) = (Vec::new(), HashSet::new());
    for &dump in progress::over("Checking", dumps.iter()) {
        let Some(loaded) = job.load(dump) else { continue };
        let stored_bytes = loaded.bytes().len();
        let layout = Values::layout(&loaded.details().info(), stored_bytes, job.raw)?;
        let (bytes, element_bits) = (layout.byte_len().unwrap_or(0), layout.dtype().block().map_or(0, |block| block.1));
        let choices =
            [false, true].map(|is_second| Planned { dump, is_second, stored_bytes, bytes, element_bits, offset: 0 });
        match choices.into_iter().find(|planned| keys.insert(xxh3_64(planned.key(job.run).as_bytes()))) {
            Some(planned) => {
                plan.push(planned);
                job.count(&loaded);
            }
            None => job.leave_out(dump, "another dump has its key"),
        }
    }
    Ok(plan)
}

fn write_header(out: &mut impl Write, job: &Job<'_>, plan: &[Planned<'_>]) -> Result<()> {
    let (run, catalog) = (job.run, job.run.catalog());
    out.write_all(b"{")?;
    for planned in plan {
        let layout = Values::layout(&run.describe(planned.dump)?.info(), planned.stored_bytes, job.raw)?;
        let data_offsets = (planned.offset, planned.offset + planned.bytes);
        let entry = tensor::TensorInfo { dtype: dtype(layout.dtype())?, shape: layout.shape().into(), data_offsets };
        write!(out, "{}:{},", json!(planned.key(run)), serde_json::to_string(&entry)?)?;
    }

    let mut drops = catalog.drops.clone();
    if job.done.problems.count > 0 {
        let damaged = drops.entry(llmdump::Cause::Damaged.name().into()).or_default();
        *damaged = damaged.saturating_add(job.done.problems.count as u64);
    }
    write!(out, r#""__metadata__":{{"{DROPS_KEY}":{},"{INDEX_KEY}":""#, json!(json!(drops).to_string()))?;
    write_line(
        out,
        &StartLine { llmdump: "safetensors".into(), version: VERSION, identity: catalog.identity.clone() },
    )?;
    for (key, value) in &catalog.facts {
        write_line(out, &json!({"fact": key, "value": value}))?;
    }
    for planned in plan {
        let details = run.describe(planned.dump)?;
        let layout = Values::layout(&details.info(), planned.stored_bytes, job.raw)?;
        let mut line = DumpLine::new(run, planned.dump, &details.exported_as(layout, job.raw));
        line.file = Some(planned.key(run));
        write_line(out, &line)?;
    }
    if catalog.ending != Ending::Unclosed {
        write_line(out, &json!({"end": true}))?;
    }
    Ok(out.write_all(br#""}}"#)?)
}

/// Adds a line of JSON to the JSON string that is being written.
fn write_line(out: &mut impl Write, line: &impl Serialize) -> Result<()> {
    let quoted = serde_json::to_string(&(serde_json::to_string(line)? + "\n"))?;
    Ok(out.write_all(&quoted.as_bytes()[1..quoted.len() - 1])?)
}

fn dtype(dtype: DType) -> Result<Dtype> {
    Ok(serde_json::from_value(dtype.to_string().to_uppercase().replace("F8E", "F8_E").into())?)
}
