//! The cases for `diff` and `diagnose`, with faults so plain that any method finds them.

use llmdump::{Kind, Origin, Site, Tensor, TokenAxis};

use super::Session;
use crate::support::dumper;

const TOKENS: [i32; 4] = [5, 6, 7, 8];
const WIDTH: usize = 16;

/// `change` gets each tensor of layer 1.
fn write(session: &Session, name: &str, tokens: [i32; 4], layers: &[u64], change: impl Fn(&mut [f32])) {
    let dumper = dumper(&session.desk.path(name), "recording");
    dumper.set_fact("model.fingerprint", name).unwrap();
    dumper.dump(Kind::Inputs, "input_tokens", &tokens).unwrap();
    let dump = |kind, name, stage: u64, shape: &[usize], axis| {
        let mut values: Vec<_> = (1..=4 * WIDTH as u64).map(|at| ((at * at * stage) as f32).sin()).collect();
        if stage == 3 {
            change(&mut values);
        }
        let site = Site::from(kind).under(Origin::new(1, "layer").at("forward", "model.cc", 42));
        dumper.dump(site, name, Tensor::new(&values, shape).unwrap().with_tokens(TokenAxis::new(axis, 0))).unwrap();
    };
    dump(Kind::Inputs, "embeddings", 1, &[4, WIDTH], 0);
    for (chunk, layer) in (0..).zip(layers) {
        dumper.set_chunk(chunk);
        dump(Kind::Cache, "k", layer + 2, &[2, 4, WIDTH / 2], 1);
        dump(Kind::Cache, "v", layer + 2, &[2, 4, WIDTH / 2], 1);
        dump(Kind::ChunkOutput, "output", layer + 2, &[4, WIDTH], 0);
    }
    dumper.close().unwrap();
}

pub fn cases(session: &mut Session) {
    write(session, "reference", TOKENS, &[0, 1], |_| ());
    write(session, "noisy", TOKENS, &[0, 1], |values| values[0] += 1e-4);
    write(session, "zeroed", TOKENS, &[0, 1], |values| values[2 * WIDTH..].fill(0.0));
    write(session, "grouped", TOKENS, &[1], |_| ());
    write(session, "other", [5, 6, 7, 9], &[0, 1], |_| ());
    session.desk.write("map.toml", "layers_per_chunk = 2");
    for (line, code) in [
        ("noisy reference", 0),
        ("noisy reference --exact", 1),
        ("zeroed reference", 1),
        ("grouped reference --map map.toml", 0),
        ("other reference", 3),
    ] {
        session.run(&format!("diff {line}"), code);
    }
    session.desk.write("document.json", include_str!("../../diff/diagnosis.json"));
    session.run("diagnose run model", 1);
}
