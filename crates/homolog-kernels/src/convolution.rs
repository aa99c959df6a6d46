//! Convolution and pooling of feature maps, stored by rows with the channels last.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::blocks;

#[derive(Clone, Debug)]
pub struct Map {
    /// Rows and columns.
    pub shape: [usize; 2],
    pub channels: usize,
    pub values: Vec<f32>,
}

impl Map {
    pub fn cell(&self, row: usize, column: usize) -> &[f32] {
        &self.values[(row * self.shape[1] + column) * self.channels..][..self.channels]
    }

    /// The offsets, within a window of odd `size` around `centre`, that lie inside the map along `axis`.
    fn window(&self, axis: usize, centre: usize, size: usize) -> std::ops::Range<usize> {
        (size / 2).saturating_sub(centre)..size.min(self.shape[axis] + size / 2 - centre)
    }

    /// Convolves with zero padding. `weight` is outputs × `size` × `size` × channels.
    pub fn convolve(&self, weight: &[f32], bias: &[f32], size: usize, stride: usize) -> Self {
        let ([height, side], outputs, depth) = (
            self.shape.map(|count| count.div_ceil(stride)),
            bias.len(),
            size * size * self.channels,
        );
        let weight = MatRef::from_row_major_slice(weight, outputs, depth).transpose();
        let mut values = bias.repeat(height * side);
        // The patches of one band stay in the cache until they are multiplied.
        let band = (height * side / 2).clamp(1, 256);
        blocks::map(values.chunks_mut(band * outputs).enumerate().collect(), |(number, out)| {
            let count = out.len() / outputs;
            let mut patches = vec![0.0; count * depth];
            for (at, patch) in (number * band..).zip(patches.chunks_mut(depth)) {
                let (row, column) = (at / side * stride, at % side * stride);
                let across = self.window(1, column, size);
                for down in self.window(0, row, size) {
                    let (from, length) = (
                        (row + down - size / 2) * self.shape[1] + column + across.start - size / 2,
                        across.len() * self.channels,
                    );
                    patch[(down * size + across.start) * self.channels..][..length]
                        .copy_from_slice(&self.values[from * self.channels..][..length]);
                }
            }
            let (out, patches) = (
                MatMut::from_row_major_slice_mut(out, count, outputs),
                MatRef::from_row_major_slice(&patches, count, depth),
            );
            matmul(out, Accum::Add, patches, weight, 1.0, Par::Seq);
        });
        Self { shape: [height, side], channels: outputs, values }
    }

    /// The largest value in each 3 × 3 window, at a stride of two.
    pub fn max_pool(&self) -> Self {
        let ([height, side], channels) = (self.shape.map(|count| count.div_ceil(2)), self.channels);
        let mut values = vec![f32::NEG_INFINITY; height * side * channels];
        blocks::for_each_row(&mut values, channels, |at, out| {
            let (row, column) = (at / side * 2, at % side * 2);
            for (down, across) in self
                .window(0, row, 3)
                .flat_map(|down| self.window(1, column, 3).map(move |across| (down, across)))
            {
                out.iter_mut()
                    .zip(self.cell(row + down - 1, column + across - 1))
                    .for_each(|(out, &value)| *out = if value > *out { value } else { *out });
            }
        });
        Self { shape: [height, side], channels, values }
    }

    /// Adds to `out` the cells around `[x, y]`, each scaled to length one, with bilinear weights. Positions
    /// outside move to the edge.
    pub fn add_unit_sample(&self, [x, y]: [f64; 2], out: &mut [f32]) {
        let taps = |at: f64, count: usize| {
            let at = at.clamp(0.0, count as f64 - 1.0);
            [(at as usize, 1.0 - at.fract()), (at.ceil() as usize, at.fract())]
        };
        for (column, across) in taps(x, self.shape[1]) {
            for (row, down) in taps(y, self.shape[0]) {
                let cell = self.cell(row, column);
                let weight =
                    (across * down / crate::scan::dot(cell, cell).sqrt().max(1e-12)) as f32;
                with_simd!(_ => for (out, value) in out.iter_mut().zip(cell) {
                    *out += weight * value;
                });
            }
        }
    }

    pub fn relu(mut self) -> Self {
        self.values.iter_mut().for_each(|value| *value = if *value < 0.0 { 0.0 } else { *value });
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn equal_plain_loops() {
        let map = Map { shape: [5, 7], channels: 2, values: random_values(70, 0) };
        let tap = |at: usize, side: usize, stride: usize, size: usize, k: usize| {
            let [row, column] = [(at / side, k / size), (at % side, k % size)]
                .map(|(centre, offset)| (centre * stride + offset).wrapping_sub(size / 2));
            if row < 5 && column < 7 { map.cell(row, column) } else { &[0.0; 2] }
        };
        for (size, stride) in [(1, 2), (3, 1), (7, 2)] {
            let weight = random_values(3 * size * size * 2, 1);
            let out = map.convolve(&weight, &[0.0, 1.0, 2.0], size, stride);
            for (at, found) in out.values.iter().enumerate() {
                let taps =
                    (0..size * size).flat_map(|k| tap(at / 3, out.shape[1], stride, size, k));
                let sum: f32 =
                    taps.zip(&weight[at % 3 * size * size * 2..]).map(|(x, w)| x * w).sum();
                assert!((found - sum - (at % 3) as f32).abs() < 1e-4);
            }
        }
        for (at, &found) in map.max_pool().values.iter().enumerate() {
            assert_eq!(found, (0..9).map(|k| tap(at / 2, 4, 2, 3, k)[at % 2]).fold(0.0, f32::max));
        }
    }
}
