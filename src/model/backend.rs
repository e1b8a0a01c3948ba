//! Which runtime a model is for.

use core::fmt;

use super::role::is_model_library;

macro_rules! backends {
    ($($variant:ident = $code:literal, $name:literal, $doc:literal, [$($ending:literal),*];)*) => {
        /// A model's runtime or format. The codes never change, and 0 to 6 are DLR's.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Backend {
            $(#[doc = $doc] $variant = $code,)*
        }

        /// Each backend, its name and the endings of the files that show it, in the order of the codes.
        const BACKENDS: &[(Backend, &str, &[&str])] = &[$((Backend::$variant, $name, &[$($ending),*])),*];
    };
}

backends! {
    Tvm = 0, "tvm", "TVM's graph executor.", [".params"];
    Treelite = 1, "treelite", "A library and nothing that says more.", [];
    Hexagon = 2, "hexagon", "A library for the Hexagon DSP.", ["_hexagon_model.so"];
    RelayVm = 3, "relayvm", "TVM's Relay virtual machine.", [".ro"];
    Pipeline = 4, "pipeline", "A chain of models. It is never detected.", [];
    Unknown = 5, "unknown", "None of the others.", [];
    TensorFlow = 6, "tensorflow", "A TensorFlow saved model.", ["saved_model.pb", "saved_model.pbtxt"];
    Gguf = 7, "gguf", "GGUF, for llama.cpp.", [".gguf"];
    ExecuTorch = 8, "executorch", "An ExecuTorch program.", [".pte"];
    TfLite = 9, "tflite", "TensorFlow Lite, or LiteRT.", [".tflite"];
    LiteRtLm = 10, "litertlm", "A LiteRT-LM bundle.", [".litertlm"];
    Onnx = 11, "onnx", "ONNX.", [".onnx"];
    Dla = 12, "dla", "A MediaTek deep learning archive.", [".dla"];
    Mnn = 13, "mnn", "MNN.", [".mnn"];
    Safetensors = 14, "safetensors", "Weights in safetensors files.", [".safetensors"];
}

/// A part of a model that is in memory, and so has no file name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Element {
    /// A library for the Hexagon DSP.
    HexagonLibrary,
    /// What a `.meta` file holds.
    Metadata,
    /// TVM's graph JSON.
    TvmGraph,
    /// A compiled library.
    TvmLibrary,
    /// TVM's parameters.
    TvmParameters,
    /// A Relay executable.
    RelayExecutable,
    /// A TensorFlow 2 saved model.
    SavedModel,
}

impl Backend {
    /// The backend that these file names or paths show.
    ///
    /// The first file of a DLR backend decides; without one, the first in another known format;
    /// without one, a library means [`Treelite`](Self::Treelite).
    pub fn of_files(files: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self::strongest(files.into_iter().map(|file| Self::of_file(file.as_ref())))
    }

    /// The backend that these parts show, by the rule of [`of_files`](Self::of_files).
    pub fn of_elements(elements: impl IntoIterator<Item = Element>) -> Self {
        Self::strongest(elements.into_iter().map(|element| match element {
            Element::HexagonLibrary => Self::Hexagon,
            Element::TvmLibrary => Self::Treelite,
            Element::TvmParameters => Self::Tvm,
            Element::RelayExecutable => Self::RelayVm,
            Element::SavedModel => Self::TensorFlow,
            Element::Metadata | Element::TvmGraph => Self::Unknown,
        }))
    }

    /// The backend with this code.
    pub fn from_code(code: u32) -> Option<Self> {
        BACKENDS.get(code as usize).map(|entry| entry.0)
    }

    /// Its code.
    pub const fn code(self) -> u32 {
        self as u32
    }

    /// Its name, such as `gguf`.
    pub const fn name(self) -> &'static str {
        BACKENDS[self as usize].1
    }

    /// Whether it is a format in which many files of one kind are normal, and DLR's roles mean nothing.
    pub const fn allows_many_files(self) -> bool {
        self.code() > Self::TensorFlow.code()
    }

    pub(super) fn of_file(file: &str) -> Self {
        match BACKENDS.iter().find(|entry| entry.2.iter().any(|ending| file.ends_with(ending))) {
            Some(entry) => entry.0,
            None if is_model_library(file) => Self::Treelite,
            None => Self::Unknown,
        }
    }

    /// A file of a lower rank decides before one of a higher.
    pub(super) const fn rank(self) -> u8 {
        match self {
            Self::Unknown => 3,
            Self::Treelite => 2,
            _ if self.allows_many_files() => 1,
            _ => 0,
        }
    }

    fn strongest(shown: impl Iterator<Item = Self>) -> Self {
        shown.min_by_key(|backend| backend.rank()).unwrap_or(Self::Unknown)
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
