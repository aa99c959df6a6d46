//! Solvers that maximise ½·xᵀKx + uᵀx over matchings x. Each solver is its options.

pub(crate) mod exhaustive;
mod frank_wolfe;
mod random_walk;
mod softassign;

use homolog_kernels::{blocks, scan};
use serde::{Deserialize, Serialize};

pub use frank_wolfe::FrankWolfe;
pub use random_walk::{Rrwm, Spectral, walk};
pub use softassign::Softassign;

use crate::affinity::Affinity;
use crate::assignment::{self, AssignOptions};
use crate::matching::pairs_of;
use crate::sinkhorn::{Balancer, Logits, Marginals};
use crate::{Control, Result, Status, Support};

/// A solver and its options.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(tag = "name", rename_all = "lowercase", deny_unknown_fields)]
pub enum Method {
    /// Chooses solvers and starts to suit the problem.
    #[default]
    Auto,
    Spectral(Spectral),
    Rrwm(Rrwm),
    /// Frank-Wolfe steps on the same affinity as RRWM (Leordeanu, Hebert and Sukthankar 2009).
    Ipfp(FrankWolfe),
    /// Frank-Wolfe steps on the product of edge weights (Vogelstein et al. 2015).
    Faq(FrankWolfe),
    Softassign(Softassign),
}

impl std::str::FromStr for Method {
    type Err = crate::Error;

    /// The named solver with its default options.
    fn from_str(name: &str) -> Result<Self> {
        use serde::de::value::{Error, MapDeserializer};
        let fields = MapDeserializer::<_, Error>::new([("name", name)].into_iter());
        let cure = format!("use one of {}", Self::NAMES.join(", "));
        Self::deserialize(fields)
            .map_err(|_| crate::Error::invalid("method", format!("{name:?} is unknown"), cure))
    }
}

impl Method {
    pub const NAMES: [&str; 6] = ["auto", "spectral", "rrwm", "ipfp", "faq", "softassign"];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Auto => 0,
            Self::Spectral(_) => 1,
            Self::Rrwm(_) => 2,
            Self::Ipfp(_) => 3,
            Self::Faq(_) => 4,
            Self::Softassign(_) => 5,
        }]
    }

    /// Checks the options.
    pub fn validate(&self) -> Result<()> {
        match self {
            Self::Auto => Ok(()),
            Self::Spectral(solver) => solver.validate(),
            Self::Rrwm(solver) => solver.validate(),
            Self::Ipfp(solver) | Self::Faq(solver) => solver.validate(),
            Self::Softassign(solver) => solver.validate(),
        }
    }

    /// Runs the solver from its usual start. On a bare problem, `Auto` is RRWM and then IPFP.
    pub fn solve(&self, problem: &Problem, control: &Control) -> Result<Solution> {
        self.validate()?;
        match self {
            Self::Auto => {
                let walked = Rrwm::default().solve(problem, control)?;
                FrankWolfe::default().solve(problem, problem.indicator(&walked.partners), control)
            }
            Self::Spectral(solver) => solver.solve(problem, control),
            Self::Rrwm(solver) => solver.solve(problem, control),
            Self::Ipfp(solver) | Self::Faq(solver) => {
                solver.solve(problem, problem.barycentre(), control)
            }
            Self::Softassign(solver) => solver.solve(problem, control),
        }
    }
}

/// An affinity with node terms u and seeds.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub affinity: &'a dyn Affinity,
    /// One for each pair of the affinity's support.
    pub node_terms: Option<&'a [f32]>,
    /// Each row's fixed column, or `u32::MAX`. May be empty.
    pub seeds: &'a [u32],
}

/// What a solver found.
#[derive(Clone, Debug)]
pub struct Solution {
    /// Each row's column, or `u32::MAX`.
    pub partners: Vec<u32>,
    pub status: Status,
    pub iterations: usize,
}

impl Problem<'_> {
    pub fn support(&self) -> &Support {
        self.affinity.support()
    }

    /// Sets the scores of the pairs that contradict a seed to `value`.
    fn exclude(&self, scores: &mut [f32], value: f32) {
        exclude(self.support(), self.seeds, scores, value);
    }

    /// The matching of the highest total score that keeps the seeds. Past the deadline, a large
    /// problem gets a greedy one.
    fn round(&self, scores: &mut [f32], control: &Control) -> Result<Vec<u32>> {
        if scores.len() > 250_000 && self.support().is_dense() && control.expired()? {
            self.exclude(scores, f32::NEG_INFINITY);
            return Ok(round_greedily(scores, self.support().columns));
        }
        round(self.support(), self.seeds, scores, control)
    }

    /// Adds the node terms to `scores`.
    fn add_node_terms(&self, scores: &mut [f32]) {
        if let Some(terms) = self.node_terms {
            blocks::update(scores, terms, |score, term| *score += term);
        }
    }

    fn balancer(&self) -> Balancer<f32> {
        Balancer::new(Marginals::ones(self.support().rows, self.support().columns, false))
    }

    /// Starts `balancer` on exp(scale·scores), with slack where the sizes differ.
    fn balance(
        &self,
        balancer: &mut Balancer<f32>,
        scores: &mut [f32],
        scale: f64,
        iterations: usize,
    ) {
        self.exclude(scores, f32::NEG_INFINITY);
        let support = self.support();
        let bin = if support.rows == support.columns { f64::NEG_INFINITY } else { 0.0 };
        balancer.run(
            &Logits { support, scores, scale, bin },
            iterations,
            1e-3 * support.rows as f64,
        );
    }

    /// The balanced matrix nearest to exp(scores).
    pub fn soften(&self, mut scores: Vec<f32>) -> Vec<f32> {
        let (mut balancer, mut x) = (self.balancer(), vec![0.0; scores.len()]);
        self.balance(&mut balancer, &mut scores, 1.0, 100);
        balancer.blend(self.support(), 0.0, 1.0, &mut x);
        x
    }

    /// The centre of all matchings that keep the seeds.
    pub fn barycentre(&self) -> Vec<f32> {
        self.soften(vec![0.0; self.support().len()])
    }

    /// A matching as a vector of zeros and ones.
    pub fn indicator(&self, partners: &[u32]) -> Vec<f32> {
        let mut x = vec![0.0; self.support().len()];
        let positions = pairs_of(partners).filter_map(|[i, j]| self.support().position(i, j));
        positions.for_each(|position| x[position] = 1.0);
        x
    }

    /// A matching as a vector, in which the unmatched rows spread evenly over the free columns.
    pub fn completed(&self, partners: &[u32]) -> Vec<f32> {
        let free = self.support().columns - pairs_of(partners).count();
        let mut x = vec![1.0 / free.max(1) as f32; self.support().len()];
        exclude(self.support(), partners, &mut x, 0.0);
        pairs_of(partners)
            .filter_map(|[i, j]| self.support().position(i, j))
            .for_each(|position| x[position] = 1.0);
        x
    }

    /// uᵀx.
    fn node_value(&self, x: &[f32]) -> f64 {
        self.node_terms.map_or(0.0, |terms| scan::dot(terms, x))
    }
}

pub(crate) fn exclude(support: &Support, seeds: &[u32], scores: &mut [f32], value: f32) {
    let taken: Vec<usize> = pairs_of(seeds).map(|[_, j]| j).collect();
    if taken.is_empty() {
        return;
    }
    support.map_rows(scores, |i, row| {
        let offset = |j: usize| support.position(i, j).map(|at| at - support.range(i).start);
        if seeds[i] == crate::matching::NONE {
            taken.iter().filter_map(|&j| offset(j)).for_each(|at| row[at] = value);
        } else {
            let kept = offset(seeds[i] as usize).map(|at| (at, row[at]));
            row.fill(value);
            kept.into_iter().for_each(|(at, score)| row[at] = score);
        }
    });
}

/// The matching of the highest total score that keeps the seeds.
pub(crate) fn round(
    support: &Support,
    seeds: &[u32],
    scores: &mut [f32],
    control: &Control,
) -> Result<Vec<u32>> {
    exclude(support, seeds, scores, f32::NEG_INFINITY);
    let options = AssignOptions { maximize: true, max_cost: None };
    assignment::solve_on(support, scores, &options, control)
}

/// Each row takes its best free column, the surest row first.
pub(crate) fn round_greedily(scores: &[f32], columns: usize) -> Vec<u32> {
    let mut rows: Vec<_> =
        scores.chunks(columns).enumerate().map(|(i, row)| (scan::max(row), i, row)).collect();
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut partners, mut free) =
        (vec![crate::matching::NONE; rows.len()], (0..columns as u32).collect::<Vec<_>>());
    for (_, i, row) in rows {
        let best = free.iter().enumerate().fold((None, f32::NEG_INFINITY), |best, (k, &j)| {
            if row[j as usize] > best.1 { (Some(k), row[j as usize]) } else { best }
        });
        best.0.into_iter().for_each(|k| partners[i] = free.swap_remove(k));
    }
    partners
}

/// Runs `step` until it says that it has converged, or a limit is reached.
fn iterate(
    name: &str,
    max_iter: usize,
    control: &Control,
    mut step: impl FnMut(usize) -> Result<bool>,
) -> Result<(Status, usize)> {
    for iteration in 0..max_iter {
        if control.expired()? {
            return Ok((Status::TimeLimit, iteration));
        } else if step(iteration)? {
            return Ok((Status::Converged, iteration + 1));
        }
        control.report(name, iteration + 1, max_iter);
    }
    Ok((Status::IterationLimit, max_iter))
}
