//! Pictures of a coarsening and of learned filters.

use crate::io::{Drawing, Level};
use crate::spectral::Coarsening;
use crate::{Error, Graph, Result};

/// The most nodes that are laid out, and that are drawn at given places.
const MOST_NODES: [usize; 2] = [1500, 20_000];

/// Each level beside the next, from the first that is small enough to see. A coarse node lies at the
/// centre of its own. Without the nodes' `places`, the graph is laid out.
pub fn draw_levels(coarsening: &Coarsening, places: Option<Vec<[f32; 2]>>) -> Result<Drawing> {
    let (Coarsening { graphs, parents }, most) =
        (coarsening, MOST_NODES[usize::from(places.is_some())]);
    let first = graphs.iter().position(|graph| graph.node_count() <= most).ok_or_else(|| {
        Error::invalid(
            "coarsening",
            format!("every level has over {most} nodes"),
            "add levels, or give positions",
        )
    })?;
    let edges = |level: usize| graphs[level].edges().map(|edge| edge.0).collect::<Vec<_>>();
    let (base, places) = match places {
        Some(places)
            if places.len() == graphs[0].node_count()
                && places.as_flattened().iter().all(|at| at.is_finite()) =>
        {
            (0, places)
        }
        Some(_) => {
            return Err(Error::invalid(
                "positions",
                "they do not fit the graph",
                "give a finite x and y for each node",
            ));
        }
        None => (
            first,
            Graph::from_edges(graphs[first].node_count(), &edges(first), false)?.placement(None),
        ),
    };
    let level = |level: usize| {
        let (count, edges) = (graphs[level].node_count(), edges(level));
        let mut sums = vec![[0.0; 3]; count];
        for (&owner, place) in coarsening.ancestors(base..level)?.iter().zip(&places) {
            sums[owner as usize]
                .iter_mut()
                .zip([place[0], place[1], 1.0])
                .for_each(|(sum, part)| *sum += part);
        }
        Ok(Level {
            title: format!("level {level}: {count} nodes, {} edges", edges.len()),
            places: sums.into_iter().map(|[x, y, count]| [x / count, y / count]).collect(),
            edges,
            clusters: coarsening.ancestors(level..parents.len())?,
        })
    };
    Ok(Drawing::levels(&(first..graphs.len()).map(level).collect::<Result<Vec<_>>>()?))
}

/// For each layer, what its strongest filters do to each frequency.
#[cfg(feature = "nn")]
pub fn draw_responses(model: &crate::nn::chebnet::ChebNet) -> Drawing {
    const SHOWN: usize = 8;
    let chart = |(layer, theta): (usize, crate::nn::tensor::Values)| {
        let (count, theta) = (theta.shape()[1], theta.slice());
        let filter = |k: usize| theta[k..].iter().step_by(count).copied();
        let mut ranked: Vec<_> =
            (0..count).map(|k| (filter(k).map(|c| c * c).sum::<f32>(), k)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let shares = || (0..=300).map(|step| f64::from(step) / 300.0);
        let line = |&(_, k): &(f32, usize)| {
            shares().map(|at| [at, crate::spectral::response(filter(k), at)]).collect()
        };
        let title = format!(
            "layer {}: gain by λ/λmax, the {} strongest of {count} filters",
            layer + 1,
            count.min(SHOWN)
        );
        (title, ranked.iter().take(SHOWN).map(line).collect())
    };
    Drawing::charts(&model.filters().into_iter().enumerate().map(chart).collect::<Vec<_>>(), false)
}
