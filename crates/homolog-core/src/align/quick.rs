//! A matcher for small graphs that takes well under a millisecond, for jobs that match very often.
//!
//! It seeks the highest correlation ρ between the two weight matrices, and weighs it as Gaussian noise would.

use ndarray::Array2;

use super::evidence::Evidence;
use super::pair::Pair;
use crate::matching::{NONE, pairs_of};
use crate::qap::restarts::{Best, restart_search};
use crate::{Control, Graph, Matching, Objective, Report, Result, Status, statistics};

const MOST_NODES: usize = 32;
/// Unrelated graphs reach about the logarithm of the number of matchings, and more where weights are not Gaussian.
const MARGIN: f64 = 1.4;
/// What the product of two standardised weights is taken to be worth, beside the nodes' attributes.
const EDGE_ODDS: f64 = 1.5;

/// The weights at mean zero and variance one, apart from the self-loops.
fn standardised(pair: &Pair, side: usize) -> Array2<f64> {
    let (n, weights) = (
        pair.shape[side],
        pair.scaled_weights(side, if pair.has_sparse_counts() { 0.5 } else { 1.0 }),
    );
    let weight = |(u, v)| pair.graphs[side].arc(u, v).map_or(0.0, |arc| weights[arc].into());
    let mut matrix = Array2::from_shape_fn((n, n), weight);
    let mut others: Vec<f64> =
        matrix.indexed_iter().filter(|((u, v), _)| u != v).map(|entry| *entry.1).collect();
    statistics::standardise(&mut others);
    matrix
        .indexed_iter_mut()
        .filter(|((u, v), _)| u != v)
        .zip(others)
        .for_each(|(entry, value)| *entry.1 = value);
    matrix
}

/// `None` if the graphs are too large, or have edge attributes. The objective is ρ.
pub(crate) fn match_quickly(
    a: &Graph,
    b: &Graph,
    seed: u64,
    control: &Control,
) -> Result<Option<Matching>> {
    let [n, m] = [a, b].map(Graph::node_count);
    if n > m {
        return Ok(match_quickly(b, a, seed, control)?.map(Matching::flipped));
    } else if n < 4
        || m > MOST_NODES
        || [a, b].iter().any(|graph| !graph.arc_attributes().is_empty() || graph.arc_count() == 0)
    {
        return Ok(None);
    }
    let pair = Pair::new([a, b], vec![NONE; n])?;
    let ([mut left, mut right], evidence) =
        ([0, 1].map(|side| standardised(&pair, side)), Evidence::new([n, m], &pair.nodes, None));
    // An undirected edge is two entries, but one observation.
    let (share, mut surprise) = (pair.views[0].len() as f64 / 2.0, vec![0.0; n * m]);
    evidence.add_surprise(2.0 / (EDGE_ODDS * share), &mut surprise);
    let linear = Array2::from_shape_fn((n, m), |(i, k)| {
        f64::from(surprise[i * m + k]) + 4.0 * left[[i, i]] * right[[k, k]]
    });
    [&mut left, &mut right].into_iter().for_each(|matrix| matrix.diag_mut().fill(0.0));
    let entries = (n * (n - 1)) as f64;
    let Best { partners, swaps } =
        restart_search([&left / entries, right.clone(), linear / entries], seed, control)?;

    let pairs = pairs_of(&partners);
    let placed =
        || pairs.clone().flat_map(|[i, k]| pairs.clone().map(move |[j, l]| ([i, j], [k, l])));
    let spread = placed().map(|(_, theirs)| right[theirs].powi(2)).sum::<f64>() * entries;
    let correlation = (placed().map(|(ours, theirs)| left[ours] * right[theirs]).sum::<f64>()
        / spread.sqrt().max(1e-9))
    .clamp(0.0, 0.999);
    let unexplained = 1.0 - correlation * correlation;
    let searched: f64 = (m - n + 1..=m).map(|choices| (choices as f64).ln()).sum();
    let trust = statistics::sigmoid(
        super::chain::NodeModel::fit(&evidence, &partners, None)
            - share * entries * unexplained.ln() / 2.0
            - MARGIN * (searched + 2.0),
    );
    let sharpness = share * entries * (correlation / unexplained).clamp(0.5, 20.0);
    let confidence = swaps.iter().map(|gains| {
        trust / (1.0 + gains.iter().map(|&gain| (sharpness * f64::from(gain)).exp()).sum::<f64>())
    });
    let status = if control.expired()? { Status::TimeLimit } else { Status::Converged };
    let report =
        Report { objective: Objective::Real(correlation), status, iterations: 1, method: "auto" };
    Ok(Some(Matching {
        pairs: pairs.clone().collect(),
        confidence: Some(confidence.collect()),
        report,
    }))
}
