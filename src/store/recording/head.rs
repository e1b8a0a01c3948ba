//! What each record's head holds: its encoding, and beside it its decoding.

use super::layout::{Geometry, Span};
use super::varint::Encoder;
use crate::store::{Drops, Entry, RunInfo};

const HAS_QUANTIZATION: u8 = 1;
const HAS_TOKENS: u8 = 2;
const HAS_ORIGIN: u8 = 4;
const HAS_SUMMARY: u8 = 8;

const NO_DATA: u8 = 0;
const WHOLE: u8 = 1;
const CHANGES: u8 = 2;

/// The low bits of a span's first number.
const POINTS_BACK: u64 = 1;
const REPEATS: u64 = 2;

/// How a dump's record holds its data.
pub(super) enum Storage<Spans> {
    NoData,
    Whole,
    Changes(Geometry, Spans),
}

pub(super) fn encode_start(out: &mut Encoder<'_>, run: &RunInfo<'_>) {
    out.text(run.id);
    out.number(run.started_ms);
    out.number(run.pid.into());
    out.text(run.process);
}

pub(super) fn encode_fact(out: &mut Encoder<'_>, key: &str, value: &str) {
    out.text(key);
    out.text(value);
}

pub(super) fn encode_drops(out: &mut Encoder<'_>, drops: &Drops) {
    out.number(drops.iter().count() as u64);
    for (cause, count) in drops.iter() {
        out.byte(cause as u8);
        out.number(count);
    }
}

/// `offset` is the record's own, from which spans count back.
pub(super) fn encode_dump(
    out: &mut Encoder<'_>,
    entry: &Entry<'_>,
    storage: Storage<&mut dyn Iterator<Item = Span>>,
    offset: u64,
) {
    let Entry { kind, position, name, form, info, origin, summary } = entry;
    let (quantization, tokens) = (info.quantization(), info.tokens());
    let flags = quantization.map_or(0, |_| HAS_QUANTIZATION)
        | tokens.map_or(0, |_| HAS_TOKENS)
        | origin.map_or(0, |_| HAS_ORIGIN)
        | summary.map_or(0, |_| HAS_SUMMARY);
    let (dtype, code) = info.dtype().to_wire();
    out.bytes(&[*kind as u8, *form as u8, flags, dtype]);
    [code.into(), position.sequence.into(), position.step, position.chunk]
        .into_iter()
        .for_each(|number| out.number(number));
    out.text(name);
    out.number(info.shape().len() as u64);
    info.shape().iter().for_each(|&size| out.number(size as u64));
    if let Some(quantization) = quantization {
        out.number(quantization.axis().map_or(0, |axis| axis as u64 + 1));
        (0..quantization.channels()).for_each(|channel| out.bytes(&quantization.get(channel).0.to_le_bytes()));
        (0..quantization.channels()).for_each(|channel| out.bytes(&quantization.get(channel).1.to_le_bytes()));
    }
    if let Some(tokens) = tokens {
        let fields =
            [tokens.axis as u64, tokens.first_position, tokens.padding_before as u64, tokens.padding_after as u64];
        fields.into_iter().for_each(|number| out.number(number));
    }
    if let Some(origin) = origin {
        out.number(origin.id);
        [origin.path, origin.file, origin.function].into_iter().for_each(|text| out.text(text));
        out.number(origin.line.into());
    }
    if let Some(summary) = summary {
        [summary.min, summary.max, summary.mean, summary.rms]
            .into_iter()
            .for_each(|value| out.bytes(&value.to_le_bytes()));
        let counts =
            [summary.nans, summary.positive_infinities, summary.negative_infinities, summary.zeros, summary.saturated];
        counts.into_iter().for_each(|count| out.number(count));
        out.bytes(&summary.hash.to_le_bytes());
    }
    match storage {
        Storage::NoData => out.byte(NO_DATA),
        Storage::Whole => out.byte(WHOLE),
        Storage::Changes(Geometry { outer, positions, row_bytes }, spans) => {
            out.byte(CHANGES);
            [outer, positions, row_bytes].into_iter().for_each(|size| out.number(size as u64));
            for Span { count, from, repeats } in spans {
                out.number(u64::from(count) << 2 | from.map_or(0, |_| POINTS_BACK) | if repeats { REPEATS } else { 0 });
                if let Some(place) = from {
                    out.number(offset - place.offset);
                    out.number(place.position.into());
                }
            }
        }
    }
}

#[cfg(feature = "std")]
pub(super) use decoding::*;

#[cfg(feature = "std")]
mod decoding {
    use super::super::layout::Place;
    use super::super::varint::Decoder;
    use super::*;
    use crate::value::{
        Cause, DType, Form, Kind, MAX_RANK, Origin, Position, Quantization, Summary, TensorInfo, TokenAxis,
    };

    pub fn decode_start(mut head: Decoder<'_>) -> Option<RunInfo<'_>> {
        Some(RunInfo { id: head.text()?, started_ms: head.number()?, pid: head.number()?, process: head.text()? })
    }

    pub fn decode_fact(mut head: Decoder<'_>) -> Option<(&str, &str)> {
        Some((head.text()?, head.text()?))
    }

    pub fn decode_drops(mut head: Decoder<'_>) -> Option<Drops> {
        let mut drops = Drops::new();
        for _ in 0..head.number::<u8>()? {
            let number = head.byte()?;
            // A later version's cause is still a drop.
            let cause = Cause::ALL.iter().copied().find(|&cause| cause as u8 == number).unwrap_or(Cause::NewerVersion);
            drops.add(cause, head.number()?);
        }
        Some(drops)
    }

    /// `Some(None)` for a kind, form or storage from a later version. A cache's spans are left for [`decode_span`].
    #[inline(always)] // An entry is some 400 bytes, which each call that returns it copies.
    pub fn decode_dump(mut head: Decoder<'_>) -> Option<Option<(Entry<'_>, Storage<Decoder<'_>>)>> {
        let [kind, form, flags, dtype] = head.array()?;
        let (Some(&kind), Some(&form)) = (Kind::ALL.get(usize::from(kind)), Form::ALL.get(usize::from(form))) else {
            return Some(None);
        };
        let dtype = DType::from_wire(dtype, head.number()?);
        let position = Position { sequence: head.number()?, step: head.number()?, chunk: head.number()? };
        let name = head.text()?;
        let mut shape = [0; MAX_RANK];
        let shape = shape.get_mut(..head.number::<usize>()?)?;
        for size in &mut *shape {
            *size = head.number()?;
        }
        let mut info = TensorInfo::new(dtype, shape).ok()?;
        if flags & HAS_QUANTIZATION != 0 {
            let quantization = match head.number::<usize>()?.checked_sub(1) {
                None => Quantization::per_tensor(f32::from_le_bytes(head.array()?), i32::from_le_bytes(head.array()?)),
                Some(axis) => {
                    let length = shape.get(axis)?.checked_mul(4)?;
                    Quantization::per_axis_bytes(axis, head.bytes(length)?, head.bytes(length)?)
                }
            };
            info = info.with_quantization(quantization).ok()?;
        }
        if flags & HAS_TOKENS != 0 {
            info = info
                .with_tokens(TokenAxis::new(head.number()?, head.number()?).padded(head.number()?, head.number()?))
                .ok()?;
        }
        let mut entry = Entry::new(kind, position, name, form, info);
        if flags & HAS_ORIGIN != 0 {
            let (id, path, file, function) = (head.number()?, head.text()?, head.text()?, head.text()?);
            entry.origin = Some(Origin { id, path, file, function, line: head.number()? });
        }
        if flags & HAS_SUMMARY != 0 {
            let mut float = || head.array().map(f64::from_le_bytes);
            entry.summary = Some(Summary {
                min: float()?,
                max: float()?,
                mean: float()?,
                rms: float()?,
                nans: head.number()?,
                positive_infinities: head.number()?,
                negative_infinities: head.number()?,
                zeros: head.number()?,
                saturated: head.number()?,
                hash: u64::from_le_bytes(head.array()?),
            });
        }
        let storage = match head.byte()? {
            NO_DATA => Storage::NoData,
            WHOLE => Storage::Whole,
            CHANGES if kind != Kind::Cache => return None,
            CHANGES => Storage::Changes(Geometry::new(head.number()?, head.number()?, head.number()?)?, head),
            _ => return Some(None),
        };
        Some(Some((entry, storage)))
    }

    /// A span is never empty, and only points back, so following spans always ends.
    pub fn decode_span(spans: &mut Decoder<'_>, offset: u64) -> Option<Span> {
        let first: u64 = spans.number()?;
        let from = match first & POINTS_BACK {
            0 => None,
            _ => {
                let distance = spans.number::<u64>().filter(|&distance| distance > 0)?;
                Some(Place { offset: offset.checked_sub(distance)?, position: spans.number()? })
            }
        };
        Some(Span {
            count: u32::try_from(first >> 2).ok().filter(|&count| count > 0)?,
            from,
            repeats: first & REPEATS != 0,
        })
    }
}
