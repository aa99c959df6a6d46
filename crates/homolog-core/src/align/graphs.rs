//! The steps of matching two graphs.

use homolog_kernels::blocks;

use super::MatchOptions;
use super::chain::Model;
use super::copy::{self, Likeness};
use super::edge_model::Classes;
use super::evidence::Evidence;
use super::exact::{best_copy, by_nodes_alone, exhaust, optimal};
use super::large;
use super::pair::Pair;
use super::posterior::{CONFIRMING, Posterior, Run};
use super::relaxation::Relaxation;
use super::search::{decide, explore};
use crate::matching::{NONE, inverse, pairs_of};
use crate::solvers::{Method, Solution, exhaustive};
use crate::{
    Control, Graph, Matching, Objective, Report, Result, Scores, Status, memory, seed_partners,
};

/// Memory for each pair of nodes, with two starts running at once.
pub(super) const BYTES_PER_PAIR: f64 = 48.0;

/// Beyond the first number of pairs, sparse graphs are grown from seeds. Up to the second, the dense pipeline is
/// still tried if that fails.
const MOST_DENSE: [f64; 2] = [4e6, 2.5e7];

/// What is known about the answer beforehand.
#[derive(Clone, Copy, Default)]
pub struct Priors<'a> {
    /// Pairs that must be kept.
    pub seeds: &'a [[usize; 2]],
    /// Higher for pairs that are more alike, on any scale. Absent pairs count as zero.
    pub similarity: Option<&'a Scores<f64>>,
}

/// Finds which nodes of `a` and `b` correspond.
///
/// The objective is Σ a[i, j]·b[p(i), p(j)] over the adjacency matrices, so an undirected edge counts
/// twice.
///
/// ```
/// use homolog_core::{Control, Graph, align::match_graphs};
/// let a = Graph::from_edges(3, &[[0, 1], [1, 2]], true)?;
/// let b = Graph::from_edges(3, &[[2, 0], [0, 1]], true)?;
/// let matching = match_graphs(&a, &b, Default::default(), &Default::default(), &Control::default())?;
/// assert_eq!(matching.pairs, [[0, 2], [1, 0], [2, 1]]);
/// # Ok::<(), homolog_core::Error>(())
/// ```
pub fn match_graphs(
    a: &Graph,
    b: &Graph,
    priors: Priors,
    options: &MatchOptions,
    control: &Control,
) -> Result<Matching> {
    let control = &control.limited(options.time_limit)?;
    options.method.validate()?;
    let shape = [a.node_count(), b.node_count()];
    let seeds =
        seed_partners(priors.seeds, shape, |side, node| format!("{:?}", [a, b][side].name(node)))?;
    priors
        .similarity
        .map_or(Ok(()), |similarity| similarity.require_finite("similarity", shape))?;
    if shape[0] <= shape[1] {
        return match_pair(Pair::unlisted([a, b], seeds)?, priors.similarity, options, control);
    }
    let similarity = priors.similarity.map(Scores::transposed).transpose()?;
    let pair = Pair::unlisted([b, a], inverse(&seeds, shape[1]))?;
    Ok(match_pair(pair, similarity.as_ref(), options, control)?.flipped())
}

/// Each node's partner, if one graph is a copy of the other. It needs little memory at any size.
pub(crate) fn exact_copy(graphs: [&Graph; 2], control: &Control) -> Result<Option<Vec<u32>>> {
    copy::find(
        &Pair::new(graphs, vec![NONE; graphs[0].node_count()])?,
        Likeness::Everything,
        &[],
        control,
    )
}

/// How many edges of `a` the matching takes to edges of `b`.
pub fn shared_edges(a: &Graph, b: &Graph, matching: &Matching) -> usize {
    let mut partners = vec![NONE; a.node_count()];
    matching.pairs.iter().for_each(|&[u, v]| partners[u] = v as u32);
    let edges = a.arcs().filter(|&(_, u, v)| partners[u] != NONE && (a.is_directed() || u <= v));
    edges.filter_map(|(_, u, v)| b.arc(partners[u] as usize, partners[v] as usize)).count()
}

fn matching(
    pair: &Pair,
    solution: &Solution,
    method: &'static str,
    confidence: impl Fn([usize; 2]) -> f64,
) -> Matching {
    let objective = Objective::Real(pair.objective(&solution.partners));
    let pairs = pairs_of(&solution.partners);
    Matching {
        pairs: pairs.clone().collect(),
        confidence: Some(
            pairs.map(|p| if pair.seeds[p[0]] == NONE { confidence(p) } else { 1.0 }).collect(),
        ),
        report: Report {
            objective,
            status: solution.status,
            iterations: solution.iterations,
            method,
        },
    }
}

/// A chain of single trades cannot swap two whole branches, so symmetry is counted apart.
pub(super) fn look_alikes(
    pair: &Pair,
    tell_apart: impl Fn(usize, &mut [u64]) + Sync,
    control: &Control,
) -> Result<Vec<Vec<usize>>> {
    let counts = blocks::map(vec![0, 1], |side| {
        let mut graph = copy::coloured(pair, side, Likeness::Everything);
        tell_apart(side, &mut graph.nodes);
        graph.look_alikes(control)
    });
    counts.into_iter().collect()
}

/// Makes the `colours` of one side differ for nodes whose similarities do.
fn distinguish(similarity: Option<&Scores<f64>>, side: usize, colours: &mut [u64]) {
    for (i, a, value) in
        similarity.iter().flat_map(|scores| scores.entries()).filter(|entry| entry.2 != 0.0)
    {
        let [own, other] = if side == 0 { [i, a] } else { [a, i] };
        colours[own] = colours[own].wrapping_add(super::pair::mix(other as u64, value.to_bits()));
    }
}

fn match_pair(
    pair: Pair,
    similarity: Option<&Scores<f64>>,
    options: &MatchOptions,
    control: &Control,
) -> Result<Matching> {
    if options.method == Method::Auto && large::is_too_late(&pair, control) {
        return Ok(matching(&pair, &large::arbitrary(&pair, options), "auto", |_| 0.0));
    }
    let ([n, m], pair) = (pair.shape, &pair.listed());
    if n == 0 {
        return Ok(matching(pair, &optimal(Vec::new()), "exhaustive", |_| 1.0));
    }
    if similarity.is_none()
        && let Some(Some(copy)) = control
            .portion(0.6)
            .until_deadline(|control| copy::find(pair, Likeness::Everything, &[], control))?
    {
        let look_alikes = copy::coloured(pair, 0, Likeness::Everything).look_alikes(control)?;
        return Ok(matching(pair, &optimal(copy), "exact copy", |[i, _]| {
            1.0 / look_alikes[i] as f64
        }));
    }
    let (per_pair, pairs) =
        (BYTES_PER_PAIR + pair.nodes.categorical.len() as f64, n as f64 * m as f64);
    let room = memory::reserve(per_pair * pairs, || format!("matching {n} nodes with {m}"));
    // Votes cost a node its degree squared, and a dense round costs it m times its degree.
    let is_sparse = n > 1000 && 20 * pair.link_count(1) < m * m;
    if options.method == Method::Auto && (is_sparse && pairs > MOST_DENSE[0] || room.is_err()) {
        let found = large::align(pair, similarity, options, control)?;
        if found.is_trusted || pairs > MOST_DENSE[1] || room.is_err() || control.spent() > 0.1 {
            let count = |control: &_| {
                look_alikes(pair, |side, colours| distinguish(similarity, side, colours), control)
            };
            // Without the time to count them, any node may have a twin.
            let counts =
                control.until_deadline(|control| control.check().and_then(|()| count(control)))?;
            let most = |[i, a]: [usize; 2]| {
                counts.as_ref().map_or(2, |counts| counts[0][i].max(counts[1][a]))
            };
            let confidence =
                |pair: [usize; 2]| found.confidence[pair[0]].min(1.0 / most(pair) as f64);
            return Ok(matching(pair, &found.solution, "auto", confidence));
        }
    }
    room?;

    let classes = Classes::new(pair);
    let mut evidence = Evidence::new(pair.shape, &pair.nodes, similarity);
    if classes.loops.iter().all(|loops| loops.iter().any(|&class| class > 0)) {
        evidence.add_categories(&classes.loops);
    }
    let relaxation = Relaxation::new(pair, &evidence);
    let model =
        Model { classes: &classes, nodes: &evidence, seeds: &pair.seeds, partial: options.partial };

    // An exact or named method fixes the answer, and the runs then only weigh it.
    let edgeless = pair.graphs.iter().any(|graph| graph.arc_count() == 0);
    let mut fixed = if edgeless {
        Some((by_nodes_alone(pair, &evidence, similarity, control)?, "assignment"))
    } else if exhaustive::is_tiny(pair.shape, &pair.seeds) {
        Some((exhaust(pair, similarity, control)?, "exhaustive"))
    } else if options.method != Method::Auto {
        Some((relaxation.solve(&options.method, &control.portion(0.8))?, options.method.name()))
    } else {
        None
    };
    let given = fixed.as_ref().map(|fixed| &fixed.0.partners[..]);
    let mut runs = explore(&relaxation, model, given, options.seed, control)?;
    if fixed.as_ref().is_none_or(|fixed| fixed.0.status != Status::Optimal) {
        let best = Posterior::new(&runs).best;
        if let Some(copy) = best_copy(pair, model, best, control)? {
            let solution = Solution {
                partners: copy.clone(),
                status: Status::Converged,
                iterations: runs.len(),
            };
            fixed = Some((solution, "exact copy"));
            runs.push(Run::new(model, copy, options.seed, control)?);
        }
    }

    let posterior = Posterior::new(&runs);
    let (mut solution, method) = match fixed {
        Some(fixed) => fixed,
        None => {
            let partners = decide(&relaxation, model, &posterior, control)?;
            (Solution { partners, status: Status::Converged, iterations: runs.len() }, "auto")
        }
    };
    if options.partial {
        posterior.drop_partnerless(&mut solution.partners);
    }
    if control.expired()? && solution.status != Status::Optimal {
        solution.status = Status::TimeLimit;
    }
    let tell_apart = |side: usize, colours: &mut [u64]| {
        _ = similarity.inspect(|_| evidence.distinguish(side, colours))
    };
    let look_alikes = look_alikes(pair, tell_apart, control)?;
    Ok(matching(pair, &solution, method, |[i, a]| {
        (posterior.trust(CONFIRMING) * posterior.probability(i, a as u32))
            .min(1.0 / look_alikes[0][i].max(look_alikes[1][a]) as f64)
    }))
}
