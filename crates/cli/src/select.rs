//! Naming a run, and picking dumps out of it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use llmdump::__private::{Names, Ranges};
use llmdump_host::run::select::Filter;
use llmdump_host::run::{Reading, Run};

/// The options of every command that reads a run.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct ReadArgs {
    /// Choose which prompt of the process to read, from 0 [default: the last].
    ///
    /// A process that serves several prompts makes a sequence of each. `llmdump ls` lists them, with the start of each.
    #[arg(long, value_name = "N")]
    pub sequence: Option<u32>,
    /// Read the run as this TOML file describes it [default: RUN/describe.toml].
    ///
    /// Its `[[file]]` tables say which dumps another tool's files are. Its `[[tensor]]` tables give raw dumps a dtype,
    /// a shape and a scale.
    #[arg(long, value_name = "FILE")]
    pub describe: Option<PathBuf>,
    /// Give the token ids of a run that has none, or a file that holds them.
    ///
    /// They are the ids that were fed to the model, without padding and without the last token that it chose. One list
    /// is shared out among the steps by their outputs' rows. Where a step is padded, put `/` between the steps, as in
    /// 1,2,3/4/5.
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
    /// The run to read.
    ///
    /// It is a dump folder, a recording's file, a safetensors file that `export` wrote, a folder with `prompt/` and
    /// `inference/` that another program wrote, or any folder that a description covers. A run that is still being
    /// written shows the dumps that it had when the command began.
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
    /// Take only these steps, as in 0,5-9,100-
    ///
    /// This leaves out the prompt's dumps, which have no step.
    #[arg(long, visible_alias = "step", value_name = "RANGES", value_parser = parse_ranges)]
    steps: Option<Ranges>,
    /// Take only these chunks, as in 0,5-9,20-
    ///
    /// A chunk is a layer or a group of layers, as the runtime numbers them. This leaves out the dumps that have none.
    #[arg(long, visible_alias = "chunk", value_name = "RANGES", value_parser = parse_ranges)]
    chunks: Option<Ranges>,
    /// Take only the dumps with these names, as in '*,-cache_*'.
    ///
    /// In a glob, `*` is any text and `?` any character, and a `-` before it excludes. The last glob that matches
    /// decides.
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
