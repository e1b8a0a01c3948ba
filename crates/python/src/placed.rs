//! A run by token position, exactly as `diff` places it. `diagnose` replays from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use llmdump::Kind;
use llmdump_host::compare::{self, Expected, LayersPerChunk, Mapping};
use llmdump_host::run::Run;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::array::array;
use crate::call::host;
use crate::run::Handle;

type Borrowing<'a> = compare::Placed<'a>;

self_cell::self_cell!(
    struct Owning {
        owner: (Arc<Run>, Mapping),
        #[not_covariant]
        dependent: Borrowing,
    }
);

#[pyclass(frozen, module = "llmdump._native")]
pub struct Placed(Owning);

/// As [`compare::Rows`], with `values` of shape `[count, width]`.
#[pyclass(frozen, get_all, module = "llmdump._native")]
pub struct Rows {
    path: String,
    first: u64,
    values: Py<PyAny>,
    head_dim: u32,
    dtype: String,
    relative_rounding: f32,
    absolute_rounding: f32,
}

#[pyclass(frozen, module = "llmdump._native")]
pub struct Inference(pub compare::Inference);

#[pymethods]
impl Inference {
    fn to_json(&self, scales: BTreeMap<Option<u64>, f32>) -> String {
        self.0.to_json(&scales).to_string()
    }
}

#[pymethods]
impl Placed {
    #[new]
    #[pyo3(signature = (handle, map=None))]
    fn new(py: Python<'_>, handle: &Handle, map: Option<PathBuf>) -> PyResult<Self> {
        host(py, || {
            let owner = (handle.run.clone(), mapping(map.as_deref())?);
            let placed = Owning::try_new(owner, |(run, mapping)| Borrowing::new(run, Some(handle.sequence), mapping))?;
            handle.run.require_unchanged()?;
            Ok(Self(placed))
        })
    }

    fn positions_to_infer_from(&self, py: Python<'_>, layers: usize) -> Vec<u64> {
        py.detach(|| self.0.with_dependent(|_, placed| placed.positions_to_infer_from(layers)))
    }

    /// The model's values are bytes of f32, with a row for each of `positions`.
    fn infer(
        &self,
        py: Python<'_>,
        positions: Vec<u64>,
        layers: Vec<Vec<u8>>,
        logits: &[u8],
        heads: Option<(usize, usize)>,
    ) -> PyResult<Inference> {
        host(py, || {
            let floats = |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect::<Vec<_>>();
            let layers: Vec<_> = layers.iter().map(|rows| floats(rows)).collect();
            let expected = Expected::new(&positions, &layers, &floats(logits), heads);
            self.0.with_dependent(|(_, mapping), placed| placed.infer(&expected, mapping)).map(Inference)
        })
    }

    /// As JSON.
    fn soundness(&self, py: Python<'_>) -> PyResult<String> {
        host(py, || Ok(serde_json::to_string(&self.0.with_dependent(|_, placed| compare::soundness(placed)))?))
    }

    #[getter]
    fn steps(&self) -> Vec<(u64, u64, usize)> {
        self.0.with_dependent(|_, placed| placed.steps())
    }

    #[getter]
    fn tokens(&self) -> BTreeMap<u64, i64> {
        self.0.with_dependent(|_, placed| placed.tokens().clone())
    }

    #[getter]
    fn series(&self) -> Vec<(&'static str, u64, String)> {
        self.0.with_dependent(|_, placed| {
            placed.series().into_iter().map(|(kind, chunk, name)| (kind.name(), chunk, name.to_owned())).collect()
        })
    }

    #[getter]
    fn layers_per_chunk(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match self.0.with_dependent(|_, placed| placed.layers_per_chunk().cloned()) {
            Some(LayersPerChunk::Same(layers)) => layers.into_py_any(py),
            Some(LayersPerChunk::Each(layers)) => layers.into_py_any(py),
            None => Ok(py.None()),
        }
    }

    fn rows(&self, py: Python<'_>, kind: &str, chunk: u64, name: &str, step: u64) -> PyResult<Option<Rows>> {
        let found = host(py, || {
            let kind = Kind::ALL.iter().find(|known| known.name() == kind).context("there is no such kind of dump")?;
            self.0.with_dependent(|_, placed| placed.rows(*kind, chunk, name, step))
        })?;
        let Some(rows) = found else { return Ok(None) };
        let shape = [rows.values.len() / rows.width.max(1), rows.width];
        Ok(Some(Rows {
            values: array(py, bytemuck::cast_slice(&rows.values), "=f4", &shape)?.unbind(),
            path: rows.path,
            first: rows.first,
            head_dim: rows.head_dim,
            dtype: rows.dtype.to_string(),
            relative_rounding: rows.relative_rounding,
            absolute_rounding: rows.absolute_rounding,
        }))
    }
}

pub fn mapping(file: Option<&Path>) -> Result<Mapping> {
    Ok(file.map(Mapping::read).transpose()?.unwrap_or_default())
}
