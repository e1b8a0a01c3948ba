//! What a report says besides its verdict. Scripts depend on the codes, so one is never renamed or given another meaning.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    // Why it cannot tell. Beside a divergence these are warnings.
    DifferentPrompts,
    Empty,
    Damaged,
    ShapeMismatch,
    ReferenceNan,
    SummariesDiffer,
    BytesDiffer,
    TooNoisy,
    NothingCompared,
    NoLayerCompared,
    // Warnings.
    DifferentModels,
    DifferentFingerprints,
    Unclosed,
    Drops,
    NoTokens,
    UnknownName,
    PartialBaseline,
    NoisierThanBaseline,
    SummariesOnly,
    InputDiffers,
    ResponseDiffers,
    DoubtfulToken,
    // How the runs were aligned.
    ChunksGrouped,
    Reordered,
    NotReordered,
    RotatedCache,
    // Why something went unmatched, besides `ShapeMismatch`.
    NoCounterpart,
    MissingRows,
}

impl Code {
    pub fn with(self, text: impl Into<String>) -> Remark {
        Remark { code: self, text: text.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Remark {
    pub code: Code,
    /// For people, and free to change.
    pub text: String,
}
