//! One of the runs, arranged as series: the dumps of one name and chunk, over all steps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use llmdump::{Form, Kind};
use rayon::prelude::*;

use super::key::{EMBEDDINGS, Key, LOGITS, OUTPUT};
use super::mapping::{LayersPerChunk, Mapping};
use super::piece::Piece;
use super::timeline::Timeline;
use crate::run::{Dump, Run};

pub struct Series<'a> {
    pub key: Key<'a>,
    /// The name, kind and chunk as they were dumped.
    pub first: &'a Dump,
    /// Where it comes among its step's dumps.
    pub order: usize,
    /// By step, until [`Side::place`] turns them into `pieces`.
    pub dumps: Vec<&'a Dump>,
    /// By step.
    pub pieces: Vec<Piece<'a>>,
    /// Why some dump could not be read.
    pub damage: Option<String>,
    /// For integers that have none.
    pub fitted_scale: OnceLock<f32>,
}

impl<'a> Series<'a> {
    /// There are several where a name was dumped in several forms. A tensor comes last.
    pub fn of_step(&self, step: u64) -> &[Piece<'a>] {
        let later = &self.pieces[self.pieces.partition_point(|piece| piece.dump.step < step)..];
        &later[..later.iter().take_while(|piece| piece.dump.step == step).count()]
    }
}

pub struct Side<'a> {
    pub run: &'a Run,
    /// `run`, `reference` or `baseline`.
    pub label: &'static str,
    pub sequence: u32,
    pub series: BTreeMap<Key<'a>, Series<'a>>,
    pub timeline: Timeline,
    /// Whether its residual stream is taken to be integers that were dumped as floats.
    pub hides_integers: bool,
    mapping: Option<&'a Mapping>,
}

impl<'a> Side<'a> {
    pub fn new(run: &'a Run, label: &'static str, sequence: Option<u32>, mapping: Option<&'a Mapping>) -> Result<Self> {
        let mut dumps = run.sequence(sequence)?;
        let sequence = dumps.first().map_or(0, |dump| dump.sequence);
        let (series, timeline) = Default::default();
        let mut side = Self { run, label, sequence, series, timeline, hides_integers: false, mapping };
        // One description serves all the runs, and is no news to those without raw dumps.
        if label == "run" || dumps.iter().any(|dump| dump.form == Form::Bytes) {
            run.check_description(&dumps)?;
        }
        // Ignoring a name makes room for another to take it.
        let gives_way = |name: &str| mapping.is_some_and(|mapping| mapping.ignores(name) && mapping.renames(name));
        dumps.retain(|dump| !gives_way(run.name(dump)));
        // Runtimes differ on whether these belong to a chunk. Several in a step are something else, such as a router's.
        let are_the_logits = is_in_one_place(dumps.iter().filter(|dump| side.name(dump) == LOGITS));
        let are_the_embeddings =
            is_in_one_place(dumps.iter().filter(|dump| dump.chunk == 0 && side.name(dump) == EMBEDDINGS));
        // The run's description does not make logits of another run's layer.
        let goes_on_after = |chunk: u64| {
            dumps.iter().any(|dump| side.name(dump) == LOGITS || side.name(dump) == OUTPUT && dump.chunk > chunk)
        };
        let logits_chunk = run.logits_chunk().filter(|chunk| label == "run" || !goes_on_after(*chunk));
        for (order, dump) in dumps.into_iter().enumerate() {
            let name = side.name(dump);
            let key = match name {
                OUTPUT if dump.kind == Kind::ChunkOutput && logits_chunk == Some(dump.chunk) => {
                    Key { kind: Kind::Response, chunk: 0, name: LOGITS }
                }
                LOGITS if are_the_logits => Key { kind: Kind::Response, chunk: 0, name },
                EMBEDDINGS if are_the_embeddings && dump.chunk == 0 => Key { kind: Kind::Inputs, chunk: 0, name },
                _ => Key { kind: dump.kind, chunk: dump.chunk, name },
            };
            let new = || Series {
                key,
                first: dump,
                order,
                dumps: Vec::new(),
                pieces: Vec::new(),
                damage: None,
                fitted_scale: OnceLock::new(),
            };
            side.series.entry(key).or_insert_with(new).dumps.push(dump);
        }
        side.series
            .values_mut()
            .for_each(|series| series.dumps.sort_by_key(|dump| (dump.step, dump.form == Form::Tensor)));
        side.check_renaming()?;
        Ok(side)
    }

    /// Without a draft's tokens, nothing says what its rows should be.
    pub fn leave_out_drafts(&mut self) {
        let followed = self.run.followed(self.sequence);
        let is_draft = |dump: &Dump| followed.has_drafts && dump.kind.has_step() && followed.unfed.contains(&dump.step);
        self.series.retain(|_, series| {
            series.dumps.retain(|dump| !is_draft(dump));
            !series.dumps.is_empty()
        });
    }

    pub fn has_drafts(&self) -> bool {
        self.run.followed(self.sequence).has_drafts
    }

    /// As the mapping gives them, or else the description.
    pub fn layers_per_chunk(&self) -> Option<&'a LayersPerChunk> {
        self.mapping.and_then(|mapping| mapping.layers_per_chunk.as_ref()).or(self.run.layers_per_chunk())
    }

    fn check_renaming(&self) -> Result<()> {
        for pair in self.series.values().flat_map(|series| series.dumps.windows(2)) {
            if pair[0].step == pair[1].step && pair[0].name_id != pair[1].name_id {
                let (first, second, name) = (self.run.address(pair[0]), self.run.name(pair[1]), self.name(pair[0]));
                bail!(
                    "the mapping makes `{name}` of both {first} and `{second}` in the {}; rename or ignore one of them",
                    self.label
                );
            }
        }
        Ok(())
    }

    pub fn name(&self, dump: &Dump) -> &'a str {
        let name = self.run.name(dump);
        self.mapping.map_or(name, |mapping| mapping.rename(name))
    }

    /// Finds the positions that each dump holds.
    pub fn place(&mut self, timeline: Timeline) {
        self.series.par_iter_mut().for_each(|(key, series)| {
            let dumps = std::mem::take(&mut series.dumps);
            series.pieces.reserve_exact(dumps.len());
            for dump in dumps {
                let span = timeline.span(dump.step);
                match self.run.describe(dump).and_then(|details| Piece::new(dump, key, &details, span)) {
                    Ok(piece) => series.pieces.push(piece),
                    Err(error) => series.damage = series.damage.take().or(Some(format!("{error:#}"))),
                }
            }
        });
        self.timeline = timeline;
    }

    /// The chunks that have an `output`, ascending.
    pub fn chunks(&self) -> Vec<u64> {
        self.series.keys().filter(|key| **key == Key::output(key.chunk)).map(|key| key.chunk).collect()
    }

    pub fn number_fact(&self, key: &str) -> Option<u32> {
        self.run.fact(key)?.parse().ok().filter(|number| *number > 0)
    }
}

/// Whether no step has them under two kinds or in two chunks.
fn is_in_one_place<'a>(dumps: impl Iterator<Item = &'a &'a Dump>) -> bool {
    let places: BTreeSet<_> = dumps.map(|dump| (dump.step, dump.kind, dump.chunk)).collect();
    places.iter().zip(places.iter().skip(1)).all(|(place, next)| place.0 != next.0)
}
