//! Runs whose files change while they are open.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use llmdump::{Dumper, Kind, Tensor};
use llmdump_host::compare::{Options, diff};
use llmdump_host::export::{Format, Request, export};
use llmdump_host::inspect::verify;
use llmdump_host::run::Run;
use tempfile::tempdir;

use crate::dumper;

const OUTPUT: &str = "inference/0/chunk_0/output.npy";

fn prompt(dumper: &Dumper, value: f32) {
    dumper.dump(Kind::Prompt, "text", value.to_string().as_str()).unwrap();
    dumper.set_position(0, 0);
    dumper.dump(Kind::ChunkOutput, "output", Tensor::new(&vec![value; 1 << 16], &[1, 1 << 16])).unwrap();
}

fn export_to(run: &Run, format: Format, out: &Path) -> anyhow::Result<usize> {
    let request =
        Request { sequence: None, filter: Default::default(), dump: None, format, out: out.into(), raw: false };
    export(run, &request).map(|done| done.exported_count)
}

/// A run in each format under `folder`, and the file that holds its output.
fn save_all(folder: &Path, value: f32) -> [(&'static str, String); 4] {
    for format in ["tree", "recording"] {
        let dumper = dumper(&folder.join(format), format);
        prompt(&dumper, value);
        dumper.close().unwrap();
    }
    let tree = Run::open(&folder.join("tree"), None).unwrap();
    export_to(&tree, Format::Npy, &folder.join("plain")).unwrap();
    export_to(&tree, Format::Safetensors, &folder.join("file")).unwrap();
    [
        ("tree", format!("tree/{OUTPUT}")),
        ("plain", format!("plain/{OUTPUT}")),
        ("recording", "recording/recording.llmdump".into()),
        ("file", "file".into()),
    ]
}

#[track_caller]
fn assert_changed<T>(result: anyhow::Result<T>) {
    let error = format!("{:#}", result.err().expect("the change went unseen"));
    assert!(error.contains("the run changed while it was being read"), "{error}");
}

#[test]
fn a_file_that_is_cut_or_overwritten_is_an_error_and_spares_what_was_loaded() {
    let other = tempdir().unwrap();
    save_all(other.path(), 2.0);
    let reference = Run::open(&other.path().join("tree"), None).unwrap();
    for cuts in [true, false] {
        let folder = tempdir().unwrap();
        for (name, file) in save_all(folder.path(), 1.0) {
            let [run, compared, verified] = [(); 3].map(|()| Run::open(&folder.path().join(name), None).unwrap());
            let loaded = run.load(&run.dumps()[1]).unwrap();
            // A file's times move in ticks.
            std::thread::sleep(Duration::from_millis(20));
            match cuts {
                true => File::options().write(true).open(folder.path().join(&file)).unwrap().set_len(100).unwrap(),
                false => drop(fs::copy(other.path().join(&file), folder.path().join(&file)).unwrap()),
            }
            assert_eq!(loaded.bytes().last_chunk(), Some(&1f32.to_le_bytes()), "{name}");
            assert_changed(run.load(&run.dumps()[1]));
            assert_changed(diff(&compared, &reference, &Options::default()));
            assert_changed(verify(&verified, None));
        }
    }
}

#[test]
fn a_run_that_only_goes_on_stays_readable() {
    for format in ["tree", "recording"] {
        let folder = tempdir().unwrap();
        let dumper = dumper(folder.path(), format);
        prompt(&dumper, 1.0);
        let run = Run::open(folder.path(), None).unwrap();
        dumper.set_step(1);
        dumper.dump(Kind::ChunkOutput, "output", Tensor::new(&vec![0f32; 1 << 16], &[1 << 16])).unwrap();
        dumper.close().unwrap();
        let found = verify(&run, None).unwrap();
        assert_eq!((found.whole, found.readable_count), (true, 2), "{format}");
    }
}

#[test]
fn the_export_of_a_live_tree_never_mixes_two_prompts_or_two_runs() {
    for (format, starts_anew) in
        [(Format::Tree, false), (Format::Npy, false), (Format::Safetensors, false), (Format::Npy, true)]
    {
        let folder = tempdir().unwrap();
        let (live, out) = (folder.path().join("live"), folder.path().join("out"));
        let dumper = dumper(&live, "tree");
        prompt(&dumper, 1.0);
        let run = Run::open(&live, None).unwrap();
        if starts_anew {
            dumper.close().unwrap();
        }
        prompt(&dumper, 2.0);
        assert_changed(export_to(&run, format, &out));
        assert!(!out.exists());

        assert_eq!(export_to(&Run::open(&live, None).unwrap(), format, &out).unwrap(), 2);
        let copy = Run::open(&out, None).unwrap();
        assert_eq!(copy.load(&copy.dumps()[1]).unwrap().bytes()[..4], 2f32.to_le_bytes());
    }
}
