//! Writing one sequence of a run in another format.

mod job;
mod npy;
mod room;
mod safetensors;
mod tree;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::run::select::{self, Filter};
use crate::run::{Details, Run, Stored, without_repeats};
use crate::staging::Staging;
pub use job::Exported;
use job::Job;

/// What to write.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// A tree as the library writes it.
    Tree,
    /// A folder of arrays, or one array if the output's name ends in `.npy`.
    Npy,
    /// One file, with each dump's path as its key.
    Safetensors,
}

/// Which dumps to export, how and where.
pub struct Request {
    /// The last, if none is given.
    pub sequence: Option<u32>,
    /// Only the dumps that pass it.
    pub filter: Filter,
    /// Only the dumps with this path or name.
    pub dump: Option<String>,
    /// What to write.
    pub format: Format,
    /// The new folder or file.
    pub out: PathBuf,
    /// Whether quantized values stay as they are stored.
    pub raw: bool,
}

/// The output appears whole or not at all. Dumps that are damaged are left out, with a warning.
pub fn export(run: &Run, request: &Request) -> Result<Exported> {
    let &Request { sequence, ref filter, ref dump, format, ref out, raw } = request;
    let mut dumps = without_repeats(run.sequence_with_repeats(sequence)?);
    filter.apply(run, &mut dumps);
    if let Some(wanted) = dump {
        dumps = select::matching(run, &dumps, wanted);
    }
    let is_partial = dump.is_some() || filter.is_given();
    ensure!(!(is_partial && dumps.is_empty()), "no dump matches; `llmdump ls -l {}` lists them", run.path().display());
    run.check_description(&dumps)?;

    let is_one_array = format == Format::Npy && out.extension().is_some_and(|extension| extension == "npy");
    if is_one_array && dumps.len() != 1 {
        bail!("a .npy file holds one dump, and {} match; name one, or give a folder as --out", dumps.len());
    }
    let is_file = is_one_array || format == Format::Safetensors;
    let staging = if is_file { Staging::file(out) } else { Staging::folder(out) }?;
    // Looking for files with no line in the index takes a walk of the whole tree.
    let problems = if is_partial { run.catalog().problems.clone() } else { run.problems()? };
    let mut job =
        Job { run, raw, done: Exported { out: out.to_string_lossy().into(), problems, ..Exported::default() } };
    if !is_one_array {
        job.done.replaced_count = dumps.extract_if(.., |dump| dump.stored == Stored::Replaced).count();
    }
    let data_bytes = |details: &Details| match format {
        Format::Tree => room::as_stored(details),
        _ => room::as_values(details, raw, format == Format::Npy),
    };
    room::require_room(run, &dumps, staging.path().parent().unwrap_or(out), is_file, data_bytes)?;
    let written = match format {
        Format::Tree => tree::write(&mut job, &dumps, staging.path()),
        Format::Npy if is_one_array => npy::write_one(&mut job, dumps[0], staging.path()),
        Format::Npy => npy::write_folder(&mut job, &dumps, staging.path()),
        Format::Safetensors => safetensors::write(&mut job, &dumps, staging.path()),
    };
    run.require_unchanged().and(written).with_context(|| format!("cannot export to {}", out.display()))?;

    job.warn();
    ensure!(job.done.exported_count > 0, "{} holds no dump that can be exported", run.path().display());
    staging.publish()?;
    Ok(job.done)
}
