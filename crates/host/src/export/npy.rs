//! Arrays for NumPy, laid out as a plain tree.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use llmdump::__private::npy_header;
use llmdump::Form;

use super::job::Job;
use crate::progress;
use crate::run::values::Values;
use crate::run::{self, Dump, Loaded};

pub fn write_one(job: &mut Job<'_>, dump: &Dump, path: &Path) -> Result<()> {
    let loaded = job.run.load(dump)?;
    write_array(File::create_new(path)?, &loaded, job.raw)?;
    job.count(&loaded);
    Ok(())
}

pub fn write_folder(job: &mut Job<'_>, dumps: &[&Dump], folder: &Path) -> Result<()> {
    for dump in progress::over("Exporting", dumps.iter()) {
        let Some(loaded) = job.load(dump) else { continue };
        let (address, form) = (job.run.address(dump), loaded.details().form);
        let extension = if form == Form::Text { "txt" } else { "npy" };
        // `x.bin` and `x.npy` both become `x.npy`, so the second is told apart by its form.
        let created = match create(folder, &format!("{address}.{extension}")) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                create(folder, &format!("{address}.{}.{extension}", dump.form.name()))
            }
            created => created,
        };
        match created {
            Ok(mut file) if form == Form::Text => file.write_all(loaded.bytes())?,
            Ok(file) => write_array(file, &loaded, job.raw).context(address)?,
            Err(error) if is_about_the_name(&error) => {
                job.leave_out(dump, error);
                continue;
            }
            Err(error) => return Err(error).context(address),
        }
        job.count(&loaded);
    }
    Ok(())
}

fn create(folder: &Path, name: &str) -> io::Result<File> {
    if !run::stays_inside(name) {
        return Err(io::Error::new(ErrorKind::InvalidFilename, "its name would leave the folder"));
    }
    let path = folder.join(name);
    File::create_new(&path)
        .or_else(|_| fs::create_dir_all(path.parent().unwrap_or(folder)).and_then(|()| File::create_new(&path)))
}

pub fn is_about_the_name(error: &io::Error) -> bool {
    use ErrorKind::*;
    matches!(error.kind(), InvalidFilename | AlreadyExists | NotADirectory | IsADirectory)
}

fn write_array(mut file: File, loaded: &Loaded<'_>, raw: bool) -> Result<()> {
    let (values, dtype) = Values::for_numpy(loaded, raw)?;
    let shape = if loaded.details().form == Form::Number { &[] } else { values.info.shape() };
    let (start, text) = npy_header(dtype, shape);
    file.write_all(&[&start, text.to_string().as_bytes()].concat())?;
    Ok(file.write_all(&values.bytes)?)
}
