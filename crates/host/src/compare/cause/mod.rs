//! Looks at the wrong values for a likely cause.

use std::ops::Range;

use llmdump::DType;

use super::align::{Alignment, Cursor, Pair, Role, Row};
use super::judge::Fault;
use super::limits::{FEW_TOKENS, FLOOR};
use super::math::{distance, dot, is_permutation, median, norm, share, subtract};
use super::measure::{Flaw, Reader, Readers, View};
use super::signs::growth;
use crate::verdict::Cause;

/// The most values of one run that are held at once.
const MAX_VALUES: usize = 1 << 21;
/// A hint has to leave at most this share of the error's length: one that is wrong costs more than none.
const MOST: f32 = 1.0 / 2.0;
/// The same where a near miss is common.
const NEARLY_ALL: f32 = 1.0 / 4.0;
const F16_MAX: f32 = 65504.0;

fn cause(code: &str, text: impl Into<String>) -> Option<Cause> {
    Some(Cause { code: code.into(), text: text.into(), ..Cause::default() })
}

pub fn of_flaw(flaw: Flaw) -> Cause {
    let code = match flaw {
        Flaw::Nan => "nan",
        Flaw::Infinity => "overflow",
        Flaw::Zeros => "zeros",
    };
    Cause { code: code.into(), text: format!("it holds {}", flaw.words()), ..Cause::default() }
}

/// The wrong cells one after the other, and what they should have been.
#[derive(Default)]
struct Sample {
    width: usize,
    ours: Vec<f32>,
    right: Vec<f32>,
    /// The same less their inputs. Empty without a residual connection.
    our_update: Vec<f32>,
    update: Vec<f32>,
    /// For each cell, the length of the error that noise explains.
    noise: Vec<f32>,
    /// Whether the dump's type ends at its largest value.
    is_at_limit: bool,
}

pub fn find<'a>(alignment: &Alignment<'a>, pair: &Pair<'a>, fault: &Fault) -> Option<Cause> {
    if let Some(whole) = fault.whole {
        return match (whole.more_infinities, whole.more_nans) {
            (true, _) => cause("overflow", "an overflow: it holds infinities"),
            (_, true) => cause("nan", "it holds NaN"),
            _ => whole.statistics.filter(|[ours, _]| ours.rms == 0.0).and(cause("zeros", "it is all zeros")),
        };
    }
    let sample = Sample::read(alignment, pair, fault).filter(|sample| !sample.ours.is_empty())?;
    // In later layers the first token is idle or massive, so that any fault spares it.
    let spares_first = fault.positions.first() == Some(&1) && fault.positions.len() >= FEW_TOKENS;
    let is_attention = pair.layers == Some((0, 0)) && (fault.finding.is("attention") || spares_first);
    let attention = "the first token is right and later ones are not: look at positions, RoPE, the mask and the cache";
    (sample.non_finite())
        .or_else(|| sample.zeros())
        .or_else(|| sample.saturation())
        .or_else(|| {
            let (places, way) = (fault.shift?.abs(), if fault.shift? > 0 { "end" } else { "start" });
            cause("shift", format!("the values of each row are moved by {places} towards its {way}"))
        })
        .or_else(|| misplaced(pair, fault))
        .or_else(|| sample.permutation())
        .or_else(|| sample.skipped())
        .or_else(|| sample.scale())
        .or_else(|| sample.offset())
        .or_else(|| {
            let Range { start, end } = fault.channels.clone()?;
            cause(
                "channels",
                format!("the error is in channels {start}-{}: look at a kernel's last tile or a cut weight", end - 1),
            )
        })
        .or_else(|| cause("attention", attention).filter(|_| is_attention))
}

impl Sample {
    fn read<'a>(alignment: &Alignment<'a>, pair: &Pair<'a>, fault: &Fault) -> Option<Self> {
        let piece = pair.run.series.of_step(fault.step).last()?;
        let mut readers = Readers::new(alignment, pair);
        let mut sample = Self { width: fault.width.max(1), ..Self::default() };
        for cell in fault.cells.iter().take((MAX_VALUES / sample.width).max(1)) {
            (readers.read(piece, cell.position).ok()? && readers.fit_widths()).then_some(())?;
            // The baseline shares more of the run's noise, if it is the closer.
            let is_closer = fault.finding.view == View::Direct
                || cell.baseline.is_some_and(|(_, direct)| direct.error < cell.gap.error);
            let right = readers
                .baseline
                .as_ref()
                .filter(|baseline| is_closer && baseline.has_row)
                .unwrap_or(&readers.reference);
            let start = cell.head.unwrap_or(0) as usize * sample.width;
            let keep = |reader: &Reader<'_>, values: &mut Vec<f32>, update: &mut Vec<f32>| {
                let row = reader.row.values.get(start..start + fault.width)?;
                values.extend(row);
                if pair.role == Role::Layer && reader.has_input && reader.input.values.len() == row.len() {
                    update.extend(row.iter().zip(&reader.input.values).map(|(output, input)| output - input));
                }
                Some(())
            };
            keep(&readers.run, &mut sample.ours, &mut sample.our_update)?;
            keep(right, &mut sample.right, &mut sample.update)?;
            // `max` turns the NaN of a missing input into 0.
            let noise = cell.view(View::Noise).map_or(cell.gap.inherited.max(0.0), |noise| noise.added);
            sample.noise.push(noise.hypot(cell.gap.floor));
        }
        let largest = sample.largest();
        let details = pair.run.side.run.describe(piece.dump).ok()?;
        let (scale, zero_point) = details.info().quantization().map_or((1.0, 0), |quantization| quantization.get(0));
        let at_limit = |limit: &f32| ((limit - zero_point as f32) * scale).abs() == largest;
        sample.is_at_limit = largest == F16_MAX || limits(details.info().dtype()).iter().any(at_limit);
        Some(sample)
    }

    fn largest(&self) -> f32 {
        self.ours.iter().fold(0.0, |largest, value| value.abs().max(largest))
    }

    fn pairs(&self) -> impl Iterator<Item = (f32, f32)> + Clone {
        self.ours.iter().copied().zip(self.right.iter().copied())
    }

    /// How many values `is_picked` picks, if they carry most of the error.
    fn explained_by(&self, is_picked: impl Fn(f32, f32) -> bool) -> Option<usize> {
        let picked = self.pairs().filter(|(ours, right)| is_picked(*ours, *right));
        let energy: f32 = picked.clone().map(|(ours, right)| (ours - right).powi(2)).sum();
        (energy > distance(&self.ours, &self.right).powi(2) / 2.0).then(|| picked.count())
    }

    fn non_finite(&self) -> Option<Cause> {
        let infinities = self.pairs().filter(|(ours, right)| ours.is_infinite() && ours != right).count();
        let nans = self.pairs().filter(|(ours, right)| ours.is_nan() && !right.is_nan()).count();
        let largest =
            self.right.iter().filter(|value| value.is_finite()).fold(0f32, |most, value| value.abs().max(most));
        let beyond = if largest > F16_MAX {
            format!("; the reference reaches {largest:.0}, more than f16 holds")
        } else {
            String::new()
        };
        match (infinities, nans) {
            (0, 0) => None,
            (0, _) => cause("nan", format!("NaN in {nans} of {} values{beyond}", self.ours.len())),
            _ => cause(
                "overflow",
                format!("an overflow: infinity in {infinities} of {} values{beyond}", self.ours.len()),
            ),
        }
    }

    fn zeros(&self) -> Option<Cause> {
        let count = self.explained_by(|ours, right| ours == 0.0 && right != 0.0)?;
        let is_dead = |channel: &usize| self.ours.iter().skip(*channel).step_by(self.width).all(|value| *value == 0.0);
        let dead: Vec<usize> = (0..self.width).filter(is_dead).collect();
        let text = match dead[..] {
            _ if dead.len() == self.width => "the values are all zeros, as if never written".to_owned(),
            [first, .., last] if last - first + 1 == dead.len() => format!("channels {first}-{last} are zeros"),
            // One value among few can be 0 by a swap.
            _ if self.permutation().is_some() => return None,
            _ => format!("zeros in {count} of {} values", self.ours.len()),
        };
        cause("zeros", text)
    }

    fn saturation(&self) -> Option<Cause> {
        let (low, high) = self.ours.iter().fold((0f32, 0f32), |(low, high), value| (low.min(*value), high.max(*value)));
        let count = self.explained_by(|ours, right| ours == high && right > high || ours == low && right < low)?;
        // Every tensor has extremes, but two values rarely share one.
        let largest = self.largest();
        let is_flat = count > 2
            || count == 2 && (high == -low || self.ours.iter().filter(|value| value.abs() == largest).count() > 1);
        let text = format!("saturation: {count} of {} values stop at ±{largest}", self.ours.len());
        cause("saturation", text).filter(|_| is_flat || self.is_at_limit)
    }

    fn permutation(&self) -> Option<Cause> {
        let rows = self.ours.chunks(self.width).zip(self.right.chunks(self.width));
        let permuted = rows.clone().filter(|(ours, right)| is_permutation(ours, right)).count();
        if permuted * 2 >= rows.len() {
            cause("permutation", "the values are permuted: each row holds the right ones in another order")
        } else {
            cause("permutation", "the values are permuted among the tokens or heads")
                .filter(|_| is_permutation(&self.ours, &self.right))
        }
    }

    fn skipped(&self) -> Option<Cause> {
        let is_skipped = norm(&self.our_update) < norm(&self.update) * NEARLY_ALL.powi(2);
        cause("skipped", "the layer passed its input on unchanged").filter(|_| is_skipped)
    }

    /// The median row's gain, and the share of its error that the gain leaves, if most values have that gain.
    fn gain(&self, ours: &[f32], right: &[f32]) -> Option<(f32, f32)> {
        let rows = ours.chunks(self.width).zip(right.chunks(self.width));
        let gain = median(rows.clone().map(|(ours, right)| dot(ours, right) / dot(right, right)))?;
        let left = |(ours, right): (&[f32], &[f32])| {
            let scaled: Vec<f32> = right.iter().map(|value| value * gain).collect();
            // Unrelated values that are small also fit a small gain.
            share(distance(ours, &scaled), distance(ours, right).min(norm(ours)))
        };
        // A few massive values can make the fit by themselves.
        let of_values = median(ours.iter().zip(right).map(|(ours, right)| ours / right))?;
        Some((gain, median(rows.map(left))?))
            .filter(|_| (of_values - gain).abs() < (gain - 1.0).abs() * MOST && (gain - 1.0).abs() > FLOOR)
    }

    fn scale(&self) -> Option<Cause> {
        let fits = [
            ("values are", self.gain(&self.ours, &self.right)),
            ("change that the layer makes is", self.gain(&self.our_update, &self.update)),
        ];
        let fits = fits.into_iter().filter_map(|(what, fit)| Some((what, fit?)));
        let (what, (gain, _)) = fits.filter(|(_, (_, left))| *left < MOST).min_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
        cause("scale", format!("a scale: the {what} {gain:.3} times the right size"))
    }

    fn offset(&self) -> Option<Cause> {
        let (ours, right) =
            if self.update.is_empty() { (&self.ours, &self.right) } else { (&self.our_update, &self.update) };
        let mut errors = Vec::new();
        subtract(ours, right, &mut errors);
        let (energy, rows) = (dot(&errors, &errors), errors.len() / self.width);
        let mean = errors.iter().sum::<f32>() / errors.len() as f32;
        if mean * mean * errors.len() as f32 > energy / 2.0 {
            return cause("offset", format!("an offset of {mean:.4}, as from a wrong zero point"));
        }
        let channel_mean = |channel: usize| errors.iter().skip(channel).step_by(self.width).sum::<f32>() / rows as f32;
        let shared: Vec<f32> = (0..self.width).map(channel_mean).collect();
        // Rows of very different sizes would let the largest stand for all.
        let is_shared = rows >= FEW_TOKENS && dot(&shared, &shared) * rows as f32 > energy * (1.0 - NEARLY_ALL.powi(2));
        // Another activation, such as ReLU for GELU, also moves all tokens much alike. Only a bias leaves mere noise.
        let left = errors.chunks(self.width).zip(&self.noise).map(|(row, noise)| share(distance(row, &shared), *noise));
        cause("offset", "an offset that is the same for every token, as from a wrong bias")
            .filter(|_| is_shared && median(left).is_some_and(|left| left < growth::SIGN.limit))
    }
}

fn limits(dtype: DType) -> &'static [f32] {
    match dtype {
        DType::I8 => &[-128.0, -127.0, 127.0],
        DType::U8 => &[0.0, 255.0],
        DType::I16 => &[-32768.0, -32767.0, 32767.0],
        DType::U16 => &[0.0, 65535.0],
        DType::F8E4M3 => &[448.0],
        DType::F8E5M2 => &[57344.0],
        _ => &[],
    }
}

/// Whether the step's dump is the reference's, transposed or a token off.
fn misplaced(pair: &Pair<'_>, fault: &Fault) -> Option<Cause> {
    let piece = pair.run.series.of_step(fault.step).last()?;
    let (tokens, width) = (piece.count as usize, piece.width());
    (tokens > 1 && tokens * width <= MAX_VALUES).then_some(())?;
    let read = |track| {
        let (mut cursor, mut row, mut values) = (Cursor::new(track), Row::default(), Vec::new());
        for position in piece.first..piece.end() {
            (cursor.read_beside(piece, position, &mut row).ok()? && row.values.len() == width).then_some(())?;
            values.extend_from_slice(&row.values);
        }
        Some(values)
    };
    let (ours, right) = (read(pair.run)?, read(pair.reference)?);
    let allowed = distance(&ours, &right) * NEARLY_ALL;
    // Each head by itself, where there are heads.
    let head_width = fault.width.clamp(1, width);
    let is_transposed = |rows: usize, columns: usize| {
        let place = |head: usize, index: usize| index / head_width * width + head * head_width + index % head_width;
        let indices = (0..width / head_width).flat_map(|head| (0..rows * columns).map(move |index| (head, index)));
        let error =
            |(head, index)| ours[place(head, index)] - right[place(head, index % rows * columns + index / rows)];
        indices.map(|at| error(at).powi(2)).sum::<f32>().sqrt() < allowed
    };
    if is_transposed(tokens, head_width) || is_transposed(head_width, tokens) {
        return cause("transpose", "a transpose: the token and channel axes are swapped");
    }
    let rest = (tokens - 1) * width;
    let shifts = [
        ("before", &ours[width..], &right[..rest], &right[width..]),
        ("after", &ours[..rest], &right[width..], &right[..rest]),
    ];
    // Row by row, since one massive token would decide a sum.
    let (side, ..) = shifts.into_iter().find(|(_, ours, shifted, right)| {
        let rows = ours.chunks(width).zip(shifted.chunks(width)).zip(right.chunks(width));
        median(rows.map(|((ours, shifted), right)| distance(ours, shifted) / distance(ours, right)))
            .is_some_and(|left| left < NEARLY_ALL)
    })?;
    cause("shift", format!("a shift: each position holds the values of the one {side} it"))
}
