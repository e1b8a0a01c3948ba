//! Writes a format version's stored runs into the current folder. See tests/stored/README.md.

use llmdump::settings::Key;
use llmdump::{DType, Dumper, Error, Form, Kind, Origin, Quantization, Site, Tensor, TokenAxis, Value};

const MODEL: &str = "tiny.gguf";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().nth(1).as_deref() == Some("2") {
        write_last_steps("tree", "tree")?.close()?;
        write_last_steps("recording", "recording")?.close()?;
        std::mem::forget(write_last_steps("unclosed", "recording")?);
        return Ok(());
    }
    std::fs::write(MODEL, "It only stands for a model.")?;
    write("tree", "tree", false)?.close()?;
    write("recording", "recording", true)?.close()?;
    // As if the process had died.
    std::mem::forget(write("unclosed", "recording", false)?);
    Ok(())
}

fn write(folder: &str, format: &str, with_long_cache: bool) -> Result<Dumper, Error> {
    let dumper = Dumper::new();
    // This budget gives the smallest tail, which then holds only the last of the records.
    let budget = if folder == "unclosed" { "32K" } else { "0" };
    for (key, value) in
        [(Key::Dir, folder), (Key::Format, format), (Key::Budget, budget), (Key::Kv, "2x2"), (Key::Level, "2")]
    {
        dumper.pin(key, value)?;
    }
    dumper.set_model(MODEL)?;
    dumper.set_fact("phase", "early")?;
    for part in [forms, dtypes, views, caches, summaries] {
        part(&dumper)?;
    }
    for step in (100..166).filter(|_| with_long_cache) {
        dumper.set_position(step, 9);
        dumper.dump(Kind::Cache, "long", Tensor::new(&[1, step as u8, 3], &[3])?.with_tokens(TokenAxis::new(0, 0)))?;
    }
    drops(&dumper)?;
    dumper.pin(Key::Budget, budget)?;
    second_prompt(&dumper)?;
    dumper.set_fact("phase", "late \"größe\"\n")?;
    Ok(dumper)
}

/// Two prompts of 100 steps each. The first one's tokens are placed only by its outputs.
fn write_last_steps(folder: &str, format: &str) -> Result<Dumper, Error> {
    let (dumper, budget) = (Dumper::new(), if format == "tree" { "256K" } else { "80K" });
    for (key, value) in
        [(Key::Dir, folder), (Key::Format, format), (Key::Budget, budget), (Key::Keep, "last"), (Key::Level, "2")]
    {
        dumper.pin(key, value)?;
    }
    dumper.set_fact("runtime", "stored")?;
    for (sequence, text) in [(0, "First"), (1, "Second")] {
        dumper.dump(Kind::Prompt, "text", text)?;
        let tokens: Vec<i32> = (0..103).map(|position| 1000 * position + sequence).collect();
        for step in 0..100 {
            let (start, end) = (if step == 0 { 0 } else { step + 2 }, step + 3);
            let (axis, fed) = (TokenAxis::new(0, start as u64), Tensor::new(&tokens[start..end], &[end - start])?);
            dumper.set_position(step as u64, 4);
            dumper.dump(Kind::Inputs, "input_tokens", if sequence == 0 { Ok(fed) } else { fed.with_tokens(axis) })?;
            let output = vec![step as f32; 64 * (end - start)];
            dumper.dump(Kind::ChunkOutput, "output", Tensor::new(&output, &[end - start, 64])?.with_tokens(axis))?;
            dumper.dump(Kind::Cache, "k", Tensor::new(&tokens[..end], &[end, 1])?.with_tokens(TokenAxis::new(0, 0)))?;
            dumper.dump(Kind::Response, "sampled_token", tokens[end])?;
        }
    }
    assert!(dumper.dump(Kind::Inputs, "../outside", 1).is_err());
    Ok(dumper)
}

fn forms(dumper: &Dumper) -> Result<(), Error> {
    dumper.dump(Kind::Prompt, "text", "First")?;
    dumper.dump(Kind::Prompt, "piece", Value::text(&[0xe4, 0xb8]))?;
    dumper.dump(Kind::Prompt, "nothing", "")?;
    dumper.dump(Kind::Inputs, "input_tokens", &[1, 15043, -1])?;
    dumper.dump(Kind::Inputs, "floats", &[0.1, f32::NAN, f32::INFINITY, f32::NEG_INFINITY])?;
    dumper.dump(Kind::Inputs, "flags", Value::with_form(Form::List, Tensor::new(&[true, false], &[2])?))?;
    dumper.dump(Kind::Inputs, "seed", u64::MAX)?;
    dumper.dump(Kind::Inputs, "temperature", 0.7f64)?;
    dumper.dump(Kind::Inputs, "层 \u{2603}", Value::bytes(b"\0\r\n\xff"))
}

fn dtypes(dumper: &Dumper) -> Result<(), Error> {
    let dump = |tensor: Tensor<'_>| dumper.dump(Kind::Inputs, &format!("dtypes/{}", tensor.info().dtype()), tensor);
    dump(Tensor::new(&[1e300, -0.1], &[2])?)?;
    dump(Tensor::new(&[1.5f32, -2.0], &[2])?)?;
    dump(Tensor::new(&[i64::MIN, 1], &[2])?)?;
    dump(Tensor::new(&[i32::MIN, 1], &[2])?)?;
    dump(Tensor::new(&[i16::MIN, 1], &[2])?)?;
    dump(Tensor::new(&[i8::MIN, 1], &[2])?)?;
    dump(Tensor::new(&[u64::MAX, 1], &[2])?)?;
    dump(Tensor::new(&[u32::MAX, 1], &[2])?)?;
    dump(Tensor::new(&[u16::MAX, 1], &[2])?)?;
    dump(Tensor::new(&[u8::MAX, 1], &[2])?)?;
    dump(Tensor::new(&[false, true], &[2])?)?;
    // A scale of 0.5 in f16, and then 32 values.
    let q8_0: Vec<u8> = [0x00, 0x38].into_iter().chain((-16..16i8).map(i8::cast_unsigned)).collect();
    let q4_0: Vec<u8> = [0x00, 0x38].into_iter().chain(0xf0..=0xff).collect();
    let opaque: Vec<u8> = (0..66).collect();
    let in_bytes: [(DType, &[u8], usize); 12] = [
        (DType::F16, &[0x00, 0x3e, 0x00, 0xc0], 2),
        (DType::BF16, &[0xc0, 0x3f, 0x00, 0xc0], 2),
        (DType::F8E4M3, &[0x3c, 0xc0], 2),
        (DType::F8E5M2, &[0x3e, 0xc0], 2),
        (DType::I4, &[0xf1, 0x08], 3),
        (DType::U4, &[0xf1, 0x08], 3),
        (DType::I2, &[0b11_10_01_00, 0b01], 5),
        (DType::U2, &[0b11_10_01_00, 0b01], 5),
        (DType::from_ggml(8), &q8_0, 32),
        (DType::from_ggml(2), &q4_0, 32),
        (DType::from_ggml(35), &opaque, 256),
        (DType::Other(1000), &[9, 8, 7], 5),
    ];
    in_bytes.into_iter().try_for_each(|(dtype, bytes, length)| dump(Tensor::from_bytes(dtype, bytes, &[length])?))
}

fn views(dumper: &Dumper) -> Result<(), Error> {
    let six = [0u8, 1, 2, 3, 4, 5];
    let dump = |name, tensor| dumper.dump(Kind::ChunkOutput, name, tensor);
    let grid = Tensor::new(&six, &[2, 3])?;
    dumper.set_chunk(7);
    dump("scalar", Tensor::new(&six[5..], &[]))?;
    dump("empty", Tensor::new(&six[..0], &[0, 3]))?;
    dump("eight_axes", Tensor::new(&six, &[1, 1, 2, 1, 1, 3, 1, 1]))?;
    dump("transposed", Tensor::strided(DType::U8, &six, &[3, 2], &[1, 3]))?;
    dump("reversed_twice", Tensor::strided(DType::U8, &six, &[2, 3], &[0, -2]))?;
    dump("per_tensor", grid.with_quantization(Quantization::per_tensor(0.25, -2)))?;
    dump("per_axis", grid.with_quantization(Quantization::per_axis(0, &[0.5, -2.0], &[1, 3])))?;
    let origin = Origin::new(u64::MAX - 1, "decode/layer").at("Model::forward(int)", "src/model.cc", 70_000);
    let output = Tensor::new(&six, &[1, 6, 1])?.with_tokens(TokenAxis::new(1, 1 << 40).padded(2, 1));
    dumper.dump(Site::from(Kind::ChunkOutput).under(origin), "output", output)
}

/// Between them, the steps need every kind of span.
fn caches(dumper: &Dumper) -> Result<(), Error> {
    for (step, positions) in (0..).zip([&[1i16, 0, 0, 0][..], &[1, 2, 0, 0], &[2, 3, 3, 3], &[3, 2, 2, 2, 4, 4]]) {
        dumper.set_position(step, 7);
        let heads: Vec<_> = [1, -1].iter().flat_map(|sign| positions.iter().map(move |value| sign * value)).collect();
        let keys = Tensor::new(&heads, &[2, positions.len(), 1])?.with_tokens(TokenAxis::new(1, 0));
        dumper.dump(Kind::Cache, "k", keys)?;
        if step < 2 {
            dumper.dump(Kind::Cache, "raw", Value::bytes(&[1, 2, 3, step as u8, 5, 6, 7, 8]))?;
        }
    }
    dumper.dump(Kind::Cache, "whole", Value::bytes(&[1, 2, 3]))
}

fn summaries(dumper: &Dumper) -> Result<(), Error> {
    let dump = |name, values: &[f32]| dumper.dump(Kind::Inputs, name, Tensor::new(values, &[values.len()]));
    let (nan, infinity) = (f32::NAN, f32::INFINITY);
    dumper.pin(Key::Data, "summary")?;
    dumper.set_step(4);
    dump(
        "mixed",
        &[-8.0, 6.0, 0.0, 0.0, nan, infinity, infinity, infinity, -infinity, -infinity, -infinity, -infinity],
    )?;
    dump("all_nan", &[nan])?;
    let clipped = Tensor::new(&[255u8, 255], &[2])?.with_quantization(Quantization::per_tensor(0.5, 5));
    dumper.dump(Kind::Inputs, "clipped", clipped)?;
    dumper.dump(Kind::Inputs, "raw", Value::bytes(b"abc"))?;

    dumper.pin(Key::Data, "nan")?;
    for (step, value) in (5..).zip([2.0, nan, 3.0, 4.0]) {
        dumper.set_step(step);
        dump("watched", &[1.0, value])?;
    }
    dumper.pin(Key::Data, "full")
}

fn second_prompt(dumper: &Dumper) -> Result<(), Error> {
    dumper.dump(Kind::Prompt, "text", "Hello,\r\n世界\n")?;
    dumper.set_position(5_000_000_000, 6_000_000_000);
    dumper.dump(Kind::ChunkOutput, "output", Tensor::new(&[0.25f32], &[1]))?;
    dumper.dump(Kind::Response, "token", 7u32)?;
    dumper.dump(Kind::Response, "token", 8u32)
}

fn drops(dumper: &Dumper) -> Result<(), Error> {
    let lose = |name: &str, shape| assert!(dumper.dump(Kind::Inputs, name, Tensor::new(&[1u8], &[shape])).is_err());
    lose("../outside", 1);
    (0..2).for_each(|_| lose("misshapen", 2));
    dumper.pin(Key::Budget, "1")?;
    (0..300).for_each(|_| lose("over_budget", 1));
    Ok(())
}
