//! Lists `runtimes/`, so that a new file there needs no line of Rust.

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=runtimes");
    let mut files: Vec<_> = fs::read_dir("runtimes")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    let read = |file| fs::read_to_string(file).map(|text| (file, text));
    let texts = files.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("runtimes.rs"), format!("{texts:?}"))?)
}
