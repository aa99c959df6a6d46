//! A checked graph in compressed sparse rows.

mod attributes;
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

/// An arc while a graph is built, with the index of the edge that it came from.
#[derive(Clone, Copy)]
struct Arc {
    ends: [u32; 2],
    weight: f64,
    edge: usize,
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

    fn validate(&self) -> Result<()> {
        let n = self.node_count;
        memory::reserve(64.0 * n as f64, || format!("a graph of {n} nodes"))?;
        crate::error::require(n < u32::MAX as usize, "node count", n, "fewer than 2³² nodes")?;
        if let Some(k) = self.edges.iter().position(|&[u, v]| u.max(v) >= n) {
            let problem = format!("{:?} lies outside a graph of {n} nodes", self.edges[k]);
            return Err(Error::invalid(format!("edges[{k}]"), problem, "number the nodes from 0"));
        }
        if let Some(weights) = &self.weights {
            require_finite("weights", 1, weights.iter().copied())?;
            if weights.len() != self.edges.len() {
                let problem = format!("{} values for {} edges", weights.len(), self.edges.len());
                return Err(Error::invalid("weights", problem, "give one for each edge"));
            }
        }
        if let Some(names) = &self.names {
            let mut seen = HashSet::default();
            let repeated = names.iter().find(|name| !seen.insert(*name));
            let problem = repeated.map(|name| format!("{name:?} names two nodes"));
            let miscount = (names.len() != n).then(|| format!("{} for {n} nodes", names.len()));
            if let Some(problem) = problem.or(miscount) {
                return Err(Error::invalid("names", problem, "give each node a name of its own"));
            }
        }
        self.node_attributes.iter().try_for_each(|attribute| attribute.validate(n, "node"))?;
        self.edge_attributes.iter().try_for_each(|a| a.validate(self.edges.len(), "edge"))
    }

    fn same_attributes(&self, first: &Arc, second: &Arc) -> bool {
        self.edge_attributes.iter().all(|attribute| attribute.same_value(first.edge, second.edge))
    }

    /// Sorts the arcs and makes one of those with equal ends.
    fn merge(&self, arcs: &mut Vec<Arc>, weight: impl Fn(f64, f64) -> f64) -> Result<()> {
        arcs.sort_by_key(|arc| u64::from(arc.ends[0]) << 32 | u64::from(arc.ends[1]));
        let mut clash = None;
        arcs.dedup_by(|next, kept| {
            if next.ends == kept.ends {
                kept.weight = weight(kept.weight, next.weight);
                clash = clash.or((!self.same_attributes(kept, next)).then_some(kept.ends));
            }
            next.ends == kept.ends
        });
        let overflow = arcs.iter().find(|arc| !arc.weight.is_finite());
        let (ends, problem) = match (clash, overflow) {
            (Some(ends), _) => (ends, "it is listed twice with different attributes"),
            (_, Some(arc)) => (arc.ends, "its repeated weights add up to infinity"),
            _ => return Ok(()),
        };
        let [u, v] = ends.map(|node| node_name(self.names.as_deref(), node as usize));
        Err(Error::invalid(format!("edge {u}, {v}"), problem, "keep one of its rows"))
    }

    /// Checks the parts and builds the graph.
    pub fn build(&self) -> Result<Graph> {
        self.validate()?;
        let arc = |(edge, ends): (usize, &[usize; 2])| {
            let weight = self.weights.as_ref().map_or(1.0, |weights| weights[edge]);
            Arc { ends: ends.map(|node| node as u32), weight, edge }
        };
        let mut arcs: Vec<Arc> = self.edges.iter().enumerate().map(arc).collect();
        self.merge(&mut arcs, |a, b| if self.weights.is_some() { a + b } else { a })?;
        let repeated_edges = self.edges.len() - arcs.len();

        let reverse = |arc: &Arc| Arc { ends: [arc.ends[1], arc.ends[0]], ..*arc };
        let contradicted = |arc: &Arc| {
            let found = arcs.binary_search_by_key(&reverse(arc).ends, |other| other.ends);
            found.is_ok_and(|k| {
                differ(arc.weight, arcs[k].weight) || !self.same_attributes(arc, &arcs[k])
            })
        };
        let plain = self.weights.is_none() && self.edge_attributes.is_empty();
        let directed = self.directed.unwrap_or_else(|| !plain && arcs.iter().any(contradicted));
        if !directed {
            arcs.extend(arcs.iter().map(reverse).collect::<Vec<_>>());
            self.merge(&mut arcs, |a, b| if (b.abs(), b) > (a.abs(), a) { b } else { a })?;
        }
        arcs.retain(|arc| arc.weight != 0.0);

        let mut offsets = vec![0; self.node_count + 1];
        arcs.iter().for_each(|arc| offsets[arc.ends[0] as usize + 1] += 1);
        (0..self.node_count).for_each(|node| offsets[node + 1] += offsets[node]);
        let select = |attribute: &Attribute| attribute.select(arcs.iter().map(|arc| arc.edge));
        Ok(Graph {
            directed,
            offsets,
            targets: arcs.iter().map(|arc| arc.ends[1]).collect(),
            weights: self.weights.as_ref().map(|_| arcs.iter().map(|arc| arc.weight).collect()),
            names: self.names.clone(),
            node_attributes: self.node_attributes.clone(),
            arc_attributes: self.edge_attributes.iter().map(select).collect(),
            repeated_edges,
        })
    }
}

/// Whether two weights differ by more than the rounding of a computed symmetric matrix.
fn differ(a: f64, b: f64) -> bool {
    (a - b).abs() > 1e-12 * a.abs().max(b.abs())
}

fn node_name(names: Option<&[String]>, node: usize) -> Cow<'_, str> {
    names.map_or_else(|| node.to_string().into(), |names| names[node].as_str().into())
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
        self.arcs().filter(|&(_, u, v)| self.directed || u <= v).count()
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
