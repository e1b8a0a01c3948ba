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

/// Shows what happened inside an on-device LLM, and where it first went wrong
#[derive(Parser)]
#[command(
    name = "llmdump",
    version,
    after_help = "\
From a phone to NumPy:
  llmdump set --level 1     # then run the model
  llmdump pull --out run
  llmdump export run inference/0/chunk_11/output --to npy --out layer11.npy

`llmdump help COMMAND` has more examples."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant)] // There is one, once.
enum Command {
    /// Change the settings of a device, or of a host's LLMDUMP_PROPS file
    Set(settings::SetArgs),
    /// Show the settings, and the runs on the device
    Status(settings::StatusArgs),
    /// Copy a run from the device
    Pull(pull::Args),
    /// Give an overview of a run, and list its dumps
    Ls(ls::Args),
    /// Show one dump's values, statistics and context
    Show(show::Args),
    /// Write a run as a tree, as .npy files or as safetensors
    Export(export::Args),
    /// Check that a run is whole
    Verify(verify::Args),
    /// Find where a run first departs from a reference
    Diff(diff::Args),
    /// Find where a run first departs from the model itself, and why
    Diagnose(diagnose::Args),
    /// Describe a model folder
    Model(model::Args),
    /// Print a shell's completion script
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
    terminal::ignore_closed_pipe(std::io::stdout().write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
