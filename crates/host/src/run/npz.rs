//! NumPy's `.npz` files: zip archives of `.npy` files.

use std::io::{BufReader, Read};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::details::Loaded;
use super::input::Input;
use super::npy;

/// Deflate shrinks nothing further than this.
const MAX_RATIO: u64 = 1032;

fn open(file: &Input) -> Result<ZipArchive<BufReader<&std::fs::File>>> {
    ZipArchive::new(BufReader::new(file.seekable())).context("it is not an .npz file")
}

pub fn members(file: &Input) -> Result<Vec<String>> {
    open(file)?.file_names().map(|name| Ok(name?.into())).collect()
}

/// An archive stands for a folder of its arrays. But `output.npz` with one array, of any name, is `output`.
pub fn address(stem: &str, member: &str, count: usize) -> Option<String> {
    let key = member.strip_suffix(".npy").filter(|key| !key.contains('\0'))?;
    let name = stem.rsplit('/').next()?;
    let number = ["chunk_", "layer_", "layers_"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let is_folder = number.parse::<u64>().is_ok() || matches!(name, "response" | "cache_outputs");
    Some(if !is_folder && (count == 1 || key == name) { stem.into() } else { format!("{stem}/{key}") })
}

/// Hands `read` a member and its length.
pub fn read<T>(file: &Input, member: &str, read: impl FnOnce(&mut dyn Read, u64) -> Result<T>) -> Result<T> {
    let mut archive = open(file)?;
    let mut array = archive.by_name(member)?;
    let length = array.size();
    ensure!(length / MAX_RATIO <= file.stamp.length, "it claims {length} bytes, more than its file can hold");
    read(&mut array, length)
}

pub fn load(array: &mut dyn Read, length: u64) -> Result<Loaded<'static>> {
    let loaded = npy::load(&mut *array, length)?;
    // The checksum is compared on reaching the end.
    ensure!(array.read(&mut [0])? == 0, "it is longer than its archive says");
    Ok(loaded)
}
