//! The one interface through which every command reads a run.
//!
//! A [`Run`] keeps a small [`Dump`] for each dump, so that a million fit in memory. The rest stays in the files until
//! [`Run::describe`] or [`Run::load`] asks for it. A run is `Sync`, and all of its text is untrusted.

mod address;
mod bytes;
mod cache;
mod catalog;
mod described;
mod description;
mod details;
mod fields;
mod files;
mod followed;
mod given_tokens;
pub(crate) mod index;
pub(crate) mod index_line;
mod input;
mod locate;
mod npy;
mod npz;
mod numbers;
mod open;
pub(crate) mod parts;
mod pattern;
mod patterned;
mod plain;
mod recording;
pub(crate) mod safetensors;
pub mod select;
mod sequence;
mod source;
mod token_list;
mod tokens;
pub(crate) mod toml_file;
mod tree;
pub mod values;
mod workers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use anyhow::{Context as _, Result, bail};
pub(crate) use llmdump::store::recording::{FILE_NAME as RECORDING, TAIL_NAME as TAIL};

pub use address::Place;
pub use bytes::Bytes;
pub use cache::CacheReader;
pub use catalog::{Catalog, Dump, Ending, Format, Identity, Problems, Stored, Unread};
use described::Described;
pub use description::LayersPerChunk;
pub use details::{Context, Details, Loaded};
pub use fields::DumpFields;
pub(crate) use files::stays_inside;
pub use followed::Followed;
use given_tokens::GivenTokens;
use input::Changed;
pub(crate) use locate::has_parts;
pub use open::Reading;
pub use parts::GIVEN_UP;
pub(crate) use parts::GIVEN_UP_FACT;
pub use recording::Window;
pub(crate) use recording::{has_finite_scales, whole_length};
pub(crate) use sequence::without_repeats;
use source::Source;
pub use token_list::{EARLIER_TOKENS, INPUT_TOKENS};
use tokens::TokenTexts;
pub(crate) use tree::{DROPS, INDEX};
pub(crate) use workers::BATCH;

/// An open run, in any format.
pub struct Run {
    path: PathBuf,
    catalog: Arc<Catalog>,
    source: Arc<dyn Source>,
    described: Described,
    token_texts: Arc<TokenTexts>,
    given_tokens: Arc<GivenTokens>,
    /// By sequence.
    followed: OnceLock<BTreeMap<u32, Followed>>,
    /// What the first read said that found a file changed.
    change: OnceLock<String>,
}

impl Run {
    /// The path that it was opened by.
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

    /// What the dump is called.
    pub fn name(&self, dump: &Dump) -> &str {
        self.catalog.name(dump)
    }

    /// Those steps of `dumps` of which a run with `dumpkeep=last` kept only the tokens.
    pub fn token_only_steps<'d>(&self, dumps: impl IntoIterator<Item = &'d Dump>) -> Vec<u64> {
        parts::token_only_steps(self.catalog(), dumps)
    }

    /// One of [`Catalog::facts`].
    pub fn fact(&self, key: &str) -> Option<&str> {
        self.catalog.facts.get(key).map(String::as_str)
    }

    /// What the steps of `sequence` that have no `input_tokens` took in.
    pub fn followed(&self, sequence: u32) -> &Followed {
        static NOTHING: LazyLock<Followed> = LazyLock::new(Followed::default);
        let ids = |dump: &Dump| match self.load(dump) {
            Ok(loaded) if loaded.details().is_numeric() => loaded.ids().collect(),
            _ => Vec::new(),
        };
        self.followed.get_or_init(|| followed::follow(&self.catalog, ids)).get(&sequence).unwrap_or(&NOTHING)
    }

    /// As the description gives them.
    pub fn layers_per_chunk(&self) -> Option<&LayersPerChunk> {
        self.described.description.layers_per_chunk.as_ref()
    }

    /// The chunk whose `output`, by the description, is the logits.
    pub fn logits_chunk(&self) -> Option<u64> {
        self.described.description.logits_chunk
    }

    /// Whether the description gives `dump` a `fitted_scale`.
    pub(crate) fn has_fitted_scale(&self, dump: &Dump) -> bool {
        self.described.rule(dump, self.name(dump)).is_some_and(|rule| rule.is_fitted)
    }

    /// The description as TOML, which is empty if there is none.
    pub(crate) fn description(&self) -> &str {
        &self.described.description.text
    }

    /// The dump's form, `TensorInfo`, context and stored summary, without its data.
    pub fn describe(&self, dump: &Dump) -> Result<Details> {
        if self.token_texts.holds(dump) || self.given_tokens.holds(dump) {
            return self.load(dump).map(|loaded| loaded.details().clone());
        }
        let details = self.source.describe(dump).and_then(|raw| match self.described.rule(dump, self.name(dump)) {
            Some(rule) => self.described.apply(rule, dump, &raw),
            None => Ok(raw),
        });
        self.about(dump, details)
    }

    /// The dump with its data, dense and little-endian. Fails if that is damaged, or is not [`Stored::Data`].
    pub fn load(&self, dump: &Dump) -> Result<Loaded<'_>> {
        match dump.stored {
            Stored::Data => self.about(dump, self.load_data(dump)),
            Stored::Summary => bail!("{}: only a summary was stored; run again with `--data full`", self.address(dump)),
            Stored::Replaced => {
                bail!("{}: a later dump replaced its file; `--format recording` keeps both", self.address(dump))
            }
        }
    }

    fn load_data(&self, dump: &Dump) -> Result<Loaded<'_>> {
        if self.given_tokens.holds(dump) {
            return self.given_tokens.load(dump);
        }
        if self.token_texts.holds(dump) {
            self.token_texts.require_readable(dump, self.name(dump))?;
            return tokens::load(&self.source.load(&Dump { form: llmdump::Form::Text, ..*dump })?);
        }
        let raw = self.source.load(dump)?;
        let Some(rule) = self.described.rule(dump, self.name(dump)) else { return Ok(raw) };
        let details = self.described.apply(rule, dump, raw.details())?;
        raw.described_as(details)
    }

    /// Names the dump in an error, and remembers one that says that the run has changed.
    fn about<T>(&self, dump: &Dump, result: Result<T>) -> Result<T> {
        if let Some(change) = result.as_ref().err().and_then(|error| error.downcast_ref::<Changed>()) {
            self.change.get_or_init(|| format!("{}: {}: {change}", self.path.display(), self.address(dump)));
        }
        result.with_context(|| self.address(dump))
    }

    /// Fails if any read found a file overwritten, cut or replaced since opening. Work that passes over the dumps that
    /// it cannot read ends with this, since what it did read may be of two runs.
    pub fn require_unchanged(&self) -> Result<()> {
        self.change.get().map_or(Ok(()), |change| bail!("{change}"))
    }

    /// Fails if the description does not fit one of `dumps`, which would otherwise pass for damage.
    pub fn check_description(&self, dumps: &[&Dump]) -> Result<()> {
        if self.described.is_empty() {
            return Ok(());
        }
        let rule = |dump| self.described.rule(dump, self.name(dump));
        if !self.dumps().iter().any(|dump| rule(dump).is_some()) {
            log::warn!("the description covers no raw dump of this run; check its names against `llmdump ls -l`");
        }
        let mut fits_one = false;
        for &dump in dumps {
            let (Some(rule), may_be_torn) = (rule(dump), fits_one && self.dumps().last() == Some(dump)) else {
                continue;
            };
            // A writer that keeps no index may have died in its last file.
            if let Some(raw) =
                self.source.describe(dump).ok().filter(|_| !(may_be_torn && self.catalog.format == Format::PlainTree))
            {
                self.described.apply(rule, dump, &raw).with_context(|| self.address(dump))?;
                fits_one = true;
            }
        }
        Ok(())
    }

    /// What was seen on opening, and the files that the writer began and never committed.
    pub fn problems(&self) -> Result<Problems> {
        let mut problems = self.catalog.problems.clone();
        self.source.find_uncommitted(&mut problems)?;
        Ok(problems)
    }
}
