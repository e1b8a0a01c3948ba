//! `diff`, and the verdict that it shares with `diagnose`.

use std::path::PathBuf;
use std::sync::Arc;

use llmdump_host::compare::{self, Options};
use llmdump_host::run::{Reading, Run};
use llmdump_host::verdict::{self, Tolerance};
use pyo3::prelude::*;

use crate::call::host;
use crate::placed::mapping;
use crate::run::Handle;

#[pyclass(frozen, module = "llmdump._native")]
pub struct Verdict(verdict::Verdict);

#[pymethods]
impl Verdict {
    /// From the JSON document of `llmdump_torch._diagnose`.
    #[new]
    fn new(py: Python<'_>, document: &str) -> PyResult<Self> {
        host(py, || Ok(Self(serde_json::from_str(document)?)))
    }

    fn text(&self) -> String {
        self.0.to_string()
    }

    fn json(&self, py: Python<'_>) -> PyResult<String> {
        host(py, || Ok(serde_json::to_string(&self.0)?))
    }

    fn write_page(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        host(py, || self.0.write_page(&path))
    }

    fn write_csv(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        host(py, || self.0.write_csv(&path))
    }

    fn write_description(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        host(py, || self.0.write_description(&path))
    }
}

#[pyfunction]
pub fn check_targets(
    py: Python<'_>,
    html: Option<PathBuf>,
    csv: Option<PathBuf>,
    description: Option<PathBuf>,
) -> PyResult<()> {
    host(py, || verdict::check_targets(html.as_deref(), csv.as_deref(), description.as_deref()))
}

#[derive(FromPyObject)]
pub enum Source {
    Open(Py<Handle>),
    Path(PathBuf),
}

/// `runs` are the run, the reference and perhaps the baseline. `tolerance` is `(atol, rtol)`.
#[pyfunction]
pub fn diff(
    py: Python<'_>,
    runs: (Source, Source, Option<Source>),
    map: Option<PathBuf>,
    tolerance: Option<(f64, f64)>,
    sequence: Option<u32>,
    describe: Option<PathBuf>,
    tokens: Option<&str>,
) -> PyResult<Verdict> {
    let reading = Reading { description: describe.as_deref(), tokens, ..Reading::default() };
    let open = |source: &Source, is_beside| match source {
        Source::Open(handle) => Ok(handle.get().run.clone()),
        Source::Path(path) => Run::open_with(path, Reading { is_beside, ..reading }).map(Arc::new),
    };
    host(py, || {
        let mapping = mapping(map.as_deref())?;
        let (run, reference) = (open(&runs.0, false)?, open(&runs.1, true)?);
        let baseline = runs.2.as_ref().map(|source| open(source, true)).transpose()?;
        let tolerance = tolerance.map(|(atol, rtol)| Tolerance { atol, rtol });
        let options = Options { baseline: baseline.as_deref(), mapping, tolerance, sequence, for_page: true };
        compare::diff(&run, &reference, &options).map(Verdict)
    })
}
