//! `llmdump diagnose`. The work needs PyTorch, so Python does it and hands back the verdict.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail};

use crate::diff::VerdictArgs;
use crate::exit;
use crate::select::ReadArgs;

/// Python looks for modules in the current folder first, where a run or a model may have left anything. Its own switch
/// against that needs 3.11.
const PRELUDE: &str = "import sys; sys.path[:] = filter(None, sys.path)";
const HAS_PACKAGE: &str =
    "from importlib.util import find_spec; sys.exit(not (find_spec('llmdump') and find_spec('llmdump_torch')))";
const DIAGNOSE: &str = "import runpy; runpy.run_module('llmdump_torch._diagnose', run_name='__main__', alter_sys=True)";

/// Find where a run first departs from the model itself, and why.
///
/// This checks the tokens, the weights, the embeddings, each layer, the head and the sampler. Each layer is computed
/// again from the run's own input to it, so no reference run is needed. In a faulty layer, known mistakes are then
/// tried until one reproduces the run.
///
/// It needs llmdump's Python package with PyTorch. A tool that pip did not install looks for that in the Python that
/// LLMDUMP_PYTHON names, or else in python3 or python.
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 for a match, 1 for a divergence, 2 on an error, and 3 if it cannot tell.

Examples:
  llmdump diagnose phone HuggingFaceTB/SmolLM2-135M-Instruct --weights model-q4_0.gguf
  llmdump diagnose phone ./model --html report.html                 Also write a page
  llmdump diagnose phone ./model --weights model.gguf --advise      Where to spend more bits")]
pub struct Args {
    /// The run to check, in any form that `llmdump ls` reads.
    run: PathBuf,
    /// The model as it should be, as a Hugging Face name or folder.
    model: OsString,
    /// Give what the device loaded: a GGUF file, an ONNX model, or safetensors.
    ///
    /// Its tensors and settings are checked against the model's, and the layers are computed with them. Without it,
    /// smaller faults may go unseen.
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Match the run's names and chunks to the model's as this TOML file says.
    ///
    /// It is written as for `llmdump diff`.
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// Let PyTorch compute on this device, such as cuda or mps. Only the CPU has been tested [default: cpu].
    #[arg(long, value_name = "NAME")]
    torch_device: Option<OsString>,
    /// Also say which tensors would gain most from more bits.
    ///
    /// This is for a run that matches and still answers badly. The tensors are ranked by their gain for each added
    /// byte, and the best become options for llama-quantize.
    #[arg(long)]
    advise: bool,
    #[command(flatten)]
    verdict: VerdictArgs,
    #[command(flatten)]
    read: ReadArgs,
}

pub fn run(args: Args, own_python: Option<PathBuf>) -> Result<ExitCode> {
    args.verdict.check_targets()?;
    let python = find_python(own_python)?;
    let mut command = script(&python, DIAGNOSE);
    for (option, value) in [
        ("--weights=", args.weights.map(OsString::from)),
        ("--map=", args.map.map(OsString::from)),
        ("--torch-device=", args.torch_device),
        ("--describe=", args.read.describe.map(OsString::from)),
        ("--tokens=", args.read.tokens.map(OsString::from)),
        ("--sequence=", args.read.sequence.map(|number| number.to_string().into())),
    ] {
        // In one word, a value that starts with a dash stays a value.
        command.args(value.map(|value| OsString::from_iter([OsStr::new(option), &value])));
    }
    command.args(args.advise.then_some("--advise")).arg("--").arg(args.run).arg(args.model);
    let python = python.display();
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {python}"))?;
    match output.status.code() {
        Some(0) => {}
        // It has said why.
        Some(code) if code == i32::from(exit::ERROR) => return Ok(exit::ERROR.into()),
        _ => bail!("{python} ended without a verdict ({})", output.status),
    }
    let verdict = serde_json::from_slice(&output.stdout).with_context(|| {
        format!("cannot read the verdict from {python}, whose llmdump must be of this tool's version")
    })?;
    args.verdict.show(&verdict)
}

fn script(python: &Path, code: &str) -> Command {
    let mut command = Command::new(python);
    command.arg("-c").arg(format!("{PRELUDE}; {code}"));
    command
}

fn find_python(own: Option<PathBuf>) -> Result<PathBuf> {
    let named = env::var_os("LLMDUMP_PYTHON").filter(|name| !name.is_empty()).map(PathBuf::from);
    let candidates = own.or(named).map_or_else(|| vec!["python3".into(), "python".into()], |python| vec![python]);
    let has_package = |python: &&PathBuf| script(python, HAS_PACKAGE).output().is_ok_and(|it| it.status.success());
    candidates.iter().find(has_package).cloned().with_context(|| {
        let tried: Vec<_> = candidates.iter().map(|python| python.to_string_lossy()).collect();
        format!(
            "diagnose needs a Python with llmdump's package, and found none (tried {}; LLMDUMP_PYTHON names another). \
             With CLONE for your clone of llmdump, install it by: pip install \"CLONE[torch]\"",
            tried.join(" and ")
        )
    })
}
