//! Row scans for dense linear assignment.
//!
//! A row values a column at its cost plus the column's price. Arrays over columns are padded to whole
//! vectors, with infinite prices in the padding, so no loop here has a scalar tail.

use fearless_simd::{f64x8, prelude::*, u64x8};

use crate::Real;
use crate::real::widen;

/// No row, or no column.
pub const NONE: u32 = u32::MAX;
const LANE_INDEX: [u64; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// The length of an array over `columns` columns.
#[inline]
pub fn padded(columns: usize) -> usize {
    columns.next_multiple_of(8)
}

/// A row-major cost matrix, read as `factor` times its values. It holds neither NaN nor −∞.
pub struct Costs<'a, T> {
    values: &'a [T],
    /// The last values and then zeros, for the rows whose last vector would overrun `values`.
    end: &'a [T],
    end_from: usize,
    pub rows: usize,
    pub columns: usize,
    factor: f64,
}

impl<'a, T: Real> Costs<'a, T> {
    pub fn new(values: &'a [T], columns: usize, factor: f64, end: &'a mut Vec<T>) -> Self {
        let end_from = values.len().saturating_sub(padded(columns));
        end.clear();
        end.reserve(padded(columns) + 8);
        end.extend_from_slice(&values[end_from..]);
        end.extend_from_slice(&[T::ZERO; 8]);
        Self { values, end, end_from, rows: values.len() / columns, columns, factor }
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.values[row * self.columns + column].to_f64() * self.factor
    }

    /// A row as whole vectors; the padding holds whatever follows the row.
    #[inline(always)]
    fn row(&self, row: usize) -> &[[T; 8]] {
        let (start, length) = (row * self.columns, padded(self.columns));
        match self.values.get(start..start + length) {
            Some(values) => values.as_chunks().0,
            None => self.end[start - self.end_from..][..length].as_chunks().0,
        }
    }

    #[inline(always)]
    fn value<S: Simd>(&self, simd: S, costs: &[T; 8], prices: &[f64; 8]) -> f64x8<S> {
        widen(simd, costs).mul_add(self.factor, f64x8::load_array_ref(simd, prices))
    }

    /// Lowers `minima` to each column's least cost among `rows`.
    pub fn column_minima(&self, rows: std::ops::Range<usize>, minima: &mut [f64]) {
        with_simd!(simd => for row in rows {
            for (costs, least) in self.row(row).iter().zip(minima.as_chunks_mut().0) {
                (widen(simd, costs) * self.factor).min(f64x8::load_array_ref(simd, least)).store_array(least);
            }
        })
    }

    /// Completes each bid from its row.
    pub fn bid(&self, prices: &[f64], bids: &mut [Bid]) {
        with_simd!(simd => for bid in bids {
            let mut best = f64x8::splat(simd, f64::INFINITY);
            let mut second = best;
            let mut index = u64x8::load_array(simd, LANE_INDEX);
            let mut best_index = index;
            for (costs, prices) in self.row(bid.row as usize).iter().zip(prices.as_chunks().0) {
                let value = self.value(simd, costs, prices);
                best_index = value.simd_lt(best).select(index, best_index);
                second = second.min(best.max(value));
                best = best.min(value);
                index += 8;
            }
            let least = best.reduce_min();
            let lane = best.simd_eq(least).to_bitmask().trailing_zeros();
            let winner = u64x8::load_array(simd, LANE_INDEX).simd_eq(u64::from(lane));
            let runner_up = winner.select(second, best).reduce_min();
            let column = best_index.as_slice()[lane as usize % 8];
            (bid.column, bid.price, bid.lead) = (column as u32, prices[column as usize], runner_up - least);
        })
    }

    /// Appends about `count` (at most 32) of the row's best columns, with their costs, to `out`.
    /// Returns a value that no other column undercuts.
    pub fn shortlist(
        &self,
        row: usize,
        prices: &[f64],
        count: usize,
        out: &mut Vec<(u32, f64)>,
    ) -> f64 {
        let (costs, prices) = (self.row(row), prices.as_chunks::<8>().0);
        with_simd!(simd => {
            // Of 32 interleaved groups, at least `count` have a member within the `count`-th least minimum.
            let mut minima = [f64x8::splat(simd, f64::INFINITY); 4];
            let ((cost_runs, cost_tail), (price_runs, price_tail)) = (costs.as_chunks::<4>(), prices.as_chunks::<4>());
            for (costs, prices) in cost_runs.iter().zip(price_runs) {
                for g in 0..4 {
                    minima[g] = minima[g].min(self.value(simd, &costs[g], &prices[g]));
                }
            }
            for (costs, prices) in cost_tail.iter().zip(price_tail) {
                minima[0] = minima[0].min(self.value(simd, costs, prices));
            }
            let bound = smallest(simd, minima, count);
            let all_tie = minima[0].min(minima[1]).min(minima[2].min(minima[3])).reduce_min() == bound;

            // Ties start at the diagonal, so that rows of equal costs do not all list the same columns.
            let (words, diagonal) = (costs.len().div_ceil(8), row % self.columns);
            let mut ties_left = if bound < f64::INFINITY { count } else { 0 };
            let mut word = diagonal / 64;
            for _ in 0..words {
                if all_tie && ties_left == 0 {
                    break;
                }
                let mut bits = 0u64;
                for (v, (costs, prices)) in costs[8 * word..].iter().zip(&prices[8 * word..]).take(8).enumerate() {
                    let value = self.value(simd, costs, prices);
                    let within = if ties_left > 0 { value.simd_le(bound) } else { value.simd_lt(bound) };
                    bits |= within.to_bitmask() << (8 * v);
                }
                bits = bits.rotate_right(diagonal as u32);
                while bits != 0 && !(all_tie && ties_left == 0) {
                    let column = 64 * word + (bits.trailing_zeros() as usize + diagonal) % 64;
                    bits &= bits - 1;
                    let cost = self.get(row, column);
                    let tie = cost + prices.as_flattened()[column] == bound;
                    if !tie || ties_left > 0 {
                        ties_left -= usize::from(tie);
                        out.push((column as u32, cost));
                    }
                }
                word = if word + 1 == words { 0 } else { word + 1 };
            }
            bound
        })
    }

    /// Dijkstra's search from the unmatched row `start` to the nearest free column, or to a row that
    /// gives up its column at the cost `limit`. Among equals it takes a free column, then the first.
    ///
    /// `owners` gives each column's row, and `free` has a bit set for each column without one.
    pub fn shortest_path(
        &self,
        start: usize,
        prices: &[f64],
        (owners, free): (&[u32], &[u64]),
        limit: f64,
        tree: &mut Tree<f64>,
    ) -> PathEnd<f64> {
        tree.settled.clear();
        let (distances, parents) =
            (tree.distances.as_chunks_mut::<8>().0, tree.parents.as_chunks_mut::<8>().0);
        let settled = &mut tree.settled;
        with_simd!(simd => {
            for distance in distances.iter_mut() {
                f64x8::splat(simd, f64::INFINITY).store_array(distance);
            }
            let (mut row, mut column, mut offset) = (start, usize::MAX, 0.0);
            let mut exit = (f64::INFINITY, start);
            loop {
                if limit + offset < exit.0 {
                    exit = (limit + offset, row);
                }
                let mut index = u64x8::load_array(simd, LANE_INDEX);
                let mut nearest = f64x8::splat(simd, f64::INFINITY);
                let scanned = self.row(row).iter().zip(prices.as_chunks().0);
                for ((costs, prices), (distance, parent)) in scanned.zip(distances.iter_mut().zip(parents.iter_mut())) {
                    // A settled column's distance is NaN, which loses every comparison.
                    let known = index.simd_eq(column as u64).select(f64x8::splat(simd, f64::NAN), f64x8::load_array_ref(simd, distance));
                    let through = self.value(simd, costs, prices) + offset;
                    let shorter = through.simd_lt(known);
                    let known = shorter.select(through, known);
                    known.store_array(distance);
                    shorter.select(u64x8::splat(simd, row as u64), u64x8::load_array_ref(simd, parent)).store_array(parent);
                    nearest = known.simd_lt(nearest).select(known, nearest);
                    index += 8;
                }
                let distance = nearest.reduce_min();
                if exit.0 < distance {
                    return PathEnd::Row(exit.1, exit.0);
                } else if distance == f64::INFINITY {
                    return PathEnd::Unreachable;
                }
                column = usize::MAX;
                for (word, (block, &free)) in distances.chunks(8).zip(free).enumerate() {
                    let mut bits = 0;
                    for (v, known) in block.iter().enumerate() {
                        bits |= f64x8::load_array_ref(simd, known).simd_eq(distance).to_bitmask() << (8 * v);
                    }
                    if bits & free != 0 {
                        return PathEnd::Column(64 * word + (bits & free).trailing_zeros() as usize, distance);
                    }
                    let first = 64 * word + bits.trailing_zeros() as usize;
                    column = column.min(std::hint::select_unpredictable(bits != 0, first, usize::MAX));
                }
                settled.push((column as u32, distance));
                row = owners[column] as usize;
                offset = distance - (self.get(row, column) + prices[column]);
            }
        })
    }
}

/// The `rank`-th smallest of 32 values, counting from one.
#[inline(always)]
fn smallest<S: Simd>(simd: S, values: [f64x8<S>; 4], rank: usize) -> f64 {
    let zero = f64x8::splat(simd, 0.0);
    let mut below = [zero; 4];
    for group in &values {
        for &other in group.as_slice() {
            for g in 0..4 {
                below[g] = values[g].simd_gt(other).select(below[g] + 1.0, below[g]);
            }
        }
    }
    let mut largest = f64x8::splat(simd, f64::NEG_INFINITY);
    for g in 0..4 {
        largest = below[g].simd_lt(rank as f64).select(largest.max(values[g]), largest);
    }
    largest.reduce_max()
}

/// A row's best column, that column's price at the time, and its lead over the second best.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bid {
    pub row: u32,
    pub column: u32,
    pub price: f64,
    pub lead: f64,
}

impl Bid {
    /// A bid that is still to be made.
    #[inline]
    pub fn of(row: u32) -> Self {
        Self { row, column: NONE, price: 0.0, lead: 0.0 }
    }
}

/// What a shortest-path search leaves behind.
#[derive(Debug, Default)]
pub struct Tree<W> {
    /// Scratch, by column.
    pub distances: Vec<W>,
    /// The row from which each column was reached.
    pub parents: Vec<u64>,
    /// The matched columns that the search passed, with their distances.
    pub settled: Vec<(u32, W)>,
}

/// Where a shortest path ends, and its length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathEnd<W> {
    /// At a free column.
    Column(usize, W),
    /// At a row that is better left unmatched.
    Row(usize, W),
    Unreachable,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    fn prices(columns: usize) -> Vec<f64> {
        let mut prices: Vec<_> = random_values(columns, 9).into_iter().map(f64::from).collect();
        prices.resize(padded(columns), f64::INFINITY);
        prices
    }

    #[test]
    fn scans_equal_plain_loops() {
        for columns in [2, 9, 64, 203] {
            let (values, prices, mut end) =
                (random_values(5 * columns, 1), prices(columns), vec![]);
            let costs = Costs::new(&values, columns, -1.0, &mut end);
            let (mut minima, mut best) =
                (vec![f64::INFINITY; padded(columns)], [0, 1, 2, 3, 4].map(Bid::of));
            costs.column_minima(0..5, &mut minima);
            costs.bid(&prices, &mut best);
            for (j, &least) in minima[..columns].iter().enumerate() {
                assert_eq!(least, (0..5).map(|i| costs.get(i, j)).fold(0.0, f64::min));
            }
            for (i, &best) in best.iter().enumerate() {
                let value = |j: u32| costs.get(i, j as usize) + prices[j as usize];
                let mut order: Vec<u32> = (0..columns as u32).collect();
                order.sort_by(|&a, &b| value(a).total_cmp(&value(b)));
                assert_eq!((best.column, best.price), (order[0], prices[order[0] as usize]));
                assert_eq!(best.lead, value(order[1]) - value(order[0]));

                let mut listed = vec![];
                let bound = costs.shortlist(i, &prices, 6, &mut listed);
                assert!(listed.len() >= columns.min(6));
                for j in order {
                    let is_listed = listed.contains(&(j, costs.get(i, j as usize)));
                    assert_eq!(is_listed, value(j) <= bound);
                }
            }
        }
    }

    #[test]
    fn a_path_moves_the_owner_aside_or_stops_at_the_limit() {
        let (values, mut end) = ([1.0, 2.0, 1.0, 5.0], vec![]);
        let costs = Costs::new(&values, 2, 1.0, &mut end);
        let mut prices = [f64::INFINITY; 8];
        prices[..2].fill(0.0);
        let mut tree = Tree { distances: vec![0.0; 8], parents: vec![0; 8], settled: vec![] };
        let mut search =
            |limit| costs.shortest_path(1, &prices, (&[0, NONE], &[0b10]), limit, &mut tree);
        assert_eq!(search(1.5), PathEnd::Row(1, 1.5));
        assert_eq!(search(f64::INFINITY), PathEnd::Column(1, 2.0));
        assert_eq!((&tree.parents[..2], &tree.settled[..]), (&[1, 0][..], &[(0, 1.0)][..]));
    }
}
