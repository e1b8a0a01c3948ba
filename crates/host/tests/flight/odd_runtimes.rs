//! Runtimes and settings that do not make one pass after another through ever higher steps.

use llmdump::settings::Key;
use llmdump::{Kind, Position, Site};
use llmdump_host::inspect::verify;
use llmdump_host::run::GIVEN_UP;

use crate::model::*;

#[test]
fn a_step_that_keeps_its_number_is_given_up_like_any_other() {
    for format in FORMATS {
        let model = Model::new(format, "256K");
        for pass in 0..200 {
            model.pass(&[(0, 0)]);
            model.dumper.dump(Kind::Response, "pass", pass).unwrap();
        }
        let run = model.open();
        let last = run.load(run.dumps().last().unwrap()).unwrap();
        assert_eq!((last.bytes(), drops(&run)), (&199i32.to_le_bytes()[..], vec![GIVEN_UP]));
    }
}

#[test]
fn steps_that_start_again_hide_none_that_was_given_up() {
    for format in FORMATS {
        let model = Model::new(format, "512K");
        model.generate(0, 0..100);
        (0..3).for_each(|step| model.pass(&[(0, step)]));
        let run = model.open();
        let oldest_whole = model.audit(&run, 0).begun[0];
        assert!(oldest_whole > 3 && run.token_only_steps(run.dumps()) == Vec::from_iter(3..oldest_whole));
    }
}

#[test]
fn steps_of_inputs_alone_are_given_up_after_any_prompt() {
    let model = Model::new("tree", "256K").with(Key::Names, "input_tokens");
    (0..2).for_each(|sequence| model.generate(sequence, 0..150));
    let run = model.open();
    assert_eq!((model.audit(&run, 1).inputs, drops(&run)), (Vec::from_iter(0..150), vec![]));
}

#[test]
fn tokens_that_are_tensors_are_kept_among_summaries() {
    let model = Model::new("recording", "128K").with(Key::Data, "summary");
    model.generate(0, 0..600);
    let run = model.open();
    let inputs = run.dumps().iter().filter(|dump| run.name(dump) == "input_tokens" && run.load(dump).is_ok());
    assert_eq!((inputs.count(), drops(&run)), (600, vec![GIVEN_UP]));
}

#[test]
fn a_budget_that_is_lowered_below_the_prompts_still_keeps_the_newest_steps() {
    let model = Model::new("recording", "16M");
    for sequence in 0..30 {
        let site = Site::from(Kind::Prompt).at(Position { sequence, ..Position::default() });
        model.dumper.dump(site, "text", "word ".repeat(8000).as_str()).unwrap();
        model.pass(&[(sequence, 0)]);
    }
    model.generate(30, 0..2);
    let model = model.with(Key::Budget, "1M");
    model.generate(30, 2..100);
    assert!(model.audit(&model.open(), 30).outputs.ends_with(&[97, 98, 99]) && on_disk(&model.folder) <= 1 << 20);
}

#[test]
fn no_tokens_are_given_up_for_facts() {
    for steps in 50..110 {
        let model = Model::new("recording", "512K");
        model.generate(0, 0..steps);
        (0..100).for_each(|number| model.dumper.set_fact("note", &format!("{number:900}")).unwrap());
        model.dumper.close().unwrap();
        let run = model.open();
        model.audit(&run, 0).assert_has(steps, 8);
        assert!(verify(&run, None).unwrap().whole);
    }
}
