//! The search index.

use std::path::PathBuf;
use std::sync::{PoisonError, RwLock};

use homolog::edit::Neighbours;
use homolog::{CodeRows, SearchOptions, io};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::collections::Graphs;
use crate::convert::options;
use crate::errors::exception;
use crate::gmn::Gmn;
use crate::runner::{LONG, run};

#[derive(FromPyObject)]
pub enum Codes<'py> {
    Bits(PyReadonlyArray2<'py, u8>),
    Floats(PyReadonlyArray2<'py, f32>),
}

impl Codes<'_> {
    fn rows(&self) -> CodeRows<'_> {
        match self {
            Self::Bits(rows) => CodeRows::Bits(rows.as_array()),
            Self::Floats(rows) => CodeRows::Floats(rows.as_array()),
        }
    }
}

/// The indices and the distances of all queries in turn, and each one's status.
type Found<'py> = (Bound<'py, PyArray1<i64>>, Bound<'py, PyArray1<f64>>, Vec<&'static str>);

fn flattened(py: Python, found: Vec<Neighbours>) -> Found {
    let indices: Vec<_> =
        found.iter().flat_map(|own| &own.indices).map(|&index| index as i64).collect();
    let distances: Vec<_> = found.iter().flat_map(|own| &own.distances).copied().collect();
    (
        indices.into_pyarray(py),
        distances.into_pyarray(py),
        found.iter().map(|own| own.status.as_str()).collect(),
    )
}

#[pyclass(frozen, module = "homolog._homolog")]
pub struct Index(RwLock<homolog::Index>);

impl Index {
    /// Both wait for the lock without the GIL, and outside the pool, whose threads its holder may need.
    fn reading<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&homolog::Index) -> PyResult<T>,
    ) -> PyResult<T> {
        work(
            &pyo3::sync::RwLockExt::read_py_attached(&self.0, py)
                .unwrap_or_else(PoisonError::into_inner),
        )
    }

    fn writing(
        &self,
        py: Python,
        work: impl FnOnce(&mut homolog::Index) -> PyResult<()>,
    ) -> PyResult<()> {
        work(
            &mut pyo3::sync::RwLockExt::write_py_attached(&self.0, py)
                .unwrap_or_else(PoisonError::into_inner),
        )
    }
}

#[pymethods]
impl Index {
    #[new]
    fn empty(model: Option<&Gmn>, binary: bool, costs: &str) -> PyResult<Self> {
        let index = match model {
            Some(model) => homolog::Index::by_model(model.0.copy()?, binary),
            None => homolog::Index::by_edit_distance(options("costs", costs)?),
        };
        index.map(RwLock::new).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn of_codes(py: Python, codes: Codes) -> PyResult<Self> {
        let rows = codes.rows();
        run(py, 0, |_| homolog::Index::of_codes(rows)).map(RwLock::new).map(Self)
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        run(py, LONG, |_| homolog::Index::load(&path)).map(RwLock::new).map(Self)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.reading(py, |index| run(py, 0, |_| index.save(&path)))
    }

    /// Its length, whether it takes graphs, whether those are directed, and how it searches.
    fn facts(&self, py: Python) -> PyResult<(usize, bool, bool, String)> {
        self.reading(py, |index| {
            Ok((index.len(), index.takes_graphs(), index.is_directed(), index.describe()))
        })
    }

    fn names(&self, py: Python, indices: Vec<usize>) -> PyResult<Vec<String>> {
        self.reading(py, |index| Ok(indices.into_iter().map(|at| index.name(at)).collect()))
    }

    fn check_model(&self, py: Python, model: &Gmn) -> PyResult<()> {
        self.reading(py, |index| index.check_model(&model.0.copy()?).map_err(exception))
    }

    fn add(
        &self,
        py: Python,
        graphs: Graphs,
        names: Option<Vec<String>>,
        vectors: Option<PyReadonlyArray2<f32>>,
    ) -> PyResult<()> {
        let vectors = vectors.as_ref().map(PyReadonlyArray2::as_array);
        self.writing(py, |index| {
            run(py, LONG, |control| match vectors {
                Some(vectors) => index.add_embedded(&graphs.build(), names.as_deref(), vectors),
                None => index.add(&graphs.build(), names.as_deref(), control),
            })
        })
    }

    fn add_codes(&self, py: Python, codes: Codes) -> PyResult<()> {
        self.writing(py, |index| index.add_codes(codes.rows()).map_err(exception))
    }

    fn search<'py>(
        &self,
        py: Python<'py>,
        queries: Graphs,
        rerank: Option<&Gmn>,
        settings: &str,
    ) -> PyResult<Found<'py>> {
        let (settings, rerank): (SearchOptions, _) =
            (options("options", settings)?, rerank.map(|model| model.0.copy()).transpose()?);
        let search = |index: &homolog::Index, control: &_| -> io::Result<_> {
            match &rerank {
                Some(model) => index.search_and_rerank(&queries.build(), model, &settings, control),
                None => index.search(&queries.build(), &settings, control),
            }
        };
        Ok(flattened(
            py,
            self.reading(py, |index| run(py, LONG, |control| search(index, control)))?,
        ))
    }

    fn search_codes<'py>(&self, py: Python<'py>, codes: Codes, k: usize) -> PyResult<Found<'py>> {
        let rows = codes.rows();
        Ok(flattened(py, self.reading(py, |index| run(py, LONG, |_| index.search_codes(rows, k)))?))
    }
}
