//! What each runtime calls its tensors. The data is in `runtimes/`, a file for each.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runtime {
    /// Its runs' fact `runtime`.
    pub name: String,
    /// The norms of a layer's input, which have no more error than that.
    #[serde(default)]
    input_norms: Vec<String>,
    /// For each cache, the tensors that may be written to it with no weights between, the likeliest first.
    #[serde(default)]
    cache_sources: BTreeMap<String, Vec<String>>,
    #[serde(default)]
    pub aliases: Vec<Alias>,
}

/// One tensor under a runtime's names and under those of Transformers. Which of them it has depends on the model.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alias {
    pub own: Vec<String>,
    pub transformers: Vec<String>,
    /// The runtime may keep each head's rotary pairs side by side.
    #[serde(default)]
    pub rotary: bool,
}

pub static RUNTIMES: LazyLock<Vec<Runtime>> = LazyLock::new(|| {
    let files = include!(concat!(env!("OUT_DIR"), "/runtimes.rs"));
    let parse = |(path, text)| toml::from_str(text).unwrap_or_else(|error| panic!("{path}: {error}"));
    files.into_iter().map(parse).collect()
});

pub fn is_input_norm(name: &str) -> bool {
    RUNTIMES.iter().flat_map(|runtime| &runtime.input_norms).any(|norm| norm == name)
}

pub fn cache_sources(name: &str) -> impl Iterator<Item = &'static str> {
    RUNTIMES.iter().filter_map(move |runtime| runtime.cache_sources.get(name)).flatten().map(String::as_str)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::RUNTIMES;

    #[test]
    fn every_file_is_sound_and_has_its_own_name() {
        assert_eq!(BTreeSet::from_iter(RUNTIMES.iter().map(|runtime| &runtime.name)).len(), RUNTIMES.len());
    }
}
