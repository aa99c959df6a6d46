//! Graphs as the network reads them.

use std::sync::Arc;

use homolog_core::graph::Values as Kind;
use homolog_core::spectral::Operator;
use homolog_core::{Attribute, Error, Graph, Result};

use super::{CieOptions, EdgeInput, Layer};
use crate::ops::{Blocks, Chebyshev, Message};

/// In median edges. It is about the width of the paper's images, to which it scales lengths.
const LENGTH_UNIT: f64 = 4.0;

pub(super) struct Input {
    pub node_count: usize,
    pub nodes: Vec<f32>,
    /// One row for each edge. The two arcs of an undirected edge share theirs, which halves the work.
    pub edges: Vec<f32>,
    pub ends: Vec<[usize; 2]>,
    pub messages: Vec<Message>,
    operator: Option<Operator>,
}

/// The numeric attributes of the `items` side by side, or the one number 1 for each if there are none.
fn features(
    attributes: &[Attribute],
    items: &[usize],
    (kind, option, wanted): (&str, &str, usize),
    place: &impl Fn() -> String,
) -> Result<Vec<f32>> {
    let mut columns = Vec::new();
    for Attribute { name, values } in attributes {
        let Kind::Numeric { width, values } = values else {
            return Err(Error::invalid(
                place(),
                format!("its {kind} attribute {name:?} is a category"),
                "give it as numbers, one for each value",
            ));
        };
        columns.push((*width, values, kind == "edge" && name == "length"));
    }
    let found: usize = columns.iter().map(|column| column.0).sum();
    if found.max(1) != wanted && !items.is_empty() {
        let cure = format!(
            "give {wanted} for each {kind}, or make a model with {option}={}",
            found.max(1)
        );
        return Err(Error::invalid(
            place(),
            format!("it has {found} {kind} features, but the model takes {wanted}"),
            cure,
        ));
    }
    let mut rows = Vec::with_capacity(items.len() * wanted);
    for &item in items {
        for &(width, values, is_length) in &columns {
            let own = values[item * width..][..width].iter();
            rows.extend(
                own.map(
                    |&value| if is_length { (-value / LENGTH_UNIT).exp() } else { value } as f32,
                ),
            );
        }
    }
    rows.resize(items.len() * wanted, 1.0);
    if !rows.iter().all(|value| value.is_finite()) {
        return Err(Error::invalid(
            place(),
            format!("some {kind} feature is beyond float32"),
            "scale the features down",
        ));
    }
    Ok(rows)
}

impl Input {
    /// `place` names the graph in errors.
    pub fn new(graph: &Graph, options: &CieOptions, place: impl Fn() -> String) -> Result<Self> {
        let (node_count, width) = (graph.node_count(), options.in_features);
        let nodes = features(
            graph.node_attributes(),
            &(0..node_count).collect::<Vec<_>>(),
            ("node", "in_features", width),
            &place,
        )?;
        let unit = graph
            .arcs()
            .map(|(arc, ..)| graph.weight(arc).abs() / graph.arc_count() as f64)
            .sum::<f64>();
        let (mut arcs, mut ends, mut messages) = (Vec::new(), Vec::new(), Vec::new());
        for (arc, to, from) in graph.arcs().filter(|&(_, u, v)| graph.is_directed() || u <= v) {
            let message =
                Message { to, from, edge: arcs.len(), weight: (graph.weight(arc) / unit) as f32 };
            messages.push(message);
            messages.extend((!graph.is_directed() && to != from).then_some(Message {
                to: from,
                from: to,
                ..message
            }));
            arcs.push(arc);
            ends.push([to, from]);
        }
        if options.layer == Layer::Pca {
            let mut degrees = vec![0.0; node_count];
            messages.iter().for_each(|message| degrees[message.from] += message.weight.abs());
            messages
                .iter_mut()
                .for_each(|message| message.weight /= degrees[message.from].max(f32::MIN_POSITIVE));
        }
        let edges = match (options.layer, options.edge_input) {
            (Layer::Pca | Layer::Chebyshev, _) => Vec::new(),
            (_, EdgeInput::Attributes) => features(
                graph.arc_attributes(),
                &arcs,
                ("edge", "edge_features", options.edge_features),
                &place,
            )?,
            (_, EdgeInput::Kernel) => {
                let row = |node: usize| &nodes[node * width..][..width];
                let square = |&[u, v]: &[usize; 2]| {
                    row(u).iter().zip(row(v)).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>()
                };
                let mean = ends.iter().map(square).sum::<f64>() / ends.len() as f64;
                ends.iter()
                    .map(|ends| (-square(ends) / mean.max(f64::MIN_POSITIVE)).exp() as f32)
                    .collect()
            }
        };
        let operator =
            (options.layer == Layer::Chebyshev).then(|| Operator::usual(graph)).transpose();
        let operator =
            operator.map_err(|error| error.within(|edge| format!("{}, {edge}", place())))?;
        Ok(Self { node_count, nodes, edges, ends, messages, operator })
    }
}

/// Some pairs of graphs as one graph, with all left nodes first.
pub(super) struct Batch {
    pub blocks: Blocks,
    pub nodes: Vec<f32>,
    pub edges: Vec<f32>,
    pub ends: Vec<[usize; 2]>,
    pub messages: Arc<[Message]>,
    pub filter: Option<Chebyshev>,
}

impl Batch {
    pub fn new(pairs: &[[&Input; 2]], options: &CieOptions) -> Result<Self> {
        let blocks = Blocks::new(pairs.iter().map(|pair| pair.map(|input| input.node_count)));
        let inputs = || (0..2).flat_map(|side| pairs.iter().map(move |pair| pair[side]));
        let rows: usize = inputs().map(|input| 2 * input.node_count + input.ends.len()).sum();
        let bytes = 32.0 * rows as f64 * options.width as f64 + 64.0 * blocks.plan as f64;
        homolog_core::memory::reserve(bytes, || {
            format!("a batch of {} and {} nodes", blocks.nodes[0], blocks.nodes[1])
        })?;
        let (mut nodes, mut edges, mut ends, mut messages) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for input in inputs() {
            let (first, first_edge) = (nodes.len() / options.in_features, ends.len());
            // PCA-GM has one gate for all edges.
            let edge =
                |edge: usize| if options.layer == Layer::Pca { 0 } else { first_edge + edge };
            messages.extend(input.messages.iter().map(|m| Message {
                to: first + m.to,
                from: first + m.from,
                edge: edge(m.edge),
                ..*m
            }));
            ends.extend(input.ends.iter().map(|ends| ends.map(|node| first + node)));
            nodes.extend_from_slice(&input.nodes);
            edges.extend_from_slice(&input.edges);
        }
        // An edge that carries no message keeps the tensors of an edgeless batch from being empty.
        if ends.is_empty() {
            (ends, edges) = (vec![[0, 0]], vec![0.0; options.edge_features]);
        }
        let operators = inputs().filter_map(|input| Some(&input.operator.as_ref()?.matrix));
        let filter = (options.layer == Layer::Chebyshev).then(|| Chebyshev::stacked(operators));
        Ok(Self { blocks, nodes, edges, ends, messages: messages.into(), filter })
    }
}
