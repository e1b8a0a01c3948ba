//! Caches by their changes. Each dump of one repeats the positions before it, so to load them all is quadratic.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use llmdump::{Kind, Tensor, TensorInfo};
use rayon::prelude::*;

use super::parts::Parts;
use super::recording::{Follower, Recording, Window, check_caches};
use super::{Details, Dump, Loaded, Run, Stored};

/// Reads the dumps of one cache a position at a time, and knows which positions each of them changes.
pub struct CacheReader<'run> {
    run: &'run Run,
    follower: Follower,
    recording: Option<&'run Recording>,
    /// The open dump, and what describes one position of it.
    open: Option<(Dump, Details)>,
    row: Vec<u8>,
}

impl<'run> CacheReader<'run> {
    /// With no dump open.
    pub fn new(run: &'run Run) -> Self {
        Self { run, follower: Follower::default(), recording: None, open: None, row: Vec::new() }
    }

    /// Moves to `dump`. `false` unless it is stored by its changes along the window's axis: [`Run::load`] it then.
    pub fn open(&mut self, dump: &Dump, window: Window) -> Result<bool> {
        let before = self.open.take();
        let Some((recording, offset)) = self.run.recording_of(dump) else { return Ok(false) };
        // What the follower remembers is by offset, and so of one file.
        if self.recording.replace(recording).is_some_and(|last| !std::ptr::eq(last, recording)) {
            self.follower = Follower::default();
        }
        let Some(row) = one_position(self.run.describe(dump)?, &window) else { return Ok(false) };
        let is_like_last = before.is_some_and(|(_, last)| last.info() == row.info());
        self.open = self.follower.open(recording, offset, window, is_like_last).then_some((*dump, row));
        Ok(self.open.is_some())
    }

    /// In order, the positions that may differ from those of the dump that was open before: all, if none was.
    pub fn changed(&self) -> &[Range<u64>] {
        &self.follower.changed
    }

    /// One position of the open dump: a tensor of its shape, but for a token axis of 1. Checksums are checked.
    pub fn row(&mut self, position: u64) -> Result<Tensor<'_>> {
        let (dump, details) = self.open.as_ref().context("no dump is open")?;
        let recording = self.recording.context("no dump is open")?;
        self.run.about(dump, self.follower.read(recording, position, &mut self.row))?;
        Ok(Tensor::from_info(details.info(), &self.row)?)
    }
}

/// `None` if the window fits no axis, or if a position does not stand alone, as one with a scale of its own.
fn one_position(details: Details, window: &Window) -> Option<Details> {
    let (info, mut shape) = (details.info(), details.info().shape().to_vec());
    let is_it = |&axis: &usize| shape[axis] == window.length && shape[..axis].iter().product::<usize>() == window.outer;
    let axis = (0..shape.len()).find(is_it)?;
    shape[axis] = 1;
    let layout = TensorInfo::new(info.dtype(), &shape).ok()?;
    let (per_block, bits) = info.dtype().block()?;
    let is_whole_bytes = (shape[axis..].iter().product::<usize>() * bits).is_multiple_of(8 * per_block);
    is_whole_bytes.then(|| details.reshaped(layout).ok())?
}

impl Run {
    /// The recording that holds a cache, and its offset there.
    fn recording_of(&self, dump: &Dump) -> Option<(&Recording, u64)> {
        (dump.kind == Kind::Cache && dump.stored == Stored::Data).then_some(())?;
        let whole: &dyn Any = &*self.source;
        let (source, own) =
            whole.downcast_ref::<Parts>().map_or(Some((&*self.source, *dump)), |parts| parts.source_of(dump))?;
        Some(((source as &dyn Any).downcast_ref()?, own.locator))
    }

    /// Returns a test of whether a dump can be loaded. It is quick, but knows only of caches in a recording.
    pub(crate) fn check_caches(&self) -> Result<impl Fn(&Dump) -> Option<bool> + Sync> {
        let mut caches = BTreeMap::<_, (_, Vec<_>)>::new();
        let cache =
            |dump: &Dump, recording| (std::ptr::from_ref::<Recording>(recording).addr(), dump.chunk, dump.name_id);
        for dump in self.dumps() {
            let Some((recording, offset)) = self.recording_of(dump) else { continue };
            caches.entry(cache(dump, recording)).or_insert((recording, Vec::new())).1.push(offset);
        }
        let check = |(cache, (recording, offsets)): (_, (_, Vec<_>))| {
            Ok((cache, (check_caches(recording, offsets.iter().copied())?, offsets)))
        };
        let caches: BTreeMap<_, _> =
            self.workers()?.install(|| caches.into_par_iter().map(check).collect::<Result<_>>())?;
        Ok(move |dump: &Dump| {
            let (recording, offset) = self.recording_of(dump)?;
            let (verdicts, offsets) = caches.get(&cache(dump, recording))?;
            verdicts[offsets.binary_search(&offset).ok()?]
        })
    }

    /// The stored values of only those positions that no earlier dump had, as one row. `None` unless
    /// the dump is a sound record of a cache's changes.
    pub(crate) fn new_values(&self, dump: &Dump, details: &Details) -> Option<Loaded<'_>> {
        let ((recording, offset), dtype) = (self.recording_of(dump)?, details.info().dtype());
        let (spans, (per_block, bits)) = (recording.spans(offset)?, dtype.block()?);
        (spans.geometry.row_bytes * 8).is_multiple_of(bits).then_some(())?;
        let data = recording.if_unchanged(recording.own_data(spans.offset, spans.frame)).ok()??;
        Loaded::new(Details::flat(details.form, dtype, data.len() * 8 / bits * per_block).ok()?, data).ok()
    }
}
