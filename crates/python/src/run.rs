//! One sequence of an open run. Python names a dump by its index among all of the run's.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use llmdump::__private::{Names, Ranges};
use llmdump::Form;
use llmdump_host::run::select::{self, Filter};
use llmdump_host::run::values::Values;
use llmdump_host::run::{Dump, DumpFields, Reading, Run};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::array::array;
use crate::call::host;
use crate::placed::Inference;

#[pyclass(frozen, module = "llmdump._native")]
pub struct Handle {
    pub run: Arc<Run>,
    #[pyo3(get)]
    pub sequence: u32,
    /// The sequence's dumps in the order made. Of those with the same place and name, only the last.
    newest: Vec<usize>,
}

#[pymethods]
impl Handle {
    #[new]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        sequence: Option<u32>,
        describe: Option<PathBuf>,
        tokens: Option<&str>,
    ) -> PyResult<Self> {
        host(py, || {
            let reading = Reading { description: describe.as_deref(), tokens, ..Reading::default() };
            let run = Arc::new(Run::open_with(&path, reading)?);
            if let Some(problem) = run.catalog().problems.listed.first() {
                log::warn!("{} is not whole: {}: {}", path.display(), problem.place, problem.what);
            }
            let dumps = run.sequence(sequence)?;
            run.check_description(&dumps)?;
            let (sequence, newest) = (dumps.first().map_or(0, |dump| dump.sequence), indices(&run, &dumps));
            Ok(Self { run, sequence, newest })
        })
    }

    /// The same dumps, read as `inference` found them to be.
    fn as_inferred(&self, inference: &Inference) -> Self {
        let run = inference.0.run.as_ref().unwrap_or(&self.run).clone();
        Self { run, sequence: self.sequence, newest: self.newest.clone() }
    }

    fn __len__(&self) -> usize {
        self.newest.len()
    }

    fn sequences(&self, py: Python<'_>) -> Vec<u32> {
        py.detach(|| self.run.sequences())
    }

    fn facts(&self) -> BTreeMap<String, String> {
        self.run.catalog().facts.clone()
    }

    fn drops(&self) -> BTreeMap<String, u64> {
        self.run.catalog().drops.clone()
    }

    /// The dumps that pass the filters, which are written as the tool's are.
    fn select(
        &self,
        py: Python<'_>,
        steps: Option<&str>,
        chunks: Option<&str>,
        names: Option<&str>,
    ) -> PyResult<Vec<usize>> {
        let ranges = |text: &str| Ranges::parse(text.trim()).with_context(|| format!("cannot filter by `{text}`"));
        let globs = |text: &str| Names::parse(text).with_context(|| format!("cannot filter by `{text}`"));
        host(py, || {
            let (steps, chunks) = (steps.map(ranges).transpose()?, chunks.map(ranges).transpose()?);
            let mut dumps = self.dumps(&self.newest)?;
            Filter { steps, chunks, names: names.map(globs).transpose()? }.apply(&self.run, &mut dumps);
            Ok(indices(&self.run, &dumps))
        })
    }

    /// Every dump of the sequence by its path, which has an extension where it was dumped in several forms.
    fn paths(&self, py: Python<'_>) -> PyResult<Vec<(String, usize)>> {
        host(py, || {
            let dumps = self.dumps(&self.newest)?;
            let place = |dump: &Dump| (dump.step, dump.chunk, dump.kind, dump.name_id);
            let mut forms = BTreeMap::new();
            dumps.iter().for_each(|dump| *forms.entry(place(dump)).or_insert(0u8) += 1);
            let path = |dump| self.run.address(dump) + if forms[&place(dump)] > 1 { extension(dump) } else { "" };
            Ok(dumps.iter().copied().map(path).zip(self.newest.iter().copied()).collect())
        })
    }

    /// The dump that `show` would take `wanted` for. It is an error if there are several.
    fn find(&self, py: Python<'_>, wanted: &str) -> PyResult<Option<usize>> {
        host(py, || {
            let found = select::matching(&self.run, &self.dumps(&self.newest)?, wanted);
            if !found.is_empty() {
                select::require_one(&self.run, &found, wanted)?;
            }
            Ok(indices(&self.run, &found).pop())
        })
    }

    /// A JSON list of the dumps as `ls --json` has them.
    fn describe(&self, py: Python<'_>, indices: Vec<usize>) -> PyResult<String> {
        let fields = |dump| DumpFields::of(&self.run, dump, self.run.describe(dump).ok().as_ref(), None);
        host(py, || Ok(serde_json::to_string(&self.dumps(&indices)?.into_iter().map(fields).collect::<Vec<_>>())?))
    }

    /// The dump's text, or an array of its real values.
    fn read<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyAny>> {
        let loaded = host(py, || self.run.load(self.dumps(&[index])?[0]))?;
        let form = loaded.details().form;
        if form == Form::Text {
            return Ok(PyString::new(py, &String::from_utf8_lossy(loaded.bytes())).into_any());
        }
        let (values, dtype) = host(py, || Values::for_numpy(&loaded, false))?;
        array(py, &values.bytes, dtype, if form == Form::Number { &[] } else { values.info.shape() })
    }
}

impl Handle {
    fn dumps(&self, indices: &[usize]) -> Result<Vec<&Dump>> {
        indices.iter().map(|index| self.run.dumps().get(*index).context("the run has no such dump")).collect()
    }
}

/// What tells the forms of one name apart in a path.
pub fn extension(dump: &Dump) -> &'static str {
    match dump.form {
        Form::Tensor => ".npy",
        Form::Bytes => ".bin",
        _ => ".txt",
    }
}

/// Where each of `dumps`, which are the run's own, is in [`Run::dumps`].
fn indices(run: &Run, dumps: &[&Dump]) -> Vec<usize> {
    let first = run.dumps().as_ptr().addr();
    dumps.iter().map(|dump| (std::ptr::from_ref(*dump).addr() - first) / size_of::<Dump>()).collect()
}
