//! Graphs and point sets.

use std::path::PathBuf;

use homolog::io::{self, TableOptions};
use homolog::{Attribute, GraphParts, Neighbourhood, Points};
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

/// A checked graph, kept as parts because a match may still settle its direction.
#[pyclass(frozen, module = "homolog._homolog")]
pub struct Parts {
    pub parts: GraphParts,
    #[pyo3(get)]
    node_count: usize,
    #[pyo3(get)]
    edge_count: usize,
    #[pyo3(get)]
    directed: bool,
}

impl Parts {
    fn checked(parts: GraphParts) -> homolog::Result<Self> {
        let graph = parts.build()?;
        // An undirected graph keeps both arcs of each edge, in case it is later taken as directed.
        Ok(if parts.directed.is_some() {
            Self::of(&graph)
        } else {
            Self { parts, ..Self::of(&graph) }
        })
    }

    pub fn of(graph: &homolog::Graph) -> Self {
        Self {
            parts: graph.to_parts(),
            node_count: graph.node_count(),
            edge_count: graph.edge_count(),
            directed: graph.is_directed(),
        }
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
    fn from_points(py: Python, points: &PointSet, kind: &str, k: usize) -> PyResult<Self> {
        let neighbourhood = match kind {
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
        run(py, LONG, |_| {
            Self::checked(homolog::Graph::from_points(&points.0, neighbourhood)?.to_parts())
        })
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
        self.parts.names.clone()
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
