//! Arrays for NumPy. Each is a copy, so it outlives its run's files.

use pyo3::prelude::*;
use pyo3::types::PyByteArray;

/// `dtype` is NumPy's name for the elements of `bytes`.
pub fn array<'py>(py: Python<'py>, bytes: &[u8], dtype: &str, shape: &[usize]) -> PyResult<Bound<'py, PyAny>> {
    let copy = PyByteArray::new_with(py, bytes.len(), |copy| {
        py.detach(|| copy.copy_from_slice(bytes));
        Ok(())
    })?;
    py.import("numpy")?.call_method1("ndarray", (shape, dtype, copy))
}
