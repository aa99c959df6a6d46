//! Where the calls of one Python thread run, within a `with` block.

use std::cell::RefCell;
use std::ffi::CString;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::{PyRuntimeError, PyUserWarning};
use pyo3::prelude::*;
use rayon::ThreadPool;

use crate::convert::choice;
use crate::errors::exception;

thread_local! {
    static BLOCKS: RefCell<Vec<Placement>> = const { RefCell::new(Vec::new()) };
}

#[pyclass(frozen, module = "homolog._homolog")]
#[derive(Clone)]
pub struct Placement {
    device: Option<homolog::Placement>,
    one_thread: bool,
}

#[pymethods]
impl Placement {
    #[new]
    #[pyo3(signature = (device, one_thread = false))]
    fn open(device: Option<&str>, one_thread: bool) -> PyResult<Self> {
        let open = |name| homolog::Placement::open(choice("device", name)?).map_err(exception);
        Ok(Self { device: device.map(open).transpose()?, one_thread })
    }

    /// The GPU's.
    #[getter]
    fn name(&self) -> Option<String> {
        self.device.as_ref()?.name.clone()
    }

    fn __enter__(&self) {
        BLOCKS.with_borrow_mut(|blocks| blocks.push(self.clone()));
    }

    fn __exit__(
        &self,
        kind: &Bound<PyAny>,
        _error: &Bound<PyAny>,
        _trace: &Bound<PyAny>,
    ) -> PyResult<()> {
        let is_outermost = BLOCKS.with_borrow_mut(|blocks| {
            blocks.pop().is_some() && blocks.iter().all(|outer| outer.device.is_none())
        });
        match self
            .device
            .as_ref()
            .and_then(homolog::Placement::caveat)
            .filter(|_| is_outermost && kind.is_none())
        {
            Some(caveat) => PyErr::warn(
                kind.py(),
                &kind.py().get_type::<PyUserWarning>(),
                &CString::new(caveat)?,
                2,
            ),
            None => Ok(()),
        }
    }
}

/// That of the outermost block, so that a caller's choice overrides a model's own.
pub fn device() -> homolog::Placement {
    BLOCKS
        .with_borrow(|blocks| blocks.iter().find_map(|block| block.device.clone()))
        .unwrap_or_default()
}

/// A pool, and the process that started it.
type Started = Option<(u32, Arc<ThreadPool>)>;

/// A forked process has none of its parent's threads, so each process starts pools of its own.
pub fn pool() -> PyResult<Arc<ThreadPool>> {
    static SHARED: Mutex<Started> = Mutex::new(None);
    thread_local! {
        static OWN: RefCell<Started> = const { RefCell::new(None) };
    }
    let started = |known: &mut Started, threads: usize| {
        if let Some((_, pool)) = known.as_ref().filter(|known| known.0 == std::process::id()) {
            return Ok(pool.clone());
        }
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = Arc::new(pool.map_err(|error| PyRuntimeError::new_err(error.to_string()))?);
        std::mem::forget(known.replace((std::process::id(), pool.clone())));
        Ok(pool)
    };
    match BLOCKS.with_borrow(|blocks| blocks.iter().any(|block| block.one_thread)) {
        true => OWN.with_borrow_mut(|own| started(own, 1)),
        false => started(&mut SHARED.lock().unwrap_or_else(PoisonError::into_inner), 0),
    }
}
