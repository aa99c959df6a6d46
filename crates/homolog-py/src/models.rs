//! What the learned models share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use homolog::io;
use homolog::ndarray::ArrayD;
use homolog::nn::Parameters;
use homolog::nn::train::{self, Record};
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArray2};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::exception;
use crate::runner::run;

/// For each example, its two inputs by index and their true pairs.
pub type Pairs<'py> = Vec<([usize; 2], PyReadonlyArray2<'py, u64>)>;

/// A model that one thread at a time may train.
pub struct Held<T>(Mutex<T>);

impl<T: Clone> Held<T> {
    pub fn new(model: T) -> Self {
        Self(Mutex::new(model))
    }

    pub fn lock(&self) -> PyResult<MutexGuard<'_, T>> {
        self.0.try_lock().map_err(|_| {
            PyRuntimeError::new_err(
                "the model is being trained in another thread; wait for that to end",
            )
        })
    }

    /// A copy that shares the weights.
    pub fn copy(&self) -> PyResult<T> {
        Ok(self.lock()?.clone())
    }
}

/// A path, and when the weights and their configuration last changed.
type Version = (PathBuf, [Option<SystemTime>; 2]);

/// Images come one call at a time, so the last network of each kind stays loaded until its files change.
pub struct Last<T>(Mutex<Option<(Version, Arc<T>)>>);

impl<T> Last<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub fn get(
        &self,
        source: &Path,
        load: impl FnOnce(&Path) -> io::Result<T>,
    ) -> io::Result<Arc<T>> {
        let last = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let path = homolog::nn::hub::resolve(source)?;
        let changed = [&path, &path.with_file_name("config.json")]
            .map(|path| path.metadata().and_then(|metadata| metadata.modified()).ok());
        let version = (std::path::absolute(&path).unwrap_or(path), changed);
        let known = last().clone().filter(|known| known.0 == version);
        let network = known.map_or_else(|| load(source).map(Arc::new), |known| Ok(known.1))?;
        *last() = Some((version, network.clone()));
        Ok(network)
    }
}

/// A copy of each tensor, by name.
pub fn arrays<'py>(
    py: Python<'py>,
    parameters: &Parameters,
) -> BTreeMap<String, Bound<'py, PyArrayDyn<f32>>> {
    let array = |shape: &[usize], values: &[f32]| {
        ArrayD::from_shape_vec(shape, values.to_vec()).expect("a tensor has its shape")
    };
    parameters
        .iter()
        .map(|(name, shape, values)| (name.into(), array(shape, values.slice()).into_pyarray(py)))
        .collect()
}

/// The file that a path or a hub name stands for. A hub's model is downloaded once.
#[pyfunction]
pub fn weights_path(py: Python, source: PathBuf) -> PyResult<PathBuf> {
    run(py, 0, |_| homolog::nn::hub::resolve(&source))
}

/// What happened at each step of a training run.
#[pyclass(frozen, module = "homolog.nn")]
pub struct History(pub train::History);

#[pymethods]
impl History {
    /// The loss on each step's batch.
    #[getter]
    fn loss(&self) -> Vec<f64> {
        self.0.records.iter().map(|record| record.loss).collect()
    }

    /// The score on the validation examples, by the step after which it was measured.
    #[getter]
    fn validation(&self) -> BTreeMap<usize, f64> {
        (1..)
            .zip(&self.0.records)
            .filter_map(|(step, &Record { validation, .. })| Some((step, validation?)))
            .collect()
    }

    /// "iteration_limit" once all steps are done, else "time_limit".
    #[getter]
    fn status(&self) -> &'static str {
        self.0.status.as_str()
    }

    fn __reduce__<'py>(own: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        crate::state::reduced(own, (serde_json::json!(own.get().0).to_string(),))
    }

    #[staticmethod]
    fn _restore(json: &str) -> PyResult<Self> {
        crate::convert::options("history", json).map(Self)
    }

    /// Writes the loss curve as .csv, .png or .svg.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.0.save(&path).map_err(exception)
    }
}
