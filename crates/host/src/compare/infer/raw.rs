//! A series of dumps that nothing describes.

use std::collections::BTreeMap;
use std::ops::Range;

use llmdump::{DType, Form, Kind, Tensor};

use crate::compare::align::{Piece, Role, Series, Side, Span};
use crate::run::{Format, Loaded, Stored};

/// The side of a token axis that holds no token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pad {
    Left,
    Right,
}

impl Pad {
    pub const BOTH: [Self; 2] = [Self::Left, Self::Right];

    pub fn word(self) -> &'static str {
        if self == Self::Left { "left" } else { "right" }
    }

    /// Where the newest `tokens` are among `rows`.
    pub fn held(self, tokens: usize, rows: usize) -> Range<usize> {
        if self == Self::Left { rows.saturating_sub(tokens)..rows } else { 0..tokens.min(rows) }
    }
}

pub struct Raw<'a> {
    pub side: &'a Side<'a>,
    pub series: &'a Series<'a>,
    /// By step.
    pub dumps: Vec<RawDump<'a>>,
}

pub struct RawDump<'a> {
    pub piece: &'a Piece<'a>,
    pub span: Span,
    pub bytes: usize,
}

pub fn was_raw(series: &Series<'_>) -> bool {
    series.first.form == Form::Bytes
}

pub fn size_of(dtype: DType) -> usize {
    dtype.block().map_or(1, |(_, bits)| bits / 8)
}

pub fn decode(bytes: &[u8], dtype: DType) -> Vec<f32> {
    let mut values = vec![0.0; bytes.len() / size_of(dtype)];
    let read = Tensor::from_bytes(dtype, bytes, &[values.len()]).and_then(|it| it.dequantize_into(0, &mut values));
    read.map(|()| values).unwrap_or_default()
}

impl<'a> Raw<'a> {
    /// The embeddings, the chunks' outputs and the logits, in that order.
    pub fn stages(side: &'a Side<'a>) -> Vec<Self> {
        Self::all(side, |series| series.key.role().is_stage())
    }

    pub fn caches(side: &'a Side<'a>) -> Vec<Self> {
        Self::all(side, |series| series.key.kind == Kind::Cache)
    }

    fn all(side: &'a Side<'a>, is_wanted: impl Fn(&Series<'_>) -> bool) -> Vec<Self> {
        let is_raw = |piece: &Piece<'_>| side.run.describe(piece.dump).is_ok_and(|details| details.form == Form::Bytes);
        // A writer that keeps no index may have died in its last file.
        let may_be_torn = side.run.dumps().last().filter(|_| side.run.catalog().format == Format::PlainTree);
        let raw = |series: &'a Series<'a>| {
            let ends = [series.pieces.first()?, series.pieces.last()?];
            let has_data = series.pieces.iter().any(|piece| piece.dump.stored == Stored::Data);
            (has_data && ends.into_iter().all(is_raw)).then_some(())?;
            let pieces = series.pieces.iter().filter(|it| series.pieces.len() == 1 || Some(it.dump) != may_be_torn);
            let dump = |piece| RawDump { piece, span: side.timeline.span(piece.dump.step), bytes: piece.width() };
            Some(Self { side, series, dumps: pieces.map(dump).collect() })
        };
        side.series.values().filter(|series| was_raw(series) && is_wanted(series)).filter_map(raw).collect()
    }

    pub fn role(&self) -> Role {
        self.series.key.role()
    }

    pub fn address(&self) -> String {
        self.side.run.address(self.series.first)
    }

    pub fn load(&self, dump: &RawDump<'_>) -> Option<Loaded<'a>> {
        self.side.run.load(dump.piece.dump).ok().filter(|loaded| loaded.bytes().len() == dump.bytes)
    }

    /// The bytes of each of `positions`, were the rows that long and padded on that side.
    pub fn rows(&self, positions: &[u64], row_bytes: usize, pad: Pad) -> BTreeMap<u64, Vec<u8>> {
        let mut found = BTreeMap::new();
        for dump in &self.dumps {
            let held = pad.held(dump.span.count, dump.bytes / row_bytes);
            let first = dump.span.end().saturating_sub(held.len() as u64);
            let mut wanted = positions.iter().filter(|at| (first..dump.span.end()).contains(at)).peekable();
            let Some(loaded) = wanted.peek().and_then(|_| self.load(dump)) else { continue };
            let row =
                |at: u64| loaded.bytes()[(held.start + (at - first) as usize) * row_bytes..][..row_bytes].to_vec();
            found.extend(wanted.map(|at| (*at, row(*at))));
        }
        found
    }
}
