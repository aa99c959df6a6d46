//! Assignment on a dense matrix with no more rows than columns.

use homolog_kernels::Real;
use homolog_kernels::assignment::{Costs, padded};

use super::auction;
use super::bids::Bids;
use super::duals::Duals;
use super::passes::{self, Check, trusted};
use super::search::{Candidates, Search};
use super::shortlists::Shortlists;
use crate::matching::{NONE, pairs_of};
use crate::{Control, Result, statistics};

/// Below this many columns, a vector scan of whole rows beats lists and a heap.
const SHORTLISTS_FROM: usize = 400;

/// Scratch that a batch reuses.
#[derive(Default)]
pub(super) struct Workspace {
    pub duals: Duals<f64>,
    bids: Bids,
}

/// What the first pass over a matrix found. It is the only pass that most wide matrices need.
pub(super) struct Survey<'a, T> {
    /// The largest that the check gave.
    pub magnitude: f64,
    found: Found<'a, T>,
}

enum Found<'a, T> {
    /// Prices that make each column's least value zero. They suit only a problem that matches every column.
    Prices,
    Bids,
    Lists(Shortlists<'a, T>),
}

impl Workspace {
    /// Starts afresh, with a pass that uses no row before `check` has accepted it.
    pub fn survey<'a, T: Real>(
        &mut self,
        costs: &'a Costs<T>,
        has_limit: bool,
        check: impl Check,
    ) -> Result<Survey<'a, T>> {
        self.duals.reset(costs.rows, costs.columns);
        let (found, magnitude) = if costs.rows == costs.columns && !has_limit {
            (Found::Prices, self.reduce_columns(costs, check)?)
        } else if costs.columns < SHORTLISTS_FROM || costs.columns >= 2 * costs.rows {
            (Found::Bids, self.bids.open(costs, &self.duals.prices, check)?)
        } else {
            let (lists, magnitude) = Shortlists::new(costs, &self.duals.prices, check)?;
            (Found::Lists(lists), magnitude)
        };
        Ok(Survey { magnitude, found })
    }

    /// Leaves the answer in `self.duals`. All costs are multiples of `grain`, which may be zero.
    pub fn solve<T: Real>(
        &mut self,
        costs: &Costs<T>,
        survey: Survey<T>,
        (limit, grain): (Option<f64>, f64),
        control: &Control,
    ) -> Result<()> {
        let is_small = costs.columns < SHORTLISTS_FROM;
        match survey.found {
            Found::Lists(mut lists) => return self.search(costs, &mut lists, limit, control),
            Found::Prices if !is_small => return self.solve_square(costs, grain, control),
            Found::Prices => drop(self.bids.open(costs, &self.duals.prices, trusted)?),
            Found::Bids => {}
        }
        // Among many spare columns, most rows win one, and the rest need a short path.
        let waiting = self.bids.settle(costs, limit.unwrap_or(f64::INFINITY), &mut self.duals);
        if is_small || waiting <= costs.rows / 16 {
            return self.finish(costs, 0, limit, control);
        }
        self.duals.reset(costs.rows, costs.columns);
        let mut lists = Shortlists::new(costs, &self.duals.prices, trusted)?.0;
        self.search(costs, &mut lists, limit, control)
    }

    fn solve_square<T: Real>(
        &mut self,
        costs: &Costs<T>,
        grain: f64,
        control: &Control,
    ) -> Result<()> {
        let mut lists = Shortlists::new(costs, &self.duals.prices, trusted)?.0;
        if self.needs_auction(&lists) {
            let spread = price_spread(&lists, &self.duals);
            auction::raise_prices(&mut lists, &mut self.duals, (spread, grain), control)?;
            self.search(costs, &mut lists, None, control)?;
            if !self.duals.stranded.is_empty() || self.prices_kept_precision(costs) {
                return Ok(());
            }
            self.survey(costs, false, trusted)?;
            lists = Shortlists::new(costs, &self.duals.prices, trusted)?.0;
        }
        self.search(costs, &mut lists, None, control)
    }

    /// Sets the prices that make each column's least value zero.
    fn reduce_columns<T: Real>(&mut self, costs: &Costs<T>, check: impl Check) -> Result<f64> {
        let (minima, height) =
            (&mut self.duals.prices[..], passes::height(costs.rows, costs.columns));
        minima.fill(f64::INFINITY);
        let mut others = vec![f64::INFINITY; (costs.rows - 1) / height * minima.len()];
        let parts = std::iter::once(&mut *minima).chain(others.chunks_mut(padded(costs.columns)));
        let magnitude = passes::read(costs, (height, parts), check, |part, rows| {
            costs.column_minima(rows, part)
        })?;
        for part in others.chunks(minima.len()) {
            minima.iter_mut().zip(part).for_each(|(least, &value)| *least = least.min(value));
        }
        let (prices, padding) = minima.split_at_mut(costs.columns);
        prices.iter_mut().for_each(|p| *p = if p.is_finite() { -*p } else { 0.0 });
        padding.fill(f64::INFINITY);
        Ok(magnitude)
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
