//! Contexts and fingerprints do not use the heap.

mod allocations;

use llmdump::context::{Format, Streamer, Value};
use llmdump::{context, model};

#[test]
#[cfg(unix)]
fn streaming_to_a_file_and_identifying_a_model_allocate_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("contexts.bin");
    let names: Vec<String> = (0..2000).map(|index| format!("op{index}")).collect();
    let before = allocations::count();
    assert!(before > 0);
    for format in [Format::Cbor, Format::Json] {
        let streamer = Streamer::new();
        streamer.open_file(file.to_str().unwrap(), format).unwrap();
        for name in &names {
            streamer.info(context!(name), "test").set("x", Value::Map(&[("scale", 0.1.into())])).unwrap();
        }
        streamer.close().unwrap();
    }
    model::identify(folder.path().to_str().unwrap(), &mut [0; model::SCRATCH_BYTES], &mut |_, _| {}).unwrap();
    assert_eq!(allocations::count(), before);
}

#[test]
fn a_million_contexts_need_only_the_room_of_their_distinct_strings() {
    struct Discard;

    impl llmdump::Sink for Discard {
        fn write(&mut self, bytes: &[u8]) -> Result<usize, llmdump::Error> {
            Ok(bytes.len())
        }
    }

    let (mut sink, mut table) = (Discard, [0; 320]);
    let before = allocations::count();
    let streamer = Streamer::new();
    streamer.open_sink(&mut sink, Format::Cbor, Some(&mut table)).unwrap();
    for name in ["q", "k", "v"].iter().cycle().take(1_000_000) {
        drop(streamer.info(context!(name), "test"));
    }
    assert_eq!((streamer.close(), allocations::count()), (Ok(()), before));
}
