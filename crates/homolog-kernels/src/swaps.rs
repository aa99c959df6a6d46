//! The table of what each swap would gain in a quadratic assignment.
//!
//! Row i holds the swaps of i with the later items. Every other entry is −∞, and stays so.

use faer::{MatMut, MatRef};
use fearless_simd::{f32x16, prelude::*};

use crate::aligned::Aligned;
use crate::packed::load;
use crate::tile::LANES;

/// Rows that are padded to whole vectors.
pub struct Table {
    values: Aligned,
    pub width: usize,
}

impl Table {
    pub fn new(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f32) -> Self {
        let width = columns.next_multiple_of(LANES);
        let mut values = Aligned::zeros(rows * width);
        for (i, row) in values.chunks_mut(width).enumerate() {
            row[..columns].iter_mut().enumerate().for_each(|(j, out)| *out = entry(i, j));
        }
        Self { values, width }
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f32] {
        &self.values[i * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn values(&mut self) -> &mut [f32] {
        &mut self.values
    }

    /// Adds the product of row k of `a`, as a column, and row `rows[k]` of `b`, for each k.
    pub fn add_outers(&mut self, a: &Self, b: &Self, rows: &[u32]) {
        let (n, width) = (rows.len(), self.width);
        let chosen: Vec<f32> = rows.iter().flat_map(|&row| b.row(row as usize)).copied().collect();
        let a = MatRef::from_row_major_slice(&a.values[..n * width], n, width).subcols(0, n);
        let out = MatMut::from_row_major_slice_mut(&mut self.values[..n * width], n, width);
        crate::dense::add_matrix_product(
            out,
            a.transpose(),
            MatRef::from_row_major_slice(&chosen, n, width),
        );
    }

    /// Adds the product of the column `u` and the padded row `w`.
    pub fn add_outer(&mut self, u: &[f32], w: &[f32]) {
        let rows = self.values.chunks_exact_mut(self.width).zip(u).filter(|row| *row.1 != 0.0);
        with_simd!(simd => for (row, &u) in rows {
            for (out, w) in row.as_chunks_mut::<LANES>().0.iter_mut().zip(w.as_chunks::<LANES>().0) {
                f32x16::load_array_ref(simd, w).mul_add(u, f32x16::load_array_ref(simd, out)).store_array(out);
            }
        })
    }

    /// Subtracts (uᵢ − uⱼ)(vᵢ − vⱼ) from each swap, and finds the best above `bar` that is `allowed`.
    pub fn lower(
        &mut self,
        [u, v]: [&[f32]; 2],
        mut bar: f32,
        allowed: impl Fn([usize; 2], f32) -> bool,
    ) -> Option<[usize; 2]> {
        let (width, mut best) = (self.width, None);
        let (u, v) = (&u[..width], &v[..width]);
        with_simd!(simd => for (i, row) in self.values.chunks_exact_mut(width).enumerate() {
            let own = [f32x16::splat(simd, u[i]), f32x16::splat(simd, v[i])];
            let (first, mut highest) = ((i + 1) / LANES * LANES, f32x16::splat(simd, f32::NEG_INFINITY));
            let others = u[first..].as_chunks::<LANES>().0.iter().zip(v[first..].as_chunks::<LANES>().0);
            for (out, (u, v)) in row[first..].as_chunks_mut::<LANES>().0.iter_mut().zip(others) {
                let factors = [own[0] - f32x16::load_array_ref(simd, u), f32x16::load_array_ref(simd, v) - own[1]];
                let gains = factors[0].mul_add(factors[1], f32x16::load_array_ref(simd, out));
                gains.store_array(out);
                highest = highest.max(gains);
            }
            if highest.simd_gt(bar).any_true() {
                for at in (first..width).step_by(LANES) {
                    let mut lanes = load(simd, row, at).simd_gt(bar).to_bitmask();
                    while lanes != 0 {
                        let j = at + lanes.trailing_zeros() as usize;
                        lanes &= lanes - 1;
                        if row[j] > bar && allowed([i, j], row[j]) {
                            (bar, best) = (row[j], Some([i, j]));
                        }
                    }
                }
            }
        });
        best
    }

    /// Reads on from the swap `after`, round and round, to the first whose gain exceeds `scale` times its
    /// value of `noise`. Also counts the entries read, which are at most as many as `noise` has.
    pub fn next_above(
        &self,
        after: [usize; 2],
        scale: f32,
        noise: &[f32],
    ) -> (Option<[usize; 2]>, usize) {
        let ([mut i, j], rows) = (after, self.values.len() / self.width);
        let (mut at, mut passed) = (j / LANES * LANES, j % LANES + 1);
        with_simd!(simd => {
            for (count, noise) in noise.as_chunks::<LANES>().0.iter().enumerate() {
                let bars = f32x16::load_array_ref(simd, noise) * scale;
                let lanes = load(simd, self.row(i), at).simd_gt(bars).to_bitmask() >> passed << passed;
                if lanes != 0 {
                    let lane = lanes.trailing_zeros() as usize;
                    return (Some([i, at + lane]), count * LANES + lane - j % LANES);
                }
                (at, passed) = (at + LANES, 0);
                if at == self.width {
                    i = if i + 1 < rows { i + 1 } else { 0 };
                    at = i / LANES * LANES;
                }
            }
            (None, noise.len())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn updates_and_searches_equal_plain_loops() {
        let (values, u, v) =
            (random_values(20 * 48, 1), random_values(48, 2), random_values(48, 3));
        let first = |i: usize, j: usize| {
            if i < j && j < 37 { values[i * 48 + j] } else { f32::NEG_INFINITY }
        };
        let wanted = |[i, j]: [usize; 2]| first(i, j) - (u[i] - u[j]) * (v[i] - v[j]);
        let (mut table, all) =
            (Table::new(20, 48, first), (0..20 * 48).map(|at| [at / 48, at % 48]));
        let best = all
            .clone()
            .filter(|pair| pair[1] % 2 == 0)
            .max_by(|&a, &b| wanted(a).total_cmp(&wanted(b)));
        assert_eq!(table.lower([&u, &v], f32::MIN, |pair, _| pair[1] % 2 == 0), best);
        assert!(all.clone().all(|[i, j]| table.row(i)[j] == wanted([i, j])
            || (table.row(i)[j] - wanted([i, j])).abs() < 1e-6));
        let next = all.cycle().skip(19 * 48 + 31).find(|&pair| wanted(pair) > 1.1);
        assert_eq!(table.next_above([19, 30], 0.5, &[2.2; 2000]).0, next);
        assert_eq!(table.next_above([0, 0], 1.0, &[9.0; 64]), (None, 64));

        let mut table = Table::new(2, 16, |i, j| (i + j) as f32);
        table.add_outer(&[0.0, 2.0], &[3.0; 16]);
        assert_eq!([table.row(0)[5], table.row(1)[5]], [5.0, 12.0]);
    }
}
