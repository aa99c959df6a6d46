//! A matcher for small graphs that takes about a millisecond, for jobs that match very often.
//!
//! It seeks the highest correlation ρ between the two weight matrices, and weighs it as Gaussian noise would.

use ndarray::Array2;

use super::evidence::Evidence;
use super::graphs::look_alikes;
use super::pair::{Pair, mix};
use super::relaxation::{Recipe, Relaxation};
use crate::matching::{NONE, pairs_of};
use crate::qap::restarts::{Best, restart_search};
use crate::{Control, Graph, Matching, Objective, Report, Result, Status, statistics};

const MOST_NODES: usize = 64;
/// Below this density, swaps from a random start seldom find the answer.
const SPARSE: f64 = 0.18;
/// Unrelated graphs reach about the logarithm of the number of matchings, and more where weights are not Gaussian.
const MARGIN: f64 = 1.4;
/// The trust in a matching that only one search found.
const UNCONFIRMED: f64 = 0.85;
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

/// That of the sparser graph, strictly between zero and one.
fn density(pair: &Pair) -> f64 {
    let own = |side: usize| {
        (pair.link_count(side) as f64 + 0.5)
            / (pair.shape[side] * (pair.shape[side] - 1) + 1) as f64
    };
    own(0).min(own(1))
}

/// What one more unit of correlation in one observation is worth, as a log-likelihood.
fn slope(pair: &Pair, correlation: f64) -> f64 {
    let gaussian = (correlation / (1.0 - correlation * correlation)).clamp(0.5, 20.0);
    let density = density(pair);
    if density > 0.9 && pair.has_weights(0) && pair.has_weights(1) {
        return gaussian;
    }
    // Whole edges come and go far more often than Gaussian noise would let them: use the odds ratio of that.
    let [lost, added] = [1.0 - density, density].map(|rate| rate * (1.0 - correlation).max(0.02));
    let odds = (1.0 - lost) * (1.0 - added) / (lost * added);
    gaussian.min(density * (1.0 - density) * odds.ln())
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
    let searched: f64 = (m - n + 1..=m).map(|choices| (choices as f64).ln()).sum();
    let by_chance = MARGIN * (searched + 2.0);
    // The correlation that is twice as telling as chance could be.
    let beyond_doubt = (1.0 - (-4.0 * by_chance / (share * entries)).exp()).sqrt();
    let enough = if evidence.is_empty() { beyond_doubt } else { f64::INFINITY };
    let relaxation = Relaxation::new(&pair, &evidence);
    let guess = |number: usize| {
        let recipe = match number {
            0 | 1 => Recipe::nth(2 * number + 1),
            _ if number % 2 == 1 && density(&pair) < SPARSE => Recipe::nth(number / 2 + 3),
            _ => return Ok(None),
        };
        Ok(Some(relaxation.anneal(&recipe, mix(seed, number as u64), control)?.partners))
    };
    let instance = [&left / entries, right.clone(), linear / entries];
    let Best { partners, losses, is_confirmed } =
        restart_search(instance, guess, enough, seed, control)?;

    let pairs = pairs_of(&partners);
    let placed =
        || pairs.clone().flat_map(|[i, k]| pairs.clone().map(move |[j, l]| ([i, j], [k, l])));
    let spread = placed().map(|(_, theirs)| right[theirs].powi(2)).sum::<f64>() * entries;
    let correlation = (placed().map(|(ours, theirs)| left[ours] * right[theirs]).sum::<f64>()
        / spread.sqrt().max(1e-9))
    .clamp(0.0, 0.999);
    let unexplained = 1.0 - correlation * correlation;
    let trust = statistics::sigmoid(
        super::chain::NodeModel::fit(&evidence, &partners, None)
            - share * entries * unexplained.ln() / 2.0
            - by_chance,
    ) * if is_confirmed { 1.0 } else { UNCONFIRMED };
    let sharpness = share * entries * slope(&pair, correlation);
    let twins = look_alikes(&pair, |_, _| (), control)?;
    let confidence = pairs.clone().map(|[i, k]| {
        let odds = losses.row(i).into_iter().map(|&loss| (-sharpness * f64::from(loss)).exp());
        trust / odds.sum::<f64>().max(twins[0][i].max(twins[1][k]) as f64)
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
