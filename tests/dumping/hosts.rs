//! A host that closes descriptors which are not its own, or changes its folder.

use std::fs::{self, File};
use std::io::Seek;
use std::ops::Range;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;

use llmdump::{Cause, Dumper, Kind, Value};

use crate::support::*;

/// Holds every descriptor of a [`Child`] that has closed those it inherited.
const NUMBERS: Range<RawFd> = 3..24;

fn close(numbers: Range<RawFd>) {
    // SAFETY: only a child calls it, which uses none of its parent's descriptors.
    numbers.for_each(|number| _ = unsafe { libc::close(number) });
}

/// In a child that has only the standard streams, and `folder` as its current one.
fn as_host(folder: &Path, work: impl FnOnce()) {
    in_child(|| {
        close(3..1024);
        std::env::set_current_dir(folder).unwrap();
        work();
    });
}

/// Closes `numbers`, and opens a file or folder of the host's own under each.
fn take_over(numbers: Range<RawFd>, open: &dyn Fn(RawFd) -> File) -> Vec<File> {
    close(numbers.clone());
    let own = Vec::from_iter(numbers.clone().map(open));
    assert!(own.iter().map(File::as_raw_fd).eq(numbers));
    own
}

fn own_file(number: RawFd) -> File {
    File::create(format!("own/{number}")).unwrap()
}

fn own_folder(_: RawFd) -> File {
    File::open("own").unwrap()
}

#[track_caller]
fn assert_untouched(own: Vec<File>) {
    own.iter().for_each(|mut file| assert_eq!(file.stream_position().unwrap(), 0));
    let is_empty_file = |entry: fs::DirEntry| entry.metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
    assert!(fs::read_dir("own").unwrap().map(Result::unwrap).all(is_empty_file));
}

/// Each call that uses a descriptor. The large dump does not fit a recording's tail.
const CALLS: [fn(&Dumper); 9] = [
    |dumper| dumper.dump(Kind::Prompt, "text", "hello").unwrap(),
    |dumper| dumper.dump(Kind::ChunkOutput, "small", 1).unwrap(),
    |dumper| dumper.dump(Kind::ChunkOutput, "large", Value::bytes(&noise(1, 300 << 10))).unwrap(),
    |dumper| dumper.set_fact("runtime", "test").unwrap(),
    |dumper| _ = dumper.dump(Kind::Inputs, "../bad", 1).unwrap_err(),
    |dumper| dumper.set_step(1),
    |dumper| dumper.dump(Kind::Inputs, "next", 2).unwrap(),
    |dumper| dumper.dump(Kind::Inputs, "last", Value::bytes(&noise(2, 100 << 10))).unwrap(),
    |dumper| dumper.close().unwrap(),
];

fn assert_run_survives(format: &str, before_call: usize, numbers: Range<RawFd>, open: &dyn Fn(RawFd) -> File) {
    let fixture = Fixture::new(format);
    fs::create_dir(fixture.outer.path().join("own")).unwrap();
    as_host(fixture.outer.path(), || {
        CALLS[..before_call].iter().for_each(|call| call(&fixture.dumper));
        let own = take_over(numbers, open);
        CALLS[before_call..].iter().for_each(|call| call(&fixture.dumper));
        assert_untouched(own);
    });
    let run = fixture.run();
    let names = Vec::from_iter(run.paths().iter().map(|path| path.rsplit('/').next().unwrap()));
    assert_eq!(names, ["text", "small", "large", "next", "last"], "{format}, before call {before_call}");
    assert_eq!([run.dumps[2].bytes(), run.dumps[4].bytes()], [noise(1, 300 << 10), noise(2, 100 << 10)]);
    assert!(run.facts.contains(&("runtime".into(), "test".into())));
    assert_eq!((run.drops(), run.ended, run.damage), (vec![(Cause::BadName, 1)], true, vec![]));
}

#[test]
fn after_closefrom_at_any_moment_the_run_goes_on_and_the_hosts_files_are_untouched() {
    for (format, before_call) in FORMATS.into_iter().flat_map(|format| (1..CALLS.len()).map(move |call| (format, call)))
    {
        assert_run_survives(format, before_call, NUMBERS, &own_file);
        assert_run_survives(format, before_call, NUMBERS, &own_folder);
    }
}

#[test]
fn so_it_does_when_only_one_descriptor_is_replaced() {
    for (format, number) in FORMATS.into_iter().flat_map(|format| (3..12).map(move |number| (format, number))) {
        let replace = |number| {
            let file = own_file(number);
            if file.as_raw_fd() == number {
                return file;
            }
            // SAFETY: the number has just been closed, and the new file owns it.
            unsafe { std::os::fd::FromRawFd::from_raw_fd(libc::dup2(file.as_raw_fd(), number)) }
        };
        assert_run_survives(format, 2, number..number + 1, &replace);
    }
}

#[test]
fn the_hosts_own_descriptors_of_the_runs_files_are_left_alone() {
    for (format, file) in [("tree", "dump/meta/index.jsonl"), ("recording", "dump/recording.llmdump")] {
        for path in ["dump", file] {
            assert_run_survives(format, 2, NUMBERS, &|_| File::open(path).unwrap());
        }
    }
}

#[test]
fn the_folder_is_locked_again() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        as_host(fixture.outer.path(), || {
            CALLS[..2].iter().for_each(|call| call(&fixture.dumper));
            close(NUMBERS);
            CALLS[5..7].iter().for_each(|call| call(&fixture.dumper));
            assert!(File::open("dump").unwrap().try_lock().is_err());
        });
    }
}

#[test]
fn a_run_whose_folder_was_taken_while_unlocked_never_writes_into_the_other() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        as_host(fixture.outer.path(), || {
            fixture.dumper.dump(Kind::Inputs, "before", 1).unwrap();
            close(NUMBERS);
            in_child(|| dumper_in(&fixture.folder, format).dump(Kind::Inputs, "other", 1).unwrap());
            fixture.dumper.set_step(1);
            fixture.dumper.dump(Kind::Inputs, "after", 1).unwrap();
            assert!(matches!(&take_warnings()[..], [only] if only.contains("another run has taken its folder")));
        });
        let earlier = fixture.folder.join("runs").read_dir().unwrap().map(|run| Run::open(&run.unwrap().path()));
        let mut runs = Vec::from_iter(earlier.chain([fixture.run()]).map(|run| run.paths().join(" ")));
        runs.sort();
        assert_eq!(runs, ["inference/0/before", "inference/0/other", "inference/1/after"]);
    }
}

#[test]
fn relative_paths_keep_their_meaning_after_chdir() {
    for (format, other_format) in [("tree", "recording"), ("recording", "tree")] {
        let outer = tempfile::tempdir().unwrap();
        let set = |lines: &str| fs::write(outer.path().join("props"), lines).unwrap();
        fs::create_dir(outer.path().join("elsewhere")).unwrap();
        fs::write(outer.path().join("model.gguf"), "GGUF1234").unwrap();
        as_host(outer.path(), || {
            set_env("LLMDUMP_PROPS", "props");
            set("dumplevel=0");
            let dumper = Dumper::new();
            dumper.set_model("model.gguf").unwrap();
            std::env::set_current_dir("elsewhere").unwrap();
            for (step, format, folder) in [(0, format, ""), (1, format, ""), (2, other_format, "second")] {
                set(&format!("dumplevel=1\ndumpformat={format}\ndumpdir={folder}"));
                dumper.set_step(step);
                dumper.dump(Kind::Inputs, "x", 1).unwrap();
            }
            assert_eq!(Run::open(dumper.folder(&mut [0; 1024]).unwrap().as_ref()).paths(), ["inference/2/x"]);
            assert_eq!(take_warnings(), [""; 0]);
        });
        let run = Run::open(&outer.path().join("llm_dump"));
        assert_eq!(run.paths(), ["inference/0/x", "inference/1/x"]);
        assert!(run.facts.iter().any(|(key, _)| key == "model.fingerprint"));
        assert_eq!(outer.path().join("elsewhere").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn only_a_program_that_closes_its_run_takes_the_default_folder_along() {
    for format in FORMATS {
        let outer = tempfile::tempdir().unwrap();
        fs::create_dir(outer.path().join("elsewhere")).unwrap();
        as_host(outer.path(), || {
            let dumper = dumper_in("".as_ref(), format);
            dumper.dump(Kind::Prompt, "deleted", 1).unwrap();
            fs::remove_dir_all("llm_dump").unwrap();
            std::env::set_current_dir("elsewhere").unwrap();
            dumper.dump(Kind::Prompt, "stays", 1).unwrap();
            dumper.close().unwrap();
            dumper.dump(Kind::Prompt, "moves", 1).unwrap();
        });
        assert_eq!(Run::open(&outer.path().join("llm_dump")).paths(), ["prompt/stays"]);
        assert_eq!(Run::open(&outer.path().join("elsewhere/llm_dump")).paths(), ["prompt/moves"]);
    }
}

#[test]
fn a_token_is_kept_once_when_its_dump_is_tried_again() {
    let fixture = Fixture::new("tree");
    fixture.dumper.pin(llmdump::settings::Key::Keep, "last").unwrap();
    let packed_bytes = |name: &str, closes: bool| {
        as_host(fixture.outer.path(), || {
            fixture.dumper.pin(llmdump::settings::Key::Dir, name).unwrap();
            fixture.dumper.dump(Kind::Prompt, "text", "first").unwrap();
            fixture.dumper.dump(Kind::ChunkOutput, "output", 1).unwrap();
            close(if closes { NUMBERS } else { 0..0 });
            fixture.dumper.dump(Kind::Response, "sampled_token", 7).unwrap();
            fixture.dumper.dump(Kind::Prompt, "text", "second").unwrap();
        });
        fs::metadata(fixture.outer.path().join(name).join("kept.llmdump/tokens-0/recording.llmdump")).unwrap().len()
    };
    // Process ids of different lengths move the size by less than a second token's head would.
    assert!(packed_bytes("closed", true).abs_diff(packed_bytes("open", false)) < 8);
}
