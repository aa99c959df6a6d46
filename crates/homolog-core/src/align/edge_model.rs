//! How edges carry over from one graph to the other, learned from a matching.
//!
//! Each pair of nodes gets a class: zero for no edge, else one for its weight range and attributes.
//! Counting the classes that a matching puts together gives a log-likelihood ratio for each
//! combination, whatever the units and the kind of noise.

use foldhash::HashMap;

use super::pair::{Both, Lists, Pair, mix};
use crate::matching::{NONE, inverse, pairs_of};
use crate::statistics;

/// The rarest classes beyond this many become one.
pub(super) const MOST_CLASSES: usize = 64;

pub(super) struct Classes {
    /// As the pair's views, with a class for each arc.
    pub views: Both<Lists<u8>>,
    /// The class of each node's self-loop.
    pub loops: Both<u32>,
    pub count: usize,
    pub shape: [usize; 2],
}

impl Classes {
    /// For nodes without edges.
    pub fn none(shape: [usize; 2]) -> Self {
        Self { views: [vec![], vec![]], loops: [vec![], vec![]], count: 1, shape }
    }

    pub fn new(pair: &Pair) -> Self {
        let loops = |side: usize, class: &dyn Fn(usize) -> u8| {
            let own = |node| pair.graphs[side].arc(node, node).map_or(0, |arc| class(arc).into());
            (0..pair.shape[side]).map(own).collect()
        };
        if pair.arcs.is_empty()
            && !pair.has_weights(0)
            && !pair.has_weights(1)
            && pair.link_count(0) > 0
        {
            let views = pair
                .views
                .each_ref()
                .map(|views| views.iter().map(|view| view.map(|_| 1)).collect());
            return Self {
                views,
                loops: [0, 1].map(|side| loops(side, &|_| 1)),
                count: 2,
                shape: pair.shape,
            };
        }
        let edges = pair.link_count(0) * pair.views[0].len() / 2;
        let ranges = ((edges as f64).cbrt() / 4.0).clamp(3.0, 8.0) as usize;
        let cells = feature_cells(pair, if edges < 150 { 2 } else { 3 });
        let keys: Both<u64> = [0, 1].map(|side| {
            let bar = |k: usize| statistics::quantile(pair.weights(side), k as f64 / ranges as f64);
            let bars: Vec<f64> = (1..ranges).filter_map(bar).collect();
            let key = |(arc, weight): (usize, f64)| {
                // Counting equal bars by half keeps the few values of a discrete weight apart.
                let range: u64 = bars
                    .iter()
                    .map(|&bar| u64::from(weight > bar) + u64::from(weight >= bar))
                    .sum();
                let alone = bars.iter().filter(|&&bar| bar == weight).count() == 1;
                let codes = pair.arcs.categorical.iter().map(|codes| u64::from(codes[side][arc]));
                codes.fold(mix(range - u64::from(alone), cells[side][arc]), mix)
            };
            pair.weights(side).enumerate().map(key).collect()
        });

        let mut counts = HashMap::<u64, usize>::default();
        keys.iter().flatten().for_each(|&key| *counts.entry(key).or_default() += 1);
        let mut by_count: Vec<_> =
            counts.into_iter().map(|(key, count)| (usize::MAX - count, key)).collect();
        by_count.sort_unstable();
        let class_of = by_count
            .iter()
            .enumerate()
            .map(|(k, entry)| (entry.1, (k + 1).min(MOST_CLASSES - 1) as u8));
        let class_of: HashMap<u64, u8> = class_of.collect();
        let class = |side: usize, arc: usize| class_of[&keys[side][arc]];
        Self {
            views: [0, 1].map(|side| {
                pair.views[side].iter().map(|view| view.map(|arc| class(side, arc))).collect()
            }),
            loops: [0, 1].map(|side| loops(side, &|arc| class(side, arc))),
            count: (by_count.len() + 1).min(MOST_CLASSES),
            shape: pair.shape,
        }
    }
}

/// Sorts the arcs of both graphs into 2^`depth` cells, by halving each along its widest feature.
fn feature_cells(pair: &Pair, depth: usize) -> Both<u64> {
    let mut cells = pair.graphs.map(|graph| vec![0; graph.arc_count()]);
    for level in 0..if pair.arcs.numeric.is_empty() { 0 } else { depth } {
        for cell in 0..1 << level {
            let arcs = (0..2).flat_map(|side| (0..cells[side].len()).map(move |arc| (side, arc)));
            let members: Vec<_> = arcs.filter(|&(side, arc)| cells[side][arc] == cell).collect();
            let halving = |feature: &Both<f64>| {
                let values = || members.iter().map(|&(side, arc)| feature[side][arc]);
                let middle = statistics::median(values()).unwrap_or(0.0);
                let spread = statistics::mean(values().map(|value| (value - middle).abs()));
                let any_below = values().any(|value| value < middle);
                (
                    spread,
                    values()
                        .map(|v| if any_below { v >= middle } else { v > middle })
                        .collect::<Vec<_>>(),
                )
            };
            let widest = pair.arcs.numeric.iter().map(halving).max_by(|a, b| a.0.total_cmp(&b.0));
            for (&(side, arc), upper) in members.iter().zip(widest.unwrap_or_default().1) {
                cells[side][arc] |= u64::from(upper) << level;
            }
        }
    }
    cells
}

/// The log-likelihood ratio of classes α and β together, split into
/// `neither + alone[0][α] + alone[1][β] + together[α][β]`. The last three are zero at class zero.
#[derive(Default)]
pub(super) struct EdgeModel {
    pub together: Vec<[f32; MOST_CLASSES]>,
    pub alone: Both<f32>,
    pub neither: f32,
    /// Of the whole matching, against two unrelated graphs.
    pub log_likelihood: f64,
    /// The share of edges that the other graph lacks, on the side where that is smaller.
    pub noise: f32,
    /// That share on each side.
    pub lacking: [f32; 2],
}

impl EdgeModel {
    pub fn fit(classes: &Classes, partners: &[u32], sharpness: f64) -> Self {
        let k = classes.count;
        let ([Some(left), Some(right)], true) =
            (classes.views.each_ref().map(|views| views.first()), k > 1)
        else {
            return Self {
                together: vec![[0.0; MOST_CLASSES]],
                alone: [vec![0.0], vec![0.0]],
                ..Self::default()
            };
        };
        // An undirected edge is two arcs, but one observation.
        let share = classes.views[0].len() as f64 / 2.0;
        let counts = count_classes([left, right], k, partners, classes.shape[1], share);
        let rates = [0, 1].map(|side| {
            let (n, mut rates) = (classes.shape[side] as f64, vec![0.5; k]);
            classes.views[side][0]
                .entries
                .iter()
                .for_each(|entry| rates[usize::from(entry.1)] += share);
            let total = n * (n - 1.0) * share + 0.5 * k as f64;
            rates[0] += total - rates.iter().sum::<f64>();
            rates.iter().map(|count| count / total).collect::<Vec<_>>()
        });

        // Each class is imagined to have been seen twice more: once kept and once paired at random.
        let ratio = |a: usize, b: usize| {
            let imagined =
                rates[1][b] + f64::from(a == b) + if a == 0 { 1.0 / k as f64 } else { 0.0 };
            ((counts[a][b] + imagined) / (counts[a].iter().sum::<f64>() + 2.0) / rates[1][b]).ln()
        };
        let ratios: Vec<Vec<f64>> = (0..k).map(|a| (0..k).map(|b| ratio(a, b)).collect()).collect();
        let shared: f64 = counts[1..].iter().flat_map(|row| &row[1..]).sum();
        let unshared: [f64; 2] =
            [counts[1..].iter().map(|row| row[0]).sum(), counts[0][1..].iter().sum()];
        let lacking = unshared.map(|count| (count / (count + shared).max(1.0)) as f32);
        let tempered = |value: f64| (value * sharpness) as f32;
        let together = |a: usize| {
            let excess = |b: usize| ratios[a][b] - ratios[a][0] - ratios[0][b] + ratios[0][0];
            std::array::from_fn(|b| if 0 < a && 0 < b && b < k { tempered(excess(b)) } else { 0.0 })
        };
        Self {
            together: (0..k).map(together).collect(),
            alone: [
                (0..k).map(|a| tempered(ratios[a][0] - ratios[0][0])).collect(),
                (0..k).map(|b| tempered(ratios[0][b] - ratios[0][0])).collect(),
            ],
            noise: lacking[0].min(lacking[1]),
            lacking,
            neither: tempered(ratios[0][0]),
            log_likelihood: counts
                .iter()
                .flatten()
                .zip(ratios.iter().flatten())
                .map(|(n, ratio)| n * ratio)
                .sum(),
        }
    }
}

/// How often each left class meets each right class among the matched nodes.
fn count_classes(
    [left, right]: [&Lists<u8>; 2],
    k: usize,
    partners: &[u32],
    columns: usize,
    share: f64,
) -> Vec<Vec<f64>> {
    let (owners, mut met) = (inverse(partners, columns), vec![0u8; columns]);
    let mut counts = vec![vec![0.0; k]; k];
    for [i, a] in pairs_of(partners) {
        right.look_ahead(&partners[i..]);
        let theirs = || right.of(a).iter().filter(|entry| owners[entry.0 as usize] != NONE);
        theirs().for_each(|&(b, class)| met[b as usize] = class);
        for &(j, class) in left.of(i) {
            if let Some(other) = met.get_mut(partners[j as usize] as usize) {
                counts[usize::from(class)][usize::from(std::mem::take(other))] += share;
            }
        }
        theirs().for_each(|&(b, _)| {
            counts[0][usize::from(std::mem::take(&mut met[b as usize]))] += share
        });
    }
    let matched = pairs_of(partners).count() as f64;
    counts[0][0] += matched * (matched - 1.0) * share - counts.iter().flatten().sum::<f64>();
    counts
}
