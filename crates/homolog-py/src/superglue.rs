//! SuperGlue.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use homolog::nn::superglue::{self, Example, SuperGlueOptions};
use numpy::PyArrayDyn;
use pyo3::prelude::*;
use serde_json::json;

use crate::convert::{self, options_over};
use crate::features::Given;
use crate::models::{Held, History, Pairs, arrays};
use crate::runner::{LONG, run};

#[pyclass(frozen, module = "homolog._homolog")]
pub struct SuperGlue(pub Held<superglue::SuperGlue>);

#[pymethods]
impl SuperGlue {
    #[staticmethod]
    fn untrained(py: Python, paper: bool, architecture: &str) -> PyResult<Self> {
        let defaults = if paper { SuperGlueOptions::paper() } else { SuperGlueOptions::default() };
        let architecture = options_over(json!(defaults), "options", architecture)?;
        run(py, 0, |_| superglue::SuperGlue::new(architecture)).map(Held::new).map(Self)
    }

    #[staticmethod]
    fn load(py: Python, source: Option<PathBuf>, sinkhorn_iter: Option<usize>) -> PyResult<Self> {
        let model = run(py, LONG, |_| {
            let model = source.map_or_else(
                || Ok(homolog::vision::shipped_superglue()),
                |source| superglue::SuperGlue::load(&source),
            )?;
            sinkhorn_iter.into_iter().try_fold(model, superglue::SuperGlue::with_sinkhorn_iter)
        });
        model.map(Held::new).map(Self)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let model = self.0.copy()?;
        run(py, 0, |_| model.save(&path))
    }

    fn architecture(&self) -> PyResult<String> {
        Ok(json!(self.0.lock()?.options()).to_string())
    }

    fn weights<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<BTreeMap<String, Bound<'py, PyArrayDyn<f32>>>> {
        Ok(arrays(py, self.0.lock()?.parameters()))
    }

    fn fit(
        &self,
        py: Python,
        features: Vec<Given>,
        training: Pairs,
        validation: Pairs,
        settings: &str,
        progress: bool,
    ) -> PyResult<History> {
        let settings =
            options_over(json!(superglue::SuperGlue::training_defaults()), "options", settings)?;
        let features: Vec<_> = features.iter().map(Given::features).map(Arc::new).collect();
        let [training, validation] = [training, validation].map(|list| {
            let example = |(sides, pairs): &([usize; 2], _)| Example {
                features: sides.map(|k| features[k].clone()),
                pairs: convert::pairs(pairs),
            };
            list.iter().map(example).collect::<Vec<_>>()
        });
        let model = &mut *self.0.lock()?;
        let fit = |control: &_| model.fit(&training, &validation, &settings, control);
        run(py, LONG, |control| homolog_cli::with_progress_bar(control.clone(), progress, fit))
            .map(History)
    }
}
