//! Entropy-regularised transport: the soft form of assignment.
//!
//! [`sinkhorn`] is the checked entry point. The solvers use the [`Balancer`] under it directly.

mod balancer;
mod kernel;
mod newton;
mod unrolled;

use homolog_kernels::{Real, blocks};
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

pub use balancer::{Balancer, Marginals};
pub use kernel::Logits;
pub use unrolled::Unrolled;

use crate::error::require;
use crate::{
    Control, Error, Result, Scores, Status, Support, assignment, layout, memory, statistics,
};

/// Plain iterations before the Newton stages take over.
const PLAIN_ITERATIONS: usize = 200;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SinkhornOptions {
    /// The weight of the entropy, in units of cost. By default a twentieth of the costs' range.
    pub reg: Option<f64>,
    /// Stops once the marginals' absolute errors add up to no more than this. Zero runs exactly
    /// `max_iter` plain iterations. By default 1e-6, less if the total mass is below one, and more
    /// where `f32` cannot resolve it.
    pub tol: Option<f64>,
    /// Passes over the matrix. A plain iteration, rows and then columns, is one.
    pub max_iter: usize,
    /// The cost of leaving mass unmatched. It adds a row and a column, each with room for all the
    /// mass of the other side.
    pub dustbin: Option<f64>,
}

impl Default for SinkhornOptions {
    fn default() -> Self {
        Self { reg: None, tol: None, max_iter: 100_000, dustbin: None }
    }
}

/// A transport plan, and how well it meets its marginals.
#[derive(Clone, Debug)]
pub struct Transport<T> {
    /// On the support of the costs. What a row or column lacks went to the dustbin.
    pub plan: Scores<T>,
    /// The sum of the absolute errors of all marginals.
    pub error: f64,
    pub status: Status,
    pub iterations: usize,
    pub reg: f64,
    /// f and g with log plan[i, j] = f[i] + g[j] − cost[i, j] / reg, which cannot underflow.
    pub potentials: [Vec<f64>; 2],
}

/// The masses of the rows and of the columns. By default each side has a total of one, or with a
/// dustbin each item has mass one.
pub type Masses<'a> = [Option<&'a [f64]>; 2];

/// The plan that minimises cost − reg·entropy. An infinite cost forbids a pair.
pub fn sinkhorn<T: Real>(
    cost: ArrayView2<T>,
    masses: Masses,
    options: &SinkhornOptions,
    control: &Control,
) -> Result<Transport<T>> {
    let (rows, columns) = cost.dim();
    let bytes = 2.0 * size_of::<T>() as f64 * rows as f64 * columns as f64
        + 64.0 * rows.max(columns) as f64;
    memory::reserve(bytes, || format!("a {rows} × {columns} transport plan"))?;
    solve(&Support::dense(rows, columns), &layout::row_major(cost), masses, options, control)
}

/// [`sinkhorn`] for costs in either form. Absent pairs are forbidden.
pub fn sinkhorn_scores<T: Real>(
    cost: &Scores<T>,
    masses: Masses,
    options: &SinkhornOptions,
    control: &Control,
) -> Result<Transport<T>> {
    solve(&cost.support, &cost.values, masses, options, control)
}

fn solve<T: Real>(
    support: &Support,
    cost: &[T],
    masses: Masses,
    options: &SinkhornOptions,
    control: &Control,
) -> Result<Transport<T>> {
    let magnitude =
        assignment::checked_magnitude(cost, &Default::default(), |at| support.pair(at))?;
    let reg = options.reg.unwrap_or_else(|| default_reg(cost));
    require(reg > 0.0 && reg.is_finite(), "reg", reg, "a positive number")?;
    require(
        (magnitude / reg).is_finite() && reg.recip().is_finite(),
        "reg",
        reg,
        "a larger value",
    )?;
    require(options.max_iter > 0, "max_iter", options.max_iter, "at least one iteration")?;
    let bin = options.dustbin.map_or(f64::NEG_INFINITY, |cost| -cost / reg);
    require(options.dustbin.is_none() || bin.is_finite(), "dustbin", -bin * reg, "a finite cost")?;
    let (marginals, unit) = marginals(support, masses, options.dustbin.is_some())?;
    let logits = Logits { support, scores: cost, scale: -1.0 / reg, bin };
    if options.dustbin.is_none() && !support.is_empty() {
        require_outlets(&logits, &marginals)?;
    }
    let total = marginals.total();
    let tolerance = match options.tol {
        Some(tol) => require(tol >= 0.0, "tol", tol, "zero or more").map(|()| tol / unit)?,
        None => (1e-6 * total.min(1.0 / unit)).max(6.0 * T::EPSILON * total),
    };

    // Rounding in the final plan adds to the error, so aim a little lower.
    let aim = (tolerance - 2.0 * T::EPSILON * total).max(tolerance / 2.0);
    let accelerate = tolerance > 0.0 && options.max_iter >= 3 * PLAIN_ITERATIONS;
    let mut balancer = Balancer::new(marginals.clone());
    let (mut iterations, mut reached) = (0, false);
    let most = if accelerate { PLAIN_ITERATIONS } else { options.max_iter };
    // The last iterations stay here, where they have the precision of the costs.
    if support.is_dense()
        && !support.is_empty()
        && let Some(accelerator) = control.accelerator()
    {
        let potentials;
        (potentials, iterations) = accelerator.balance(
            logits.in_single_precision()?,
            &marginals,
            most - 1,
            aim,
            control,
        )?;
        balancer.start_from(&potentials);
    }
    while !reached && iterations < most {
        reached = balancer.iterate(&logits) <= aim && tolerance > 0.0 || support.is_empty();
        iterations += 1;
        if control.expired()? {
            break;
        }
    }
    balancer.settle(&logits);
    let mut result = finish(balancer, support, unit, reg, |plan| plan);
    if accelerate && result.error > tolerance * unit && !support.is_empty() {
        memory::reserve(16.0 * cost.len() as f64, || {
            "a transport plan in double precision".into()
        })?;
        let scores: Vec<f64> = cost.iter().map(|value| value.to_f64()).collect();
        let logits = Logits { support, scores: &scores, scale: logits.scale, bin };
        let mut budget = newton::Budget { passes: options.max_iter - iterations, control };
        let aim = aim.max(4.0 * f64::EPSILON * total);
        let balancer = newton::balance(&logits, marginals, aim, &mut budget)?;
        iterations = options.max_iter - budget.passes;
        let better = finish(balancer, support, unit, reg, |plan| {
            plan.into_iter().map(T::from_f64).collect()
        });
        result = if better.error < result.error { better } else { result };
    }
    let limit = if control.expired()? { Status::TimeLimit } else { Status::IterationLimit };
    let status = if result.error <= tolerance * unit { Status::Converged } else { limit };
    Ok(Transport { status, iterations, ..result })
}

fn finish<W: Real, T>(
    mut balancer: Balancer<W>,
    support: &Support,
    unit: f64,
    reg: f64,
    convert: impl FnOnce(Vec<W>) -> Vec<T>,
) -> Transport<T> {
    let error = if support.is_empty() { 0.0 } else { balancer.error(support) * unit };
    let rows = balancer.row_potentials()[..support.rows].iter().map(|f| f + unit.ln()).collect();
    let potentials = [rows, balancer.column_potentials()[..support.columns].to_vec()];
    balancer.left.iter_mut().for_each(|scaling| *scaling = W::from_f64(scaling.to_f64() * unit));
    let values = convert(balancer.kernel.into_plan(support, (&balancer.left, &balancer.right)));
    let plan = Scores { support: support.clone(), values };
    Transport { plan, error, status: Status::Converged, iterations: 0, reg, potentials }
}

fn default_reg<T: Real>(cost: &[T]) -> f64 {
    let widened = |[low, high]: [f64; 2], [least, most]: [f64; 2]| {
        [if least < low { least } else { low }, if most > high { most } else { high }]
    };
    let none = [f64::INFINITY, f64::NEG_INFINITY];
    let parts = blocks::map(cost.chunks(blocks::PARALLEL_FROM).collect(), |part| {
        let finite = part.iter().map(|value| value.to_f64()).filter(|value| value.is_finite());
        finite.map(|value| [value; 2]).fold(none, widened)
    });
    let [low, high] = parts.into_iter().fold(none, widened);
    statistics::unit((low <= high).then_some(high / 20.0 - low / 20.0))
}

/// The marginals in a unit that makes the mean column's mass about one, and that unit.
fn marginals(support: &Support, masses: Masses, dustbin: bool) -> Result<(Marginals, f64)> {
    let given_total = masses.iter().flatten().next().map_or(1.0, |masses| masses.iter().sum());
    let side = |name: &str, given: Option<&[f64]>, count: usize, item: &str| {
        let even = if dustbin { 1.0 } else { given_total / count as f64 };
        let Some(given) = given else { return Ok(vec![even; count]) };
        if given.len() != count {
            let problem = format!("{} masses for {count} {item}s", given.len());
            return Err(Error::invalid(name, problem, format!("give one for each {item} of cost")));
        }
        match given.iter().position(|mass| !(*mass >= 0.0 && mass.is_finite())) {
            Some(k) => Err(Error::entry(name, &[k], given[k], "use a finite mass, zero or more")),
            None => Ok(given.to_vec()),
        }
    };
    let mut rows = side("a", masses[0], support.rows, "row")?;
    let mut columns = side("b", masses[1], support.columns, "column")?;
    let [a, b] = [&rows, &columns].map(|masses| masses.iter().sum::<f64>());
    require((a + b).is_finite(), "the total mass", a + b, "smaller masses")?;
    if !dustbin && !support.is_empty() {
        if (a - b).abs() > 1e-5 * a.max(b) {
            let problem = format!("their totals {a} and {b} differ");
            return Err(Error::invalid(
                "a and b",
                problem,
                "scale them to one total, or set dustbin",
            ));
        }
        // What is left of the difference is rounding, and would keep the error from falling.
        columns.iter_mut().filter(|_| b > 0.0).for_each(|mass| *mass *= a / b);
    }
    rows.push(if dustbin { b } else { 0.0 });
    columns.push(if dustbin { a } else { 0.0 });
    let unit = statistics::unit([a.max(b) / support.columns.max(1) as f64]);
    rows.iter_mut().chain(&mut columns).for_each(|mass| *mass /= unit);
    Ok((Marginals { rows, columns }, unit))
}

/// Refuses a row or column that has mass but no allowed pair to send it through.
fn require_outlets<T: Real>(logits: &Logits<T>, marginals: &Marginals) -> Result<()> {
    let support = logits.support;
    let refuse = |item: &str, index: usize| {
        let cure = "allow one of its pairs, give it zero mass, or set dustbin";
        Err(Error::invalid(format!("cost, {item} {index}"), "all its pairs are forbidden", cure))
    };
    let mut closed: Vec<bool> = marginals.columns.iter().map(|&mass| mass > 0.0).collect();
    let mut closed_count = closed.iter().filter(|&&closed| closed).count();
    for i in (0..support.rows).filter(|&i| marginals.rows[i] > 0.0) {
        let usable = |&(at, j): &(usize, usize)| {
            logits.scores[at].to_f64().is_finite() && marginals.columns[j] > 0.0
        };
        let mut outlets = support.entries(i).filter(usable).peekable();
        if outlets.peek().is_none() {
            return refuse("row", i);
        } else if closed_count > 0 {
            outlets.for_each(|(_, j)| closed_count -= usize::from(std::mem::take(&mut closed[j])));
        }
    }
    closed.iter().position(|&closed| closed).map_or(Ok(()), |j| refuse("column", j))
}
