//! 3 × 3 convolution by Winograd's F(4 × 4, 3 × 3), which needs a quarter of the multiplications
//! (Lavin and Gray 2016). Channels come in multiples of sixteen.

use std::array::from_fn;

use fearless_simd::{f32x16, prelude::*};

use crate::activation::Activation;
use crate::aligned::Aligned;
use crate::blocks;
use crate::lines::Lines;
use crate::packed::{HEIGHT, Packed, Rows, load, product_into, store};
use crate::tile::LANES;

/// A tile reads 6 × 6 cells and gives 4 × 4.
const POINTS: usize = 36;
/// Tiles that are read and written together.
const RUN: usize = 2 * HEIGHT;

/// A convolution with zero padding.
pub struct Winograd {
    /// For each point of a tile, inputs × outputs.
    weights: Vec<Packed>,
    bias: Vec<f32>,
    activation: Activation,
}

/// What a convolution reads.
pub trait Source: Sync {
    /// Rows and columns.
    fn shape(&self) -> [usize; 2];

    /// Fills `out` with the cells of a row from `column` on, which lie inside.
    fn read(&self, row: usize, column: usize, out: &mut [f32]);
}

impl Source for Lines {
    fn shape(&self) -> [usize; 2] {
        self.shape()
    }

    fn read(&self, row: usize, column: usize, out: &mut [f32]) {
        out.copy_from_slice(&self.rows[row][column * self.channels..][..out.len()]);
    }
}

type Lanes = [f32; LANES];

/// A 3 × 3 convolution of an image with `N` channels. It is computed where it is read, which costs less
/// than storing its many channels at full size.
pub struct Stem<const N: usize> {
    shape: [usize; 2],
    padded: Vec<[f32; N]>,
    /// For each sixteen channels, the taps and the bias.
    taps: Vec<([[Lanes; N]; 9], Lanes)>,
    activation: Activation,
}

impl<const N: usize> Stem<N> {
    /// `fill(y, row)` writes the pixels. `weight` is outputs × `N` × 3 × 3.
    pub fn new(
        shape: [usize; 2],
        fill: impl Fn(usize, &mut [[f32; N]]) + Sync,
        [weight, bias]: [&[f32]; 2],
        activation: Activation,
    ) -> Self {
        let mut padded = vec![[0.0; N]; (shape[0] + 2) * (shape[1] + 2)];
        let inside = &mut padded[shape[1] + 2..][..shape[0] * (shape[1] + 2)];
        blocks::for_each_row(inside, shape[1] + 2, |y, row| fill(y, &mut row[1..=shape[1]]));
        let group = |first: usize| {
            let tap = |k: usize, input: usize| {
                from_fn(|lane| weight[9 * (N * (first + lane) + input) + k])
            };
            (from_fn(|k| from_fn(|input| tap(k, input))), from_fn(|lane| bias[first + lane]))
        };
        Self {
            shape,
            padded,
            taps: (0..bias.len()).step_by(LANES).map(group).collect(),
            activation,
        }
    }
}

impl<const N: usize> Source for Stem<N> {
    fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn read(&self, row: usize, column: usize, out: &mut [f32]) {
        let [a, b, c] =
            [0, 1, 2].map(|down| &self.padded[(row + down) * (self.shape[1] + 2) + column..]);
        let floor = self.activation.floor();
        with_simd!(simd => for (group, &(taps, bias)) in self.taps.iter().enumerate() {
            let windows = a.array_windows::<3>().zip(b.array_windows()).zip(c.array_windows());
            for (cell, ((a, b), c)) in out.chunks_exact_mut(self.taps.len() * LANES).zip(windows) {
                // A sum for each input keeps the chains of additions short.
                let mut sums = [f32x16::splat(simd, 0.0); N];
                sums[0] = f32x16::load_array_ref(simd, &bias);
                for (down, pixels) in [a, b, c].into_iter().enumerate() {
                    for (across, pixel) in pixels.iter().enumerate() {
                        for input in 0..N {
                            sums[input] = f32x16::load_array_ref(simd, &taps[3 * down + across][input]).mul_add(pixel[input], sums[input]);
                        }
                    }
                }
                let mut total = sums[0];
                for &sum in &sums[1..] {
                    total += sum;
                }
                store(total.max(floor), cell, group * LANES);
            }
        });
        self.activation.finish(out);
    }
}

/// G·g.
fn spread_weights([a, b, c]: [f32; 3]) -> [f32; 6] {
    let (even, odd) = (a / 24.0 + c / 6.0, b / 12.0);
    [a / 4.0, -(a + b + c) / 6.0, -(a - b + c) / 6.0, even + odd, even - odd, c]
}

/// Bᵀ·d.
#[inline(always)]
fn spread<S: Simd>(d: [f32x16<S>; 6]) -> [f32x16<S>; 6] {
    let (p, q) = (d[2].mul_add(-4.0, d[4]), d[1].mul_add(-4.0, d[3]));
    let (r, s) = (d[4] - d[2], d[3] - d[1]);
    let (first, last) = (d[2].mul_add(-5.0, d[4]), d[3].mul_add(-5.0, d[5]));
    [
        d[0].mul_add(4.0, first),
        p + q,
        p - q,
        s.mul_add(2.0, r),
        s.mul_add(-2.0, r),
        d[1].mul_add(4.0, last),
    ]
}

/// Aᵀ·m.
#[inline(always)]
fn gather<S: Simd>(m: [f32x16<S>; 6]) -> [f32x16<S>; 4] {
    let (p, q, r, s) = (m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]);
    [m[0] + p + r, s.mul_add(2.0, q), r.mul_add(4.0, p), s.mul_add(8.0, q) + m[5]]
}

impl Winograd {
    /// `weight` is outputs × inputs × 3 × 3, as in PyTorch.
    pub fn new(weight: &[f32], bias: &[f32], activation: Activation) -> Self {
        let pairs = weight.len() / 9;
        let mut points = vec![vec![0.0; pairs]; POINTS];
        for (pair, taps) in weight.as_chunks::<9>().0.iter().enumerate() {
            let rows = [0, 3, 6].map(|k| spread_weights([taps[k], taps[k + 1], taps[k + 2]]));
            for across in 0..6 {
                for (down, value) in
                    spread_weights(rows.map(|row| row[across])).into_iter().enumerate()
                {
                    points[6 * down + across][pair] = value;
                }
            }
        }
        let pack = |point: &Vec<f32>| Packed::transposed(Rows::new(point, pairs / bias.len()));
        Self { weights: points.iter().map(pack).collect(), bias: bias.to_vec(), activation }
    }

    /// With `pool`, keeps the largest of each 2 × 2 cells, and drops an odd last row or column.
    pub fn apply(&self, source: &impl Source, pool: bool) -> Lines {
        let (inputs, outputs) = (self.weights[0].depth, self.bias.len());
        let ([rows, columns], side) =
            (source.shape().map(|count| count >> u8::from(pool)), if pool { 2 } else { 4 });
        let mut lines = Lines { rows: vec![Vec::new(); rows], columns, channels: outputs };
        // Weights that do not fit the second cache are fetched for more tiles at once.
        let batch = if inputs * outputs > 64 * 64 { 4 * RUN } else { RUN };
        let across = columns.div_ceil(side);
        let band =
            (1..=3).min_by_key(|rows| (rows * across).next_multiple_of(batch) / rows).unwrap_or(1);
        // The extra line keeps the points of a tile out of each other's cache sets.
        let (slot, line) =
            (batch * inputs.max(outputs) + LANES, (4 * RUN + 2) * inputs.max(outputs) + LANES);
        let scratch = || [(POINTS + 1) * slot, 6 * line].map(Aligned::zeros);
        blocks::map_in_order(
            lines.rows.chunks_mut(band * side).enumerate().collect(),
            scratch,
            |[slots, strip], (number, out)| {
                out.iter_mut().for_each(|row| row.reserve_exact(columns * outputs));
                let tiles: Vec<_> = (0..out.len().div_ceil(side) * across)
                    .map(|tile| [tile / across, tile % across, tile % batch])
                    .collect();
                for tiles in tiles.chunks(batch) {
                    // Neighbouring tiles pass through one strip, so that memory is read and written in order.
                    let runs = || {
                        tiles
                            .chunk_by(|a, b| a[0] == b[0])
                            .flat_map(|row| row.chunks(RUN))
                            .map(|run| (run[0], run.len()))
                    };
                    for ([down, across, first], count) in runs() {
                        read_strip(
                            source,
                            [4 * (number * band + down), 4 * across],
                            [4 * count + 2, inputs],
                            strip.chunks_mut(line),
                        );
                        with_simd!(simd => for k in 0..count {
                            for channel in (0..inputs).step_by(LANES) {
                                let out = &mut slots[slot + (first + k) * inputs + channel..];
                                spread_tile(simd, &strip[4 * k * inputs + channel..], [line, inputs], out, slot);
                            }
                        });
                    }
                    // Each point's results replace the inputs of the point before.
                    for (point, weights) in self.weights.iter().enumerate() {
                        let (results, cells) = slots[point * slot..].split_at_mut(slot);
                        product_into(
                            Rows::new(&cells[..tiles.len() * inputs], inputs),
                            weights,
                            0..weights.panels(),
                            results,
                            outputs,
                        );
                    }
                    for ([down, across, first], count) in runs() {
                        let points = (&slots[first * outputs..], slot);
                        if pool {
                            self.finish::<2>(points, count, strip, line)
                        } else {
                            self.finish::<4>(points, count, strip, line)
                        }
                        let length = (side * count).min(columns - side * across) * outputs;
                        for (row, cells) in
                            out[side * down..].iter_mut().zip(strip.chunks_mut(line)).take(side)
                        {
                            self.activation.finish(&mut cells[..length]);
                            row.extend_from_slice(&cells[..length]);
                        }
                    }
                }
            },
        );
        lines
    }

    /// Writes `SIDE` rows of the cells of `count` tiles, `line` apart.
    fn finish<const SIDE: usize>(
        &self,
        (points, slot): (&[f32], usize),
        count: usize,
        strip: &mut [f32],
        line: usize,
    ) {
        let (outputs, floor) = (self.bias.len(), self.activation.floor());
        with_simd!(simd => for k in 0..count {
            for channel in (0..outputs).step_by(LANES) {
                let cells = gather_tile(simd, &points[k * outputs + channel..], slot, SIDE == 2);
                let bias = load(simd, &self.bias, channel);
                for (down, cells) in cells[..SIDE].iter().enumerate() {
                    for (across, &cell) in cells[..SIDE].iter().enumerate() {
                        store((cell + bias).max(floor), strip, down * line + (SIDE * k + across) * outputs + channel);
                    }
                }
            }
        })
    }
}

/// Reads `count` cells of each row, from one before `corner` on both axes, with zeros outside.
fn read_strip<'a>(
    source: &impl Source,
    corner: [usize; 2],
    [count, channels]: [usize; 2],
    strip: impl Iterator<Item = &'a mut [f32]>,
) {
    let [rows, columns] = source.shape();
    let (start, end) = (usize::from(corner[1] == 0), count.min(columns + 1 - corner[1]));
    for (row, line) in (corner[0]..).zip(strip) {
        let inside =
            if (1..=rows).contains(&row) { start * channels..end * channels } else { 0..0 };
        line[..inside.start].fill(0.0);
        line[inside.end..count * channels].fill(0.0);
        if !inside.is_empty() {
            source.read(row - 1, corner[1] + start - 1, &mut line[inside]);
        }
    }
}

/// Writes Bᵀ·d·B, its points `slot` apart, for cells that lie `steps` apart down and across.
#[inline(always)]
fn spread_tile<S: Simd>(simd: S, strip: &[f32], steps: [usize; 2], out: &mut [f32], slot: usize) {
    let mut lines = [[f32x16::splat(simd, 0.0); 6]; 6];
    for (down, line) in lines.iter_mut().enumerate() {
        for (across, cell) in line.iter_mut().enumerate() {
            *cell = load(simd, strip, down * steps[0] + across * steps[1]);
        }
        *line = spread(*line);
    }
    for across in 0..6 {
        for (down, point) in spread(column_of(&lines, across)).into_iter().enumerate() {
            store(point, out, (6 * down + across) * slot);
        }
    }
}

#[inline(always)]
fn column_of<T: Copy, const N: usize>(lines: &[[T; N]; 6], k: usize) -> [T; 6] {
    [lines[0][k], lines[1][k], lines[2][k], lines[3][k], lines[4][k], lines[5][k]]
}

/// Aᵀ·m·A. With `pool`, its maxima fill the first 2 × 2 places.
#[inline(always)]
fn gather_tile<S: Simd>(simd: S, points: &[f32], slot: usize, pool: bool) -> [[f32x16<S>; 4]; 4] {
    let zero = f32x16::splat(simd, 0.0);
    let (mut lines, mut cells) = ([[zero; 4]; 6], [[zero; 4]; 4]);
    for (across, line) in lines.iter_mut().enumerate() {
        let mut column = [zero; 6];
        for (down, point) in column.iter_mut().enumerate() {
            *point = load(simd, points, (6 * down + across) * slot);
        }
        *line = gather(column);
    }
    for (down, row) in cells.iter_mut().enumerate() {
        *row = gather(column_of(&lines, down));
    }
    if pool {
        for (down, across) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let (upper, lower, k) = (cells[2 * down], cells[2 * down + 1], 2 * across);
            cells[down][across] = upper[k].max(upper[k + 1]).max(lower[k].max(lower[k + 1]));
        }
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::convolution::Map;
    use crate::random_values;

    #[test]
    fn equals_the_direct_convolution() {
        let centred =
            |count, seed| random_values(count, seed).iter().map(|v| v - 0.5).collect::<Vec<_>>();
        let (stem, weight, bias) = (centred(32 * 9, 1), centred(48 * 32 * 9, 2), centred(48, 3));
        let channels_last: Vec<f32> = (0..weight.len())
            .map(|at| weight[at / 288 * 288 + at % 32 * 9 + at % 288 / 32])
            .collect();
        let layer = Winograd::new(&weight, &bias, Activation::Relu);
        for shape in [[1, 1], [8, 4], [23, 61]] {
            let grey = Map { shape, channels: 1, values: random_values(shape[0] * shape[1], 0) };
            let first = grey.convolve(&stem, &bias[..32], 3, 1).relu();
            let wanted = first.convolve(&channels_last, &bias, 3, 1).relu();
            let rows = first.values.chunks(32 * shape[1]).map(<[f32]>::to_vec).collect();
            let whole =
                layer.apply(&Lines { rows, columns: shape[1], channels: 32 }, false).into_map();
            assert_eq!(whole.shape, shape);
            assert!(whole.values.iter().zip(&wanted.values).all(|(a, b)| (a - b).abs() < 1e-4));
            let fill = |y: usize, row: &mut [[f32; 1]]| {
                row.as_flattened_mut().copy_from_slice(&grey.values[y * shape[1]..][..shape[1]])
            };
            let pooled = layer
                .apply(&Stem::new(shape, fill, [&stem, &bias[..32]], Activation::Relu), true)
                .into_map();
            assert_eq!(pooled.shape, shape.map(|count| count / 2));
            for (at, found) in pooled.values.iter().enumerate() {
                let (row, column) = (at / 48 / pooled.shape[1], at / 48 % pooled.shape[1]);
                let cells =
                    (0..4).map(|k| wanted.cell(2 * row + k / 2, 2 * column + k % 2)[at % 48]);
                assert!((found - cells.fold(0.0, f32::max)).abs() < 1e-4);
            }
        }
    }
}
