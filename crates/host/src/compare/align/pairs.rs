//! The run's tensors beside their counterparts, in the order in which a decoder computes them.

use std::collections::{BTreeMap, BTreeSet};

use llmdump::Kind;

use super::chunks;
use super::key::{Key, Role};
use super::mapping::Mapping;
use super::matcher::Matcher;
use super::rows::Track;
use super::runtime::{cache_sources, is_input_norm};
use super::scale;
use super::side::Side;
use crate::run::Format;
use crate::verdict::{Code, Remark, Tolerance};

pub struct Pair<'a> {
    /// Its place in [`Alignment::pairs`].
    pub index: usize,
    pub run: Track<'a>,
    pub reference: Track<'a>,
    pub baseline: Option<Track<'a>>,
    pub role: Role,
    /// The index of the last stage before it.
    pub input: Option<usize>,
    /// The index of the tensor that it is computed from, where no weight matrix lies between the two.
    pub source: Option<usize>,
    /// The first and last layer since its input, as the run with more chunks counts them.
    pub layers: Option<(u64, u64)>,
    /// No layer's output comes before it, so nothing shows how much noise to expect.
    pub is_early: bool,
    /// The output of the layer before it is not compared; in the first layer, that layer's own.
    pub is_blind: bool,
}

impl<'a> Pair<'a> {
    pub fn key(&self) -> Key<'a> {
        self.reference.series.key
    }

    /// How many layers add to the residual stream between its input and itself.
    pub fn layer_count(&self) -> u64 {
        self.layers.filter(|_| self.role == Role::Layer).map_or(0, |(first, last)| (last - first).saturating_add(1))
    }

    /// Whether the error that comes in says how much noise to expect.
    pub fn has_history(&self) -> bool {
        self.role.is_stage() && !self.is_early
    }

    pub fn is_activation(&self) -> bool {
        self.role.is_stage() || self.run.series.key.kind.has_chunk()
    }

    /// ``step 0, chunk 7, `output` ``.
    pub fn place(&self, step: Option<u64>) -> String {
        let step = step.filter(|_| self.run.series.first.kind.has_step()).map(|step| format!("step {step}, "));
        let chunk = self.run.chunk().map(|chunk| format!("chunk {chunk}, "));
        format!("{}{}`{}`", step.unwrap_or_default(), chunk.unwrap_or_default(), self.run.name())
    }
}

pub struct Alignment<'a> {
    pub run: &'a Side<'a>,
    pub reference: &'a Side<'a>,
    pub baseline: Option<&'a Side<'a>>,
    pub mapping: &'a Mapping,
    pub tolerance: Option<Tolerance>,
    pub pairs: Vec<Pair<'a>>,
    pub unmatched: Vec<Track<'a>>,
    /// Positions from here on are not compared.
    pub end: u64,
    /// The same for the baseline.
    pub baseline_end: u64,
    pub head_dim: Option<u32>,
    pub notes: Vec<Remark>,
    /// What makes the reading of the runs themselves unsure.
    pub doubts: Vec<Remark>,
}

impl<'a> Alignment<'a> {
    /// `sides` are those of [`arrange`](super::arrange).
    pub fn new(sides: &'a [Side<'a>], mapping: &'a Mapping, tolerance: Option<Tolerance>) -> Self {
        let (run, reference, baseline) = (&sides[0], &sides[1], sides.get(2));
        let fork = |side: &Side<'_>| side.timeline.fork(&reference.timeline);
        let (end, baseline_end) = (fork(run).unwrap_or(u64::MAX), baseline.and_then(fork).unwrap_or(u64::MAX));
        let stated_head_dim = || [reference, run].into_iter().find_map(|side| side.number_fact("model.head_dim"));
        let head_dim = mapping.head_dim.map(u32::from).or_else(stated_head_dim);
        let mut matcher = Matcher { ours: run, reference, mapping, end, head_dim, notes: Vec::new() };

        let split = match run.layers_per_chunk() {
            Some(layers) => Some(chunks::given(layers, run, reference)),
            None => chunks::infer(run, reference, end),
        };
        if let Some(split) = &split {
            let ends: Vec<String> = split.iter().map(|(ours, theirs)| format!("{ours}→{theirs}")).collect();
            let how = match (&mapping.layers_per_chunk, run.layers_per_chunk()) {
                (Some(_), _) => "the mapping",
                (None, Some(_)) => "layers_per_chunk",
                (None, None) => "their values",
            };
            let text = format!("by {how}, the run's chunks end where the reference's do at {}", ends.join(", "));
            matcher.notes.push(Code::ChunksGrouped.with(text));
        }
        for Side { label, .. } in sides.iter().filter(|side| side.hides_integers && tolerance.is_none()) {
            let text =
                format!("the {label}'s layer outputs are integers dumped as floats; their rounding counts as noise");
            matcher.notes.push(Code::IntegersAsFloats.with(text));
        }
        let matches = matcher.match_all(split.as_ref());
        let baseline_matches = baseline.map(|ours| {
            // The run's description does not group a baseline that has a chunk for each layer.
            let split = match ours.run.layers_per_chunk().filter(|_| ours.chunks() != reference.chunks()) {
                Some(layers) if mapping.layers_per_chunk.is_none() => Some(chunks::given(layers, ours, reference)),
                _ if ours.chunks() == run.chunks() => split,
                _ => chunks::infer(ours, reference, baseline_end),
            };
            Matcher { ours, end: baseline_end, notes: Vec::new(), ..matcher }.match_all(split.as_ref())
        });

        let pair = |(key, track): (&Key<'a>, &Track<'a>)| Pair {
            index: 0,
            run: *track,
            reference: Track::new(reference, &reference.series[key]),
            baseline: baseline_matches.as_ref().and_then(|matches| matches.get(key).copied()),
            role: key.role(),
            input: None,
            source: None,
            layers: None,
            is_early: true,
            is_blind: false,
        };
        let mut pairs: Vec<Pair<'a>> = matches.iter().map(pair).collect();
        sort_as_computed(&mut pairs, has_order(run));
        link(&mut pairs);
        // Fixed limits are on the values as they are.
        for pair in pairs.iter().filter(|pair| pair.role.is_stage() && tolerance.is_none()) {
            scale::fit(pair.run, pair.reference, end);
            if let Some(baseline) = pair.baseline {
                scale::fit(baseline, pair.reference, baseline_end);
            }
        }

        let used: BTreeSet<Key<'a>> = matches.values().map(|track| track.series.key).collect();
        let only_ours = run.series.values().filter(|series| !used.contains(&series.key));
        let only_theirs = reference.series.values().filter(|series| !matches.contains_key(&series.key));
        let mut unmatched: Vec<Track<'a>> = only_ours.map(|series| Track::new(run, series)).collect();
        unmatched.extend(only_theirs.map(|series| Track::new(reference, series)));
        unmatched.retain(|track| !matcher.leaves_out(track));
        let (notes, doubts) = (matcher.notes, Vec::new());
        Self {
            run,
            reference,
            baseline,
            mapping,
            tolerance,
            pairs,
            unmatched,
            end,
            baseline_end,
            head_dim,
            notes,
            doubts,
        }
    }

    /// The run's, by chunk. `None` is for the logits.
    pub fn fitted_scales(&self) -> BTreeMap<Option<u64>, f32> {
        let scale = |pair: &Pair<'_>| {
            let chunk = (pair.role == Role::Layer).then_some(pair.run.series.key.chunk);
            Some((chunk, *pair.run.series.fitted_scale.get()?)).filter(|_| pair.role != Role::Embeddings)
        };
        self.pairs.iter().filter_map(scale).collect()
    }

    pub fn sides(&self) -> impl Iterator<Item = &'a Side<'a>> {
        [self.run, self.reference].into_iter().chain(self.baseline)
    }

    /// Whether either run recorded the order of its dumps.
    pub fn is_ordered(&self) -> bool {
        has_order(self.run) || has_order(self.reference)
    }
}

fn has_order(side: &Side<'_>) -> bool {
    side.run.catalog().format != Format::PlainTree
}

fn sort_as_computed(pairs: &mut [Pair<'_>], run_has_order: bool) {
    let made = |pair: &Pair<'_>| if run_has_order { pair.run } else { pair.reference }.series.order;
    let orders: BTreeMap<Key<'_>, usize> = pairs.iter().map(|pair| (pair.key(), made(pair))).collect();
    pairs.sort_by_cached_key(|pair| {
        let key = pair.key();
        let kind = if key.kind == Kind::Cache { Kind::ChunkOutput } else { key.kind };
        // A cache is dumped after its layer, but is written as soon as its projection is done.
        let source = cache_sources(key.name).find_map(|name| orders.get(&Key { kind, name, ..key }));
        let order = source.copied().unwrap_or(if pair.role == Role::Cache { usize::MAX } else { made(pair) });
        (kind, key.chunk, pair.role.is_stage(), order, key.kind, made(pair))
    });
}

fn link(pairs: &mut [Pair<'_>]) {
    let (mut input, mut next_layer) = (None, 0);
    for index in 0..pairs.len() {
        let key = pairs[index].key();
        let in_layer = &pairs[input.unwrap_or(0)..index];
        let named = |name| in_layer.iter().find(|other| (other.key().chunk, other.key().name) == (key.chunk, name));
        let source = match is_input_norm(key.name) {
            true => input.filter(|_| next_layer == key.chunk),
            false => cache_sources(key.name).find_map(named).map(|source| source.index),
        };
        let pair = &mut pairs[index];
        (pair.index, pair.input, pair.source, pair.is_early) = (index, input, source, next_layer == 0);
        let layer = pair.run.series.key.chunk.max(key.chunk);
        if pair.role == Role::Layer {
            pair.layers = Some((next_layer, layer));
            next_layer = layer.saturating_add(1);
        } else if pair.run.series.key.kind.has_chunk() {
            pair.layers = Some((layer, layer));
        }
        if pair.role.is_stage() {
            input = Some(index);
        }
    }
    let last = pairs.iter().filter_map(|pair| Some(pair.layers?.1)).max();
    let outputs: BTreeSet<u64> =
        pairs.iter().filter(|pair| pair.role == Role::Layer).map(|pair| pair.key().chunk).collect();
    for pair in pairs.iter_mut().filter(|pair| !matches!(pair.role, Role::Embeddings | Role::Layer)) {
        pair.is_blind = match pair.role {
            Role::Logits => next_layer == 0 || last >= Some(next_layer),
            _ => pair.layers.is_some() && !outputs.contains(&pair.key().chunk.saturating_sub(1)),
        };
    }
}
