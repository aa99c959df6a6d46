//! Finds the matching between exact copies, where relaxations stall on symmetry: refine colours, fix
//! one pair, refine again, and back up when the graphs stop looking alike.

use super::pair::{Pair, mix};
use super::partition::{Coloured, Partition};
use crate::matching::{inverse, pairs_of};
use crate::{Control, Result, statistics};

/// What a copy must preserve besides edges and seeds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Likeness {
    Structure,
    /// Also the attributes, and the weights up to one factor.
    Everything,
}

/// One graph of the pair, with colours.
pub(super) fn coloured(pair: &Pair, side: usize, likeness: Likeness) -> Coloured {
    let (graph, everything) = (pair.graphs[side], likeness == Likeness::Everything);
    let ranks = if graph.is_weighted() { weight_ranks(pair, side) } else { Vec::new() };
    let arc_colour = |arc: usize| {
        if everything {
            mix(pair.arcs.fingerprint(side, arc), ranks.get(arc).map_or(2, |&rank| rank))
        } else {
            0
        }
    };
    let seeds = if side == 0 { pair.seeds.clone() } else { inverse(&pair.seeds, pair.shape[1]) };
    let mut nodes: Vec<u64> = (0..graph.node_count())
        .map(|node| {
            let own = if everything { pair.nodes.fingerprint(side, node) } else { 0 };
            graph.arc(node, node).map_or(mix(own, 0), |arc| mix(mix(own, 1), arc_colour(arc)))
        })
        .collect();
    pairs_of(&seeds).for_each(|seed| nodes[seed[0]] = mix(2, seed[side] as u64));
    Coloured { nodes, views: pair.views[side].iter().map(|view| view.map(arc_colour)).collect() }
}

/// Each arc's place among the distinct weights, and its sign.
fn weight_ranks(pair: &Pair, side: usize) -> Vec<u64> {
    let mut distinct: Vec<f64> = pair.weights(side).collect();
    distinct.sort_unstable_by(f64::total_cmp);
    distinct.dedup_by(|next, kept| *next - *kept <= 1e-12 * statistics::unit([*next, *kept]));
    let rank = |weight: f64| {
        2 * distinct.partition_point(|&other| other <= weight) as u64 + u64::from(weight < 0.0)
    };
    pair.weights(side).map(rank).collect()
}

/// The left nodes by connected component, each in breadth-first order.
fn components(graph: &Coloured) -> Vec<Vec<usize>> {
    let mut seen = vec![false; graph.nodes.len()];
    let mut components = Vec::new();
    for root in 0..seen.len() {
        if std::mem::replace(&mut seen[root], true) {
            continue;
        }
        let (mut order, mut next) = (vec![root], 0);
        while let Some(&node) = order.get(next) {
            let neighbours =
                graph.views.iter().flat_map(|view| view.of(node)).map(|entry| entry.0 as usize);
            order.extend(neighbours.filter(|&other| !std::mem::replace(&mut seen[other], true)));
            next += 1;
        }
        components.push(order);
    }
    components
}

/// A choice that the search can take back.
struct Choice {
    /// The node's place in its component's order.
    place: usize,
    mark: usize,
    first: u32,
    /// Listed only once the first candidate has failed.
    others: Option<Vec<u32>>,
}

/// Looks for a matching that preserves everything, trying each node's partner in `guide` first.
/// Gives up on the rare graphs that are built to defeat refinement.
pub(super) fn find(
    pair: &Pair,
    likeness: Likeness,
    guide: &[u32],
    control: &Control,
) -> Result<Option<Vec<u32>>> {
    let ([n, m], [a, b]) = (pair.shape, pair.graphs);
    if n != m || a.arc_count() != b.arc_count() {
        return Ok(None);
    }
    let graphs = [0, 1].map(|side| coloured(pair, side, likeness));
    let Some(mut partition) = Partition::new(graphs.each_ref(), control) else { return Ok(None) };
    let budget = 100_000_000 + 2000 * (n + a.arc_count());

    // A matched component never needs to be taken back: any other place for it is a copy of this one.
    for order in components(&graphs[0]) {
        let (mut choices, mut place) = (Vec::<Choice>::new(), 0);
        while let Some(&node) = order.get(place) {
            place += 1;
            let [first, _, ..] = *partition.candidates(node) else { continue };
            let guided = guide
                .get(node)
                .filter(|&&b| (b as usize) < m && partition.same_colour(node, b as usize));
            let first = guided.copied().unwrap_or(first);
            choices.push(Choice { place: place - 1, mark: partition.mark(), first, others: None });
            let mut alike = partition.fix([node, first as usize]);
            while !alike {
                let Some(choice) = choices.last_mut() else { return Ok(None) };
                if partition.work > budget || control.expired()? {
                    return Ok(None);
                }
                partition.undo(choice.mark);
                let (node, first) = (order[choice.place], choice.first);
                let others =
                    || partition.candidates(node).iter().copied().filter(|&b| b != first).collect();
                place = choice.place + 1;
                match choice.others.get_or_insert_with(others).pop() {
                    Some(other) => alike = partition.fix([node, other as usize]),
                    None => drop(choices.pop()),
                }
            }
        }
    }
    let partners: Vec<u32> = (0..n).map(|node| partition.candidates(node)[0]).collect();
    Ok(pair.is_copy(&partners).then_some(partners))
}
