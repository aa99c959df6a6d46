//! Grows a matching outward from its pairs, the clearest new pair first.

use std::collections::BTreeSet;
use std::ops::Range;

use homolog_kernels::memory::prefetch;
use rand::RngExt;

use super::state::State;
use crate::align::pair::mix;
use crate::matching::NONE;
use crate::{Control, Result};

/// Ranks in one shared edge, and in all.
const RANKS: [usize; 2] = [32, 1536];

/// Of a pair that is to start a new region.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    /// Equal numbers of walks, and good growth.
    EqualWalks,
    GoodGrowth,
    Nothing,
}

/// The free nodes beside the matching.
#[derive(Default)]
pub(super) struct Frontier {
    /// The offers of each rank, and the ranks that may have any.
    offers: Vec<Vec<[u32; 2]>>,
    span: Range<usize>,
    /// The rank of each node's latest offer.
    ranks: Vec<u16>,
    /// The nodes whose offer is out of date.
    stale: Vec<u32>,
    is_stale: Vec<bool>,
    failures: Vec<u8>,
}

impl Frontier {
    pub fn new(n: usize) -> Self {
        Self {
            offers: vec![Vec::new(); RANKS[1]],
            ranks: vec![0; n],
            is_stale: vec![false; n],
            failures: vec![0; n],
            ..Self::default()
        }
    }

    pub fn touch(&mut self, i: usize) {
        if !std::mem::replace(&mut self.is_stale[i], true) {
            self.stale.push(i as u32);
        }
    }

    fn push(&mut self, offer: [u32; 2], priority: f32) {
        let squeezed = if priority > 16.0 { 16.0 + 4.0 * (priority / 16.0).ln() } else { priority };
        let rank = (((squeezed + 12.0) * RANKS[0] as f32) as usize).min(RANKS[1] - 1);
        let old = if self.span.is_empty() { rank..rank } else { self.span.clone() };
        (self.span, self.ranks[offer[0] as usize]) =
            (old.start.min(rank)..old.end.max(rank + 1), rank as u16);
        self.offers[rank].push(offer);
    }

    fn pop(&mut self) -> Option<[u32; 2]> {
        while !self.span.is_empty() {
            match self.offers[self.span.end - 1].pop() {
                Some(offer) if usize::from(self.ranks[offer[0] as usize]) + 1 == self.span.end => {
                    return Some(offer);
                }
                Some(_) => {}
                None => self.span.end -= 1,
            }
        }
        None
    }
}

impl State<'_> {
    /// Matches two free nodes.
    pub fn plant(&mut self, i: usize, a: u32) {
        self.set(i, a);
        self.networks
            .around(0, i)
            .filter(|&j| self.partners[j] == NONE)
            .for_each(|j| self.growth.touch(j));
    }

    /// Has a free node offer itself to its most promising partner.
    fn offer(&mut self, i: usize, noise: f32, salt: u64) {
        self.vote(i, true);
        self.work += 8;
        let most = self.voted.iter().map(|&a| self.slots[a as usize].votes).fold(0.0, f32::max);
        let bar = if self.networks.hints.is_empty() { 0.75 * most - 0.4 } else { 0.5 * most - 1.0 };
        let candidates = || {
            self.voted
                .iter()
                .map(|&a| (a, self.slots[a as usize].votes))
                .filter(|candidate| candidate.1 > bar)
        };
        candidates().for_each(|(a, _)| prefetch(&self.networks.signatures[1], a as usize));
        let (mut best, mut second) = ((f32::MIN, NONE), f32::MIN);
        for (a, votes) in candidates() {
            let shake = f32::from(mix(salt ^ i as u64, a.into()) as u16) / 65536.0;
            let promise = self.promise(i, a as usize, votes) + noise * shake;
            second = second.max(promise.min(best.0));
            best = if promise > best.0 { (promise, a) } else { best };
        }
        if best.1 != NONE {
            // A node with two good choices waits until one of them is gone.
            self.growth.push([i as u32, best.1], best.0 + (best.0 - second).min(1.0));
        }
    }

    /// Grows until no free pair has a matched neighbour in common. `noise` shakes the choices.
    pub fn grow(&mut self, noise: f32, control: &Control) -> Result<()> {
        let (salt, mut count, mut looked): (u64, usize, _) = (self.rng.random(), 0, self.work);
        while !self.growth.stale.is_empty() || !self.growth.span.is_empty() {
            let mut stale = std::mem::take(&mut self.growth.stale);
            stale.sort_unstable();
            stale.iter().for_each(|&i| self.growth.is_stale[i as usize] = false);
            for (k, &i) in stale.iter().enumerate() {
                if self.work > looked + 100_000
                    && control.expired().inspect(|_| looked = self.work)?
                {
                    while self.growth.pop().is_some() {}
                    return Ok(());
                } else if self.partners[i as usize] == NONE {
                    self.look_ahead(|step| stale.get(k + step).map(|&later| later as usize));
                    self.offer(i as usize, noise, salt);
                }
            }
            let least = 1 + stale.len() / 8;
            stale.clear();
            self.growth.stale = stale;
            // Small steps keep the order nearly exact, and growing ones keep the offers from being made too often.
            let goal = count + least + count / if count > 20_000 { 4 } else { 32 };
            while count < goal && self.growth.stale.len() < 64 + 16 * goal {
                let Some([i, a]) = self.growth.pop() else { break };
                if self.partners[i as usize] == NONE && self.slots[a as usize].owner == NONE {
                    self.plant(i as usize, a);
                    count += 1;
                } else if self.partners[i as usize] == NONE {
                    self.growth.touch(i as usize);
                }
            }
            if count > 256 {
                control.report("growing", count, self.partners.len());
            }
        }
        Ok(())
    }

    /// Grows from one more pair, and takes all that back unless it conserves edges about as well as the rest does.
    /// A node that has been in a few such failures starts no more.
    pub fn try_seed(&mut self, [i, a]: [u32; 2], control: &Control) -> Result<()> {
        let (networks, i) = (self.networks, i as usize);
        if self.partners[i] != NONE
            || self.slots[a as usize].owner != NONE
            || self.growth.failures[i] > 5
        {
            return Ok(());
        }
        let share = 0.95 - 2.0 * self.rules.lacking[0].min(self.rules.lacking[1]);
        let grow = |state: &mut Self| {
            state.plant(i, a);
            state.grow(0.01, control)?;
            let (mut degrees, mut hints) = ([0.0f32; 2], 0.0);
            for j in
                state.journal.iter().flat_map(|journal| &journal.0).map(|entry| entry.0 as usize)
            {
                let b = state.partners[j] as usize;
                (degrees[0], degrees[1]) = (
                    degrees[0] + networks.degree(0, j) as f32,
                    degrees[1] + networks.degree(1, b) as f32,
                );
                (hints, state.growth.failures[j]) =
                    (hints + state.hint(j, b), state.growth.failures[j].saturating_add(1));
            }
            Ok(share * degrees[0].min(degrees[1]) / 2.0 + hints.min(0.0))
        };
        self.attempt(grow).map(drop)
    }

    /// Matches what growth could not reach, such as other components: each free node tries the most alike among the
    /// free ones with about as many walks, and growth goes on from there.
    pub fn reseed(&mut self, demand: Demand, control: &Control) -> Result<()> {
        let exactly = demand == Demand::EqualWalks;
        self.growth.failures.fill(0);
        const WINDOW: usize = 12;
        let networks = self.networks;
        let key = |side: usize, node: usize| {
            let labels = networks
                .pair
                .nodes
                .categorical
                .iter()
                .filter(|_| exactly)
                .fold(0, |key, codes| mix(key, codes[side][node].into()));
            (networks.walks[side][node].map(f32::to_bits), labels, node as u32)
        };
        let mut free: BTreeSet<_> = (0..self.slots.len())
            .filter(|&a| self.slots[a].owner == NONE)
            .map(|a| key(1, a))
            .collect();
        let mut waiting: Vec<_> = (0..self.partners.len())
            .filter(|&i| self.partners[i] == NONE)
            .map(|i| key(0, i))
            .collect();
        waiting.sort_unstable();
        for (k, own) in waiting.into_iter().rev().enumerate() {
            let (i, start) = (own.2 as usize, (own.0, own.1, 0));
            if k % 256 == 0 && control.expired()? {
                break;
            }
            while self.partners[i] == NONE {
                let below = free.range(..start).rev().take(if exactly { 0 } else { WINDOW });
                let above = free
                    .range(start..)
                    .take(WINDOW)
                    .filter(|other| !exactly || (other.0, other.1) == (own.0, own.1));
                let (near, taken): (Vec<_>, Vec<_>) = below
                    .chain(above)
                    .copied()
                    .partition(|other| self.slots[other.2 as usize].owner == NONE);
                if taken.iter().filter(|other| free.remove(other)).count() > 0 {
                    continue;
                }
                let favourites = networks
                    .hints
                    .favourites(i)
                    .iter()
                    .copied()
                    .filter(|&a| self.slots[a as usize].owner == NONE);
                let promise = |a: &u32| self.promise(i, *a as usize, 0.0);
                let Some(a) = near
                    .iter()
                    .map(|other| other.2)
                    .chain(favourites)
                    .max_by(|a, b| promise(a).total_cmp(&promise(b)))
                else {
                    break;
                };
                if demand == Demand::Nothing {
                    self.plant(i, a);
                    self.grow(0.01, control)?;
                } else {
                    self.try_seed([i as u32, a], control)?;
                }
                break;
            }
        }
        Ok(())
    }
}
