//! Many graphs.

use super::ManyMatching;
use super::template::{Input, Placed, average_attributes, solve};
use crate::align::{MatchOptions, match_graphs, match_quickly};
use crate::matching::{NONE, pairs_of};
use crate::solvers::Method;
use crate::{Control, Graph, GraphParts, Matching, Result};

/// An edge that at most this share of the graphs have is noise.
const RARE: f64 = 0.2;

/// Finds which nodes of all the graphs correspond. The objective is the sum of the nodes' confidences.
pub fn match_many(
    graphs: &[Graph],
    options: &MatchOptions,
    control: &Control,
) -> Result<ManyMatching> {
    solve(graphs, options, control)
}

impl Input for Graph {
    fn size(&self) -> usize {
        self.node_count()
    }

    /// An edge's weight is its mean among the graphs that have both its ends.
    fn average(graphs: &Placed<Self>, size: usize) -> Result<Self> {
        let mut holders = vec![Vec::new(); size];
        let mut arcs = Vec::new();
        for (k, (graph, places)) in graphs.iter().enumerate() {
            pairs_of(places).for_each(|[_, place]| holders[place].push(k));
            let placed = graph.arcs().map(|(arc, u, v)| ([places[u], places[v]], k, arc));
            arcs.extend(placed.filter(|arc| !arc.0.contains(&NONE)));
        }
        arcs.sort_by_key(|arc| u64::from(arc.0[0]) << 32 | u64::from(arc.0[1]));
        let mut arc_places: Vec<_> =
            graphs.iter().map(|graph| vec![NONE; graph.0.arc_count()]).collect();
        let (mut edges, mut weights) = (Vec::new(), Vec::new());
        for same in arcs.chunk_by(|a, b| a.0 == b.0) {
            let [u, v] = same[0].0.map(|end| end as usize);
            let chances =
                holders[u].iter().filter(|k| holders[v].binary_search(k).is_ok()).count() as f64;
            if same.len() as f64 > RARE * chances {
                same.iter().for_each(|&(_, k, arc)| arc_places[k][arc] = edges.len() as u32);
                edges.push([u, v]);
                weights.push(
                    same.iter().map(|&(_, k, arc)| graphs[k].0.weight(arc)).sum::<f64>() / chances,
                );
            }
        }
        let on_edges = graphs
            .iter()
            .zip(&arc_places)
            .map(|(graph, places)| (graph.0.arc_attributes(), &places[..]));
        GraphParts {
            node_count: size,
            directed: Some(graphs.iter().any(|graph| graph.0.is_directed())),
            weights: weights.iter().any(|&weight| weight != 1.0).then_some(weights),
            names: None,
            node_attributes: average_attributes(
                graphs.iter().map(|(graph, places)| (graph.node_attributes(), &places[..])),
                size,
            ),
            edge_attributes: average_attributes(on_edges, edges.len()),
            edges,
        }
        .build()
    }

    fn matched(
        &self,
        other: &Self,
        options: &MatchOptions,
        often: bool,
        control: &Control,
    ) -> Result<Matching> {
        if often
            && options.method == Method::Auto
            && !options.partial
            && let Some(found) = match_quickly(self, other, options.seed, control)?
        {
            return Ok(found);
        }
        match_graphs(self, other, Default::default(), options, control)
    }
}
