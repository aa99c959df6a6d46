//! Pools chains from independent starts into a probability for each pair.
//!
//! One chain cannot leave a wrong but locally tidy answer. Independent starts that score alike and
//! disagree reveal that, which is what keeps confidence low on unrelated graphs.

use super::chain::{Chain, Model};
use super::edge_model::EdgeModel;
use crate::assignment::{self, AssignOptions};
use crate::grouped::Grouped;
use crate::matching::{NONE, pairs_of};
use crate::{Control, Result, Scores};

/// Sweeps of a chain that are thrown away, and those that are then counted.
const BURN_IN: usize = 10;
const SAMPLES: usize = 30;
/// Another run confirms the best if it has this share of its pairs.
pub(super) const CONFIRMING: f64 = 0.5;

/// One start, and the chain that ran from it.
#[derive(Default)]
pub(super) struct Run {
    /// The best matching seen, and its score.
    pub best: Vec<u32>,
    pub score: f64,
    /// Of the best matching, as in [`EdgeModel`].
    pub noise: f32,
    pub visits: Visits,
}

/// Where a chain was seen.
#[derive(Default)]
pub(super) struct Visits {
    samples: usize,
    /// Each left node and partner that were together, and in how many samples.
    counts: Vec<([u32; 2], u32)>,
}

impl Visits {
    pub fn new(samples: &[Vec<u32>]) -> Self {
        let (mut counts, mut partners) = (Vec::new(), Vec::new());
        for i in 0..samples.first().map_or(0, Vec::len) {
            partners.clear();
            partners.extend(samples.iter().map(|sample| sample[i]));
            partners.sort_unstable();
            let alike = partners.chunk_by(|a, b| a == b);
            counts.extend(alike.map(|same| ([i as u32, same[0]], same.len() as u32)));
        }
        Self { samples: samples.len(), counts }
    }
}

impl Run {
    pub fn new(model: Model, start: Vec<u32>, seed: u64, control: &Control) -> Result<Self> {
        Self::above(f64::NEG_INFINITY, model, start, seed, control)
    }

    /// A run that has no samples unless its start climbs above the `bar`.
    pub fn above(
        bar: f64,
        model: Model,
        start: Vec<u32>,
        seed: u64,
        control: &Control,
    ) -> Result<Self> {
        let mut run = Self { score: f64::NEG_INFINITY, best: start.clone(), ..Self::default() };
        run.offer(model, &start);
        if control.expired()? {
            return Ok(run);
        }
        let mut chain = Chain::new(model, start, seed);
        chain.climb();
        run.offer(model, &chain.partners);
        if run.score <= bar {
            return Ok(run);
        }
        // A chain that moves this much has lost the answer, and its samples would say nothing more.
        let budget = chain.work + 20_000_000 + 200 * model.classes.shape.iter().product::<usize>();
        let mut samples = Vec::new();
        for sweep in 0..BURN_IN + SAMPLES {
            if control.expired()? || chain.work > budget {
                break;
            } else if sweep % 5 == 0 && sweep <= BURN_IN {
                chain.refit();
            }
            chain.sweep(false);
            samples.extend((sweep >= BURN_IN).then(|| chain.partners.clone()));
        }
        if samples.len() == SAMPLES {
            chain.climb();
            run.offer(model, &chain.partners);
        }
        Ok(Self { visits: Visits::new(&samples), ..run })
    }

    /// The share of the left nodes that have the same partner in both runs.
    fn overlap(&self, other: &Self) -> f64 {
        crate::statistics::mean(self.best.iter().zip(&other.best).map(|(a, b)| f64::from(a == b)))
    }

    fn offer(&mut self, model: Model, partners: &[u32]) {
        let score = model.score(partners);
        if score > self.score {
            (self.score, self.best) = (score, partners.to_vec());
            self.noise = EdgeModel::fit(model.classes, partners, 1.0).noise;
        }
    }
}

pub(super) struct Posterior<'a> {
    pub best: &'a Run,
    /// For each left node, what each run adds to the probability of each partner. `NONE` is one.
    shares: Grouped<(u32, f64)>,
    /// How many runs count, if each counted as much as the best.
    pub support: f64,
    /// The largest share of the best run's pairs that another run has too.
    pub overlap: f64,
}

impl<'a> Posterior<'a> {
    /// `runs` must not be empty.
    pub fn new(runs: &'a [Run]) -> Self {
        let best =
            runs.iter().fold(&runs[0], |best, run| if run.score > best.score { run } else { best });
        // Scores treat edges as independent and so overstate their differences: compare them by ratio.
        let spread = 0.05 * best.score.abs() + 2.0;
        // A rough answer that no other start came near may be luck, unless it is far ahead.
        let others = runs.iter().filter(|run| !std::ptr::eq(*run, best));
        let overlap = others.map(|run| run.overlap(best)).fold(0.0, f64::max);
        let weight = |run: &Run| {
            let deficit = (best.score - run.score) / spread;
            (-if overlap > CONFIRMING || best.noise < 0.03 {
                deficit
            } else {
                deficit.min(deficit * deficit / 12.0)
            })
            .exp()
        };
        let weights: Vec<f64> = runs.iter().map(weight).collect();
        let support: f64 = weights.iter().sum();
        // Few samples prove little, so each run keeps back a little of its weight.
        let weigh = |(run, weight): (&'a Run, &f64)| {
            let share = weight / support / (run.visits.samples as f64 + 0.3);
            let visits = run.visits.counts.iter();
            visits.map(move |&([i, a], count)| (i as usize, (a, share * f64::from(count))))
        };
        let counted = runs.iter().zip(&weights).filter(|run| *run.1 > 1e-3);
        let shares = Grouped::new(best.best.len(), counted.flat_map(weigh));
        Self { best, shares, support, overlap }
    }

    /// Falls from one where runs that score alike overlap by less than `enough`. Even in unrelated graphs they agree
    /// on a few hubs.
    pub fn trust(&self, enough: f64) -> f64 {
        if self.support < 1.1 { 1.0 } else { (self.overlap / enough).min(1.0).powi(2) }
    }

    pub fn probability(&self, i: usize, partner: u32) -> f64 {
        let own = self.shares.of(i).iter().filter(|share| share.0 == partner);
        own.fold(0.0, |sum, share| sum + share.1)
    }

    /// Of the best run's own certainty about its pairs, the share that the other runs leave standing.
    pub fn agreement(&self) -> f64 {
        let own = Posterior::new(std::slice::from_ref(self.best));
        let total = |posterior: &Posterior| -> f64 {
            pairs_of(&self.best.best).map(|[i, a]| posterior.probability(i, a as u32).powi(2)).sum()
        };
        total(self) / total(&own).max(1.0)
    }

    /// The matching with the most right pairs to be expected. Where the samples say little, it is the
    /// best run's.
    pub fn consensus(&self, columns: usize, control: &Control) -> Result<Vec<u32>> {
        let mut entries = Vec::new();
        for (i, &own) in self.best.best.iter().enumerate() {
            let mut shares = [self.shares.of(i), &[(own, 0.02)]].concat();
            shares.sort_by_key(|share| share.0);
            let alike = shares.chunk_by(|a, b| a.0 == b.0).filter(|same| same[0].0 != NONE);
            let total = |same: &[(u32, f64)]| same.iter().map(|share| share.1).sum::<f64>();
            entries.extend(alike.map(|same| (i, same[0].0 as usize, total(same))));
        }
        let scores = Scores::sparse([self.best.best.len(), columns], entries)?;
        assignment::solve_on(
            &scores.support,
            &scores.values,
            &AssignOptions { maximize: true, max_cost: None },
            control,
        )
    }

    /// Unmatches the nodes that more likely than not have no partner.
    pub fn drop_partnerless(&self, partners: &mut [u32]) {
        for (i, partner) in partners.iter_mut().enumerate() {
            if self.probability(i, NONE) > 0.5 {
                *partner = NONE;
            }
        }
    }
}
