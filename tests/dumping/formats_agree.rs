//! A recording holds all that a tree does: replayed into a tree, it gives the same files.

use llmdump::__private::Tree;
use llmdump::settings::Key;
use llmdump::store::recording::Reader;
use llmdump::store::{Record, RunInfo};
use llmdump::{DType, Dumper, Form, Kind, Origin, Quantization, Site, Tensor, TokenAxis, Value};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

const DTYPES: [&str; 12] = ["f64", "f32", "f16", "bf16", "f8e5m2", "i64", "i16", "u8", "bool", "i4", "u2", "ggml_q8_0"];

#[derive(Clone, Debug)]
struct Call {
    site: (Kind, u64, u64),
    name: &'static str,
    form: Form,
    dtype: DType,
    rows: usize,
    seed: u64,
    extras: [bool; 4],
}

fn call() -> impl Strategy<Value = Call> {
    let site = (select(Kind::ALL), 0..3u64, 0..2u64);
    let name = select(&["x", "a/b", "größe \"", "", "../bad"][..]);
    (site, name, select(Form::ALL), select(&DTYPES[..]), select(&[0, 1, 3, 3, 300][..]), 0..3u64, any::<[bool; 4]>())
        .prop_map(|(site, name, form, dtype, rows, seed, extras)| Call {
            site,
            name,
            form,
            dtype: dtype.parse().unwrap(),
            rows,
            seed,
            extras,
        })
}

fn make(dumper: &Dumper, call: &Call) -> bool {
    let Call {
        site: (kind, step, chunk),
        name,
        form,
        dtype,
        rows,
        seed,
        extras: [reversed, quantized, tokens, origin],
    } = *call;
    let (bytes, scales) = (noise(seed, rows * 32 * 8), vec![0.1; rows]);
    let dtype = if matches!(form, Form::Text | Form::Bytes) { DType::U8 } else { dtype };
    let tensor = match form {
        Form::Number => Tensor::strided(dtype, &bytes, &[], &[]),
        _ => Tensor::strided(dtype, &bytes, &[rows, 32], &[if reversed { -32 } else { 32 }, 1]),
    };
    let value = tensor
        .and_then(|tensor| {
            if quantized { tensor.with_quantization(Quantization::per_axis(0, &scales, &[])) } else { Ok(tensor) }
        })
        .and_then(|tensor| if tokens { tensor.with_tokens(TokenAxis::new(0, seed)) } else { Ok(tensor) })
        .and_then(|tensor| Value::with_form(form, tensor));
    let context = Origin::new(4, "model/layer").at("forward", "a.rs", 9);
    dumper.set_position(step, chunk);
    dumper.dump(if origin { Site::from(kind).under(context) } else { kind.into() }, name, value).is_ok()
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn a_recording_and_a_tree_of_the_same_calls_agree(
        calls in prop::collection::vec(call(), 1..30),
        data in select(&["full", "full", "summary", "nan"][..]),
    ) {
        let [tree, recording] = FORMATS.map(|format| Fixture::new(format).with(Key::Data, data));
        for fixture in [&tree, &recording] {
            fixture.dumper.set_fact("runtime", "test").unwrap();
        }
        for call in &calls {
            prop_assert_eq!(make(&tree.dumper, call), make(&recording.dumper, call));
        }
        [&tree, &recording].map(|fixture| fixture.dumper.close()).into_iter().for_each(Result::unwrap);

        let (file, replayed) = (recording.read("recording.llmdump"), recording.outer.path().join("replayed"));
        let reader = Reader::new(&file, None).unwrap();
        let mut replay = Tree::create(replayed.to_str().unwrap(), &RunInfo::default()).unwrap();
        for (offset, record) in reader.records().map(Result::unwrap) {
            let Record::Dump(entry) = record else {
                replay.write(&record, None).unwrap();
                continue;
            };
            let bytes = reader.data(offset).unwrap();
            replay.write(&record, bytes.as_deref().map(|bytes| Tensor::from_info(entry.info, bytes).unwrap()).as_ref()).unwrap();
        }
        prop_assert_eq!(&index(&replayed)[1..], &index(&tree.folder)[1..]);
        prop_assert_eq!(files(&replayed), files(&tree.folder));
        for name in files(&replayed).iter().filter(|name| !name.starts_with("meta/")) {
            prop_assert!(std::fs::read(replayed.join(name)).unwrap() == tree.read(name), "{}", name);
        }
        let lost = |run: Run| run.drops().into_iter().filter(|drop| drop.0 != llmdump::Cause::Replaced).collect::<Vec<_>>();
        prop_assert_eq!(lost(recording.run()), lost(tree.run()));
    }
}
