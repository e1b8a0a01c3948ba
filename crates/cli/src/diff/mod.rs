//! `llmdump diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::run::ReadArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The run to check
    run: PathBuf,
    /// The run to check it against
    reference: PathBuf,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    for path in [&args.run, &args.reference] {
        args.read.open(path)?.sequence(args.read.sequence)?;
    }
    Ok(ExitCode::from(crate::exit::INCONCLUSIVE))
}
