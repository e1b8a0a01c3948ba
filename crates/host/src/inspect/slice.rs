//! NumPy's basic slicing: `0, -1, ::2, ...`.

use anyhow::{Context, Result, bail, ensure};
use llmdump::{Summary, Tensor};

use crate::run::Loaded;
use crate::run::values::Values;

enum Item {
    Index(i64),
    Range { start: Option<i64>, stop: Option<i64>, step: i64 },
}

const WHOLE: Item = Item::Range { start: None, stop: None, step: 1 };

/// What is taken of one axis.
#[derive(Debug, PartialEq)]
struct Taken {
    start: usize,
    step: isize,
    /// `None` for an index, which removes the axis.
    count: Option<usize>,
}

/// A slice, fitted to a shape.
pub struct Slice(Vec<Taken>);

impl Slice {
    /// Reads `text`, with or without its brackets, for a tensor of `shape`.
    pub fn parse(text: &str, shape: &[usize]) -> Result<Self> {
        let text = text.trim();
        let text = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text).trim();
        let parts: Vec<_> = text.split_terminator(',').map(str::trim).collect();
        let given = parts.iter().filter(|part| **part != "...").count();
        ensure!(parts.len() - given <= 1, "it has more than one `...`");
        let spare = shape
            .len()
            .checked_sub(given)
            .with_context(|| format!("it has {given} axes, but the shape is {shape:?}"))?;
        let mut items = Vec::new();
        for part in parts {
            if part == "..." { items.extend((0..spare).map(|_| WHOLE)) } else { items.push(Item::parse(part)?) }
        }
        items.resize_with(shape.len(), || WHOLE);
        let axes = items.iter().zip(shape).enumerate();
        axes.map(|(axis, (item, &size))| item.fit(size).with_context(|| format!("axis {axis}")))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Statistics of the slice of `values`, which are `loaded`'s. Saturation and the hash are of the stored values.
    pub fn statistics(&self, loaded: &Loaded<'_>, values: &Values<'_>, is_whole: bool) -> Result<Summary> {
        let mut summary = Summary::of(&self.view(values)?);
        let stored = if is_whole {
            Summary::of(&loaded.tensor())
        } else {
            // A slice of blocks has no stored values of its own.
            let stored = Values::of(loaded, true)?;
            if stored.info.shape() == values.info.shape() { Summary::of(&self.view(&stored)?) } else { summary }
        };
        (summary.saturated, summary.hash) = (stored.saturated, stored.hash);
        Ok(summary)
    }

    /// A view of `values`, which have the shape that this slice was fitted to.
    pub fn view<'a>(&self, values: &'a Values<'_>) -> Result<Tensor<'a>> {
        let (mut shape, mut strides) = (Vec::new(), Vec::new());
        let (mut dense_stride, mut lowest) = (1, 0);
        for (Taken { start, step, count }, size) in self.0.iter().zip(values.info.shape()).rev() {
            let last = start.saturating_add_signed(step * count.unwrap_or(1).saturating_sub(1) as isize);
            lowest += last.min(*start) * dense_stride;
            if let Some(count) = count {
                shape.insert(0, *count);
                strides.insert(0, step * dense_stride as isize);
            }
            dense_stride *= size;
        }
        let width = values.bytes.len() / values.info.elements().max(1);
        let data = values.bytes.get(lowest * width..).unwrap_or_default();
        Ok(Tensor::strided(values.info.dtype(), data, &shape, &strides)?)
    }

    /// The index in the whole tensor of the view's element that is `position`th in row-major order.
    pub fn locate(&self, mut position: usize) -> Vec<usize> {
        let mut index = vec![0; self.0.len()];
        for (along, taken) in index.iter_mut().zip(&self.0).rev() {
            let count = taken.count.unwrap_or(1).max(1);
            *along = taken.start.saturating_add_signed(taken.step * (position % count) as isize);
            position /= count;
        }
        index
    }
}

impl Item {
    fn parse(text: &str) -> Result<Self> {
        let numbers = text.split(':').map(str::trim).map(|part| (!part.is_empty()).then(|| part.parse()).transpose());
        Ok(match numbers.collect::<Result<Vec<Option<i64>>, _>>().as_deref() {
            Ok(&[Some(index)]) => Self::Index(index),
            Ok(&[start, stop]) => Self::Range { start, stop, step: 1 },
            Ok(&[_, _, Some(0)]) => bail!("a step cannot be 0"),
            Ok(&[start, stop, step]) => Self::Range { start, stop, step: step.unwrap_or(1) },
            _ => bail!("`{text}` is not an index, start:stop:step or `...`"),
        })
    }

    fn fit(&self, size: usize) -> Result<Taken> {
        let size = size as i128;
        let from_end = |index: i64| i128::from(index) + if index < 0 { size } else { 0 };
        match *self {
            Self::Index(index) => {
                ensure!((0..size).contains(&from_end(index)), "index {index} is outside its size, {size}");
                Ok(Taken { start: from_end(index) as usize, step: 1, count: None })
            }
            Self::Range { start, stop, step } => {
                let (first, end) = if step > 0 { (0, size) } else { (size - 1, -1) };
                let bound = |index: i64| from_end(index).clamp(first.min(end), first.max(end));
                let (start, stop) = (start.map_or(first, bound), stop.map_or(end, bound));
                let distance = ((stop - start) * i128::from(step.signum())).max(0).unsigned_abs();
                let count = distance.div_ceil(step.unsigned_abs().into()) as usize;
                // A step that is never taken may be too large to multiply by.
                let step = if count > 1 { step as isize } else { 1 };
                Ok(Taken { start: if count > 0 { start as usize } else { 0 }, step, count: Some(count) })
            }
        }
    }
}
