//! Runs jobs without the GIL, so that they obey Ctrl-C.

use std::sync::mpsc;
use std::time::Duration;

use homolog::{Control, io};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::exception;
use crate::placement::{device, pool};

/// Work on fewer values than this is over at once and never uses a second thread.
const SMALL: usize = 40_000;
/// The size of a job that may take long, whatever its input.
pub const LONG: usize = usize::MAX;

/// Runs a job on `size` values.
pub fn run<T: Send, E: Into<io::Error> + Send>(
    py: Python,
    size: usize,
    job: impl FnOnce(&Control) -> Result<T, E> + Send,
) -> PyResult<T> {
    let placement = &device();
    let (control, job) = (&placement.control, |control| placement.guard(|| job(control)));
    if size < SMALL {
        return py.detach(|| job(control)).map_err(exception);
    }
    let pool = pool()?;
    py.detach(|| {
        let (sender, receiver) = mpsc::channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(job(control))));
            loop {
                match receiver.recv_timeout(Duration::from_millis(50)) {
                    Ok(result) => return result.map_err(exception),
                    Err(mpsc::RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals()).inspect_err(|_| control.cancel())?
                    }
                    Err(error) => return Err(PyRuntimeError::new_err(error.to_string())),
                }
            }
        })
    })
}
