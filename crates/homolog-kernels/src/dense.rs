//! The loops of neural layers and their optimisers.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::blocks;

/// Adds a·b to `out`, on all threads if that pays.
pub fn add_matrix_product(out: MatMut<f32>, a: MatRef<f32>, b: MatRef<f32>) {
    let (rows, columns) = (out.nrows(), out.ncols());
    // Every cut packs one factor again, so parts stay large.
    let work = rows * columns * a.ncols();
    if work < 1 << 21 || work < 1 << 32 && rows.max(columns) < 64 {
        return matmul(out, Accum::Add, a, b, 1.0, Par::Seq);
    }
    let parts = (rows.max(columns) / 512).clamp(2, 8).next_power_of_two();
    let (mut rest, a, b) = if rows >= columns {
        (out, a, b)
    } else {
        (out.transpose_mut(), b.transpose(), a.transpose())
    };
    let (height, mut tasks) = (a.nrows().div_ceil(parts).next_multiple_of(16), Vec::new());
    for first in (0..a.nrows()).step_by(height) {
        let count = height.min(a.nrows() - first);
        let (own, after) = rest.split_at_row_mut(count);
        tasks.push((own, a.subrows(first, count)));
        rest = after;
    }
    blocks::map(tasks, |(out, a)| matmul(out, Accum::Add, a, b, 1.0, Par::Seq));
}

/// Adds `weight`·a⊙b to `out`.
pub fn add_product(out: &mut [f32], weight: f32, a: &[f32], b: &[f32]) {
    with_simd!(_ => for (out, (a, b)) in out.iter_mut().zip(a.iter().zip(b)) {
        *out += weight * a * b;
    })
}

/// Sets `out` to the largest of each column of the `rows`, and `winners` to the first row that has it.
pub fn column_maxima(rows: &[f32], out: &mut [f32], winners: &mut [u32]) {
    let Some(first) = rows.get(..out.len()) else { return };
    out.copy_from_slice(first);
    with_simd!(_ => for (number, row) in (0..).zip(rows.chunks_exact(out.len())).skip(1) {
        for ((out, winner), &value) in out.iter_mut().zip(winners.iter_mut()).zip(row) {
            (*out, *winner) = if value > *out { (value, number) } else { (*out, *winner) };
        }
    })
}

/// One step of an optimiser, with its bias corrections already applied.
#[derive(Clone, Copy)]
pub struct Step {
    pub rate: f32,
    /// Multiplies the gradient, to clip it.
    pub scale: f32,
    /// Multiplies the weights, to decay them.
    pub keep: f32,
    /// What the running mean and the running square keep of themselves.
    pub decays: [f32; 2],
    pub epsilon: f32,
}

/// A running value that has nearly died away. Left alone it would turn subnormal, which is slow.
#[inline(always)]
fn flushed(value: f32) -> f32 {
    if value.abs() < 1e-30 { 0.0 } else { value }
}

impl Step {
    /// Kingma and Ba 2015.
    pub fn adam(self, weights: &mut [f32], gradient: &[f32], mean: &mut [f32], square: &mut [f32]) {
        let (Self { rate, scale, keep, decays: [first, second], epsilon }, size) =
            (self, blocks::PARALLEL_FROM);
        let moments = mean.chunks_mut(size).zip(square.chunks_mut(size));
        blocks::map(
            weights.chunks_mut(size).zip(gradient.chunks(size)).zip(moments).collect(),
            |((w, g), (m, v))| {
                with_simd!(_ => for ((w, g), (m, v)) in w.iter_mut().zip(g).zip(m.iter_mut().zip(v)) {
                    let g = g * scale;
                    *m = flushed(first * *m + (1.0 - first) * g);
                    *v = flushed(second * *v + (1.0 - second) * g * g);
                    *w = keep * *w - rate * *m / (v.sqrt() + epsilon);
                })
            },
        );
    }

    /// Gradient descent with momentum.
    pub fn sgd(self, weights: &mut [f32], gradient: &[f32], velocity: &mut [f32]) {
        blocks::update(velocity, gradient, move |v, g| {
            *v = flushed(self.decays[0] * *v + g * self.scale)
        });
        blocks::update(weights, velocity, move |w, v| *w = self.keep * *w - self.rate * v);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn products_equal_plain_loops() {
        for (n, k, m) in [(3, 4, 5), (201, 130, 90), (70, 200, 333)] {
            let (a, b, mut out) =
                (random_values(n * k, 1), random_values(k * m, 2), vec![1.0; n * m]);
            let views =
                (MatRef::from_row_major_slice(&a, n, k), MatRef::from_row_major_slice(&b, k, m));
            add_matrix_product(MatMut::from_row_major_slice_mut(&mut out, n, m), views.0, views.1);
            for (at, found) in out.iter().enumerate() {
                let sum: f32 = (0..k).map(|l| a[at / m * k + l] * b[l * m + at % m]).sum();
                assert!((found - 1.0 - sum).abs() < 1e-3);
            }
        }
        let mut out = [1.0; 19];
        add_product(&mut out, 2.0, &[3.0; 19], &[0.5; 19]);
        assert_eq!(out, [4.0; 19]);
    }

    #[test]
    fn optimisers_follow_their_formulas() {
        let step = Step { rate: 0.1, scale: 0.5, keep: 0.9, decays: [0.5, 0.75], epsilon: 1.0 };
        let (mut weights, mut mean, mut square) = ([10.0; 20], [2.0; 20], [16.0; 20]);
        step.adam(&mut weights, &[8.0; 20], &mut mean, &mut square);
        assert_eq!((weights[19], mean[19], square[19]), (9.0 - 0.1 * 3.0 / 5.0, 3.0, 16.0));
        weights.fill(10.0);
        step.sgd(&mut weights, &[8.0; 20], &mut mean);
        assert_eq!((weights[19], mean[19]), (9.0 - 0.1 * 5.5, 5.5));
    }
}
