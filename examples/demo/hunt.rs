//! Plants a fault in the decoder, and has the real `llmdump diff` find it.

use std::env;
use std::error::Error;
use std::io::Write;
use std::process::{Command, Stdio};

use llmdump::Dumper;
use llmdump::settings::Key;

use crate::decoder::{Decoder, Options};
use crate::{NEW_TOKENS, PROMPT, fresh_folder};

/// Fails unless the healthy port is a match and the faulty one is caught in `layer`.
pub fn find_planted_fault(out: &mut impl Write, layer: usize) -> Result<(), Box<dyn Error>> {
    let reference = record("reference", Options::default())?;

    writeln!(out, "\nA port of the decoder with 8-bit weights has noise in every layer, but no fault:")?;
    let healthy = record("healthy", Options { int8: true, faulty_layer: None })?;
    let verdict = diff(out, &[&healthy, &reference])?;
    if verdict["verdict"] != "match" {
        return Err("the healthy port should have been a match".into());
    }

    writeln!(out, "\nThe same port, with RoPE turning the wrong channels in layer {layer}:")?;
    let faulty = record("faulty", Options { int8: true, faulty_layer: Some(layer) })?;
    let verdict = diff(out, &[&faulty, &reference, "--html", &format!("{faulty}.html")])?;
    if verdict["first"]["chunk"] != layer {
        return Err(format!("the fault should have been found in chunk {layer}").into());
    }
    Ok(writeln!(out, "\nThat is where it was planted. {faulty}.html shows it by layer and token.")?)
}

/// Returns the run's folder. The environment has no say in these runs.
fn record(name: &str, options: Options) -> Result<String, Box<dyn Error>> {
    let (dumper, folder) = (Dumper::new(), fresh_folder(name)?);
    let what = [(Key::Level, "2"), (Key::Data, "full"), (Key::Steps, "0-"), (Key::Chunks, "0-"), (Key::Names, "*")];
    for (key, value) in what.into_iter().chain([
        (Key::Dir, &*folder),
        (Key::Budget, "0"),
        (Key::App, "*"),
        (Key::Keep, "first"),
        (Key::Until, "none"),
    ]) {
        dumper.pin(key, value)?;
    }
    Decoder::new(options, &dumper).generate(PROMPT, NEW_TOKENS);
    dumper.close()?;
    Ok(folder)
}

/// Shows the tool's report, and returns the same as JSON.
fn diff(out: &mut impl Write, arguments: &[&str]) -> Result<serde_json::Value, Box<dyn Error>> {
    writeln!(out, "$ llmdump diff {}", arguments.join(" "))?;
    let mut tool = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    tool.args(["run", "--quiet", "--manifest-path", concat!(env!("CARGO_MANIFEST_DIR"), "/crates/cli/Cargo.toml")]);
    tool.args(["--", "diff"]).args(arguments).stderr(Stdio::inherit());
    out.write_all(&tool.output()?.stdout)?;
    Ok(serde_json::from_slice(&tool.arg("--json").output()?.stdout).map_err(|_| "the tool gave no verdict")?)
}
