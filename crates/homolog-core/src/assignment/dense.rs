//! Assignment on a dense matrix with no more rows than columns.

use homolog_kernels::assignment::{Costs, padded};
use homolog_kernels::scan::set_bits;
use homolog_kernels::{Real, blocks};

use super::auction;
use super::duals::Duals;
use super::search::{Candidates, Search};
use super::shortlists::{Shortlists, height};
use crate::matching::{NONE, pairs_of};
use crate::{Control, Result, statistics};

/// Below this many columns, a vector scan of whole rows beats lists and a heap.
const SHORTLISTS_FROM: usize = 400;

/// A matrix of this many entries stays in the cache, where one more pass over it is cheap.
const CACHED: usize = 1 << 20;

/// Scratch that a batch reuses.
#[derive(Default)]
pub(super) struct Workspace {
    pub duals: Duals<f64>,
    best: Vec<(u32, f64)>,
}

impl Workspace {
    /// Leaves the answer in `self.duals`. All costs are multiples of `grain`, which may be zero.
    pub fn solve<T: Real>(
        &mut self,
        costs: &Costs<T>,
        limit: Option<f64>,
        grain: f64,
        control: &Control,
    ) -> Result<()> {
        // Only if every column ends up matched may prices start anywhere but at zero.
        let square = costs.rows == costs.columns && limit.is_none();
        self.start(costs, square);
        if costs.columns < SHORTLISTS_FROM {
            self.claim_best_columns(costs, limit.unwrap_or(f64::INFINITY));
            return self.finish(costs, 0, limit, control);
        }
        // Among many spare columns, most rows get their best one, and the rest a short path.
        if costs.columns >= 2 * costs.rows && costs.rows * costs.columns <= CACHED {
            self.claim_best_columns(costs, limit.unwrap_or(f64::INFINITY));
            if pairs_of(&self.duals.partners).count() >= costs.rows * 3 / 4 {
                return self.finish(costs, 0, limit, control);
            }
            self.start(costs, square);
        }
        let mut lists = Shortlists::new(costs, &self.duals.prices);
        if square && self.needs_auction(&lists) {
            let spread = price_spread(&lists, &self.duals);
            auction::raise_prices(&mut lists, &mut self.duals, (spread, grain), control)?;
            self.search(costs, &mut lists, limit, control)?;
            if !self.duals.stranded.is_empty() || self.prices_kept_precision(costs) {
                return Ok(());
            }
            self.start(costs, square);
            lists = Shortlists::new(costs, &self.duals.prices);
        }
        self.search(costs, &mut lists, limit, control)
    }

    /// Starts afresh; with `reduce`, at prices that make each column's least value zero.
    fn start<T: Real>(&mut self, costs: &Costs<T>, reduce: bool) {
        self.duals.reset(costs.rows, costs.columns);
        if !reduce {
            return;
        }
        let minima = &mut self.duals.prices;
        minima.fill(f64::INFINITY);
        let height = height(costs);
        if height >= costs.rows {
            costs.column_minima(0..costs.rows, minima);
        } else {
            let parts = blocks::map((0..costs.rows).step_by(height).collect(), |first| {
                let mut part = vec![f64::INFINITY; padded(costs.columns)];
                costs.column_minima(first..costs.rows.min(first + height), &mut part);
                part
            });
            for part in parts {
                minima.iter_mut().zip(part).for_each(|(least, value)| *least = least.min(value));
            }
        }
        let (prices, padding) = minima.split_at_mut(costs.columns);
        prices.iter_mut().for_each(|p| *p = if p.is_finite() { -*p } else { 0.0 });
        padding.fill(f64::INFINITY);
    }

    /// Gives each column to the row that wants it most, at the highest price that row would pay.
    fn claim_best_columns<T: Real>(&mut self, costs: &Costs<T>, limit: f64) {
        let duals = &mut self.duals;
        costs.best_columns(&duals.prices, &mut self.best);
        for row in 0..costs.rows {
            let (j, lead) = (self.best[row].0 as usize, self.best[row].1);
            let room = limit - (costs.get(row, j) + duals.prices[j]);
            // NaN: every column is forbidden.
            if room >= 0.0 {
                let (lead, owner) = (lead.min(room), duals.owners[j]);
                self.best[row].1 = if lead.is_finite() { lead } else { 0.0 };
                let wins = owner == NONE || self.best[row].1 > self.best[owner as usize].1;
                duals.owners[j] = if wins { row as u32 } else { owner };
            }
        }
        for j in 0..costs.columns {
            if let Some(&(_, lead)) = self.best.get(duals.owners[j] as usize) {
                duals.take(duals.owners[j] as usize, j);
                duals.prices[j] += lead;
            }
        }
        self.share_ties(costs, limit);
    }

    /// Gives a row that lost one of several best columns the first free one of them, which spares it a search.
    fn share_ties<T: Real>(&mut self, costs: &Costs<T>, limit: f64) {
        let duals = &mut self.duals;
        for (row, &(lost, lead)) in self.best.iter().enumerate() {
            // The lost column is still among the row's best only if its owner did not raise its price.
            let kept_price = || {
                self.best
                    .get(duals.owners[lost as usize] as usize)
                    .is_some_and(|owner| owner.1 == 0.0)
            };
            if lead != 0.0 || duals.partners[row] != NONE || !kept_price() {
                continue;
            }
            let value = |j: usize| costs.get(row, j) + duals.prices[j];
            let least = value(lost as usize);
            let words = duals.free.iter().enumerate();
            let mut free =
                words.flat_map(|(word, &bits)| set_bits(bits).map(move |bit| 64 * word + bit));
            let equal = free.find(|&j| j < costs.columns && value(j) == least);
            if let Some(j) = equal.filter(|_| least < limit) {
                duals.take(row, j);
            }
        }
    }

    /// Whether so many rows want the same columns that searching for each would take long.
    fn needs_auction<T: Real>(&mut self, lists: &Shortlists<T>) -> bool {
        let contested = claim_listed_columns(lists, &mut self.duals);
        self.duals.unmatch_all();
        // Where rows have several best columns, a search soon finds a free one.
        let tied = auction::usual_lead(lists, &self.duals, 0.5).is_none_or(|lead| lead == 0.0);
        contested > self.duals.partners.len() / if tied { 4 } else { 16 }
    }

    /// Searches on the lists while they spare most of the matrix, and on whole rows after that.
    fn search<T: Real>(
        &mut self,
        costs: &Costs<T>,
        lists: &mut Shortlists<T>,
        limit: Option<f64>,
        control: &Control,
    ) -> Result<()> {
        if limit.is_none() {
            claim_listed_columns(lists, &mut self.duals);
        }
        let (mut search, mut allowance) = (Search::new(costs.rows), lists.rereads + 4 * costs.rows);
        for row in 0..costs.rows {
            if lists.rereads > allowance {
                return self.finish(costs, row, limit, control);
            } else if self.duals.partners[row] == NONE {
                control.check()?;
                search.augment(row, limit, lists, &mut self.duals);
                allowance += self.duals.tree.settled.len() / 2;
            }
        }
        Ok(())
    }

    /// Matches the unmatched rows from `first` on, scanning whole rows.
    fn finish<T: Real>(
        &mut self,
        costs: &Costs<T>,
        first: usize,
        limit: Option<f64>,
        control: &Control,
    ) -> Result<()> {
        let (duals, limit) = (&mut self.duals, limit.unwrap_or(f64::INFINITY));
        for row in first..costs.rows {
            if duals.partners[row] == NONE {
                control.check()?;
                let columns = (&duals.owners[..], &duals.free[..]);
                let end = costs.shortest_path(row, &duals.prices, columns, limit, &mut duals.tree);
                duals.augment(row, end);
            }
        }
        Ok(())
    }

    /// Huge stand-ins for forbidden pairs can drive an auction's prices so high that the real costs
    /// drown in their rounding.
    fn prices_kept_precision<T: Real>(&self, costs: &Costs<T>) -> bool {
        let paid = pairs_of(&self.duals.partners).map(|[i, j]| costs.get(i, j).abs());
        let highest = statistics::unit(self.duals.prices[..costs.columns].iter().copied());
        highest <= 1e6 * statistics::mean(paid) && highest < 2f64.powi(50)
    }
}

/// Gives each row a best listed column if one is free. Returns how many rows got none.
fn claim_listed_columns(lists: &impl Candidates<f64>, duals: &mut Duals<f64>) -> usize {
    let mut contested = 0;
    for row in 0..duals.partners.len() {
        let value = |&(j, cost): &(u32, f64)| cost + duals.prices[j as usize];
        let least = lists.list(row).iter().map(value).fold(lists.bound(row), f64::min);
        let open =
            |entry: &&(u32, f64)| value(entry) == least && duals.owners[entry.0 as usize] == NONE;
        match lists.list(row).iter().find(open) {
            Some(&(j, _)) => duals.take(row, j as usize),
            None => contested += 1,
        }
    }
    contested
}

/// A guess at how far prices must move: the usual span of values on a shortlist, or the gap that
/// separates the worst placed row from its best column.
fn price_spread(lists: &impl Candidates<f64>, duals: &Duals<f64>) -> f64 {
    let least = |row| {
        let values = lists.list(row).iter().map(|&(j, cost)| cost + duals.prices[j as usize]);
        values.reduce(f64::min).map(|least| (row, least))
    };
    let least: Vec<_> = (0..duals.partners.len()).filter_map(least).collect();
    let spans = least.iter().map(|&(row, least)| lists.bound(row) - least);
    let span = statistics::median(spans.filter(|span| span.is_finite())).unwrap_or(0.0);
    least.iter().map(|row| row.1 / 2.0).fold(span, f64::max) / 4.0
}
