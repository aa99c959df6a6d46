//! A feature map whose rows are apart, so that each thread can write its own without clearing them first.

use crate::activation::Activation;
use crate::blocks;
use crate::convolution::Map;
use crate::layers::Layer;
use crate::packed::Rows;

/// Channels come last, in multiples of sixteen.
pub struct Lines {
    pub(crate) rows: Vec<Vec<f32>>,
    pub(crate) columns: usize,
    pub(crate) channels: usize,
}

impl Lines {
    fn from_rows(
        [rows, columns]: [usize; 2],
        row: impl Fn(usize) -> Vec<f32> + Sync + Send,
    ) -> Self {
        let rows = blocks::map((0..rows).collect(), row);
        Self { channels: rows[0].len() / columns, rows, columns }
    }

    /// Rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows.len(), self.columns]
    }

    pub fn into_map(self) -> Map {
        Map { shape: self.shape(), channels: self.channels, values: self.rows.concat() }
    }

    #[inline(always)]
    pub(crate) fn row(&self, y: usize) -> Rows<'_> {
        Rows::new(&self.rows[y], self.channels)
    }

    /// The mean of each square of cells. Its `side` divides the shape.
    pub fn averaged(&self, side: usize) -> Self {
        let (share, channels) = (((side * side) as f32).recip(), self.channels);
        Self::from_rows(self.shape().map(|count| count / side), |y| {
            let mut out = vec![0.0; self.rows[0].len() / side];
            with_simd!(simd => for row in &self.rows[side * y..][..side] {
                for (out, cells) in out.chunks_exact_mut(channels).zip(row.chunks_exact(side * channels)) {
                    for cell in cells.chunks_exact(channels) {
                        add_scaled(simd, out, share, cell);
                    }
                }
            });
            out
        })
    }

    /// A 1 × 1 convolution.
    pub fn mapped(&self, layer: &Layer) -> Self {
        Self::from_rows(self.shape(), |y| layer.padded(self.row(y)))
    }

    /// The end of a residual block: adds the `shortcut` of its `input`, and applies a SELU.
    pub fn joined(mut self, input: &Self, shortcut: &Layer) -> Self {
        blocks::map(self.rows.iter_mut().enumerate().collect(), |(y, row)| {
            crate::scan::add(row, &shortcut.padded(input.row(y)));
            Activation::Selu.finish(row);
        });
        self
    }

    /// A deformable 3 × 3 convolution (Dai and others 2017), with zeros outside. Each tap moves down and across by its
    /// two `offsets`, up to `reach`. The `layer` takes the taps one after the other.
    pub fn deformed(&self, offsets: &Self, reach: f32, layer: &Layer) -> Self {
        Self::from_rows(self.shape(), |y| {
            let mut patches = vec![0.0; 9 * self.rows[y].len()];
            with_simd!(simd => for (x, patch) in patches.chunks_exact_mut(9 * self.channels).enumerate() {
                let moves = offsets.row(y).row(x);
                for (tap, out) in patch.chunks_exact_mut(self.channels).enumerate() {
                    let place = [
                        (y + tap / 3) as f32 - 1.0 + moves[2 * tap].clamp(-reach, reach),
                        (x + tap % 3) as f32 - 1.0 + moves[2 * tap + 1].clamp(-reach, reach),
                    ];
                    for ([row, column], weight) in corners(place, self.shape()) {
                        add_scaled(simd, out, weight, self.row(row).row(column));
                    }
                }
            });
            layer.padded(Rows::new(&patches, 9 * self.channels))
        })
    }
}

/// The four cells around a place, with their bilinear weights. One outside the `shape` becomes the first cell, with
/// no weight.
#[inline(always)]
pub fn corners(place: [f32; 2], shape: [usize; 2]) -> [([usize; 2], f32); 4] {
    let (top, left) = (place[0].floor(), place[1].floor());
    let mut found = [([0; 2], 0.0); 4];
    for (k, corner) in found.iter_mut().enumerate() {
        let (y, x) = (top + (k / 2) as f32, left + (k % 2) as f32);
        if y >= 0.0 && x >= 0.0 && y < shape[0] as f32 && x < shape[1] as f32 {
            let weight = (1.0 - (place[0] - y).abs()) * (1.0 - (place[1] - x).abs());
            *corner = ([y as u32 as usize, x as u32 as usize], weight);
        }
    }
    found
}

/// Adds `weight`·`values` to `out`, sixteen at a time.
#[inline(always)]
pub(crate) fn add_scaled<S: fearless_simd::Simd>(
    simd: S,
    out: &mut [f32],
    weight: f32,
    values: &[f32],
) {
    use fearless_simd::{f32x16, prelude::*};
    for (out, values) in out.as_chunks_mut().0.iter_mut().zip(values.as_chunks().0) {
        f32x16::load_array_ref(simd, values)
            .mul_add(weight, f32x16::load_array_ref(simd, out))
            .store_array(out);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::random_values;

    pub fn random_lines(shape: [usize; 2], channels: usize, seed: u64) -> Lines {
        Lines::from_rows(shape, |y| random_values(shape[1] * channels, 100 * seed + y as u64))
    }

    #[test]
    fn averages_squares() {
        let lines = random_lines([4, 6], 16, 0);
        let sum: f32 =
            [(2, 4), (2, 5), (3, 4), (3, 5)].iter().map(|&(y, x)| lines.row(y).row(x)[7]).sum();
        assert!((lines.averaged(2).row(1).row(2)[7] - sum / 4.0).abs() < 1e-6);
    }

    #[test]
    fn deformed_taps_move_by_their_offsets() {
        let (weight, bias) = (random_values(16 * 9 * 16, 1), random_values(16, 2));
        let (lines, layer) =
            (|| random_lines([5, 7], 16, 0), Layer::new(&weight, &bias, Activation::Identity));
        let plain = lines().into_map().convolve(&weight, &bias, 3, 1);
        // Half a cell down, and a move across that the reach cuts to one cell.
        let offsets = Lines::from_rows([5, 7], |_| [0.5, 9.0].repeat(16 * 7));
        let moved = lines().deformed(&offsets, 1.0, &layer);
        for (y, x, c) in (0..4 * 6 * 16).map(|at| (at / 96, at / 16 % 6, at % 16)) {
            let wanted = (plain.cell(y, x + 1)[c] + plain.cell(y + 1, x + 1)[c]) / 2.0;
            assert!((moved.row(y).row(x)[c] - wanted).abs() < 1e-4);
        }
    }
}
