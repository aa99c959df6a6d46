//! Graphs and point sets.

use std::borrow::Cow;
use std::path::PathBuf;

use homolog::io::{self, TableOptions};
use homolog::{Attribute, Graph, GraphParts, Neighbourhood, Points};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::convert;
use crate::runner::{LONG, exception, run};

#[derive(FromPyObject)]
pub enum Values<'py> {
    Numeric(PyReadonlyArray2<'py, f64>),
    Categorical(Vec<String>),
}

type Attributes<'py> = Vec<(String, Values<'py>)>;

fn attributes(given: Attributes) -> Vec<Attribute> {
    let attribute = |(name, values): (String, Values)| match values {
        Values::Numeric(rows) => Attribute::numeric(
            &name,
            rows.as_array().ncols(),
            rows.as_array().iter().copied().collect(),
        ),
        Values::Categorical(labels) => Attribute::categorical(&name, labels),
    };
    given.into_iter().map(attribute).collect()
}

/// A checked graph.
#[pyclass(frozen, module = "homolog._homolog")]
pub struct Parts {
    pub graph: Graph,
    /// As it was given, if a match may still take it as directed.
    open: Option<GraphParts>,
}

impl Parts {
    fn checked(parts: GraphParts) -> homolog::Result<Self> {
        Ok(Self { graph: parts.build()?, open: parts.directed.is_none().then_some(parts) })
    }

    pub fn of(graph: Graph) -> Self {
        Self { graph, open: None }
    }

    pub fn parts(&self) -> GraphParts {
        self.open.clone().unwrap_or_else(|| self.graph.to_parts())
    }

    /// As [`homolog::build_pair`], but without a copy where the directions are already right.
    pub fn pair(both: [&Self; 2], directed: Option<bool>) -> homolog::Result<[Cow<'_, Graph>; 2]> {
        let wanted = directed.unwrap_or(both[0].graph.is_directed());
        if both.iter().all(|own| own.graph.is_directed() == wanted) {
            return Ok(both.map(|own| Cow::Borrowed(&own.graph)));
        }
        Ok(homolog::build_pair(both.map(Self::parts), directed)
            .map_err(|(_, error)| error)?
            .map(Cow::Owned))
    }
}

#[pymethods]
impl Parts {
    #[staticmethod]
    fn from_edges(
        node_count: usize,
        edges: PyReadonlyArray2<u64>,
        weights: Option<PyReadonlyArray1<f64>>,
        directed: bool,
        names: Option<Vec<String>>,
        node_attributes: Attributes,
        edge_attributes: Attributes,
    ) -> PyResult<Self> {
        let parts = GraphParts {
            node_count,
            edges: convert::pairs(&edges),
            directed: Some(directed),
            weights: weights.map(|weights| weights.as_array().to_vec()),
            names,
            node_attributes: attributes(node_attributes),
            edge_attributes: attributes(edge_attributes),
        };
        run(edges.py(), parts.edges.len(), |_| Self::checked(parts))
    }

    #[staticmethod]
    fn from_adjacency(matrix: &Bound<PyAny>) -> PyResult<Self> {
        let scores = convert::scores(matrix)?;
        run(matrix.py(), scores.values().len(), |_| {
            Self::checked(GraphParts::from_adjacency(&scores)?)
        })
    }

    #[staticmethod]
    fn from_points(
        py: Python,
        points: &PointSet,
        kind: &str,
        k: usize,
        weighted: bool,
    ) -> PyResult<Self> {
        let neighbourhood = match kind {
            "knn" if weighted => {
                return run(py, LONG, |_| Graph::weighted_neighbours(&points.0, k)).map(Self::of);
            }
            "delaunay" => Neighbourhood::Delaunay,
            "knn" => Neighbourhood::Nearest(k),
            "complete" => Neighbourhood::Complete,
            _ => {
                return Err(exception(homolog::Error::invalid(
                    "kind",
                    format!("{kind:?} is unknown"),
                    "use delaunay, knn or complete",
                )));
            }
        };
        run(py, LONG, |_| Graph::from_points(&points.0, neighbourhood)).map(Self::of)
    }

    #[staticmethod]
    fn grid(py: Python, shape: [usize; 2]) -> PyResult<Self> {
        run(py, LONG, |_| Graph::grid(shape)).map(Self::of)
    }

    #[staticmethod]
    fn read(
        py: Python,
        path: PathBuf,
        nodes: Option<PathBuf>,
        directed: Option<bool>,
        table: (Option<u8>, Option<bool>, Vec<String>),
    ) -> PyResult<Self> {
        let (delimiter, header, ignore) = table;
        run(py, LONG, |_| {
            let parts = io::read_graph(
                &path,
                nodes.as_deref(),
                &TableOptions { delimiter, header, ignore },
            )?
            .parts;
            Self::checked(GraphParts { directed: directed.or(parts.directed), ..parts })
                .map_err(io::Error::rule(&path))
        })
    }

    fn names(&self) -> Option<Vec<String>> {
        self.graph.names().map(Vec::from)
    }

    #[getter]
    fn node_count(&self) -> usize {
        self.graph.node_count()
    }

    #[getter]
    fn edge_count(&self) -> usize {
        self.graph.edge_count()
    }

    #[getter]
    fn directed(&self) -> bool {
        self.graph.is_directed()
    }
}

#[pyclass(frozen, module = "homolog._homolog")]
pub struct PointSet(pub Points);

#[pymethods]
impl PointSet {
    #[staticmethod]
    fn from_array(rows: PyReadonlyArray2<f64>, point_attributes: Attributes) -> PyResult<Self> {
        let mut points = Points::new(rows.as_array()).map_err(exception)?;
        points.attributes = attributes(point_attributes);
        Ok(Self(points))
    }

    #[staticmethod]
    fn read(py: Python, path: PathBuf) -> PyResult<Self> {
        run(py, LONG, |_| io::read_points(&path, &TableOptions::default())).map(Self)
    }

    fn names(&self) -> Option<Vec<String>> {
        self.0.names.clone()
    }
}

#[pyfunction]
pub fn is_category_name(name: &str) -> bool {
    io::is_category_name(name)
}

#[pyfunction]
pub fn is_collection(path: PathBuf) -> bool {
    io::is_collection(&path)
}
