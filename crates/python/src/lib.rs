//! `llmdump._native`: the host library and the tool, for `python/llmdump`. Its types are in `_native.pyi` there.
#![cfg(feature = "extension")]

mod array;
mod call;
mod placed;
mod run;
mod tokens;
mod verdict;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;
    use std::path::PathBuf;
    use std::process::ExitCode;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        placed::{Inference, Placed, Rows},
        run::Handle,
        tokens::token_dumps,
        verdict::{Verdict, check_targets, diff},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the tool, and gives its exit code.
    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>, python: Option<PathBuf>) -> Option<u8> {
        let code = py.detach(|| llmdump_cli::main(arguments, python));
        // As Rust's own `main` does at its end.
        let _ = std::io::stdout().flush();
        (0..=u8::MAX).find(|number| ExitCode::from(*number) == code)
    }
}
