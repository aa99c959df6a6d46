//! Frees the parts of a matching that conserve few edges, and grows them again.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::state::State;
use crate::matching::{NONE, pairs_of};
use crate::statistics::{mean, quantile};
use crate::{Control, Result};

/// The fewest and the most nodes of a region that is mended.
const REGION: [f32; 2] = [4.0, 100.0];
/// Mending ends after this many passes in vain, or this many neighbours read.
const PATIENCE: usize = 8;
const BUDGET: usize = 20_000_000;

impl State<'_> {
    /// The share of a node's edges that are not conserved, on the side where it has fewer.
    fn doubt(&self, i: usize, conserved: u32) -> f32 {
        let Some(slot) = self.slots.get(self.partners[i] as usize) else { return 0.0 };
        let fewer = self.matched[i].min(slot.matched).max(1);
        1.0 - conserved as f32 / fewer as f32
    }

    /// Frees the nodes around which more edges fail than `tolerance` times the usual, and grows again. Returns how many.
    pub fn regrow(&mut self, tolerance: f32, control: &Control) -> Result<usize> {
        let (networks, n) = (self.networks, self.partners.len());
        let own: Vec<f32> = self
            .conserved()
            .into_iter()
            .enumerate()
            .map(|(i, count)| self.doubt(i, count))
            .collect();
        if own.iter().filter(|&&doubt| doubt > 0.0).count() < n / 2000 {
            return Ok(0);
        }
        let smooth = |values: &[f32]| {
            let around = |i: usize| {
                mean(
                    networks
                        .around(0, i)
                        .filter(|&j| self.partners[j] != NONE)
                        .map(|j| values[j].into()),
                ) as f32
            };
            (0..n).map(|i| (values[i] + around(i)) / 2.0).collect::<Vec<_>>()
        };
        let doubts = smooth(&smooth(&own));
        let bar = (tolerance
            * mean(pairs_of(&self.partners).map(|[i, _]| doubts[i].into())) as f32)
            .max(0.02);
        // Something must be left to grow from.
        let bar = bar.max(
            quantile(pairs_of(&self.partners).map(|[i, _]| doubts[i].into()), 0.02).unwrap_or(0.0)
                as f32,
        );
        let freed: Vec<usize> = (0..n).filter(|&i| doubts[i] > bar && !self.is_seed(i)).collect();
        freed.iter().for_each(|&i| self.set(i, NONE));
        (0..n).filter(|&i| self.partners[i] == NONE).for_each(|i| self.growth.touch(i));
        self.grow(0.05, control)?;
        Ok(freed.len())
    }

    /// Regrows small regions around the edges that are not conserved, and keeps what is no worse.
    pub fn mend(&mut self, control: &Control) -> Result<()> {
        let (networks, end, mut idle) = (self.networks, self.work + BUDGET, 0);
        while idle < PATIENCE {
            let conserved = self.conserved();
            let mut centres: Vec<usize> = (0..conserved.len())
                .filter(|&i| self.is_unsettled(i, Some(conserved[i])))
                .collect();
            self.work += networks.pair.link_count(0);
            centres.shuffle(&mut self.rng);
            idle += if centres.is_empty() { usize::MAX / 2 } else { 1 };
            for centre in centres {
                if self.work > end || control.expired()? {
                    return Ok(());
                } else if !self.is_unsettled(centre, None) {
                    continue;
                }
                control.report("repairing", BUDGET + self.work - end, BUDGET);
                let size = (REGION[0] * (REGION[1] / REGION[0]).powf(self.rng.random())) as usize;
                let noise = 0.6 * self.rng.random::<f32>();
                let gain = self.attempt(|state| {
                    let (mut ball, mut next) = (vec![centre], 0);
                    while let Some(&i) = ball.get(next).filter(|_| next < size) {
                        let theirs = (state.partners[i] != NONE)
                            .then(|| networks.around(1, state.partners[i] as usize));
                        let owners = theirs
                            .into_iter()
                            .flatten()
                            .map(|b| state.slots[b].owner as usize)
                            .filter(|&j| j != NONE as usize);
                        for j in networks.around(0, i).take(size).chain(owners.take(size)) {
                            ball.extend((ball.len() < size && !ball.contains(&j)).then_some(j));
                        }
                        next += 1;
                    }
                    ball.retain(|&i| !state.is_seed(i));
                    ball.iter().for_each(|&i| state.set(i, NONE));
                    ball.iter().for_each(|&i| state.growth.touch(i));
                    state.grow(noise, control).map(|()| -1e-3)
                })?;
                idle = if gain.is_some_and(|gain| gain > 0.1) { 0 } else { idle };
            }
            if self.work > end {
                break;
            }
        }
        Ok(())
    }

    /// Whether a matched node has an edge that is not conserved, on a side that rarely has such.
    fn is_unsettled(&self, i: usize, conserved: Option<u32>) -> bool {
        let (a, lacking) = (self.partners[i] as usize, self.rules.lacking);
        if a == NONE as usize {
            return false;
        }
        let (shared, degrees) = (
            conserved.unwrap_or_else(|| self.shared(i, a).1) as usize,
            [self.networks.degree(0, i), self.networks.degree(1, a)],
        );
        (0..2).any(|side| shared < degrees[side] && lacking[side] <= 2.0 * lacking[1 - side])
    }

    /// Takes from another matching each region in which that one is better. Regions differ independently.
    pub fn adopt(&mut self, other: &[u32]) {
        let (networks, owners) = (self.networks, crate::matching::inverse(other, self.slots.len()));
        let mut open: Vec<bool> =
            self.partners.iter().zip(other).map(|(own, other)| own != other).collect();
        for first in 0..open.len() {
            let (mut region, mut next) =
                (Vec::from_iter(std::mem::take(&mut open[first]).then_some(first)), 0);
            while let Some(&i) = region.get(next) {
                let rivals = [
                    self.slots.get(other[i] as usize).map(|slot| slot.owner),
                    owners.get(self.partners[i] as usize).copied(),
                ];
                let rivals =
                    rivals.into_iter().flatten().filter(|&j| j != NONE).map(|j| j as usize);
                region.extend(
                    networks.around(0, i).chain(rivals).filter(|&j| std::mem::take(&mut open[j])),
                );
                next += 1;
            }
            // Two runs that differ nearly everywhere must go on showing that.
            if (1..open.len() / 8).contains(&region.len()) {
                let take = |state: &mut Self| {
                    state.set_all(region.iter().map(|&i| (i, other[i])));
                    Ok(0.5)
                };
                _ = self.attempt(take);
            }
        }
    }
}
