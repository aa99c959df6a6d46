//! Exact linear assignment.
//!
//! All paths end in successive shortest augmenting paths, which keep a proof of optimality in the
//! column prices. Small and wide matrices start with [`bids`], and scan whole rows with vectors. Others
//! search a few candidates a row ([`shortlists`]) from prices found by an [`auction`], and sparse ones
//! share that search.

mod auction;
mod bids;
mod dense;
mod duals;
mod passes;
mod search;
mod shortlists;
mod sparse;

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use homolog_kernels::assignment::Costs;
use homolog_kernels::memory::on_huge_pages;
use homolog_kernels::{Real, blocks, scan};
use ndarray::{Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::matching::{NONE, inverse, pairs_of};
use crate::{Control, Error, Matching, Objective, Report, Result, Scores, Status, Support, memory};
use dense::Workspace;
use passes::ONE_THREAD_UP_TO;

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct AssignOptions {
    /// Seeks the largest total. Forbidden pairs are then −∞ instead of +∞.
    pub maximize: bool,
    /// Leaving a row and a column unmatched costs this much, so no dearer pair is chosen.
    /// With `maximize` it is the least score worth having.
    pub max_cost: Option<f64>,
}

impl AssignOptions {
    fn sign(&self) -> f64 {
        if self.maximize { -1.0 } else { 1.0 }
    }

    /// `max_cost` for the problem of minimising, if it excludes anything.
    fn limit(&self) -> Result<Option<f64>> {
        let limit = self.max_cost.map_or(f64::INFINITY, |limit| limit * self.sign());
        require(limit > f64::NEG_INFINITY, "max_cost", limit * self.sign(), "a finite number")?;
        Ok(limit.is_finite().then_some(limit))
    }

    fn bad_entry(&self, index: [usize; 2], value: f64) -> Error {
        let cure = match self.maximize {
            true => "use a finite score, or -inf to forbid the pair",
            false => "use a finite cost, or inf to forbid the pair",
        };
        Error::entry("cost", &index, value, cure)
    }
}

/// Memory that successive solves can share.
#[derive(Default)]
pub struct Scratch<T> {
    workspace: Workspace,
    end: Vec<T>,
}

/// For a search that solves many small problems, and needs their prices.
#[derive(Default)]
pub(crate) struct Priced(Scratch<f64>);

impl Priced {
    /// Each row's column and the columns' prices, unless +∞ forbids every answer. There are no more rows than
    /// `columns`. A row's column has its least cost plus price, and an unmatched column's price is zero.
    pub fn solve(
        &mut self,
        costs: &[f64],
        columns: usize,
        control: &Control,
    ) -> Result<Option<(&[u32], &[f64])>> {
        let Scratch { workspace, end } = &mut self.0;
        let costs = Costs::new(costs, columns, 1.0, end);
        let survey = workspace.survey(&costs, false, passes::trusted)?;
        workspace.solve(&costs, survey, (None, 0.0), control)?;
        let duals = &workspace.duals;
        Ok(duals.stranded.is_empty().then_some((&duals.partners, &duals.prices)))
    }
}

/// A type of cost: `f32`, `f64`, `i64` or `u64`. Integers are solved and summed exactly.
pub trait Cost: Copy + Default + Send + Sync {
    #[doc(hidden)]
    fn solve_dense(
        cost: ArrayView2<Self>,
        options: &AssignOptions,
        scratch: &mut Scratch<Self>,
        control: &Control,
    ) -> Result<Vec<u32>>;

    #[doc(hidden)]
    fn solve_sparse(
        support: &Support,
        values: &[Self],
        options: &AssignOptions,
        control: &Control,
    ) -> Result<Vec<u32>>;

    #[doc(hidden)]
    fn total(values: impl Iterator<Item = Self>) -> Objective;
}

/// The cheapest one-to-one choice of pairs. Infinite costs forbid a pair; if they leave no complete
/// matching, the answer is the cheapest of the largest ones.
///
/// ```
/// use homolog_core::{Control, assignment::assign};
/// let cost = ndarray::array![[4.0, 1.0], [2.0, 8.0]];
/// let matching = assign(cost.view(), &Default::default(), &Control::default())?;
/// assert_eq!(matching.pairs, [[0, 1], [1, 0]]);
/// # Ok::<(), homolog_core::Error>(())
/// ```
pub fn assign<T: Cost>(
    cost: ArrayView2<T>,
    options: &AssignOptions,
    control: &Control,
) -> Result<Matching> {
    thread_local! {
        /// Allocating it would take as long as a small problem does.
        static LAST: Cell<Workspace> = Cell::default();
    }
    let mut scratch = Scratch { workspace: LAST.take(), end: Vec::new() };
    let partners = T::solve_dense(cost, options, &mut scratch, control)?;
    if is_quick(cost) {
        LAST.set(scratch.workspace);
    }
    Ok(optimal(&partners, |pair| cost[pair]))
}

/// Whether [`assign`] is done within a moment, and on the calling thread alone.
pub fn is_quick<T>(cost: ArrayView2<T>) -> bool {
    let is_copied = cost.nrows() > cost.ncols() || !cost.is_standard_layout();
    cost.len() < if is_copied { blocks::PARALLEL_FROM } else { ONE_THREAD_UP_TO }
}

/// [`assign`] for scores in either form. Absent pairs are forbidden.
pub fn assign_scores<T: Cost>(
    cost: &Scores<T>,
    options: &AssignOptions,
    control: &Control,
) -> Result<Matching> {
    let partners = solve_on(&cost.support, &cost.values, options, control)?;
    Ok(optimal(&partners, |[i, j]| cost.get(i, j).unwrap_or_default()))
}

/// [`assign`] for many problems, which share the threads.
pub fn assign_batch<T: Cost>(
    costs: &[ArrayView2<T>],
    options: &AssignOptions,
    control: &Control,
) -> Result<Vec<Matching>> {
    let size =
        costs.len().div_ceil(64).max(4096 / costs.first().map_or(1, |cost| cost.len().max(1)));
    let size = size.max(1);
    let parts = blocks::map(costs.chunks(size).enumerate().collect(), |(part, costs)| {
        let (mut scratch, mut matchings) = (Scratch::default(), Vec::with_capacity(costs.len()));
        for (k, &cost) in costs.iter().enumerate() {
            let partners =
                T::solve_dense(cost, options, &mut scratch, control).map_err(|mut error| {
                    if let Error::Entry { argument, index, .. } = &mut error {
                        *argument = "costs".into();
                        index.insert(0, part * size + k);
                    }
                    error
                })?;
            matchings.push(optimal(&partners, |pair| cost[pair]));
        }
        Ok(matchings)
    });
    let mut matchings = Vec::with_capacity(costs.len());
    for part in parts {
        matchings.append(&mut part?);
    }
    Ok(matchings)
}

/// Each row's column, for values on either kind of support.
pub(crate) fn solve_on<T: Cost>(
    support: &Support,
    values: &[T],
    options: &AssignOptions,
    control: &Control,
) -> Result<Vec<u32>> {
    match ArrayView2::from_shape((support.rows, support.columns), values) {
        Ok(cost) if support.is_dense() => {
            T::solve_dense(cost, options, &mut Scratch::default(), control)
        }
        _ => T::solve_sparse(support, values, options, control),
    }
}

fn optimal<T: Cost>(partners: &[u32], cost: impl Fn([usize; 2]) -> T) -> Matching {
    let mut pairs = Vec::with_capacity(partners.len());
    pairs.extend(pairs_of(partners));
    let objective = T::total(pairs.iter().map(|&pair| cost(pair)));
    let report = Report { objective, status: Status::Optimal, iterations: 1, method: "assignment" };
    Matching { pairs, confidence: None, report }
}

/// A power of two that brings costs of this magnitude clear of overflow and of subnormal numbers.
fn safe_scale(magnitude: f64) -> f64 {
    if magnitude > 1e280 {
        2f64.powi(-100)
    } else if magnitude < 1e-200 {
        2f64.powi(400)
    } else {
        1.0
    }
}

fn check_size(shape: (usize, usize), bytes_per_entry: usize) -> Result<()> {
    let (rows, columns) = shape;
    let bytes =
        rows as f64 * columns as f64 * bytes_per_entry as f64 + 64.0 * rows.max(columns) as f64;
    memory::reserve(bytes, || format!("a {rows} × {columns} assignment"))?;
    require(
        rows.max(columns) < search::MAX_SIDE,
        "cost",
        rows.max(columns),
        "fewer than 2³⁰ a side",
    )
}

fn dense_real<T: Real>(
    cost: ArrayView2<T>,
    options: &AssignOptions,
    grain: f64,
    scratch: &mut Scratch<T>,
    control: &Control,
) -> Result<Vec<u32>> {
    let limit = options.limit()?;
    // The answer among ties must not depend on the memory layout, so only the shape decides this.
    let tall = cost.nrows() > cost.ncols();
    let wide = if tall { cost.t() } else { cost.view() };
    check_size(cost.dim(), if wide.is_standard_layout() { 0 } else { size_of::<T>() })?;
    if cost.is_empty() {
        return Ok(vec![NONE; cost.nrows()]);
    }
    let values = crate::layout::row_major(wide);
    let index = |at| [at / wide.ncols(), at % wide.ncols()];
    let index = |at| if tall { [index(at)[1], index(at)[0]] } else { index(at) };
    let check = |rows: Range<usize>| {
        let (first, end) = (rows.start * wide.ncols(), rows.end * wide.ncols());
        checked_magnitude(&values[first..end], options, |at| index(first + at))
    };
    // Only extreme costs need a scale, and with it a second survey.
    let mut scale = 1.0;
    loop {
        let costs = Costs::new(&values, wide.ncols(), options.sign() * scale, &mut scratch.end);
        let survey = scratch.workspace.survey(&costs, limit.is_some(), check)?;
        let needed = safe_scale(survey.magnitude);
        if std::mem::replace(&mut scale, needed) == needed {
            let limit =
                limit.map(|limit| tame_limit(limit, survey.magnitude, wide.nrows()) * scale);
            break scratch.workspace.solve(&costs, survey, (limit, grain), control)?;
        }
    }

    let duals = &scratch.workspace.duals;
    let partners = match duals.shortage() {
        None => duals.partners.clone(),
        Some(shortage) => sparse::solve_parts(&shortage, |rows, columns| {
            let entry = |(i, j): (usize, usize)| wide[[rows[i] as usize, columns[j] as usize]];
            let part = Array2::from_shape_fn((rows.len(), columns.len()), entry);
            let mut scratch = Scratch { workspace: Workspace::default(), end: Vec::new() };
            dense_real(part.view(), options, grain, &mut scratch, control)
        })?,
    };
    Ok(if tall { inverse(&partners, wide.len_of(Axis(1))) } else { partners })
}

/// A limit beyond the length of any path chooses the same pairs as that length, and would only
/// drown the costs in its rounding.
fn tame_limit(limit: f64, magnitude: f64, rows: usize) -> f64 {
    limit.min((4.0 * rows as f64 * magnitude).max(f64::MIN_POSITIVE))
}

/// The largest finite magnitude among the costs, or an error at the `index` of an unusable one.
pub(crate) fn checked_magnitude<T: Real>(
    values: &[T],
    options: &AssignOptions,
    index: impl Fn(usize) -> [usize; 2],
) -> Result<f64> {
    let magnitude = |part: &[T]| scan::finite_magnitude(part, options.sign());
    let largest = if values.len() <= ONE_THREAD_UP_TO {
        magnitude(values)
    } else {
        let parts = blocks::map(values.chunks(blocks::PARALLEL_FROM).collect(), magnitude);
        parts.into_iter().try_fold(0.0, |largest: f64, part| Some(largest.max(part?)))
    };
    largest.ok_or_else(|| {
        let at = values.chunks(1).take_while(|value| magnitude(value).is_some()).count();
        options.bad_entry(index(at), values[at].to_f64())
    })
}

fn sparse_entries<T: Copy, W>(
    support: &Support,
    values: &[T],
    length: impl Fn(T) -> Option<W>,
) -> Result<Vec<sparse::Entry<W>>> {
    check_size((support.rows, 1), 0).and(check_size((support.columns, 1), 0))?;
    let bytes = 2.0 * values.len() as f64 * size_of::<sparse::Entry<W>>() as f64;
    memory::reserve(bytes, || format!("an assignment among {} pairs", values.len()))?;
    let mut entries = Vec::with_capacity(values.len());
    for i in 0..support.rows {
        let entry = |(at, j): (usize, usize)| Some((i as u32, j as u32, length(values[at])?));
        entries.extend(support.entries(i).filter_map(entry));
    }
    Ok(entries)
}

fn sparse_real<T: Real>(
    support: &Support,
    values: &[T],
    options: &AssignOptions,
    control: &Control,
) -> Result<Vec<u32>> {
    let magnitude = checked_magnitude(values, options, |at| support.pair(at))?;
    let scale = safe_scale(magnitude);
    let length = |value: T| Some(value.to_f64() * options.sign() * scale).filter(|c| c.is_finite());
    let limit = options.limit()?.map(|limit| tame_limit(limit, magnitude, support.rows) * scale);
    let entries = sparse_entries(support, values, length)?;
    sparse::solve([support.rows, support.columns], entries, limit, control)
}

/// The integers as floats, if every sum that a search forms is then exact.
fn exact_floats<T: Copy + Sync + Into<i128>>(values: &[T], side: usize) -> Option<Vec<f64>> {
    let mut floats = on_huge_pages(vec![0.0; values.len()]);
    let ceiling = (1 << 46) / side.max(1) as u64;
    let fits = |(floats, values): (&mut [f64], &[T])| {
        let mut bits = 0;
        for (float, &value) in floats.iter_mut().zip(values) {
            (*float, bits) =
                (value.into() as i64 as f64, bits | value.into().unsigned_abs() as u64);
        }
        bits < ceiling
    };
    let is_exact = if values.len() <= ONE_THREAD_UP_TO {
        fits((&mut floats, values))
    } else {
        let parts = floats.chunks_mut(ONE_THREAD_UP_TO).zip(values.chunks(ONE_THREAD_UP_TO));
        !blocks::map(parts.collect(), fits).contains(&false)
    };
    is_exact.then_some(floats)
}

fn sparse_integer<T: Copy + Into<i128>>(
    support: &Support,
    values: &[T],
    options: &AssignOptions,
    control: &Control,
) -> Result<Vec<u32>> {
    // Sixteen binary places leave room for a limit between two integers.
    const ONE: i128 = 1 << 16;
    let limit = options.limit()?.map(|limit| (limit.clamp(-1e30, 1e30) * ONE as f64) as i128);
    let length = |value: T| Some(value.into() * options.sign() as i128 * ONE);
    let entries = sparse_entries(support, values, length)?;
    sparse::solve([support.rows, support.columns], entries, limit, control)
}

macro_rules! impl_cost {
    (floats: $($float:ty),*; integers: $($integer:ty),*) => {
        $(impl Cost for $float {
            fn solve_dense(
                cost: ArrayView2<Self>,
                options: &AssignOptions,
                scratch: &mut Scratch<Self>,
                control: &Control,
            ) -> Result<Vec<u32>> {
                dense_real(cost, options, 0.0, scratch, control)
            }

            fn solve_sparse(
                support: &Support,
                values: &[Self],
                options: &AssignOptions,
                control: &Control,
            ) -> Result<Vec<u32>> {
                sparse_real(support, values, options, control)
            }

            fn total(values: impl Iterator<Item = Self>) -> Objective {
                Objective::Real(values.fold(0.0, |sum, value| sum + f64::from(value)))
            }
        })*
        $(impl Cost for $integer {
            fn solve_dense(
                cost: ArrayView2<Self>,
                options: &AssignOptions,
                scratch: &mut Scratch<Self>,
                control: &Control,
            ) -> Result<Vec<u32>> {
                check_size(cost.dim(), 16)?;
                let values: Cow<[Self]> = crate::layout::row_major(cost);
                let floats = exact_floats(&values, cost.nrows().min(cost.ncols()));
                match floats.and_then(|floats| Array2::from_shape_vec(cost.dim(), floats).ok()) {
                    Some(cost) => {
                        let mut own = Scratch { workspace: std::mem::take(&mut scratch.workspace), end: Vec::new() };
                        let partners = dense_real(cost.view(), options, 1.0, &mut own, control);
                        scratch.workspace = own.workspace;
                        partners
                    }
                    None => {
                        let support = Support::dense(cost.nrows(), cost.ncols());
                        sparse_integer(&support, &values, options, control)
                    }
                }
            }

            fn solve_sparse(
                support: &Support,
                values: &[Self],
                options: &AssignOptions,
                control: &Control,
            ) -> Result<Vec<u32>> {
                match exact_floats(values, support.rows.min(support.columns)) {
                    Some(floats) => sparse_real(support, &floats, options, control),
                    None => sparse_integer(support, values, options, control),
                }
            }

            fn total(values: impl Iterator<Item = Self>) -> Objective {
                Objective::Integer(values.map(i128::from).sum())
            }
        })*
    };
}

impl_cost!(floats: f32, f64; integers: i64, u64);
