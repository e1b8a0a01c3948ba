//! A small residual network for the signs' tests.

use llmdump::settings::Key;
use llmdump::{Dumper, Kind, Tensor};

use super::sign::{Assessment, Sign};
use crate::compare::align::{Alignment, Mapping, Role, arrange};
use crate::run::Run;
use crate::verdict::Tolerance;

const TOKENS: usize = 10;

pub struct Toy {
    /// The relative error that the run's weights give each update. The baseline shares it.
    pub noise: f32,
    pub has_baseline: bool,
    pub is_summary: bool,
    /// Each layer's input as its cache, and no output.
    pub has_only_caches: bool,
    /// Whether a layer passes its error on.
    pub is_chained: bool,
    pub tolerance: Option<Tolerance>,
}

impl Default for Toy {
    fn default() -> Self {
        Self {
            noise: 0.01,
            has_baseline: false,
            is_summary: false,
            has_only_caches: false,
            is_chained: true,
            tolerance: None,
        }
    }
}

/// With mean 0 and variance 1.
fn random(seed: u64) -> impl Iterator<Item = f32> {
    let uniform =
        move |at: u64| (xxhash_rust::xxh3::xxh3_64(&(seed << 32 | at).to_le_bytes()) >> 40) as f32 / 8388608.0 - 1.0;
    (0..).step_by(3).map(move |at| uniform(at) + uniform(at + 1) + uniform(at + 2))
}

impl Toy {
    pub const WIDTH: usize = 128;
    /// The "layer" whose update is the logits.
    pub const HEAD: u64 = 6;

    pub fn add_noise(size: f32) -> impl Fn(&[f32], &mut [f32]) {
        move |_, update| update.iter_mut().zip(random(99)).for_each(|(value, noise)| *value += size * noise)
    }

    /// Asserts that `sign` shows in no layer of a healthy run, and first in `layer` once `fault` changes its update.
    #[track_caller]
    pub fn shows(&self, sign: &Sign, layer: u64, fault: impl Fn(&[f32], &mut [f32])) {
        let first = |all: &[Assessment<'_>]| {
            let mut layers = all.iter().filter(|found| matches!(found.pair.role, Role::Layer | Role::Logits));
            layers.position(|found| found.findings_of(sign).any(|finding| finding.score() > 1.0))
        };
        assert_eq!(
            [self.assess(layer, |_, _| (), first), self.assess(layer, fault, first)],
            [None, Some(layer as usize)]
        );
    }

    pub fn assess<T>(
        &self,
        layer: u64,
        fault: impl Fn(&[f32], &mut [f32]),
        look: impl Fn(&[Assessment<'_>]) -> T,
    ) -> T {
        let (folder, mapping) = (tempfile::tempdir().unwrap(), Mapping::default());
        let write = |name: &str, noise: f32, fault: &dyn Fn(&[f32], &mut [f32])| {
            let (path, dumper) = (folder.path().join(name), Dumper::new());
            let data = if self.is_summary { "summary" } else { "full" };
            for (key, value) in [(Key::Dir, path.to_str().unwrap()), (Key::Data, data), (Key::Level, "2")] {
                dumper.pin(key, value).unwrap();
            }
            let dump =
                |kind, name, values: &[f32]| dumper.dump(kind, name, Tensor::new(values, &[TOKENS, Self::WIDTH]));
            let mut stream: Vec<f32> = random(0).take(TOKENS * Self::WIDTH).collect();
            dumper.pin(Key::Names, if self.has_only_caches { "input_tokens,k" } else { "*,-k" }).unwrap();
            dumper.dump(Kind::Inputs, "input_tokens", &std::array::from_fn::<_, TOKENS, _>(|at| at as i32)).unwrap();
            dump(Kind::Inputs, "embeddings", &stream).unwrap();
            for chunk in 0..Self::HEAD {
                let exact: Vec<f32> = random(1 + chunk).take(stream.len()).collect();
                let mut update: Vec<f32> = exact.iter().zip(random(50 + chunk)).map(|(x, y)| x + noise * y).collect();
                if chunk == layer {
                    fault(&stream, &mut update);
                }
                let output: Vec<f32> = stream.iter().zip(update).map(|(input, update)| input + update).collect();
                dumper.set_chunk(chunk);
                dump(Kind::Cache, "k", &stream).unwrap();
                dump(Kind::ChunkOutput, "output", &output).unwrap();
                stream = if self.is_chained { output } else { stream.iter().zip(exact).map(|(x, y)| x + y).collect() };
            }
            let mut logits: Vec<f32> = stream.iter().map(|value| value + 20.0).collect();
            if layer == Self::HEAD {
                fault(&stream, &mut logits);
            }
            dump(Kind::Response, "logits", &logits).unwrap();
            dumper.close().unwrap();
            Run::open(&path, None).unwrap()
        };
        let (run, reference) = (write("run", self.noise, &fault), write("reference", 0.0, &|_, _| ()));
        let baseline = self.has_baseline.then(|| write("baseline", self.noise, &|_, _| ()));
        let sides = arrange(&run, &reference, baseline.as_ref(), None, &mapping).unwrap();
        let alignment = Alignment::new(&sides, &mapping, self.tolerance);
        look(&crate::compare::assess(&alignment, |_| ()).unwrap().0)
    }
}
