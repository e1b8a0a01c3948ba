//! What only a host in C does: cancelling threads, unloading, and dumping as it exits.

use std::path::Path;
use std::sync::LazyLock;

use llmdump::store::Record;
use llmdump::store::recording::{FILE_NAME, Reader};

use crate::outcome::{Outcome, program, source};
use crate::toolchain::{Link, Program, succeed};

static HOST: LazyLock<Program> = LazyLock::new(|| program("host.c", "c99", Link::Static));

const FORMATS: [&str; 2] = ["tree", "recording"];

/// The names of a run's dumps, which must have ended cleanly.
#[track_caller]
fn names_in(folder: &Path) -> Vec<String> {
    let Ok(file) = std::fs::read(folder.join(FILE_NAME)) else {
        let index = std::fs::read_to_string(folder.join("meta/index.jsonl")).unwrap();
        assert!(index.ends_with("{\"end\":true}\n"), "{index}");
        return index
            .lines()
            .filter_map(|line| Some(line.strip_prefix("{\"dump\":\"")?.split_once('"')?.0.into()))
            .collect();
    };
    let reader = Reader::new(&file, None).unwrap();
    let records = Vec::from_iter(reader.records().map(|record| record.unwrap().1));
    assert_eq!(records.last(), Some(&Record::End));
    records
        .iter()
        .filter_map(|record| if let Record::Dump(entry) = record { Some(entry.name.into()) } else { None })
        .collect()
}

#[track_caller]
fn assert_keeps_steps(scenario: &str, settings: &str, steps: usize) {
    for format in FORMATS {
        let outcome = Outcome::of(&HOST, scenario, &format!("LEVEL=1 FORMAT={format} {settings}"));
        let run = outcome.folder.path().join("llm_dump");
        assert_eq!(names_in(&run), ["small", "large"].repeat(steps));
        assert!(!run.join("runs").exists() && !outcome.stderr.contains("warning"), "{}", outcome.stderr);
    }
}

#[test]
fn a_cancelled_thread_finishes_its_calls_and_later_dumps_work() {
    assert_keeps_steps("cancels_threads", "ECHO=1", 21);
}

#[test]
fn a_daemon_keeps_its_run() {
    assert_keeps_steps("becomes_a_daemon", "", 2);
}

#[test]
fn hooks_and_destructors_may_dump_as_the_process_exits() {
    assert_keeps_steps("dumps_as_it_exits", "", 3);
}

#[test]
fn a_stream_of_contexts_reports_its_closed_descriptor_and_leaves_the_number_alone() {
    Outcome::of(&HOST, "contexts_after_closing", "");
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn unloading_gives_everything_back_after_the_last_destructor() {
    let loader = Program::compile(&source("loader.c"), "c99", Link::Disabled, &["-ldl"]);
    for link in [Link::Static, Link::Shared] {
        let plug_in = Program::compile(&source("plug_in.cpp"), "c++11", link, &["-shared", "-fPIC"]);
        for (level, format) in [("0", "tree"), ("2", "tree"), ("2", "recording")] {
            let folder = tempfile::tempdir().unwrap();
            let mut command = loader.command(folder.path(), [&plug_in.path]);
            command.envs([("LLMDUMP_LEVEL", level), ("LLMDUMP_FORMAT", format), ("LLMDUMP_KV", "1x64")]);
            let printed = String::from_utf8(succeed(&mut command).stdout).unwrap();
            let held = Vec::from_iter(printed.lines().map(|line| line.split_once(';').unwrap()));
            assert!(held.iter().all(|after| after.0 == held[0].0), "{printed}");
            // The first load grows libc's heap, and each grows valgrind.
            assert!(held[2] == held[4] || std::env::var_os("LLMDUMP_TEST_RUNNER").is_some(), "{printed}");
            if level != "0" {
                let last = folder.path().join("llm_dump");
                let mut runs = Vec::from_iter(last.join("runs").read_dir().unwrap().map(|run| run.unwrap().path()));
                runs.push(last);
                let names = Vec::from_iter(runs.iter().map(|run| names_in(run)));
                assert_eq!(names, [["k", "static_destructor", "last_destructor"]; 5]);
            }
        }
    }
}
