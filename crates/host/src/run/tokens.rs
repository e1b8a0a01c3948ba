//! Dumps of text that are really lists of token ids.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use llmdump::{Form, Kind};

use super::catalog::{Catalog, Dump, Format, Stored};
use super::details::Loaded;
use super::source::Source;
use super::token_list;

/// By the dump's locator: `None` for a list that can be read, or else why it cannot.
#[derive(Default)]
pub struct TokenTexts(HashMap<u64, Option<String>>);

impl TokenTexts {
    /// Makes lists of them in `catalog`.
    pub fn find(catalog: &mut Catalog, source: &dyn Source) -> Self {
        let names = catalog.names().map(|name| (token_list::is_possible(name), token_list::is_required(name)));
        let (names, mut found) = (names.collect::<Vec<_>>(), HashMap::new());
        for dump in catalog.dumps.iter_mut().filter(|dump| dump.form == Form::Text && dump.stored == Stored::Data) {
            let (true, is_required) = names[dump.name_id as usize] else { continue };
            let Ok(text) = source.load(dump) else { continue };
            let failure = token_list::parse(text.bytes()).err().map(|error| format!("{error:#}"));
            // In other formats, the runtime itself said that it is text.
            if failure.is_none() || is_required && dump.kind == Kind::Inputs && catalog.format == Format::PlainTree {
                dump.form = Form::List;
                found.insert(dump.locator, failure);
            }
        }
        Self(found)
    }

    pub fn holds(&self, dump: &Dump) -> bool {
        dump.form == Form::List && self.0.contains_key(&dump.locator)
    }

    pub fn require_readable(&self, dump: &Dump, name: &str) -> Result<()> {
        let Some(Some(why)) = self.0.get(&dump.locator).filter(|_| dump.form == Form::List) else { return Ok(()) };
        Err(anyhow!("{name}.txt is not a list of token ids, such as {{1, 2}}: {why}"))
    }
}

/// The list that `text` holds.
pub fn load(text: &Loaded<'_>) -> Result<Loaded<'static>> {
    let ids = token_list::parse(text.bytes()).context("it is not a list of token ids")?;
    Loaded::of_ids(&ids, text.details().context.clone())
}
