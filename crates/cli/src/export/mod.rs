//! `llmdump export`.

mod npy;
mod safetensors;
mod tree;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use crate::output::Staging;
use crate::report::ReportArgs;
use crate::select::{self, FilterArgs, RunArgs};
use crate::terminal::{self, Escaped, counted};
use llmdump_host::run::{Dump, Ending, Loaded, Problems, Run, Stored};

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

/// An export under way, and what it has had to leave out.
#[derive(Serialize)]
struct Export<'a> {
    #[serde(skip)]
    run: &'a Run,
    #[serde(skip)]
    raw: bool,
    out: String,
    exported_count: usize,
    /// Left out because a later dump took their files, which the run counts among its drops.
    replaced_count: usize,
    /// Left out because the format holds only data.
    summary_only_count: usize,
    /// Written as bytes, because their dtype is not known.
    undecoded_count: usize,
    problems: Problems,
}

impl<'a> Export<'a> {
    /// `None`, with the reason kept for the report, if the dump's data cannot be had.
    fn load(&mut self, dump: &Dump) -> Option<Loaded<'a>> {
        if dump.stored == Stored::Summary {
            self.summary_only_count += 1;
            return None;
        }
        self.run.load(dump).inspect_err(|error| self.leave_out(dump, error.root_cause())).ok()
    }

    fn leave_out(&mut self, dump: &Dump, why: impl std::fmt::Display) {
        self.problems.add(self.run.address(dump), why);
    }

    fn count(&mut self, loaded: &Loaded<'_>) {
        self.exported_count += 1;
        self.undecoded_count +=
            usize::from(!loaded.details().is_numeric() && loaded.details().form != llmdump::Form::Text);
    }

    fn warn(&self) {
        const SHOWN: usize = 20;
        for problem in self.problems.listed.iter().take(SHOWN) {
            terminal::warn(format_args!("not exported: {}: {}", problem.place, problem.what));
        }
        if self.problems.count > SHOWN {
            terminal::warn(format_args!("not exported: {} more; see `llmdump verify`", self.problems.count - SHOWN));
        }
        if self.summary_only_count > 0 {
            let dumps = counted(self.summary_only_count, "dump");
            terminal::warn(format_args!("not exported: {dumps} with only a summary, which `--to tree` keeps"));
        }
        if self.replaced_count > 0 {
            let dumps = counted(self.replaced_count, "dump");
            terminal::warn(format_args!("not exported: {dumps} that a later prompt replaced; a recording keeps all"));
        }
        if self.undecoded_count > 0 {
            let dumps = counted(self.undecoded_count, "dump");
            terminal::note(format_args!(
                "exported {dumps} as plain bytes; --describe gives raw dumps a dtype and shape"
            ));
        }
        let catalog = self.run.catalog();
        if catalog.ending == Ending::Unclosed {
            terminal::note("the run did not end cleanly: the process died or is still running");
        }
        for (cause, count) in &catalog.drops {
            terminal::note(format_args!("the run dropped {}: {cause}", counted(*count as usize, "dump")));
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let filter = args.filter.filter();
    let run = args.input.open()?;
    let mut dumps = run.sequence(args.input.read.sequence)?;
    filter.apply(&run, &mut dumps);
    if let Some(wanted) = &args.dump {
        dumps = select::matching(&run, &dumps, wanted);
    }
    let is_partial = args.dump.is_some() || filter.is_given();
    ensure!(!(is_partial && dumps.is_empty()), "no dump matches; `llmdump ls -l {}` lists them", run.path().display());
    run.check_description(&dumps)?;

    let is_one_array = args.to == Target::Npy && args.out.extension().is_some_and(|extension| extension == "npy");
    if is_one_array && dumps.len() != 1 {
        bail!("a .npy file holds one dump, and {} match; name one, or give a folder as --out", dumps.len());
    }
    let is_file = is_one_array || args.to == Target::Safetensors;
    let staging = if is_file { Staging::file(&args.out) } else { Staging::folder(&args.out) }?;
    // Looking for files with no line in the index takes a walk of the whole tree.
    let problems = if is_partial { run.catalog().problems.clone() } else { run.problems()? };
    let mut export = Export {
        run: &run,
        raw: args.raw,
        out: args.out.to_string_lossy().into_owned(),
        exported_count: 0,
        replaced_count: 0,
        summary_only_count: 0,
        undecoded_count: 0,
        problems,
    };
    if !is_one_array {
        export.replaced_count = dumps.extract_if(.., |dump| dump.stored == Stored::Replaced).count();
    }
    match args.to {
        Target::Tree => tree::write(&mut export, &dumps, staging.path()),
        Target::Npy if is_one_array => npy::write_one(&mut export, dumps[0], staging.path()),
        Target::Npy => npy::write_folder(&mut export, &dumps, staging.path()),
        Target::Safetensors => safetensors::write(&mut export, &dumps, staging.path()),
    }
    .with_context(|| format!("cannot export to {}", args.out.display()))?;

    export.warn();
    ensure!(export.exported_count > 0, "{} holds no dump that can be exported", run.path().display());
    staging.publish()?;
    let exported = counted(export.exported_count, "dump");
    args.report.print(&export, |out| Ok(writeln!(out, "Exported {exported} to {}.", Escaped(&export.out))?))?;
    Ok(ExitCode::SUCCESS)
}
