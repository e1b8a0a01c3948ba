//! The figures of every compared dump. There may be millions, so their paths are made as they are written.

use std::collections::HashMap;

use serde::{Serialize, Serializer};

use crate::run::{Dump, Place, Run};

/// JSON has `null` for NaN, which is a figure that does not apply.
#[derive(Serialize)]
pub struct Distance {
    pub token_count: u32,
    pub identical: bool,
    pub cosine: f64,
    pub sqnr_db: f64,
    pub max_error: f32,
}

#[derive(Default)]
pub struct Pairs {
    names: HashMap<u32, String>,
    dumps: Vec<(Dump, Distance)>,
}

impl Pairs {
    pub fn add(&mut self, run: &Run, dump: &Dump, distance: Distance) {
        self.names.entry(dump.name_id).or_insert_with(|| run.name(dump).into());
        self.dumps.push((*dump, distance));
    }
}

impl Serialize for Pairs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Pair<'a> {
            #[serde(flatten)]
            place: Place<'a>,
            #[serde(flatten)]
            distance: &'a Distance,
        }
        serializer.collect_seq(
            self.dumps
                .iter()
                .map(|(dump, distance)| Pair { place: Place::named(dump, &self.names[&dump.name_id]), distance }),
        )
    }
}
