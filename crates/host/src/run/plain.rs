//! Trees with no index, such as the MediaTek LLM SDK or a NumPy script writes.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use llmdump::{DType, Form, Kind, Position};

use super::bytes::Bytes;
use super::catalog::{Catalog, Dump, Ending, Format, Stored};
use super::details::{Details, Loaded};
use super::files::Folder;
use super::source::Source;
use super::{address, npy, npz, numbers, token_list};

/// A dump's locator is the offset in `paths` of its file, and then of its member of an `.npz`. Each ends in a NUL.
pub struct PlainTree {
    folder: Folder,
    paths: String,
}

/// Each file's path and length.
type Files = Vec<(Box<str>, u64)>;

pub fn open(path: &Path) -> Result<(Catalog, PlainTree)> {
    let (mut tree, files) = PlainTree::list(path, &["prompt", "inference"], usize::MAX)?;
    let mut catalog = Catalog::new(Format::PlainTree, Ending::Unknown);
    // Where there are chunks, each may hold several layers, so a layer's number is not a chunk's.
    let has_chunks = files.iter().any(|(file, _)| address::parse(file).is_some_and(|(kind, ..)| kind.has_chunk()));
    for (file, bytes) in files {
        match tree.add(&file, !has_chunks, &mut catalog) {
            Ok(true) => catalog.count_file(bytes),
            Ok(false) => catalog.unread.add(&file),
            Err(error) => catalog.problems.add(&file, error),
        }
    }
    // Beside those folders, people keep notes and models too.
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with("layer") || name.starts_with("chunk") {
            catalog.unread.add(&name);
        }
    }
    catalog.sort_as_made();
    catalog.dumps.dedup_by(|later, first| {
        (later.slot() == first.slot()).then(|| catalog.unread.add(tree.paths_of(later).0)).is_some()
    });
    Ok((catalog, tree))
}

/// `inference/3/layer_7/output` as `inference/3/chunk_7/output`.
fn layer_as_chunk(address: &str) -> Option<String> {
    let (step, rest) = address.strip_prefix("inference/")?.split_once('/')?;
    let (layer, rest) = rest.strip_prefix("layer_").or(rest.strip_prefix("layers_"))?.split_once('/')?;
    Some(format!("inference/{step}/chunk_{}/{rest}", layer.parse::<u64>().ok()?))
}

impl PlainTree {
    /// A tree with no dumps yet, and the files under `parts` that have at most `depth` folders in their path.
    pub fn list(path: &Path, parts: &[&str], depth: usize) -> Result<(Self, Files)> {
        let (folder, mut files) = (Folder::new(path)?, Files::new());
        for part in parts {
            folder.walk_to(part, depth, &mut |file, bytes| files.push((file.into(), bytes)))?;
        }
        // Of two files for one dump, `.bin` and `.npy` then come before `.raw` and `.npz`.
        files.sort_unstable();
        Ok((Self { folder: folder.listed_now(), paths: String::new() }, files))
    }

    /// Adds a file that a pattern names. With no extension that says otherwise, it is raw bytes.
    pub fn add_as(&mut self, file: &str, kind: Kind, at: Position, name: &str, catalog: &mut Catalog) -> Result<()> {
        let form = match file.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).as_deref() {
            Some("npy") => Form::Tensor,
            Some("txt") => self.form_of_text(file, name),
            Some("npz" | "pt" | "pth" | "pkl" | "safetensors") => {
                bail!("a pattern reads only raw, .npy and .txt files")
            }
            _ => Form::Bytes,
        };
        catalog.add(kind, at, name, form, Stored::Data, self.paths.len() as u64);
        self.paths.extend([file, "\0\0"]);
        Ok(())
    }

    fn form_of_text(&self, file: &str, name: &str) -> Form {
        // Ids that are written as floats are left to the reader of token lists.
        let fits = |&(_, dtype, _): &(Form, DType, usize)| !token_list::is_required(name) || dtype == DType::I64;
        let text = self.folder.read(file, |file| Bytes::read(file.at(0), file.stamp.length));
        text.ok().and_then(|text| numbers::guess(&text)).filter(fits).map_or(Form::Text, |guess| guess.0)
    }

    /// Says whether the file holds dumps. One that would need unpickling, such as a `.pt`, never does.
    fn add(&mut self, file: &str, layers_are_chunks: bool, catalog: &mut Catalog) -> Result<bool> {
        let (stem, extension) = file.rsplit_once('.').unwrap_or((file, ""));
        let (form, members) = match extension.to_ascii_lowercase().as_str() {
            "npy" => (Form::Tensor, None),
            "npz" => (Form::Tensor, Some(self.folder.read(file, npz::members)?)),
            "bin" | "raw" => (Form::Bytes, None),
            "txt" => (self.form_of_text(file, stem.rsplit('/').next().unwrap_or(stem)), None),
            _ => {
                ensure!(!self.folder.path.join(file).is_dir(), "it is a link to a folder, which is not followed");
                return Ok(false);
            }
        };
        let mut add = |address: Cow<'_, str>, member: &str| {
            let address = layer_as_chunk(&address).filter(|_| layers_are_chunks).map_or(address, Cow::Owned);
            let Some((kind, position, name)) = address::parse(&address) else { return false };
            catalog.add(kind, position, name, form, Stored::Data, self.paths.len() as u64);
            self.paths.extend([file, "\0", member, "\0"]);
            true
        };
        let Some(members) = members else { return Ok(add(stem.into(), "")) };
        let added = members.iter().filter(|member| {
            npz::address(stem, member, members.len()).is_some_and(|address| add(address.into(), member))
        });
        Ok(added.count() == members.len().max(1))
    }

    pub fn paths_of(&self, dump: &Dump) -> (&str, Option<&str>) {
        let mut paths = self.paths[dump.locator as usize..].split('\0');
        (paths.next().unwrap_or_default(), paths.next().filter(|member| !member.is_empty()))
    }
}

impl Source for PlainTree {
    fn describe(&self, dump: &Dump) -> Result<Details> {
        let (file, member) = self.paths_of(dump);
        let of_header = |header: npy::Header| Details::new(Form::Tensor, header.info);
        self.folder.read(file, |file| match (dump.form, member) {
            (_, Some(member)) => {
                npz::read(file, member, |array, length| npy::Header::read(array, length)).map(of_header)
            }
            (Form::Tensor, _) => npy::Header::read(file.at(0), file.stamp.length).map(of_header),
            (Form::Bytes, _) => Details::flat(Form::Bytes, DType::U8, file.stamp.length.try_into()?),
            _ => Ok(self.load(dump)?.details().clone()),
        })
    }

    fn load(&self, dump: &Dump) -> Result<Loaded<'static>> {
        let (file, member) = self.paths_of(dump);
        self.folder.read(file, |file| {
            let bytes = match (dump.form, member) {
                (_, Some(member)) => return npz::read(file, member, |array, length| npz::load(array, length)),
                (Form::Tensor, _) => return npy::load(file.at(0), file.stamp.length),
                _ => Bytes::read(file.at(0), file.stamp.length)?,
            };
            match matches!(dump.form, Form::Number | Form::List).then(|| numbers::guess(&bytes)).flatten() {
                Some((form, dtype, count)) => {
                    Loaded::new(Details::flat(form, dtype, count)?, numbers::parse(&bytes, dtype)?)
                }
                None if dump.form == Form::Bytes => {
                    Loaded::new(Details::flat(Form::Bytes, DType::U8, bytes.len())?, bytes)
                }
                None => Loaded::new(Details::flat(Form::Text, DType::U8, bytes.len())?, bytes),
            }
        })
    }
}
