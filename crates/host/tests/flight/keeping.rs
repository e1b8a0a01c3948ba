//! What a run with `dumpkeep=last` holds.

use llmdump::settings::Key;
use llmdump::store::recording::{OpenError, Reader};
use llmdump::{Kind, Position, Site, Tensor, TokenAxis, Value};
use llmdump_host::inspect::verify;
use llmdump_host::run::{Ending, GIVEN_UP, Run};

use crate::model::*;

#[test]
fn the_prompt_every_token_and_the_newest_steps_stay_within_the_budget() {
    for (format, fewest) in [("tree", 12), ("recording", 85)] {
        let model = Model::new(format, "1M");
        for end in (37..300).step_by(37) {
            model.generate(0, end - 37..end);
            assert!(on_disk(&model.folder) <= 1 << 20 && model.dumper.status().bytes <= 1 << 20);
        }
        for ending in [Ending::Unclosed, Ending::Clean] {
            let run = model.open();
            let kept = model.audit(&run, 0);
            kept.assert_has(296, fewest);
            assert_eq!((run.catalog().ending, drops(&run)), (ending, vec![GIVEN_UP]));
            assert_eq!(run.catalog().drops[GIVEN_UP], 2 * kept.outputs[0]);
            assert!(verify(&run, None).unwrap().whole);
            model.dumper.close().unwrap();
        }
        assert_eq!(model.dumper.status().drops.total(), 0);
    }
}

#[test]
fn a_run_that_fits_is_kept_whole() {
    for format in FORMATS {
        let model = Model::new(format, "0").sized(10, 8);
        model.generate(0, 0..20);
        let run = model.open();
        model.audit(&run, 0).assert_has(20, 20);
        assert_eq!(drops(&run), [""; 0]);
    }
}

#[test]
fn each_step_that_is_kept_has_its_whole_caches() {
    for (format, fewest) in [("tree", 4), ("recording", 35)] {
        let model = Model::new(format, "1M").sized(1500, 256);
        model.generate(0, 0..100);
        let run = model.open();
        let kept = model.audit(&run, 0);
        kept.assert_has(100, fewest);
        assert!(kept.caches == kept.outputs && kept.outputs[0] > 0);
        assert!(verify(&run, None).unwrap().whole && on_disk(&model.folder) <= 1 << 20);
    }
}

#[test]
fn caches_that_outgrow_the_budget_are_left_out_and_counted() {
    for format in FORMATS {
        let model = Model::new(format, "512K").sized(300, 16 << 10);
        model.generate(0, 0..30);
        let run = model.open();
        let kept = model.audit(&run, 0);
        kept.assert_has(30, 8);
        assert_eq!((kept.caches, drops(&run)), (vec![], vec!["budget_spent", GIVEN_UP]));
        let model = model.with(Key::Budget, "4M");
        model.generate(0, 30..32);
        assert_eq!(model.audit(&model.open(), 0).caches, [30, 31]);
    }
}

#[test]
fn a_step_that_is_larger_than_the_budget_costs_no_later_one_its_caches() {
    for format in FORMATS {
        let model = Model::new(format, "512K").sized(80_000, 16);
        model.generate(0, 0..1);
        let model = model.sized(1000, 16);
        model.generate(0, 1..20);
        let kept = model.audit(&model.open(), 0);
        assert!(kept.inputs.len() == 20 && kept.caches.ends_with(&[18, 19]) && on_disk(&model.folder) <= 512 << 10);
    }
}

#[test]
fn a_dump_that_could_never_fit_has_nothing_given_up_for_it() {
    for format in FORMATS {
        let model = Model::new(format, "1M");
        model.generate(0, 0..10);
        model.dumper.dump(Kind::Inputs, "huge", Value::bytes(&vec![0; 1 << 20])).unwrap_err();
        model.generate(0, 10..12);
        model.audit(&model.open(), 0).assert_has(12, 12);
    }
}

#[test]
fn sequences_that_share_their_passes_keep_whole_steps() {
    for format in FORMATS {
        let model = Model::new(format, "1M").sized(3000, 16);
        model.generate(0, 0..40);
        model.prompt(1);
        (0..40).for_each(|step| model.pass(&[(0, 40 + step), (1, step)]));
        let run = model.open();
        model.audit(&run, 0).assert_has(80, 4);
        model.audit(&run, 1).assert_has(40, 4);
    }
}

#[test]
fn every_prompt_is_kept_and_none_replaces_the_steps_of_another() {
    for format in FORMATS {
        let model = Model::new(format, "512K");
        (0..16).for_each(|sequence| model.generate(sequence, 0..4));
        let run = model.open();
        (0..16).for_each(|sequence| model.audit(&run, sequence).assert_has(4, if sequence < 14 { 0 } else { 4 }));
        assert_eq!(drops(&run), [GIVEN_UP]);
    }
}

#[test]
fn queued_work_leaves_no_remnant_of_a_step_that_was_given_up() {
    let model = Model::new("recording", "256K");
    for step in 0..60 {
        model.generate(0, step..step + 1);
        let late = Site::from(Kind::ChunkOutput).at(Position { step: step.saturating_sub(1), ..Position::default() });
        model.dumper.dump(late, "late", 1).unwrap();
    }
    let run = model.open();
    let first = |name| run.dumps().iter().find(|dump| run.name(dump) == name).unwrap().step;
    assert!(first("output") > 0 && first("late") == first("output"));
}

#[test]
fn where_the_tokens_alone_outgrow_the_budget_the_oldest_go_too() {
    let model = Model::new("recording", "128K").sized(1, 0);
    model.generate(0, 0..1000);
    model.audit(&model.open(), 0).assert_has(1000, 20);
    for step in 1000..1250 {
        model.generate(0, step..step + 1);
        model.dumper.dump(Kind::Inputs, "position_ids", &[1u8; 400]).unwrap();
    }
    let run = model.open();
    let kept = model.audit(&run, 0);
    assert!(kept.has_prompt && kept.inputs[0] > 0 && kept.inputs == Vec::from_iter(kept.inputs[0]..1250));
    assert!(kept.outputs.len() > 3 && on_disk(&model.folder) <= 128 << 10 && run.fact("kept.tokens").is_some());
    assert!(verify(&run, None).unwrap().whole);
}

#[test]
fn tokens_take_few_bytes_also_where_each_step_is_a_part() {
    let model = Model::new("recording", "512K").sized(9000, 0);
    model.generate(0, 0..200);
    model.audit(&model.open(), 0).assert_has(200, 4);
    assert!(model.folder.join("kept.llmdump/tokens-0/recording.llmdump").metadata().unwrap().len() < 200 * 40);
}

#[test]
fn tokens_of_any_form_outlive_their_step_with_the_position_that_only_a_tensor_had() {
    let model = Model::new("recording", "128K");
    let dumper = &model.dumper;
    dumper.dump(Kind::Inputs, "input_tokens", &[0i64, 0, 7, 8]).unwrap();
    let padded = Tensor::new(&[0f32; 8], &[4, 2]).unwrap().with_tokens(TokenAxis::new(0, 10).padded(2, 0));
    dumper.dump(Kind::ChunkOutput, "output", padded).unwrap();
    dumper.dump(Kind::Response, "sampled_token", -1i64).unwrap();
    dumper.set_step(1);
    dumper.dump(Kind::Inputs, "input_tokens", Value::bytes(&[1, 2, 3])).unwrap();
    dumper.dump(Kind::Response, "sampled_token", "9").unwrap();
    model.generate(0, 2..40);
    let run = model.open();
    let early: Vec<_> = run.dumps().iter().filter(|dump| dump.step < 2).map(|dump| run.load(dump).unwrap()).collect();
    let numbers = |ids: &[i64]| ids.iter().flat_map(|id| id.to_le_bytes()).collect::<Vec<_>>();
    let bytes: Vec<_> = early.iter().map(|loaded| loaded.bytes()).collect();
    assert_eq!(bytes, [numbers(&[0, 0, 7, 8]), numbers(&[-1]), vec![1, 2, 3], numbers(&[9])]);
    assert_eq!(early[0].details().info().tokens(), Some(TokenAxis::new(0, 10).padded(2, 0)));
}

#[test]
fn a_lower_budget_is_met_at_once() {
    for format in FORMATS {
        let model = Model::new(format, "64M");
        model.generate(0, 0..50);
        let model = model.with(Key::Budget, "300K");
        model.generate(0, 50..53);
        model.audit(&model.open(), 0).assert_has(53, 2);
        assert!(on_disk(&model.folder) <= 300 << 10);
    }
}

#[test]
fn only_such_a_run_has_version_2_and_the_next_run_moves_it_aside_whole() {
    for (format, next) in [("tree", "recording"), ("recording", "tree"), ("tree", "tree")] {
        let model = Model::new(format, "512K");
        model.generate(0, 0..70);
        let first_bytes = |format| {
            let name = if format == "tree" { "meta/index.jsonl" } else { "recording.llmdump" };
            std::fs::read(model.folder.join(name)).unwrap()
        };
        match format {
            "tree" => assert!(first_bytes(format).starts_with(br#"{"llmdump":"tree","version":2,"#)),
            _ => assert_eq!(Reader::new(&first_bytes(format), None).unwrap_err(), OpenError::NewerVersion(2)),
        }
        for (key, value) in [(Key::Format, next), (Key::Keep, "first"), (Key::Until, "nan,loop")] {
            model.dumper.pin(key, value).unwrap();
        }
        model.generate(1, 0..2);
        match next {
            "tree" => assert!(first_bytes(next).starts_with(br#"{"llmdump":"tree","version":1,"#)),
            _ => assert!(Reader::new(&first_bytes(next), None).is_ok()),
        }
        let moved = model.folder.join("runs").read_dir().unwrap().next().unwrap().unwrap().path();
        model.audit(&Run::open(&moved, None).unwrap(), 0).assert_has(70, 8);
        assert_eq!(model.open().sequences(), [1]);
    }
}

#[test]
fn someone_elses_file_among_old_steps_is_not_deleted() {
    let model = Model::new("tree", "512K");
    model.generate(0, 0..1);
    std::fs::write(model.folder.join("kept.llmdump/steps-0/inference/0/notes.md"), "mine").unwrap();
    model.generate(0, 1..30);
    model.audit(&model.open(), 0).assert_has(30, 8);
    assert_eq!(std::fs::read(model.folder.join("kept.llmdump/old-0/inference/0/notes.md")).unwrap(), b"mine");
}

#[test]
fn a_stray_write_is_still_named_once_its_step_is_gone() {
    let (model, mut cache) = (Model::new("recording", "256K").sized(300, 0), vec![0u8; 64]);
    for step in 0..200 {
        model.generate(0, step..step + 1);
        cache[0] = u8::from(step >= 63);
        let tensor = Tensor::new(&cache, &[8, 8]).unwrap().with_tokens(TokenAxis::new(0, 0)).unwrap();
        model.dumper.dump(Kind::Cache, "v", tensor.with_written(7..8)).unwrap();
    }
    let run = model.open();
    let step: u64 = run.fact("cache.stray_write").unwrap().split('/').nth(1).unwrap().parse().unwrap();
    assert!(step < run.dumps().iter().find(|dump| dump.kind == Kind::Cache).unwrap().step);
}
