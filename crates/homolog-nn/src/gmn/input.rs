//! Graphs as the network takes them, alone and stacked into batches.

use std::ops::Range;
use std::sync::Arc;

use homolog_core::spectral::Operator;
use homolog_core::{Error, Graph, Result};
use homolog_kernels::product::Csr;

use super::{Aggregation, Encoder, GmnOptions, structure};
use crate::ops::{Chebyshev, Messages, Route};

/// One graph's inputs before scaling.
pub(super) struct Input {
    pub node_count: usize,
    /// For nodes and for arcs: rows of numbers, and each one's label if the model knows it.
    pub numbers: [Vec<f32>; 2],
    labels: [Vec<Option<usize>>; 2],
    arcs: Vec<([usize; 2], f32)>,
    operator: Option<Csr>,
}

/// Keeps the sign, and makes counts of very different sizes comparable.
fn compressed(value: f64) -> f32 {
    value.abs().ln_1p().copysign(value) as f32
}

impl Input {
    pub fn new(graph: &Graph, options: &GmnOptions) -> Result<Self> {
        let (n, wanted) = (graph.node_count(), [options.in_features, options.edge_features]);
        let given = [graph.node_features(), graph.arc_features()];
        for (kind, count) in [(0, n), (1, graph.arc_count())] {
            // Until it is trained, a model takes a graph without features for one with constant ones.
            let (found, word) = (given[kind].0, ["node", "edge"][kind]);
            if count > 0
                && found != wanted[kind]
                && (found > 0 && kind == 0
                    || options.labels.is_some() && wanted[kind] > 0
                    || found * wanted[kind] > 0)
            {
                let problem = format!(
                    "it has {found} numbers on each {word}, but the model takes {}",
                    wanted[kind]
                );
                return Err(Error::invalid(
                    "graph",
                    problem,
                    "give graphs with the features that the model is for",
                ));
            }
        }
        let mut arcs: Vec<_> =
            graph.arcs().map(|(arc, u, v)| ([u, v], graph.weight(arc) as f32, arc)).collect();
        if graph.is_directed() && !options.directed {
            arcs.extend(
                graph
                    .arcs()
                    .filter(|&(_, u, v)| graph.arc(v, u).is_none())
                    .map(|(arc, u, v)| ([v, u], graph.weight(arc) as f32, arc)),
            );
        }
        let features = |kind: usize, item: usize| {
            let (width, values) = &given[kind];
            (0..wanted[kind])
                .map(move |k| if *width == 0 { 1.0 } else { compressed(values[item * width + k]) })
        };
        let (surroundings, width) =
            (options.structure.then(|| surroundings(n, &arcs)), options.numbers()[0]);
        let mut nodes = Vec::with_capacity(n * width);
        for node in 0..n {
            nodes.extend(features(0, node));
            nodes.extend(surroundings.iter().flat_map(|rows| {
                rows[node]
                    .0
                    .into_iter()
                    .chain(rows[node].1.into_iter().filter(|_| options.directed))
            }));
            nodes.resize((node + 1) * width, 1.0);
        }
        let known =
            |kind: usize, labels: fn(&Graph) -> Vec<String>| match options.known_labels(kind) {
                [] => Vec::new(),
                known => labels(graph)
                    .iter()
                    .map(|label| known.binary_search(label).ok())
                    .collect::<Vec<_>>(),
            };
        let edge_labels = known(1, Graph::arc_labels);
        let operator = match options.encoder {
            Encoder::Linear => None,
            _ if n == 0 => Some(Csr { offsets: vec![0; 2], ..Csr::default() }),
            _ => Some(Operator::usual(graph)?.matrix),
        };
        Ok(Self {
            operator,
            node_count: n,
            numbers: [nodes, arcs.iter().flat_map(|arc| features(1, arc.2)).collect()],
            labels: [
                known(0, Graph::node_labels),
                arcs.iter().filter_map(|arc| edge_labels.get(arc.2).copied()).collect(),
            ],
            arcs: arcs.into_iter().map(|(ends, weight, _)| (ends, weight)).collect(),
        })
    }

    /// An empty graph gets one node for the other graph to attend to, which the readout leaves out.
    pub fn rows(&self) -> usize {
        self.node_count.max(1)
    }

    /// Roughly what the graph adds to the work and memory of a batch.
    pub fn size(&self) -> usize {
        self.rows() + self.arcs.len() / 4
    }
}

/// Each node's structural numbers, and its degrees out and in.
fn surroundings(
    n: usize,
    arcs: &[([usize; 2], f32, usize)],
) -> Vec<([f32; structure::COUNT], [f32; 2])> {
    let (mut degrees, mut offsets) = (vec![[0.0; 2]; n], vec![0; n + 1]);
    arcs.iter().for_each(|arc| (0..2).for_each(|end| degrees[arc.0[end]][end] += 1.0));
    let mut ends: Vec<_> = arcs
        .iter()
        .flat_map(|&([u, v], ..)| [u << 32 | v, v << 32 | u].into_iter().filter(move |_| u != v))
        .collect();
    ends.sort_unstable();
    ends.dedup();
    ends.iter().for_each(|end| offsets[(end >> 32) + 1] += 1);
    (0..n).for_each(|node| offsets[node + 1] += offsets[node]);
    let rows = structure::describe(
        &offsets,
        &ends.iter().map(|end| end & 0xffff_ffff).collect::<Vec<_>>(),
    );
    rows.into_iter()
        .zip(degrees)
        .map(|(row, degrees)| (row.map(f32::ln_1p), degrees.map(f32::ln_1p)))
        .collect()
}

/// The messages of one direction.
pub(super) struct Way {
    pub messages: Messages,
    /// Where messages stay apart until they are pooled: each node's rows among them.
    pub inboxes: Option<Arc<[Range<usize>]>>,
}

/// Graphs stacked without padding.
pub(super) struct Batch {
    /// The scaled inputs of nodes and of arcs.
    pub inputs: [Vec<f32>; 2],
    pub ways: Vec<Way>,
    /// Each graph's nodes.
    pub graphs: Arc<[Range<usize>]>,
    pub filter: Option<Chebyshev>,
}

impl Batch {
    /// `scaling` has a shift and a scale for nodes, and for edges.
    pub fn new(graphs: &[&Input], options: &GmnOptions, scaling: &[[Vec<f32>; 2]; 2]) -> Self {
        let (widths, mut inputs, mut arcs, mut ranges, mut first) =
            (options.inputs(), [Vec::new(), Vec::new()], Vec::new(), Vec::new(), 0);
        for graph in graphs {
            for (kind, count) in [(0, graph.node_count), (1, graph.arcs.len())]
                .into_iter()
                .filter(|entry| widths[entry.0] > 0)
            {
                let ([shift, scale], out) = (&scaling[kind], &mut inputs[kind]);
                for item in 0..count {
                    let (start, row) = (out.len(), &graph.numbers[kind][item * shift.len()..]);
                    out.extend(
                        shift
                            .iter()
                            .zip(scale)
                            .zip(row)
                            .map(|((shift, scale), value)| (value - shift) * scale),
                    );
                    out.resize(start + widths[kind], 0.0);
                    graph.labels[kind]
                        .get(item)
                        .into_iter()
                        .flatten()
                        .for_each(|label| out[start + shift.len() + label] = 2.0);
                }
            }
            arcs.extend(
                graph
                    .arcs
                    .iter()
                    .map(|&(ends, weight)| (ends.map(|node| (first + node) as u32), weight)),
            );
            ranges.push(first..first + graph.node_count);
            first += graph.rows();
            inputs[0].resize(first * widths[0], 0.0);
        }
        inputs[1].resize(arcs.len().max(1) * widths[1], 0.0);
        let way = |way: usize| {
            let route = |(edge, &(ends, weight)): (usize, &([u32; 2], f32))| Route {
                from: ends[way],
                to: ends[1 - way],
                edge: if widths[1] > 0 { edge as u32 } else { 0 },
                row: ends[1 - way],
                weight,
            };
            let (mut routes, mut counts) =
                (arcs.iter().enumerate().map(route).collect::<Vec<_>>(), vec![0; first]);
            routes.iter().for_each(|route| counts[route.to as usize] += 1);
            let apart = matches!(options.aggregation, Aggregation::Max | Aggregation::Attention);
            if apart {
                routes.sort_by_key(|route| route.to);
                routes.iter_mut().zip(0..).for_each(|(route, row)| route.row = row);
            } else if options.aggregation == Aggregation::Mean {
                routes
                    .iter_mut()
                    .for_each(|route| route.weight /= counts[route.to as usize] as f32);
            }
            let inboxes = apart.then(|| {
                counts
                    .iter()
                    .scan(0, |end, count| Some(std::mem::replace(end, *end + count)..*end))
                    .collect()
            });
            let rows = if apart { routes.len().max(1) } else { first };
            Way { messages: Messages::new(routes.into(), rows), inboxes }
        };
        let operators = graphs.iter().filter_map(|graph| graph.operator.as_ref());
        let filter = (options.encoder == Encoder::Chebyshev).then(|| Chebyshev::stacked(operators));
        Self {
            ways: (0..options.ways().len()).map(way).collect(),
            inputs,
            graphs: ranges.into(),
            filter,
        }
    }
}
