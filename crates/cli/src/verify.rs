//! `llmdump verify`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::exit;
use crate::report::ReportArgs;
use crate::select::RunArgs;
use crate::terminal::{BAD, Escaped, GOOD, counted};
use llmdump_host::run::{Dump, Ending, Format, Problems, Run, Stored};

#[derive(clap::Args)]
#[command(mut_arg("sequence", |arg| arg.help("Which prompt of the process to check, from 0 [default: all]")))]
#[command(after_help = "\
Exits 0 when the run is whole, 1 when some of it is torn or damaged, 2 on an error.

Examples:
  llmdump verify run
  llmdump verify run/recording.llmdump --json")]
pub struct Args {
    #[command(flatten)]
    input: RunArgs,
    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Serialize)]
struct Report<'a> {
    whole: bool,
    format: Format,
    ending: Ending,
    readable_count: usize,
    drops: &'a BTreeMap<String, u64>,
    problems: Problems,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let run = args.input.open()?;
    let mut dumps = match args.input.read.sequence {
        None => run.dumps().iter().collect(),
        wanted => run.sequence_with_repeats(wanted)?,
    };
    dumps.retain(|dump| dump.stored != Stored::Replaced);
    run.check_description(&dumps)?;

    let (mut problems, mut readable_count) = (run.problems()?, 0);
    let progress = llmdump_host::progress::items("Verifying", dumps.len());
    run.for_each_in_order(
        &dumps,
        &progress,
        |dump| check(&run, dump),
        |dump, checked| {
            match checked {
                Ok(()) => readable_count += 1,
                Err(error) => problems.add(run.address(dump), error.root_cause()),
            }
            Ok(())
        },
    )?;
    drop(progress);

    let (catalog, whole) = (run.catalog(), problems.count == 0);
    ensure!(
        !(whole && dumps.is_empty() && catalog.format == Format::PlainTree),
        "{} holds no dumps",
        run.path().display()
    );
    let report = Report {
        whole,
        format: catalog.format,
        ending: catalog.ending,
        readable_count,
        drops: &catalog.drops,
        problems,
    };
    args.report.print(&report, |out| report.write(out))?;
    Ok(if whole { ExitCode::SUCCESS } else { ExitCode::from(exit::FAULT) })
}

fn check(run: &Run, dump: &Dump) -> Result<()> {
    if dump.stored == Stored::Summary {
        return run.describe(dump).map(drop);
    }
    let loaded = run.load(dump)?;
    // Text does not keep the bits of a NaN.
    let summary =
        loaded.details().summary.filter(|_| !matches!(dump.form, llmdump::Form::Number | llmdump::Form::List));
    ensure!(summary.is_none_or(|summary| summary.hash == xxh3_64(loaded.bytes())), "its data does not match its hash");
    Ok(())
}

impl Report<'_> {
    fn write(&self, out: &mut dyn Write) -> Result<()> {
        for problem in &self.problems.listed {
            writeln!(out, "{}: {}", Escaped(&problem.place), Escaped(&problem.what))?;
        }
        if let more @ 1.. = self.problems.count - self.problems.listed.len() {
            writeln!(out, "... and {more} more")?;
        }
        let readable = counted(self.readable_count, "dump");
        match self.problems.count {
            0 => writeln!(out, "{GOOD}The run is whole:{GOOD:#} {readable}.")?,
            count => writeln!(
                out,
                "{BAD}The run is torn or damaged{BAD:#} in {}; {readable} can be read.",
                counted(count, "place")
            )?,
        }
        if self.ending == Ending::Unclosed {
            writeln!(out, "It did not end cleanly: the process died or is still running.")?;
        }
        for (cause, count) in self.drops {
            writeln!(out, "It dropped {}: {}.", counted(*count as usize, "dump"), Escaped(cause))?;
        }
        if self.format != Format::Recording {
            writeln!(out, "Only a recording has checksums; here lengths, headers and any stored hashes were checked.")?;
        }
        Ok(())
    }
}
