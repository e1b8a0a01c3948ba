//! Naming a run, and picking dumps out of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use llmdump::__private::{Names, Ranges};
use llmdump_host::run::select::Filter;
use llmdump_host::run::{Reading, Run};

/// The options of every command that reads a run.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct ReadArgs {
    /// Which prompt of the process to read, from 0 [default: the last]
    #[arg(long, value_name = "N")]
    pub sequence: Option<u32>,
    /// A TOML file that names another tool's files, or gives raw dumps a dtype and shape [default: RUN/describe.toml]
    #[arg(long, value_name = "FILE")]
    pub describe: Option<PathBuf>,
    /// The tokens of a run that has none, or a file with them. `/` may part the steps, as in 1,2,3/4/5
    #[arg(long, value_name = "IDS")]
    pub tokens: Option<String>,
}

impl ReadArgs {
    pub fn reading(&self) -> Reading<'_> {
        Reading { description: self.describe.as_deref(), tokens: self.tokens.as_deref(), ..Reading::default() }
    }

    pub fn open(&self, path: &Path) -> Result<Run> {
        Run::open_with(path, self.reading())
    }

    /// For a reference or a baseline.
    pub fn open_beside(&self, path: &Path) -> Result<Run> {
        Run::open_with(path, Reading { is_beside: true, ..self.reading() })
    }
}

/// The arguments of a command that reads one run.
#[derive(clap::Args)]
pub struct RunArgs {
    /// A dump folder, a recording, or an exported safetensors file
    #[arg(value_name = "RUN")]
    pub path: PathBuf,
    #[command(flatten)]
    pub read: ReadArgs,
}

impl RunArgs {
    pub fn open(&self) -> Result<Run> {
        self.read.open(&self.path)
    }
}

/// The same filters as the settings of those names.
#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only these steps, as in 0,5-9,100-
    #[arg(long, visible_alias = "step", value_name = "RANGES", value_parser = parse_ranges)]
    steps: Option<Ranges>,
    /// Only these chunks, written as the steps are
    #[arg(long, visible_alias = "chunk", value_name = "RANGES", value_parser = parse_ranges)]
    chunks: Option<Ranges>,
    /// Only these names, as in '*,-cache_*'
    #[arg(long, visible_alias = "name", value_name = "GLOBS", value_parser = Names::parse, allow_hyphen_values = true)]
    names: Option<Names>,
}

fn parse_ranges(text: &str) -> Result<Ranges, llmdump::Error> {
    Ranges::parse(text.trim())
}

impl FilterArgs {
    pub fn filter(&self) -> Filter {
        Filter { steps: self.steps.clone(), chunks: self.chunks.clone(), names: self.names.clone() }
    }
}
