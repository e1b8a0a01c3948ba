//! Arranges each run by token position, and pairs its tensors with those of the others.

mod chunks;
mod grid;
mod key;
mod mapping;
mod matcher;
mod pairs;
mod piece;
mod placed;
mod rows;
mod runtime;
mod scale;
mod side;
mod steps;
mod timeline;

pub use key::{Key, Role, TOKENS};
pub use mapping::{LayersPerChunk, Mapping};
pub use pairs::{Alignment, Pair};
pub use piece::{Content, Piece};
pub use placed::{Placed, Rows, arrange};
pub use rows::{Cursor, Row, Track};
pub use side::{Series, Side};
pub use timeline::Span;
