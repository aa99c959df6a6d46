//! LightGlue.

use std::collections::BTreeMap;
use std::path::PathBuf;

use homolog::nn::lightglue;
use numpy::PyArrayDyn;
use pyo3::prelude::*;

use crate::models::arrays;
use crate::runner::{LONG, run};

#[pyclass(frozen, module = "homolog._homolog")]
pub struct LightGlue(pub lightglue::LightGlue);

#[pymethods]
impl LightGlue {
    /// Each confidence is left as the model has it unless it is listed.
    #[staticmethod]
    fn load(
        py: Python,
        source: PathBuf,
        depth: Vec<Option<f64>>,
        width: Vec<Option<f64>>,
    ) -> PyResult<Self> {
        let model = run(py, LONG, |_| {
            let model = lightglue::LightGlue::load(&source)?;
            let own = model.options().clone();
            model.with_confidence(
                *depth.first().unwrap_or(&own.depth_confidence),
                *width.first().unwrap_or(&own.width_confidence),
            )
        });
        model.map(Self)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run(py, 0, |_| self.0.save(&path))
    }

    fn architecture(&self) -> String {
        serde_json::json!(self.0.options()).to_string()
    }

    fn weights<'py>(&self, py: Python<'py>) -> BTreeMap<String, Bound<'py, PyArrayDyn<f32>>> {
        arrays(py, self.0.parameters())
    }
}
