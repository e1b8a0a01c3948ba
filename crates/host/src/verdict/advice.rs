//! Where to spend more bits, when the rounding itself is the fault.

use serde::{Deserialize, Serialize};

use super::nan_for_null;

#[derive(Deserialize, Serialize)]
pub struct Advice {
    /// The best gain for each byte first.
    pub tensors: Vec<Tensor>,
    pub activations: Vec<Activation>,
    /// For `llama-quantize`.
    pub options: Vec<String>,
    pub text: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Tensor {
    pub name: String,
    pub r#type: String,
    pub wider_type: String,
    /// What its rounding costs in the logits.
    #[serde(deserialize_with = "nan_for_null")]
    pub kl: f32,
    pub added_bytes: u64,
}

/// One that a 16-bit type cannot hold.
#[derive(Deserialize, Serialize)]
pub struct Activation {
    pub name: String,
    pub chunk: Option<u64>,
    #[serde(deserialize_with = "nan_for_null")]
    pub largest: f32,
    pub problem: String,
}
