//! A tree, through the library's own writer.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use llmdump::__private::Tree;
use llmdump::Cause;
use llmdump::Drops;
use llmdump::store::{Entry, Record, RunInfo};

use super::job::Job;
use super::npy::is_about_the_name;
use crate::progress;
use crate::run::{Dump, Ending, GIVEN_UP, GIVEN_UP_FACT, Identity, Stored};

pub fn write(job: &mut Job<'_>, dumps: &[&Dump], folder: &Path) -> Result<()> {
    let catalog = job.run.catalog();
    let Identity { id, started_ms, pid, process } = &catalog.identity;
    let mut run = RunInfo::default();
    run.id = id.as_deref().unwrap_or("exported");
    run.started_ms = started_ms.unwrap_or(0);
    run.pid = pid.unwrap_or(0);
    run.process = process.as_deref().unwrap_or_default();
    let mut tree = Tree::create(folder.to_str().context("the path is not UTF-8")?, &run)?;
    for (key, value) in &catalog.facts {
        tree.write(&Record::Fact { key, value }, None)?;
    }
    for dump in progress::over("Exporting", dumps.iter()) {
        job.run.require_unchanged()?;
        write_dump(job, &mut tree, dump).with_context(|| job.run.address(dump))?;
    }

    let mut drops = Drops::new();
    for (name, count) in &catalog.drops {
        if name == GIVEN_UP {
            tree.write(&Record::Fact { key: GIVEN_UP_FACT, value: &count.to_string() }, None)?;
        } else {
            let cause = Cause::ALL.iter().copied().find(|cause| cause.name() == name);
            drops.add(cause.unwrap_or(Cause::Unsupported), *count);
        }
    }
    // The copy is whole, but must not pass for the whole run.
    drops.add(Cause::Damaged, job.done.problems.count as u64);
    tree.write(&Record::Drops(drops), None)?;
    if catalog.ending != Ending::Unclosed {
        tree.write(&Record::End, None)?;
    }
    Ok(())
}

fn write_dump(job: &mut Job<'_>, tree: &mut Tree, dump: &Dump) -> Result<()> {
    let run = job.run;
    let read = match dump.stored {
        Stored::Summary => run.describe(dump).map(|details| (details, None)),
        _ => run.load(dump).map(|loaded| (loaded.details().clone(), Some(loaded))),
    };
    let Ok((details, loaded)) = read.inspect_err(|error| job.leave_out(dump, error.root_cause())) else {
        return Ok(());
    };
    let mut entry = Entry::new(dump.kind, dump.position(), run.name(dump), details.form, details.info());
    (entry.origin, entry.summary) = (details.origin(), details.summary);
    match tree.write(&Record::Dump(entry), loaded.as_ref().map(|loaded| loaded.tensor()).as_ref()) {
        Ok(()) => job.done.exported_count += 1,
        Err(error) if is_about_the_dump(&error) => job.leave_out(dump, error),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

fn is_about_the_dump(error: &llmdump::Error) -> bool {
    matches!(error.cause(), Cause::BadName | Cause::TooLong | Cause::BadTensor)
        || error.os_code().is_some_and(|code| is_about_the_name(&io::Error::from_raw_os_error(code)))
}
