//! What both formats store.

use core::fmt::{self, Write};

use super::Drops;
use crate::template::write_utc;
use crate::value::{Cause, Error, Form, Kind, Origin, Position, Summary, TensorInfo};

/// The longest name of a dump, in bytes. With its extension it fits a file name.
const MAX_NAME: usize = 251;

/// The most floats that a list may have and still be stored where tensors are only summarised.
const LONGEST_KEPT_LIST: usize = 64;

/// One thing in a run.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant)] // Nearly every record is a dump, and there is no heap to box it in.
pub enum Record<'a> {
    /// The first record.
    Start(RunInfo<'a>),
    /// A dump, without its data.
    Dump(Entry<'a>),
    /// Something about the whole run, such as its model. A later value for a key wins.
    Fact {
        /// What it is about, such as `model.backend`.
        key: &'a str,
        /// What it says.
        value: &'a str,
    },
    /// All the drops so far.
    Drops(Drops),
    /// As the last record, it means that the run ended cleanly.
    End,
}

/// Which process made a run, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunInfo<'a> {
    /// The run's name under `runs/`: its date and time in UTC, and the process id.
    pub id: &'a str,
    /// When it began, in milliseconds since 1970; 0 where there is no clock.
    pub started_ms: u64,
    /// The process's id.
    pub pid: u32,
    /// The process's name.
    pub process: &'a str,
}

/// Everything about a dump but its data.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// What it is a dump of.
    pub kind: Kind,
    /// Where it belongs. The step and the chunk are 0 for a kind that has none.
    pub position: Position,
    /// Its name.
    pub name: &'a str,
    /// How its data is meant.
    pub form: Form,
    /// Its dtype, shape, quantization and token axis.
    pub info: TensorInfo<'a>,
    /// The debug context that it was made under.
    pub origin: Option<Origin<'a>>,
    /// Its statistics, if they were stored.
    pub summary: Option<Summary>,
}

impl<'a> Entry<'a> {
    /// An entry with no origin and no summary.
    #[doc(hidden)]
    pub fn new(kind: Kind, position: Position, name: &'a str, form: Form, info: TensorInfo<'a>) -> Self {
        let step = if kind.has_step() { position.step } else { 0 };
        let chunk = if kind.has_chunk() { position.chunk } else { 0 };
        Self { kind, position: Position { step, chunk, ..position }, name, form, info, origin: None, summary: None }
    }

    /// Whether a summary may stand in for its data. Integers may be tokens, and a few floats are there to be read.
    pub(crate) fn is_bulk(&self) -> bool {
        let is_long_list = self.form == Form::List && self.info.elements() > LONGEST_KEPT_LIST;
        self.form.is_binary() || is_long_list && self.info.dtype().is_float()
    }

    /// The dump's file within a tree, such as `inference/3/chunk_7/output.npy`.
    pub fn path(&self) -> impl fmt::Display + '_ {
        fmt::from_fn(|f| {
            let Position { step, chunk, .. } = self.position;
            match self.kind {
                Kind::Prompt => f.write_str("prompt"),
                Kind::Inputs => write!(f, "inference/{step}"),
                Kind::ChunkOutput => write!(f, "inference/{step}/chunk_{chunk}"),
                Kind::Cache => write!(f, "inference/{step}/chunk_{chunk}/cache_outputs"),
                Kind::Response => write!(f, "inference/{step}/response"),
            }?;
            let extension = match self.form {
                Form::Text | Form::Number | Form::List => "txt",
                Form::Tensor if self.info.dtype().numpy().is_some() => "npy",
                Form::Tensor | Form::Bytes => "bin",
            };
            write!(f, "/{}.{extension}", self.name)
        })
    }
}

/// Both formats refuse the same names, so that any recording can become a tree.
pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let bad = |message| Err(Error::new(Cause::BadName, message));
    if name.len() > MAX_NAME {
        return Err(Error::new(Cause::TooLong, "the name is longer than 251 bytes"));
    }
    let mut parts = name.as_bytes().split(|&byte| byte == b'/');
    if name.starts_with('/') || parts.clone().any(|part| part == b"..") {
        return bad("the name would leave its folder");
    }
    parts.next_back();
    if parts.any(|folder| matches!(folder, b"" | b".")) {
        return bad("the name has an empty subfolder");
    }
    if name.bytes().any(|byte| byte == 0) { bad("the name holds a NUL") } else { Ok(()) }
}

/// A run's id, which is safe as a folder's name.
pub(crate) struct RunId(heapless::String<48>);

impl RunId {
    pub fn new(started_ms: u64, pid: u32) -> Self {
        let mut id = heapless::String::new();
        write_utc(b"%Y%m%d-%H%M%S-", (started_ms / 1000) as i64, &mut |piece| {
            let _ = id.push_str(str::from_utf8(piece).unwrap_or_default());
        });
        let _ = write!(id, "{pid}");
        Self(id)
    }

    /// The id that `bytes` start with, as read from an earlier run.
    pub fn parse_prefix(bytes: &[u8]) -> Option<Self> {
        let length = bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
        str::from_utf8(&bytes[..length]).ok().filter(|id| !id.is_empty())?.try_into().ok().map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::RunId;

    #[test]
    fn an_id_is_the_time_in_utc_and_the_pid() {
        assert_eq!(RunId::new(0, 1).as_str(), "19700101-000000-1");
        assert_eq!(RunId::new(1_709_251_199_999, 4242).as_str(), "20240229-235959-4242");
    }
}
