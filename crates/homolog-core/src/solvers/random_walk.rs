//! Random walks on the association graph, whose vertices are candidate pairs and whose weights are
//! K ≥ 0 (Cho, Lee and Lee, ECCV 2010). Node terms act as K's diagonal.

use homolog_kernels::{blocks, scan};
use serde::{Deserialize, Serialize};

use super::{Problem, Solution, iterate};
use crate::error::require;
use crate::{Control, Result, Status};

/// RRWM stops after this many rounds in which no more nodes found a likely partner.
const CALM_ROUNDS: usize = 12;

/// Spectral matching (Leordeanu and Hebert 2005): K's leading eigenvector, which is also where the
/// affinity-preserving random walk settles.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spectral {
    pub max_iter: usize,
    /// Stops once the distribution moves less than this, in L1.
    pub tol: f64,
}

/// Reweighted random walks: the walk also jumps towards one-to-one matchings.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rrwm {
    /// The share of walkers that walk on instead of jumping.
    pub alpha: f32,
    /// How sharply a jump prefers likely pairs.
    pub beta: f64,
    pub max_iter: usize,
    /// Sinkhorn iterations in each jump.
    pub sinkhorn_iter: usize,
    /// Stops once the distribution is within this of either of its last two values, in L1, or no
    /// more nodes find a likely partner. Zero runs all rounds.
    pub tol: f64,
}

impl Default for Spectral {
    fn default() -> Self {
        Self { max_iter: 300, tol: 1e-5 }
    }
}

impl Default for Rrwm {
    fn default() -> Self {
        Self { alpha: 0.2, beta: 30.0, max_iter: 300, sinkhorn_iter: 20, tol: 1e-4 }
    }
}

impl Spectral {
    pub(super) fn validate(&self) -> Result<()> {
        require(self.tol >= 0.0, "tol", self.tol, "zero or more")
    }

    /// The walk's distribution, with why it stopped and after how many steps.
    pub fn distribution(
        &self,
        problem: &Problem,
        control: &Control,
    ) -> Result<(Vec<f32>, (Status, usize))> {
        // A lazy step has the same limit, and cannot swing between the sides of a bipartite graph.
        walk(problem, evenly(problem), (self.max_iter, self.tol), control, |x, _, walkers| {
            blocks::update(walkers, x, |walkers, x| *walkers = 0.2 * *walkers + 0.8 * x);
            false
        })
    }

    pub fn solve(&self, problem: &Problem, control: &Control) -> Result<Solution> {
        let (mut x, (status, iterations)) = self.distribution(problem, control)?;
        Ok(Solution { partners: problem.round(&mut x, control)?, status, iterations })
    }
}

impl Rrwm {
    pub(super) fn validate(&self) -> Result<()> {
        require((0.0..=1.0).contains(&self.alpha), "alpha", self.alpha, "a share from 0 to 1")?;
        require(
            self.beta > 0.0 && self.beta <= 1e6,
            "beta",
            self.beta,
            "a positive number up to 1e6",
        )?;
        require(self.sinkhorn_iter > 0, "sinkhorn_iter", self.sinkhorn_iter, "at least one")?;
        require(self.tol >= 0.0, "tol", self.tol, "zero or more")
    }

    pub fn solve(&self, problem: &Problem, control: &Control) -> Result<Solution> {
        let (support, mut balancer) = (problem.support(), problem.balancer());
        let jump_share = (1.0 - self.alpha) / support.rows.min(support.columns) as f32;
        let (mut scores, mut record, mut calm) = (vec![0.0; support.len()], 0, 0);
        let (mut x, (status, iterations)) =
            walk(problem, evenly(problem), (self.max_iter, self.tol), control, |x, _, walkers| {
                // Inflate, make one-to-one, and mix with the plain walk.
                scores.copy_from_slice(x);
                let inflation = self.beta / f64::from(scan::max(x));
                problem.balance(&mut balancer, &mut scores, inflation, self.sinkhorn_iter);
                walkers.copy_from_slice(x);
                balancer.blend(support, self.alpha, jump_share, walkers);
                // Sinkhorn's slow tail moves the distribution long after it has stopped moving the answer.
                let decided = support.map_rows(walkers, |_, row| scan::max(row) > 0.4 * jump_share);
                let decided = decided.into_iter().filter(|&decided| decided).count();
                calm = if decided <= record && 2 * decided > support.rows.min(support.columns) {
                    calm + 1
                } else {
                    0
                };
                record = record.max(decided);
                self.tol > 0.0 && calm >= CALM_ROUNDS
            })?;
        Ok(Solution { partners: problem.round(&mut x, control)?, status, iterations })
    }
}

fn evenly(problem: &Problem) -> Vec<f32> {
    let mut walkers = problem.barycentre();
    normalise(&mut walkers);
    walkers
}

/// Repeats x ← K·walkers, scaled to sum one. `jump(x, the sum before scaling, walkers)` places the next
/// walkers and says whether the walk has settled.
pub fn walk(
    problem: &Problem,
    mut walkers: Vec<f32>,
    (max_iter, tol): (usize, f64),
    control: &Control,
    mut jump: impl FnMut(&[f32], f32, &mut [f32]) -> bool,
) -> Result<(Vec<f32>, (Status, usize))> {
    // The distribution, and its last two values.
    let mut x = [walkers.clone(), walkers.clone(), walkers.clone()];
    let stop = iterate("random walk", max_iter, control, |iteration| {
        x.rotate_right(1);
        problem.affinity.apply(&walkers, &mut x[0]);
        if let Some(terms) = problem.node_terms {
            x[0].iter_mut().zip(terms.iter().zip(&walkers)).for_each(|(x, (u, w))| *x += u * w);
        }
        problem.exclude(&mut x[0], 0.0);
        let Some(mass) = normalise(&mut x[0]) else { return Ok(true) };
        Ok(jump(&x[0], mass, &mut walkers)
            || iteration > 0
                && x[1..].iter().any(|last| scan::l1_distance(&x[0], Some(last)) <= tol))
    })?;
    let [x, ..] = x;
    Ok((x, stop))
}

/// Scales to sum one and returns the sum before, unless all the mass is gone.
fn normalise(x: &mut [f32]) -> Option<f32> {
    let factor = (1.0 / scan::l1_distance(x, None)) as f32;
    if factor.is_finite() {
        x.iter_mut().for_each(|x| *x *= factor);
    }
    factor.is_finite().then(|| factor.recip())
}
