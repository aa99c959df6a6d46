//! SIFT's inner loops: extrema of differences of Gaussians, and histograms of gradients.
//!
//! Gradients are taken on a 16 × 16 grid that is scaled and turned with the keypoint, instead of at
//! every pixel. The layer is blurred by at least the grid's spacing, so nothing is lost, and each row
//! of the grid is one vector.

use std::f32::consts::TAU;

use fearless_simd::{f32x16, i32x16, prelude::*};

use crate::aligned::Aligned;
use crate::blocks;
use crate::packed::{load, store};
use crate::plane::Plane;
use crate::scan::set_bits;
use crate::tile::{LANES, transpose};

/// Bins of an orientation histogram.
pub const DIRECTIONS: usize = 36;
/// Values in a descriptor: 4 × 4 cells of 8 directions.
pub const LENGTH: usize = 128;
/// Gradients lie between samples, so there is one more of those on each axis.
const SIDE: usize = LANES + 1;
const SAMPLES: usize = (SIDE * SIDE).next_multiple_of(LANES);

/// Calls `found([x, y, k])` where layers[k + 1] − layers[k] is beyond ±`threshold` and no nearer to
/// zero than its 26 neighbours, at least `border` ≥ 1 pixels inside. Returns what `found` returns.
pub fn extrema<T: Send>(
    layers: &[Plane],
    threshold: f32,
    border: usize,
    found: impl Fn([usize; 3]) -> Option<T> + Sync,
) -> Vec<T> {
    let (Plane { width, height, stride, .. }, count) = (&layers[0], layers.len() - 1);
    let (band, end) =
        (blocks::rows_per_block(*height, *width).max(32), height.saturating_sub(border));
    let parts = blocks::map((border..end).step_by(band).collect(), |top| {
        // The last three rows of each difference, after one vector of margin.
        let (mut ring, mut places) = (Aligned::zeros(3 * count * stride + LANES), Vec::new());
        let start = |k: usize, y: usize| (3 * k + y % 3) * stride + LANES;
        with_simd!(simd => for next in top - 1..=end.min(top + band) {
            for k in 0..count {
                let pixels = layers[k + 1].padded_row(next).iter().zip(layers[k].padded_row(next));
                ring[start(k, next)..].iter_mut().zip(pixels).for_each(|(out, (upper, lower))| *out = upper - lower);
            }
            for (k, y) in (1..count - 1).filter(|_| next > top).map(|k| (k, next - 1)) {
                let rows = |k: usize| [y - 1, y, y + 1].map(|y| &ring[start(k, y) - 1..][..*stride]);
                let (below, own, above) = (rows(k - 1), rows(k), rows(k + 1));
                for x in (0..*width).step_by(LANES) {
                    let centre = load(simd, own[1], x + 1);
                    let mut range = widened(simd, [f32x16::splat(simd, -threshold), f32x16::splat(simd, threshold)], own, x);
                    if (centre.simd_le(range[0]) | centre.simd_ge(range[1])).any_true() {
                        range = widened(simd, widened(simd, range, below, x), above, x);
                        let bits = (centre.simd_le(range[0]) | centre.simd_ge(range[1])).to_bitmask();
                        places.extend(set_bits(bits).map(|lane| [x + lane, y, k]));
                    }
                }
            }
        });
        places
            .into_iter()
            .filter(|&[x, ..]| x >= border && x + border < *width)
            .filter_map(&found)
            .collect::<Vec<_>>()
    });
    parts.into_iter().flatten().collect()
}

/// Widens a range to hold three values of each row.
#[inline(always)]
fn widened<S: Simd>(
    simd: S,
    [mut low, mut high]: [f32x16<S>; 2],
    rows: [&[f32]; 3],
    x: usize,
) -> [f32x16<S>; 2] {
    for row in rows {
        let row = &row[x..x + LANES + 2];
        let (a, b, c) = (load(simd, row, 0), load(simd, row, 1), load(simd, row, 2));
        (low, high) = (low.min(a.min(b).min(c)), high.max(a.max(b).max(c)));
    }
    [low, high]
}

/// The direction of (x, y) in turns, from 0 to 1, within 2e-5 of a turn.
#[inline(always)]
fn direction<S: Simd>(x: f32x16<S>, y: f32x16<S>) -> f32x16<S> {
    // Abramowitz and Stegun, 4.4.47.
    const SERIES: [f32; 5] = [0.999_866, -0.330_299_5, 0.180_141, -0.085_133, 0.020_835_1];
    let ratio = x.abs().min(y.abs()) / x.abs().max(y.abs()).max(1e-20);
    let mut sum = ratio * 0.0 + SERIES[4] / TAU;
    for term in (0..4).rev() {
        sum = sum.mul_add(ratio * ratio, SERIES[term] / TAU);
    }
    let turns = y.abs().simd_gt(x.abs()).select(0.25 - sum * ratio, sum * ratio);
    let turns = x.simd_lt(0.0).select(0.5 - turns, turns);
    y.simd_lt(0.0).select(1.0 - turns, turns)
}

/// The length and direction of the gradients on the grid around `centre` whose rows advance by `step`.
/// Directions are relative to `step`, and lengths outside the plane are zero.
#[inline(always)]
fn gradients<S: Simd>(
    simd: S,
    plane: &Plane,
    centre: [f32; 2],
    step: [f32; 2],
) -> [[f32x16<S>; 2]; LANES] {
    const GRID: [[f32; SAMPLES]; 2] = {
        let (mut grid, mut at) = ([[0.0; SAMPLES]; 2], 0);
        while at < SIDE * SIDE {
            (grid[0][at], grid[1][at]) = ((at % SIDE) as f32 - 8.0, (at / SIDE) as f32 - 8.0);
            at += 1;
        }
        grid
    };
    let (pixels, stride) = (&plane.values[..], plane.stride);
    let last = [plane.width, plane.height].map(|count| (count - 1) as f32);
    let (mut samples, mut inside) = ([0.0; SAMPLES], [0.0; SAMPLES]);
    for at in (0..SAMPLES).step_by(LANES) {
        let (u, v) = (load(simd, &GRID[0], at), load(simd, &GRID[1], at));
        let x = u.mul_add(step[0], v.mul_add(-step[1], centre[0]));
        let y = u.mul_add(step[1], v.mul_add(step[0], centre[1]));
        let within = x.min(y).simd_ge(0.0) & x.simd_le(last[0]) & y.simd_le(last[1]);
        store(within.select(f32x16::splat(simd, 1.0), f32x16::splat(simd, 0.0)), &mut inside, at);
        let (column, row) =
            (x.floor().min(last[0] - 1.0).max(0.0), y.floor().min(last[1] - 1.0).max(0.0));
        let places = row.to_int::<i32x16<S>>() * stride as i32 + column.to_int::<i32x16<S>>();
        let mut pairs = [[0.0; 2 * LANES]; 2];
        for (lane, &place) in places.as_slice().iter().enumerate() {
            let square = &pixels[place as usize..][..stride + 2];
            pairs[0][2 * lane..][..2].copy_from_slice(&square[..2]);
            pairs[1][2 * lane..][..2].copy_from_slice(&square[stride..]);
        }
        let mut lines = [x; 2];
        for (line, pairs) in lines.iter_mut().zip(&pairs) {
            let (left, right) = load(simd, pairs, 0).deinterleave(load(simd, pairs, LANES));
            *line = (right - left).mul_add(x - column, left);
        }
        store((lines[1] - lines[0]).mul_add(y - row, lines[0]), &mut samples, at);
    }
    let mut rows = [[f32x16::splat(simd, 0.0); 2]; LANES];
    for (row, out) in rows.iter_mut().enumerate() {
        let [a, b, c, d] = [row * SIDE, row * SIDE + 1, row * SIDE + SIDE, row * SIDE + SIDE + 1];
        let (falling, rising) = (
            load(simd, &samples, d) - load(simd, &samples, a),
            load(simd, &samples, b) - load(simd, &samples, c),
        );
        let whole = load(simd, &inside, a)
            * load(simd, &inside, b)
            * load(simd, &inside, c)
            * load(simd, &inside, d);
        let (x, y) = (falling + rising, falling - rising);
        *out = [x.mul_add(x, y * y).sqrt() * whole, direction(x, y)];
    }
    rows
}

/// The weights of the grid's rows and columns, which are the same for all keypoints.
pub struct Windows {
    orientation: [f32; LANES],
    /// For each of four cells along an axis.
    cells: [[f32; LANES]; 4],
}

impl Default for Windows {
    fn default() -> Self {
        let bell = |sigmas: f32| (-0.5 * sigmas * sigmas).exp();
        let offset = |k: usize| k as f32 - 7.5;
        let cell =
            |cell: usize, at: f32| (1.0 - (at + 1.5 - cell as f32).abs()).max(0.0) * bell(at / 2.0);
        Self {
            orientation: std::array::from_fn(|k| bell(offset(k) * Self::ORIENTATION_STEP / 1.5)),
            cells: std::array::from_fn(|c| {
                std::array::from_fn(|k| cell(c, offset(k) * Self::DESCRIPTOR_STEP / 3.0))
            }),
        }
    }
}

impl Windows {
    /// The grids' spacings, in units of the keypoint's scale. A cell is three such units wide.
    const ORIENTATION_STEP: f32 = 0.56;
    const DESCRIPTOR_STEP: f32 = 0.9;

    /// The histogram of directions around a keypoint. Bin k is centred on k/36 of a turn from +x to +y.
    pub fn directions(&self, plane: &Plane, centre: [f32; 2], scale: f32) -> [f32; DIRECTIONS] {
        // Odd and even lanes add to separate histograms, so that their sums do not wait for each other.
        let mut sums = [[0.0; 64]; 2];
        with_simd!(simd => {
            let window = f32x16::load_array_ref(simd, &self.orientation);
            for ([length, turns], down) in gradients(simd, plane, centre, [Self::ORIENTATION_STEP * scale, 0.0]).into_iter().zip(self.orientation) {
                let (bins, weights) = (turns.mul_add(DIRECTIONS as f32, 0.5).to_int::<i32x16<_>>(), length * window * down);
                for (lane, (bin, weight)) in bins.as_slice().iter().zip(weights.as_slice()).enumerate() {
                    sums[lane % 2][*bin as usize % 64] += weight;
                }
            }
        });
        let bin = |k: usize| sums[0][k] + sums[1][k];
        std::array::from_fn(|k| if k == 0 { bin(0) + bin(DIRECTIONS) } else { bin(k) })
    }

    /// Lowe's histograms before normalisation, in OpenCV's order.
    pub fn describe(
        &self,
        plane: &Plane,
        centre: [f32; 2],
        scale: f32,
        angle: f32,
    ) -> [f32; LENGTH] {
        let (step, mut out) = (
            [angle.cos(), angle.sin()].map(|part| part * scale * Self::DESCRIPTOR_STEP),
            [0.0; LENGTH],
        );
        with_simd!(simd => {
            let (rows, zero) = (gradients(simd, plane, centre, step), f32x16::splat(simd, 0.0));
            // For two rows of cells at a time: each direction's sum down each column of the grid.
            let mut sums = [[zero; LANES]; 2];
            for bin in 0..8 {
                let mut cells = [zero; 4];
                for (row, &[length, turns]) in rows.iter().enumerate() {
                    let away = turns.mul_add(8.0, (bin - 8) as f32).abs();
                    let share = (1.0 - away.min(8.0 - away)).max(0.0) * length;
                    for (sum, window) in cells.iter_mut().zip(&self.cells) {
                        *sum = share.mul_add(window[row], *sum);
                    }
                }
                for (cell, sum) in cells.into_iter().enumerate() {
                    sums[cell / 2][cell % 2 * 8 + bin as usize] = sum;
                }
            }
            for (half, sums) in sums.into_iter().enumerate() {
                let columns = transpose(sums);
                for (across, window) in self.cells.iter().enumerate() {
                    let mut sum = zero;
                    for (column, &weight) in columns.iter().zip(window) {
                        sum = column.mul_add(weight, sum);
                    }
                    for (down, bins) in sum.as_slice().chunks(8).enumerate() {
                        out[32 * (2 * half + down) + 8 * across..][..8].copy_from_slice(bins);
                    }
                }
            }
        });
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plane::random_plane;

    #[test]
    fn extrema_equal_a_plain_search() {
        let layers: Vec<Plane> = (0..5).map(|seed| random_plane([64, 75], seed)).collect();
        let value = |x: usize, y: usize, k: usize| layers[k + 1].row(y)[x] - layers[k].row(y)[x];
        let is_extreme = |&[x, y, k]: &[usize; 3]| {
            let (own, mut around) = (
                value(x, y, k),
                (0..27).map(|n| value(x + n % 3 - 1, y + n / 3 % 3 - 1, k + n / 9 - 1)),
            );
            own.abs() >= 0.7 && around.all(|other| own.signum() * (own - other) >= 0.0)
        };
        let places =
            (2..73).flat_map(|y| (1..3).flat_map(move |k| (2..62).map(move |x| [x, y, k])));
        let wanted: Vec<_> = places.filter(is_extreme).collect();
        assert!(wanted.len() > 100);
        assert_eq!(extrema(&layers, 0.7, 2, Some), wanted);
    }

    #[test]
    fn a_ramp_fills_one_direction() {
        let windows = Windows::default();
        for bin in 0..DIRECTIONS {
            let angle = TAU * bin as f32 / DIRECTIONS as f32;
            let ramp = Plane::from_rows([60, 60], |y, row| {
                (0..60).for_each(|x| row[x] = x as f32 * angle.cos() + y as f32 * angle.sin())
            });
            let histogram = windows.directions(&ramp, [30.3, 29.5], 2.0);
            assert!(histogram[bin] > 0.0 && histogram[bin] == histogram.iter().sum::<f32>());
            // Seen from a frame that is turned three eighths further, each cell holds its share of the window.
            let share = |cell: usize| windows.cells[cell].iter().sum::<f32>();
            for (at, found) in
                windows.describe(&ramp, [30.3, 29.5], 2.0, angle + TAU * 0.375).iter().enumerate()
            {
                let wanted =
                    if at % 8 == 3 { 3.6 * share(at / 32) * share(at / 8 % 4) } else { 0.0 };
                assert!((found - wanted).abs() < 0.02, "{found} against {wanted}");
            }
        }
    }
}
