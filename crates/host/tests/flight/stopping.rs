//! `dumpuntil`, and the program's own call.

use llmdump::settings::Key;
use llmdump::{Kind, Level, Position, Site, Tensor, TokenAxis};
use llmdump_host::run::{Ending, Run};

use crate::model::*;

fn last_step(run: &Run) -> u64 {
    run.dumps().last().unwrap().step
}

#[test]
fn a_nan_stops_the_run_after_the_next_step() {
    for (format, keep) in [("tree", "last"), ("recording", "last"), ("recording", "first")] {
        let model = Model::new(format, "1M").with(Key::Keep, keep).with(Key::Until, " NaN , loop");
        model.generate(0, 0..60);
        let unused = Tensor::new(&[1.0, f32::NAN], &[2, 1]).unwrap().with_tokens(TokenAxis::new(0, 0).padded(0, 1));
        model.dumper.dump(Kind::Cache, "v", unused).unwrap();
        model.dumper.dump(Kind::ChunkOutput, "mask", &[0.0, f32::NEG_INFINITY]).unwrap();
        model.generate(0, 60..71);
        model.dumper.dump(Kind::ChunkOutput, "bad", Tensor::new(&[f32::NAN], &[1])).unwrap();
        model.generate(0, 71..80);
        let run = model.open();
        assert_eq!((last_step(&run), run.catalog().ending), (71, Ending::Clean));
        assert_eq!(run.fact("stopped"), Some("after a NaN in step 70 of sequence 0"));
        let status = model.dumper.status();
        assert_eq!((status.level, status.drops.total()), (Level::Off, 0));
    }
}

#[test]
fn the_next_prompt_is_not_dumped_in_place_of_the_one_that_went_wrong() {
    let model = Model::new("tree", "1M").with(Key::Keep, "first").with(Key::Until, "nan");
    model.generate(0, 0..3);
    model.dumper.dump(Kind::Response, "score", f32::INFINITY).unwrap();
    model.generate(1, 0..3);
    assert_eq!(model.open().sequences(), [0]);
}

/// The step in which a loop is found among these tokens of each sequence, which are dumped under `names`.
fn loop_in(sequences: &[Vec<i32>], names: &[(Kind, &str)]) -> Option<u64> {
    let model = Model::new("recording", "1M").with(Key::Until, "loop");
    model.dumper.dump(Kind::Inputs, "input_tokens", &[7; 200]).unwrap();
    for step in 0..sequences[0].len() {
        for &(kind, name) in names {
            for (sequence, tokens) in (0..).zip(sequences) {
                let site = Site::from(kind).at(Position { sequence, step: step as u64 + 1, chunk: 0 });
                model.dumper.dump(site, name, &[tokens[step]]).unwrap();
            }
        }
    }
    model.open().fact("stopped").map(|why| why.split(' ').nth(5).unwrap().parse().unwrap())
}

#[test]
fn a_loop_is_a_short_cycle_that_has_gone_round_four_times_and_over_32_tokens() {
    let [inputs, sampled] = [(Kind::Inputs, "input_tokens"), (Kind::Response, "sampled_token")];
    let prose = |count| (0..count).map(|position| token(0, position));
    let cycle = |period, count| prose(50).chain((0..count).map(|index| index % period)).collect::<Vec<_>>();
    for names in [&[inputs][..], &[sampled], &[inputs, sampled]] {
        for (period, found_after) in [(1, 32), (3, 32), (8, 32), (11, 44), (32, 128)] {
            assert_eq!(loop_in(&[cycle(period, 200)], names), Some(50 + found_after), "{period}");
        }
        assert_eq!(loop_in(&[cycle(33, 400)], names), None);
        let rules: Vec<_> = (0..10).flat_map(|_| [cycle(1, 31), cycle(12, 47)].concat()).collect();
        assert_eq!(loop_in(&[rules], names), None);
        assert_eq!(loop_in(&[prose(250).collect(), cycle(3, 200)], names), Some(82));
    }
}

#[test]
fn the_program_stops_a_run_between_steps_at_once_and_else_after_the_step() {
    for format in FORMATS {
        let model = Model::new(format, "512K");
        model.dumper.stop().unwrap();
        model.generate(0, 0..70);
        model.dumper.stop().unwrap();
        let run = model.open();
        assert_eq!((run.catalog().ending, run.fact("stopped")), (Ending::Clean, Some("by the program")));
        model.generate(1, 0..5);
        model.audit(&model.open(), 0).assert_has(70, 8);
        assert!(!model.dumper.enabled(Kind::Inputs) && !model.folder.join("runs").exists());

        model.dumper.close().unwrap();
        model.dumper.dump(Kind::Inputs, "first", 1).unwrap();
        model.dumper.stop().unwrap();
        model.dumper.dump(Kind::ChunkOutput, "rest", 1).unwrap();
        model.generate(0, 5..9);
        let run = model.open();
        assert_eq!((run.dumps().len(), run.catalog().ending), (2, Ending::Clean));

        let model = model.with(Key::Level, "0").with(Key::Level, "1");
        model.generate(2, 0..2);
        assert_eq!((model.open().sequences(), model.folder.join("runs").read_dir().unwrap().count()), (vec![2], 2));
    }
}

#[test]
fn the_step_with_the_nan_is_not_given_up_for_the_next() {
    for format in FORMATS {
        let model = Model::new(format, "1M").sized(70_000, 0).with(Key::Until, "nan");
        model.generate(0, 0..6);
        model.dumper.dump(Kind::ChunkOutput, "bad", Tensor::new(&[f32::NAN], &[1])).unwrap();
        model.generate(0, 6..9);
        let run = model.open();
        assert_eq!(run.dumps().iter().find(|dump| run.name(dump) == "bad").map(|dump| dump.step), Some(5));
        assert!(run.token_only_steps(run.dumps()) == [0, 1, 2, 3, 4] && on_disk(&model.folder) <= 1 << 20);
    }
}

#[test]
fn a_step_that_comes_again_is_not_dumped_in_place_of_the_one_that_went_wrong() {
    for steps in [1, 3] {
        let model = Model::new("tree", "1M").with(Key::Keep, "first").with(Key::Until, "nan");
        model.generate(0, 0..steps);
        model.dumper.dump(Kind::Response, "score", f32::NAN).unwrap();
        model.pass(&[(0, 0)]);
        assert_eq!((model.dumper.status().level, drops(&model.open())), (Level::Off, vec![]));
    }
}

#[test]
fn a_short_answer_that_is_given_again_is_no_loop() {
    let model = Model::new("recording", "1M").sized(1, 0).with(Key::Until, "loop");
    for step in (0..8).cycle().take(200) {
        model.dumper.set_step(step);
        model.dumper.dump(Kind::Response, "sampled_token", token(0, step)).unwrap();
    }
    assert_eq!(model.open().fact("stopped"), None);
}

#[test]
fn a_stop_between_the_logits_and_the_sampled_token_keeps_that_token() {
    let model = Model::new("recording", "1M");
    model.generate(0, 0..3);
    model.dumper.set_step(3);
    model.dumper.dump(Kind::Response, "logits", &[0.5f32; 4]).unwrap();
    model.dumper.stop().unwrap();
    model.dumper.dump(Kind::Response, "sampled_token", 1).unwrap();
    model.generate(0, 4..6);
    let run = model.open();
    assert_eq!(run.address(run.dumps().last().unwrap()), "inference/3/response/sampled_token");
}

#[test]
fn the_last_step_of_a_stopped_run_shows_a_stray_write() {
    let (model, mut cache) = (Model::new("recording", "1M").sized(1, 0).with(Key::Until, "nan"), vec![0u8; 64]);
    for step in 0..20 {
        model.generate(0, step..step + 1);
        cache[0] = u8::from(step >= 5);
        let tensor = Tensor::new(&cache, &[8, 8]).unwrap().with_tokens(TokenAxis::new(0, 0)).unwrap();
        model.dumper.dump(Kind::Cache, "v", tensor.with_written(7..8)).unwrap();
        model.dumper.dump(Kind::Response, "score", if step == 9 { f32::NAN } else { 0.0 }).unwrap();
    }
    let run = model.open();
    let last = run.dumps().iter().rfind(|dump| dump.kind == Kind::Cache).unwrap();
    assert_eq!((last.step, run.load(last).unwrap().bytes()[0]), (10, 1));
}
