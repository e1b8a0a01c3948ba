use crate::value::{Kind, Origin, Position};

/// Where a dump belongs. A [`Kind`] alone means the dumper's current position.
///
/// ```
/// use llmdump::{Kind, Site};
///
/// // A worker that is on layer 7, whatever the other threads are on.
/// llmdump::dump!(Site::from(Kind::ChunkOutput).chunk(7), "scale", 0.5);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    pub(super) kind: Kind,
    pub(super) position: Option<Position>,
    pub(super) chunk: Option<u64>,
    pub(super) origin: Option<Origin<'a>>,
}

impl From<Kind> for Site<'_> {
    #[inline]
    fn from(kind: Kind) -> Self {
        Self { kind, position: None, chunk: None, origin: None }
    }
}

impl<'a> Site<'a> {
    /// At `position`, as for work that was queued there.
    #[must_use]
    #[inline]
    pub const fn at(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }

    /// In this chunk of the step.
    #[must_use]
    #[inline]
    pub const fn chunk(self, chunk: u64) -> Self {
        Self { chunk: Some(chunk), ..self }
    }

    /// Under a debug context, whose id, path and location the dump then carries.
    #[must_use]
    #[inline]
    pub fn under(self, origin: impl Into<Origin<'a>>) -> Self {
        Self { origin: Some(origin.into()), ..self }
    }
}
