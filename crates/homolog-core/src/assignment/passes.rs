//! Passes over a dense matrix that check its entries on the way, because memory sets their time.

use std::ops::Range;

use homolog_kernels::assignment::Costs;
use homolog_kernels::blocks;

use crate::Result;

/// A matrix of up to this many entries is read faster than a second thread wakes.
pub(super) const ONE_THREAD_UP_TO: usize = 2 * blocks::PARALLEL_FROM;

/// This many entries are still in the nearest cache when they have been checked.
const RUN: usize = 2048;

/// Gives the largest magnitude in some rows, or refuses them.
pub(super) trait Check: Fn(Range<usize>) -> Result<f64> + Sync {}
impl<F: Fn(Range<usize>) -> Result<f64> + Sync> Check for F {}

/// The check for rows that are known to be usable.
pub(super) fn trusted(_: Range<usize>) -> Result<f64> {
    Ok(0.0)
}

/// How many of `rows` rows go to each task.
pub(super) fn height(rows: usize, columns: usize) -> usize {
    let is_small = rows * columns <= ONE_THREAD_UP_TO;
    if is_small { rows.max(1) } else { blocks::rows_per_block(rows, columns) }
}

/// Shows `work` all rows, a few at a time and after `check`. Returns the largest magnitude.
///
/// `outputs` has one item for each task of `height` rows.
pub(super) fn read<T, O: Send>(
    costs: &Costs<T>,
    (height, mut outputs): (usize, impl Iterator<Item = O>),
    check: impl Check,
    work: impl Fn(&mut O, Range<usize>) + Sync,
) -> Result<f64> {
    let (rows, run) = (costs.rows, (RUN / costs.columns).max(1));
    let task = |(task, mut output): (usize, O)| {
        let (mut first, end, mut largest) = (task * height, rows.min((task + 1) * height), 0f64);
        while first < end {
            let run = first..end.min(first + run);
            (first, largest) = (run.end, largest.max(check(run.clone())?));
            work(&mut output, run);
        }
        Ok(largest)
    };
    if height >= rows {
        return outputs.next().map_or(Ok(0.0), |output| task((0, output)));
    }
    let parts = blocks::map(outputs.enumerate().collect(), task);
    parts.into_iter().try_fold(0.0, |largest: f64, part: Result<f64>| Ok(largest.max(part?)))
}
