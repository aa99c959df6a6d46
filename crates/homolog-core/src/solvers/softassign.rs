//! Annealed softassign (Gold and Rangarajan 1996): x ← Sinkhorn(exp(β·Kx + u)), as β rises.
//!
//! β has no units only if K has none: a typical right pair should get about one from Kx.

use homolog_kernels::blocks;
use serde::{Deserialize, Serialize};

use super::{Problem, Solution, iterate};
use crate::error::require;
use crate::{Control, Result, Status};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Softassign {
    pub first_beta: f32,
    pub last_beta: f32,
    /// Steps of the annealing.
    pub rounds: usize,
    /// Sinkhorn iterations in each round.
    pub sinkhorn_iter: usize,
    /// The share of the old matching that a round keeps.
    pub damping: f32,
}

impl Default for Softassign {
    fn default() -> Self {
        Self { first_beta: 4.0, last_beta: 20.0, rounds: 30, sinkhorn_iter: 5, damping: 0.3 }
    }
}

impl Softassign {
    pub(super) fn validate(&self) -> Result<()> {
        for (name, beta) in [("first_beta", self.first_beta), ("last_beta", self.last_beta)] {
            require(beta > 0.0 && beta <= 1e6, name, beta, "a positive number up to 1e6")?;
        }
        require(self.sinkhorn_iter > 0, "sinkhorn_iter", self.sinkhorn_iter, "at least one")?;
        require((0.0..1.0).contains(&self.damping), "damping", self.damping, "a share below 1")
    }

    pub fn solve(&self, problem: &Problem, control: &Control) -> Result<Solution> {
        self.solve_from(problem, None, control)
    }

    /// Anneals from a soft matching, or by default from what the node terms say.
    pub fn solve_from(
        &self,
        problem: &Problem,
        start: Option<Vec<f32>>,
        control: &Control,
    ) -> Result<Solution> {
        let (support, mut balancer) = (problem.support(), problem.balancer());
        let mut scores = vec![0.0; support.len()];
        let mut x = start.unwrap_or_else(|| {
            let mut x = vec![0.0; support.len()];
            problem.add_node_terms(&mut scores);
            problem.balance(&mut balancer, &mut scores, 1.0, 3 * self.sinkhorn_iter);
            balancer.blend(support, 0.0, 1.0, &mut x);
            x
        });

        let terms = problem.affinity.terms().filter(|_| !support.is_empty());
        let mut elsewhere = terms.and_then(|terms| {
            let (accelerator, mut barriers) = (control.accelerator()?, vec![0.0; x.len()]);
            problem.exclude(&mut barriers, f32::NEG_INFINITY);
            Some(accelerator.anneal(
                terms,
                [support.rows, support.columns],
                &x,
                problem.node_terms,
                &barriers,
            ))
        });
        let (status, iterations) = iterate("softassign", self.rounds, control, |round| {
            let progress = round as f32 / (self.rounds - 1).max(1) as f32;
            let beta = self.first_beta * (self.last_beta / self.first_beta).powf(progress);
            if let Some(annealing) = &mut elsewhere {
                annealing.round(beta, self.sinkhorn_iter, self.damping);
                return Ok(false);
            }
            problem.affinity.apply(&x, &mut scores);
            if let Some(terms) = problem.node_terms {
                blocks::update(&mut scores, terms, move |score, term| *score += term / beta);
            }
            problem.balance(&mut balancer, &mut scores, beta.into(), self.sinkhorn_iter);
            balancer.blend(support, self.damping, 1.0 - self.damping, &mut x);
            Ok(false)
        })?;
        if let Some(annealing) = elsewhere {
            [x, scores] = annealing.finish();
        }
        // The schedule's end is this solver's normal end.
        let status = if status == Status::TimeLimit { status } else { Status::Converged };
        // The scores do not depend on how far Sinkhorn got, but only an exact assignment can use them.
        let last = if control.expired()? || iterations == 0 { &mut x } else { &mut scores };
        Ok(Solution { partners: problem.round(last, control)?, status, iterations })
    }
}
