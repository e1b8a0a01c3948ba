use std::fs;

use llmdump::__private::{Names, Ranges, read_properties};
use llmdump::settings::Key;
use llmdump::{Cause, Dumper, Kind, Level, Site};

use crate::support::*;

/// Runs `test` with a dumper that follows a properties file, and a way to rewrite that file.
fn with_properties(test: impl FnOnce(&Dumper, &dyn Fn(&str), &std::path::Path)) {
    let outer = tempfile::tempdir().unwrap();
    let (file, folder) = (outer.path().join("props"), outer.path().join("dump"));
    in_child(|| {
        set_env("LLMDUMP_PROPS", file.to_str().unwrap());
        let write = |lines: &str| fs::write(&file, format!("debug.llm.dumpdir={}\n{lines}", folder.display())).unwrap();
        write("");
        test(&Dumper::new(), &write, &folder);
    });
}

#[test]
fn a_change_acts_at_the_next_step_and_never_within_one() {
    with_properties(|dumper, write, folder| {
        for (step, level) in [0, 1, 2, 0, 1].into_iter().enumerate() {
            write(&format!("debug.llm.dumplevel={level}"));
            dumper.set_step(step as u64);
            write("debug.llm.dumplevel=0");
            dumper.set_chunk(0);
            dumper.dump(Kind::Inputs, "x", 1).unwrap();
            dumper.dump(Kind::Cache, "k", 1).unwrap();
        }
        let expected = ["inference/1/x", "inference/2/x", "inference/2/chunk_0/cache_outputs/k", "inference/4/x"];
        assert_eq!(Run::open(folder).paths(), expected);
        assert!(!folder.join("runs").exists(), "off and on continues the run");
    });
}

#[test]
fn a_prompt_site_reads_the_properties_again() {
    with_properties(|dumper, write, folder| {
        assert!(!dumper.enabled(Kind::Prompt));
        write("debug.llm.dumplevel=1");
        assert!(!dumper.enabled(Kind::Inputs));
        llmdump::dump!(dumper: dumper, Kind::Prompt, "text", "hi");
        assert_eq!(Run::open(folder).paths(), ["prompt/text"]);
    });
}

#[test]
fn the_program_wins_then_the_environment_which_is_read_once() {
    with_properties(|dumper, write, _| {
        set_env("LLMDUMP_LEVEL", " 1 ");
        set_env("LLMDUMP_STEPS", "");
        write("debug.llm.dumplevel=2\ndebug.llm.dumpsteps=5");
        dumper.set_step(0);
        set_env("LLMDUMP_LEVEL", "0");
        assert!(!dumper.enabled(Kind::Inputs), "an empty variable leaves the property in force");
        dumper.set_step(5);
        assert_eq!((dumper.status().level, dumper.enabled(Kind::Inputs)), (Level::Outputs, true));
        dumper.pin(Key::Level, "2").unwrap();
        dumper.pin(Key::Steps, "6").unwrap();
        dumper.set_step(6);
        assert!(dumper.enabled(Kind::Cache));
        dumper.unpin(Key::Steps);
        assert!(!dumper.enabled(Kind::Cache));
    });
}

#[test]
fn nonsense_is_logged_once_by_its_key_and_gives_the_default() {
    with_properties(|dumper, write, _| {
        write("debug.llm.dumplevel=1\ndebug.llm.dumpsteps=7");
        dumper.set_step(0);
        write("debug.llm.dumplevel=1\ndebug.llm.dumpsteps=9-5\x1b[2J");
        (0..5).for_each(|step| dumper.set_step(step));
        assert!(dumper.enabled(Kind::Inputs));
        let warnings = take_warnings();
        assert!(
            matches!(&warnings[..], [only] if only.contains("debug.llm.dumpsteps") && !only.contains('\x1b')),
            "{warnings:?}"
        );
    });
}

#[test]
fn every_setting_can_be_nonsense_at_once() {
    with_properties(|dumper, write, _| {
        write(&Key::ALL.iter().map(|key| format!("{}={}\n", key.property(), "?".repeat(2000))).collect::<String>());
        dumper.set_step(0);
        let warnings = take_warnings().join("\n");
        assert!(Key::ALL.iter().all(|key| warnings.matches(key.property()).count() == 1), "{warnings}");
    });
}

#[test]
fn the_last_line_for_a_key_wins_and_a_missing_file_means_off() {
    with_properties(|dumper, write, folder| {
        write("debug.llm.dumplevel=what\ndebug.llm.dumplevel=2");
        dumper.set_step(0);
        assert_eq!((dumper.status().level, take_warnings().len()), (Level::Caches, 0));
        fs::remove_file(folder.with_file_name("props")).unwrap();
        (1..4).for_each(|step| dumper.set_step(step));
        assert_eq!((dumper.status().level, take_warnings().len()), (Level::Off, 1));
    });
}

#[test]
fn a_properties_file_reads_the_same_however_it_was_saved() {
    let clean = "debug.llm.dumplevel=2\ndebug.llm.dumpdir=/tmp/größe#1\n";
    let utf16 =
        |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let variants = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('\n', "\r").trim_end().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        "# dumps\n\nro.other=1\n  DEBUG.LLM.DumpLevel = 2  # caches\n#dumpsteps=1\nLLMDUMP_DIR=\"/tmp/größe#1\"".into(),
    ];
    for bytes in variants {
        let mut found = Vec::new();
        read_properties(&mut bytes.iter().copied(), &mut |key, value| {
            found.push((key, String::from_utf8(value.into()).unwrap()))
        })
        .unwrap();
        assert_eq!(found, [(Key::Level, "2".into()), (Key::Dir, "/tmp/größe#1".into())], "{bytes:?}");
    }
    assert!(read_properties(&mut std::iter::repeat(b'x'), &mut |_, _| {}).unwrap_err().to_string().contains("1 MiB"));
}

#[test]
fn values_are_checked_by_key() {
    let good = [
        (Key::Format, " Recording "),
        (Key::Data, "NaN"),
        (Key::Kv, "32 X 256"),
        (Key::Budget, "512 mb"),
        (Key::Budget, "0"),
    ];
    good.iter().for_each(|(key, value)| assert_eq!(key.check(value), Ok(()), "{value}"));
    let bad = [
        (Key::Level, "on"),
        (Key::Kv, "0x4"),
        (Key::Budget, "1.5G"),
        (Key::Budget, "99999999T"),
        (Key::Steps, "-3"),
        (Key::Steps, ","),
    ];
    bad.iter().for_each(|(key, value)| assert_eq!(key.check(value).unwrap_err().cause(), Cause::BadSetting, "{value}"));
}

#[test]
fn filters_pick_numbers_and_names() {
    let ranges = Ranges::parse("0, 5 - 7,100-").unwrap();
    assert_eq!((0..102).filter(|&step| ranges.contains(step)).collect::<Vec<_>>(), [0, 5, 6, 7, 100, 101]);
    let picked = |list| ["output", "cache_k", "logits"].map(|name| Names::parse(list).unwrap().contains(name));
    assert_eq!(picked("*,-cache_*"), [true, false, true]);
    assert_eq!(picked("-cache_*"), [true, false, true]);
    assert_eq!(picked("out*, logits"), [true, false, true]);
    assert_eq!(picked("-*,logits"), [false, false, true]);
}

#[test]
fn filters_apply_only_to_kinds_that_have_a_step_or_a_chunk() {
    let fixture = Fixture::new("tree").with(Key::Steps, "1").with(Key::Chunks, "3").with(Key::Names, "-skip");
    let dumper = &fixture.dumper;
    dumper.dump(Kind::Prompt, "x", 1).unwrap();
    for step in 0..3 {
        dumper.set_step(step);
        dumper.dump(Kind::Inputs, "x", 1).unwrap();
        dumper.dump(Kind::Inputs, "skip", 1).unwrap();
        (2..5).for_each(|chunk| dumper.dump(Site::from(Kind::ChunkOutput).chunk(chunk), "x", 1).unwrap());
        assert_eq!([dumper.wants(Kind::Inputs, "x"), dumper.wants(Kind::Inputs, "skip")], [step == 1, false]);
    }
    assert_eq!(fixture.run().paths(), ["prompt/x", "inference/1/x", "inference/1/chunk_3/x"]);
    assert_eq!(fixture.run().drops(), []);
}

#[test]
fn only_processes_with_the_wanted_name_dump() {
    let fixture = Fixture::new("tree").with(Key::App, "com.example.*");
    assert!(!fixture.dumper.enabled(Kind::Inputs));
    assert!(fixture.with(Key::App, "dumping*").dumper.enabled(Kind::Inputs));
}
