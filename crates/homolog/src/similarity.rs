//! Explaining how alike two graphs are.

use crate::io::{self, Drawing, GraphPanel};
use crate::nn::gmn::Explanation;
use crate::{Error, Graph};

/// Larger graphs would give an unreadable picture.
const MOST_NODES: usize = 1000;

/// Both graphs with the attention between them. Nodes that attend to each other lie in like places.
pub fn draw_attention(pair: [&Graph; 2], explanation: &Explanation) -> io::Result<Drawing> {
    if let Some(count) = pair.map(Graph::node_count).into_iter().find(|&count| count > MOST_NODES) {
        return Err(Error::invalid(
            "plot",
            format!("a graph of {count} nodes cannot be drawn"),
            format!("use at most {MOST_NODES}"),
        )
        .into());
    }
    let (Explanation { similarity, attention, mismatch }, left) =
        (explanation, pair[0].placement(None));
    let start = attention[1].rows().into_iter().map(|row| {
        [0, 1].map(|axis| row.iter().zip(&left).map(|(weight, place)| weight * place[axis]).sum())
    });
    let right = pair[1].placement(Some(start.collect()));
    // In a pair that is all alike, rounding must not be painted as a mismatch.
    let largest = mismatch.iter().flatten().copied().fold(0.5, f32::max);
    let panel = |side: usize, places| {
        let (graph, labels) = (pair[side], pair[side].node_labels());
        GraphPanel {
            places,
            edges: graph.arcs().map(|(_, u, v)| [u, v]).collect(),
            names: labels
                .into_iter()
                .enumerate()
                .map(|(node, label)| {
                    if label.is_empty() || graph.names().is_some() {
                        graph.name(node).into()
                    } else {
                        label
                    }
                })
                .collect(),
            mismatch: mismatch[side].iter().map(|length| length / largest).collect(),
        }
    };
    let weights = attention[0]
        .indexed_iter()
        .map(|((i, j), weight)| ([i, j], (weight + attention[1][(j, i)]) / 2.0));
    Ok(Drawing::attention(
        &[panel(0, left), panel(1, right)],
        weights,
        &format!("Similarity {similarity:.3}"),
    ))
}
