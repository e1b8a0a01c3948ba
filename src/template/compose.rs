//! A file's path from a folder, a name and an extension.

use super::expander::NOT_UTF8;
use super::output::Buffer;
use super::{Expander, Mpi, Number, decimal};
use crate::platform::Dir;
use crate::platform::facts::{is_absolute, is_separator};
use crate::value::{Cause, Error};

/// The most bytes in the joined parts, and in the current folder: Linux's `PATH_MAX`.
const MAX_JOINED: usize = 4096;

/// The parts of an output file's path, for [`Expander::compose`]. Each may hold keys.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FileName<'a> {
    folder: &'a [u8],
    name: &'a [u8],
    extension: &'a [u8],
    mpi: Option<Mpi>,
}

impl<'a> FileName<'a> {
    /// A file in the current folder, unless `name` is absolute.
    pub fn new(name: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { folder: b"", name: name.as_ref(), extension: b"", mpi: None }
    }

    /// Puts the file in `folder`, unless its name is absolute.
    pub fn folder(self, folder: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { folder: folder.as_ref(), ..self }
    }

    /// Adds `extension`, unless the name ends in it. It gets a dot unless it starts with `.` or `_`.
    pub fn extension(self, extension: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { extension: extension.as_ref(), ..self }
    }

    /// Uses this size and rank, and not [`Mpi::detect`]'s.
    pub const fn mpi(self, mpi: Mpi) -> Self {
        Self { mpi: Some(mpi), ..self }
    }
}

impl Expander<'_> {
    /// As [`compose_path`](Self::compose_path), and creates the file's folder. That folder's path must be UTF-8
    /// ([`Cause::BadName`]) and have at most 1,024 bytes ([`Cause::TooLong`]).
    pub fn compose<'b>(&self, file: &FileName<'_>, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
        let path = self.compose_path(file, buffer)?;
        if let Some(end @ 1..) = path.iter().rposition(|&byte| is_separator(byte)) {
            Dir::create_all(str::from_utf8(&path[..end]).map_err(|_| NOT_UTF8)?)?;
        }
        Ok(path)
    }

    /// Makes a file's absolute path, and touches no file.
    ///
    /// 1. In an MPI job it adds `.RANK` to the name, or `.PID` if the rank is unknown. Unlike in keys, `MPI_SIZE` and
    ///    `MPI_RANK` count too, last, and Slurm does not. [`FileName::mpi`] overrides them all.
    /// 2. It adds the [extension](FileName::extension).
    /// 3. It joins the folder, unless the name is absolute, and expands the whole.
    /// 4. It makes the path absolute, without normalising it. A path that expands to nothing stays empty.
    ///
    /// A folder, name and extension of over 4,096 bytes together are [`Cause::TooLong`], as is a result that does not
    /// fit `buffer`.
    pub fn compose_path<'b>(&self, file: &FileName<'_>, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
        match self.write_absolute(file, buffer) {
            Ok(length) => Ok(&buffer[..length]),
            Err(error) => Err(Buffer::new(buffer).abandon(error)),
        }
    }

    fn write_absolute(&self, file: &FileName<'_>, buffer: &mut [u8]) -> Result<usize, Error> {
        let mut scratch = [0; MAX_JOINED];
        let path = self.expand(self.join(file, &mut scratch)?, buffer)?;
        let relative_length = path.len();
        if path.is_empty() || is_absolute(path) {
            return Ok(relative_length);
        }
        let base_length = self.facts.current_dir(&mut scratch)?;
        let base = scratch.get(..base_length).unwrap_or_default();
        let mut prefix = Buffer::new(buffer.get_mut(relative_length..).unwrap_or_default());
        put_folder(&mut prefix, base);
        let prefix_length = prefix.finish()?.len();
        // Moves the prefix to the front, in less code than `rotate_right` takes.
        buffer.copy_within(..relative_length, prefix_length);
        put_folder(&mut Buffer::new(buffer), base);
        Ok(prefix_length + relative_length)
    }

    fn join<'s>(&self, file: &FileName<'_>, scratch: &'s mut [u8]) -> Result<&'s [u8], Error> {
        const TOO_LONG: Error = Error::new(Cause::TooLong, "the folder, name and extension are over 4,096 bytes");
        let mut joined = Buffer::new(scratch);
        if !is_absolute(file.name) {
            put_folder(&mut joined, if file.folder.is_empty() { b"." } else { file.folder });
        }
        let name_start = joined.text().map_err(|_| TOO_LONG)?.len();
        joined.put(file.name);
        let mpi = file.mpi.unwrap_or_else(|| Mpi::detect(self.facts));
        if mpi.size > 0 {
            let id = mpi.rank.try_into().unwrap_or_else(|_| self.facts.number(Number::Pid));
            joined.put(b".");
            joined.put(decimal(id.into(), &mut [0; 20]));
        }
        let dot: &[u8] = if matches!(file.extension, [] | [b'.' | b'_', ..]) { b"" } else { b"." };
        let name = &joined.text().map_err(|_| TOO_LONG)?[name_start..];
        if !name.strip_suffix(file.extension).is_some_and(|stem| stem.ends_with(dot)) {
            joined.put(dot);
            joined.put(file.extension);
        }
        joined.finish().map_err(|_| TOO_LONG)
    }
}

/// Puts `folder`, ending in a separator.
fn put_folder(out: &mut Buffer<'_>, folder: &[u8]) {
    out.put(folder);
    if !folder.last().is_some_and(|&byte| is_separator(byte)) {
        out.put(b"/");
    }
}
