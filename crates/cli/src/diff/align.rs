//! Pairs each series of the run with its counterparts in the reference and the baseline.

use std::collections::{BTreeMap, BTreeSet};

use llmdump::Kind;

use super::chunks::{self, Ends, misfit, sample_error};
use super::limits::HINT;
use super::mapping::{Alias, LLAMA_CPP, Mapping, Source, source_of};
use super::remark::{Code, Remark};
use super::rows::{Reorder, Track};
use super::side::{EARLIER_TOKENS, EMBEDDINGS, Key, LOGITS, OUTPUT, Side, TOKENS};
use llmdump_host::run::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Embeddings,
    Layer,
    Logits,
    Cache,
    /// Any other tensor.
    Inner,
}

impl Role {
    /// Whether it is on the path from the tokens to the logits, where each is computed from the one before.
    pub fn is_stage(self) -> bool {
        matches!(self, Self::Embeddings | Self::Layer | Self::Logits)
    }
}

#[derive(Clone, Copy)]
pub struct Tracks<'a> {
    pub run: Track<'a>,
    pub reference: Track<'a>,
    pub baseline: Option<Track<'a>>,
}

pub struct Pair<'a> {
    pub tracks: Tracks<'a>,
    pub role: Role,
    /// The index of the last stage before it.
    pub input: Option<usize>,
    /// The first and last layer since that stage, as the run with more chunks counts them.
    pub layers: Option<(u64, u64)>,
    /// No layer's output comes before it, so nothing shows how much noise to expect.
    pub is_early: bool,
}

impl Pair<'_> {
    /// How many layers add to the residual stream between its input and itself.
    pub fn layer_count(&self) -> u64 {
        self.layers.filter(|_| self.role == Role::Layer).map_or(0, |(first, last)| (last - first).saturating_add(1))
    }
}

pub struct Alignment<'a> {
    /// In the order in which a decoder computes them.
    pub pairs: Vec<Pair<'a>>,
    pub unmatched: Vec<Track<'a>>,
    /// Positions from here on are not compared.
    pub end: u64,
    /// The same for the baseline.
    pub baseline_end: u64,
    pub head_dim: Option<u32>,
    /// Whether either run recorded the order of its dumps.
    pub is_ordered: bool,
    pub notes: Vec<Remark>,
}

/// By the reference's key.
type Matches<'a> = BTreeMap<Key<'a>, Track<'a>>;

pub fn align<'a>(
    run: &'a Side<'a>,
    reference: &'a Side<'a>,
    baseline: Option<&'a Side<'a>>,
    mapping: &Mapping,
) -> Alignment<'a> {
    let end = run.timeline.fork(&reference.timeline).unwrap_or(u64::MAX);
    let baseline_end = baseline.and_then(|baseline| baseline.timeline.fork(&reference.timeline)).unwrap_or(u64::MAX);
    let stated_head_dim = || [reference, run].into_iter().find_map(|side| side.number_fact("model.head_dim"));
    let head_dim = mapping.head_dim.map(u32::from).or_else(stated_head_dim);
    let mut matcher = Matcher { ours: run, reference, mapping, end, head_dim, notes: Vec::new() };

    let split = match &mapping.layers_per_chunk {
        Some(layers) => Some(chunks::given(layers, run, reference)),
        None => chunks::infer(run, reference, end),
    };
    if let Some(split) = &split {
        let ends: Vec<String> = split.iter().map(|(ours, theirs)| format!("{ours}→{theirs}")).collect();
        let how = if mapping.layers_per_chunk.is_some() { "the mapping" } else { "their values" };
        let text = format!("by {how}, the run's chunks end where the reference's do at {}", ends.join(", "));
        matcher.notes.push(Code::ChunksGrouped.with(text));
    }
    for side in [run].into_iter().chain(baseline).filter(|side| side.hides_integers) {
        let text =
            format!("the {}'s layer outputs are integers dumped as floats; their rounding counts as noise", side.label);
        matcher.notes.push(Code::IntegersAsFloats.with(text));
    }
    let matches = matcher.match_all(split.as_ref());
    let baseline_matches = baseline.map(|ours| {
        let split = if ours.chunks() == run.chunks() { split } else { chunks::infer(ours, reference, baseline_end) };
        Matcher { ours, end: baseline_end, notes: Vec::new(), ..matcher }.match_all(split.as_ref())
    });

    let pair = |(key, track): (&Key<'a>, &Track<'a>)| {
        let baseline = baseline_matches.as_ref().and_then(|matches| matches.get(key).copied());
        let tracks = Tracks { run: *track, reference: Track::new(reference, &reference.series[key]), baseline };
        Pair { tracks, role: role_of(key), input: None, layers: None, is_early: true }
    };
    let mut pairs: Vec<Pair<'a>> = matches.iter().map(pair).collect();
    let has_order = |side: &Side<'_>| side.run.catalog().format != Format::PlainTree;
    sort_as_computed(&mut pairs, has_order(run));
    link_stages(&mut pairs);

    let used: BTreeSet<Key<'a>> = matches.values().map(|track| track.series.key).collect();
    let only_ours = run.series.values().filter(|series| !used.contains(&series.key));
    let only_theirs = reference.series.values().filter(|series| !matches.contains_key(&series.key));
    let mut unmatched: Vec<Track<'a>> = only_ours.map(|series| Track::new(run, series)).collect();
    unmatched.extend(only_theirs.map(|series| Track::new(reference, series)));
    let both_have_tokens = !run.timeline.tokens.is_empty() && !reference.timeline.tokens.is_empty();
    unmatched.retain(|track| !(mapping.ignores(track.name()) || both_have_tokens && holds_tokens(&track.series.key)));
    let is_ordered = has_order(run) || has_order(reference);
    Alignment { pairs, unmatched, end, baseline_end, head_dim, is_ordered, notes: matcher.notes }
}

fn holds_tokens(key: &Key<'_>) -> bool {
    matches!(key.name, TOKENS | EARLIER_TOKENS)
}

fn role_of(key: &Key<'_>) -> Role {
    match (key.kind, key.name) {
        (Kind::Inputs, EMBEDDINGS) => Role::Embeddings,
        (Kind::ChunkOutput, OUTPUT) => Role::Layer,
        (Kind::Response, LOGITS) => Role::Logits,
        (Kind::Cache, _) => Role::Cache,
        _ => Role::Inner,
    }
}

struct Matcher<'a, 'm> {
    ours: &'a Side<'a>,
    reference: &'a Side<'a>,
    mapping: &'m Mapping,
    end: u64,
    head_dim: Option<u32>,
    notes: Vec<Remark>,
}

impl<'a> Matcher<'a, '_> {
    fn match_all(&mut self, split: Option<&Ends>) -> Matches<'a> {
        let mut matches = Matches::new();
        for series in self.ours.series.values() {
            let (mut key, mut track) = (series.key, Track::new(self.ours, series));
            if let Some(split) = split.filter(|_| key.kind.has_chunk()) {
                // Which of its layers another tensor of a chunk belongs to is not known.
                let Some(chunk) = split.get(&key.chunk).filter(|_| key.name == OUTPUT) else { continue };
                key.chunk = *chunk;
            }
            if self.mapping.interleaved.iter().any(|name| name == track.name()) {
                track.reorder = self.head_dim_of(track).map(|head_dim| Reorder::Split { head_dim });
                if track.reorder.is_none() {
                    let text = format!("`{}` was not reordered: the mapping needs a `head_dim`", track.name());
                    self.notes.push(Code::NotReordered.with(text));
                }
            }
            if self.reference.series.contains_key(&key) {
                matches.insert(key, track);
            }
        }
        if split.is_none() {
            for alias in LLAMA_CPP {
                self.match_alias(alias, &mut matches);
            }
        }
        self.notes.sort();
        self.notes.dedup();
        // The timelines have compared the tokens, however the steps split them.
        let both_have_tokens = !self.ours.timeline.tokens.is_empty() && !self.reference.timeline.tokens.is_empty();
        matches.retain(|key, track| !(self.mapping.ignores(track.name()) || both_have_tokens && holds_tokens(key)));
        for name in ["k", "v"] {
            let is_rotated = |side: &Side<'_>| side.run.fact(&format!("cache.{name}.rotated")) == Some("true");
            let count = matches.len();
            if is_rotated(self.ours) != is_rotated(self.reference) {
                matches.retain(|key, _| (key.kind, key.name) != (Kind::Cache, name));
            }
            if matches.len() < count {
                self.notes
                    .push(Code::RotatedCache.with(format!("cache `{name}` was left out: only one run rotates it")));
            }
        }
        matches
    }

    fn head_dim_of(&self, track: Track<'_>) -> Option<usize> {
        let from_shape = track.series.pieces.first().map(|piece| piece.head_dim).filter(|size| *size > 0);
        self.head_dim.or(from_shape).map(|size| size as usize)
    }

    /// Of the readings that an alias allows, takes the one that fits best over all layers. One faulty layer cannot
    /// turn that vote, so it still shows.
    fn match_alias(&mut self, alias: &Alias, matches: &mut Matches<'a>) {
        let is_llama = |side: &Side<'_>| side.run.fact("runtime") == Some("llama.cpp");
        let has = |side: &Side<'_>, names: &[&str]| side.series.keys().any(|key| names.contains(&key.name));
        let ours_is_ggml = match (has(self.ours, alias.ggml), has(self.reference, alias.ggml)) {
            (ours, theirs) if ours != theirs => ours,
            (true, true) if is_llama(self.ours) != is_llama(self.reference) => is_llama(self.ours),
            _ => return,
        };
        let (our_names, their_names) =
            if ours_is_ggml { (alias.ggml, alias.transformers) } else { (alias.transformers, alias.ggml) };
        let mut best: Option<(f32, Matches<'a>)> = None;
        for (our_name, their_name) in our_names.iter().flat_map(|a| their_names.iter().map(move |b| (*a, *b))) {
            for reordered in [false, true].into_iter().filter(|reordered| alias.rotary || !reordered) {
                let mut reading = Matches::new();
                let mut errors = Vec::new();
                for series in self.ours.series.values().filter(|series| series.key.name == our_name) {
                    let key = Key { name: their_name, ..series.key };
                    let Some(theirs) = self.reference.series.get(&key) else { continue };
                    let (mut ours, theirs) = (Track::new(self.ours, series), Track::new(self.reference, theirs));
                    let head_dim = self.head_dim_of(ours).or(self.head_dim_of(theirs)).filter(|_| reordered);
                    ours.reorder = head_dim.map(|head_dim| match ours_is_ggml {
                        true => Reorder::Split { head_dim },
                        false => Reorder::Interleave { head_dim },
                    });
                    errors.extend(sample_error(ours, theirs, self.end));
                    reading.insert(key, ours);
                }
                let fit = misfit(errors).unwrap_or(0.0);
                if !reading.is_empty() && best.as_ref().is_none_or(|best| fit + HINT.ln() < best.0) {
                    best = Some((fit, reading));
                }
            }
        }
        let Some((_, reading)) = best else { return };
        if let Some(track) = reading.values().find(|track| track.reorder.is_some()) {
            let text = format!("each head of `{}` was put into the reference's rotary order", track.name());
            self.notes.push(Code::Reordered.with(text));
        }
        matches.extend(reading);
    }
}

fn sort_as_computed(pairs: &mut [Pair<'_>], run_has_order: bool) {
    let made = |pair: &Pair<'_>| if run_has_order { pair.tracks.run } else { pair.tracks.reference }.series.order;
    let orders: BTreeMap<Key<'_>, usize> =
        pairs.iter().map(|pair| (pair.tracks.reference.series.key, made(pair))).collect();
    pairs.sort_by_cached_key(|pair| {
        let key = pair.tracks.reference.series.key;
        let kind = if key.kind == Kind::Cache { Kind::ChunkOutput } else { key.kind };
        // A cache is dumped after its layer, but is written as soon as its projection is done.
        let source = match source_of(key.name) {
            Some(Source::Inner(names)) => names.iter().find_map(|name| orders.get(&Key { kind, name, ..key })),
            _ => None,
        };
        let order = source.copied().unwrap_or(if pair.role == Role::Cache { usize::MAX } else { made(pair) });
        (kind, key.chunk, pair.role.is_stage(), order, key.kind, made(pair))
    });
}

fn link_stages(pairs: &mut [Pair<'_>]) {
    let (mut input, mut next_layer) = (None, 0);
    for (index, pair) in pairs.iter_mut().enumerate() {
        (pair.input, pair.is_early) = (input, next_layer == 0);
        let layer = pair.tracks.run.series.key.chunk.max(pair.tracks.reference.series.key.chunk);
        if pair.role == Role::Layer {
            pair.layers = Some((next_layer, layer));
            next_layer = layer.saturating_add(1);
        } else if pair.tracks.run.series.key.kind.has_chunk() {
            pair.layers = Some((layer, layer));
        }
        if pair.role.is_stage() {
            input = Some(index);
        }
    }
}
