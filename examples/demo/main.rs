//! `cargo demo`: runs a small decoder with dumping on, shows what it wrote, then plants a fault and finds it.

mod decoder;
mod hunt;
mod layer;
mod matrix;
mod show;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use decoder::{Decoder, LAYERS, Options};
use llmdump::Dumper;
use llmdump::settings::Key;

const PROMPT: &str = "The capital of France is";
const NEW_TOKENS: usize = 5;
const PLANTED_LAYER: usize = 3;
const USAGE: &str = "\
Usage: cargo demo [--int8] [--fault LAYER]

  --int8         round the weights to 8 bits
  --fault LAYER  make RoPE turn the wrong channels in this layer

It dumps at level 2 into target/demo/, unless LLMDUMP_LEVEL or LLMDUMP_DIR says otherwise.
Then it builds the tool, and has `llmdump diff` find that fault, or else one in layer 3.";

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("demo: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let out = &mut io::stdout().lock();
    let Some(options) = parse_arguments()? else { return Ok(writeln!(out, "{USAGE}")?) };

    // A real runtime leaves these two to `setprop` or the environment, and is off by default.
    let dumper = Dumper::new();
    if env::var_os(Key::Level.variable()).is_none() {
        dumper.pin(Key::Level, "2")?;
    }
    if env::var_os(Key::Dir.variable()).is_none() {
        dumper.pin(Key::Dir, &fresh_folder("run")?)?;
    }
    dumper.set_fact("runtime", "demo")?;

    let tokens = Decoder::new(options, &dumper).generate(PROMPT, NEW_TOKENS);
    writeln!(out, "A decoder of {LAYERS} layers with seeded weights read {PROMPT:?} and chose the tokens {tokens:?}.")?;

    let (status, folder) = (dumper.status(), dumper.folder(&mut [0; 1024]).map(PathBuf::from));
    dumper.close()?;
    for (cause, count) in status.drops.iter() {
        writeln!(out, "It dropped {count} dumps: {}", cause.name())?;
    }
    if let Some(folder) = folder {
        writeln!(out, "It wrote {} dumps, about {} KiB, to {}", status.dumps, status.bytes / 1024, folder.display())?;
        show::first_step(out, &folder)?;
        writeln!(out, "\nTo look further: cargo run -p llmdump-cli -- ls {}", folder.display())?;
    } else {
        writeln!(out, "Nothing was dumped.")?;
    }
    hunt::find_planted_fault(out, options.faulty_layer.unwrap_or(PLANTED_LAYER))
}

/// `None` asks for help.
fn parse_arguments() -> Result<Option<Options>, String> {
    let mut options = Options::default();
    let mut arguments = env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "-h" | "--help" => return Ok(None),
            "--int8" => options.int8 = true,
            "--fault" => {
                let layer = arguments.next().and_then(|layer| layer.parse().ok()).filter(|layer| *layer < LAYERS);
                options.faulty_layer = Some(layer.ok_or(format!("--fault takes a layer from 0 to {}", LAYERS - 1))?);
            }
            _ => return Err(format!("{argument:?} is not an option\n\n{USAGE}")),
        }
    }
    Ok(Some(options))
}

/// `target/demo/<name>`, without what an earlier demo left there.
fn fresh_folder(name: &str) -> Result<String, Box<dyn Error>> {
    // This program is `target/<profile>/examples/demo`.
    let folder = env::current_exe()?.ancestors().nth(3).ok_or("run this with `cargo demo`")?.join("demo").join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let short = folder.strip_prefix(env::current_dir()?).unwrap_or(&folder);
    Ok(short.to_str().ok_or("the path of the target folder is not UTF-8")?.to_owned())
}
