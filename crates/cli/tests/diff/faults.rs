//! Faults are named, and noise is not.

use llmdump::settings::Key;
use serde_json::json;

use crate::model::*;
use crate::support::{Desk, dumper};
use crate::{codes, diff, first, mentions};

#[test]
fn quantization_noise_is_a_match_with_a_floor_that_a_baseline_lowers() {
    for noise in [EIGHT_BITS, FOUR_BITS] {
        let desk = desk_with(&healthy(noise));
        healthy(Noise { seed: 2, ..noise }).save(&desk, "good");
        let floor = |arguments| diff(&desk, arguments, "match")["noise_floor"]["typical"].as_f64().unwrap();
        let (alone, with_baseline) = (floor("run reference"), floor("run reference --baseline good"));
        assert!(alone > f64::from(noise.weights) && with_baseline < alone, "{alone} {with_baseline}");
        desk.run("diff run reference").prints(&["Match", "would have been seen"]);
    }
}

#[test]
fn each_kind_of_fault_is_placed_and_explained() {
    type Fault = fn(&[f32], &mut [f32]);
    fn on_output(input: &[f32], update: &mut [f32], change: impl Fn(&mut [f32])) {
        let mut output: Vec<f32> = input.iter().zip(&*update).map(|(input, update)| input + update).collect();
        change(&mut output);
        (update.iter_mut().zip(output).zip(input)).for_each(|((update, output), input)| *update = output - input);
    }
    let faults: [(&str, Fault); 11] = [
        ("nan", |_, update| update[3] = f32::NAN),
        ("overflow", |_, update| update[3] = f32::INFINITY),
        ("scale", |input, update| scale(1.3)(input, update)),
        ("offset", |_, update| update.iter_mut().for_each(|value| *value += 0.2)),
        ("skipped", |_, update| update.fill(0.0)),
        ("channels", |_, update| update.chunks_mut(WIDTH).for_each(|row| row[96..].fill(0.0))),
        ("zeros", |input, update| on_output(input, update, |output| output.fill(0.0))),
        ("saturation", |input, update| {
            on_output(input, update, |all| all.iter_mut().for_each(|x| *x = x.clamp(-2.0, 2.0)))
        }),
        ("permutation", |input, update| {
            on_output(input, update, |all| all.chunks_mut(WIDTH).for_each(<[f32]>::reverse))
        }),
        ("shift", |input, update| on_output(input, update, |output| output.rotate_right(WIDTH))),
        ("transpose", |input, update| {
            on_output(input, update, |output| {
                let before = output.to_vec();
                (0..8 * WIDTH).for_each(|index| output[index] = before[index % 8 * WIDTH + index / 8]);
            })
        }),
    ];
    let desk = with_reference();
    for (index, (cause, fault)) in faults.into_iter().enumerate() {
        let layer = 1 + index % (LAYERS - 1);
        trace(if cause == "permutation" { EXACT } else { EIGHT_BITS }, layer, fault).save(&desk, cause);
        let report = diff(&desk, &format!("{cause} reference"), "diverged");
        assert_eq!(first(&report), (0, Some(layer as u64), "output"), "{cause}");
        assert_eq!(report["first"]["cause"]["code"], cause, "{}", report["first"]);
    }
}

#[test]
fn an_error_is_called_a_bias_only_if_the_tokens_share_all_but_its_noise() {
    let cause = |own_part: f32| {
        let run = trace(EIGHT_BITS, 3, |_, update| {
            let (bias, mut random) = (Random(4).values(WIDTH), Random(5));
            let errors = bias.iter().cycle().map(|bias| bias + own_part * random.next());
            update.iter_mut().zip(errors).for_each(|(value, error)| *value += error);
        });
        diff(&desk_with(&run), "run reference", "diverged")["first"]["cause"]["code"].clone()
    };
    assert_eq!([cause(0.0), cause(0.2)], [json!("offset"), json!(null)]);
}

#[test]
fn a_fault_in_one_token_counts_and_has_its_step_and_source() {
    let desk = desk_with(&trace(EIGHT_BITS, 3, |_, update| update[8 * WIDTH..9 * WIDTH].reverse()));
    let report = diff(&desk, "run reference", "diverged");
    assert_eq!(first(&report), (1, Some(3), "output"));
    assert_eq!((&report["first"]["positions"], &report["first"]["token_ids"]), (&json!([8]), &json!([108])));
    let shown = desk.json(&format!("show run {}", report["first"]["path"].as_str().unwrap()));
    assert_eq!((&shown["context"], &shown["chunk"]), (&report["first"]["context"], &json!(3)));
    let text = desk.run("diff run reference").stdout;
    assert!(
        text.starts_with("Diverged: the run first goes wrong in layer 3.\n") && text.contains("model.cc:42"),
        "{text}"
    );
}

#[test]
fn a_token_at_the_edge_of_a_massive_activation_is_no_fault() {
    let with_gate = |noise, channel: usize, opened: f32| {
        trace(noise, 2, move |_, update| {
            update[0] += 300.0;
            update[5 * WIDTH + channel] += opened;
        })
    };
    let desk = Desk::new();
    with_gate(EXACT, 0, 0.0).save(&desk, "reference");
    with_gate(EIGHT_BITS, 0, 2.0).save(&desk, "edge");
    with_gate(EIGHT_BITS, 1, 2.0).save(&desk, "elsewhere");
    diff(&desk, "edge reference", "match");
    assert_eq!(diff(&desk, "elsewhere reference", "diverged")["first"]["positions"], json!([5]));
}

#[test]
fn a_small_fault_in_both_decode_steps_counts() {
    let desk = desk_with(&trace(EXACT, 3, |_, update| scale(1.02)(&[], &mut update[8 * WIDTH..])));
    assert_eq!(first(&diff(&desk, "run reference", "diverged")), (1, Some(3), "output"));
}

#[test]
fn the_earlier_step_wins_between_two_faults() {
    let mut run = trace(EIGHT_BITS, 4, |_, update| update[0] = f32::NAN);
    run.stages[2][9 * WIDTH..].fill(0.0);
    assert_eq!(first(&diff(&desk_with(&run), "run reference", "diverged")), (0, Some(4), "output"));
}

#[test]
fn a_baseline_with_the_same_weights_shows_a_fault_below_the_noise() {
    let desk = desk_with(&trace(FOUR_BITS, 3, |_, update| {
        let mut random = Random(5);
        update.iter_mut().for_each(|value| *value += 0.03 * random.next());
    }));
    healthy(Noise { seed: 2, ..FOUR_BITS }).save(&desk, "good");
    diff(&desk, "run reference", "match");
    assert_eq!(first(&diff(&desk, "run reference --baseline good", "diverged")), (0, Some(3), "output"));
}

#[test]
fn a_baseline_with_other_weights_gives_a_noise_level() {
    let desk = desk_with(&healthy(EIGHT_BITS));
    healthy(Noise { weights: -0.01, seed: 2, ..EIGHT_BITS }).save(&desk, "good");
    diff(&desk, "run reference --baseline good", "match");
    healthy(FOUR_BITS).save(&desk, "coarse");
    assert_eq!(first(&diff(&desk, "coarse reference --baseline good", "diverged")).1, Some(0));
}

#[test]
fn an_error_that_only_creeps_up_is_not_a_match() {
    let desk = desk_with(&healthy(Noise { weights: 0.35, ..FOUR_BITS }));
    mentions(&diff(&desk, "run reference", "inconclusive")["reasons"], "no layer stands out");
}

#[test]
fn a_corrupt_layer_is_named_though_every_token_comes_out_as_zero() {
    for layer in 0..4 {
        let mut run = trace(EXACT, layer, |_, update| update.copy_from_slice(&Random(3).values(TOKENS * WIDTH)));
        run.tokens[8..].fill(0);
        run.stages.truncate(5);
        let report = diff(&desk_with(&run), "run reference", "diverged");
        assert_eq!(first(&report), (0, Some(layer as u64), "output"));
        assert_eq!(report["fork"]["position"], 8);
    }
}

#[test]
fn a_named_fault_explains_the_size_of_the_error() {
    let report = diff(&desk_with(&trace(EXACT, 2, scale(9.0))), "run reference", "diverged");
    assert_eq!(report["warnings"], json!([]));
}

#[test]
fn integers_dumped_as_floats_are_noise_unless_one_layer_alone_rounds() {
    let rounded = |mut trace: Trace, steps: [f32; LAYERS]| {
        for (stage, step) in trace.stages[1..].iter_mut().zip(steps).filter(|(_, step)| *step > 0.0) {
            stage.iter_mut().for_each(|value| *value = (*value / step).round() * step);
        }
        desk_with(&trace)
    };
    // A massive activation makes the scale coarse from its layer on.
    let steps = [0.001, 0.001, 0.11, 0.11, 0.12, 0.12];
    let report = diff(&rounded(healthy(EIGHT_BITS), steps), "run reference", "match");
    assert_eq!(codes(&report["notes"]), ["integers_as_floats"]);
    assert_eq!(first(&diff(&rounded(trace(EIGHT_BITS, 4, scale(1.5)), steps), "run reference", "diverged")).1, Some(4));
    let alone = rounded(healthy(EIGHT_BITS), [0.0, 0.0, 0.11, 0.0, 0.0, 0.0]);
    assert_eq!(first(&diff(&alone, "run reference", "diverged")).1, Some(2));
}

#[test]
fn a_repeated_token_proves_only_a_clear_fault() {
    let desk = Desk::new();
    for (name, noise, gain) in [("reference", EXACT, 1.0), ("slight", EIGHT_BITS, 1.05), ("clear", EIGHT_BITS, 1.5)] {
        let mut run = trace(noise, 3, scale(gain));
        run.save(&desk, &format!("varied_{name}"));
        run.tokens.fill(7);
        run.save(&desk, name);
    }
    diff(&desk, "varied_slight varied_reference", "diverged");
    let report = diff(&desk, "slight reference", "inconclusive");
    assert_eq!(codes(&report["reasons"]), ["repeated_token"]);
    mentions(&report["reasons"], "chunk 3");
    diff(&desk, "clear reference", "diverged");
}

fn save_summaries(desk: &Desk, name: &str, trace: &Trace) {
    let dumper = dumper(&desk.path(name), "recording");
    dumper.pin(Key::Data, "summary").unwrap();
    trace.dump(&dumper, &STEPS, |_, _, _| ());
}

#[test]
fn summaries_compare_by_hash_and_statistics() {
    let desk = with_reference();
    save_summaries(&desk, "same", &healthy(EXACT));
    diff(&desk, "same reference", "match");
    save_summaries(&desk, "scaled", &trace(EXACT, 4, scale(1.2)));
    assert_eq!(first(&diff(&desk, "scaled same", "diverged")), (0, Some(4), "output"));
    save_summaries(&desk, "nan", &trace(FOUR_BITS, 2, |_, update| update[9 * WIDTH] = f32::NAN));
    assert_eq!(first(&diff(&desk, "nan reference", "diverged")), (2, Some(2), "output"));
    save_summaries(&desk, "noisy", &healthy(FOUR_BITS));
    mentions(&diff(&desk, "noisy reference", "inconclusive")["reasons"], "dump the full data");
}
