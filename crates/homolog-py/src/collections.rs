//! Collections of graphs, and edit distances.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

use homolog::Graph;
use homolog::io::{self, CollectionOptions};
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;

use crate::convert::options;
use crate::errors::exception;
use crate::graph::Parts;
use crate::matching::{Matching, Names};
use crate::runner::{LONG, run};

#[pyclass(frozen, module = "homolog._homolog")]
pub struct Collection(io::Collection);

#[pymethods]
impl Collection {
    #[new]
    fn read(
        py: Python,
        path: PathBuf,
        directed: bool,
        select: Vec<(String, String)>,
    ) -> PyResult<Self> {
        let options = CollectionOptions { directed, select, ..Default::default() };
        run(py, LONG, |_| io::read_collection(&path, &options)).map(Self)
    }

    fn __reduce__<'py>(own: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let io::Collection { names, fields, path, .. } = &own.get().0;
        crate::state::reduced(own, (own.get().graphs(), names, fields, path))
    }

    #[staticmethod]
    fn _restore(
        graphs: Graphs,
        names: Vec<String>,
        fields: Vec<BTreeMap<String, String>>,
        path: PathBuf,
    ) -> Self {
        Self(io::Collection { graphs: graphs.build().into_owned(), names, fields, path })
    }

    fn names(&self) -> Vec<String> {
        self.0.names.clone()
    }

    fn given_names(&self) -> Option<Vec<String>> {
        self.0.given_names().map(Vec::from)
    }

    fn field(&self, name: &str) -> PyResult<Vec<String>> {
        self.0.field(name).map_err(exception)
    }

    fn graphs(&self) -> Vec<Parts> {
        self.0.graphs.iter().cloned().map(Parts::of).collect()
    }

    fn graph(&self, index: usize) -> Option<Parts> {
        self.0.graphs.get(index).cloned().map(Parts::of)
    }
}

/// A collection as it was read, or a list of graphs.
#[derive(FromPyObject)]
pub enum Graphs {
    Read(Py<Collection>),
    Listed(Vec<Py<Parts>>),
}

impl Graphs {
    /// Needs no GIL.
    pub fn build(&self) -> Cow<'_, [Graph]> {
        match self {
            Self::Read(collection) => Cow::Borrowed(&collection.get().0.graphs),
            Self::Listed(list) if list.len() == 1 => {
                Cow::Borrowed(std::slice::from_ref(&list[0].get().graph))
            }
            Self::Listed(list) => list.iter().map(|parts| parts.get().graph.clone()).collect(),
        }
    }
}

/// Its name, whether it is of an edge, its left and right ends, and its cost.
type Edit = (String, bool, Option<[usize; 2]>, Option<[usize; 2]>, f64);

/// An edit path, which becomes Python objects only when it is asked for.
#[pyclass(frozen, module = "homolog._homolog")]
pub struct Edits(Vec<homolog::edit::Edit>);

#[pymethods]
impl Edits {
    fn rows(&self) -> Vec<Edit> {
        self.0
            .iter()
            .map(|edit| (edit.name(), edit.is_edge, edit.left, edit.right, edit.cost))
            .collect()
    }
}

#[pyfunction]
pub fn distance(
    py: Python,
    a: &Parts,
    b: &Parts,
    names: Names,
    settings: &str,
) -> PyResult<(f64, Matching, Edits)> {
    let settings = options("options", settings)?;
    let found = run(py, LONG, |control| homolog::distance(&a.graph, &b.graph, &settings, control))?;
    Ok((found.bounds.lower, Matching::new(found.matching, names), Edits(found.edits)))
}

/// The distances and their lower bounds.
#[pyfunction]
pub fn distances<'py>(
    py: Python<'py>,
    queries: Graphs,
    graphs: Graphs,
    settings: &str,
    progress: bool,
) -> PyResult<[Bound<'py, PyArray2<f64>>; 2]> {
    let settings = options("options", settings)?;
    let work =
        |control: &_| homolog::distances(&queries.build(), &graphs.build(), &settings, control);
    let found =
        run(py, LONG, |control| homolog_cli::with_progress_bar(control.clone(), progress, work))?;
    Ok([found.map(|bounds| bounds.value), found.map(|bounds| bounds.lower)]
        .map(|values| values.into_pyarray(py)))
}
