//! Y = Σ A·X·Bᵀ for sparse or dense square A and B and a dense, row-major X.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use fearless_simd::{f32x16, prelude::*};

use crate::blocks;
use crate::memory::on_huge_pages;
use crate::tile::{self, Column, LANES};

/// Tiles that share one walk through a sparse matrix, whose short rows cost more than their sums.
const TILES: usize = 2;

/// A sparse matrix by rows. The products here take square ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Csr {
    /// Row `i` holds the entries `offsets[i]..offsets[i + 1]`.
    pub offsets: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<f32>,
}

impl Csr {
    /// From each row's columns and values, which are about `entries` in all.
    pub fn from_rows(
        rows: impl Iterator<Item = impl IntoIterator<Item = (usize, f32)>>,
        entries: usize,
    ) -> Self {
        let (columns, values) = (
            on_huge_pages(Vec::with_capacity(entries)),
            on_huge_pages(Vec::with_capacity(entries)),
        );
        let mut matrix = Self { offsets: vec![0], columns, values };
        for row in rows {
            row.into_iter().for_each(|(column, value)| {
                matrix.columns.push(column as u32);
                matrix.values.push(value);
            });
            matrix.offsets.push(matrix.columns.len());
        }
        matrix
    }

    /// The matrix with these blocks on its diagonal.
    pub fn stacked<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = Self { offsets: vec![0], ..Self::default() };
        for part in parts {
            let (first, entries) = (all.size() as u32, all.values.len());
            all.offsets.extend(part.offsets.iter().skip(1).map(|offset| entries + offset));
            all.columns.extend(part.columns.iter().map(|column| first + column));
            all.values.extend(&part.values);
        }
        all
    }

    /// A row's columns and values.
    #[inline(always)]
    pub fn entries(&self, i: usize) -> impl Iterator<Item = (usize, f32)> {
        let (columns, values) = self.row(i);
        columns.iter().zip(values).map(|(&column, &value)| (column as usize, value))
    }

    pub fn size(&self) -> usize {
        self.offsets.len().saturating_sub(1)
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> (&[u32], &[f32]) {
        let range = self.offsets[i]..self.offsets[i + 1];
        (&self.columns[range.clone()], &self.values[range])
    }

    pub fn to_dense(&self) -> Vec<f32> {
        let mut dense = vec![0.0; self.size() * self.size()];
        blocks::for_each_row(&mut dense, self.size(), |i, row| {
            let (columns, values) = self.row(i);
            columns.iter().zip(values).for_each(|(&j, value)| row[j as usize] += value);
        });
        dense
    }
}

/// Sets `y` to the sum of A·X·Bᵀ over the sparse pairs `(A, B)`.
pub fn sparse_sandwich(pairs: &[(Csr, Csr)], x: &[f32], y: &mut [f32]) {
    let Some((a, b)) = pairs.first().filter(|_| !y.is_empty()) else { return y.fill(0.0) };
    let columns = b.size();
    let height = blocks::rows_per_block(a.size(), 8 * columns).next_multiple_of(TILES * LANES);
    blocks::map(y.chunks_mut(height * columns).enumerate().collect(), |(block, y)| {
        let mut left_product = vec![0.0; LANES * columns];
        let [mut turned, mut sums] = [(); 2].map(|()| vec![Column::default(); TILES * columns]);
        for (band, y) in y.chunks_mut(TILES * LANES * columns).enumerate() {
            let first = block * height + band * TILES * LANES;
            let mut out: Vec<_> = y.chunks_mut(columns).collect();
            sums.fill(Column::default());
            with_simd!(simd => {
                for (a, b) in pairs {
                    for (start, turned) in (0..out.len()).step_by(LANES).zip(turned.chunks_mut(columns)) {
                        for (i, row) in (start..out.len()).zip(left_product.chunks_mut(columns)) {
                            combine_rows(simd, a.row(first + i), x, row);
                        }
                        let rows = std::array::from_fn(|lane| &left_product[lane * columns..][..columns]);
                        tile::gather(simd, &rows, turned);
                    }
                    if out.len() > LANES {
                        add_right_product::<_, TILES>(simd, b, &turned, &mut sums);
                    } else {
                        add_right_product::<_, 1>(simd, b, &turned, &mut sums);
                    }
                }
                for (sums, out) in sums.chunks(columns).zip(out.chunks_mut(LANES)) {
                    tile::scatter(simd, sums, out);
                }
            });
        }
    });
}

/// Sets `out` to the weighted sum of the chosen rows of `x`.
#[inline(always)]
fn combine_rows<S: Simd>(simd: S, chosen: (&[u32], &[f32]), x: &[f32], out: &mut [f32]) {
    let columns = out.len();
    if columns < LANES {
        out.fill(0.0);
        for (&j, &weight) in chosen.0.iter().zip(chosen.1) {
            let row = &x[j as usize * columns..][..columns];
            out.iter_mut().zip(row).for_each(|(out, value)| *out += weight * value);
        }
        return;
    }
    // Four vectors hide the latency of the additions, and still fit in AVX2's registers.
    for at in (0..columns).step_by(4 * LANES) {
        match (columns - at).div_ceil(LANES) {
            1 => combine_strip::<S, 1>(simd, chosen, x, at, out),
            2 => combine_strip::<S, 2>(simd, chosen, x, at, out),
            3 => combine_strip::<S, 3>(simd, chosen, x, at, out),
            _ => combine_strip::<S, 4>(simd, chosen, x, at, out),
        }
    }
}

#[inline(always)]
fn combine_strip<S: Simd, const VECTORS: usize>(
    simd: S,
    (rows, weights): (&[u32], &[f32]),
    x: &[f32],
    first: usize,
    out: &mut [f32],
) {
    let columns = out.len();
    // The last vector overlaps the one before, which saves a scalar tail.
    let places: [usize; VECTORS] =
        std::array::from_fn(|v| (first + v * LANES).min(columns - LANES));
    let mut sums = [f32x16::splat(simd, 0.0); VECTORS];
    for (&j, &weight) in rows.iter().zip(weights) {
        let row = &x[j as usize * columns..][..columns];
        for v in 0..VECTORS {
            sums[v] = f32x16::from_slice(simd, &row[places[v]..][..LANES]).mul_add(weight, sums[v]);
        }
    }
    for v in 0..VECTORS {
        sums[v].store_slice(&mut out[places[v]..][..LANES]);
    }
}

#[inline(always)]
fn add_right_product<S: Simd, const COUNT: usize>(
    simd: S,
    b: &Csr,
    turned: &[Column],
    sums: &mut [Column],
) {
    let size = b.size();
    let tiles: [_; COUNT] = std::array::from_fn(|t| &turned[t * size..][..size]);
    for i in 0..size {
        let mut own = [f32x16::splat(simd, 0.0); COUNT];
        for (j, value) in b.entries(i) {
            for t in 0..COUNT {
                own[t] = f32x16::load_array_ref(simd, &tiles[t][j].0).mul_add(value, own[t]);
            }
        }
        for (t, own) in own.into_iter().enumerate() {
            let out = &mut sums[t * size + i].0;
            (own + f32x16::load_array_ref(simd, out)).store_array(out);
        }
    }
}

/// Sets `y` to the sum of A·X·Bᵀ over the dense, row-major pairs `(A, B)`; X has `columns` columns.
pub fn dense_sandwich(pairs: &[(Vec<f32>, Vec<f32>)], columns: usize, x: &[f32], y: &mut [f32]) {
    if y.is_empty() {
        return;
    }
    let rows = x.len() / columns;
    let height = if rows < 96 { rows } else { rows.div_ceil(rows.div_ceil(512) * 2) };
    let x = MatRef::from_row_major_slice(x, rows, columns);
    blocks::map(y.chunks_mut(height * columns).enumerate().collect(), |(block, y)| {
        let count = y.len() / columns;
        let mut left_product = vec![0.0; y.len()];
        let mut left_product = MatMut::from_row_major_slice_mut(&mut left_product, count, columns);
        y.fill(0.0);
        let mut y = MatMut::from_row_major_slice_mut(y, count, columns);
        for (a, b) in pairs {
            let a = MatRef::from_row_major_slice(a, rows, rows).subrows(block * height, count);
            let b = MatRef::from_row_major_slice(b, columns, columns);
            matmul(left_product.as_mut(), Accum::Replace, a, x, 1.0, Par::Seq);
            matmul(y.as_mut(), Accum::Add, left_product.as_ref(), b.transpose(), 1.0, Par::Seq);
        }
    });
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::random_values;

    pub(crate) fn random_csr(size: usize, seed: u64) -> Csr {
        let mut csr = Csr { offsets: vec![0], ..Csr::default() };
        for row in random_values(size * size, seed).chunks(size) {
            for (j, &value) in row.iter().enumerate().filter(|(_, v)| **v * (size as f32) < 4.0) {
                csr.columns.push(j as u32);
                csr.values.push(1.0 + value);
            }
            csr.offsets.push(csr.columns.len());
        }
        csr
    }

    /// Checks y[i,a] = Σ term(entry (i,j) of `a`, entry (a,b) of `b`)·x[j,b].
    pub(crate) fn assert_edge_sum(
        (a, b): (&Csr, &Csr),
        (x, y): (&[f32], &[f32]),
        term: impl Fn(usize, usize) -> f32,
    ) {
        for (at, &found) in y.iter().enumerate() {
            let (i, k, mut sum) = (at / b.size(), at % b.size(), 0.0);
            for e in a.offsets[i]..a.offsets[i + 1] {
                for f in b.offsets[k]..b.offsets[k + 1] {
                    sum += term(e, f) * x[a.columns[e] as usize * b.size() + b.columns[f] as usize];
                }
            }
            assert!((found - sum).abs() <= 1e-5 * sum.max(1.0), "{found} against {sum}");
        }
    }

    #[test]
    fn both_forms_equal_the_sum_over_edge_pairs() {
        for (n, m) in [(1, 1), (5, 9), (33, 20), (150, 131)] {
            let (a, b, x) = (random_csr(n, 1), random_csr(m, 2), random_values(n * m, 3));
            let mut y = vec![f32::NAN; n * m];
            let twice = |e: usize, f: usize| 2.0 * a.values[e] * b.values[f];
            sparse_sandwich(&vec![(a.clone(), b.clone()); 2], &x, &mut y);
            assert_edge_sum((&a, &b), (&x, &y), twice);
            dense_sandwich(&vec![(a.to_dense(), b.to_dense()); 2], m, &x, &mut y);
            assert_edge_sum((&a, &b), (&x, &y), twice);
        }
    }
}
