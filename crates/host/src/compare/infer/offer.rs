//! What was inferred, as a `describe.toml`.

use std::collections::BTreeMap;

use llmdump::DType;
use toml::Value;

use super::caches::{self, Layout};
use super::forms::Form;
use super::padding::Padding;
use super::raw::Raw;
use crate::compare::align::Role;

const HEADER: &str =
    "# Inferred by llmdump. Where the export gives a tensor's `scale`, put that in place of `fitted_scale`.\n";

#[derive(Default)]
pub struct Offer {
    /// The user's own description, whose rules come first.
    given: String,
    pub layers: Vec<usize>,
    pub logits_chunk: Option<u64>,
    tables: Vec<Table>,
    cache: Option<Layout>,
}

struct Table {
    text: String,
    /// Which of the fitted scales is its own.
    scale: Option<Option<u64>>,
}

impl Offer {
    pub fn after(given: &str) -> Self {
        Self { given: given.into(), ..Self::default() }
    }

    pub fn add_stages(&mut self, stages: &[Raw<'_>], forms: &[Form], padding: Padding) {
        let (first, later) = padding.sides();
        for (raw, Form { dtype, width, is_logits }) in stages.iter().zip(forms) {
            let text = format!(
                "{}dtype = \"{dtype}\"\nshape = [1, -1, {width}]\ntoken_axis = 1\nfirst_padding = \"{}\"\npadding = \"{}\"\n",
                selector(raw),
                first.word(),
                later.word()
            );
            let has_scale = matches!(dtype, DType::I16 | DType::I8) && raw.role() != Role::Embeddings;
            self.tables.push(Table { text, scale: has_scale.then_some((!is_logits).then_some(raw.series.key.chunk)) });
        }
    }

    pub fn add_caches(&mut self, caches: &[Raw<'_>], layouts: &[Option<Layout>]) {
        self.cache = caches::usual(layouts);
        let are_alike = layouts.iter().all(|layout| *layout == self.cache);
        let shown = if are_alike { 1 } else { caches.len() };
        for (raw, layout) in caches.iter().zip(layouts).take(shown) {
            let Some(layout @ Layout { dtype, outer, inner, pad }) = *layout else { continue };
            let selector = if are_alike { "kind = \"cache\"\nname = \"*\"\n".into() } else { selector(raw) };
            let text = format!(
                "# dumpkv={}\n{selector}dtype = \"{dtype}\"\nshape = [1, {outer}, -1, {inner}]\ntoken_axis = 2\npadding = \"{}\"\n",
                layout.dumpkv(),
                pad.word()
            );
            self.tables.push(Table { text, scale: None });
        }
    }

    pub fn dumpkv(&self) -> Option<String> {
        self.cache.map(Layout::dumpkv)
    }

    pub fn text(&self, scales: &BTreeMap<Option<u64>, f32>) -> String {
        let mut text = String::from(HEADER);
        text.extend((!self.layers.is_empty()).then(|| format!("layers_per_chunk = {:?}\n", self.layers)));
        text.extend(self.logits_chunk.map(|chunk| format!("logits_chunk = {chunk}\n")));
        text += &self.given;
        for table in &self.tables {
            let scale = table.scale.and_then(|key| scales.get(&key)).filter(|scale| scale.is_normal());
            text += &format!("\n[[tensor]]\n{}", table.text);
            text.extend(scale.map(|scale| format!("fitted_scale = {scale:e}\n")));
        }
        text
    }
}

fn selector(raw: &Raw<'_>) -> String {
    let dump = raw.series.first;
    let chunks = dump.kind.has_chunk().then(|| format!("chunks = {}\n", dump.chunk));
    let name = Value::from(raw.side.run.name(dump));
    format!("kind = \"{}\"\nname = {name}\n{}", dump.kind.name(), chunks.unwrap_or_default())
}
