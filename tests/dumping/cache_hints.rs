//! A runtime may say which positions of a cache it wrote. A true hint changes nothing, and a false one is found out.

use std::ops::Range;

use llmdump::{Cause, Dumper, Kind, Tensor, TokenAxis};
use proptest::prelude::*;

use crate::support::*;

const CHECKED_WITHIN: u64 = 64;

/// `[outer, positions, row]`.
#[derive(Clone)]
struct Cache {
    planes: Vec<Vec<u8>>,
    row: usize,
}

impl Cache {
    fn new(outer: usize, positions: usize, row: usize) -> Self {
        Self { planes: vec![vec![0; positions * row]; outer], row }
    }

    fn positions(&self) -> usize {
        self.planes[0].len() / self.row
    }

    fn write(&mut self, position: usize, seed: u64) {
        for (index, plane) in self.planes.iter_mut().enumerate() {
            plane[position * self.row..][..self.row].copy_from_slice(&noise(seed * 8 + index as u64, self.row));
        }
    }

    fn dump(&self, dumper: &Dumper, step: u64, written: Option<Range<usize>>) -> Vec<u8> {
        let bytes = self.planes.concat();
        let tensor = Tensor::new(&bytes, &[self.planes.len(), self.positions(), self.row]).unwrap();
        let tensor = tensor.with_tokens(TokenAxis::new(1, 0));
        dumper.set_step(step);
        dumper.dump(Kind::Cache, "k", written.into_iter().fold(tensor, |tensor, at| tensor?.with_written(at))).unwrap();
        bytes
    }
}

fn fact<'a>(run: &'a Run, key: &str) -> Option<&'a str> {
    run.facts.iter().find(|fact| fact.0 == key).map(|fact| fact.1.as_str())
}

proptest! {
    #![proptest_config(seeded(40))]

    /// The history is long enough to pass two dumps that point straight at the bytes.
    #[test]
    fn any_history_with_true_hints_comes_back_exactly(
        (outer, row) in (1..4usize, prop_oneof![Just(1usize), Just(2), Just(6)]),
        steps in prop::collection::vec(
            (prop::option::weighted(0.1, 1..90usize), 0..90usize, prop::collection::vec(0..5u64, 0..4), prop::bool::weighted(0.9)),
            1..150,
        ),
    ) {
        let (dumper, bytes) = on_sink(10_000, Ok);
        let (mut cache, mut expected) = (Cache::new(outer, 40, row), Vec::new());
        for (step, (resize, first, seeds, says_so)) in (0..).zip(steps) {
            resize.inspect(|positions| cache.planes.iter_mut().for_each(|plane| plane.resize(positions * row, 7)));
            let first = first % (cache.positions() + 1);
            let written = first..cache.positions().min(first + seeds.len());
            written.clone().zip(seeds).for_each(|(position, seed)| cache.write(position, seed));
            expected.push(cache.dump(&dumper, step, says_so.then_some(written)));
        }
        let run = Run::of_recording(&bytes.lock().unwrap(), None);
        prop_assert!(run.dumps.iter().map(Dump::bytes).eq(expected.iter().map(Vec::as_slice)));
        prop_assert_eq!(fact(&run, "cache.stray_write"), None);
    }

    #[test]
    fn a_stray_write_is_stored_within_the_steps_that_the_run_states(
        positions in prop_oneof![2..70usize, 2000..4200usize],
        stray: prop::sample::Index,
        stray_step in 1..70u64,
    ) {
        let (dumper, bytes) = on_sink(300_000, Ok);
        let (mut cache, mut last) = (Cache::new(2, positions, 2), Vec::new());
        let stray = 1 + stray.index(positions - 1);
        for step in 0..stray_step + CHECKED_WITHIN {
            cache.write(0, step);
            cache.planes[1][stray * 2] ^= u8::from(step == stray_step);
            last = cache.dump(&dumper, step, Some(0..1));
        }
        let run = Run::of_recording(&bytes.lock().unwrap(), None);
        prop_assert_eq!(run.dumps.last().unwrap().bytes(), last);
        prop_assert_eq!(fact(&run, "cache.checked_within_steps"), Some(&*CHECKED_WITHIN.to_string()));
        let found = run.dumps.iter().position(|dump| dump.bytes()[(positions + stray) * 2] == 1).unwrap();
        let path = format!("inference/{found}/chunk_0/cache_outputs/k.npy");
        prop_assert_eq!(fact(&run, "cache.stray_write"), Some(&*path));
    }
}

#[test]
fn a_hint_is_taken_only_for_the_step_after_the_last_dump() {
    for (next_step, is_new_sequence, is_taken) in
        [(6, false, true), (5, false, false), (7, false, false), (6, true, false)]
    {
        let (fixture, mut cache) = (Fixture::new("recording"), Cache::new(1, 8, 4));
        let before = cache.dump(&fixture.dumper, 5, Some(0..1));
        cache.write(3, 1);
        if is_new_sequence {
            fixture.dumper.next_sequence();
        }
        let after = cache.dump(&fixture.dumper, next_step, Some(0..1));
        assert_eq!(fixture.run().dumps[1].bytes(), if is_taken { before } else { after }, "step {next_step}");
    }
}

#[test]
fn a_run_that_took_no_hint_does_not_say_that_it_did() {
    for (format, written) in [("recording", None), ("tree", Some(0..1))] {
        let (fixture, mut cache) = (Fixture::new(format), Cache::new(1, 8, 4));
        cache.dump(&fixture.dumper, 5, written.clone());
        cache.write(3, 1);
        let after = cache.dump(&fixture.dumper, 6, written);
        let run = fixture.run();
        assert!(run.dumps[1].bytes().ends_with(&after));
        assert_eq!(fact(&run, "cache.checked_within_steps"), None);
    }
}

#[test]
fn a_hint_must_lie_on_the_token_axis() {
    let plain = Tensor::new(&[0u8; 6], &[2, 3]).unwrap();
    let marked = plain.with_tokens(TokenAxis::new(0, 0)).unwrap();
    for (tensor, start, end) in [(plain, 0, 1), (marked, 2, 3), (marked, 2, 1)] {
        assert_eq!(tensor.with_written(start..end).unwrap_err().cause(), Cause::BadTensor);
    }
}
