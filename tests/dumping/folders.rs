//! A run never mixes with another, and never destroys one.

use std::fs;
use std::path::{Path, PathBuf};

use llmdump::Kind;
use llmdump::settings::Key;

use crate::support::*;

fn other_runs(folder: &Path) -> Vec<PathBuf> {
    let mut runs: Vec<_> =
        folder.join("runs").read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    runs.sort();
    runs
}

fn only_other_run(folder: &Path) -> Run {
    let runs = other_runs(folder);
    assert_eq!(runs.len(), 1, "{runs:?}");
    Run::open(&runs[0])
}

#[test]
fn an_earlier_run_moves_under_runs_whatever_its_format_and_however_it_ended() {
    for (first, second, closed) in
        FORMATS.into_iter().flat_map(|a| FORMATS.map(|b| [(a, b, true), (a, b, false)])).flatten()
    {
        let fixture = Fixture::new(second);
        in_child(|| {
            let earlier = dumper_in(&fixture.folder, first);
            [Kind::Prompt, Kind::Cache, Kind::Cache].into_iter().for_each(|kind| earlier.dump(kind, "old", 1).unwrap());
            if !closed {
                std::mem::forget(earlier);
            }
        });
        fs::write(fixture.folder.join("notes.txt"), "mine").unwrap();
        fixture.dumper.dump(Kind::Inputs, "new", 1).unwrap();
        let earlier = only_other_run(&fixture.folder);
        assert_eq!((earlier.dumps.len(), earlier.ended), (3, closed));
        assert!(earlier.dumps.iter().all(|dump| dump.data.is_ok()));
        assert_eq!((fixture.run().paths(), fixture.read("notes.txt")), (vec!["inference/0/new"], b"mine".into()));
    }
}

#[test]
fn runs_that_start_in_one_second_are_all_kept() {
    let fixture = Fixture::new("tree");
    for run in 0..4 {
        fixture.dumper.dump(Kind::Prompt, "run", run).unwrap();
        fixture.dumper.close().unwrap();
    }
    let kept: Vec<_> =
        other_runs(&fixture.folder).iter().map(|run| fs::read_to_string(run.join("prompt/run.txt")).unwrap()).collect();
    assert_eq!(kept, ["0", "1", "2"]);
}

#[test]
fn a_folder_in_use_sends_the_second_run_under_runs() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        fixture.dumper.dump(Kind::Inputs, "first", 1).unwrap();
        let second = dumper_in(&fixture.folder, format);
        second.dump(Kind::Inputs, "second", 1).unwrap();
        assert_eq!(fixture.run().paths(), ["inference/0/first"]);
        assert_eq!(only_other_run(&fixture.folder).paths(), ["inference/0/second"]);
        let folder = other_runs(&fixture.folder)[0].display().to_string();
        assert_eq!(take_log(), [format!("INFO dumping to {folder}")]);
        assert_eq!(second.folder(&mut [0; 1024]), Some(&*folder));
    }
}

#[test]
fn files_that_are_not_ours_stay_where_they_are() {
    for theirs in ["prompt/text.txt", "inference/0/x.bin", "meta/index.jsonl", "recording.llmdump"] {
        let fixture = Fixture::new("tree");
        let path = fixture.folder.join(theirs);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "theirs").unwrap();
        fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
        assert_eq!((fixture.read(theirs), only_other_run(&fixture.folder).dumps.len()), (b"theirs".into(), 1));
    }
}

#[test]
fn an_earlier_run_with_someone_elses_file_in_it_is_not_moved() {
    let fixture = Fixture::new("tree");
    fixture.dumper.dump(Kind::Inputs, "old", 1).unwrap();
    fixture.dumper.close().unwrap();
    fs::write(fixture.folder.join("inference/0/analysis.py"), "theirs").unwrap();
    fixture.dumper.dump(Kind::Inputs, "new", 1).unwrap();
    assert_eq!(fixture.read("inference/0/analysis.py"), b"theirs");
    assert_eq!(only_other_run(&fixture.folder).paths(), ["inference/0/new"]);
}

#[test]
fn what_macos_leaves_in_an_earlier_run_moves_with_it() {
    let fixture = Fixture::new("tree");
    fixture.dumper.dump(Kind::Inputs, "old", 1).unwrap();
    fixture.dumper.close().unwrap();
    for litter in ["inference/.DS_Store", "inference/0/._old.txt"] {
        fs::write(fixture.folder.join(litter), "").unwrap();
    }
    fixture.dumper.dump(Kind::Inputs, "new", 1).unwrap();
    assert_eq!(fixture.run().paths(), ["inference/0/new"]);
}

#[test]
fn a_change_of_folder_or_format_starts_a_new_run() {
    let fixture = Fixture::new("tree");
    let elsewhere = fixture.outer.path().join("elsewhere");
    fixture.dumper.dump(Kind::Inputs, "a", 1).unwrap();
    fixture.dumper.pin(Key::Format, "recording").unwrap();
    fixture.dumper.dump(Kind::Inputs, "b", 1).unwrap();
    fixture.dumper.pin(Key::Dir, elsewhere.to_str().unwrap()).unwrap();
    fixture.dumper.dump(Kind::Inputs, "c", 1).unwrap();
    let runs = [only_other_run(&fixture.folder), fixture.run(), Run::open(&elsewhere)];
    let seen = runs.each_ref().map(|run| (run.paths(), run.ended));
    assert_eq!(seen, [(vec!["inference/0/a"], true), (vec!["inference/0/b"], true), (vec!["inference/0/c"], false)]);
}

#[test]
fn deleting_a_live_run_starts_a_new_one_at_the_next_step() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
        fs::remove_dir_all(&fixture.folder).unwrap();
        fixture.dumper.set_step(1);
        fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
        assert_eq!(fixture.run().paths(), ["inference/1/x"]);
    }
}

#[test]
fn a_sequence_starts_at_a_prompt_after_a_step_or_by_a_call() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        let dump = |kinds: &[Kind]| kinds.iter().for_each(|&kind| fixture.dumper.dump(kind, "x", 1).unwrap());
        dump(&[Kind::Prompt, Kind::Prompt, Kind::Inputs, Kind::Prompt, Kind::Prompt, Kind::Inputs]);
        fixture.dumper.next_sequence();
        dump(&[Kind::Prompt, Kind::Inputs]);
        assert_eq!(fixture.run().dumps.iter().map(|dump| dump.sequence).collect::<Vec<_>>(), [0, 0, 0, 1, 1, 1, 2, 2]);
    }
}

#[test]
fn a_prompt_that_passed_while_off_still_starts_a_sequence() {
    let fixture = Fixture::new("recording");
    llmdump::dump!(dumper: fixture.dumper, Kind::Prompt, "text", "first");
    llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, "x", 1);
    fixture.dumper.pin(Key::Level, "0").unwrap();
    llmdump::dump!(dumper: fixture.dumper, Kind::Prompt, "text", "second");
    fixture.dumper.pin(Key::Level, "1").unwrap();
    llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, "x", 2);
    assert_eq!(fixture.run().dumps.iter().map(|dump| dump.sequence).collect::<Vec<_>>(), [0, 0, 1]);
}

#[test]
fn someone_elses_file_in_a_killed_run_is_not_moved() {
    let fixture = Fixture::new("tree");
    in_child(|| fixture.dumper.dump(Kind::Inputs, "old", 1).unwrap());
    fs::write(fixture.folder.join("inference/0/analysis.py"), "theirs").unwrap();
    fixture.dumper.dump(Kind::Inputs, "new", 1).unwrap();
    assert!(fixture.folder.join("inference/0/analysis.py").exists());
}
