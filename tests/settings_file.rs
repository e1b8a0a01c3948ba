//! The file that `LLMDUMP_PROPS` names, as people type it. The environment and the logger are the process's, so this is one test.

use std::fs;
use std::sync::Mutex;

use llmdump::{Dumper, Level};

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Collector;

impl log::Log for Collector {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        WARNINGS.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
fn typed_lines_are_read_and_mistakes_are_logged_once() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("props");
    log::set_logger(&Collector).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    // SAFETY: this is the process's only test, so no other thread reads the environment.
    unsafe {
        std::env::set_var("LLMDUMP_PROPS", &file);
        std::env::remove_var("LLMDUMP_LEVEL");
    }
    fs::write(&file, "").unwrap();
    let dumper = Dumper::new();
    let after_two_steps = || {
        (0..2).for_each(|step| dumper.set_step(step));
        (dumper.status().level, std::mem::take(&mut *WARNINGS.lock().unwrap()))
    };
    let with = |text: &str| {
        fs::write(&file, text).unwrap();
        after_two_steps()
    };

    for line in [
        "debug.llm.dumplevel 2",
        "debug.llm.dumplevel: 2",
        "debug.llm.dumplevel\u{a0}=\u{a0}2",
        "export LLMDUMP_LEVEL='2'",
        "  setprop  debug.llm.dumplevel\t2 # caches",
    ] {
        assert_eq!(with("# debug.llm.dumplevel 1\ndebug.llm.other=1\n"), (Level::Off, vec![]));
        assert_eq!(with(line), (Level::Caches, vec![]), "{line}");
    }

    let (level, warnings) = with("debug.llm.dumplevle=2\nLLMDUMP_LEVEL=1");
    assert!(level == Level::Outputs && matches!(&warnings[..], [only] if only.contains("dumplevle")), "{warnings:?}");

    // A file that is there but cannot be read changes nothing.
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    let (level, warnings) = after_two_steps();
    assert!(level == Level::Outputs && matches!(&warnings[..], [only] if only.contains("cannot read")), "{warnings:?}");
}
