//! `dumpdata`.

use llmdump::settings::Key;
use llmdump::{Kind, Tensor, Value};
use serde_json::json;

use crate::support::*;

#[test]
fn a_summary_covers_every_element_and_tokens_are_still_stored() {
    let fixture = Fixture::new("tree").with(Key::Data, "summary");
    let mut values = vec![0.0f32; 2560];
    values[1280] = 100.0;
    fixture.dumper.dump(Kind::Inputs, "input_tokens", &[1, 2]).unwrap();
    fixture.dumper.dump(Kind::Cache, "raw", Value::bytes(b"abc")).unwrap();
    fixture.dumper.dump(Kind::Inputs, "x", Tensor::new(&values, &[2560])).unwrap();
    assert_eq!(files(&fixture.folder), ["inference/0/input_tokens.txt", "meta/drops.json", "meta/index.jsonl"]);
    let [.., raw, tensor] = &index(&fixture.folder)[..] else { panic!() };
    let summary = &tensor["summary"];
    assert_eq!(
        [&summary["max"], &summary["mean"], &summary["zeros"]],
        [&json!(100.0), &json!(100.0 / 2560.0), &json!(2559)]
    );
    assert_eq!([&raw["summary"]["hash"], &raw["summary"]["max"]], [&json!("78af5f94892f3950"), &json!(null)]);
}

#[test]
fn a_long_list_of_floats_is_summarised_as_a_tensor_is() {
    for (format, data) in [("tree", "summary"), ("recording", "summary"), ("tree", "nan"), ("tree", "full")] {
        let fixture = Fixture::new(format).with(Key::Data, data);
        llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, "long", &[0.5f32; 65]);
        llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, "tensor", Tensor::new(&[0.5f32; 65], &[65]));
        llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, "short", &[0.5f32; 64]);
        llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, "input_tokens", &[7; 1000]);
        llmdump::dump!(dumper: fixture.dumper, Kind::Inputs, "faulty", &[f64::NAN; 65]);
        let dumps = fixture.run().dumps;
        let has_data = Vec::from_iter(dumps.iter().map(|dump| dump.data != Ok(None)));
        assert_eq!(has_data, [data == "full", data == "full", true, true, data != "summary"]);
        assert_eq!(dumps[0].hash, dumps[1].hash);
    }
}

#[test]
fn full_data_runs_from_the_first_nan_or_infinity_to_the_end_of_the_next_step() {
    for (format, fault) in [("tree", f32::NAN), ("recording", f32::INFINITY)] {
        let fixture = Fixture::new(format).with(Key::Data, "nan");
        for step in [0, 1, 2, 2, 4, 5, 6] {
            fixture.dumper.set_step(step);
            for chunk in 0..2 {
                // Every step has a mask, and from step 1 on the second chunk is faulty.
                let values = [f32::NEG_INFINITY, if step >= 1 && chunk == 1 { fault } else { 1.0 }];
                fixture.dumper.set_chunk(chunk);
                fixture.dumper.dump(Kind::ChunkOutput, "x", Tensor::new(&values, &[2])).unwrap();
            }
        }
        let full: String =
            fixture.run().dumps.iter().map(|dump| if dump.data == Ok(None) { '.' } else { 'F' }).collect();
        assert_eq!(full, "...FFFFF......");
    }
}
