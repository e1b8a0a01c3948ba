//! What the fuzz targets share.

pub mod folder;
pub mod reading;
pub mod script;

/// Separates the files or texts in one input.
const SEPARATOR: &[u8] = b"\n--\n";

/// The first `N` parts of `input`. Those that are missing are empty.
pub fn split<const N: usize>(mut input: &[u8]) -> [&[u8]; N] {
    std::array::from_fn(|_| {
        let end = memchr::memmem::find(input, SEPARATOR).unwrap_or(input.len());
        let part = &input[..end];
        input = input.get(end + SEPARATOR.len()..).unwrap_or_default();
        part
    })
}

pub fn join(parts: &[&[u8]]) -> Vec<u8> {
    parts.join(SEPARATOR)
}

/// Adds `make`'s inputs to the corpus that `LLMDUMP_FUZZ_CORPUS` names, which libFuzzer has not read yet.
pub fn seed(make: fn() -> Vec<Vec<u8>>) {
    let Some(corpus) = std::env::var_os("LLMDUMP_FUZZ_CORPUS") else { return };
    for (number, input) in make().into_iter().enumerate() {
        std::fs::write(std::path::Path::new(&corpus).join(format!("seed-{number}")), input).unwrap();
    }
}
