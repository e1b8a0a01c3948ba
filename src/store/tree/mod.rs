//! A run as a file for each dump, with an index under `meta/`.

mod commit;
mod content;
mod folders;
mod index;

use core::fmt::{Display, Write};

use commit::{REPLACED, REPLACEMENT, Undo};
use content::Content;
pub use content::npy_header;
use folders::{Folders, TreePath};
use index::{DumpLine, IndexFile};

use super::buffered::{Buffered, text_len};
use super::folder::present;
use super::parts::KEPT;
use super::{Drops, Entry, OCCUPIED, Record, Resources, Room, RunId, RunInfo, Store, Stored, Version, check_name};
use crate::platform::{Access, Dir, File, Memory, Named};
use crate::text::is_litter;
use crate::value::{Cause, Error, Tensor, Value};

pub(super) const META: &str = "meta";
const INDEX: &str = "index.jsonl";
const DROPS: &str = "drops.json";
pub(super) const META_FILES: [&str; 2] = [DROPS, INDEX];

/// A tree's folders. `meta` is last, so that a move which is cut short can be finished.
pub(super) const ENTRIES: [&str; 4] = [KEPT, "prompt", "inference", META];

const BUFFER_BYTES: usize = 32 << 10;
/// Holds the largest count of every cause.
const DROPS_BYTES: usize = 512;
/// Enough for the name of a step's or a chunk's folder.
const FOLDER_NAME_BYTES: usize = 12;

/// Writes a run as a tree.
#[allow(missing_debug_implementations)] // Only the tool sees it.
pub struct Tree {
    folders: Folders,
    meta: Dir,
    index: IndexFile,
    drops: File,
    buffer: Memory,
    /// What is left to take back of a dump that failed, and its path.
    undo: Undo,
    undo_path: TreePath,
}

impl Tree {
    /// Starts a tree in the folder `path`, which must not hold one.
    pub fn create(path: &str, run: &RunInfo<'_>) -> Result<Self, Error> {
        Self::create_in(Dir::create_all(path)?, run, Version::Whole, &mut Room::new(None, u64::MAX))
    }

    /// Adds a record. A dump's `data` may be `None` if it has a summary. [`Record::Start`] adds
    /// nothing, since [`create`](Self::create) wrote it.
    pub fn write(&mut self, record: &Record<'_>, data: Option<&Tensor<'_>>) -> Result<(), Error> {
        let room = &mut Room::new(None, u64::MAX);
        match record {
            Record::Start(_) => Ok(()),
            Record::Dump(entry) => {
                check_name(entry.name)?;
                data.map(|data| Value::with_form(entry.form, *data)).transpose()?;
                self.dump(entry, data, Resources { room, scratch: &mut [0; 2048], raw_caches: None }).map(drop)
            }
            Record::Fact { key, value } => self.fact(key, value, room),
            Record::Drops(drops) => self.drops(drops, room),
            Record::End => self.end(),
        }
    }

    pub(crate) fn create_in(root: Dir, run: &RunInfo<'_>, version: Version, room: &mut Room) -> Result<Self, Error> {
        let buffer = Memory::zeroed(BUFFER_BYTES)?;
        if present(&root, &ENTRIES[1..])? != 0 || !root.make_dir(META, Access::Owner)? {
            return Err(OCCUPIED);
        }
        let started = root.open_dir(META).and_then(|meta| {
            let index = IndexFile { file: meta.create_file(INDEX)?.ok_or(OCCUPIED)?, len: 0, has_debris: false };
            let drops = meta.create_file(DROPS)?.ok_or(OCCUPIED)?;
            let (folders, undo, undo_path) = (Folders::new(root.reopen()?), Undo::Nothing, TreePath::new());
            let mut tree = Self { folders, meta, index, drops, buffer, undo, undo_path };
            tree.append(&index::start_line(run, version))?;
            tree.drops(&Drops::new(), room)?;
            // `meta` and the drops.
            room.spend(tree.index.len + room.blocks(2));
            Ok(tree)
        });
        // Left behind, a `meta` with no index would pass for someone else's.
        if started.is_err() {
            let _ = root.open_dir(META).map(|meta| META_FILES.map(|name| meta.remove_file(name)));
            let _ = root.remove_dir(META);
        }
        started
    }

    fn append(&mut self, line: &dyn Display) -> Result<u64, Error> {
        self.index.append(line, &mut self.buffer)
    }
}

impl Store for Tree {
    fn dump(&mut self, entry: &Entry<'_>, data: Option<&Tensor<'_>>, with: Resources<'_>) -> Result<Stored, Error> {
        let mut path = TreePath::new();
        write!(path, "{}", entry.path()).map_err(|_| Error::new(Cause::TooLong, "the dump's path is too long"))?;
        let content = data.map(|tensor| Content { form: entry.form, tensor });
        let length = content.as_ref().map_or(0, Content::len);
        let mut line = DumpLine { entry, file: data.map(|_| (path.as_str(), length)), replaces: data.is_some() };
        let longest_line = text_len(&line);
        let room = with.room;
        let folder_cost = room.file_cost(0, entry.name.rfind('/').unwrap_or(0) + FOLDER_NAME_BYTES);
        let (file_cost, folders) =
            data.map_or((0, 0), |_| (room.file_cost(length, entry.name.len()), self.folders.missing_for(&path)));
        let most = longest_line + file_cost + folders * folder_cost;
        room.check(most, most, length.max(self.index.len + longest_line))?;

        let committed = match &content {
            Some(content) => self.commit(&path, content, &mut line, with.scratch),
            None => self.append(&line).map(|length| (length, None)),
        };
        room.spend(core::mem::take(&mut self.folders.made) * folder_cost);
        let (line_length, replaced_length) = committed?;
        room.spend(file_cost + line_length);
        room.refund(replaced_length.map_or(0, |length| room.file_cost(length, entry.name.len())));
        Ok(if line.replaces { Stored::Replacing } else { Stored::Plainly })
    }

    fn fact(&mut self, key: &str, value: &str, room: &mut Room) -> Result<(), Error> {
        let line = index::fact_line(key, value);
        let length = text_len(&line);
        room.check(length, length, self.index.len + length)?;
        self.append(&line).map(|length| room.spend(length))
    }

    fn drops(&mut self, drops: &Drops, _: &mut Room) -> Result<(), Error> {
        let object = index::drops_object(drops);
        let mut out = Buffered::new(&self.drops, 0, &mut self.buffer);
        out.put_text(&object)?;
        out.put(&[b' '; DROPS_BYTES][(text_len(&object) as usize + 1).min(DROPS_BYTES)..])?;
        out.put(b"\n")?;
        out.finish().map(drop)
    }

    fn end(&mut self) -> Result<(), Error> {
        let _ = self.take_back();
        self.append(&index::END).map(drop)
    }

    fn reopen(&mut self, root: Dir) -> Result<(), Error> {
        self.meta = root.open_dir(META)?;
        (self.index.file, self.drops) = (self.meta.reopen_file(INDEX)?, self.meta.reopen_file(DROPS)?);
        self.folders = Folders::new(root);
        Ok(())
    }

    fn is_deleted(&self) -> bool {
        self.index.file.is_deleted()
    }
}

/// The id of the tree in `root`, if it is ours and holds no other kind of file, and no more files, than we put there.
pub(super) fn earlier_run(root: &Dir, scratch: &mut [u8]) -> Result<Option<RunId>, Error> {
    let Some(index) = root.open_dir(META)?.open_file(INDEX)? else { return Ok(None) };
    let Some(survey) = index::survey(&index, scratch)? else { return Ok(None) };
    let mut files = 0;
    for name in &ENTRIES[1..] {
        if root.look_up(name)? != Named::Nothing {
            count_files(&root.open_dir(name)?, 0, &mut files)?;
        }
    }
    Ok((files <= survey.files).then_some(survey.id))
}

fn count_files(folder: &Dir, depth: usize, files: &mut u64) -> Result<(), Error> {
    /// Bounds the stack. A folder below it is taken for someone else's.
    const MAX_DEPTH: usize = 16;
    folder.for_each_entry(&mut |name| match name.filter(|_| depth < MAX_DEPTH).map(|name| folder.open_dir(name)) {
        Some(Ok(subfolder)) => count_files(&subfolder, depth + 1, files),
        _ => {
            *files = files.saturating_add(match name {
                Some(INDEX | DROPS | REPLACEMENT | REPLACED) => 0,
                Some(name) if is_litter(name) => 0,
                Some(name) if [".txt", ".bin", ".npy"].iter().any(|ours| name.ends_with(ours)) => 1,
                _ => u64::MAX,
            });
            Ok(())
        }
    })
}
