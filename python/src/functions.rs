//! The catalogue's functions: computed on columns, described, or handed to another DataFusion.

use std::panic::{AssertUnwindSafe, catch_unwind};

use datafusion_ffi::udaf::FFI_AggregateUDF;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use rocql::internal::of_panic;
use rocql::{FUNCTIONS, Metric};

use crate::columns::to_arrow;
use crate::values::to_python;
use crate::{raise, threads};

#[pyfunction]
pub fn compute<'py>(
    py: Python<'py>,
    name: &str,
    columns: Vec<Bound<'py, PyAny>>,
    constants: Vec<f64>,
) -> PyResult<Bound<'py, PyAny>> {
    let columns = columns.iter().map(to_arrow).collect::<PyResult<Vec<_>>>()?;
    let work =
        || Metric::named(name, &constants)?.compute(&columns.iter().map(AsRef::as_ref).collect::<Vec<_>>())?.to_array();
    let caught = || catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(of_panic(&*panic)));
    Ok(to_python(py, &py.detach(|| threads::with_pool(caught))?.map_err(raise)?)?.remove(0))
}

#[pyfunction]
pub fn catalogue() -> Vec<Function> {
    FUNCTIONS.iter().map(Function).collect()
}

#[pyclass(frozen, module = "rocql._rocql")]
pub struct Function(&'static rocql::Function);

#[pymethods]
impl Function {
    fn names(&self) -> Vec<&str> {
        self.0.names().collect()
    }

    fn parameters(&self) -> Vec<&str> {
        self.0.parameters().collect()
    }

    fn constants(&self) -> Vec<(&str, Option<f64>)> {
        self.0.constants().collect()
    }

    fn returns(&self) -> String {
        self.0.returns()
    }

    fn description(&self) -> String {
        self.0.description()
    }

    fn elsewhere(&self) -> &str {
        self.0.elsewhere
    }

    fn __datafusion_aggregate_udf__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        PyCapsule::new_with_value(py, FFI_AggregateUDF::from(self.0.udaf()), c"datafusion_aggregate_udf")
    }
}
