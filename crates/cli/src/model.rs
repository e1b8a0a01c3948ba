//! `llmdump model`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;
use llmdump::model::{Input, Model, ModelError};
use serde_json::json;

use crate::terminal::{self, Escaped, FAINT};

#[derive(clap::Args)]
#[command(after_help = "\
The fingerprint is the one that `llmdump ls` shows for a run of this model.

Examples:
  llmdump model smollm2.gguf
  llmdump model compiled/ --json")]
pub struct Args {
    /// A model's folder, or its one file
    path: PathBuf,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let model = Model::open(&args.path)?;
    let metadata = model.metadata()?;
    let inputs = metadata.inputs()?;
    let device = match metadata.device_name() {
        Err(ModelError::NoMetadata | ModelError::NoDeviceType) => None,
        name => Some(name?),
    };
    let printed = if args.json { print_json(&model, device, &inputs) } else { print(&model, device, &inputs) };
    terminal::ignore_closed_pipe(printed)?;
    // Last, so that a faulty model is still described.
    model.check()?;
    Ok(ExitCode::SUCCESS)
}

fn print_json(model: &Model, device: Option<&str>, inputs: &[Input]) -> io::Result<()> {
    let files = model.files().iter();
    let files =
        files.map(|file| json!({"name": file.name, "bytes": file.size, "role": file.role.map(|role| role.name())}));
    let inputs = inputs.iter().map(|input| json!({"name": input.name, "dtype": input.dtype, "shape": input.shape}));
    terminal::print_json(&json!({
        "backend": model.backend().name(),
        "fingerprint": model.fingerprint().to_string(),
        "device": device,
        "files": files.collect::<Vec<_>>(),
        "inputs": inputs.collect::<Vec<_>>(),
    }))
}

fn print(model: &Model, device: Option<&str>, inputs: &[Input]) -> io::Result<()> {
    let mut out = terminal::stdout();
    writeln!(out, "{FAINT}backend{FAINT:#}      {}", model.backend().name())?;
    writeln!(out, "{FAINT}fingerprint{FAINT:#}  {}", model.fingerprint())?;
    if let Some(device) = device {
        writeln!(out, "{FAINT}device{FAINT:#}       {}", Escaped(device))?;
    }
    writeln!(out, "{FAINT}files{FAINT:#}")?;
    let files = model.files().iter().map(|file| {
        [file.name.clone(), HumanBytes(file.size).to_string(), file.role.map_or("", |role| role.name()).to_owned()]
    });
    terminal::write_table(&mut out, &files.collect::<Vec<_>>())?;
    if !inputs.is_empty() {
        writeln!(out, "{FAINT}inputs{FAINT:#}")?;
        let inputs = inputs.iter().map(|input| [input.name.clone(), input.dtype.clone(), format!("{:?}", input.shape)]);
        terminal::write_table(&mut out, &inputs.collect::<Vec<_>>())?;
    }
    out.flush()
}
