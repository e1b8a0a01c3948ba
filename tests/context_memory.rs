//! Contexts and fingerprints do not use the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use llmdump::context::{Format, Streamer, Value};
use llmdump::{context, model};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
#[cfg(unix)]
fn streaming_to_a_file_and_identifying_a_model_allocate_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("contexts.bin");
    let names: Vec<String> = (0..2000).map(|index| format!("op{index}")).collect();
    let before = ALLOCATIONS.get();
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
    assert_eq!(ALLOCATIONS.get(), before);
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
    let before = ALLOCATIONS.get();
    let streamer = Streamer::new();
    streamer.open(&mut sink, Format::Cbor, Some(&mut table)).unwrap();
    for name in ["q", "k", "v"].iter().cycle().take(1_000_000) {
        drop(streamer.info(context!(name), "test"));
    }
    assert_eq!((streamer.close(), ALLOCATIONS.get()), (Ok(()), before));
}
