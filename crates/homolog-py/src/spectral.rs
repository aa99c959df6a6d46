//! Laplacians, filters and coarsening.

use std::path::PathBuf;

use homolog::spectral::{self, Laplacian, Weights};
use numpy::{IntoPyArray, PyArray1, PyArray3, PyReadonlyArray1, PyReadonlyArray3};
use pyo3::prelude::*;

use crate::convert::choice;
use crate::errors::exception;
use crate::graph::Parts;
use crate::runner::{LONG, run};

type Signals<'py> = Bound<'py, PyArray3<f32>>;
type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// An error of the library, or of the user's function.
struct Raised(PyErr);

impl From<homolog::Error> for Raised {
    fn from(error: homolog::Error) -> Self {
        Self(exception(error))
    }
}

#[pyclass(frozen, module = "homolog._homolog")]
pub struct Operator(spectral::Operator);

#[pymethods]
impl Operator {
    /// With `usual`, the Laplacian's own λmax counts.
    #[new]
    fn new(
        py: Python,
        graph: &Parts,
        kind: &str,
        lambda_max: Option<f64>,
        usual: bool,
    ) -> PyResult<Self> {
        let kind: Laplacian = choice("laplacian", kind)?;
        let lambda_max = if usual { kind.usual_lambda_max() } else { lambda_max };
        let size =
            lambda_max.map_or(LONG, |_| 8 * (graph.graph.arc_count() + graph.graph.node_count()));
        run(py, size, |control| Weights::new(&graph.graph)?.operator(kind, lambda_max, control))
            .map(Self)
    }

    #[getter]
    fn lambda_max(&self) -> f64 {
        self.0.lambda_max
    }

    /// Values, columns and offsets.
    #[staticmethod]
    fn laplacian<'py>(
        py: Python<'py>,
        graph: &Parts,
        kind: &str,
    ) -> PyResult<(Vector<'py, f32>, Vector<'py, u32>, Vector<'py, usize>)> {
        let kind = choice("kind", kind)?;
        let matrix =
            run(py, 0, |_| Weights::new(&graph.graph).map(|weights| weights.matrix(kind)))?;
        Ok((
            matrix.values.into_pyarray(py),
            matrix.columns.into_pyarray(py),
            matrix.offsets.into_pyarray(py),
        ))
    }

    #[staticmethod]
    fn coefficients<'py>(
        gains: &Bound<'py, PyAny>,
        lambda_max: f64,
        order: Option<usize>,
    ) -> PyResult<Vector<'py, f32>> {
        let call = |eigenvalues: Vec<f64>| {
            let found: PyReadonlyArray1<f64> =
                gains.call1((eigenvalues.into_pyarray(gains.py()),))?.extract()?;
            Ok(found.as_array().to_vec())
        };
        let found = spectral::fit_response(
            |eigenvalues| call(eigenvalues).map_err(Raised),
            lambda_max,
            order,
        );
        Ok(found.map_err(|raised| raised.0)?.into_pyarray(gains.py()))
    }

    fn filter<'py>(
        &self,
        x: PyReadonlyArray3<'py, f32>,
        theta: PyReadonlyArray3<f32>,
    ) -> PyResult<Signals<'py>> {
        let (py, x, theta) = (x.py(), x.as_array(), theta.as_array());
        Ok(run(py, LONG, |control| spectral::chebyshev_filter(&self.0, x, theta, control))?
            .into_pyarray(py))
    }

    fn polynomial<'py>(
        &self,
        x: PyReadonlyArray3<'py, f32>,
        coefficients: PyReadonlyArray1<f32>,
    ) -> PyResult<Signals<'py>> {
        let (py, x, coefficients) = (x.py(), x.as_array(), coefficients.as_array().to_vec());
        Ok(run(py, LONG, |control| {
            spectral::polynomial_filter(&self.0, x, &coefficients, control)
        })?
        .into_pyarray(py))
    }

    fn gradients<'py>(
        &self,
        x: PyReadonlyArray3<'py, f32>,
        theta: PyReadonlyArray3<f32>,
        gradient: PyReadonlyArray3<f32>,
    ) -> PyResult<[Signals<'py>; 2]> {
        let (py, arrays) = (
            x.py(),
            [x.as_array().reborrow(), theta.as_array().reborrow(), gradient.as_array().reborrow()],
        );
        let found =
            run(py, LONG, |control| spectral::chebyshev_gradients(&self.0, arrays, control))?;
        Ok(found.map(|array| array.into_pyarray(py)))
    }
}

#[pyclass(frozen, module = "homolog._homolog")]
pub struct Coarsening(pub spectral::Coarsening);

#[pymethods]
impl Coarsening {
    #[new]
    fn new(py: Python, graph: &Parts, levels: usize, seed: u64) -> PyResult<Self> {
        run(py, LONG, |control| {
            spectral::Coarsening::new(Weights::new(&graph.graph)?, levels, seed, control)
        })
        .map(Self)
    }

    fn __reduce__<'py>(own: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        crate::state::reduced(own, (own.get().graph(own.py(), 0)?, &own.get().0.parents))
    }

    #[staticmethod]
    fn _restore(graph: &Parts, parents: Vec<Vec<u32>>) -> PyResult<Self> {
        let mut found = spectral::Coarsening {
            graphs: vec![Weights::new(&graph.graph).map_err(exception)?],
            parents: Vec::new(),
        };
        parents.into_iter().try_for_each(|parents| found.add_level(parents)).map_err(exception)?;
        Ok(Self(found))
    }

    fn sizes(&self) -> Vec<usize> {
        self.0.graphs.iter().map(Weights::node_count).collect()
    }

    fn graph(&self, py: Python, level: usize) -> PyResult<Option<Parts>> {
        run(py, LONG, |_| {
            self.0.graphs.get(level).map(|weights| weights.to_graph().map(Parts::of)).transpose()
        })
    }

    fn ancestors<'py>(
        &self,
        py: Python<'py>,
        first: usize,
        last: usize,
    ) -> PyResult<Vector<'py, i64>> {
        let found = self.0.ancestors(first..last).map_err(exception)?;
        Ok(PyArray1::from_iter(py, found.into_iter().map(i64::from)))
    }

    /// Fake nodes are numbered on from the real ones.
    fn tree_order<'py>(&self, py: Python<'py>, level: usize) -> PyResult<Vector<'py, i64>> {
        let order = self.0.tree_order(level).map_err(exception)?;
        let mut fakes = self.0.graphs[level].node_count() as i64..;
        Ok(PyArray1::from_iter(
            py,
            order.into_iter().filter_map(|slot| slot.map(i64::from).or_else(|| fakes.next())),
        ))
    }

    fn pool<'py>(
        &self,
        x: PyReadonlyArray3<'py, f32>,
        first: usize,
        last: usize,
        kind: &str,
    ) -> PyResult<Signals<'py>> {
        let (py, x, kind) = (x.py(), x.as_array(), choice("kind", kind)?);
        Ok(run(py, x.len(), |_| self.0.pool(x, first..last, kind))?.into_pyarray(py))
    }

    fn plot(&self, py: Python, path: PathBuf, places: Option<Vec<[f32; 2]>>) -> PyResult<()> {
        run(py, LONG, |_| homolog::draw_levels(&self.0, places)?.save(&path))
    }
}
