//! Arrays for NumPy, laid out as a plain tree.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use llmdump::Form;

use super::Export;
use crate::terminal;
use llmdump_host::run::values::Values;
use llmdump_host::run::{self, Dump, Loaded, npy};

pub fn write_one(export: &mut Export<'_>, dump: &Dump, path: &Path) -> Result<()> {
    let loaded = export.run.load(dump)?;
    write_array(File::create_new(path)?, &loaded, export.raw)?;
    export.count(&loaded);
    Ok(())
}

pub fn write_folder(export: &mut Export<'_>, dumps: &[&Dump], folder: &Path) -> Result<()> {
    for dump in terminal::progress("Exporting", dumps.len() as u64).wrap_iter(dumps.iter()) {
        let Some(loaded) = export.load(dump) else { continue };
        let (address, form) = (export.run.address(dump), loaded.details().form);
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
            Ok(file) => write_array(file, &loaded, export.raw).context(address)?,
            Err(error) if is_about_the_name(&error) => {
                export.leave_out(dump, error);
                continue;
            }
            Err(error) => return Err(error).context(address),
        }
        export.count(&loaded);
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
    let mut values = Values::of(loaded, raw)?;
    if values.info.dtype().numpy().is_none() {
        // NumPy has no bf16 or fp8, and f32 holds them exactly.
        values = Values::as_f32(&values.tensor()?)?;
    }
    let shape = if loaded.details().form == Form::Number { &[] } else { values.info.shape() };
    file.write_all(&npy::header(values.info.dtype().numpy().context("NumPy has no such dtype")?, shape))?;
    Ok(file.write_all(&values.bytes)?)
}
