//! Aligns large sparse graphs in memory that is linear in their edges: seed, grow, repair, sample.
//!
//! Independent runs start from different [`seeds`]. Each [`grow`]s by neighbours' votes, [`repair`]s what conserves
//! few edges, and ends in a chain of [`trades`]. They are then pooled as the dense runs are.

mod grow;
mod hints;
mod repair;
mod seeds;
mod signature;
mod state;
mod trades;

use std::time::Instant;

use homolog_kernels::blocks;

use super::MatchOptions;
use super::edge_model::Classes;
use super::pair::{Pair, mix};
use super::posterior::{Posterior, Run, Visits};
use crate::matching::{NONE, complete, inverse, pairs_of};
use crate::solvers::Solution;
use crate::statistics::sigmoid;
use crate::{Control, Result, Scores, Status, memory};
use grow::Demand;
use hints::Hints;
use signature::Signature;
use state::State;

/// The seeds of each run, by wave. Many are likelier to catch on, and few are likelier to be all right.
const SEEDS: [usize; 2] = [50, 6];
/// Runs that share this much of their pairs have found something.
const AGREEING: f64 = 0.2;
const MOST_REGROWTHS: usize = 12;
/// Sweeps of a chain that are thrown away, and those that are then counted.
const BURN_IN: usize = 4;
const SAMPLES: usize = 14;
const BYTES_PER_NODE: f64 = 700.0;
const BYTES_PER_ARC: f64 = 50.0;
/// A whole search takes over five times as long.
const LEAST_SECONDS_PER_ARC: f64 = 1.2e-7;

struct Networks<'a> {
    pair: &'a Pair<'a>,
    classes: &'a Classes,
    /// The share of the left edges in each class.
    class_shares: Vec<f32>,
    signatures: Vec<Vec<Signature>>,
    /// Each node's walks of one, two and three steps.
    walks: Vec<Vec<[f32; 3]>>,
    hints: Hints<'a>,
}

pub(super) struct Aligned {
    pub solution: Solution,
    /// For each left node, without regard to symmetry.
    pub confidence: Vec<f64>,
    /// Whether the runs bear each other out.
    pub is_trusted: bool,
}

impl<'a> Networks<'a> {
    #[inline]
    fn around(&self, side: usize, node: usize) -> impl Iterator<Item = usize> + use<'a> {
        self.classes.views[side]
            .iter()
            .flat_map(move |view| view.of(node))
            .map(|entry| entry.0 as usize)
    }

    #[inline]
    fn degree(&self, side: usize, node: usize) -> usize {
        self.classes.views[side].iter().map(|view| view.of(node).len()).sum()
    }

    /// One run, up to its chain.
    fn search(
        &self,
        seeds: impl Iterator<Item = [u32; 2]>,
        spare: &[[u32; 2]],
        seed: u64,
        control: &Control,
    ) -> Result<State<'_>> {
        let (mut state, n) = (State::new(self, seed), self.pair.shape[0]);
        pairs_of(&self.pair.seeds)
            .flat_map(|[i, _]| self.around(0, i))
            .for_each(|j| state.growth.touch(j));
        for [i, a] in seeds {
            if state.partners[i as usize] == NONE && state.slots[a as usize].owner == NONE {
                state.plant(i as usize, a);
            }
        }
        state.grow(0.01, control)?;
        if control.expired()? {
            return Ok(state);
        }
        let (mut best, mut idle) =
            ((state.refit(), state.partners.clone(), state.rules.clone()), 0);
        for round in 0..MOST_REGROWTHS {
            if idle >= 2 || control.expired()? {
                break;
            }
            let freed = state.regrow([1.0, 0.5][round % 2], control)?;
            if freed < n / 200 {
                best.1.clone_from(&state.partners);
                break;
            }
            state.adopt(&best.1);
            let score = state.refit();
            idle = if score > best.0 * 1.002 { 0 } else { idle + 1 };
            best = if score > best.0 {
                (score, state.partners.clone(), state.rules.clone())
            } else {
                best
            };
        }
        let changes: Vec<_> =
            best.1.into_iter().enumerate().filter(|&(i, a)| state.partners[i] != a).collect();
        state.set_all(changes.into_iter());
        state.rules = best.2;
        for &pair in spare {
            if !control.expired()? {
                state.try_seed(pair, control)?;
            }
        }
        for demand in [Demand::EqualWalks, Demand::GoodGrowth, Demand::Nothing] {
            if !control.expired()? {
                state.reseed(demand, control)?;
            }
        }
        if control.expired()? {
            return Ok(state);
        }
        state.mend(control)?;
        Ok(state)
    }

    /// Runs the chain, unless the matching is poor and `is_alone` with its pairs.
    fn sample(&self, mut state: State, is_alone: bool, control: &Control) -> Result<Run> {
        let (mut nodes, mut samples): (Vec<u32>, _) =
            ((0..self.pair.shape[0] as u32).collect(), Vec::new());
        if !control.expired()? {
            state.refit();
        }
        let is_lost = is_alone && state.rules.lacking.iter().all(|&share| share > 0.6);
        for sweep in 0..BURN_IN + SAMPLES {
            if is_lost || control.expired()? {
                break;
            }
            let undecided = state.sweep(&nodes, false, control)?;
            nodes = if sweep == 0 { undecided } else { nodes };
            samples.extend((sweep >= BURN_IN).then(|| state.partners.clone()));
            control.report("sampling", sweep, BURN_IN + SAMPLES);
        }
        state.sweep(if is_lost { &[] } else { &nodes }, true, control)?;
        // Without samples, the runs' agreement must speak alone.
        samples.resize(samples.len().max(2), state.partners.clone());
        let score = state.refit();
        Ok(Run {
            score,
            noise: state.rules.lacking[0].min(state.rules.lacking[1]),
            best: state.partners,
            visits: Visits::new(&samples),
        })
    }

    /// For each pair, the chance that its shared edges are no coincidence. Where the two graphs have few edges of
    /// their own, a pair with none of those is no coincidence, however few edges it has. The constants are fitted to networks
    /// with a known answer.
    fn support(&self, partners: &[u32], noise: f32, shares: &[f64]) -> Vec<f64> {
        let (owners, hints) = (inverse(partners, self.pair.shape[1]), self.hints.weights(partners));
        let mut chances = vec![0.0; partners.len()];
        // The fewer nodes the runs agree on, the more are likely to have no partner.
        let settled = (shares.iter().filter(|&&share| share > 0.8).count() as f32
            / shares.len() as f32)
            .clamp(0.01, 0.99);
        let prior = (settled / (1.0 - settled)).ln() - 3.0;
        blocks::for_each_row(&mut chances, 1, |i, out| {
            let (a, right) = (partners[i] as usize, &self.classes.views[1]);
            right[0].look_ahead(&partners[i..]);
            self.classes.views[0][0].look_beyond(i, shares);
            let anchors = self.classes.views[0].iter().zip(right).flat_map(|(ours, theirs)| {
                ours.of(i).iter().filter(move |entry| {
                    theirs
                        .of(a)
                        .binary_search_by_key(&partners[entry.0 as usize], |other| other.0)
                        .is_ok()
                })
            });
            let (count, sure, none) = anchors
                .map(|entry| shares[entry.0 as usize])
                .fold((0.0, 0.0, 1.0), |(count, sum, none), share| {
                    (count + 1.0, sum + share, none * (1.0 - share))
                });
            let (unshared, surprise) = (
                self.degree(0, i).min(self.around(1, a).filter(|&b| owners[b] != NONE).count())
                    as f32
                    - count,
                -noise.clamp(1e-3, 0.9).ln(),
            );
            let odds = prior + 1.3 * surprise + 1.1 * sure as f32 - surprise.min(3.0) * unshared
                + self.hints.odds(&hints, i, a);
            out[0] = sigmoid(odds.into())
                * if self.hints.is_empty() && count > 0.0 { 1.0 - none * 0.5 } else { 1.0 };
        });
        chances
    }
}

/// Whether there are millions of arcs, and hardly the time to list them, which cannot be interrupted.
pub(super) fn is_too_late(pair: &Pair, control: &Control) -> bool {
    let arcs: usize = pair.graphs.iter().map(|graph| graph.arc_count()).sum();
    arcs > 2_000_000 && control.seconds_left() < LEAST_SECONDS_PER_ARC * arcs as f64
}

/// The answer where there is no time to search.
pub(super) fn arbitrary(pair: &Pair, options: &MatchOptions) -> Solution {
    let mut partners = pair.seeds.clone();
    if !options.partial {
        complete(&mut partners, pair.shape[1]);
    }
    Solution { partners, status: Status::TimeLimit, iterations: 0 }
}

pub(super) fn align(
    pair: &Pair,
    similarity: Option<&Scores<f64>>,
    options: &MatchOptions,
    control: &Control,
) -> Result<Aligned> {
    let ([n, m], arcs) = (pair.shape, pair.link_count(0) + pair.link_count(1));
    memory::reserve(BYTES_PER_NODE * m as f64 + BYTES_PER_ARC * arcs as f64, || {
        format!("matching {n} nodes with {m}")
    })?;
    let start = Instant::now();
    let prepared = control.portion(0.36).until_deadline(|control| {
        control.report("describing", 0, 2);
        control.check()?;
        let classes = Classes::new(pair);
        let described = blocks::map(vec![0, 1], |side| {
            signature::describe(pair, &classes.views[side], side, control)
        });
        Ok((classes, described.into_iter().collect::<Result<(Vec<_>, Vec<_>)>>()?))
    })?;
    // What follows the search takes a little longer than this took, and what follows the pooling a little less.
    let took = start.elapsed().as_secs_f64();
    let (pooling, control) = (control.sooner(0.7 * took), &control.sooner(1.7 * took));
    let Some((classes, (signatures, walks))) = prepared.filter(|_| control.seconds_left() > 0.0)
    else {
        let solution = arbitrary(pair, options);
        return Ok(Aligned { solution, confidence: vec![0.0; n], is_trusted: true });
    };
    let mut class_shares = vec![0.0; classes.count];
    classes.views[0][0]
        .entries
        .iter()
        .for_each(|entry| class_shares[usize::from(entry.1)] += 1.0f64);
    let class_shares = class_shares
        .into_iter()
        .map(|count| (count / pair.link_count(0).max(1) as f64) as f32)
        .collect();
    let networks = Networks {
        pair,
        classes: &classes,
        class_shares,
        signatures,
        walks,
        hints: Hints::new(pair, similarity),
    };
    control.report("seeding", 1, 2);
    let seeds = networks.seeds(&control.portion(0.3))?;
    let mut runs = Vec::<Run>::new();
    for (wave, count) in SEEDS.into_iter().enumerate() {
        // The two runs of a wave take turns among the seeds.
        let own = |turn: usize| seeds.iter().copied().skip(turn).step_by(2).take(count);
        let searching = control.portion(0.7);
        let states = blocks::map(vec![0, 1], |turn| {
            let control = if turn == 0 { searching.clone() } else { searching.quiet() };
            networks.search(
                own(turn),
                &seeds,
                mix(options.seed, (2 * wave + turn) as u64),
                &control,
            )
        });
        let states = states.into_iter().collect::<Result<Vec<_>>>()?;
        let others: Vec<_> = states.iter().rev().map(|state| state.partners.clone()).collect();
        let sampling = control.portion(0.9);
        let sampled =
            blocks::map(states.into_iter().zip(others).collect(), |(mut state, other)| {
                if !sampling.expired()? {
                    state.adopt(&other);
                }
                let same =
                    pairs_of(&other).filter(|&[i, a]| state.partners[i] as usize == a).count();
                networks.sample(state, 50 * same < n, &sampling)
            });
        runs.extend(sampled.into_iter().collect::<Result<Vec<_>>>()?);
        if Posterior::new(&runs).overlap > AGREEING || control.spent() > 0.4 {
            break;
        }
    }
    let posterior = Posterior::new(&runs);
    let mut partners = pooling
        .until_deadline(|control| posterior.consensus(m, control))?
        .unwrap_or_else(|| posterior.best.best.clone());
    complete(&mut partners, m);
    let trust = posterior.trust(AGREEING);
    let shares: Vec<f64> =
        partners.iter().enumerate().map(|(i, &a)| trust * posterior.probability(i, a)).collect();
    control.check()?;
    let chances = networks.support(&partners, posterior.best.noise, &shares);
    for (i, partner) in partners.iter_mut().enumerate() {
        *partner = if options.partial && chances[i] < 0.5 && pair.seeds[i] == NONE {
            NONE
        } else {
            *partner
        };
    }
    let status = if control.spent() > 0.7 { Status::TimeLimit } else { Status::Converged };
    let confidence = shares.iter().zip(chances).map(|(share, chance)| share * chance).collect();
    Ok(Aligned {
        solution: Solution { partners, status, iterations: runs.len() },
        confidence,
        is_trusted: trust > 0.9,
    })
}
