//! A Markov chain over matchings, whose visits estimate how likely each pair is.
//!
//! Each step lets one left node keep its partner, trade it, take a free node or go without, with odds
//! given by the edge and node models. A matrix of gains makes each offer cost a few lookups.

use homolog_kernels::scan;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::edge_model::{Classes, EdgeModel};
use super::pair::Both;
use crate::matching::{NONE, inverse, pairs_of};

/// A trade that loses more than twice this is too unlikely to be offered.
const REACH: f32 = 3.0;
/// A node with more offers of one kind weighs a random sample of them.
const MOST_OFFERS: usize = 24;
/// A node that hardly ever moves sits out sweeps until its chances add up to this, and then gets them all at once.
const SAVED_CHANCE: f32 = 0.15;
const LONGEST_REST: f32 = 10.0;

/// What is known about pairs apart from the edges.
pub(super) trait NodeModel: Sync {
    /// Fits itself to a matching and returns that matching's log-likelihood ratio. Adds every pair's
    /// own ratio to `gains`.
    fn fit(&self, partners: &[u32], gains: Option<&mut [f32]>) -> f64;
}

/// The distribution over matchings.
#[derive(Clone, Copy)]
pub(super) struct Model<'a> {
    pub classes: &'a Classes,
    pub nodes: &'a dyn NodeModel,
    pub seeds: &'a [u32],
    /// Whether left nodes may go without a partner.
    pub partial: bool,
}

impl Model<'_> {
    /// The log-odds of a matching against the two sides being unrelated, up to a constant.
    pub fn score(&self, partners: &[u32]) -> f64 {
        let [n, m] = self.classes.shape;
        let dropped: f64 =
            (pairs_of(partners).count()..n).map(|k| log_odds_of_one_more(k, [n, m])).sum();
        EdgeModel::fit(self.classes, partners, 1.0).log_likelihood + self.nodes.fit(partners, None)
            - dropped
    }
}

/// The prior log-odds of adding one given pair to `matched` others, if all sizes are equally likely.
fn log_odds_of_one_more(matched: usize, [n, m]: [usize; 2]) -> f64 {
    ((matched + 1) as f64 / ((n - matched) as f64 * (m - matched) as f64)).ln()
}

pub(super) struct Chain<'a> {
    model: Model<'a>,
    edges: EdgeModel,
    pub partners: Vec<u32>,
    owners: Vec<u32>,
    matched: usize,
    /// What left node i would gain at right node a, from its own evidence and from shared edges.
    gains: Vec<f32>,
    /// What each node's edges to matched nodes count if they are not shared.
    exposure: Both<f32>,
    /// By side and view, the class of the edge from the node in turn (or its partner) to each node.
    near: Both<Vec<u8>>,
    /// The most that the edge between two traders can count.
    best_edge: f32,
    /// For each left node, the sweeps since its last turn, and those from that turn to its next.
    rests: Vec<[u8; 2]>,
    offers: Vec<u32>,
    odds: Vec<f32>,
    rng: Pcg64Mcg,
    /// Entries of `gains` changed by moves so far.
    pub work: usize,
}

impl<'a> Chain<'a> {
    pub fn new(model: Model<'a>, partners: Vec<u32>, seed: u64) -> Self {
        let shape = model.classes.shape;
        let mut chain = Self {
            model,
            edges: EdgeModel::default(),
            partners,
            owners: Vec::new(),
            matched: 0,
            gains: vec![0.0; shape[0] * shape[1]],
            exposure: shape.map(|count| vec![0.0; count]),
            near: shape.map(|count| vec![vec![0; count]; model.classes.views[0].len()]),
            best_edge: 0.0,
            rests: vec![[0; 2]; shape[0]],
            offers: Vec::new(),
            odds: Vec::new(),
            rng: Pcg64Mcg::seed_from_u64(seed),
            work: 0,
        };
        chain.refit();
        chain
    }

    /// Fits both models to the current matching.
    pub fn refit(&mut self) {
        let Model { classes, nodes, .. } = self.model;
        // Edges are less independent than the model says, and the two directions of one even less.
        let sharpness = if classes.views[0].len() == 2 { 0.7 } else { 0.8 };
        self.edges = EdgeModel::fit(classes, &self.partners, sharpness);
        let entries = self.edges.together.iter().flat_map(|row| &row[..classes.count]);
        self.best_edge = entries.fold(0.0, |a: f32, &b| a.max(b)) * classes.views[0].len() as f32;
        self.owners = inverse(&self.partners, classes.shape[1]);
        self.matched = pairs_of(&self.partners).count();
        self.gains.fill(0.0);
        nodes.fit(&self.partners, Some(&mut self.gains));
        self.exposure.iter_mut().for_each(|exposure| exposure.fill(0.0));
        let work = self.work;
        for [i, a] in pairs_of(&self.partners.clone()) {
            self.spread(i, a, 1.0);
        }
        self.work = work;
    }

    /// Adds, or with `sign` −1 removes, what the pair (j, b) means to all other pairs.
    fn spread(&mut self, j: usize, b: usize, sign: f32) {
        let ([left, right], m) = (&self.model.classes.views, self.owners.len());
        for (ours, theirs) in
            left.iter().map(|view| view.of(j)).zip(right.iter().map(|view| view.of(b)))
        {
            for (side, list) in [ours, theirs].into_iter().enumerate() {
                let (exposure, alone) = (&mut self.exposure[side], &self.edges.alone[side]);
                list.iter().for_each(|&(node, class)| {
                    exposure[node as usize] += sign * alone[usize::from(class)]
                });
            }
            if theirs.len() > m / 6 && ours.len() > 2 * self.edges.together.len() {
                // Between dense rows, adding whole vectors is quicker than visiting the edges.
                let mut rows = vec![0.0; self.edges.together.len() * m];
                for (row, table) in rows.chunks_mut(m).zip(&self.edges.together) {
                    theirs
                        .iter()
                        .for_each(|&(c, class)| row[c as usize] = sign * table[usize::from(class)]);
                }
                for &(k, class) in ours {
                    scan::add(
                        &mut self.gains[k as usize * m..][..m],
                        &rows[usize::from(class) * m..][..m],
                    );
                }
                self.work += ours.len() * m / 6;
                continue;
            }
            for &(k, class) in ours {
                let (row, table) = (
                    &mut self.gains[k as usize * m..][..m],
                    &self.edges.together[usize::from(class)],
                );
                theirs.iter().for_each(|&(c, class)| {
                    row[c as usize] += sign * table[usize::from(class) % table.len()]
                });
            }
            self.work += ours.len() * theirs.len();
        }
    }

    /// Updates the gains for i and j trading a and b. Only edges in which they differ matter, and
    /// likely trades are between nodes that hardly differ.
    fn spread_trade(&mut self, [i, j]: [usize; 2], [a, b]: [usize; 2]) {
        let ([left, right], m) = (&self.model.classes.views, self.owners.len());
        for (left, right) in left.iter().zip(right) {
            let (ours, theirs) =
                (differences(left.of(i), left.of(j)), differences(right.of(a), right.of(b)));
            for &(k, at_i, at_j) in &ours {
                let row = &mut self.gains[k * m..][..m];
                let (with_i, with_j) = (&self.edges.together[at_i], &self.edges.together[at_j]);
                for &(c, at_a, at_b) in &theirs {
                    row[c] += (with_i[at_b] - with_j[at_b]) - (with_i[at_a] - with_j[at_a]);
                }
            }
            self.work += ours.len() * theirs.len();
        }
    }

    fn assign(&mut self, i: usize, b: u32) {
        let a = std::mem::replace(&mut self.partners[i], b);
        let j = self.owners.get(b as usize).copied().unwrap_or(NONE);
        for mover in [i, j as usize] {
            self.rests.get_mut(mover).into_iter().for_each(|rest| *rest = [0; 2]);
        }
        if a != NONE && j != NONE {
            (self.partners[j as usize], self.owners[a as usize]) = (a, j);
            self.spread_trade([i, j as usize], [a as usize, b as usize]);
        } else {
            if a != NONE {
                (self.owners[a as usize], self.matched) = (NONE, self.matched - 1);
                self.spread(i, a as usize, -1.0);
            }
            if j != NONE {
                (self.partners[j as usize], self.matched) = (NONE, self.matched - 1);
                self.spread(j as usize, b as usize, -1.0);
            }
            if b != NONE {
                self.matched += 1;
                self.spread(i, b as usize, 1.0);
            }
        }
        if b != NONE {
            self.owners[b as usize] = i as u32;
        }
    }

    /// The change in log-likelihood if left node i, now at `a`, moved to `b`. Either may be `NONE`.
    #[inline(always)]
    fn change(&self, i: usize, a: u32, b: u32) -> f32 {
        let (m, views) = (self.owners.len(), self.near[0].len());
        let gain = |i: usize, a: u32| self.gains[i * m + a as usize];
        let class =
            |side: usize, view: usize, node: u32| usize::from(self.near[side][view][node as usize]);
        // What an edge to `node` had added to that node's exposure.
        let link = |side: usize, node: u32| {
            (0..views).map(|v| self.edges.alone[side][class(side, v, node)]).sum::<f32>()
        };
        let whole = |column: u32, others: usize| {
            let prior = log_odds_of_one_more(others, self.model.classes.shape) as f32;
            let exposed = self.exposure[0][i] + self.exposure[1][column as usize];
            gain(i, column) + exposed + self.edges.neither * (views * others) as f32 + prior
        };
        match (a, b, self.owners.get(b as usize).copied().unwrap_or(NONE)) {
            (_, NONE, _) => -whole(a, self.matched - 1),
            (NONE, _, NONE) => whole(b, self.matched),
            (NONE, _, j) => {
                let exposed = self.exposure[0][i] - self.exposure[0][j as usize] - link(0, j);
                gain(i, b) - gain(j as usize, b) + exposed
            }
            (_, _, NONE) => {
                let exposed =
                    self.exposure[1][b as usize] - self.exposure[1][a as usize] - link(1, b);
                gain(i, b) - gain(i, a) + exposed
            }
            (_, _, j) => {
                // The gains count the edge between the two traders twice before, and not at all after.
                let own_edge = (0..views).map(|v| {
                    let table = &self.edges.together[class(0, v, j)];
                    table[class(1, v, b)] + table[class(1, views - 1 - v, b)]
                });
                gain(i, b) - gain(i, a) + gain(j as usize, a) - gain(j as usize, b)
                    + own_edge.sum::<f32>()
            }
        }
    }

    /// Writes the classes of the edges at i and a into `near`, or clears them.
    fn mark_near(&mut self, nodes: [u32; 2], keep: u8) {
        for (side, node) in nodes.into_iter().enumerate().filter(|entry| entry.1 != NONE) {
            for (view, near) in self.model.classes.views[side].iter().zip(&mut self.near[side]) {
                view.of(node as usize)
                    .iter()
                    .for_each(|&(other, class)| near[other as usize] = class & keep);
            }
        }
    }

    /// Keeps a random `MOST_OFFERS` of the offers from `first` on.
    fn thin_offers(&mut self, first: usize) {
        if self.offers.len() > first + MOST_OFFERS {
            for k in first..first + MOST_OFFERS {
                let other = self.rng.random_range(k..self.offers.len());
                self.offers.swap(k, other);
            }
            self.offers.truncate(first + MOST_OFFERS);
        }
    }

    /// Lists the partners that are worth weighing for node i.
    fn list_offers(&mut self, i: usize, a: u32, reach: f32) {
        let m = self.owners.len();
        let row = &self.gains[i * m..][..m];
        let mut bar = row.get(a as usize).map_or(f32::NEG_INFINITY, |own| own - reach);
        self.offers.clear();
        if scan::count_above(row, bar) > MOST_OFFERS {
            // The best ones are listed apart, so that thinning does not lose them among the rest.
            let high = bar.max(scan::max(row) - reach);
            let others = (0..MOST_OFFERS / 2).map(|_| self.rng.random_range(0..m as u32));
            self.offers
                .extend(others.filter(|&b| row[b as usize] > bar && row[b as usize] <= high));
            bar = high;
        }
        let first = self.offers.len();
        scan::positions_above(row, bar, &mut self.offers);
        self.thin_offers(first);
        // A trade with a neighbour keeps their edge, which the gains do not show.
        let (row, first) = (&self.gains[i * m..][..m], self.offers.len());
        let lowest = row.get(a as usize).map_or(bar, |own| own - reach - self.best_edge);
        for view in &self.model.classes.views[0] {
            let theirs = view.of(i).iter().map(|entry| self.partners[entry.0 as usize]);
            self.offers.extend(theirs.filter(|&b| {
                row.get(b as usize).is_some_and(|&gain| gain <= bar && gain > lowest)
            }));
        }
        self.thin_offers(first);
        self.offers.extend(self.model.partial.then_some(NONE));
        let (seeds, owners) = (self.model.seeds, &self.owners);
        let is_seeded = |b: u32| {
            owners.get(b as usize).and_then(|&j| seeds.get(j as usize)).is_some_and(|&s| s != NONE)
        };
        self.offers.retain(|&b| b != a && !is_seeded(b));
    }

    /// Lets each unseeded node move once: at random, or if `greedy` only to gain. Counts the moves.
    pub fn sweep(&mut self, greedy: bool) -> usize {
        let mut moves = 0;
        for i in (0..self.partners.len()).filter(|&i| self.model.seeds[i] == NONE) {
            let [waited, rest] = &mut self.rests[i];
            *waited += u8::from(!greedy);
            if !greedy && waited < rest {
                continue;
            }
            let (a, turns) = (self.partners[i], f32::from(*waited));
            if !greedy {
                self.rests[i] = [0, LONGEST_REST as u8];
            }
            let degree: usize =
                self.model.classes.views[0].iter().map(|view| view.of(i).len()).sum();
            // Where both graphs are noisy, a node's edges err together, and many say less than their sum.
            let temperature =
                if greedy { 1.0 } else { (1.0 + 0.7 * self.edges.noise * degree as f32).sqrt() };
            self.list_offers(i, a, REACH * temperature);
            if self.offers.is_empty() {
                continue;
            }
            self.mark_near([i as u32, a], u8::MAX);
            let mut odds = std::mem::take(&mut self.odds);
            odds.clear();
            odds.extend(self.offers.iter().map(|&b| self.change(i, a, b) / temperature));
            self.mark_near([i as u32, a], 0);
            // Staying gets a small lead when greedy, so that rounding cannot make a move look good.
            odds.push(if greedy { 1e-2 } else { -turns.ln() });
            let top = scan::max(&odds);
            let chosen = if greedy {
                odds.iter().position(|&change| change == top)
            } else {
                let chosen = self.draw(&mut odds, top);
                let [moving @ .., staying] = &odds[..] else { continue };
                let rest = SAVED_CHANCE * turns * staying / moving.iter().sum::<f32>();
                self.rests[i][1] = rest.min(LONGEST_REST) as u8;
                chosen
            };
            self.odds = odds;
            if let Some(&b) = chosen.and_then(|k| self.offers.get(k)) {
                self.assign(i, b);
                moves += 1;
            }
        }
        moves
    }

    /// An index drawn with these log-odds, of which `top` is the largest.
    fn draw(&mut self, odds: &mut [f32], top: f32) -> Option<usize> {
        odds.iter_mut().for_each(|change| {
            *change = if *change > top - 12.0 { (*change - top).exp() } else { 0.0 }
        });
        let mut left = self.rng.random::<f32>() * odds.iter().sum::<f32>();
        odds.iter().position(|share| {
            left -= share;
            left < 0.0
        })
    }

    /// Moves nodes until none gains by it, or for a few sweeps.
    pub fn climb(&mut self) {
        (0..6).find(|_| self.sweep(true) == 0);
    }
}

/// The nodes whose edges in two sorted lists differ, with the class in each.
fn differences<'a>(
    mut first: &'a [(u32, u8)],
    mut second: &'a [(u32, u8)],
) -> Vec<(usize, usize, usize)> {
    let mut found = Vec::with_capacity(first.len() + second.len());
    while !(first.is_empty() && second.is_empty()) {
        let next = |list: &[(u32, u8)]| list.first().map_or(NONE, |entry| entry.0);
        let node = next(first).min(next(second));
        let [a, b] = [&mut first, &mut second].map(|list| match **list {
            [(own, class), ref rest @ ..] if own == node => {
                *list = rest;
                usize::from(class)
            }
            _ => 0,
        });
        found.extend((a != b).then_some((node as usize, a, b)));
    }
    found
}
