//! Results as plain values, for `pickle`.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use homolog::{Objective, Report};
use pyo3::prelude::*;

use crate::convert::choice;

/// The objective, exactly if it is whole; the status; the iterations; the method.
pub type ReportState = (f64, Option<i128>, String, usize, String);

pub fn of_report(Report { objective, status, iterations, method }: Report) -> ReportState {
    let whole = if let Objective::Integer(value) = objective { Some(value) } else { None };
    (objective.to_f64(), whole, status.as_str().into(), iterations, method.into())
}

pub fn report((real, whole, status, iterations, method): ReportState) -> PyResult<Report> {
    // There are only a few names of methods, so each is kept for good.
    static METHODS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut known = METHODS.lock().unwrap_or_else(PoisonError::into_inner);
    let method = known.get(&*method).copied().unwrap_or_else(|| method.leak());
    known.insert(method);
    Ok(Report {
        objective: whole.map_or(Objective::Real(real), Objective::Integer),
        status: choice("status", &status)?,
        iterations,
        method,
    })
}

/// What `__reduce__` returns for a class with the static method `_restore`.
pub fn reduced<'py>(
    own: &Bound<'py, PyAny>,
    state: impl IntoPyObject<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    pyo3::IntoPyObjectExt::into_bound_py_any((own.get_type().getattr("_restore")?, state), own.py())
}
