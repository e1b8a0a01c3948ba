//! The `llmdump` tool. It is a library only so that the Python package can offer the same command.

mod diagnose;
mod diff;
mod export;
mod ls;
mod model;
mod pull;
#[cfg(test)]
mod released_arguments;
mod report;
mod select;
mod settings;
mod show;
mod terminal;
mod verify;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Exit codes other than success. Scripts depend on them.
mod exit {
    /// `verify` found damage, or `diff` or `diagnose` a divergence.
    pub const FAULT: u8 = 1;
    /// The command could not do its work. clap uses the same for a bad command line.
    pub const ERROR: u8 = 2;
    /// `diff` or `diagnose` cannot tell.
    pub const INCONCLUSIVE: u8 = 3;
}

/// Shows what happened inside an on-device LLM, where it first went wrong, and why.
#[derive(Parser)]
#[command(
    name = "llmdump",
    version,
    max_term_width = 120,
    after_help = "\
From a phone to NumPy:
  llmdump set --level 1     # then run the model
  llmdump pull --out run
  llmdump export run inference/0/chunk_11/output --to npy --out layer11.npy

Exit status:
  0  The command did its work: a run is whole, or it matches.
  1  `verify` found damage, or `diff` or `diagnose` a divergence.
  2  There was an error, or the command line is wrong.
  3  `diff` or `diagnose` cannot tell.

Environment:
  LLMDUMP_PROPS   `set` and `status` act on this settings file, in place of a device.
  LLMDUMP_PYTHON  `diagnose` runs this Python, unless pip installed the tool.
  ANDROID_SERIAL  This device is used where there are several.
  NO_COLOR        There is no colour.
  CLICOLOR_FORCE  There is colour even in a pipe, unless NO_COLOR is set.
  TMPDIR          A dump of over 16 MiB is held here while it is in use.

`llmdump COMMAND --help` explains a command in full, and `-h` in brief."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)] // There is one, once.
enum Command {
    Set(settings::SetArgs),
    Status(settings::StatusArgs),
    Pull(pull::Args),
    Ls(ls::Args),
    Show(show::Args),
    Export(export::Args),
    Verify(verify::Args),
    Diff(diff::Args),
    Diagnose(diagnose::Args),
    Model(model::Args),
    /// Print the script with which a shell completes these commands.
    #[command(after_help = "Example:\n  source <(llmdump completions bash)")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

/// Runs a command line, whose first word is the program's name. Help and a wrong command line end the process.
///
/// `python` is the interpreter that the tool runs in, if it does.
#[doc(hidden)]
pub fn main(arguments: impl IntoIterator<Item = OsString>, python: Option<PathBuf>) -> ExitCode {
    terminal::listen();
    let outcome = match Cli::parse_from(arguments).command {
        Command::Set(args) => settings::set(args),
        Command::Status(args) => settings::status(args),
        Command::Pull(args) => pull::run(args),
        Command::Ls(args) => ls::run(args),
        Command::Show(args) => show::run(args),
        Command::Export(args) => export::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Diagnose(args) => diagnose::run(args, python),
        Command::Model(args) => model::run(args),
        Command::Completions { shell } => print_completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        terminal::error(format_args!("{error:#}"));
        ExitCode::from(exit::ERROR)
    })
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    // The generator panics if its output fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "llmdump", &mut script);
    terminal::ignore_closed_pipe(std::io::stdout().write_all(&script).map_err(Into::into))?;
    Ok(ExitCode::SUCCESS)
}
