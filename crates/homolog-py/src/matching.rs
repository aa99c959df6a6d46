//! The result of every matcher. Python objects are built only when they are asked for.

use std::path::PathBuf;

use homolog::io::Drawing;
use homolog::ndarray::{Array2, arr2};
use homolog::vision::{Geometry, ImageMatching};
use homolog::{Objective, Points, Transform};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

use crate::graph::Parts;
use crate::runner::run;
use crate::state::{self, ReportState};

/// The names of the left and the right items, where they have any.
pub type Names = [Option<Py<PyTuple>>; 2];

/// A one-to-one map from some left items to right items.
#[pyclass(frozen, module = "homolog")]
pub struct Matching {
    found: homolog::Matching,
    names: Names,
    placement: Option<Box<Placement>>,
    subject: Option<Box<Subject>>,
    pairs: PyOnceLock<Py<PyArray2<i64>>>,
    mapping: PyOnceLock<Py<PyDict>>,
    confidence: PyOnceLock<Py<PyArray1<f64>>>,
}

/// What was matched, for the picture.
pub enum Subject {
    Graphs([Py<Parts>; 2], Option<bool>),
    Points([Points; 2], Transform),
}

/// What a result says about positions.
#[derive(Default)]
struct Placement {
    transform: Option<Array2<f64>>,
    fundamental: Option<Array2<f64>>,
    points: [Option<Array2<f64>>; 2],
}

impl Matching {
    pub fn new(found: homolog::Matching, names: Names) -> Self {
        let (pairs, mapping, confidence) =
            (PyOnceLock::new(), PyOnceLock::new(), PyOnceLock::new());
        Self { found, names, placement: None, subject: None, pairs, mapping, confidence }
    }

    pub fn moved(
        found: homolog::Matching,
        names: Names,
        Transform { linear, shift }: &Transform,
    ) -> Self {
        let entry = |(i, j): (usize, usize)| {
            linear.get(i).map_or(f64::from(i == j), |row| row.get(j).copied().unwrap_or(shift[i]))
        };
        let transform = Some(Array2::from_shape_fn((shift.len() + 1, shift.len() + 1), entry));
        Self {
            placement: Some(Box::new(Placement { transform, ..Placement::default() })),
            ..Self::new(found, names)
        }
    }

    pub fn about(self, subject: Subject) -> Self {
        Self { subject: Some(Box::new(subject)), ..self }
    }

    fn drawing(&self) -> homolog::Result<Drawing> {
        match self.subject.as_deref() {
            Some(Subject::Graphs(both, directed)) => {
                let [a, b] = Parts::pair(both.each_ref().map(Py::get), *directed)?;
                homolog::draw_graph_matching([&a, &b], &self.found)
            }
            Some(Subject::Points(sets, transform)) => {
                Ok(homolog::draw_point_matching(sets.each_ref(), &self.found, transform))
            }
            None => Ok(homolog::draw_pairs(&self.found)),
        }
    }

    fn placed<'py>(
        &self,
        py: Python<'py>,
        part: fn(&Placement) -> &Option<Array2<f64>>,
    ) -> Option<Bound<'py, PyArray2<f64>>> {
        Some(part(self.placement.as_ref()?).as_ref()?.to_pyarray(py))
    }
}

impl From<homolog::Matching> for Matching {
    fn from(found: homolog::Matching) -> Self {
        Self::new(found, [None, None])
    }
}

impl From<ImageMatching> for Matching {
    fn from(ImageMatching { matching, points, model, .. }: ImageMatching) -> Self {
        let [transform, fundamental] = [Geometry::Homography, Geometry::Fundamental]
            .map(|kind| Some(arr2(&model.filter(|model| model.0 == kind)?.1)));
        let points = points.map(|points| Some(points.into()));
        Self {
            placement: Some(Box::new(Placement { transform, fundamental, points })),
            ..matching.into()
        }
    }
}

#[pymethods]
impl Matching {
    /// The k × 2 indices of the matched items, ordered by the left one.
    #[getter]
    fn pairs(&self, py: Python) -> &Py<PyArray2<i64>> {
        let pairs = &self.found.pairs;
        self.pairs.get_or_init(py, || {
            Array2::from_shape_fn((pairs.len(), 2), |(k, side)| pairs[k][side] as i64)
                .into_pyarray(py)
                .unbind()
        })
    }

    /// Left name to right name, in the order of `pairs`. Items without names go by their indices.
    #[getter]
    fn mapping(&self, py: Python) -> PyResult<&Py<PyDict>> {
        let name = |side: usize, index: usize| match &self.names[side] {
            Some(names) => names.bind(py).get_item(index),
            None => index.into_bound_py_any(py),
        };
        self.mapping.get_or_try_init(py, || {
            let mapping = PyDict::new(py);
            self.found
                .pairs
                .iter()
                .try_for_each(|&[i, j]| mapping.set_item(name(0, i)?, name(1, j)?))?;
            Ok(mapping.unbind())
        })
    }

    /// For each pair, the probability that it is right. None for `assign` and `qap`.
    #[getter]
    fn confidence(&self, py: Python) -> Option<&Py<PyArray1<f64>>> {
        let values = self.found.confidence.as_ref()?;
        Some(self.confidence.get_or_init(py, || PyArray1::from_slice(py, values).unbind()))
    }

    /// The value of the answer, in the caller's sign and units. An int for integer costs.
    #[getter]
    fn objective(&self, py: Python) -> PyResult<Py<PyAny>> {
        match self.found.report.objective {
            Objective::Real(value) => value.into_py_any(py),
            Objective::Integer(value) => value.into_py_any(py),
        }
    }

    /// Why the solver stopped: "optimal", "converged", "iteration_limit" or "time_limit".
    #[getter]
    fn status(&self) -> &'static str {
        self.found.report.status.as_str()
    }

    /// From `find`, whether this is a copy of the pattern and not only the closest place. Otherwise None.
    #[getter]
    fn exact(&self) -> Option<bool> {
        ["closest", "exact"]
            .iter()
            .position(|name| *name == self.found.report.method)
            .map(|at| at == 1)
    }

    /// The algorithm that gave the answer.
    #[getter]
    fn method(&self) -> &'static str {
        self.found.report.method
    }

    /// The solver's iterations, or for "auto" its independent starts.
    #[getter]
    fn iterations(&self) -> usize {
        self.found.report.iterations
    }

    /// The homogeneous matrix T that takes left points to right ones, or None. From `match_points`, they
    /// are `left @ T[:-1, :-1].T + T[:-1, -1]`. With `verify="homography"`, T is that homography.
    #[getter]
    fn transform<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray2<f64>>> {
        self.placed(py, |placement| &placement.transform)
    }

    /// With `verify="fundamental"`, the matrix F for which `[*right, 1] @ F @ [*left, 1]` is zero. Otherwise None.
    #[getter]
    fn fundamental<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray2<f64>>> {
        self.placed(py, |placement| &placement.fundamental)
    }

    /// For photographs, the k × 2 pixel positions of the pairs in the left one. Otherwise None.
    #[getter]
    fn left<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray2<f64>>> {
        self.placed(py, |placement| &placement.points[0])
    }

    /// As `left`, in the right photograph.
    #[getter]
    fn right<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray2<f64>>> {
        self.placed(py, |placement| &placement.points[1])
    }

    /// Draws the result as .png or .svg: both inputs in one layout, or a summary if they are large.
    fn plot(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run(py, 0, |_| self.drawing()?.save(&path))
    }

    fn _repr_svg_(&self, py: Python) -> PyResult<Option<String>> {
        run(py, 0, |_| self.drawing().map(|drawing| drawing.svg()))
    }

    /// A table of the columns left, right and, where there is one, confidence. It needs pandas.
    fn to_pandas<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (mapping, columns) = (self.mapping(py)?.bind(py), PyDict::new(py));
        columns.set_item("left", mapping.keys())?;
        columns.set_item("right", mapping.values())?;
        self.confidence(py).map(|values| columns.set_item("confidence", values)).transpose()?;
        py.import("pandas")?.call_method1("DataFrame", (columns,))
    }

    /// The inputs are left out, so a restored result draws only a summary.
    fn __reduce__<'py>(own: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let (py, this) = (own.py(), own.get());
        let placed = [this.transform(py), this.fundamental(py), this.left(py), this.right(py)];
        let names = this.names.each_ref().map(Option::as_ref);
        state::reduced(
            own,
            (
                &this.found.pairs,
                &this.found.confidence,
                state::of_report(this.found.report),
                names,
                placed,
            ),
        )
    }

    #[staticmethod]
    fn _restore(
        pairs: Vec<[usize; 2]>,
        confidence: Option<Vec<f64>>,
        report: ReportState,
        names: Names,
        placed: [Option<PyReadonlyArray2<f64>>; 4],
    ) -> PyResult<Self> {
        let [transform, fundamental, left, right] =
            placed.map(|array| array.map(|array| array.as_array().to_owned()));
        let found = homolog::Matching { pairs, confidence, report: state::report(report)? };
        Ok(Self {
            placement: Some(Box::new(Placement { transform, fundamental, points: [left, right] })),
            ..Self::new(found, names)
        })
    }

    fn __len__(&self) -> usize {
        self.found.pairs.len()
    }

    fn __repr__(&self) -> String {
        format!(
            "<Matching of {} pairs, objective {}, {}>",
            self.__len__(),
            self.found.report.objective,
            self.status()
        )
    }
}
