//! Pools chains from independent starts into a probability for each pair.
//!
//! One chain cannot leave a wrong but locally tidy answer. Independent starts that score alike and
//! disagree reveal that, which is what keeps confidence low on unrelated graphs.

use super::chain::{Chain, Model};
use super::edge_model::EdgeModel;
use crate::assignment::{self, AssignOptions};
use crate::matching::{NONE, pairs_of};
use crate::{Control, Result, Scores};

/// Sweeps of a chain that are thrown away, and those that are then counted.
const BURN_IN: usize = 10;
const SAMPLES: usize = 30;

/// One start, and the chain that ran from it.
#[derive(Default)]
pub(super) struct Run {
    /// The best matching seen, and its score.
    pub best: Vec<u32>,
    pub score: f64,
    /// Of the best matching, as in [`EdgeModel`].
    pub noise: f32,
    pub samples: Vec<Vec<u32>>,
}

impl Run {
    pub fn new(model: Model, start: Vec<u32>, seed: u64, control: &Control) -> Result<Self> {
        let mut run = Self { score: f64::NEG_INFINITY, best: start.clone(), ..Self::default() };
        run.offer(model, &start);
        if control.expired()? {
            return Ok(run);
        }
        let mut chain = Chain::new(model, start, seed);
        chain.climb();
        run.offer(model, &chain.partners);
        // A chain that moves this much has lost the answer, and its samples would say nothing more.
        let budget = chain.work + 20_000_000 + 200 * model.classes.shape.iter().product::<usize>();
        for sweep in 0..BURN_IN + SAMPLES {
            if control.expired()? || chain.work > budget {
                return Ok(run);
            } else if sweep % 5 == 0 && sweep <= BURN_IN {
                chain.refit();
            }
            chain.sweep(false);
            run.samples.extend((sweep >= BURN_IN).then(|| chain.partners.clone()));
        }
        chain.climb();
        run.offer(model, &chain.partners);
        Ok(run)
    }

    /// The share of the left nodes that have the same partner in both runs.
    pub fn overlap(&self, other: &Self) -> f64 {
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
    /// For each left node, its partners in rising order with their probabilities. `NONE` is one.
    shares: Vec<Vec<(u32, f64)>>,
    /// How many runs count, if each counted as much as the best.
    pub support: f64,
    /// Whether another run found most of the best one's pairs.
    pub confirmed: bool,
}

impl<'a> Posterior<'a> {
    /// `runs` must not be empty.
    pub fn new(runs: &'a [Run]) -> Self {
        let best =
            runs.iter().fold(&runs[0], |best, run| if run.score > best.score { run } else { best });
        // Scores treat edges as independent and so overstate their differences: compare them by ratio.
        let spread = 0.05 * best.score.abs() + 2.0;
        // A rough answer that no other start came near may be luck, unless it is far ahead.
        let confirmed = runs.iter().filter(|run| run.overlap(best) > 0.5).count() > 1;
        let weight = |run: &Run| {
            let deficit = (best.score - run.score) / spread;
            (-if confirmed || best.noise < 0.03 {
                deficit
            } else {
                deficit.min(deficit * deficit / 12.0)
            })
            .exp()
        };
        let weights: Vec<f64> = runs.iter().map(weight).collect();
        let support: f64 = weights.iter().sum();
        let share_of = |i: usize| {
            let mut shares = Vec::new();
            for (run, weight) in runs.iter().zip(&weights).filter(|run| *run.1 > 1e-3) {
                // Few samples prove little, so each run keeps back a little of its weight.
                let share = weight / support / (run.samples.len() as f64 + 0.3);
                let visits = run.samples.chunk_by(|a, b| a[i] == b[i]);
                shares.extend(visits.map(|visit| (visit[0][i], share * visit.len() as f64)));
            }
            shares.sort_by_key(|share| share.0);
            shares
                .chunk_by(|a, b| a.0 == b.0)
                .map(|same| (same[0].0, same.iter().map(|s| s.1).sum()))
                .collect()
        };
        Self { best, shares: (0..best.best.len()).map(share_of).collect(), support, confirmed }
    }

    pub fn probability(&self, i: usize, partner: u32) -> f64 {
        self.shares[i].iter().find(|share| share.0 == partner).map_or(0.0, |share| share.1)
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
        for (i, (shares, &own)) in self.shares.iter().zip(&self.best.best).enumerate() {
            let others = shares.iter().filter(|share| share.0 != own && share.0 != NONE);
            entries.extend(others.map(|&(a, share)| (i, a as usize, share)));
            entries
                .extend((own != NONE).then(|| (i, own as usize, self.probability(i, own) + 0.02)));
        }
        let scores = Scores::sparse([self.shares.len(), columns], entries)?;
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
