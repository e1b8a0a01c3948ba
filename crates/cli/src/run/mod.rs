//! The one interface through which every command reads a run.
//!
//! A [`Run`] keeps a small [`Dump`] for each dump, so that a million fit in memory. The rest stays in the files until
//! [`Run::describe`] or [`Run::load`] asks for it. A run is `Sync`, and all of its text is untrusted.

mod catalog;
mod details;
mod files;
pub mod index_line;
pub mod npy;
mod numbers;
mod plain;
mod sequence;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use llmdump::Kind;

#[allow(unused_imports)]
pub use catalog::{Catalog, Dump, Ending, Format, Problems, Stored};
pub use details::{Details, Loaded};

/// The options of every command that reads a run.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct ReadArgs {
    /// Which prompt of the process to read, from 0 [default: the last]
    #[arg(long, value_name = "N")]
    pub sequence: Option<u32>,
    /// A TOML file that gives the dtype, shape, scale and padding of raw .bin dumps
    #[arg(long, value_name = "FILE")]
    pub describe: Option<PathBuf>,
}

impl ReadArgs {
    pub fn open(&self, path: &Path) -> Result<Run> {
        Run::open(path, self.describe.as_deref())
    }
}

/// What a format has to do, once it has filled a [`Catalog`].
trait Source: Send + Sync {
    fn describe(&self, dump: &Dump) -> Result<Details>;
    fn load(&self, dump: &Dump) -> Result<Loaded<'_>>;

    /// Adds the files that the writer began and never committed.
    fn find_uncommitted(&self, _: &mut Problems) -> Result<()> {
        Ok(())
    }
}

pub struct Run {
    path: PathBuf,
    catalog: Catalog,
    source: Box<dyn Source>,
}

impl Run {
    /// Opens a dump folder or a file. `description` is the TOML file for its raw dumps.
    pub fn open(path: &Path, description: Option<&Path>) -> Result<Self> {
        let _ = description;
        let (catalog, source) = open_source(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.to_owned(), catalog, source })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The format, process, facts, drops, ending and problems.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Every dump of every sequence in the order made, repeats included. See also [`Run::sequence`].
    pub fn dumps(&self) -> &[Dump] {
        &self.catalog.dumps
    }

    pub fn name(&self, dump: &Dump) -> &str {
        self.catalog.name(dump)
    }

    pub fn fact(&self, key: &str) -> Option<&str> {
        self.catalog.facts.get(key).map(String::as_str)
    }

    /// The dump's path in a tree, without an extension: `inference/3/chunk_7/output`.
    pub fn address(&self, dump: &Dump) -> String {
        let (step, chunk, name) = (dump.step, dump.chunk, self.name(dump));
        match dump.kind {
            Kind::Prompt => format!("prompt/{name}"),
            Kind::ChunkOutput => format!("inference/{step}/chunk_{chunk}/{name}"),
            Kind::Cache => format!("inference/{step}/chunk_{chunk}/cache_outputs/{name}"),
            Kind::Response => format!("inference/{step}/response/{name}"),
            _ => format!("inference/{step}/{name}"),
        }
    }

    /// The dump's form, `TensorInfo`, context and stored summary, without its data.
    pub fn describe(&self, dump: &Dump) -> Result<Details> {
        self.source.describe(dump).with_context(|| self.address(dump))
    }

    /// The dump with its data, dense and little-endian. Fails if that is damaged, or is not [`Stored::Data`].
    pub fn load(&self, dump: &Dump) -> Result<Loaded<'_>> {
        match dump.stored {
            Stored::Data => self.source.load(dump).with_context(|| self.address(dump)),
            Stored::Summary => bail!("{}: only a summary was stored; run again with `--data full`", self.address(dump)),
            Stored::Replaced => {
                bail!("{}: a later dump replaced its file; `--format recording` keeps both", self.address(dump))
            }
        }
    }
}

fn open_source(path: &Path) -> Result<(Catalog, Box<dyn Source>)> {
    fn boxed((catalog, source): (Catalog, impl Source + 'static)) -> (Catalog, Box<dyn Source>) {
        (catalog, Box::new(source))
    }
    path.metadata()?;
    if path.join(tree::INDEX).exists() {
        tree::open(path).map(boxed)
    } else if path.join("prompt").is_dir() || path.join("inference").is_dir() {
        plain::open(path).map(boxed)
    } else {
        bail!("it is not a run")
    }
}
