//! A few cheap candidates for each row of a dense matrix, and a bound on all the others.
//!
//! Prices only rise, so a bound stays true. A search that reaches one reads the whole row again, which
//! keeps the result exact while most of the matrix is read only twice.

use homolog_kernels::Real;
use homolog_kernels::assignment::Costs;

use super::passes::{self, Check};
use super::search::Candidates;
use crate::Result;

/// The least length of a list.
const LENGTH: usize = 18;

pub(super) struct Shortlists<'a, T> {
    costs: &'a Costs<'a, T>,
    lists: Vec<(Vec<(u32, f64)>, f64)>,
    /// How often a whole row was read again.
    pub rereads: usize,
}

impl<'a, T: Real> Shortlists<'a, T> {
    /// Also returns the largest magnitude that `check` gives.
    pub fn new(costs: &'a Costs<'a, T>, prices: &[f64], check: impl Check) -> Result<(Self, f64)> {
        let (mut lists, height) =
            (vec![(Vec::new(), 0.0); costs.rows], passes::height(costs.rows, costs.columns));
        let magnitude =
            passes::read(costs, (height, lists.chunks_mut(height)), check, |lists, rows| {
                for row in rows {
                    let (list, bound) = &mut lists[row % height];
                    list.reserve_exact(LENGTH + 12);
                    *bound = costs.shortlist(row, prices, LENGTH, list);
                }
            })?;
        Ok((Self { costs, lists, rereads: 0 }, magnitude))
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
