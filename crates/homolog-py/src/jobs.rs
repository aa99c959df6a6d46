//! One function for each job, whose body is one call.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;

use homolog::ndarray::Array2;
use homolog::{
    AssignOptions, Control, Cost, MatchOptions, Priors, QapOptions, QapTerms, Real,
    SinkhornOptions, leave_out_one_sided,
};
use numpy::{
    Element, IntoPyArray, PyArray2, PyArray3, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use crate::convert::{self, scores};
use crate::errors::exception;
use crate::graph::{Parts, PointSet};
use crate::matching::{Matching, Names, Subject};
use crate::runner::{LONG, run};

/// The method as JSON, the time limit and the seed.
pub type Search = (String, Option<f64>, u64);

pub fn match_options((method, time_limit, seed): Search, partial: bool) -> PyResult<MatchOptions> {
    Ok(MatchOptions {
        method: convert::options("method", &method)?,
        partial,
        complete: false,
        time_limit,
        seed,
    })
}

fn qap_options((method, time_limit, seed): Search, maximize: bool) -> PyResult<QapOptions> {
    Ok(QapOptions { method: convert::options("method", &method)?, maximize, time_limit, seed })
}

fn warn(py: Python, remarks: [Vec<String>; 2]) -> PyResult<()> {
    let warn = py.import("warnings")?.getattr("warn")?;
    remarks
        .into_iter()
        .flatten()
        .try_for_each(|remark| warn.call1((remark, py.None(), 2)).map(drop))
}

/// Attributes that only one graph has are left out, with a warning, where they are `incidental`.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they mirror the Python signature")]
pub fn match_graphs(
    given: [Py<Parts>; 2],
    names: Names,
    incidental: [bool; 2],
    directed: Option<bool>,
    seeds: PyReadonlyArray2<u64>,
    similarity: Option<Bound<PyAny>>,
    partial: bool,
    search: Search,
    progress: bool,
) -> PyResult<Matching> {
    let (py, options) = (seeds.py(), match_options(search, partial)?);
    let (seeds, similarity) =
        (convert::pairs(&seeds), similarity.as_ref().map(scores).transpose()?);
    let graphs = given.each_ref().map(Py::get);
    let (found, remarks) = run(py, LONG, |control| {
        let mut pair = Parts::pair(graphs, directed)?;
        let remarks = homolog::leave_out_incidental(&mut pair, incidental)?;
        let priors = Priors { seeds: &seeds, similarity: similarity.as_ref() };
        let work =
            |control: &_| homolog::match_graphs(&pair[0], &pair[1], priors, &options, control);
        homolog_cli::with_progress_bar(control.clone(), progress, work)
            .map(|found| (found, remarks))
    })?;
    warn(py, remarks)?;
    Ok(Matching::new(found, names).about(Subject::Graphs(given, directed)))
}

#[pyfunction]
pub fn match_points(
    py: Python,
    a: &PointSet,
    b: &PointSet,
    names: Names,
    partial: Option<bool>,
    search: Search,
) -> PyResult<Matching> {
    let options = MatchOptions {
        complete: partial == Some(false),
        ..match_options(search, partial == Some(true))?
    };
    let (mut a, mut b) = (a.0.clone(), b.0.clone());
    warn(py, leave_out_one_sided([&mut a.attributes, &mut b.attributes], [true; 2], "point"))?;
    let found = run(py, LONG, |control| homolog::match_points(&a, &b, &options, control))?;
    Ok(Matching::moved(found.matching, names, &found.transform)
        .about(Subject::Points([a, b], found.transform)))
}

/// Calls a generic function with the type of cost that a NumPy type's `kind` and size stand for.
macro_rules! for_type {
    ($kind:expr, $function:ident $arguments:tt) => {
        match $kind {
            "f4" => $function::<f32> $arguments,
            "i8" => $function::<i64> $arguments,
            "u8" => $function::<u64> $arguments,
            _ => $function::<f64> $arguments,
        }
    };
}

#[pyfunction]
pub fn assign(
    cost: &Bound<PyAny>,
    kind: &str,
    maximize: bool,
    max_cost: Option<f64>,
) -> PyResult<Matching> {
    fn typed<T: Cost + Element>(
        cost: &Bound<PyAny>,
        options: AssignOptions,
    ) -> PyResult<homolog::Matching> {
        if let Ok(array) = cost.cast::<PyArray2<T>>() {
            let array = array.try_readonly()?;
            let view = array.as_array();
            let size = if homolog::assigns_at_once(view) { 0 } else { LONG };
            return run(cost.py(), size, |control| homolog::assign(view, &options, control));
        }
        let scores = scores::<T>(cost)?;
        run(cost.py(), LONG, |control| homolog::assign_scores(&scores, &options, control))
    }
    Ok(for_type!(kind, typed(cost, AssignOptions { maximize, max_cost }))?.into())
}

/// `assign` for a tiny array of `f64` or `i64`, where even releasing the GIL would show. `None` for anything else.
#[pyfunction]
pub fn assign_tiny(
    cost: &Bound<PyAny>,
    maximize: bool,
    max_cost: Option<f64>,
) -> PyResult<Option<Matching>> {
    fn typed<T: Cost + Element>(
        cost: &Bound<PyAny>,
        options: &AssignOptions,
    ) -> Option<PyResult<Matching>> {
        static CONTROL: LazyLock<Control> = LazyLock::new(Control::default);
        let array = cost
            .cast_exact::<PyArray2<T>>()
            .ok()
            .filter(|array| array.len() <= 1024 && array.is_aligned())?;
        let found = homolog::assign(array.try_readonly().ok()?.as_array(), options, &CONTROL);
        Some(found.map(Matching::from).map_err(exception))
    }
    let options = &AssignOptions { maximize, max_cost };
    typed::<f64>(cost, options).or_else(|| typed::<i64>(cost, options)).transpose()
}

/// `costs` is one array of three dimensions, or a list of arrays.
#[pyfunction]
pub fn assign_batch(
    costs: &Bound<PyAny>,
    kind: &str,
    maximize: bool,
    max_cost: Option<f64>,
) -> PyResult<Vec<Matching>> {
    fn typed<T: Cost + Element + 'static>(
        costs: &Bound<PyAny>,
        options: AssignOptions,
    ) -> PyResult<Vec<homolog::Matching>> {
        let (stack, list);
        let views: Vec<_> = if let Ok(array) = costs.cast::<PyArray3<T>>() {
            stack = array.try_readonly()?;
            stack.as_array().into_outer_iter().collect()
        } else {
            list = costs.extract::<Vec<PyReadonlyArray2<T>>>()?;
            list.iter().map(PyReadonlyArray2::as_array).collect()
        };
        run(costs.py(), LONG, |control| homolog::assign_batch(&views, &options, control))
    }
    Ok(for_type!(kind, typed(costs, AssignOptions { maximize, max_cost }))?
        .into_iter()
        .map(Matching::from)
        .collect())
}

/// The plan (for sparse costs, one row of values in row-major order), then the rest of the result.
type Plan = (Py<PyAny>, f64, &'static str, usize, f64, [Vec<f64>; 2]);

#[pyfunction]
pub fn sinkhorn(
    cost: &Bound<PyAny>,
    kind: &str,
    masses: [Option<PyReadonlyArray1<f64>>; 2],
    reg: Option<f64>,
    tol: Option<f64>,
    max_iter: Option<usize>,
    dustbin: Option<f64>,
) -> PyResult<Plan> {
    fn typed<T: Real + Element>(
        cost: &Bound<PyAny>,
        masses: [Option<&[f64]>; 2],
        options: &SinkhornOptions,
    ) -> PyResult<Plan> {
        let (found, shape) = if let Ok(array) = cost.extract::<PyReadonlyArray2<T>>() {
            let view = array.as_array();
            (
                run(cost.py(), LONG, |control| homolog::sinkhorn(view, masses, options, control))?,
                view.dim(),
            )
        } else {
            let scores = scores::<T>(cost)?;
            (
                run(cost.py(), LONG, |control| {
                    homolog::sinkhorn_scores(&scores, masses, options, control)
                })?,
                (1, scores.values().len()),
            )
        };
        let plan = Array2::from_shape_vec(shape, found.plan.into_values())
            .expect("a plan has the shape of its costs");
        Ok((
            plan.into_pyarray(cost.py()).into_any().unbind(),
            found.error,
            found.status.as_str(),
            found.iterations,
            found.reg,
            found.potentials,
        ))
    }
    let options = SinkhornOptions {
        reg,
        tol,
        max_iter: max_iter.unwrap_or(SinkhornOptions::default().max_iter),
        dustbin,
    };
    let masses = masses.map(|masses| masses.map(|masses| masses.as_array().to_vec()));
    let masses = masses.each_ref().map(Option::as_deref);
    if kind == "f4" {
        typed::<f32>(cost, masses, &options)
    } else {
        typed::<f64>(cost, masses, &options)
    }
}

#[pyfunction]
pub fn qap(
    a: &Bound<PyAny>,
    b: &Bound<PyAny>,
    linear: Option<Bound<PyAny>>,
    start: Option<Bound<PyAny>>,
    seeds: PyReadonlyArray2<u64>,
    maximize: bool,
    search: Search,
) -> PyResult<Matching> {
    let (py, options, seeds) = (a.py(), qap_options(search, maximize)?, convert::pairs(&seeds));
    let (a, b) = (scores(a)?, scores(b)?);
    let (linear, start) =
        (linear.as_ref().map(scores).transpose()?, start.as_ref().map(scores).transpose()?);
    let terms = QapTerms { linear: linear.as_ref(), seeds: &seeds, start: start.as_ref() };
    Ok(run(py, LONG, |control| homolog::qap(&a, &b, terms, &options, control))?.into())
}

#[pyfunction]
pub fn qap_file(py: Python, path: PathBuf, maximize: bool, search: Search) -> PyResult<Matching> {
    let options = qap_options(search, maximize)?;
    Ok(run(py, LONG, |control| homolog::qap_file(&path, &options, control))?.into())
}

#[pyfunction]
pub fn qap_affinity(k: &Bound<PyAny>, shape: [usize; 2], search: Search) -> PyResult<Matching> {
    let (matrix, options) = (scores(k)?, qap_options(search, true)?);
    Ok(run(k.py(), LONG, |control| homolog::qap_affinity(&matrix, shape, &options, control))?
        .into())
}

#[pyfunction]
pub fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| homolog_cli::run(arguments))
}
