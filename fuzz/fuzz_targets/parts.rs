//! Runs with `dumpkeep=last`. The first byte chooses between parts to read, and steps for the writer.

#![no_main]

use std::fs;
use std::path::Path;

use libfuzzer_sys::fuzz_target;
use llmdump::__private::{KEPT, LAST_PART_FACT};
use llmdump::settings::Key;
use llmdump::store::recording::parts::PACKED_NAME;
use llmdump::{Dumper, Kind, Position, Site, Tensor, TokenAxis, Value};
use llmdump_fuzz::folder::Folder;
use llmdump_fuzz::script::{Script, noise};
use llmdump_fuzz::{join, reading, seed, split};

// The bits of the first byte.
const AS_STEPS: u8 = 1;
const AS_TREE: u8 = 2;
const LEFT_OPEN: u8 = 4;
const BEFORE_ANOTHER_RUN: u8 = 8;

/// A section of the input starts with the part that it is for: its series, and below that its number.
const TOKENS: u8 = 0x80;
const MAX_STEPS: usize = 24;

fuzz_target!(init: seed(seeds), |input: &[u8]| {
    let [mode, rest @ ..] = input else { return };
    let (folder, format) = (Folder::default(), if mode & AS_TREE == 0 { "recording" } else { "tree" });
    let dumper = recorder(&folder, format);
    let tokens = if mode & AS_STEPS == 0 {
        assemble(&dumper, &folder, format, rest);
        None
    } else {
        Some(generate(&dumper, rest))
    };
    if mode & LEFT_OPEN == 0 {
        dumper.close().unwrap();
    }
    let run = reading::open(folder.path()).unwrap();
    reading::check(&run);
    match tokens {
        Some(tokens) => check_tokens(&run, &tokens),
        None if mode & (BEFORE_ANOTHER_RUN | LEFT_OPEN) == BEFORE_ANOTHER_RUN => {
            folder.check_next_run_keeps_everything(format)
        }
        None => {}
    }
});

fn recorder(folder: &Folder, format: &str) -> Dumper {
    let dumper = folder.dumper(format);
    dumper.pin(Key::Keep, "last").unwrap();
    dumper.pin(Key::Budget, "128K").unwrap();
    dumper.dump(Kind::Prompt, "text", "Hello").unwrap();
    dumper
}

/// Puts beside a real root the parts that the input spells: any pack, and any calls for the steps. A part that is begun
/// in a later second than the root has another id, so it is refused.
fn assemble(root: &Dumper, folder: &Folder, format: &str, input: &[u8]) {
    for section in split::<5>(input) {
        let [part, first, content @ ..] = section else { continue };
        let (series, number) = (if part & TOKENS == 0 { "steps" } else { "tokens" }, part % 4);
        let (made, path) = (Folder::default(), folder.path().join(format!("{KEPT}/{series}-{number}")));
        if part & TOKENS == 0 {
            Script::play(content, &made, format).close();
            if first % 8 == 7 {
                root.set_fact(LAST_PART_FACT, &(first / 8).to_string()).unwrap();
            }
        } else {
            let (dumper, step) = (made.dumper("recording"), i64::from(first.cast_signed()).cast_unsigned());
            let site = Site::from(Kind::Inputs).at(Position { step, ..Position::default() });
            dumper.dump(site, PACKED_NAME, Value::bytes(content)).unwrap();
            dumper.dump(Kind::Inputs, "earlier_tokens", &[1i64, 2]).unwrap();
            dumper.close().unwrap();
        }
        // Of two sections for one part, the first counts.
        _ = fs::rename(made.path(), path);
    }
}

/// A dump of tokens, and whether it was acknowledged.
type Tokens = ((Position, Vec<u8>), bool);

/// Makes a step of each three bytes: where it is, its tokens, and how large its output is.
fn generate(dumper: &Dumper, input: &[u8]) -> Vec<Tokens> {
    let mut position = Position::default();
    let step = |&[flags, id, size]: &[u8; 3]| {
        match flags % 16 {
            0 => (position.sequence, position.step) = (position.sequence + 1, 0),
            1 => position.step = position.step.wrapping_add(1 << (id % 64)),
            _ => position.step = position.step.wrapping_add(1),
        }
        let ids = vec![i32::from(id.cast_signed()) << (flags % 24); 1 + usize::from(flags >> 6)];
        let axis = TokenAxis::new(0, position.step % 1000);
        let tokens = Tensor::new(&ids, &[ids.len()]).unwrap();
        let tokens = if flags & 32 == 0 { tokens } else { tokens.with_tokens(axis).unwrap() };
        let is_stored = dumper.dump(Site::from(Kind::Inputs).at(position), "input_tokens", tokens).is_ok();
        let width = usize::from(size).pow(2) / 4 + 1;
        let output = vec![0u8; ids.len() * width];
        let output = Tensor::new(&output, &[ids.len(), width]).unwrap().with_tokens(axis);
        _ = dumper.dump(Site::from(Kind::ChunkOutput).at(position), "output", output);
        ((position, tokens.dense_bytes().unwrap().to_vec()), is_stored)
    };
    input.as_chunks().0.iter().take(MAX_STEPS).map(step).collect()
}

/// The run has every token that was acknowledged, in order, and none that was not given.
fn check_tokens(run: &llmdump_host::run::Run, given: &[Tokens]) {
    assert_eq!(run.problems().unwrap().listed.first().map(|problem| &problem.what), None);
    let dumps = run.dumps().iter().filter(|dump| run.name(dump) == "input_tokens");
    let mut read = dumps.map(|dump| (dump.position(), run.load(dump).unwrap().bytes().to_vec())).peekable();
    let may_lack = run.catalog().facts.contains_key("kept.tokens");
    for (tokens, is_stored) in given {
        assert!(read.next_if_eq(tokens).is_some() || !is_stored || may_lack, "{tokens:?} are lost");
    }
    assert_eq!(read.next(), None);
}

fn seeds() -> Vec<Vec<u8>> {
    let of_steps = |number: u8| {
        let (steps, folder) = (noise(number.into(), 3 * MAX_STEPS), Folder::default());
        let dumper = recorder(&folder, "recording");
        generate(&dumper, &steps);
        dumper.close().unwrap();
        let pack = [&[TOKENS, 0], &first_pack(&folder.path().join(KEPT).join("tokens-0"))[..]].concat();
        let parts = join(&[&pack, &[2, 0], &[3, number, 9, 1, 2, 3]]);
        [[&[number | AS_STEPS], &steps[..]].concat(), [&[number & !AS_STEPS], &parts[..]].concat()]
    };
    (0..32).flat_map(of_steps).collect()
}

fn first_pack(part: &Path) -> Vec<u8> {
    let run = reading::open(part).unwrap();
    let packs = run.dumps().iter().filter(|dump| run.name(dump) == PACKED_NAME);
    packs.map(|dump| run.load(dump).unwrap().bytes().to_vec()).find(|pack| !pack.is_empty()).unwrap_or_default()
}
