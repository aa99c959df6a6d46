//! A partial matching of two large graphs, and the votes of its pairs for others.

use std::iter::repeat;

use homolog_kernels::memory::{prefetch, scattered};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::Networks;
use crate::Result;
use crate::align::edge_model::{EdgeModel, MOST_CLASSES};
use crate::matching::{NONE, pairs_of};

/// What growth charges for an edge that is not shared, and for a unit of distance between signatures.
pub(super) const UNSHARED: f32 = 0.3;
const UNLIKE: f32 = 2.0;
/// Edges are not independent, so their evidence is discounted.
const TEMPER: f32 = 0.7;
/// A longer list of neighbours is searched for known candidates instead of proposing its own.
const LONG: usize = 256;
/// No more than this many of one list are proposed: if nothing else could tell them apart, and otherwise.
const LONGEST: [usize; 2] = [32, 2048];

/// With more nodes than this, the graphs do not stay in the cache.
const CACHED: usize = 50_000;

/// What a pair is worth. The unit is a usual shared edge.
#[derive(Clone)]
pub(super) struct Rules {
    /// For a shared edge, by its two classes.
    pub together: Vec<[f32; MOST_CLASSES]>,
    /// For each side, the share of its edges that the other lacks.
    pub lacking: [f32; 2],
    /// The unit, as a log-likelihood ratio.
    pub unit: f32,
    pub hints: Vec<[f32; 2]>,
}

impl Rules {
    fn first(networks: &Networks) -> Self {
        let row = |own: usize| std::array::from_fn(|other| if own == other { 1.0 } else { 0.6 });
        let together = (0..networks.classes.count).map(row).collect();
        Self { together, lacking: [0.1; 2], unit: 8.0, hints: networks.hints.first_weights() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub owner: u32,
    /// Its matched neighbours.
    pub matched: u32,
    pub votes: f32,
}

pub(super) struct State<'a> {
    pub networks: &'a Networks<'a>,
    pub rules: Rules,
    pub partners: Vec<u32>,
    /// Each left node's matched neighbours.
    pub matched: Vec<u32>,
    pub slots: Vec<Slot>,
    /// The right nodes that have votes.
    pub voted: Vec<u32>,
    /// While a change may be taken back: each changed node's old partner, and what was gained.
    pub journal: Option<(Vec<(u32, u32)>, f32)>,
    pub growth: super::grow::Frontier,
    /// Neighbours read so far.
    pub work: usize,
    pub rng: Pcg64Mcg,
    long: Vec<(usize, usize, u8)>,
}

impl<'a> State<'a> {
    pub fn new(networks: &'a Networks<'a>, seed: u64) -> Self {
        let [n, m] = networks.pair.shape;
        let mut state = Self {
            networks,
            rules: Rules::first(networks),
            partners: scattered(n, repeat(NONE)),
            matched: scattered(n, repeat(0)),
            slots: scattered(m, repeat(Slot { owner: NONE, matched: 0, votes: 0.0 })),
            voted: Vec::new(),
            journal: None,
            growth: super::grow::Frontier::new(n),
            work: 0,
            rng: Pcg64Mcg::seed_from_u64(seed),
            long: Vec::new(),
        };
        pairs_of(&networks.pair.seeds).for_each(|[i, a]| state.set(i, a as u32));
        state
    }

    pub fn is_seed(&self, i: usize) -> bool {
        self.networks.pair.seeds[i] != NONE
    }

    /// Gives a node a free partner, or `NONE`.
    pub fn set(&mut self, i: usize, partner: u32) {
        let (old, networks) = (self.partners[i], self.networks);
        if self.journal.is_some() {
            let gain = self.worth(i, partner) - self.worth(i, old);
            self.journal.iter_mut().for_each(|(entries, total)| {
                (*total, ()) = (*total + gain, entries.push((i as u32, old)))
            });
        }
        self.partners[i] = partner;
        for (a, owner, step) in
            [(old, NONE, -1), (partner, i as u32, 1)].into_iter().filter(|change| change.0 != NONE)
        {
            self.slots[a as usize].owner = owner;
            networks
                .around(0, i)
                .for_each(|j| self.matched[j] = self.matched[j].wrapping_add_signed(step));
            networks.around(1, a as usize).for_each(|b| {
                self.slots[b].matched = self.slots[b].matched.wrapping_add_signed(step)
            });
            self.work += networks.degree(0, i);
        }
    }

    /// Changes several partners at once.
    pub fn set_all(&mut self, changes: impl Iterator<Item = (usize, u32)> + Clone) {
        changes.clone().for_each(|(i, _)| self.set(i, NONE));
        changes.for_each(|(i, partner)| self.set(i, partner));
    }

    /// Makes a change, which says the least that it must gain, and else takes it back. Gives the gain if it stays.
    pub fn attempt(
        &mut self,
        change: impl FnOnce(&mut Self) -> Result<f32>,
    ) -> Result<Option<f32>> {
        self.journal = Some((Vec::new(), 0.0));
        let least = change(self)?;
        let (entries, gain) = self.journal.take().unwrap_or_default();
        if gain < least {
            entries.into_iter().rev().for_each(|(i, old)| self.set(i as usize, old));
        }
        Ok((gain >= least).then_some(gain))
    }

    /// The edges that `i` would share if it went to `a`: their worth and their number.
    pub fn shared(&self, i: usize, a: usize) -> (f32, u32) {
        let (views, mut found) = (&self.networks.classes.views, (0.0, 0));
        for (ours, theirs) in
            views[0].iter().zip(&views[1]).map(|(ours, theirs)| (ours.of(i), theirs.of(a)))
        {
            let class = |list: &[(u32, u8)], node: u32| {
                list.binary_search_by_key(&node, |entry| entry.0)
                    .ok()
                    .map(|at| usize::from(list[at].1))
            };
            let mut add = |own: usize, other: usize| {
                found = (found.0 + self.rules.together[own][other], found.1 + 1)
            };
            if ours.len() <= 2 * theirs.len() {
                ours.iter().for_each(|&(j, own)| {
                    class(theirs, self.partners[j as usize])
                        .into_iter()
                        .for_each(|other| add(own.into(), other))
                });
            } else {
                theirs.iter().for_each(|&(b, other)| {
                    class(ours, self.slots[b as usize].owner)
                        .into_iter()
                        .for_each(|own| add(own, other.into()))
                });
            }
        }
        found
    }

    /// What attributes say about a pair.
    #[inline]
    pub fn hint(&self, i: usize, a: usize) -> f32 {
        self.networks.hints.odds(&self.rules.hints, i, a) / self.rules.unit
    }

    /// A pair's part in the objective.
    pub fn worth(&self, i: usize, a: u32) -> f32 {
        if a == NONE { 0.0 } else { self.shared(i, a as usize).0 + self.hint(i, a as usize) }
    }

    /// How promising a pair with these `votes` is while many nodes have no partner yet.
    #[inline]
    pub fn promise(&self, i: usize, a: usize, votes: f32) -> f32 {
        let signatures = &self.networks.signatures;
        let unshared = (self.matched[i] + self.slots[a].matched) as f32 - 2.0 * votes;
        votes - UNSHARED * unshared - UNLIKE * signatures[0][i].distance(&signatures[1][a])
            + self.hint(i, a)
    }

    /// Starts to load what the votes of the next few nodes will read. Each lookup in that chain is a node further on.
    #[inline]
    pub fn look_ahead(&self, later: impl Fn(usize) -> Option<usize>) {
        let (ours, theirs) =
            (&self.networks.classes.views[0][0], self.networks.classes.views[1].last());
        let Some(theirs) = theirs.filter(|_| self.slots.len() > CACHED) else { return };
        let around = |step: usize| {
            later(step)
                .map_or(&[][..], |i| ours.of(i))
                .iter()
                .take(LONG)
                .map(|entry| entry.0 as usize)
        };
        let voters = |step: usize| {
            around(step).map(|j| self.partners[j] as usize).filter(|&b| b != NONE as usize)
        };
        later(7).inspect(|&i| prefetch(&ours.offsets, i));
        later(5).inspect(|&i| {
            [0, 8].into_iter().for_each(|ahead| prefetch(&ours.entries, ours.offsets[i] + ahead))
        });
        around(4).for_each(|j| prefetch(&self.partners, j));
        voters(3).for_each(|b| prefetch(&theirs.offsets, b));
        voters(2).for_each(|b| {
            [0, 8]
                .into_iter()
                .for_each(|ahead| prefetch(&theirs.entries, theirs.offsets[b] + ahead))
        });
        voters(1)
            .flat_map(|b| theirs.of(b).iter().take(LONG))
            .for_each(|entry| prefetch(&self.slots, entry.0 as usize));
        later(1).inspect(|&i| prefetch(&self.networks.signatures[0], i));
    }

    /// As [`Self::shared`] for each matched node's own partner, but only the number.
    pub fn conserved(&self) -> Vec<u32> {
        let theirs = &self.networks.classes.views[1][0];
        let count = |(i, &a): (usize, &u32)| {
            theirs.look_ahead(&self.partners[i..]);
            if a == NONE { 0 } else { self.shared(i, a as usize).1 }
        };
        self.partners.iter().enumerate().map(count).collect()
    }

    /// Has each matched neighbour of `i` vote for its partner's neighbours, or only for the `free` ones.
    pub fn vote(&mut self, i: usize, free: bool) {
        let Self { networks, slots, voted, long, rules, partners, work, .. } = self;
        let views = &networks.classes.views;
        voted.drain(..).for_each(|a| slots[a as usize].votes = 0.0);
        let mut spread = |list: &[(u32, u8)],
                          worth: &[f32; MOST_CLASSES],
                          slots: &mut [Slot],
                          voted: &mut Vec<u32>| {
            *work += list.len();
            for &(a, class) in list {
                let slot = &mut slots[a as usize];
                if !free || slot.owner == NONE {
                    voted.extend((slot.votes == 0.0).then_some(a));
                    slot.votes += worth[usize::from(class) % MOST_CLASSES];
                }
            }
        };
        for (ours, (back, theirs)) in views[0].iter().zip(views[1].iter().enumerate().rev()) {
            let voters = || {
                ours.of(i)
                    .iter()
                    .map(|&(j, class)| (partners[j as usize] as usize, class))
                    .filter(|voter| voter.0 != NONE as usize)
            };
            for (b, class) in voters() {
                match theirs.of(b) {
                    list if list.len() > LONG => long.push((back, b, class)),
                    list => spread(list, &rules.together[usize::from(class)], slots, voted),
                }
            }
        }
        long.sort_unstable_by_key(|&(view, b, _)| views[1][view].of(b).len());
        let window = LONGEST[usize::from(long.len() > 1 || !networks.hints.is_empty())];
        for (view, b, class) in long.drain(..) {
            let (list, worth) = (views[1][view].of(b), &rules.together[usize::from(class)]);
            if voted.is_empty() {
                // Nodes that know only huge hubs look at different parts of their lists.
                let first = crate::align::pair::mix(i as u64, 0) as usize
                    % (list.len().saturating_sub(window) + 1);
                spread(&list[first..list.len().min(first + window)], worth, slots, voted);
            } else if list.len() <= 8 * voted.len() {
                spread(list, worth, slots, voted);
            } else {
                let known =
                    voted.iter().filter_map(|a| list.binary_search_by_key(a, |entry| entry.0).ok());
                known.for_each(|at| {
                    slots[list[at].0 as usize].votes += worth[usize::from(list[at].1)]
                });
            }
        }
        for &a in networks.hints.favourites(i) {
            spread(&[(a, 0)], &[1e-6; MOST_CLASSES], slots, voted);
        }
    }

    /// Fits the rules to the matching, and returns its log-likelihood ratio.
    pub fn refit(&mut self) -> f64 {
        let (networks, model) =
            (self.networks, EdgeModel::fit(self.networks.classes, &self.partners, 1.0));
        let typical = networks
            .class_shares
            .iter()
            .enumerate()
            .map(|(class, share)| share * model.together[class][class])
            .sum::<f32>()
            .max(1.0);
        self.rules.together =
            model.together.iter().map(|row| row.map(|worth| (worth / typical).max(0.05))).collect();
        (self.rules.lacking, self.rules.hints) =
            (model.lacking, networks.hints.weights(&self.partners));
        self.rules.unit = typical * TEMPER;
        let odds = pairs_of(&self.partners)
            .map(|[i, a]| f64::from(networks.hints.odds(&self.rules.hints, i, a)));
        model.log_likelihood + odds.sum::<f64>()
    }
}
