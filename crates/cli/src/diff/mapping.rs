//! The mapping file, which says how a runtime's names and chunks correspond to the reference's.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::Path;

use anyhow::{Context, Result};
use llmdump::__private::Names;
use serde::{Deserialize, Deserializer};

use llmdump_host::run::toml_file;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    pub layers_per_chunk: Option<LayersPerChunk>,
    pub head_dim: Option<NonZeroU32>,
    /// Tensors whose heads hold rotary pairs side by side, where the reference has them half a head apart.
    pub interleaved: Vec<String>,
    #[serde(deserialize_with = "globs")]
    ignore: Option<Names>,
    /// From the run's name to the reference's.
    names: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a number above 0, or a list with one for each chunk")]
pub enum LayersPerChunk {
    Same(NonZeroU16),
    Each(Vec<NonZeroU16>),
}

/// As `--names` takes them, in one string or in several.
fn globs<'de, D: Deserializer<'de>>(toml: D) -> Result<Option<Names>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected globs in quotes, or a list of them")]
    enum Globs {
        One(String),
        Many(Vec<String>),
    }
    let text = match Globs::deserialize(toml)? {
        Globs::One(text) => text,
        Globs::Many(items) => items.join(","),
    };
    // An empty filter would take in every name.
    let is_empty = text.split(',').all(|glob| glob.trim().is_empty());
    (!is_empty).then(|| Names::parse(&text).map_err(serde::de::Error::custom)).transpose()
}

impl Mapping {
    pub fn read(path: &Path) -> Result<Self> {
        let mapping = toml_file::read(path).and_then(toml_file::fields);
        mapping.with_context(|| format!("cannot read the mapping {}", path.display()))
    }

    pub fn rename<'a>(&'a self, name: &'a str) -> &'a str {
        self.names.get(name).map_or(name, String::as_str)
    }

    pub fn ignores(&self, name: &str) -> bool {
        self.ignore.as_ref().is_some_and(|ignored| ignored.contains(name))
    }

    /// Whether `name` is on either side of a renaming.
    pub fn renames(&self, name: &str) -> bool {
        self.names.contains_key(name) || self.reference_names().any(|given| given == name)
    }

    /// The names that the file expects the reference to have.
    pub fn reference_names(&self) -> impl Iterator<Item = &str> {
        self.names.values().map(String::as_str)
    }

    /// The names that the file expects the run to have.
    pub fn run_names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().chain(&self.interleaved).map(String::as_str)
    }
}

/// One tensor under llama.cpp's names and under those of Transformers.
pub struct Alias {
    /// Which of several it is depends on the architecture: a bias is added under the same name, for one.
    pub ggml: &'static [&'static str],
    pub transformers: &'static [&'static str],
    /// The converter reorders each head of it, for some architectures.
    pub rotary: bool,
}

const fn alias(ggml: &'static [&'static str], transformers: &'static [&'static str], rotary: bool) -> Alias {
    Alias { ggml, transformers, rotary }
}

pub const LLAMA_CPP: &[Alias] = &[
    alias(&["attn_norm"], &["input_layernorm", "ln_1"], false),
    alias(&["Qcur", "Qcur.1"], &["self_attn.q_proj"], true),
    alias(&["Kcur", "Kcur.1"], &["self_attn.k_proj"], true),
    alias(&["Vcur", "Vcur.1"], &["self_attn.v_proj"], false),
    alias(&["attn_out"], &["self_attn", "self_attn.o_proj"], false),
    alias(&["ffn_norm"], &["pre_feedforward_layernorm", "post_attention_layernorm", "ln_2"], false),
    alias(&["ffn_gate_b", "ffn_gate"], &["mlp.gate_proj"], false),
    alias(&["ffn_up_b", "ffn_up"], &["mlp.up_proj", "mlp.c_fc"], false),
    alias(&["ffn_out"], &["mlp", "mlp.down_proj"], false),
    alias(&["result_norm"], &["norm"], false),
    alias(&["k"], &["k"], true),
];

/// What a tensor is computed from, where no weight matrix lies between the two.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    LayerInput,
    /// The first of these that the layer has.
    Inner(&'static [&'static str]),
}

pub fn source_of(reference_name: &str) -> Option<Source> {
    match reference_name {
        "input_layernorm" | "ln_1" | "attn_norm" => Some(Source::LayerInput),
        "k" => Some(Source::Inner(&["self_attn.k_norm", "self_attn.k_proj", "Kcur_normed", "Kcur"])),
        "v" => Some(Source::Inner(&["self_attn.v_proj", "Vcur"])),
        _ => None,
    }
}
