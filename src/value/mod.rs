//! The values that every other layer passes around.

mod decode;
mod dtype;
mod error;
mod ggml;
mod info;
mod kind;
mod payload;
mod quantization;
mod scalar;
mod sink;
mod summary;
mod tensor;

pub use dtype::{DType, Element, plain_dtype};
pub use error::{Cause, Error};
pub use ggml::GgmlType;
pub use info::{MAX_RANK, TensorInfo, TokenAxis};
pub use kind::{Kind, Level, Origin, Position};
pub use payload::{Form, IntoValue, Value};
pub use quantization::Quantization;
pub use scalar::Scalar;
pub use sink::Sink;
pub(crate) use sink::write_all;
pub use summary::Summary;
pub use tensor::Tensor;
