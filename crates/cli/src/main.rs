//! The `llmdump` tool.

#![allow(dead_code)]

mod diff;
mod run;
mod terminal;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Exit codes other than success. Scripts depend on them.
mod exit {
    /// `verify` found damage, or `diff` a divergence.
    pub const FAULT: u8 = 1;
    /// The command could not do its work. clap uses the same for a bad command line.
    pub const ERROR: u8 = 2;
    /// `diff` cannot tell.
    pub const INCONCLUSIVE: u8 = 3;
}

/// Shows what happened inside an on-device LLM, and where it first went wrong
#[derive(Parser)]
#[command(name = "llmdump", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find where a run first departs from a reference
    Diff(diff::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Diff(args) => diff::run(args),
    };
    outcome.unwrap_or_else(|error| {
        if terminal::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        terminal::error(format_args!("{error:#}"));
        ExitCode::from(exit::ERROR)
    })
}
