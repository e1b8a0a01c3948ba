//! The constants of the method. None depends on a model or a layer; docs/diagnosis.md gives their reasons in full.

/// An error counts when it is this many times what noise explains. Independent errors add in quadrature, so a layer
/// that adds as much as all before it raises the total by √2, and doubling takes three times that energy.
pub const MARGIN: f32 = 2.0;

/// The margin where there is no median to steady the figure, or where the noise is only estimated.
pub const WIDE_MARGIN: f32 = MARGIN * MARGIN;

/// Twice the energy that noise explains: not a fault by itself, but enough to say where a certain one starts.
pub const HINT: f32 = std::f32::consts::SQRT_2;

/// Errors below this share of a layer's update are never faults. It is what one rounding to bf16, the coarsest
/// floating-point type that activations are kept in, does to a typical value.
pub const FLOOR: f32 = 1.0 / 512.0;

/// The relative error that 4-bit weights, the coarsest in common use, give a layer. It stands in for the noise where
/// the runs show nothing better.
pub const COARSEST_NOISE: f32 = 1.0 / 8.0;

/// Noise points nowhere. An error with this cosine to the update has a quarter of its energy in one direction out of
/// hundreds.
pub const ALIGNED: f32 = 0.5;

/// The fewest tokens whose median is trusted.
pub const FEW_TOKENS: usize = 4;

/// Beyond this many tokens, the margin for the worst of them grows.
pub const SHORT_RUN: f32 = 16.0;

/// How many neighbouring channels are judged together: the usual size of a kernel's tile and of a quantization block.
pub const CHANNEL_BLOCK: usize = 32;
