use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use llmdump::settings::Key;
use llmdump::{DType, Dumper, Kind, Origin, Quantization, Site, Tensor, TokenAxis};
use serde_json::Value;
use tempfile::TempDir;

pub const FORMATS: [&str; 2] = ["tree", "recording"];

/// A folder to run the tool in.
pub struct Desk(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn prints(&self, parts: &[&str]) -> &Self {
        assert!(self.code == 0 && parts.iter().all(|part| self.stdout.contains(part)), "{parts:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn warns(&self, part: &str) -> &Self {
        assert!(self.stderr.contains(part), "{part:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn fails(&self, parts: &[&str]) {
        assert!(self.code == 2 && parts.iter().all(|part| self.stderr.contains(part)), "{parts:?} in {self:#?}");
    }
}

impl Desk {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With the [`sample`] run in `run`.
    pub fn with_sample(format: &str) -> Self {
        let desk = Self::new();
        sample(&desk.path("run"), format).close().unwrap();
        desk
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_llmdump"));
        command.current_dir(&self.0).args(line.split(' '));
        for variable in ["LLMDUMP_PROPS", "LLMDUMP_PYTHON", "CLICOLOR_FORCE", "NO_COLOR"] {
            command.env_remove(variable);
        }
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).prints(&[]).stdout).unwrap()
    }
}

pub fn dumper(folder: &Path, format: &str) -> Dumper {
    let dumper = Dumper::new();
    for (key, value) in [(Key::Dir, folder.to_str().unwrap()), (Key::Format, format), (Key::Level, "2")] {
        dumper.pin(key, value).unwrap();
    }
    dumper
}

/// Two steps of two chunks. An output counts up from `100 * step + 10 * chunk`; the last one holds a NaN.
pub fn sample(folder: &Path, format: &str) -> Dumper {
    let dumper = dumper(folder, format);
    dumper.set_fact("model.path", "tiny.gguf").unwrap();
    dumper.dump(Kind::Prompt, "text", "Hello\nworld").unwrap();
    let mut cache = [0i16; 16];
    for step in 0..2 {
        dumper.set_step(step);
        dumper.dump(Kind::Inputs, "input_tokens", &[5 + step as i32, 7]).unwrap();
        for chunk in 0..2 {
            dumper.set_chunk(chunk);
            let mut output: Vec<_> = (0..6).map(|index| (100 * step + 10 * chunk + index) as f32).collect();
            if (step, chunk) == (1, 1) {
                output[4] = f32::NAN;
            }
            let output = Tensor::new(&output, &[1, 2, 3]).unwrap().with_tokens(TokenAxis::new(1, 2 * step));
            let origin = Origin::new(3, "decode/layer").at("forward", "model.cc", 42);
            dumper.dump(Site::from(Kind::ChunkOutput).under(origin), "output", output).unwrap();
        }
        cache[8 * step as usize..][..8].copy_from_slice(&[2, 4, 6, 8, 10, 12, 14, i16::MAX]);
        let keys =
            Tensor::new(&cache, &[1, 4, 4]).unwrap().with_quantization(Quantization::per_tensor(0.5, 2)).unwrap();
        dumper.dump(Kind::Cache, "keys", keys.with_tokens(TokenAxis::new(1, 0))).unwrap();
        dumper.dump(Kind::Response, "packed", Tensor::from_bytes(DType::I4, &[0xf1, 0x08], &[3])).unwrap();
        dumper.dump(Kind::Response, "token", 9u32).unwrap();
    }
    dumper
}

/// Every file under `folder`, by its path there.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![folder.to_owned()]);
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => drop(found.insert(path.strip_prefix(folder).unwrap().to_owned(), fs::read(&path).unwrap())),
        }
    }
    found
}

/// The paths in the JSON of `ls`.
pub fn paths(listing: &Value) -> Vec<&str> {
    listing["dumps"].as_array().unwrap().iter().map(|dump| dump["path"].as_str().unwrap()).collect()
}
