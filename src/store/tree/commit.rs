//! Puts a dump's file and its line in place together, or neither.

use super::Tree;
use super::content::Content;
use super::folders::TreePath;
use super::index::DumpLine;
use crate::platform::{File, Named};
use crate::store::OCCUPIED;
use crate::store::buffered::Buffered;
use crate::value::{Cause, Error};

/// Where, under `meta/`, the new file and the old one wait while one replaces the other.
pub(super) const REPLACEMENT: &str = "replacement";
pub(super) const REPLACED: &str = "replaced";

const RESERVE_BLOCKS_FROM: u64 = 64 << 10;

/// The next thing to do to take back a dump that failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Undo {
    Nothing,
    RemoveFile,
    PutOldFileBack,
    RemoveReplacement,
}

impl Tree {
    /// Writes a dump's file and then its line, or leaves things as they were. Returns the line's length,
    /// and that of the file which was replaced.
    pub(super) fn commit(
        &mut self,
        path: &TreePath,
        content: &Content<'_>,
        line: &mut DumpLine<'_>,
        scratch: &mut [u8],
    ) -> Result<(u64, Option<u64>), Error> {
        // What failed a write may have failed its clean-up too, so that gets another try.
        if let Err(error) = self.take_back()
            && self.undo_path == *path
        {
            return Err(error);
        }
        let mut undo = Undo::Nothing;
        self.write_dump(path, content, line, scratch, &mut undo).inspect_err(|_| {
            if undo != Undo::Nothing {
                (self.undo, self.undo_path) = (undo, path.clone());
                let _ = self.take_back();
            }
            self.folders.forget();
        })
    }

    fn write_dump(
        &mut self,
        path: &str,
        content: &Content<'_>,
        line: &mut DumpLine<'_>,
        scratch: &mut [u8],
        undo: &mut Undo,
    ) -> Result<(u64, Option<u64>), Error> {
        let Self { folders, meta, index, buffer, .. } = self;
        let (folder, name) = folders.open_parent(path)?;
        let new_file = folder.create_file(name)?;
        line.replaces = new_file.is_none();
        let mut fill = |file: File, buffer: &mut [u8]| {
            if let Some((_, length @ RESERVE_BLOCKS_FROM..)) = line.file {
                file.reserve(0, length);
            }
            let mut out = Buffered::new(&file, 0, buffer);
            content.write(&mut out, scratch).and_then(|()| out.finish())
        };
        if let Some(file) = new_file {
            *undo = Undo::RemoveFile;
            fill(file, buffer)?;
            return Ok((index.append(line, buffer)?, None));
        }
        if folder.look_up(name)? == Named::Folder {
            return Err(Error::new(Cause::BadName, "another dump's subfolder has the name of this one's file"));
        }
        // Neither file is in place while the line is written. So a death can leave the file
        // missing, but never one dump's bytes under the other's line.
        *undo = Undo::RemoveReplacement;
        fill(meta.create_file(REPLACEMENT)?.ok_or(OCCUPIED)?, buffer)?;
        folder.rename(name, meta, REPLACED)?;
        *undo = Undo::PutOldFileBack;
        let (before, length) = (index.len, index.append(line, buffer)?);
        meta.rename(REPLACEMENT, folder, name).inspect_err(|_| index.cut_to(before))?;
        let old_length = meta.open_file(REPLACED).ok().flatten().and_then(|old| old.len().ok());
        Ok((length, meta.remove_file(REPLACED).ok().and(old_length)))
    }

    /// Takes back what is left of a dump that failed. Where the files are not as it left them, there is nothing to do.
    pub(super) fn take_back(&mut self) -> Result<(), Error> {
        while self.undo != Undo::Nothing {
            // The old file must not come back under the new one's line.
            self.index.clear_debris()?;
            let (folder, name) = self.folders.open_parent(&self.undo_path)?;
            let (from, source, next) = match self.undo {
                Undo::PutOldFileBack => (&self.meta, REPLACED, Undo::RemoveReplacement),
                Undo::RemoveReplacement => (&self.meta, REPLACEMENT, Undo::Nothing),
                _ => (folder, name, Undo::Nothing),
            };
            if from.look_up(source)? == Named::Other {
                if next == Undo::Nothing { from.remove_file(source) } else { from.rename(source, folder, name) }?;
            }
            self.undo = next;
        }
        Ok(())
    }
}
