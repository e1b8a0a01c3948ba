//! `llmdump model`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;
use llmdump::model::{Input, Model, ModelError};
use serde_json::{Value, json};

use crate::report::ReportArgs;
use crate::terminal::{self, Escaped, FAINT};

/// Describe a model's files.
///
/// This gives the model's backend and fingerprint, each file with its role, and any device and inputs that its metadata
/// states. The fingerprint is the one that `llmdump ls` shows for a run of this model. The exit status is 2 if a file
/// is empty, or if two files have one role.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  llmdump model smollm2.gguf
  llmdump model compiled/ --json")]
pub struct Args {
    /// The model's folder, or its one file.
    path: PathBuf,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let model = Model::open(&args.path)?;
    let metadata = model.metadata()?;
    let inputs = metadata.inputs()?;
    let device = match metadata.device_name() {
        Err(ModelError::NoMetadata | ModelError::NoDeviceType) => None,
        name => Some(name?),
    };
    args.report.print(&json(&model, device, &inputs), |out| write(out, &model, device, &inputs))?;
    // Last, so that a faulty model is still described.
    model.check()?;
    Ok(ExitCode::SUCCESS)
}

fn json(model: &Model, device: Option<&str>, inputs: &[Input]) -> Value {
    let files = model.files().iter();
    let files =
        files.map(|file| json!({"name": file.name, "bytes": file.size, "role": file.role.map(|role| role.name())}));
    let inputs = inputs.iter().map(|input| {
        let [name, dtype] = [&input.name, &input.dtype].map(|text| Some(text).filter(|text| !text.is_empty()));
        json!({"name": name, "dtype": dtype, "shape": input.shape})
    });
    json!({
        "backend": model.backend().name(),
        "fingerprint": model.fingerprint().to_string(),
        "device": device,
        "files": files.collect::<Vec<_>>(),
        "inputs": inputs.collect::<Vec<_>>(),
    })
}

fn write(out: &mut dyn Write, model: &Model, device: Option<&str>, inputs: &[Input]) -> Result<()> {
    writeln!(out, "{FAINT}backend{FAINT:#}      {}", model.backend().name())?;
    writeln!(out, "{FAINT}fingerprint{FAINT:#}  {}", model.fingerprint())?;
    if let Some(device) = device {
        writeln!(out, "{FAINT}device{FAINT:#}       {}", Escaped(device))?;
    }
    writeln!(out, "{FAINT}files{FAINT:#}")?;
    let files = model.files().iter().map(|file| {
        [file.name.clone(), HumanBytes(file.size).to_string(), file.role.map_or("", |role| role.name()).to_owned()]
    });
    terminal::write_table(out, &files.collect::<Vec<_>>())?;
    if !inputs.is_empty() {
        writeln!(out, "{FAINT}inputs{FAINT:#}")?;
        let inputs = inputs.iter().map(|input| [input.name.clone(), input.dtype.clone(), format!("{:?}", input.shape)]);
        terminal::write_table(out, &inputs.collect::<Vec<_>>())?;
    }
    Ok(())
}
