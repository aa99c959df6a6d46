//! Fusion moves (Hutschenreiter and others 2021): random greedy matchings, each merged with the best so far.

use homolog_kernels::blocks;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::QapOptions;
use super::sparse::SparseProblem;
use crate::error::require;
use crate::grouped::Grouped;
use crate::matching::NONE;
use crate::solvers::Method;
use crate::{Control, Matching, Objective, Report, Result, Status};

/// Proposals in vain after which one search ends.
const PATIENCE: usize = 20;
/// With more parts than this, a fusion is solved by single flips instead of exhaustion.
const MOST_EXHAUSTED: usize = 8;

/// A problem, indexed for search.
pub(crate) struct Indexed {
    shape: [usize; 2],
    pub pairs: Vec<([u32; 2], f64)>,
    /// Each left item's right items in rising order, with their pairs.
    offers: Grouped<(u32, u32)>,
    /// Each pair's edges, by rising other pair.
    pub edges: Grouped<(u32, f64)>,
    /// For each pair, a cost of zero or less that no edge to another pair is below.
    floors: Vec<f64>,
    /// Smaller gains are rounding.
    pub tolerance: f64,
}

impl Indexed {
    /// All costs are multiplied by `sign`.
    pub fn new(problem: &SparseProblem, sign: f64) -> Self {
        let (mut pairs, count) = (problem.pairs.clone(), problem.pairs.len());
        problem
            .edges
            .iter()
            .filter(|edge| edge.0[0] == edge.0[1])
            .for_each(|&([p, _], cost)| pairs[p as usize].1 += cost);
        pairs.iter_mut().for_each(|pair| pair.1 *= sign);
        // Pairs that share an item are never chosen together.
        let can_meet = |edge: &&([u32; 2], f64)| {
            (0..2)
                .all(|side| pairs[edge.0[0] as usize].0[side] != pairs[edge.0[1] as usize].0[side])
        };
        let arcs = problem.edges.iter().filter(can_meet).flat_map(|&([p, q], cost)| {
            [(p as usize, (q, sign * cost)), (q as usize, (p, sign * cost))]
        });
        let edges = Grouped::new(count, arcs);
        // Grouping again by the other end sorts each list.
        let edges = Grouped::new(
            count,
            (0..count).flat_map(|p| {
                edges.of(p).iter().map(move |&(q, cost)| (q as usize, (p as u32, cost)))
            }),
        );
        let mut merged =
            Grouped { offsets: vec![0], values: Vec::with_capacity(edges.values.len()) };
        for pair in 0..count {
            let repeats = edges.of(pair).chunk_by(|a, b| a.0 == b.0);
            merged.values.extend(
                repeats.map(|same| (same[0].0, same.iter().map(|edge| edge.1).sum::<f64>())),
            );
            merged.offsets.push(merged.values.len());
        }
        Self::with_edges(problem.shape, pairs, merged)
    }

    pub fn with_edges(
        shape: [usize; 2],
        pairs: Vec<([u32; 2], f64)>,
        edges: Grouped<(u32, f64)>,
    ) -> Self {
        let mut order: Vec<_> =
            pairs.iter().zip(0..).map(|(&([i, a], _), p)| (i as usize, (a, p))).collect();
        order.sort_unstable();
        let lowest = |edges: &[(u32, f64)]| {
            edges.iter().fold(0.0, |low, edge| if edge.1 < low { edge.1 } else { low })
        };
        let floors: Vec<f64> = (0..pairs.len()).map(|pair| lowest(edges.of(pair))).collect();
        // Huge costs that only forbid something must not blunt the rest.
        let tolerance = 1e-11
            * crate::statistics::unit(
                pairs.iter().map(|pair| pair.1.min(0.0)).chain(floors.iter().copied()),
            );
        Self {
            shape,
            offers: Grouped::new(shape[0], order.into_iter()),
            pairs,
            edges,
            floors,
            tolerance,
        }
    }

    fn edge(&self, p: u32, q: u32) -> f64 {
        let edges = self.edges.of(p as usize);
        edges.binary_search_by_key(&q, |edge| edge.0).map_or(0.0, |at| edges[at].1)
    }

    /// The pair of these two items, if they may be matched.
    pub fn pair(&self, [i, a]: [u32; 2]) -> Option<u32> {
        let offers = self.offers.of(i as usize);
        let direct = offers.get(a as usize).filter(|offer| offer.0 == a);
        Some(
            direct
                .or_else(|| offers.get(offers.binary_search_by_key(&a, |offer| offer.0).ok()?))?
                .1,
        )
    }
}

/// A matching, with what each pair would add to it.
#[derive(Clone)]
pub(crate) struct State<'a> {
    problem: &'a Indexed,
    /// The pair of each left item, and of each right one.
    chosen: [Vec<u32>; 2],
    costs: Vec<f64>,
    pub total: f64,
}

impl<'a> State<'a> {
    pub fn new(problem: &'a Indexed, pairs: impl IntoIterator<Item = u32>) -> Self {
        let costs = problem.pairs.iter().map(|pair| pair.1).collect();
        let mut state = Self {
            problem,
            chosen: problem.shape.map(|count| vec![NONE; count]),
            costs,
            total: 0.0,
        };
        pairs.into_iter().for_each(|pair| state.toggle(pair));
        state
    }

    pub fn pairs(&self) -> impl Iterator<Item = u32> {
        self.chosen[0].iter().copied().filter(|&pair| pair != NONE)
    }

    fn ends(&self, pair: u32) -> [usize; 2] {
        self.problem.pairs[pair as usize].0.map(|end| end as usize)
    }

    fn cost(&self, pair: u32) -> f64 {
        self.costs.get(pair as usize).copied().unwrap_or(0.0)
    }

    /// Adds a pair whose items are free, or removes a chosen one.
    fn toggle(&mut self, pair: u32) {
        if pair == NONE {
            return;
        }
        let [i, a] = self.ends(pair);
        let (sign, holder) = if self.chosen[0][i] == pair { (-1.0, NONE) } else { (1.0, pair) };
        (self.chosen[0][i], self.chosen[1][a]) = (holder, holder);
        self.total += sign * self.costs[pair as usize];
        self.problem
            .edges
            .of(pair as usize)
            .iter()
            .for_each(|&(other, cost)| self.costs[other as usize] += sign * cost);
    }

    /// Gives the free left items their cheapest free partner, in a random order that follows the edges.
    fn fill(&mut self, rng: &mut Pcg64Mcg) {
        let mut waiting: Vec<bool> = self.chosen[0].iter().map(|&pair| pair == NONE).collect();
        let (mut roots, mut frontier): (Vec<usize>, _) =
            ((0..waiting.len()).filter(|&i| waiting[i]).collect(), Vec::new());
        roots.shuffle(rng);
        // Pairs that cost something alone may pay together, so some proposals take what they can get.
        let (bar, mut is_first) = (if rng.random() { f64::INFINITY } else { 0.0 }, true);
        while let Some(i) = if frontier.is_empty() {
            roots.pop()
        } else {
            Some(frontier.swap_remove(rng.random_range(0..frontier.len())))
        } {
            waiting[i] = false;
            let offers = self.problem.offers.of(i);
            let offset = rng.random_range(0..offers.len().max(1));
            let mut free = offers[offset..]
                .iter()
                .chain(&offers[..offset])
                .filter(|offer| self.chosen[1][offer.0 as usize] == NONE)
                .map(|offer| offer.1);
            let choice = if is_first {
                free.next()
            } else {
                free.min_by(|&p, &q| self.cost(p).total_cmp(&self.cost(q)))
                    .filter(|&pair| self.cost(pair) < bar)
            };
            if let Some(pair) = choice.filter(|_| self.chosen[0][i] == NONE) {
                self.toggle(pair);
                is_first = false;
                for &(other, _) in self.problem.edges.of(pair as usize) {
                    let j = self.ends(other)[0];
                    frontier.extend(std::mem::take(&mut waiting[j]).then_some(j));
                }
            }
        }
    }

    /// Drops, moves and trades single items while that pays.
    fn descend(&mut self) {
        let (problem, mut quiet) = (self.problem, 0);
        for i in (0..problem.shape[0]).cycle().take(50 * problem.shape[0]) {
            let own = self.chosen[0][i];
            let mut best = (-self.cost(own), [NONE; 3]);
            for &(a, pair) in problem.offers.of(i).iter().filter(|offer| offer.1 != own) {
                let other =
                    Some(self.chosen[1][a as usize]).filter(|&other| other != own).unwrap_or(NONE);
                let (mut change, mut back) =
                    (self.cost(pair) - self.cost(own) - self.cost(other), NONE);
                if own != NONE && other != NONE {
                    let trade =
                        problem.pair([self.ends(other)[0] as u32, self.ends(own)[1] as u32]);
                    let floor =
                        |p: u32, q: u32| problem.floors[p as usize].max(problem.floors[q as usize]);
                    let hope =
                        trade.map_or(0.0, |trade| (self.cost(trade) + floor(pair, trade)).min(0.0));
                    if change + floor(own, other) + hope >= best.0 {
                        continue;
                    }
                    change += problem.edge(own, other);
                    if let Some(trade) = trade {
                        let more = self.cost(trade) + problem.edge(pair, trade);
                        (change, back) =
                            if more < 0.0 { (change + more, trade) } else { (change, NONE) };
                    }
                }
                best = if change < best.0 { (change, [other, pair, back]) } else { best };
            }
            quiet += 1;
            if best.0 < -problem.tolerance {
                [own].into_iter().chain(best.1).for_each(|pair| self.toggle(pair));
                quiet = 0;
            } else if quiet >= problem.shape[0] {
                break;
            }
        }
    }

    /// Takes over the best choice of the parts in which the `other` matching differs. A part is a path or a cycle
    /// that alternates between the two, so every choice is a matching.
    fn fuse(&mut self, other: &Self) {
        let (mut part_of, mut parts) =
            (vec![(NONE, 0.0); self.costs.len()], Vec::<Vec<(u32, f64)>>::new());
        for first in self.pairs().chain(other.pairs()) {
            let (mut stack, mut part) = (vec![first], Vec::new());
            while let Some(pair) = stack.pop() {
                let ([i, a], is_new) = (self.ends(pair), part_of[pair as usize].0 == NONE);
                if is_new && self.chosen[0][i] != other.chosen[0][i] {
                    let (sign, rival) =
                        if self.chosen[0][i] == pair { (-1.0, other) } else { (1.0, &*self) };
                    part_of[pair as usize] = (parts.len() as u32, sign);
                    part.push((pair, sign));
                    stack.extend(
                        [rival.chosen[0][i], rival.chosen[1][a]]
                            .into_iter()
                            .filter(|&pair| pair != NONE),
                    );
                }
            }
            parts.extend((!part.is_empty()).then_some(part));
        }
        // What taking each part changes alone, and with each other part.
        let (mut alone, mut links) = (vec![0.0; parts.len()], vec![Vec::new(); parts.len()]);
        for (k, &(pair, sign)) in parts
            .iter()
            .enumerate()
            .flat_map(|(k, part)| part.iter().map(move |member| (k, member)))
        {
            alone[k] += sign * self.cost(pair);
            for &(next, cost) in self.problem.edges.of(pair as usize) {
                match part_of[next as usize] {
                    (NONE, _) => {}
                    (part, theirs) if part as usize == k => alone[k] += sign * theirs * cost / 2.0,
                    (part, theirs) => links[k].push((part as usize, sign * theirs * cost)),
                }
            }
        }
        let taken = choose(alone, links, self.problem.tolerance);
        for wanted in [-1.0, 1.0] {
            let members = parts.iter().zip(&taken).filter(|part| *part.1).flat_map(|part| part.0);
            members.filter(|member| member.1 == wanted).for_each(|member| self.toggle(member.0));
        }
    }

    /// Fuses proposals until `patience` in a row have brought nothing. Returns how many there were.
    pub fn improve(&mut self, patience: usize, seed: u64, control: &Control) -> Result<usize> {
        let (rng, mut count, mut idle) = (&mut Pcg64Mcg::seed_from_u64(seed), 0, 0);
        while count == 0 || idle < patience && !control.expired()? {
            // Every other proposal keeps a part of the best.
            let kept = if count % 2 == 1 { rng.random_range(0.0..0.8) } else { 0.0 };
            let mut proposal =
                State::new(self.problem, self.pairs().filter(|_| rng.random_bool(kept)));
            proposal.fill(rng);
            proposal.descend();
            let before = self.total;
            self.fuse(&proposal);
            (count, idle) = (count + 1, idle + 1);
            if self.total < before - self.problem.tolerance {
                self.descend();
                idle = 0;
            }
        }
        Ok(count)
    }
}

/// The switches that minimise their costs `alone` plus the `links` between two that are on.
fn choose(mut alone: Vec<f64>, mut links: Vec<Vec<(usize, f64)>>, tolerance: f64) -> Vec<bool> {
    for links in &mut links {
        links.sort_by_key(|link| link.0);
        links.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0.0 };
            next.0 == kept.0
        });
    }
    let count = alone.len();
    let (mut on, mut total, mut best) = (vec![false; count], 0.0, (-tolerance, vec![false; count]));
    // Flips a switch if that changes the total by less than `bar`.
    let mut flip = |k: usize, bar: f64, on: &mut Vec<bool>| {
        let sign = if on[k] { -1.0 } else { 1.0 };
        let is_taken = sign * alone[k] < bar;
        if is_taken {
            (on[k], total) = (!on[k], total + sign * alone[k]);
            links[k].iter().for_each(|&(other, cost)| alone[other] += sign * cost);
        }
        (is_taken, total)
    };
    let mut offer = |total: f64, on: &Vec<bool>| {
        best = if total < best.0 { (total, on.clone()) } else { std::mem::take(&mut best) }
    };
    if count <= MOST_EXHAUSTED {
        (1usize..1 << count).for_each(|code| {
            offer(flip(code.trailing_zeros() as usize, f64::INFINITY, &mut on).1, &on)
        });
    } else {
        for start in [false, true] {
            (0..count).for_each(|k| _ = (on[k] != start).then(|| flip(k, f64::INFINITY, &mut on)));
            while (0..count).fold(false, |any, k| flip(k, -tolerance, &mut on).0 | any) {}
            offer(flip(0, f64::NEG_INFINITY, &mut on).1, &on);
        }
    }
    best.1
}

/// Solves a sparse problem. With a time limit, it searches longer before it gives up.
pub fn qap_sparse(
    problem: &SparseProblem,
    options: &QapOptions,
    control: &Control,
) -> Result<Matching> {
    let control = &control.limited(options.time_limit)?;
    require(
        options.method == Method::Auto,
        "method",
        options.method.name(),
        "auto for a sparse problem",
    )?;
    problem.validate()?;
    let sign = if options.maximize { -1.0 } else { 1.0 };
    let indexed = Indexed::new(problem, sign);
    let (mut best, mut iterations, mut repeats, mut idle) = (State::new(&indexed, []), 0, 0, 0);
    let effort = if control.seconds_left().is_finite() { 8 } else { 1 };
    // Independent searches that end at the same value have most likely found the best.
    for wave in 0u64.. {
        let searches = blocks::map(vec![2 * wave, 2 * wave + 1], |number| {
            let mut state = State::new(&indexed, []);
            let count = state.improve(PATIENCE, options.seed.rotate_left(32) ^ number, control)?;
            Ok((state, count))
        });
        for search in searches {
            let ((state, count), before) = (search?, best.total);
            best.fuse(&state);
            best.descend();
            (iterations, idle) = (iterations + count, idle + 1);
            if best.total < before - indexed.tolerance {
                (repeats, idle) = (0, 0);
            }
            repeats += usize::from(state.total <= best.total + 1e3 * indexed.tolerance);
        }
        control.report("fusing", idle, 16 * effort);
        if repeats >= 3 * effort || idle >= 16 * effort || control.expired()? {
            break;
        }
    }
    let status = if control.expired()? { Status::TimeLimit } else { Status::Converged };
    let objective = Objective::Real(sign * State::new(&indexed, best.pairs()).total + 0.0);
    let pairs = best.pairs().map(|pair| best.ends(pair)).collect();
    Ok(Matching {
        pairs,
        confidence: None,
        report: Report { objective, status, iterations, method: "fusion moves" },
    })
}
