//! Tells one model from another by a sample of its bytes, without a heap.

use core::fmt::{self, Display, Write};

use xxhash_rust::xxh3::xxh3_64;

use super::{Backend, Role, base_name};
use crate::platform::{Dir, File};
use crate::value::{Cause, Error};

/// The least scratch space that [`identify`] takes.
pub const SCRATCH_BYTES: usize = WINDOW;

// Runs store fingerprints, so these two and the way of hashing must not change.
const WINDOW: usize = 4096;
const SAMPLE_BYTES: usize = 2 << 20;

const MAX_FILES: usize = 4096;

/// Files without a role that still decide what a model computes: configuration, a tokenizer, external weights.
const COMPANIONS: [&str; 8] = [".json", ".meta", ".model", ".bin", ".data", ".onnx_data", ".weight", ".ptd"];

const NAME_TOO_LONG: Error = Error::new(Cause::TooLong, "the path of a model file is too long");

/// A hash of a model's sizes and a sample of its bytes. It displays as 16 hex digits.
///
/// It covers each file's size and at most 2 MiB in all, shared equally among the files and spread evenly from each
/// one's first byte to its last. It does not depend on where the model lies, nor on the name of a lone file; among
/// several files, names count.
///
/// It tells apart models, quantizations and truncated copies. It is no checksum: it misses a change that falls between
/// the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub u64);

impl Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// What a run records about its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The backend that the files show when they are sorted by name.
    pub backend: Backend,
    /// The same wherever the model lies.
    pub fingerprint: Fingerprint,
}

/// Identifies the model in a file or folder, reading at most 2 MiB. It needs the `os` feature, and no heap.
///
/// `visit` gets the name and size of each model file, in the folder's own order. If one cannot be
/// read, `visit` gets its name and the error, which is then returned.
pub fn identify(
    path: &str,
    scratch: &mut [u8],
    visit: &mut dyn FnMut(&str, Result<u64, Error>),
) -> Result<Identity, Error> {
    let scratch =
        scratch.get_mut(..WINDOW).ok_or(Error::new(Cause::BadArgument, "the scratch space is under 4 KiB"))?;
    let Ok(dir) = Dir::open(path) else {
        let (size, hash) = sample(&File::open(path)?, SAMPLE_BYTES, scratch)?;
        visit(base_name(path), Ok(size));
        return Ok(Identity { backend: Backend::of_file(path), fingerprint: Fingerprint(hash) });
    };

    let backend = backend_of(&dir, path, scratch)?;
    let mut count = 0;
    for_each_file(&dir, path, backend, scratch, &mut |_, _| {
        count += 1;
        if count > MAX_FILES { Err(Error::new(Cause::TooLong, "the folder has over 4096 model files")) } else { Ok(()) }
    })?;
    if count == 0 {
        return Err(Error::new(Cause::BadArgument, "the folder holds no model file"));
    }

    let mut sum = 0u64;
    for_each_file(&dir, path, backend, scratch, &mut |name, scratch| {
        let file = join(path, name, scratch).and_then(File::open);
        let sampled = file.and_then(|file| sample(&file, SAMPLE_BYTES / count, scratch));
        visit(name, sampled.map(|(size, _)| size));
        // A lone file may be renamed, but it matters which shard is which. A sum has no order.
        let (_, hash) = sampled?;
        sum = sum.wrapping_add(if count == 1 { hash } else { chain(hash, name.as_bytes()) });
        Ok(())
    })?;
    Ok(Identity { backend, fingerprint: Fingerprint(sum) })
}

/// Emits a run's facts about its model. An empty file is an error, which comes after all the facts.
pub(crate) fn describe(path: &str, scratch: &mut [u8], fact: &mut dyn FnMut(&str, &str)) -> Result<(), Error> {
    fact("model.path", path);
    let mut result = Ok(());
    let identity = identify(path, scratch, &mut |name, size| {
        let Ok(size) = size else { return };
        let mut key = heapless::String::<272>::new();
        if write!(key, "model.file.{name}").is_err() {
            return result = Err(NAME_TOO_LONG);
        }
        fact(&key, &digits(&size));
        if size == 0 {
            result = Err(Error::new(Cause::Damaged, "a model file is empty"));
        }
    })?;
    fact("model.backend", identity.backend.name());
    fact("model.fingerprint", &digits(&identity.fingerprint));
    result
}

fn digits(number: &dyn Display) -> heapless::String<20> {
    let mut text = heapless::String::new();
    let _ = write!(text, "{number}"); // Any `u64` fits.
    text
}

/// What [`Backend::of_files`] gives for the sorted listing, found without keeping one.
fn backend_of(dir: &Dir, path: &str, scratch: &mut [u8]) -> Result<Backend, Error> {
    let (mut backend, mut decider) = (Backend::Unknown, heapless::String::<255>::new());
    for_each_file(dir, path, Backend::Unknown, scratch, &mut |name, _| {
        let shown = Backend::of_file(name);
        if (shown.rank(), name) < (backend.rank(), &decider) {
            (backend, decider) = (shown, name.try_into().map_err(|_| NAME_TOO_LONG)?);
        }
        Ok(())
    })?;
    Ok(backend)
}

/// Takes a file's name, and the scratch space.
type Visit<'a> = &'a mut dyn FnMut(&str, &mut [u8]) -> Result<(), Error>;

fn for_each_file(dir: &Dir, path: &str, backend: Backend, scratch: &mut [u8], visit: Visit<'_>) -> Result<(), Error> {
    dir.for_each_entry(&mut |name| match name {
        // By path, to follow symlinks: download caches are made of them.
        Some(name) if is_model_file(name, backend) && Dir::open(join(path, name, scratch)?).is_err() => {
            visit(name, scratch)
        }
        _ => Ok(()),
    })
}

fn is_model_file(name: &str, backend: Backend) -> bool {
    // macOS leaves a `._model.gguf` beside a file that it copies.
    !name.starts_with('.')
        && (Role::of(name, backend).is_some()
            || Backend::of_file(name).rank() < Backend::Treelite.rank()
            || (backend.rank() > 0 && COMPANIONS.iter().any(|ending| name.ends_with(ending))))
}

fn join<'a>(folder: &str, name: &str, scratch: &'a mut [u8]) -> Result<&'a str, Error> {
    let path = scratch.get_mut(..folder.len() + 1 + name.len()).ok_or(NAME_TOO_LONG)?;
    path.iter_mut().zip(folder.bytes().chain([b'/']).chain(name.bytes())).for_each(|(slot, byte)| *slot = byte);
    str::from_utf8(path).map_err(|_| NAME_TOO_LONG)
}

/// The file's size, and a hash of that and at most `share` of its bytes: all of them, or else windows
/// spread evenly from its first byte to its last.
fn sample(file: &File, share: usize, scratch: &mut [u8]) -> Result<(u64, u64), Error> {
    let size = file.len()?;
    let window = WINDOW.min(share / 2) as u64;
    let is_whole = size <= share as u64;
    let windows = if is_whole { size.div_ceil(window) } else { share as u64 / window };
    let mut hash = size;
    for index in 0..windows {
        let offset = match is_whole {
            true => index * window,
            false if index == windows - 1 => size - window,
            false => index * ((size - window) / (windows - 1)),
        };
        let bytes = &mut scratch[..window.min(size - offset) as usize];
        read_exactly(file, offset, bytes)?;
        hash = chain(hash, bytes);
    }
    Ok((size, hash))
}

fn read_exactly(file: &File, offset: u64, bytes: &mut [u8]) -> Result<(), Error> {
    let mut done = 0;
    while done < bytes.len() {
        match file.read_at(offset + done as u64, &mut bytes[done..])? {
            0 => return Err(Error::new(Cause::Io, "a model file shrank while it was read")),
            count => done += count,
        }
    }
    Ok(())
}

fn chain(hash: u64, bytes: &[u8]) -> u64 {
    xxh3_64([hash, xxh3_64(bytes)].map(u64::to_le_bytes).as_flattened())
}

#[cfg(all(test, feature = "std"))]
mod tests {
    use std::collections::BTreeMap;
    use std::string::{String, ToString};

    use super::*;
    use crate::model::Model;

    fn facts(path: &str) -> (BTreeMap<String, String>, Result<(), Error>) {
        let mut facts = BTreeMap::new();
        let result = describe(path, &mut [0; 5000], &mut |key, value| drop(facts.insert(key.into(), value.into())));
        (facts, result)
    }

    #[test]
    fn a_run_gets_what_the_public_api_gives_and_hears_of_an_empty_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().to_str().unwrap();
        std::fs::write(folder.path().join("a.dla"), "weights").unwrap();
        std::fs::write(folder.path().join("b.dla"), "").unwrap();
        let fingerprint = Model::open(path).unwrap().fingerprint().to_string();
        let expected = [
            ("model.path", path),
            ("model.backend", "dla"),
            ("model.fingerprint", &fingerprint),
            ("model.file.a.dla", "7"),
            ("model.file.b.dla", "0"),
        ];
        let (found, result) = facts(path);
        assert_eq!(found, expected.map(|(key, value)| (key.into(), value.into())).into());
        assert_eq!(result.unwrap_err().cause(), Cause::Damaged);
    }

    #[test]
    fn a_missing_model_still_leaves_its_path() {
        let (found, result) = facts("no/such/model.gguf");
        assert_eq!(found, [("model.path".into(), "no/such/model.gguf".into())].into());
        assert_eq!(result.unwrap_err().cause(), Cause::Io);
    }
}
