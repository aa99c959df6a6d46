//! A graph as each layer sees it, and how a fixed graph is stored.

use std::ops::Range;

use homolog_core::spectral::{Coarsening, Weights};
use homolog_core::{Control, Error, Graph, GraphParts, Result};
use homolog_kernels::product::Csr;

use super::ChebNetOptions;
use super::options::FixedGraph;
use crate::ops::Chebyshev;
use crate::tensor::Values;
use crate::{Arrays, Parameters};

/// Nodes are renumbered so that each cluster is a run of them. Pooling then needs no fake nodes.
pub(super) struct Levels {
    /// The nodes in their new order.
    pub order: Vec<u32>,
    /// For each layer.
    pub filters: Vec<Chebyshev>,
    pub lambda_max: Vec<f64>,
    /// For each layer that pools, the sizes of its clusters.
    pub clusters: Vec<Vec<usize>>,
}

pub(super) fn coarsened(
    graph: &Graph,
    options: &ChebNetOptions,
    control: &Control,
) -> Result<Coarsening> {
    let levels = options.channels.len() * options.depth();
    Coarsening::new(Weights::new(graph)?, levels, options.seed, control)
}

impl Levels {
    pub fn new(
        coarsening: &Coarsening,
        options: &ChebNetOptions,
        stored: &[f64],
        control: &Control,
    ) -> Result<Self> {
        let (depth, sorted) = (options.depth(), (options.pool > 1).then(|| coarsening.sorted()));
        let (coarsening, order) = match &sorted {
            Some((sorted, order)) => (sorted, order.clone()),
            None => (coarsening, (0..coarsening.graphs[0].node_count() as u32).collect()),
        };
        let mut levels =
            Self { order, filters: Vec::new(), lambda_max: Vec::new(), clusters: Vec::new() };
        let usual = options.laplacian.usual_lambda_max().filter(|_| !options.estimate_lambda_max);
        for layer in 0..if depth == 0 { 1 } else { options.channels.len() } {
            let known = stored.get(layer).copied().or(usual);
            let operator =
                coarsening.graphs[layer * depth].operator(options.laplacian, known, control)?;
            levels.filters.push(Chebyshev(operator.matrix.into()));
            levels.lambda_max.push(operator.lambda_max);
            if depth > 0 {
                let owners = coarsening.ancestors(layer * depth..(layer + 1) * depth)?;
                levels.clusters.push(owners.chunk_by(u32::eq).map(<[_]>::len).collect());
            }
        }
        levels.lambda_max.resize(options.channels.len(), levels.lambda_max[0]);
        Ok(levels)
    }

    /// The nodes that are left after all pooling.
    pub fn last_count(&self) -> usize {
        self.clusters.last().map_or(self.order.len(), Vec::len)
    }
}

/// Runs of these sizes, one after the other.
pub(super) fn runs(sizes: impl Iterator<Item = usize>) -> std::sync::Arc<[Range<usize>]> {
    sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size)..*end)).collect()
}

/// One layer's filter for a batch.
pub(super) fn filter(batch: &[&Levels], layer: usize) -> Chebyshev {
    if batch.iter().all(|levels| std::ptr::eq(*levels, batch[0])) {
        return batch[0].filters[layer].clone();
    }
    Chebyshev::stacked(batch.iter().map(|levels| -> &Csr { &levels.filters[layer].0 }))
}

/// The header's part and the tensors that keep a graph and its coarsening.
pub(super) fn store(
    graph: &Graph,
    options: &ChebNetOptions,
    control: &Control,
) -> Result<(FixedGraph, Arrays)> {
    let coarsening = coarsened(graph, options, control)?;
    let edges: Vec<f32> = coarsening.graphs[0]
        .edges()
        .flat_map(|([u, v], w)| [u as f32, v as f32, w as f32])
        .collect();
    let fixed = FixedGraph {
        nodes: coarsening.graphs.iter().map(Weights::node_count).collect(),
        edges: edges.len() / 3,
        lambda_max: Levels::new(&coarsening, options, &[], control)?.lambda_max,
        names: graph.names().map(Vec::from),
    };
    let mut arrays = Arrays::from_iter(
        (fixed.edges > 0).then(|| ("graph.edges".into(), (vec![fixed.edges, 3], edges))),
    );
    for (level, parents) in coarsening.parents.iter().enumerate() {
        let values = parents.iter().map(|&parent| parent as f32).collect();
        arrays.insert(format!("graph.parents.{level}"), (vec![parents.len()], values));
    }
    Ok((fixed, arrays))
}

pub(super) fn restore(fixed: &FixedGraph, parameters: &Parameters) -> Result<Coarsening> {
    let stored = (fixed.edges > 0).then(|| Values::of(parameters.get("graph.edges")));
    let rows = stored.iter().flat_map(|rows| rows.slice().as_chunks().0);
    let (edges, weights) = rows.map(|&[u, v, w]| ([u as usize, v as usize], f64::from(w))).unzip();
    let (node_count, directed) = (fixed.nodes[0], Some(false));
    let graph =
        GraphParts { node_count, edges, weights: Some(weights), directed, ..Default::default() };
    let mut coarsening =
        Coarsening { graphs: vec![Weights::new(&graph.build()?)?], parents: Vec::new() };
    for level in 0..fixed.nodes.len() - 1 {
        let parents = Values::of(parameters.get(&format!("graph.parents.{level}")));
        coarsening.add_level(parents.slice().iter().map(|&parent| parent as u32).collect())?;
    }
    if !coarsening.graphs.iter().map(Weights::node_count).eq(fixed.nodes.iter().copied()) {
        return Err(Error::invalid(
            "graph",
            "its levels have other sizes than stated",
            "copy the file again",
        ));
    }
    Ok(coarsening)
}
