//! `llmdump verify`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use llmdump_host::inspect::{Verified, verify};
use llmdump_host::run::{Ending, Format};

use crate::exit;
use crate::report::ReportArgs;
use crate::select::RunArgs;
use crate::terminal::{BAD, Escaped, GOOD, WARNING, counted};

/// Check that a run is whole.
///
/// This reads every dump. A process that died between two dumps leaves a whole run, but an unclosed recording without
/// its .tail file is not whole. Only a recording has checksums. In other formats, lengths, headers and any stored
/// hashes are checked, so a flipped bit can go unseen.
#[derive(clap::Args)]
#[command(mut_arg("sequence", |arg| arg.help("Check only this prompt of the process, from 0 [default: all]").long_help(None)))]
#[command(after_help = "\
The exit status is 0 if the run is whole, 1 if some of it is torn or damaged, and 2 on an error.

Examples:
  llmdump verify run
  llmdump verify run/recording.llmdump --json")]
pub struct Args {
    #[command(flatten)]
    input: RunArgs,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let run = args.input.open()?;
    let found = verify(&run, args.input.read.sequence)?;
    args.report.print(&found, |out| write(out, &found))?;
    Ok(if found.whole { ExitCode::SUCCESS } else { ExitCode::from(exit::FAULT) })
}

fn write(out: &mut dyn Write, found: &Verified<'_>) -> Result<()> {
    for problem in &found.problems.listed {
        writeln!(out, "{}: {}", Escaped(&problem.place), Escaped(&problem.what))?;
    }
    if let more @ 1.. = found.problems.count - found.problems.listed.len() {
        writeln!(out, "... and {more} more")?;
    }
    let readable = counted(found.readable_count, "dump");
    match found.problems.count {
        0 => writeln!(out, "{GOOD}The run is whole:{GOOD:#} {readable}.")?,
        count => writeln!(
            out,
            "{BAD}The run is torn or damaged{BAD:#} in {}; {readable} can be read.",
            counted(count, "place")
        )?,
    }
    if found.unread_files.count > 0 {
        writeln!(out, "{WARNING}Not read:{WARNING:#} {}.", Escaped(found.unread_files))?;
    }
    if found.ending == Ending::Unclosed {
        writeln!(out, "It did not end cleanly: the process died or is still running.")?;
    }
    for (cause, count) in found.drops {
        writeln!(out, "It dropped {}: {}.", counted(*count as usize, "dump"), Escaped(cause))?;
    }
    if found.format != Format::Recording {
        writeln!(out, "Only a recording has checksums; here lengths, headers and any stored hashes were checked.")?;
    }
    Ok(())
}
