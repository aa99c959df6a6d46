//! Rounds in which each row without a column bids for its best one.
//!
//! A bid is the highest price at which the column stays the row's best, so the pairs that it makes are optimal.

use homolog_kernels::assignment::{Bid, Costs};
use homolog_kernels::scan::set_bits;
use homolog_kernels::{Real, blocks};

use super::duals::Duals;
use super::passes::{self, Check};
use crate::Result;
use crate::matching::NONE;

#[derive(Default)]
pub(super) struct Bids {
    open: Vec<Bid>,
    /// The bids of the next round, of which only the rows are known.
    outbid: Vec<Bid>,
}

impl Bids {
    /// Makes every row's first bid. Returns the largest magnitude that `check` gives.
    pub fn open<T: Real>(
        &mut self,
        costs: &Costs<T>,
        prices: &[f64],
        check: impl Check,
    ) -> Result<f64> {
        self.open.clear();
        self.open.extend((0..costs.rows as u32).map(Bid::of));
        let height = passes::height(costs.rows, costs.columns);
        passes::read(costs, (height, self.open.chunks_mut(height)), check, |bids, rows| {
            let first = rows.start - bids[0].row as usize;
            costs.bid(prices, &mut bids[first..][..rows.len()]);
        })
    }

    /// Holds rounds while they place many of their bidders. Returns how many rows still want a column.
    pub fn settle<T: Real>(
        &mut self,
        costs: &Costs<T>,
        limit: f64,
        duals: &mut Duals<f64>,
    ) -> usize {
        loop {
            self.accept(costs, limit, duals);
            let waiting = self.outbid.len();
            if waiting == 0 || 4 * waiting > 3 * self.open.len() {
                return waiting;
            }
            std::mem::swap(&mut self.open, &mut self.outbid);
            match passes::height(waiting, costs.columns) {
                height if height >= waiting => costs.bid(&duals.prices, &mut self.open),
                height => drop(blocks::map(self.open.chunks_mut(height).collect(), |bids| {
                    costs.bid(&duals.prices, bids);
                })),
            }
        }
    }

    fn accept<T: Real>(&mut self, costs: &Costs<T>, limit: f64, duals: &mut Duals<f64>) {
        self.outbid.clear();
        for &Bid { row, column, price, lead } in &self.open {
            let (i, mut j) = (row as usize, column as usize);
            let least = costs.get(i, j) + price;
            let room = limit - least;
            // NaN: every column is forbidden.
            if room.is_nan() || room < 0.0 {
                continue;
            }
            let mut offer =
                price + Some(lead.min(room)).filter(|raise| raise.is_finite()).unwrap_or(0.0);
            if duals.owners[j] != NONE && offer <= duals.prices[j] {
                let equal = (lead == 0.0).then(|| free_column_at(costs, i, least, duals));
                let Some(equal) = equal.flatten() else {
                    self.outbid.push(Bid::of(row));
                    continue;
                };
                (j, offer) = (equal, duals.prices[equal]);
            }
            if let Some(partner) = duals.partners.get_mut(duals.owners[j] as usize) {
                *partner = NONE;
                self.outbid.push(Bid::of(duals.owners[j]));
            }
            duals.take(i, j);
            duals.prices[j] = offer;
        }
    }
}

/// The first free column that `row` values at `value`.
fn free_column_at<T: Real>(
    costs: &Costs<T>,
    row: usize,
    value: f64,
    duals: &Duals<f64>,
) -> Option<usize> {
    let words = duals.free.iter().enumerate();
    let mut free = words.flat_map(|(word, &bits)| set_bits(bits).map(move |bit| 64 * word + bit));
    free.find(|&j| j < costs.columns && costs.get(row, j) + duals.prices[j] == value)
}
