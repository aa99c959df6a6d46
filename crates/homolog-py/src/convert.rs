//! Arguments as `python/homolog` hands them over.

use homolog::Scores;
use numpy::{Element, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::errors::exception;

/// A shape, then the rows, columns and values of the entries.
type Entries<'py, T> =
    ([usize; 2], PyReadonlyArray1<'py, u64>, PyReadonlyArray1<'py, u64>, PyReadonlyArray1<'py, T>);

/// An array, or the entries of a sparse matrix.
pub fn scores<T: Element + Copy>(matrix: &Bound<PyAny>) -> PyResult<Scores<T>> {
    if let Ok(array) = matrix.extract::<PyReadonlyArray2<T>>() {
        let array = array.as_array();
        let work = || format!("a copy of a {} × {} matrix", array.nrows(), array.ncols());
        homolog::memory::reserve(size_of::<T>() as f64 * array.len() as f64, work)
            .map_err(exception)?;
        return Ok(Scores::dense(array));
    }
    let (shape, rows, columns, values): Entries<T> = matrix.extract()?;
    let places = rows.as_array().into_iter().zip(columns.as_array());
    Scores::sparse(
        shape,
        places.zip(values.as_array()).map(|((&i, &j), &value)| (i as usize, j as usize, value)),
    )
    .map_err(exception)
}

pub fn pairs(array: &PyReadonlyArray2<u64>) -> Vec<[usize; 2]> {
    array.as_array().rows().into_iter().map(|pair| [pair[0] as usize, pair[1] as usize]).collect()
}

/// Options from a JSON object. The library's types hold their names and defaults.
pub fn options<T: DeserializeOwned>(argument: &str, json: &str) -> PyResult<T> {
    options_over(Value::Null, argument, json)
}

/// As [`options`], with other `defaults` than the type's own.
pub fn options_over<T: DeserializeOwned>(
    defaults: Value,
    argument: &str,
    json: &str,
) -> PyResult<T> {
    let invalid = |error: serde_json::Error| {
        exception(homolog::Error::invalid(
            format!("{argument} {json}"),
            error,
            "check the names and values",
        ))
    };
    let given = match (defaults, serde_json::from_str(json).map_err(invalid)?) {
        (Value::Object(defaults), Value::Object(given)) => {
            defaults.into_iter().chain(given).collect()
        }
        (_, given) => given,
    };
    serde_json::from_value(given).map_err(invalid)
}

/// Refuses a conversion in Python that would not fit in memory.
#[pyfunction]
pub fn reserve(size: f64, work: String) -> PyResult<()> {
    homolog::memory::reserve(size, || work).map_err(exception)
}

/// One of the library's choices, by its name.
pub fn choice<T: DeserializeOwned>(argument: &str, name: &str) -> PyResult<T> {
    serde_json::from_value(name.into())
        .map_err(|error| exception(homolog::Error::invalid(argument, error, "check the spelling")))
}
