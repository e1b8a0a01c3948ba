//! What printing, templates, debug contexts and model folders add to dumps.

use llmdump::context::{Context, Info};
use llmdump::settings::Key;
use llmdump::{Cause, Kind, Site, Tensor};

use crate::support::*;

#[test]
fn echo_prints_each_dump_in_lines_that_logcat_does_not_cut() {
    let fixture = Fixture::new("tree").with(Key::Echo, "2");
    fixture.dumper.dump(Kind::Inputs, "x", Tensor::new(&[1, 2, 3, 4, 5, 6], &[6])).unwrap();
    let line = take_log().pop().unwrap();
    assert!(line.contains("inference/0/x.npy") && line.contains("1, 2, ..., 5, 6"), "{line}");

    let text = "größe".repeat(1000);
    fixture.dumper.pin(Key::Echo, "100000").unwrap();
    fixture.dumper.dump(Kind::Prompt, "text", &text).unwrap();
    let lines: Vec<String> = take_log().iter().map(|line| line["INFO ".len()..].into()).collect();
    assert!(lines.iter().all(|line| line.len() <= 1000) && lines.concat().contains(&text));
}

#[test]
fn the_dump_folder_is_a_template_that_warns_once_of_surprises() {
    let fixture = Fixture::new("tree");
    fixture.dumper.pin(Key::Dir, &format!("{}/%pid%%env{{LLMDUMP_NOT_SET}}%", fixture.folder.display())).unwrap();
    (0..2).for_each(|step| fixture.dumper.dump(Kind::Inputs, &format!("x{step}"), 1).unwrap());
    assert_eq!(Run::open(&fixture.folder.join(std::process::id().to_string())).dumps.len(), 2);
    let warnings = take_warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("LLMDUMP_NOT_SET")), "{warnings:?}");
}

#[test]
fn a_dump_keeps_its_context_though_the_process_dies_inside_it() {
    let fixture = Fixture::new("tree");
    let line = line!() + 2;
    in_child(|| {
        let info = Info::new(Context::new("attention"), "runtime");
        fixture.dumper.dump(Site::from(Kind::Inputs).under(&info), "x", 1).unwrap();
        std::mem::forget(info);
    });
    let context = &index(&fixture.folder)[1]["context"];
    assert!(context["path"] == "attention" && context["file"] == file!() && context["line"] == line, "{context}");
    assert!(context["id"].as_u64() > Some(0));
}

#[test]
fn every_run_records_the_facts_and_the_model() {
    for format in FORMATS {
        let fixture = Fixture::new(format);
        let model = fixture.outer.path().join("tiny.gguf");
        std::fs::write(&model, "GGUF1234").unwrap();
        fixture.dumper.set_model(model.to_str().unwrap()).unwrap();
        for (key, value) in [("runtime", "old"), ("threads", "2"), ("runtime", "new")] {
            fixture.dumper.set_fact(key, value).unwrap();
        }
        assert_eq!(fixture.dumper.set_fact("long", &"x".repeat(1024)).unwrap_err().cause(), Cause::TooLong);
        for _ in 0..2 {
            fixture.dumper.dump(Kind::Inputs, "x", 1).unwrap();
            let facts = fixture.run().facts;
            let values =
                |key| facts.iter().filter(|fact| fact.0 == key).map(|fact| fact.1.as_str()).collect::<Vec<_>>();
            assert_eq!(["runtime", "threads", "model.file.tiny.gguf"].map(values), [["new"], ["2"], ["8"]]);
            assert_eq!(values("model.fingerprint").len(), 1);
            fixture.dumper.close().unwrap();
        }
    }
}
