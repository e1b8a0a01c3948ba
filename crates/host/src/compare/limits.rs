//! The sizes of noise. None depends on a model or a layer. Each sign has its own limit beside these.

/// Errors below this share of a layer's update are never faults. It is what one rounding to bf16, the coarsest
/// floating-point type that activations are kept in, does to a typical value.
pub const FLOOR: f32 = 1.0 / 512.0;

/// The relative error that 4-bit weights, the coarsest in common use, give a layer. It stands in for the noise where
/// the runs show nothing better.
pub const COARSEST_NOISE: f32 = 1.0 / 8.0;

/// The relative error that no quantization in use takes a model to.
pub const LOST: f32 = 1.0 / 2.0;

/// The fewest tokens whose median is trusted.
pub const FEW_TOKENS: usize = 4;

/// How many neighbouring channels are judged together: the usual size of a kernel's tile and of a quantization block.
pub const CHANNEL_BLOCK: usize = 32;

/// More layers than any model has.
pub const MAX_LAYERS: u64 = 1024;
