//! `llmdump export`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use llmdump_host::export::{self, Format, Request};

use crate::report::ReportArgs;
use crate::select::{FilterArgs, RunArgs};
use crate::terminal::{Escaped, counted};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  llmdump export run inference/0/chunk_11/output --to npy --out layer11.npy
  llmdump export run --to npy --out arrays --steps 0
  llmdump export run --to safetensors --out run.safetensors
  llmdump export run/recording.llmdump --to tree --out tree")]
pub struct Args {
    #[command(flatten)]
    input: RunArgs,
    /// Only the dumps with this path or name
    dump: Option<String>,
    /// The format to write
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    to: Target,
    /// The new folder or file. For npy, a name that ends in .npy takes one dump
    #[arg(short, long, value_name = "PATH")]
    out: PathBuf,
    /// Keep quantized values as they are stored, as a tree always does
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Target {
    /// A tree as the library writes it, with nothing lost
    Tree,
    /// A folder of arrays that NumPy loads as they are
    Npy,
    /// One file, with each dump's path as its key
    Safetensors,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { input, dump, to, out, raw, filter, report } = args;
    let format = match to {
        Target::Tree => Format::Tree,
        Target::Npy => Format::Npy,
        Target::Safetensors => Format::Safetensors,
    };
    let request = Request { sequence: input.read.sequence, filter: filter.filter(), dump, format, out, raw };
    let done = export::export(&input.open()?, &request)?;
    let dumps = counted(done.exported_count, "dump");
    report.print(&done, |out| Ok(writeln!(out, "Exported {dumps} to {}.", Escaped(&done.out))?))?;
    Ok(ExitCode::SUCCESS)
}
