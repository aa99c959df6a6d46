//! Matrix products whose right factor is packed once and used often.
//!
//! A general product packs both factors on every call. Attention, convolution and descriptor search
//! multiply many small blocks by the same matrix, and want each result while it is in a register.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};

use crate::aligned::Aligned;
use crate::tile::{LANES, transpose};

/// Rows of the left factor that share each load of the right one.
pub(crate) const HEIGHT: usize = 6;

/// Rows of equal length, at equal distances in a slice.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    values: &'a [f32],
    stride: usize,
    pub count: usize,
    pub width: usize,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn new(values: &'a [f32], width: usize) -> Self {
        Self { values, stride: width, count: values.len() / width, width }
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [f32] {
        &self.values[index * self.stride..][..self.width]
    }

    #[inline(always)]
    pub fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        let values =
            self.values.get(rows.start * self.stride + columns.start..).unwrap_or_default();
        Self { values, stride: self.stride, count: rows.len(), width: columns.len() }
    }

    pub fn view(&self) -> faer::MatRef<'a, f32> {
        faer::MatRef::from_row_major_slice_with_stride(
            self.values,
            self.count,
            self.width,
            self.stride,
        )
    }
}

/// A matrix in panels of sixteen columns, the last one padded with zeros.
pub struct Packed {
    values: Aligned,
    pub depth: usize,
    pub columns: usize,
}

impl Packed {
    fn zeros(depth: usize, columns: usize) -> Self {
        Self { values: Aligned::zeros(depth * columns.next_multiple_of(LANES)), depth, columns }
    }

    pub fn new(matrix: Rows) -> Self {
        let mut packed = Self::zeros(matrix.count, matrix.width);
        let lines = packed.values.as_chunks_mut::<LANES>().0;
        for k in 0..matrix.count {
            let (whole, tail) = matrix.row(k).as_chunks::<LANES>();
            for (panel, chunk) in whole.iter().enumerate() {
                lines[panel * matrix.count + k] = *chunk;
            }
            if !tail.is_empty() {
                lines[whole.len() * matrix.count + k][..tail.len()].copy_from_slice(tail);
            }
        }
        packed
    }

    /// Packs the transpose, as a layer's weights of outputs × inputs need.
    pub fn transposed(matrix: Rows) -> Self {
        let mut packed = Self::zeros(matrix.width, matrix.count);
        let panels = packed.values.as_chunks_mut::<LANES>().0.chunks_mut(matrix.width.max(1));
        with_simd!(simd => for (first, panel) in (0..).step_by(LANES).zip(panels) {
            let count = LANES.min(matrix.count - first);
            let whole = if count == LANES { matrix.width / LANES * LANES } else { 0 };
            for k in (0..whole).step_by(LANES) {
                let mut block = [f32x16::splat(simd, 0.0); LANES];
                for (lane, vector) in block.iter_mut().enumerate() {
                    *vector = load(simd, matrix.row(first + lane), k);
                }
                for (line, vector) in panel[k..].iter_mut().zip(transpose(block)) {
                    vector.store_array(line);
                }
            }
            for lane in 0..count {
                for (line, &value) in panel.iter_mut().zip(matrix.row(first + lane)).skip(whole) {
                    line[lane] = value;
                }
            }
        });
        packed
    }

    pub(crate) fn panels(&self) -> usize {
        self.columns.div_ceil(LANES)
    }
}

#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &values[at..at + LANES])
}

#[inline(always)]
pub(crate) fn store<S: Simd>(vector: f32x16<S>, values: &mut [f32], at: usize) {
    vector.store_slice(&mut values[at..at + LANES]);
}

/// Multiplies `a` by the `panels` of `b`, taking the rows of `b` from `first` on. Each sixteen results
/// go to `emit(row, column, results)`, where columns count from the first of the panels.
#[inline(always)]
pub(crate) fn multiply<S: Simd>(
    simd: S,
    a: Rows,
    (b, first, panels): (&Packed, usize, Range<usize>),
    mut emit: impl FnMut(usize, usize, f32x16<S>),
) {
    let (lines, mut panel) = (b.values.as_chunks::<LANES>().0, panels.start);
    // Only AVX-512 has the registers for more than one panel.
    let wide = S::f32s::LEN >= LANES;
    while panel < panels.end {
        let (b, column) =
            ((&lines[panel * b.depth + first..], b.depth), (panel - panels.start) * LANES);
        panel += match panels.end - panel {
            4.. if wide => strip::<S, 4>(simd, a, b, column, &mut emit),
            2.. if wide => strip::<S, 2>(simd, a, b, column, &mut emit),
            _ => strip::<S, 1>(simd, a, b, column, &mut emit),
        };
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn strip<S: Simd, const PANELS: usize>(
    simd: S,
    a: Rows,
    (lines, stride): (&[[f32; LANES]], usize),
    column: usize,
    emit: &mut impl FnMut(usize, usize, f32x16<S>),
) -> usize {
    let (depth, mut panels) = (a.width, [lines; PANELS]);
    for p in 0..PANELS {
        panels[p] = &lines[p * stride..][..depth];
    }
    for top in (0..a.count).step_by(HEIGHT) {
        let mut rows = [a.row(top); HEIGHT];
        for r in 1..HEIGHT {
            rows[r] = a.row((top + r).min(a.count - 1));
        }
        let mut sums = [[f32x16::splat(simd, 0.0); PANELS]; HEIGHT];
        for k in 0..depth {
            let mut line = sums[0];
            for p in 0..PANELS {
                line[p] = f32x16::load_array_ref(simd, &panels[p][k]);
            }
            for r in 0..HEIGHT {
                let value = f32x16::splat(simd, rows[r][k]);
                for p in 0..PANELS {
                    sums[r][p] = value.mul_add(line[p], sums[r][p]);
                }
            }
        }
        // Spelt out, because a loop that is not unrolled would force the sums into memory.
        macro_rules! emit_rows {
            ($($r:literal)*) => {$(if top + $r < a.count {
                for p in 0..PANELS {
                    emit(top + $r, column + p * LANES, sums[$r][p]);
                }
            })*};
        }
        emit_rows!(0 1 2 3 4 5);
    }
    PANELS
}

/// Writes a·b, for the given panels of `b`, in rows that lie `stride` apart.
pub(crate) fn product_into(
    a: Rows,
    b: &Packed,
    panels: Range<usize>,
    out: &mut [f32],
    stride: usize,
) {
    with_simd!(simd => multiply(simd, a, (b, 0, panels), #[inline(always)] |row, column, sums| {
        store(sums, out, row * stride + column)
    }))
}

/// Adds a·b to rows that lie `stride` apart, taking the rows of `b` from `first` on.
pub(crate) fn add_product_into(a: Rows, b: &Packed, first: usize, out: &mut [f32], stride: usize) {
    with_simd!(simd => multiply(simd, a, (b, first, 0..b.panels()), #[inline(always)] |row, column, sums| {
        let at = row * stride + column;
        store(sums + load(simd, out, at), out, at)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn products_equal_plain_loops() {
        for (n, k, m) in [(1, 1, 1), (7, 35, 33), (13, 16, 112)] {
            let (a, b) = (random_values(n * k, 1), random_values(k * m, 2));
            let turned: Vec<f32> = (0..k * m).map(|at| b[at % k * m + at / k]).collect();
            let stride = m.next_multiple_of(LANES);
            let (a, mut out) = (Rows::new(&a, k), vec![0.0; n * stride]);
            product_into(a, &Packed::new(Rows::new(&b, m)), 0..stride / LANES, &mut out, stride);
            add_product_into(a, &Packed::transposed(Rows::new(&turned, k)), 0, &mut out, stride);
            for (i, j) in (0..n * m).map(|at| (at / m, at % m)) {
                let sum: f32 = (0..k).map(|l| a.row(i)[l] * b[l * m + j]).sum();
                assert!((out[i * stride + j] - 2.0 * sum).abs() < 1e-4);
            }
        }
    }
}
