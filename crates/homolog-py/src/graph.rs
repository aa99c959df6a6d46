//! Graphs and point sets.

use std::borrow::Cow;
use std::path::PathBuf;

use homolog::io::{self, TableOptions};
use homolog::ndarray::Array2;
use homolog::{Attribute, Graph, GraphParts, Neighbourhood, Points};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::convert;
use crate::errors::exception;
use crate::runner::{LONG, run};

#[derive(FromPyObject)]
pub enum Values<'py> {
    Numeric(PyReadonlyArray2<'py, f64>),
    Categorical(Vec<String>),
}

type Attributes<'py> = Vec<(String, Values<'py>)>;

/// The fields of [`TableOptions`].
type Table = (Option<u8>, Option<bool>, Vec<String>, Vec<(String, String)>);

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

/// Attributes as Python gives them.
fn plain<'py>(
    py: Python<'py>,
    attributes: &[Attribute],
) -> PyResult<Vec<(String, Bound<'py, PyAny>)>> {
    let values = |values: &homolog::graph::Values| match values {
        homolog::graph::Values::Numeric { width, values } => {
            Array2::from_shape_fn((values.len() / width, *width), |(i, k)| values[i * width + k])
                .into_pyarray(py)
                .into_bound_py_any(py)
        }
        homolog::graph::Values::Categorical { codes, categories } => codes
            .iter()
            .map(|&code| &categories[code as usize])
            .collect::<Vec<_>>()
            .into_bound_py_any(py),
    };
    attributes
        .iter()
        .map(|attribute| Ok((attribute.name.clone(), values(&attribute.values)?)))
        .collect()
}

/// A checked graph.
#[pyclass(frozen, module = "homolog._homolog")]
pub struct Parts {
    pub graph: Graph,
    /// The same edges as arcs, if a match may still take them so.
    open: Option<Graph>,
}

impl Parts {
    fn checked(parts: GraphParts) -> homolog::Result<Self> {
        parts.into_graphs(Vec::new()).map(|(graph, open)| Self { graph, open })
    }

    pub fn of(graph: Graph) -> Self {
        Self { graph, open: None }
    }

    pub fn parts(&self) -> GraphParts {
        let names = self.graph.names().map(Vec::from);
        self.open.as_ref().map_or_else(
            || self.graph.to_parts(),
            |arcs| GraphParts { directed: None, names, ..arcs.to_parts() },
        )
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
        directed: Option<bool>,
        names: Option<Vec<String>>,
        node_attributes: Attributes,
        edge_attributes: Attributes,
    ) -> PyResult<Self> {
        let parts = GraphParts {
            node_count,
            edges: convert::pairs(&edges),
            directed,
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
        table: Table,
    ) -> PyResult<Self> {
        let (delimiter, header, ignore, columns) = table;
        let options = TableOptions { delimiter, header, ignore, columns };
        run(py, LONG, |_| io::load_graph(&path, nodes.as_deref(), directed, &options))
            .map(|(graph, open)| Self { graph, open })
    }

    fn names(&self) -> Option<Vec<String>> {
        self.graph.names().map(Vec::from)
    }

    /// The edges, each undirected one once; their weights; and the attributes of nodes and of edges.
    fn arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let (graph, parts) = (&self.graph, self.graph.to_parts());
        let kept: Vec<usize> = graph
            .arcs()
            .filter(|&(_, u, v)| graph.is_directed() || u <= v)
            .map(|arc| arc.0)
            .collect();
        let edge_attributes: Vec<_> =
            parts.edge_attributes.iter().map(|own| own.select(kept.iter().copied())).collect();
        let weights = parts
            .weights
            .map(|weights| PyArray1::from_iter(py, kept.iter().map(|&arc| weights[arc])));
        let edges =
            Array2::from_shape_fn((kept.len(), 2), |(k, end)| parts.edges[kept[k]][end] as i64)
                .into_pyarray(py);
        (edges, weights, plain(py, &parts.node_attributes)?, plain(py, &edge_attributes)?)
            .into_bound_py_any(py)
    }

    fn __reduce__<'py>(own: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let (py, parts) = (own.py(), own.get().parts());
        let edges =
            Array2::from_shape_fn((parts.edges.len(), 2), |(k, end)| parts.edges[k][end] as u64)
                .into_pyarray(py);
        let (weights, attributes) = (
            parts.weights.map(|weights| weights.into_pyarray(py)),
            (plain(py, &parts.node_attributes)?, plain(py, &parts.edge_attributes)?),
        );
        let state = (
            parts.node_count,
            edges,
            weights,
            parts.directed,
            parts.names,
            attributes.0,
            attributes.1,
        );
        (own.get_type().getattr("from_edges")?, state).into_bound_py_any(py)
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

#[pyfunction]
pub fn edge_columns(names: Vec<String>) -> [Option<usize>; 3] {
    io::edge_columns(&names)
}
