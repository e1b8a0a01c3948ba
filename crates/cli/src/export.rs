//! `llmdump export`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use llmdump_host::export::{self, Format, Request};

use crate::report::ReportArgs;
use crate::select::{FilterArgs, RunArgs};
use crate::terminal::{Escaped, counted};

/// Write a run as a tree, as .npy files or as safetensors.
///
/// This writes one sequence, and of a name that was dumped twice in one place, the last dump. It first says about how
/// large the result will be, and writes nothing if the disk lacks the room. The result can be far larger than a
/// recording, which holds only what changed in a cache.
///
/// The output is for its owner only, appears when it is complete, and overwrites nothing. Of a torn run, what is whole
/// is exported and the rest is named.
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
    /// Export only the dumps with this path or name.
    dump: Option<String>,
    /// Write this format.
    ///
    /// Only a tree keeps the dumps that have just a summary. With npy, bf16 and fp8 become f32, and contexts, token
    /// axes and facts are lost.
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    to: Target,
    /// Write to this new folder or file.
    ///
    /// With --to npy, a name that ends in .npy takes one dump.
    #[arg(short, long, value_name = "PATH")]
    out: PathBuf,
    /// Keep quantized values as they are stored, not as f32.
    ///
    /// A tree always does. In the other formats, integers of 4 and 2 bits take a byte each.
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Target {
    /// A tree as the library writes it, with nothing lost.
    Tree,
    /// A folder with a .npy file for each array, and a .txt file for each text.
    Npy,
    /// One file with each dump's path as its key, which llmdump opens as a run.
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
