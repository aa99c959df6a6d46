//! Quadratic assignment, on two matrices, on a written-out affinity, or on a sparse list of costs.

mod explicit;
pub(crate) mod fusion;
mod instance;
mod pieces;
mod portfolio;
pub(crate) mod restarts;
mod sparse;
mod swaps;

use serde::{Deserialize, Serialize};

pub use explicit::qap_affinity;
pub use fusion::qap_sparse;
use instance::Instance;
pub use sparse::SparseProblem;

use crate::error::require;
use crate::matching::{inverse, pairs_of};
use crate::solvers::{Method, Problem, Solution, exhaustive};
use crate::{Control, Error, Matching, Objective, Report, Result, Scores, memory, seed_partners};

/// Whether a solver for `size` items would hardly start in the time that is left, where copying the matrices took
/// `pass` seconds. Its tables take some fifteen such passes, and its first steps grow with the size as well.
fn is_too_late(pass: f64, size: usize, control: &Control) -> bool {
    // A small problem starts within moments, whatever the clock says.
    size > 200 && control.seconds_left() < (25.0 + size as f64 / 20.0) * pass
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct QapOptions {
    pub maximize: bool,
    pub method: Method,
    /// In seconds. `auto` uses this time, unless it finds the same value again and again.
    pub time_limit: Option<f64>,
    /// Of the random numbers.
    pub seed: u64,
}

/// The optional parts of a problem. Matrices have a row for each of `a` and a column for each of `b`.
#[derive(Clone, Copy, Default)]
pub struct QapTerms<'a> {
    pub linear: Option<&'a Scores<f64>>,
    /// Pairs that must be kept.
    pub seeds: &'a [[usize; 2]],
    /// A soft matching for `auto`, `faq` and `ipfp` to start from.
    pub start: Option<&'a Scores<f64>>,
}

/// Optimises Σ a[i, j]·b[p(i), p(j)] + Σ linear[i, p(i)] over the matchings p of the whole smaller
/// side. Absent entries are zero.
pub fn qap(
    a: &Scores<f64>,
    b: &Scores<f64>,
    terms: QapTerms,
    options: &QapOptions,
    control: &Control,
) -> Result<Matching> {
    let control = &control.limited(options.time_limit)?;
    options.method.validate()?;
    let [n, m] = [a.support.rows, b.support.rows];
    let matrices = [
        ("a", Some(a), [n, n]),
        ("b", Some(b), [m, m]),
        ("linear", terms.linear, [n, m]),
        ("start", terms.start, [n, m]),
    ];
    for (name, matrix, shape) in matrices {
        matrix.map_or(Ok(()), |matrix| matrix.require_finite(name, shape))?;
    }
    if let Some((i, j, value)) =
        terms.start.and_then(|start| start.entries().find(|entry| entry.2 < 0.0))
    {
        return Err(Error::entry("start", &[i, j], value, "use zero or more"));
    }
    let seeds = seed_partners(terms.seeds, [n, m], |_, index| index.to_string())?;
    let bytes = 120.0 * n as f64 * m as f64 + 70.0 * ((n as f64).powi(2) + (m as f64).powi(2));
    memory::reserve(bytes, || format!("a quadratic assignment of {n} items to {m}"))?;

    let start = std::time::Instant::now();
    let instance = Instance::new([a, b], terms, options.maximize);
    // Rounding and the objective take a few times as long as that did.
    let pass = start.elapsed().as_secs_f64();
    let control = &control.sooner(3.0 * pass);
    let seeds = if n > m { inverse(&seeds, m) } else { seeds };
    let (solution, method) = if is_too_late(pass, n.max(m), control) {
        (pieces::solve(&instance, &seeds, options.seed, control)?, "local search")
    } else {
        solve(&instance, &seeds, options, control)?
    };
    let partners = if n > m { inverse(&solution.partners, n) } else { solution.partners.clone() };
    let entry = |matrix: Option<&Scores<f64>>, i: usize, j: usize| {
        matrix.and_then(|matrix| matrix.get(i, j)).unwrap_or(0.0)
    };
    let pairs = pairs_of(&partners);
    let terms_of = |[i, k]: [usize; 2]| {
        entry(terms.linear, i, k)
            + pairs.clone().map(|[j, l]| entry(Some(a), i, j) * entry(Some(b), k, l)).sum::<f64>()
    };
    finish(
        Solution { partners: partners.clone(), ..solution },
        pairs.clone().map(terms_of).sum(),
        method,
    )
}

fn finish(solution: Solution, objective: f64, method: &'static str) -> Result<Matching> {
    require(objective.is_finite(), "the objective", objective, "smaller numbers")?;
    let Solution { partners, status, iterations } = solution;
    let report = Report { objective: Objective::Real(objective + 0.0), status, iterations, method };
    Ok(Matching { pairs: pairs_of(&partners).collect(), confidence: None, report })
}

fn solve(
    instance: &Instance,
    seeds: &[u32],
    options: &QapOptions,
    control: &Control,
) -> Result<(Solution, &'static str)> {
    let [n, m] = instance.shape();
    if n == 0 || exhaustive::is_tiny([n, m], seeds) {
        let double =
            |[i, k]: [usize; 2], [j, l]: [usize; 2]| instance.a[[i, j]] * instance.b[[k, l]];
        return Ok((
            exhaustive::solve([n, m], seeds, |pair| instance.linear[pair], double, control)?,
            "exhaustive",
        ));
    }
    let (affinity, node_terms) = instance.relaxation(&options.method);
    let problem = Problem { affinity: &affinity, node_terms: Some(&node_terms), seeds };
    let first_start = || match &instance.start {
        Some(start) => {
            problem.soften(start.iter().map(|share| share.max(1e-12).ln() as f32).collect())
        }
        None => problem.barycentre(),
    };
    let solution = match options.method {
        Method::Faq(solver) | Method::Ipfp(solver) => {
            solver.solve(&problem, first_start(), control)?
        }
        Method::Auto => {
            let landscape = swaps::Landscape::new(instance, seeds);
            portfolio::solve(landscape, &problem, &first_start(), options.seed, control)?
        }
        method => method.solve(&problem, control)?,
    };
    Ok((solution, options.method.name()))
}
