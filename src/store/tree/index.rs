//! The JSON under `meta/`, as `docs/formats.md` describes it.

use core::fmt::{self, Display, Formatter, from_fn};

use crate::platform::File;
use crate::store::buffered::Buffered;
use crate::store::{Drops, Entry, RunId, RunInfo, Version};
use crate::text::json::{Float, Quoted};
use crate::value::{Error, Origin, Quantization, Summary, TokenAxis};

const OPENING: &str = r#"{"llmdump":"tree","version":"#;
const ID: &str = r#","id":""#;
const BYTES: &str = r#","bytes":"#;
const REPLACES: &str = r#","replaces":true"#;
pub(super) const END: &str = "{\"end\":true}\n";

/// The index, which only ever holds whole lines.
pub(super) struct IndexFile {
    pub file: File,
    pub len: u64,
    /// A line was taken back, and its bytes are still after `len`.
    pub has_debris: bool,
}

impl IndexFile {
    /// Returns the line's length.
    pub fn append(&mut self, line: &dyn Display, buffer: &mut [u8]) -> Result<u64, Error> {
        self.clear_debris()?;
        let mut out = Buffered::new(&self.file, self.len, buffer);
        let end = out.put_text(line).and_then(|()| out.finish()).inspect_err(|_| self.cut_to(self.len))?;
        Ok(end - core::mem::replace(&mut self.len, end))
    }

    pub fn cut_to(&mut self, len: u64) {
        (self.len, self.has_debris) = (len, true);
        let _ = self.clear_debris();
    }

    pub fn clear_debris(&mut self) -> Result<(), Error> {
        if self.has_debris {
            self.file.truncate(self.len)?;
            self.has_debris = false;
        }
        Ok(())
    }
}

pub(super) fn start_line(run: &RunInfo<'_>, version: Version) -> impl Display {
    let RunInfo { id, started_ms, pid, process } = *run;
    let (id, process, version) = (Quoted(id), Quoted(process), version as u32);
    from_fn(move |f| {
        writeln!(f, r#"{OPENING}{version},"id":{id},"started_ms":{started_ms},"pid":{pid},"process":{process}}}"#)
    })
}

pub(super) fn fact_line(key: &str, value: &str) -> impl Display {
    from_fn(move |f| writeln!(f, r#"{{"fact":{},"value":{}}}"#, Quoted(key), Quoted(value)))
}

pub(super) fn drops_object(drops: &Drops) -> impl Display {
    from_fn(|f| {
        f.write_str("{")?;
        for (index, (cause, count)) in drops.iter().enumerate() {
            write!(f, "{}\"{}\":{count}", if index == 0 { "" } else { "," }, cause.name())?;
        }
        f.write_str("}")
    })
}

pub(super) struct DumpLine<'a> {
    pub entry: &'a Entry<'a>,
    /// The file's path and length.
    pub file: Option<(&'a str, u64)>,
    pub replaces: bool,
}

impl Display for DumpLine<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Entry { kind, position, name, form, info, origin, summary } = self.entry;
        write!(f, r#"{{"dump":{},"kind":"{}","sequence":{}"#, Quoted(name), kind.name(), position.sequence)?;
        if kind.has_step() {
            write!(f, r#","step":{}"#, position.step)?;
        }
        if kind.has_chunk() {
            write!(f, r#","chunk":{}"#, position.chunk)?;
        }
        write!(f, r#","form":"{}","dtype":"{}","shape":"#, form.name(), info.dtype())?;
        array(f, info.shape().len(), &|f, axis| info.shape()[axis].fmt(f))?;
        if let Some((path, bytes)) = self.file {
            write!(f, r#","file":{}{BYTES}{bytes}"#, Quoted(path))?;
        }
        if self.replaces {
            f.write_str(REPLACES)?;
        }
        info.quantization().map_or(Ok(()), |value| write_quantization(f, &value))?;
        if let Some(TokenAxis { axis, first_position, padding_before, padding_after }) = info.tokens() {
            write!(f, r#","tokens":{{"axis":{axis},"first_position":{first_position}"#)?;
            write!(f, r#","padding_before":{padding_before},"padding_after":{padding_after}}}"#)?;
        }
        if let Some(Origin { id, path, file, function, line }) = origin {
            let [path, file, function] = [path, file, function].map(Quoted);
            write!(f, r#","context":{{"id":{id},"path":{path},"file":{file},"function":{function},"line":{line}}}"#)?;
        }
        summary.map_or(Ok(()), |value| write_summary(f, &value))?;
        f.write_str("}\n")
    }
}

fn array(f: &mut Formatter<'_>, length: usize, item: &dyn Fn(&mut Formatter<'_>, usize) -> fmt::Result) -> fmt::Result {
    f.write_str("[")?;
    for index in 0..length {
        f.write_str(if index == 0 { "" } else { "," })?;
        item(f, index)?;
    }
    f.write_str("]")
}

fn write_quantization(f: &mut Formatter<'_>, quantization: &Quantization<'_>) -> fmt::Result {
    f.write_str(r#","quantization":{"axis":"#)?;
    match quantization.axis() {
        Some(axis) => axis.fmt(f),
        None => f.write_str("null"),
    }?;
    f.write_str(r#","scales":"#)?;
    array(f, quantization.channels(), &|f, channel| Float(quantization.get(channel).0.into()).fmt(f))?;
    f.write_str(r#","zero_points":"#)?;
    array(f, quantization.channels(), &|f, channel| quantization.get(channel).1.fmt(f))?;
    f.write_str("}")
}

fn write_summary(f: &mut Formatter<'_>, summary: &Summary) -> fmt::Result {
    let [min, max, mean, rms] = [summary.min, summary.max, summary.mean, summary.rms].map(Float);
    let Summary { nans, positive_infinities, negative_infinities, zeros, saturated, hash, .. } = summary;
    write!(f, r#","summary":{{"min":{min},"max":{max},"mean":{mean},"rms":{rms},"nans":{nans}"#)?;
    write!(f, r#","positive_infinities":{positive_infinities},"negative_infinities":{negative_infinities}"#)?;
    write!(f, r#","zeros":{zeros},"saturated":{saturated},"hash":"{hash:016x}"}}"#)
}

/// What an earlier run's index says, as far as moving that run aside needs to know.
pub(super) struct Survey {
    pub id: RunId,
    /// How many files the run may have made outside `meta/`, a torn one included.
    pub files: u64,
}

/// `None` if we did not write `index`.
pub(super) fn survey(index: &File, scratch: &mut [u8]) -> Result<Option<Survey>, Error> {
    let length = index.read_at(0, scratch)?;
    let after_version = scratch[..length]
        .strip_prefix(OPENING.as_bytes())
        .map(|rest| &rest[rest.iter().take_while(|byte| byte.is_ascii_digit()).count()..]);
    let Some(id) = after_version.and_then(|rest| RunId::parse_prefix(rest.strip_prefix(ID.as_bytes())?)) else {
        return Ok(None);
    };
    // Quotes inside strings are escaped, so these patterns can only be keys.
    let mut patterns = [BYTES, REPLACES, END].map(|text| Occurrences { text: text.as_bytes(), matched: 0, count: 0 });
    let mut offset = 0;
    while let length @ 1.. = index.read_at(offset, scratch)? {
        scratch[..length].iter().for_each(|&byte| patterns.iter_mut().for_each(|pattern| pattern.push(byte)));
        offset += length as u64;
    }
    let [written, replaced, ended] = patterns.map(|pattern| pattern.count);
    Ok(Some(Survey { id, files: written.saturating_sub(replaced) + u64::from(ended == 0) }))
}

/// Counts a pattern whose first byte does not recur in it.
struct Occurrences {
    text: &'static [u8],
    matched: usize,
    count: u64,
}

impl Occurrences {
    fn push(&mut self, byte: u8) {
        self.matched =
            if byte == self.text[self.matched] { self.matched + 1 } else { usize::from(byte == self.text[0]) };
        if self.matched == self.text.len() {
            (self.matched, self.count) = (0, self.count + 1);
        }
    }
}
