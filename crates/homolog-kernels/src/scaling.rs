//! Sinkhorn's two inner loops: building a row of the Gibbs kernel, and one fused pass over it.

use fearless_simd::{f64x8, prelude::*};

use crate::Real;
use crate::exp::exp_slice;
use crate::real::widen;

/// Writes `scale·scores + potentials − top` and returns `top`, the largest exponent or `floor`.
///
/// The exponent is formed in `f64`, so large potentials cancel without losing the scores.
#[inline]
pub fn exponent_row<T: Real, U: Real>(
    scores: &[T],
    scale: f64,
    potentials: &[f64],
    floor: f64,
    out: &mut [U],
) -> f64 {
    with_simd!(simd => {
        let (score_chunks, score_tail) = scores.as_chunks::<8>();
        let (potential_chunks, potential_tail) = potentials[..scores.len()].as_chunks::<8>();
        let mut tops = f64x8::splat(simd, floor);
        for (score, potential) in score_chunks.iter().zip(potential_chunks) {
            tops = tops.max(widen(simd, score) * scale + f64x8::load_array_ref(simd, potential));
        }
        let mut top = tops.reduce_max();
        for (score, potential) in score_tail.iter().zip(potential_tail) {
            top = top.max(score.to_f64() * scale + potential);
        }
        for ((out, score), potential) in out.iter_mut().zip(scores).zip(potentials) {
            *out = U::from_f64(score.to_f64() * scale + potential - top);
        }
        top
    })
}

/// As [`exponent_row`], but it writes the exponentials.
pub fn gibbs_row<T: Real>(
    scores: &[T],
    scale: f64,
    potentials: &[f64],
    floor: f64,
    out: &mut [T],
) -> f64 {
    let top = exponent_row(scores, scale, potentials, floor, out);
    with_simd!(simd => exp_slice(simd, out));
    top
}

/// For each row of `matrix`, adds `weight(index, row·right) · row` to `column_sums`.
///
/// A Sinkhorn iteration thereby reads the matrix from memory once instead of twice.
pub fn sweep<T: Real>(
    matrix: &[T],
    right: &[T],
    column_sums: &mut [T],
    mut weight: impl FnMut(usize, T) -> T,
) {
    let columns = right.len();
    with_simd!(simd => {
        let mut groups = matrix.chunks_exact(4 * columns);
        let mut first = 0;
        for group in &mut groups {
            sweep_rows::<_, T, 4>(simd, group, first, right, column_sums, &mut weight);
            first += 4;
        }
        for row in groups.remainder().chunks_exact(columns) {
            sweep_rows::<_, T, 1>(simd, row, first, right, column_sums, &mut weight);
            first += 1;
        }
    })
}

#[inline(always)]
fn sweep_rows<S: Simd, T: Real, const ROWS: usize>(
    simd: S,
    group: &[T],
    first: usize,
    right: &[T],
    column_sums: &mut [T],
    weight: &mut impl FnMut(usize, T) -> T,
) {
    let (lanes, columns) = (T::Vector::<S>::LEN, right.len());
    let whole = columns - columns % lanes;
    let column_sums = &mut column_sums[..columns];
    let mut rows = [right; ROWS];
    for (r, row) in rows.iter_mut().enumerate() {
        *row = &group[r * columns..][..columns];
    }

    let mut dots = [T::Vector::<S>::splat(simd, T::ZERO); ROWS];
    for chunk in 0..columns / lanes {
        let at = chunk * lanes;
        let v = T::Vector::<S>::from_slice(simd, &right[at..at + lanes]);
        for r in 0..ROWS {
            dots[r] =
                T::Vector::<S>::from_slice(simd, &rows[r][at..at + lanes]).mul_add(v, dots[r]);
        }
    }
    let mut weights = [T::ZERO; ROWS];
    for r in 0..ROWS {
        weights[r] = dots[r].reduce_sum();
    }
    for at in whole..columns {
        for r in 0..ROWS {
            weights[r] += rows[r][at] * right[at];
        }
    }
    for (r, value) in weights.iter_mut().enumerate() {
        *value = weight(first + r, *value);
    }

    for chunk in 0..columns / lanes {
        let at = chunk * lanes;
        let mut sum = T::Vector::<S>::splat(simd, T::ZERO);
        for r in 0..ROWS {
            sum =
                T::Vector::<S>::from_slice(simd, &rows[r][at..at + lanes]).mul_add(weights[r], sum);
        }
        let out = &mut column_sums[at..at + lanes];
        (sum + T::Vector::<S>::from_slice(simd, out)).store_slice(out);
    }
    for at in whole..columns {
        let mut sum = T::ZERO;
        for r in 0..ROWS {
            sum += rows[r][at] * weights[r];
        }
        column_sums[at] += sum;
    }
}

/// Sets `out` to `keep·out + left·row⊙right`.
pub fn blend_scaled_row<T: Real>(row: &[T], left: T, right: &[T], keep: T, out: &mut [T]) {
    with_simd!(_ => for ((out, &value), &right) in out.iter_mut().zip(row).zip(right) {
        *out = keep * *out + left * value * right;
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn sweep_equals_two_matrix_products() {
        for (rows, columns) in [(1, 1), (7, 16), (9, 37)] {
            let (matrix, right) = (random_values(rows * columns, 1), random_values(columns, 2));
            let mut sums = vec![0.0; columns];
            sweep(&matrix, &right, &mut sums, |i, dot| (i + 1) as f32 / dot);
            for (j, sum) in sums.iter().enumerate() {
                let terms = matrix.chunks(columns).enumerate().map(|(i, row)| {
                    row[j] * (i + 1) as f32
                        / row.iter().zip(&right).map(|(a, b)| a * b).sum::<f32>()
                });
                assert!((sum / terms.sum::<f32>() - 1.0).abs() < 1e-5);
            }
        }
    }

    #[test]
    fn gibbs_row_survives_large_potentials() {
        let scores = random_values(21, 3);
        let mut out = vec![0.0; 21];
        let top = gibbs_row(&scores, -3.0, &[1e7; 21], f64::NEG_INFINITY, &mut out);
        let least = scores.iter().copied().fold(1.0, f32::min);
        assert_eq!(top, 1e7 - 3.0 * f64::from(least));
        for (value, score) in out.iter().zip(&scores) {
            assert!((value - (3.0 * (least - score)).exp()).abs() < 1e-6);
        }
    }
}
