//! One dump, seen as a row of values for each token.

use std::num::NonZeroU32;

use anyhow::{Context, Result};
use llmdump::{Form, Kind, TensorInfo};

use super::key::{EMBEDDINGS, Key, LOGITS};
use super::timeline::Span;
use crate::run::{Details, Dump, Stored};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Numbers,
    /// Only statistics and a hash were stored.
    Summary,
    /// Text, ids and raw bytes, which are equal or not.
    Opaque,
}

/// The tensor is `[outer, length, inner]`, and indices `skip..skip + count` of its middle axis are tokens.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    pub dump: &'a Dump,
    pub content: Content,
    /// The position of the first token.
    pub first: u64,
    pub count: u32,
    pub skip: u32,
    pub outer: u32,
    pub length: u32,
    pub inner: u32,
    /// The size of a head where the shape shows one, else 0.
    pub head_dim: u32,
    /// Its step's [`Span::fed`].
    pub fed: Option<NonZeroU32>,
}

/// The token axis (none for a single row), the first position, and the indices to skip and to take.
type Placement = (Option<usize>, u64, usize, usize);

impl<'a> Piece<'a> {
    pub fn new(dump: &'a Dump, key: &Key<'_>, details: &Details, span: Span) -> Result<Self> {
        let info = details.info();
        let shape = info.shape();
        let content = match dump.stored {
            _ if !holds_numbers(key, details.form, &info) => Content::Opaque,
            Stored::Data => Content::Numbers,
            _ => Content::Summary,
        };
        let (axis, first, skip, count) = match info.tokens() {
            Some(marked) => {
                let count = shape[marked.axis] - marked.padding_before - marked.padding_after;
                (Some(marked.axis), marked.first_position, marked.padding_before, count)
            }
            None if content == Content::Opaque && !key.kind.has_step() => (None, 0, 0, 1),
            None if content == Content::Opaque => last_row(span),
            None if key.kind == Kind::Cache => place_cache(shape, span),
            None => place(shape, key.kind, span),
        };
        let (outer, length, inner) = match axis {
            Some(axis) => (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()),
            None => (1, 1, info.elements()),
        };
        let mut row_axes = shape.iter().enumerate().filter(|&(at, &size)| Some(at) != axis && size > 1).map(|at| *at.1);
        let head_dim = row_axes.next_back().filter(|_| row_axes.next().is_some()).unwrap_or(0);
        let narrow = |size: usize| u32::try_from(size).context("a tensor has an axis of over 2^32 values");
        narrow(outer * inner)?;
        Ok(Self {
            dump,
            content,
            first,
            // Empty text still differs from other text.
            count: if outer * inner == 0 && content != Content::Opaque { 0 } else { narrow(count)? },
            skip: narrow(skip)?,
            outer: narrow(outer)?,
            length: narrow(length)?,
            inner: narrow(inner)?,
            head_dim: narrow(head_dim)?,
            fed: span.fed.filter(|_| key.kind.has_step()),
        })
    }

    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.count.into())
    }

    pub fn holds(&self, position: u64) -> bool {
        (self.first..self.end()).contains(&position)
    }

    pub fn width(&self) -> usize {
        self.outer as usize * self.inner as usize
    }

    /// Where each of the `outer` parts of a position's row starts, in elements.
    pub fn row_starts(&self, position: u64) -> impl Iterator<Item = usize> + use<> {
        let (length, inner) = (self.length as usize, self.inner as usize);
        let index = self.skip as usize + (position - self.first) as usize;
        (0..self.outer as usize).map(move |outer| (outer * length + index) * inner)
    }
}

fn holds_numbers(key: &Key<'_>, form: Form, info: &TensorInfo<'_>) -> bool {
    let dtype = info.dtype();
    let activation = key.kind.has_chunk() || matches!(key.name, EMBEDDINGS | LOGITS);
    match form {
        Form::Tensor => dtype.is_decodable() && (dtype.is_float() || activation || info.quantization().is_some()),
        Form::List => activation,
        _ => false,
    }
}

fn last_row(span: Span) -> Placement {
    (None, span.end().saturating_sub(1), 0, 1)
}

/// The token axis is the one as long as the step. Without one, the tensor belongs to the step's last token.
fn place(shape: &[usize], kind: Kind, span: Span) -> Placement {
    let axis_of = |size: usize| shape.iter().position(|axis| *axis == size).filter(|_| size > 1 && shape.len() > 1);
    let leading = &shape[..shape.len().saturating_sub(1)];
    let rows: usize = leading.iter().product();
    if rows == 1 {
        last_row(span)
    } else if let Some(axis) = axis_of(span.length) {
        (Some(axis), span.start, span.padding_before, span.count)
    } else if let Some(axis) = axis_of(span.count) {
        (Some(axis), span.start, 0, span.count)
    } else if let Some(axis) = axis_of(rows).filter(|_| kind == Kind::Response && rows < span.count) {
        (Some(axis), span.end() - rows as u64, 0, rows)
    } else {
        last_row(span)
    }
}

/// A cache is `[..., positions, head_dim]`, unless another axis is as long as the sequence so far.
fn place_cache(shape: &[usize], span: Span) -> Placement {
    let Some(usual) = shape.len().checked_sub(2) else { return last_row(span) };
    let whole = |axis: &usize| shape[*axis] > 1 && shape[*axis] as u64 == span.end();
    let axis = (0..=usual).rev().find(whole).unwrap_or(usual);
    let only_new_entries = shape[axis] == span.count;
    (Some(axis), if only_new_entries { span.start } else { 0 }, 0, shape[axis])
}
