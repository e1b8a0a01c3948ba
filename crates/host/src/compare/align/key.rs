//! The names that say what a tensor is.

use llmdump::Kind;

pub use crate::run::{EARLIER_TOKENS, INPUT_TOKENS as TOKENS};

pub const EMBEDDINGS: &str = "embeddings";
pub const OUTPUT: &str = "output";
pub const LOGITS: &str = "logits";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key<'a> {
    pub kind: Kind,
    pub chunk: u64,
    /// After the mapping file's renaming.
    pub name: &'a str,
}

impl Key<'_> {
    pub fn output(chunk: u64) -> Self {
        Self { kind: Kind::ChunkOutput, chunk, name: OUTPUT }
    }

    pub fn role(&self) -> Role {
        match (self.kind, self.name) {
            (Kind::Inputs, EMBEDDINGS) => Role::Embeddings,
            (Kind::ChunkOutput, OUTPUT) => Role::Layer,
            (Kind::Response, LOGITS) => Role::Logits,
            (Kind::Cache, _) => Role::Cache,
            _ => Role::Inner,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Embeddings,
    Layer,
    Logits,
    Cache,
    /// Any other tensor.
    Inner,
}

impl Role {
    /// Whether it is on the path from the tokens to the logits, where each is computed from the one before.
    pub fn is_stage(self) -> bool {
        matches!(self, Self::Embeddings | Self::Layer | Self::Logits)
    }
}
