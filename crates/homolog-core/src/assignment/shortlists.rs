//! A few cheap candidates for each row of a dense matrix, and a bound on all the others.
//!
//! Prices only rise, so a bound stays true. A search that reaches one reads the whole row again, which
//! keeps the result exact while most of the matrix is read only twice.

use homolog_kernels::assignment::Costs;
use homolog_kernels::{Real, blocks};

use super::search::Candidates;

/// The least length of a list.
const LENGTH: usize = 18;
/// A matrix of up to this many entries is read faster than a second thread wakes.
pub(super) const ONE_THREAD_UP_TO: usize = 2 * blocks::PARALLEL_FROM;

/// The rows of each task.
pub(super) fn height<T>(costs: &Costs<T>) -> usize {
    let is_small = costs.rows * costs.columns <= ONE_THREAD_UP_TO;
    if is_small { costs.rows } else { blocks::rows_per_block(costs.rows, costs.columns) }
}

pub(super) struct Shortlists<'a, T> {
    costs: &'a Costs<'a, T>,
    lists: Vec<(Vec<(u32, f64)>, f64)>,
    /// How often a whole row was read again.
    pub rereads: usize,
}

impl<'a, T: Real> Shortlists<'a, T> {
    pub fn new(costs: &'a Costs<'a, T>, prices: &[f64]) -> Self {
        let rows: Vec<usize> = (0..costs.rows).collect();
        let height = height(costs);
        let lists = blocks::map(rows.chunks(height).collect(), |rows| {
            let list = |&row| {
                let mut list = Vec::with_capacity(LENGTH + 12);
                let bound = costs.shortlist(row, prices, LENGTH, &mut list);
                (list, bound)
            };
            rows.iter().map(list).collect::<Vec<_>>()
        });
        Self { costs, lists: lists.into_iter().flatten().collect(), rereads: 0 }
    }
}

impl<T: Real> Candidates<f64> for Shortlists<'_, T> {
    #[inline]
    fn list(&self, row: usize) -> &[(u32, f64)] {
        &self.lists[row].0
    }

    #[inline]
    fn cost(&self, row: usize, column: u32) -> f64 {
        // The list is in the cache, and the matrix is not.
        let listed = self.list(row).iter().find(|entry| entry.0 == column);
        listed.map_or_else(|| self.costs.get(row, column as usize), |entry| entry.1)
    }

    #[inline]
    fn bound(&self, row: usize) -> f64 {
        self.lists[row].1
    }

    fn refresh(&mut self, row: usize, prices: &[f64]) {
        let (list, bound) = &mut self.lists[row];
        list.clear();
        *bound = self.costs.shortlist(row, prices, LENGTH, list);
        self.rereads += 1;
    }

    fn scan(&mut self, row: usize, prices: &[f64], ceiling: f64, out: &mut Vec<(u32, f64)>) {
        out.clear();
        let entries = (0..self.costs.columns).map(|j| (j as u32, self.costs.get(row, j)));
        out.extend(entries.filter(|&(j, cost)| cost + prices[j as usize] <= ceiling));
        self.rereads += 8;
    }
}
