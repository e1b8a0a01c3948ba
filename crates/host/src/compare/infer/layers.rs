//! Which layers each chunk holds, and whether the last holds the head too.

use std::collections::BTreeMap;

use super::expected::{Expected, rows};
use super::forms::Form;
use super::likeness::{Likeness, Profile};
use super::raw::Raw;
use crate::compare::align::{Key, Role, Side, Track};
use crate::compare::limits::MAX_LAYERS;

/// How much better than an even split another has to fit. MediaTek's sample runner allows only even ones.
const EVEN: f32 = 1.05;
/// A chunk with a gross fault is most like the layer that has it, by a little. Rows of 4-bit weights stay under 0.6.
const SPOILT: f32 = 0.7;
const EVEN_IF_SPOILT: f32 = 1.15;
/// The same for a last chunk that is not the model's last.
const WHOLE: f32 = 2.0;
/// Two layers whose outputs a chunk's is this close to both fit it.
const TIE: f32 = 1.02;
const ADVICE: &str = "give layers_per_chunk in a description";

#[derive(Default)]
pub struct Split {
    /// By chunk. A chunk that is only the head has none.
    pub sizes: Vec<usize>,
    pub doubt: Option<String>,
    is_counted: bool,
}

impl Split {
    pub fn note(&self) -> Option<String> {
        let sizes: Vec<String> = self.sizes.iter().map(usize::to_string).collect();
        let by = if self.is_counted { "their caches" } else { "their values" };
        let text = format!("by {by}, the run's chunks were taken to hold {} layers", sizes.join(", "));
        self.sizes.iter().any(|size| *size > 1).then_some(text)
    }
}

/// `side` has been given `forms`, and may have had others before.
pub fn logits_chunk(side: &Side<'_>, expected: &Expected, stages: &[Raw<'_>], forms: &[Form]) -> Option<u64> {
    side.run.logits_chunk().or_else(|| {
        let last = side.series.get(&Key::output(*side.chunks().last()?))?;
        let width = last.pieces.first()?.width();
        let is_logits = match stages.iter().position(|raw| raw.series.key == last.key) {
            Some(at) => forms[at].is_logits,
            None => width != expected.width && expected.vocabularies().contains(&width),
        };
        (is_logits && side.series.keys().all(|key| key.role() != Role::Logits)).then_some(last.key.chunk)
    })
}

pub fn split(side: &Side<'_>, expected: &Expected, caches: &[Raw<'_>], logits: Option<u64>) -> Result<Split, String> {
    let layers = expected.layers.len();
    let chunks: Vec<u64> = side.chunks().into_iter().filter(|chunk| Some(*chunk) != logits).collect();
    let count = logits.or(chunks.last().map(|last| last.saturating_add(1))).unwrap_or(0);
    if count > (layers as u64).min(MAX_LAYERS) {
        return Err(format!("the run has {count} chunks and the model only {layers} layers; give the run's model"));
    }
    if let Some(sizes) = by_caches(caches, layers).filter(|sizes| sizes.len() as u64 >= count) {
        return Ok(Split { sizes, doubt: None, is_counted: true });
    }
    let positions = expected.positions();
    let likenesses = |chunk| {
        let series = side.series.get(&Key::output(chunk));
        let ours = series.map(|series| rows(Track::new(side, series), &positions, Profile::of_hidden));
        let ours = ours.unwrap_or_default();
        expected.layers.iter().map(|theirs| Likeness::of(&ours, theirs)).collect()
    };
    Ok(by_values(&(0..count).map(likenesses).collect::<Vec<_>>(), layers, logits.is_some()))
}

/// Each layer has a cache of keys and one of values.
fn by_caches(caches: &[Raw<'_>], layers: usize) -> Option<Vec<usize>> {
    let mut counts = BTreeMap::<u64, usize>::new();
    caches.iter().for_each(|raw| *counts.entry(raw.series.key.chunk).or_default() += 1);
    let sizes = (0..).zip(counts).map(|(next, (chunk, count))| (chunk == next && count % 2 == 0).then_some(count / 2));
    sizes.collect::<Option<Vec<_>>>().filter(|sizes| sizes.iter().sum::<usize>() == layers)
}

/// `likenesses` are by chunk and then by layer, for the chunks before any that holds the logits.
fn by_values(likenesses: &[Vec<Likeness>], layers: usize, has_logits: bool) -> Split {
    let count = likenesses.len();
    // The head may have a chunk to itself.
    let even = [count + usize::from(has_logits), count].into_iter().filter(|it| *it > 0 && layers.is_multiple_of(*it));
    let even: Vec<usize> = even.map(|chunks| layers / chunks).collect();
    let cost = |chunk: usize, end: usize| {
        let is_even = even.iter().any(|size| end + 1 == size * (chunk + 1));
        let is_whole = !has_logits && chunk + 1 == count && end + 1 == layers;
        let misfit = likenesses[chunk][end].misfit();
        let favour = match (is_whole, is_even) {
            (true, _) => WHOLE,
            (_, true) if misfit > SPOILT => EVEN_IF_SPOILT,
            (_, true) => EVEN,
            _ => 1.0,
        };
        // Where the values say nothing, the chunks come out about equal.
        let off_centre =
            ((end + 1) as f32 / layers as f32 - (chunk + 1) as f32 / (count + usize::from(has_logits)) as f32).abs();
        (misfit / favour).ln() + off_centre / 100.0
    };
    // For each layer, the best way for the chunks so far to end with it.
    let mut best: Vec<(f32, Vec<usize>)> = Vec::new();
    for chunk in 0..count {
        let extend = |end: usize| {
            let before = best[..if chunk == 0 { 0 } else { end }].iter().min_by(|a, b| a.0.total_cmp(&b.0));
            let (total, ends) = before.cloned().unwrap_or((if chunk == 0 { 0.0 } else { f32::INFINITY }, Vec::new()));
            (total + cost(chunk, end), [ends, vec![end]].concat())
        };
        best = (0..layers).map(extend).collect();
    }
    let ends = best.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default().1;
    let starts: Vec<usize> = [0].into_iter().chain(ends.iter().map(|end| end + 1)).collect();
    let mut sizes: Vec<usize> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let left = layers - starts[count];
    sizes.extend((has_logits && left > 0).then_some(left));

    let tie = |chunk: usize| {
        let (end, row) = (ends[chunk], &likenesses[chunk]);
        let is_tied = |other: &usize| *other != end && row[*other].misfit() < TIE * row[end].misfit();
        let other = (starts[chunk]..ends.get(chunk + 1).copied().unwrap_or(layers)).find(is_tied)?;
        let is_favoured = even.iter().any(|size| sizes.iter().all(|it| it == size)) || end + 1 == layers && !has_logits;
        (row[end].fits() && !is_favoured)
            .then(|| format!("chunk {chunk} fits as ending with layer {end} and with layer {other}; {ADVICE}"))
    };
    let short = (!has_logits && count > 0 && left > 0).then(|| {
        format!(
            "the last chunk ends with layer {} of 0 to {}, so the rest were skipped or not dumped; dump every chunk",
            starts[count] - 1,
            layers - 1
        )
    });
    Split { doubt: short.or((0..count).find_map(tie)), sizes, is_counted: false }
}
