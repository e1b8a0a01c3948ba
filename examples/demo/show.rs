//! Shows a run by reading its files back.

use std::error::Error;
use std::fs;
use std::io::Write;
use std::path::Path;

use llmdump::{Summary, Tensor, TensorInfo};
use serde_json::Value;

/// Lists the prompt and the first step of the run in `folder`, with the first layer's caches.
pub fn first_step(out: &mut impl Write, folder: &Path) -> Result<(), Box<dyn Error>> {
    let index = folder.join("meta/index.jsonl");
    if !index.exists() {
        return Ok(writeln!(out, "It is a recording, which `llmdump ls` lists.")?);
    }
    let lines = fs::read_to_string(index)?.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let first = |key| lines.iter().filter_map(|line| line[key].as_u64()).min();
    let (first_step, first_chunk) = (first("step"), first("chunk"));
    let shown = |line: &&Value| {
        line["step"].as_u64().is_none_or(|step| Some(step) == first_step)
            && (line["kind"] != "cache" || line["chunk"].as_u64() == first_chunk)
    };
    writeln!(out, "The prompt and the first step, with one layer's caches:\n")?;
    for line in lines.iter().filter(shown) {
        if let Some(file) = line["file"].as_str() {
            writeln!(out, "  {file:<47}{}", describe(line, &fs::read(folder.join(file))?)?)?;
        } else if let Some(name) = line["dump"].as_str() {
            writeln!(
                out,
                "  {name:<47}only a summary: rms {:.2}",
                line["summary"]["rms"].as_f64().unwrap_or(f64::NAN)
            )?;
        }
    }
    Ok(())
}

/// One line about a dump, from its line of the index and its file.
fn describe(line: &Value, file: &[u8]) -> Result<String, Box<dyn Error>> {
    if line["form"] != "tensor" {
        let text = String::from_utf8_lossy(file);
        return Ok(text.char_indices().nth(40).map_or(text.to_string(), |(end, _)| format!("{}...", &text[..end])));
    }
    let shape: Vec<usize> = serde_json::from_value(line["shape"].clone())?;
    let info = TensorInfo::new(line["dtype"].as_str().unwrap_or_default().parse()?, &shape)?;
    // The elements follow the header of the `.npy` file.
    let header = file.len().saturating_sub(info.byte_len().unwrap_or(0));
    let Summary { min, max, rms, .. } = Summary::of(&Tensor::from_info(info, &file[header..])?);
    let (kind, context) = (format!("{} {shape:?}", info.dtype()), line["context"]["path"].as_str().unwrap_or_default());
    Ok(format!("{kind:<17}{min:>5.2} to {max:.2}, rms {rms:.2}  {context}"))
}
