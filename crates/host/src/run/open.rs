//! From a path, a description and perhaps tokens to an open run.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, Result, ensure};

use super::catalog::{Catalog, Format};
use super::described::Described;
use super::description::Description;
use super::given_tokens::GivenTokens;
use super::locate::{self, Location};
use super::patterned::{self, NoMatch};
use super::source::Source;
use super::token_list::INPUT_TOKENS;
use super::tokens::TokenTexts;
use super::{Run, followed, parts, plain, recording, safetensors, tree};

/// A description of this name in a run's folder needs no `--describe`.
const OWN_DESCRIPTION: &str = "describe.toml";

/// What the user says about a run, beyond its path.
#[derive(Clone, Copy, Default)]
pub struct Reading<'a> {
    /// The TOML file for its files and raw dumps.
    pub description: Option<&'a Path>,
    /// For a run that has none: a list of ids, with `/` between steps or not, or the file that holds one.
    pub tokens: Option<&'a str>,
    /// The two were given for another run, which this one is set beside. It takes what it has a use for.
    pub is_beside: bool,
    /// Also sets [`Dump::is_finite`](super::Dump::is_finite) where that is cheapest to find out while opening.
    pub screens: bool,
}

impl Run {
    /// Opens a dump folder or a file. `description` is the TOML file for its raw dumps.
    pub fn open(path: &Path, description: Option<&Path>) -> Result<Self> {
        Self::open_with(path, Reading { description, ..Reading::default() })
    }

    /// Opens a dump folder, a file, or a folder whose files the description's patterns name.
    pub fn open_with(path: &Path, reading: Reading<'_>) -> Result<Self> {
        let own = path.join(OWN_DESCRIPTION);
        let file = reading.description.or(own.is_file().then_some(&own));
        let description = file.map(Description::read).transpose()?.unwrap_or_default();
        let (mut catalog, source) = match open_source(path, &description, reading) {
            Err(error) if reading.is_beside && reading.description.is_some() && error.is::<NoMatch>() => {
                return Self::open_with(path, Reading { description: None, ..reading }).map_err(|_| error);
            }
            opened => opened?,
        };
        let token_texts = Arc::new(TokenTexts::find(&mut catalog, &*source));
        followed::split_prompts(&mut catalog);
        let mut run = Self {
            path: path.to_owned(),
            catalog: Arc::new(catalog),
            source,
            described: Described::new(description),
            token_texts,
            given_tokens: Arc::default(),
            followed: OnceLock::new(),
            change: OnceLock::new(),
        };
        let has_tokens = run.catalog.name_id(INPUT_TOKENS).is_some();
        if let Some(tokens) = reading.tokens.filter(|_| !(reading.is_beside && has_tokens)) {
            run.give_tokens(tokens).with_context(|| format!("cannot give {} those tokens", path.display()))?;
        }
        Described::count_tokens(&mut run);
        Ok(run)
    }

    fn give_tokens(&mut self, tokens: &str) -> Result<()> {
        ensure!(self.catalog.name_id(INPUT_TOKENS).is_none(), "it has {INPUT_TOKENS} of its own");
        ensure!(self.sequences().len() <= 1, "it has several sequences; export one of them first");
        let steps = Described::rooms(self);
        let given = GivenTokens::new(tokens, &steps)?;
        given.add_to(Arc::get_mut(&mut self.catalog).expect("the run is not yet shared"), steps.into_keys());
        (self.given_tokens, self.followed) = (Arc::new(given), OnceLock::new());
        Ok(())
    }

    /// The same run, with the description `text` in place of its own. Its patterns have done their work.
    pub(crate) fn described_by(&self, text: &str) -> Result<Self> {
        let mut run = Self {
            path: self.path.clone(),
            catalog: self.catalog.clone(),
            source: self.source.clone(),
            described: Described::new(Description::new(text.parse()?, "the inferred description")?),
            token_texts: self.token_texts.clone(),
            given_tokens: self.given_tokens.clone(),
            followed: OnceLock::new(),
            change: OnceLock::new(),
        };
        Described::count_tokens(&mut run);
        Ok(run)
    }
}

fn open_source(path: &Path, description: &Description, reading: Reading<'_>) -> Result<(Catalog, Arc<dyn Source>)> {
    fn shared((catalog, source): (Catalog, impl Source + 'static)) -> (Catalog, Arc<dyn Source>) {
        (catalog, Arc::new(source))
    }
    let open = || {
        if !description.patterns.is_empty() && locate::is_foreign_folder(path) {
            return patterned::open(path, &description.patterns).map(shared);
        }
        let Location { format, path } = locate::locate(path)?;
        if !description.patterns.is_empty() && !reading.is_beside {
            log::warn!("the description's [[file]] tables are not used, as a {format} names its own dumps");
        }
        let (mut catalog, source) = match format {
            Format::Tree => tree::open(&path).map(shared),
            Format::Recording => recording::open(&path, reading.screens, true).map(shared),
            Format::PlainTree => plain::open(&path).map(shared),
            Format::Safetensors => safetensors::open(&path).map(shared),
        }?;
        if !catalog.has_parts {
            let given_up = catalog.facts.remove(parts::GIVEN_UP_FACT).and_then(|count| count.parse().ok());
            catalog.drops.extend(given_up.map(|count| (parts::GIVEN_UP.into(), count)));
            return Ok((catalog, source));
        }
        let folder = if format == Format::Recording { path.with_file_name(".") } else { path };
        parts::open(&folder, (catalog, source), reading.screens).map(shared)
    };
    open().with_context(|| format!("cannot read {}", path.display()))
}
