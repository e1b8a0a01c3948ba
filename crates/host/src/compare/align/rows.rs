//! Reads a series by position, whichever dumps hold it.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, anyhow};
use llmdump::{DType, Kind, Tensor};

use super::grid;
use super::key::{Key, Role};
use super::piece::{Content, Piece};
use super::side::{Series, Side};
use crate::run::{CacheReader, Dump, Loaded, Window};
use crate::verdict::Stage;

/// How to put each head of a row into the reference's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reorder {
    /// From rotary pairs side by side to pairs half a head apart.
    Split {
        head_dim: usize,
    },
    Interleave {
        head_dim: usize,
    },
}

impl Reorder {
    fn apply<T: Copy>(self, row: &mut [T]) {
        let (Self::Split { head_dim } | Self::Interleave { head_dim }) = self;
        let mut before = Vec::new();
        for head in row.chunks_exact_mut(head_dim).filter(|_| head_dim % 2 == 0) {
            head.clone_into(&mut before);
            for paired in 0..head_dim {
                let apart = paired / 2 + paired % 2 * (head_dim / 2);
                match self {
                    Self::Split { .. } => head[apart] = before[paired],
                    Self::Interleave { .. } => head[paired] = before[apart],
                }
            }
        }
    }
}

/// A series as it is to be compared.
#[derive(Clone, Copy)]
pub struct Track<'a> {
    pub side: &'a Side<'a>,
    pub series: &'a Series<'a>,
    pub reorder: Option<Reorder>,
}

impl<'a> Track<'a> {
    pub fn new(side: &'a Side<'a>, series: &'a Series<'a>) -> Self {
        Self { side, series, reorder: None }
    }

    /// The name that it was dumped under.
    pub fn name(&self) -> &'a str {
        self.side.run.name(self.series.first)
    }

    /// The dump of `step`, or the first if there is none.
    pub fn dump_at(&self, step: u64) -> &'a Dump {
        self.series.of_step(step).last().map_or(self.series.first, |piece| piece.dump)
    }

    pub fn stage(&self) -> Stage {
        match self.series.key.kind {
            Kind::Prompt => Stage::Tokens,
            Kind::Inputs if self.series.key.name.contains("token") => Stage::Tokens,
            Kind::Inputs => Stage::Embeddings,
            Kind::Response if self.series.pieces.iter().all(|piece| piece.content == Content::Opaque) => Stage::Sampler,
            Kind::Response => Stage::Head,
            _ => Stage::Layer,
        }
    }

    pub fn chunk(&self) -> Option<u64> {
        self.series.first.kind.has_chunk().then_some(self.series.first.chunk)
    }
}

/// One token's values, and how finely they were stored.
#[derive(Clone, Default)]
pub struct Row {
    pub values: Vec<f32>,
    /// The root mean square of the rounding error, as a share of the value.
    pub relative_rounding: f32,
    /// The same for integers, in the values' units.
    pub absolute_rounding: f32,
    /// Whether the stored type has more digits than `values`.
    pub is_narrowed: bool,
    /// Whether they are an NPU's integers, with nothing to say what they are worth.
    pub lacks_scale: bool,
}

pub struct Cursor<'a> {
    track: Track<'a>,
    /// By their first position, without those that a later step went back over.
    by_first: BTreeMap<u64, &'a Piece<'a>>,
    open: Option<(&'a Piece<'a>, Result<Loaded<'a>>)>,
    cache: CacheReader<'a>,
    /// The piece that `cache` has open.
    followed: Option<&'a Piece<'a>>,
}

impl<'a> Cursor<'a> {
    pub fn new(track: Track<'a>) -> Self {
        let mut by_first = BTreeMap::new();
        for piece in &track.series.pieces {
            by_first.split_off(&piece.first);
            by_first.insert(piece.first, piece);
        }
        Self { track, by_first, open: None, cache: CacheReader::new(track.side.run), followed: None }
    }

    /// The piece of the same step, positions and tokens as `like`, and if possible of its form.
    pub fn twin(&self, like: &Piece<'_>) -> Option<&'a Piece<'a>> {
        let is_twin = |piece: &&Piece<'_>| {
            (piece.first, piece.count) == (like.first, like.count)
                && piece.fed.zip(like.fed).is_none_or(|(a, b)| a == b)
        };
        let pieces = self.track.series.of_step(like.dump.step).iter();
        pieces.filter(is_twin).max_by_key(|piece| piece.dump.form == like.dump.form)
    }

    /// Whether no later step does `position` again.
    pub fn is_final(&self, piece: &Piece<'_>, position: u64) -> bool {
        position < self.track.side.timeline.span(piece.dump.step).redone_from
    }

    pub fn covering(&self, position: u64) -> Option<&'a Piece<'a>> {
        let (_, piece) = self.by_first.range(..=position).next_back()?;
        (piece.holds(position) && self.is_final(piece, position)).then_some(piece)
    }

    /// The piece to set beside `like` at `position`. A twin is best, since a cache may change from step to step.
    pub fn find(&self, like: &Piece<'_>, position: u64) -> Option<&'a Piece<'a>> {
        self.twin(like).or_else(|| self.covering(position))
    }

    /// Moves on to a cache's next dump, and gives the positions that may differ from the last. `None` if any may.
    pub fn follow(&mut self, piece: &'a Piece<'a>) -> Option<&[Range<u64>]> {
        let [outer, length, skip] = [piece.outer, piece.length, piece.skip].map(|size| size as usize);
        let window = Window { outer, length, skip, positions: piece.first..piece.end() };
        // Any error shows when a row is read.
        self.followed = self.cache.open(piece.dump, window).unwrap_or(false).then_some(piece);
        self.followed.map(|_| self.cache.changed())
    }

    /// A tensor that holds the row of `position`, and where each part of that starts.
    fn tensor(
        &mut self,
        piece: &'a Piece<'a>,
        position: u64,
    ) -> Result<(Tensor<'_>, impl Iterator<Item = usize> + use<>)> {
        if self.followed.is_some_and(|followed| std::ptr::eq(followed, piece)) {
            let alone = Piece { first: position, skip: 0, length: 1, ..*piece };
            return Ok((self.cache.row(position)?, alone.row_starts(position)));
        }
        // The last one goes first: it may be a cache that was rebuilt on the heap.
        let kept = self.open.take().filter(|open| std::ptr::eq(open.0, piece));
        let open = match kept {
            Some(open) => open,
            None => (piece, self.track.side.run.load(piece.dump)),
        };
        let loaded = self.open.insert(open).1.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        Ok((loaded.tensor(), piece.row_starts(position)))
    }

    pub fn read(&mut self, piece: &'a Piece<'a>, position: u64, row: &mut Row) -> Result<()> {
        let is_on_grid =
            self.track.side.hides_integers && matches!(self.track.series.key.role(), Role::Embeddings | Role::Layer);
        let fitted_scale = self.track.series.fitted_scale.get();
        let (tensor, starts) = self.tensor(piece, position)?;
        row.is_narrowed =
            matches!(tensor.info().dtype(), DType::F64 | DType::I64 | DType::U64 | DType::I32 | DType::U32);
        row.values.resize(piece.width(), 0.0);
        for (start, part) in starts.zip(row.values.chunks_exact_mut(piece.inner as usize)) {
            tensor.dequantize_into(start, part)?;
        }
        row.relative_rounding = relative_rounding(tensor.info().dtype(), &row.values);
        row.absolute_rounding = tensor.info().quantization().map_or(0.0, |quantization| {
            let channels = quantization.channels();
            let squares: f32 = (0..channels).map(|channel| quantization.get(channel).0.powi(2)).sum();
            (squares / channels as f32 / 12.0).sqrt()
        });
        let is_bare = matches!(tensor.info().dtype(), DType::I16 | DType::I8) && tensor.info().quantization().is_none();
        row.lacks_scale = is_bare && fitted_scale.is_none();
        if let Some(scale) = fitted_scale.filter(|_| is_bare) {
            row.values.iter_mut().for_each(|value| *value *= scale);
            row.absolute_rounding = scale / 12f32.sqrt();
        }
        if is_on_grid && row.absolute_rounding == 0.0 {
            row.absolute_rounding = grid::rounding(&row.values, row.relative_rounding).unwrap_or(0.0);
        }
        if let Some(reorder) = self.track.reorder {
            reorder.apply(&mut row.values);
        }
        Ok(())
    }

    /// Reads the row that belongs beside `like`, and says whether there is one.
    pub fn read_beside(&mut self, like: &Piece<'_>, position: u64, row: &mut Row) -> Result<bool> {
        match self.find(like, position).filter(|piece| piece.content == Content::Numbers) {
            Some(piece) => self.read(piece, position, row).map(|()| true),
            None => Ok(false),
        }
    }

    /// `row` as just read, with the digits that `f32` dropped from wider types.
    pub fn widen(&mut self, piece: &'a Piece<'a>, position: u64, row: &Row) -> Result<Vec<f64>> {
        if !row.is_narrowed {
            return Ok(row.values.iter().copied().map(f64::from).collect());
        }
        let (tensor, starts) = self.tensor(piece, position)?;
        let indices = starts.flat_map(|start| start..start + piece.inner as usize);
        let mut values: Vec<f64> = indices.map(|index| tensor.dequantized(index).unwrap_or(f64::NAN)).collect();
        if let Some(reorder) = self.track.reorder {
            reorder.apply(&mut values);
        }
        Ok(values)
    }
}

/// How many layers vote. One faulty layer cannot turn that vote, so its own rounding still shows.
const VOTERS: usize = 5;

/// Whether the layers' outputs are whole multiples of a step that their dumps don't state.
pub fn hides_integers(side: &Side<'_>) -> bool {
    let is_on_grid = |chunk: &u64| {
        let track = Track::new(side, &side.series[&Key::output(*chunk)]);
        let mut row = Row::default();
        let last = track.series.pieces.iter().rfind(|piece| piece.content == Content::Numbers && piece.count > 0);
        last.is_some_and(|piece| Cursor::new(track).read(piece, piece.end() - 1, &mut row).is_ok())
            && row.absolute_rounding == 0.0
            && !row.lacks_scale
            && grid::rounding(&row.values, row.relative_rounding).is_some()
    };
    let chunks = side.chunks();
    let voters = chunks.iter().step_by(chunks.len().div_ceil(VOTERS).max(1));
    let count = voters.len();
    count > 1 && voters.filter(|chunk| !is_on_grid(chunk)).nth((count - 1) / 2).is_none()
}

fn relative_rounding(dtype: DType, values: &[f32]) -> f32 {
    let mantissa_bits = match (dtype, dtype.block()) {
        // A block's scale fits its largest value, which is a few times the typical one.
        (DType::Ggml(_), Some((elements, bits))) => return (1.0 - bits as f32 / elements as f32).exp2(),
        // Runtimes often widen 16-bit results in order to dump them.
        (DType::F32 | DType::F64, _) => {
            match values.iter().fold(0, |all, value| all | value.to_bits()).trailing_zeros() {
                16.. => 7,
                13.. => 10,
                _ => 23,
            }
        }
        _ => match dtype.mantissa_bits() {
            Some(bits) => bits.into(),
            None => return 0.0,
        },
    };
    0.5f32.powi(mantissa_bits + 1) / 3f32.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_rotary_orders_undo_each_other() {
        let mut row = [0, 1, 2, 3, 4, 5, 10, 11, 12, 13, 14, 15];
        Reorder::Split { head_dim: 6 }.apply(&mut row);
        assert_eq!(row, [0, 2, 4, 1, 3, 5, 10, 12, 14, 11, 13, 15]);
        Reorder::Interleave { head_dim: 6 }.apply(&mut row);
        assert_eq!(row, [0, 1, 2, 3, 4, 5, 10, 11, 12, 13, 14, 15]);
    }
}
