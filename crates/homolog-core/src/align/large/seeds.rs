//! The first pairs: well-connected nodes whose neighbours can be paired off by their signatures.

use std::cmp::Reverse;

use homolog_kernels::blocks;

use super::Networks;
use super::signature::Signature;
use crate::{Control, Result};

/// The nodes that may become seeds, and for each the partners whose neighbours are compared.
const LEADERS: usize = 2000;
const SHORTLIST: usize = 20;
/// Only this many neighbours of a node are compared.
const MOST_NEIGHBOURS: usize = 32;

impl Networks<'_> {
    /// The `count` nodes with the most walks, in order.
    pub(super) fn leaders(&self, side: usize, count: usize) -> Vec<u32> {
        let mut nodes: Vec<_> = (0..)
            .zip(&self.walks[side])
            .map(|(node, walks)| (Reverse(walks.map(f32::to_bits)), node))
            .collect();
        if count < nodes.len() {
            nodes.select_nth_unstable(count);
            nodes.truncate(count);
        }
        nodes.sort_unstable();
        nodes.into_iter().map(|node| node.1).collect()
    }

    /// A node's neighbours, the best connected first.
    fn company(&self, side: usize, node: usize) -> Vec<Signature> {
        let mut nodes: Vec<_> = self.around(side, node).collect();
        nodes.sort_unstable_by_key(|&other| Reverse(self.walks[side][other].map(f32::to_bits)));
        nodes.iter().take(MOST_NEIGHBOURS).map(|&other| self.signatures[side][other]).collect()
    }

    /// Pairs that are each other's best, the clearest first.
    pub(super) fn seeds(&self, control: &Control) -> Result<Vec<[u32; 2]>> {
        let ([n, m], count) = (self.pair.shape, LEADERS);
        // Attributes may tell more than degrees, so with them a few nodes are compared with all.
        let counts = if self.hints.is_empty() {
            [count, count * m / n]
        } else {
            [(30_000_000 / m).clamp(100, count), m]
        };
        let leaders = [0, 1].map(|side| self.leaders(side, counts[side]));
        let weights = self.hints.first_weights();
        let columns: Vec<_> = leaders[1].iter().map(|&a| self.signatures[1][a as usize]).collect();
        let companies: Vec<_> = leaders[1].iter().map(|_| std::sync::OnceLock::new()).collect();
        let rows = blocks::map(leaders[0].iter().map(|&i| i as usize).collect(), |i| {
            if control.expired()? {
                return Ok(Vec::new());
            }
            let hint = |k: usize| 0.03 * self.hints.odds(&weights, i, leaders[1][k] as usize);
            let mut row: Vec<_> = columns
                .iter()
                .enumerate()
                .map(|(k, other)| (self.signatures[0][i].distance(other) - hint(k), k))
                .collect();
            if SHORTLIST < row.len() {
                row.select_nth_unstable_by(SHORTLIST, |a, b| a.0.total_cmp(&b.0));
            }
            let own = self.company(0, i);
            let rescored = |&(distance, k): &(f32, usize)| {
                let theirs = companies[k].get_or_init(|| self.company(1, leaders[1][k] as usize));
                (0.3 * (distance + hint(k)) - hint(k) + paired_distance(&own, theirs), k)
            };
            let mut row: Vec<_> = row.iter().take(SHORTLIST).map(rescored).collect();
            row.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            Ok(row)
        });
        let rows: Vec<Vec<(f32, usize)>> = rows.into_iter().collect::<Result<_>>()?;
        let mut rivals = vec![[f32::MAX; 2]; columns.len()];
        for &(distance, k) in rows.iter().flatten() {
            rivals[k] = [rivals[k][0].min(distance), rivals[k][1].min(distance.max(rivals[k][0]))];
        }
        let mutual = |(row, &i): (&Vec<(f32, usize)>, &u32)| {
            let &(distance, k) = row.first().filter(|best| best.0 <= rivals[best.1][0])?;
            let margin = row.get(1).map_or(1.0, |second| second.0).min(rivals[k][1]) - distance;
            Some((margin / (0.2 + distance.max(0.0)), [i, leaders[1][k]]))
        };
        let mut seeds: Vec<_> = rows.iter().zip(&leaders[0]).filter_map(mutual).collect();
        seeds.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(seeds.into_iter().map(|seed| seed.1).collect())
    }
}

/// The mean distance when two lists are paired off, the closest pair first.
fn paired_distance(own: &[Signature], theirs: &[Signature]) -> f32 {
    const UNPAIRED: f32 = 0.6;
    let (few, many) = if own.len() <= theirs.len() { (own, theirs) } else { (theirs, own) };
    let (mut taken, mut total) = (0u32, UNPAIRED * (many.len() - few.len()) as f32);
    let mut table = [[f32::MAX; MOST_NEIGHBOURS]; MOST_NEIGHBOURS];
    let mut order: Vec<_> = few
        .iter()
        .zip(&mut table)
        .map(|(own, row)| {
            row.iter_mut().zip(many).for_each(|(out, other)| *out = own.distance(other));
            (row.iter().copied().fold(f32::MAX, f32::min), &*row)
        })
        .collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    for (_, row) in order {
        let free = (0..many.len()).filter(|k| taken >> k & 1 == 0);
        let (distance, k) =
            free.fold(
                (UNPAIRED, None),
                |best, k| if row[k] < best.0 { (row[k], Some(k)) } else { best },
            );
        (taken, total) = (taken | k.map_or(0, |k| 1 << k), total + distance);
    }
    total / many.len().max(1) as f32
}
