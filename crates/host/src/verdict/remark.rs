//! What a report says besides its verdict. Scripts depend on the codes, so one is never renamed or given another meaning.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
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
    RepeatedToken,
    NothingCompared,
    NoLayerCompared,
    UnseenLayers,
    StopsEarly,
    UnreadFiles,
    ReferenceBroken,
    Borderline,
    UnknownTokens,
    UnclearReading,
    UnexplainedNan,
    // Warnings.
    ScalesFitted,
    DifferentModels,
    DifferentFingerprints,
    Unclosed,
    Drops,
    StepsGivenUp,
    NoTokens,
    UnknownName,
    PartialBaseline,
    NoisierThanBaseline,
    SummariesOnly,
    CacheHints,
    StrayWrite,
    InputDiffers,
    ResponseDiffers,
    DoubtfulToken,
    // How the runs were aligned.
    ChunksGrouped,
    Reordered,
    NotReordered,
    RotatedCache,
    IntegersAsFloats,
    Inferred,
    // Why something went unmatched, besides `ShapeMismatch`.
    NoCounterpart,
    MissingRows,
    /// One that only `diagnose` gives.
    #[serde(untagged)]
    Other(String),
}

impl Code {
    pub fn with(self, text: impl Into<String>) -> Remark {
        Remark { code: self, text: text.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Remark {
    pub code: Code,
    /// For people, and free to change.
    pub text: String,
}

#[cfg(test)]
mod tests {
    use super::Code;

    #[test]
    fn every_released_code_keeps_its_name() {
        let remarks = "different_prompts empty damaged shape_mismatch reference_nan summaries_differ bytes_differ \
            too_noisy repeated_token nothing_compared no_layer_compared different_models different_fingerprints \
            unclosed drops no_tokens unknown_name partial_baseline noisier_than_baseline summaries_only input_differs \
            response_differs doubtful_token chunks_grouped reordered not_reordered rotated_cache integers_as_floats \
            no_counterpart missing_rows unseen_layers stops_early unread_files reference_broken borderline \
            unknown_tokens unclear_reading unexplained_nan scales_fitted steps_given_up cache_hints stray_write inferred";
        for code in remarks.split(' ') {
            assert!(!matches!(serde_json::from_value(code.into()).unwrap(), Code::Other(_)), "{code}");
        }
    }
}
