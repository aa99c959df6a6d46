//! The jobs whose answer is more than one matching.

use std::path::PathBuf;

use homolog::io::CollectionOptions;
use homolog::ndarray::Array2;
use homolog::{FindOptions, Points};
use numpy::{IntoPyArray, PyArray1, PyArray2};
use pyo3::prelude::*;

use crate::collections::Graphs;
use crate::convert::choice;
use crate::errors::exception;
use crate::graph::{Parts, PointSet};
use crate::jobs::{Search, match_options};
use crate::matching::{Matching, Names, Subject};
use crate::runner::{LONG, run};
use crate::state::{self, ReportState};

#[pyclass(frozen, module = "homolog._homolog")]
pub struct Copies(homolog::Copies);

#[pymethods]
impl Copies {
    #[new]
    fn find(
        py: Python,
        graphs: [PyRef<Parts>; 2],
        directed: Option<bool>,
        search: (bool, Option<usize>, bool, Option<f64>),
    ) -> PyResult<Self> {
        let ((induced, limit, closest, time_limit), graphs) =
            (search, graphs.each_ref().map(|parts| &**parts));
        let options = FindOptions { induced, limit, closest, time_limit };
        // Handing a small search to another thread would take longer than the search.
        let is_ready = graphs.iter().all(|own| {
            own.graph.is_directed() == directed.unwrap_or(graphs[0].graph.is_directed())
        });
        if let Some(found) = is_ready
            .then(|| homolog::find_at_once(&graphs[0].graph, &graphs[1].graph, &options))
            .flatten()
        {
            return Ok(Self(found));
        }
        let find = |control: &_| {
            let [pattern, host] = Parts::pair(graphs, directed)?;
            homolog::find(&pattern, &host, &options, control)
        };
        run(py, LONG, find).map(Self)
    }

    #[getter]
    fn count(&self) -> usize {
        self.0.count
    }

    #[getter]
    fn status(&self) -> &'static str {
        self.0.status.as_str()
    }

    fn nodes<'py>(&self, py: Python<'py>, size: usize) -> Bound<'py, PyArray2<i64>> {
        Array2::from_shape_fn((self.0.count, size), |(copy, node)| {
            self.0.nodes[copy * size + node].into()
        })
        .into_pyarray(py)
    }

    fn get(
        &self,
        index: usize,
        names: Names,
        graphs: [Py<Parts>; 2],
        directed: Option<bool>,
    ) -> Option<Matching> {
        self.0
            .get(index)
            .map(|found| Matching::new(found, names).about(Subject::Graphs(graphs, directed)))
    }

    fn __reduce__<'py>(own: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let copies = &own.get().0;
        state::reduced(
            own,
            (&copies.nodes, copies.count, copies.differences, copies.status.as_str()),
        )
    }

    #[staticmethod]
    fn _restore(nodes: Vec<u32>, count: usize, differences: usize, status: &str) -> PyResult<Self> {
        Ok(Self(homolog::Copies { nodes, count, differences, status: choice("status", status)? }))
    }
}

#[pyclass(frozen, module = "homolog._homolog")]
pub struct ManyMatching(homolog::ManyMatching);

#[pymethods]
impl ManyMatching {
    #[staticmethod]
    fn of_graphs(py: Python, graphs: Graphs, partial: bool, search: Search) -> PyResult<Self> {
        let options = match_options(search, partial)?;
        run(py, LONG, |control| homolog::match_many(&graphs.build(), &options, control)).map(Self)
    }

    #[staticmethod]
    fn of_points(
        py: Python,
        sets: Vec<PyRef<PointSet>>,
        partial: bool,
        search: Search,
    ) -> PyResult<Self> {
        let (options, sets): (_, Vec<Points>) =
            (match_options(search, partial)?, sets.iter().map(|set| set.0.clone()).collect());
        run(py, LONG, |control| homolog::match_many_points(&sets, &options, control)).map(Self)
    }

    /// Also gives the names of each input's items.
    #[staticmethod]
    fn of_files(
        py: Python,
        paths: Vec<PathBuf>,
        partial: bool,
        search: Search,
    ) -> PyResult<(Self, Vec<Option<Vec<String>>>)> {
        let (options, reading) = (match_options(search, partial)?, CollectionOptions::default());
        let named = run(py, LONG, |control| {
            homolog::match_many_files(&paths, false, &reading, &options, control)
        })?;
        Ok((Self(named.found), named.items))
    }

    fn groups<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyArray1<i64>>> {
        self.0
            .groups
            .iter()
            .map(|groups| PyArray1::from_iter(py, groups.iter().map(|&group| group.into())))
            .collect()
    }

    fn confidence<'py>(&self, py: Python<'py>) -> Option<Vec<Bound<'py, PyArray1<f64>>>> {
        Some(
            self.0
                .confidence
                .as_ref()?
                .iter()
                .map(|values| PyArray1::from_slice(py, values))
                .collect(),
        )
    }

    fn __reduce__<'py>(own: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let found = &own.get().0;
        state::reduced(own, (&found.groups, &found.confidence, state::of_report(found.report)))
    }

    #[staticmethod]
    fn _restore(
        groups: Vec<Vec<u32>>,
        confidence: Option<Vec<Vec<f64>>>,
        report: ReportState,
    ) -> PyResult<Self> {
        Ok(Self(homolog::ManyMatching { groups, confidence, report: state::report(report)? }))
    }

    fn report(&self) -> (f64, &'static str) {
        (self.0.report.objective.to_f64(), self.0.report.status.as_str())
    }

    fn between(&self, left: usize, right: usize, names: Names) -> PyResult<Matching> {
        Ok(Matching::new(self.0.between(left, right).map_err(exception)?, names))
    }
}
