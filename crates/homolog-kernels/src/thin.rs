//! Feature maps with too few channels to fill a vector, whose vectors run along the rows instead.

use fearless_simd::{f32x16, prelude::*};

use crate::activation::selu;
use crate::blocks;
use crate::packed::{load, store};
use crate::tile::LANES;

/// Each row holds a line for each of `N` channels, with zeros around them. The width is a multiple of 32.
pub struct Thin<const N: usize> {
    rows: Vec<Vec<f32>>,
    columns: usize,
}

impl<const N: usize> Thin<N> {
    /// `fill(y, lines, stride)` writes the lines of a row, which lie `stride` apart.
    pub(crate) fn from_rows(
        [rows, columns]: [usize; 2],
        fill: impl Fn(usize, &mut [f32], usize) + Sync,
    ) -> Self {
        let rows = blocks::map((0..rows).collect(), |y| {
            let mut row = vec![0.0; N * (columns + LANES) + LANES];
            fill(y, &mut row[LANES..], columns + LANES);
            row
        });
        Self { rows, columns }
    }

    pub fn line(&self, y: usize, channel: usize) -> &[f32] {
        &self.rows[y][LANES + channel * (self.columns + LANES)..][..self.columns]
    }

    /// A 3 × 3 convolution with zero padding, and a SELU unless it is the `last`. `weight` is `M` × `N` × 3 × 3.
    pub fn convolved<const M: usize>(&self, weight: &[f32], last: bool) -> Thin<M> {
        let taps: Vec<[f32; M]> =
            (0..9 * N).map(|k| std::array::from_fn(|m| weight[9 * N * m + k])).collect();
        Thin::from_rows([self.rows.len(), self.columns], |y, out, stride| {
            with_simd!(simd => for x in (0..self.columns).step_by(2 * LANES) {
                let mut sums = [[f32x16::splat(simd, 0.0); 2]; M];
                for down in usize::from(y == 0)..3.min(self.rows.len() + 1 - y) {
                    for channel in 0..N {
                        let line = &self.rows[y + down - 1][LANES - 1 + channel * stride + x..][..2 * LANES + 2];
                        for (across, taps) in taps[9 * channel + 3 * down..][..3].iter().enumerate() {
                            let pixels = [load(simd, line, across), load(simd, line, across + LANES)];
                            for (sum, &tap) in sums.iter_mut().zip(taps) {
                                *sum = [pixels[0].mul_add(tap, sum[0]), pixels[1].mul_add(tap, sum[1])];
                            }
                        }
                    }
                }
                for (channel, halves) in sums.into_iter().enumerate() {
                    for (half, sum) in halves.into_iter().enumerate() {
                        store(if last { sum } else { selu(simd, sum) }, out, channel * stride + x + half * LANES);
                    }
                }
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn equals_plain_loops() {
        let thin = Thin::<2>::from_rows([3, 64], |y, out, stride| {
            (0..2).for_each(|c| {
                out[c * stride..][..64].copy_from_slice(&random_values(64, (2 * y + c) as u64))
            })
        });
        let weight = random_values(3 * 2 * 9, 9);
        let found = thin.convolved::<3>(&weight, true);
        for (y, x, m) in (0..3 * 64 * 3).map(|at| (at / 192, at / 3 % 64, at % 3)) {
            let tap = |k: usize| {
                let (y, x) = ((y + k / 3 % 3).wrapping_sub(1), (x + k % 3).wrapping_sub(1));
                if y < 3 && x < 64 { thin.line(y, k / 9)[x] * weight[18 * m + k] } else { 0.0 }
            };
            assert!((found.line(y, m)[x] - (0..18).map(tap).sum::<f32>()).abs() < 1e-5);
        }
    }
}
