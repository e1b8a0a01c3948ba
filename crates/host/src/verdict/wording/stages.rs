//! What each stage is, and what became of it.

use super::section::{Line, Section, State, inert};
use crate::verdict::view::Command;
use crate::verdict::{Answer, Stage, Verdict};

impl Stage {
    pub fn name(self) -> &'static str {
        self.words()[0]
    }

    /// Where in a runtime's code a fault of this stage lies, if no more is known.
    pub(super) fn look_at(self) -> &'static str {
        self.words()[2]
    }

    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Tokens => ["tokens", "The prompt as token ids.", "the tokenizer's settings and the chat template"],
            Self::Weights => {
                ["weights", "The model file that the device loaded.", "how the model was converted and quantized"]
            }
            Self::Embeddings => {
                ["embeddings", "Each token as a vector.", "how a token's vector is looked up, decoded and scaled"]
            }
            Self::Layer => ["layers", "Attention and MLP, layer by layer.", "the weights and the kernels"],
            Self::Head => [
                "head",
                "From the last layer to the logits.",
                "the final norm, the output matrix, and how the logits are copied out",
            ],
            Self::Sampler => {
                ["sampler", "The choice of the next token.", "how the next token is chosen from the logits"]
            }
        }
    }
}

pub fn section(verdict: &Verdict) -> Section {
    let line = |stage: Stage| {
        let told = verdict.view.stages.iter().find(|told| told.stage == stage);
        let is_after_fault = verdict.first.as_ref().is_some_and(|first| (first.stage as u8) < stage as u8);
        let (state, why) = if verdict.faults().any(|fault| fault.stage == stage) {
            (State::Failed, "")
        } else if verdict.unchecked.contains(&stage) {
            (State::Unchecked, "")
        } else if is_after_fault && verdict.view.command == Command::Diff {
            (State::Unchecked, " It comes after the fault.")
        } else if told.map_or(verdict.answer == Answer::Inconclusive, |told| told.is_in_doubt) {
            (State::InDoubt, "")
        } else {
            (State::Passed, "")
        };
        let text = told.map_or_else(|| [stage.words()[1], why].concat(), |told| inert(&told.text));
        Line { label: stage.name().into(), text, is_verbatim: false, state: Some(state) }
    };
    Section { title: "Stages", lines: Stage::ALL.map(line).into(), most: 0 }
}
