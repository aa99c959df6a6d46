//! A checked graph in compressed sparse rows.

mod attributes;
mod build;
mod labels;
mod placement;
mod points;
mod tree;

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashSet;

pub use attributes::{Attribute, Values};
pub use points::{Neighbourhood, Points};
pub(crate) use tree::Tree;

use crate::error::{Error, Result, require_finite};
use crate::{Scores, memory};

/// The unchecked parts of a graph.
///
/// Repeats of an edge count once, and their weights add up. In an undirected graph u,v and v,u are one
/// edge, which takes the weight of larger magnitude. An edge of weight zero is no edge.
#[derive(Clone, Debug, Default)]
pub struct GraphParts {
    pub node_count: usize,
    pub edges: Vec<[usize; 2]>,
    /// With `None`, the graph is directed if some u,v and v,u differ in weight or attributes.
    pub directed: Option<bool>,
    pub weights: Option<Vec<f64>>,
    pub names: Option<Vec<String>>,
    pub node_attributes: Vec<Attribute>,
    pub edge_attributes: Vec<Attribute>,
}

/// A graph, directed or not, with optional names, weights and attributes.
///
/// Edges are stored as arcs, sorted by source and target. An undirected edge is an arc each way.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    directed: bool,
    offsets: Vec<usize>,
    targets: Vec<u32>,
    weights: Option<Vec<f64>>,
    names: Option<Vec<String>>,
    node_attributes: Vec<Attribute>,
    arc_attributes: Vec<Attribute>,
    repeated_edges: usize,
}

impl GraphParts {
    /// The graph whose adjacency matrix is `matrix`. It is directed if the matrix is asymmetric.
    pub fn from_adjacency(matrix: &Scores<f64>) -> Result<Self> {
        let (rows, columns) = (matrix.support.rows, matrix.support.columns);
        if rows != columns {
            let problem = format!("it is {rows} × {columns}");
            return Err(Error::invalid("adjacency matrix", problem, "give a square matrix"));
        }
        let (mut edges, mut weights, mut directed) = (Vec::new(), Vec::new(), false);
        for (i, j, weight) in matrix.entries().filter(|entry| entry.2 != 0.0) {
            if !weight.is_finite() {
                let cure = "replace it with a finite weight, or with 0 for no edge";
                return Err(Error::entry("adjacency", &[i, j], weight, cure));
            }
            directed = directed || differ(weight, matrix.get(j, i).unwrap_or(0.0));
            edges.push([i, j]);
            weights.push(weight);
        }
        let weights = weights.iter().any(|&weight| weight != 1.0).then_some(weights);
        Ok(Self { node_count: rows, edges, weights, directed: Some(directed), ..Self::default() })
    }

    fn validate(&self, edge_count: usize) -> Result<()> {
        let n = self.node_count;
        memory::reserve(64.0 * n as f64, || format!("a graph of {n} nodes"))?;
        crate::error::require(n < u32::MAX as usize, "node count", n, "fewer than 2³² nodes")?;
        crate::error::require(
            edge_count < u32::MAX as usize,
            "edge count",
            edge_count,
            "fewer than 2³² edges",
        )?;
        if let Some(k) = self.edges.iter().position(|&[u, v]| u.max(v) >= n) {
            let problem = format!("{:?} lies outside a graph of {n} nodes", self.edges[k]);
            return Err(Error::invalid(format!("edges[{k}]"), problem, "number the nodes from 0"));
        }
        if let Some(weights) = &self.weights {
            require_finite("weights", 1, weights.iter().copied())?;
            if weights.len() != edge_count {
                let problem = format!("{} values for {} edges", weights.len(), edge_count);
                return Err(Error::invalid("weights", problem, "give one for each edge"));
            }
        }
        self.node_attributes.iter().try_for_each(|attribute| attribute.validate(n, "node"))?;
        self.edge_attributes.iter().try_for_each(|a| a.validate(edge_count, "edge"))
    }

    fn validate_names(&self) -> Result<()> {
        let n = self.node_count;
        if let Some(names) = &self.names {
            let mut seen = HashSet::with_capacity_and_hasher(names.len(), Default::default());
            let repeated = names.iter().find(|name| !seen.insert(*name));
            let problem = repeated.map(|name| format!("{name:?} names two nodes"));
            let miscount = (names.len() != n).then(|| format!("{} for {n} nodes", names.len()));
            if let Some(problem) = problem.or(miscount) {
                return Err(Error::invalid("names", problem, "give each node a name of its own"));
            }
        }
        Ok(())
    }
}

/// Whether two weights differ by more than the rounding of a computed symmetric matrix.
fn differ(a: f64, b: f64) -> bool {
    (a - b).abs() > 1e-12 * a.abs().max(b.abs())
}

fn node_name(names: Option<&[String]>, node: usize) -> Cow<'_, str> {
    names
        .and_then(|names| names.get(node))
        .map_or_else(|| node.to_string().into(), |name| name.as_str().into())
}

impl Graph {
    /// An unweighted graph on the nodes `0..node_count`. [`GraphParts`] builds any other.
    pub fn from_edges(node_count: usize, edges: &[[usize; 2]], directed: bool) -> Result<Self> {
        GraphParts {
            node_count,
            edges: edges.into(),
            directed: Some(directed),
            ..Default::default()
        }
        .build()
    }

    pub fn node_count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn edge_count(&self) -> usize {
        let has_loop = |&u: &usize| self.arc(u, u).is_some();
        if self.directed {
            self.targets.len()
        } else {
            (self.targets.len() + (0..self.node_count()).filter(has_loop).count()) / 2
        }
    }

    pub fn is_directed(&self) -> bool {
        self.directed
    }

    pub fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    /// How many of the given edges repeated an earlier one.
    pub fn repeated_edges(&self) -> usize {
        self.repeated_edges
    }

    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// A node's name, or its index as text.
    pub fn name(&self, node: usize) -> Cow<'_, str> {
        node_name(self.names(), node)
    }

    pub fn node_attributes(&self) -> &[Attribute] {
        &self.node_attributes
    }

    /// The edge attributes, with one value for each arc.
    pub fn arc_attributes(&self) -> &[Attribute] {
        &self.arc_attributes
    }

    pub fn arc_count(&self) -> usize {
        self.targets.len()
    }

    fn arcs_from(&self, node: usize) -> Range<usize> {
        self.offsets[node]..self.offsets[node + 1]
    }

    /// The nodes that `node` points to, in rising order.
    pub fn neighbours(&self, node: usize) -> &[u32] {
        &self.targets[self.arcs_from(node)]
    }

    /// Each `(arc, target)` that starts at `node`.
    pub fn arcs_of(&self, node: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        self.arcs_from(node).zip(self.neighbours(node).iter().map(|&target| target as usize))
    }

    /// Starts to load the neighbours of the `nodes` that are soon to be read, in turn.
    pub(crate) fn look_ahead(&self, nodes: &[u32]) {
        homolog_kernels::memory::prefetch_lists(&self.offsets, &self.targets, nodes);
    }

    /// Every `(arc, source, target)`.
    pub fn arcs(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let from = move |u| self.arcs_from(u).map(move |arc| (arc, u, self.targets[arc] as usize));
        (0..self.node_count()).flat_map(from)
    }

    /// The arc from `source` to `target`.
    pub fn arc(&self, source: usize, target: usize) -> Option<usize> {
        let offset = self.neighbours(source).binary_search(&(target as u32)).ok()?;
        Some(self.offsets[source] + offset)
    }

    /// An arc's weight: 1 in an unweighted graph.
    pub fn weight(&self, arc: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[arc])
    }

    /// The parts from which this graph can be built again, with an edge for each arc.
    pub fn to_parts(&self) -> GraphParts {
        GraphParts {
            node_count: self.node_count(),
            edges: self.arcs().map(|(_, u, v)| [u, v]).collect(),
            directed: Some(self.directed),
            weights: self.weights.clone(),
            names: self.names.clone(),
            node_attributes: self.node_attributes.clone(),
            edge_attributes: self.arc_attributes.clone(),
        }
    }
}
