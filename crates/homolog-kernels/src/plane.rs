//! One channel of an image, and the filters that keypoint detectors run over it.

use fearless_simd::{f32x16, prelude::*};

use crate::aligned::Aligned;
use crate::blocks;
use crate::packed::{Rows, load, store};
use crate::tile::LANES;

/// Filters work on this many pixels at once, to hide the latency of their sums.
const RUN: usize = 4 * LANES;

/// Rows are padded to whole runs. What the padding holds is finite and has no meaning.
#[derive(Default)]
pub struct Plane {
    pub width: usize,
    pub height: usize,
    pub(crate) stride: usize,
    pub(crate) values: Aligned,
}

/// Mirrors an index at the centres of the first and the last pixel.
#[inline(always)]
fn mirrored(index: isize, count: usize) -> usize {
    let last = count - 1;
    last.abs_diff(last.abs_diff(index.unsigned_abs())).min(last)
}

impl Plane {
    /// Has `fill(y, row)` write each row, on all threads. The plane is at least 1 × 1.
    pub fn from_rows(size: [usize; 2], fill: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        Self::default().refill(size, || (), |(), y, row| fill(y, &mut row[..size[0]]))
    }

    /// A new plane in the memory of this one, if it fits: fresh pages cost as much as a blur.
    fn refill<T>(
        self,
        [width, height]: [usize; 2],
        scratch: impl Fn() -> T + Sync + Send,
        fill: impl Fn(&mut T, usize, &mut [f32]) + Sync,
    ) -> Self {
        let stride = width.next_multiple_of(RUN) + LANES;
        let mut values = if self.values.len() < stride * height {
            Aligned::zeros(stride * height)
        } else {
            self.values
        };
        let band = blocks::rows_per_block(height, width);
        let tasks = values[..stride * height].chunks_mut(band * stride).enumerate().collect();
        blocks::map_in_order(tasks, scratch, |scratch, (number, rows)| {
            (number * band..)
                .zip(rows.chunks_mut(stride))
                .for_each(|(y, row)| fill(scratch, y, row));
        });
        Self { width, height, stride, values }
    }

    #[inline(always)]
    pub fn row(&self, y: usize) -> &[f32] {
        &self.values[y * self.stride..][..self.width]
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::new(&self.values, self.stride).part(0..self.height, 0..self.width)
    }

    #[inline(always)]
    pub(crate) fn padded_row(&self, y: usize) -> &[f32] {
        &self.values[y * self.stride..][..self.stride]
    }

    /// Twice the size, interpolated linearly. A position p moves to 2p + 0.5.
    pub fn doubled(&self) -> Self {
        let scratch = || vec![0.0; self.width + 2];
        Self::default().refill([2 * self.width, 2 * self.height], scratch, |line, y, out| {
            let other = if y % 2 == 0 { (y / 2).saturating_sub(1) } else { (y / 2 + 1).min(self.height - 1) };
            with_simd!(_ => {
                for (out, (near, far)) in line[1..].iter_mut().zip(self.row(y / 2).iter().zip(self.row(other))) {
                    *out = 0.75 * near + 0.25 * far;
                }
                (line[0], line[self.width + 1]) = (line[1], line[self.width]);
                for (out, ((before, own), after)) in out.as_chunks_mut().0.iter_mut().zip(line.iter().zip(&line[1..]).zip(&line[2..])) {
                    *out = [0.75 * own + 0.25 * before, 0.75 * own + 0.25 * after];
                }
            })
        })
    }

    /// Every second pixel. A position p moves to p/2.
    pub fn halved(&self, spare: Self) -> Self {
        spare.refill(
            [self.width.div_ceil(2), self.height.div_ceil(2)],
            || (),
            |(), y, out| {
                out.iter_mut()
                    .zip(self.padded_row(2 * y).as_chunks::<2>().0)
                    .for_each(|(out, pair)| *out = pair[0]);
            },
        )
    }

    /// A Gaussian blur, in the memory of `spare`.
    pub fn blurred(&self, sigma: f32, spare: Self) -> Self {
        let radius = (3.3 * sigma).round().max(1.0) as usize;
        let taps: Vec<f32> =
            (0..=radius).map(|k| (-0.5 * (k as f32 / sigma).powi(2)).exp()).collect();
        let total = 2.0 * taps.iter().sum::<f32>() - 1.0;
        // The centre is read from both sides.
        let taps: Vec<f32> = taps
            .iter()
            .enumerate()
            .map(|(k, tap)| tap / total / if k == 0 { 2.0 } else { 1.0 })
            .collect();
        self.separable(radius, spare, |sources, out| with_simd!(simd => {
            combine(simd, sources, out, #[inline(always)] |k, sum, a, b| (a + b).mul_add(taps[k], sum))
        }))
    }

    /// The largest value within `radius` pixels along both axes, for values that are not negative.
    pub fn dilated(&self, radius: usize) -> Self {
        self.separable(radius, Self::default(), |sources, out| {
            with_simd!(simd => {
                combine(simd, sources, out, #[inline(always)] |_, top, a, b| top.max(a.max(b)))
            })
        })
    }

    /// Filters down and then across. `filter` gets the two lines at each distance from the centre.
    fn separable(
        &self,
        radius: usize,
        spare: Self,
        filter: impl Fn(&[[&[f32]; 2]], &mut [f32]) + Sync,
    ) -> Self {
        let (margin, length) = (radius.next_multiple_of(LANES), self.stride - LANES);
        spare.refill(
            [self.width, self.height],
            || Aligned::zeros(length + 2 * margin),
            |line, y, out| {
                let pair = |k: isize| {
                    [-k, k].map(|k| self.padded_row(mirrored(y as isize + k, self.height)))
                };
                filter(
                    &(0..=radius as isize).map(pair).collect::<Vec<_>>(),
                    &mut line[margin..][..length],
                );
                for x in (1..=radius as isize).flat_map(|k| [-k, self.width as isize - 1 + k]) {
                    line[margin.wrapping_add_signed(x)] = line[margin + mirrored(x, self.width)];
                }
                filter(
                    &(0..=radius)
                        .map(|k| [&line[margin - k..], &line[margin + k..]])
                        .collect::<Vec<_>>(),
                    &mut out[..length],
                );
            },
        )
    }
}

#[inline(always)]
fn combine<S: Simd>(
    simd: S,
    sources: &[[&[f32]; 2]],
    out: &mut [f32],
    step: impl Fn(usize, f32x16<S>, f32x16<S>, f32x16<S>) -> f32x16<S>,
) {
    for (x, out) in (0..).step_by(RUN).zip(out.as_chunks_mut::<RUN>().0) {
        let mut results = [f32x16::splat(simd, 0.0); RUN / LANES];
        for (k, [a, b]) in sources.iter().enumerate() {
            let (a, b) = (&a[x..x + RUN], &b[x..x + RUN]);
            for (part, result) in results.iter_mut().enumerate() {
                *result =
                    step(k, *result, load(simd, a, part * LANES), load(simd, b, part * LANES));
            }
        }
        for (part, result) in results.into_iter().enumerate() {
            store(result, out, part * LANES);
        }
    }
}

#[cfg(test)]
pub(crate) fn random_plane([width, height]: [usize; 2], seed: u64) -> Plane {
    let values = crate::random_values(width * height, seed);
    Plane::from_rows([width, height], |y, row| row.copy_from_slice(&values[y * width..][..width]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_equal_plain_loops() {
        for size in [[1, 1], [64, 9], [71, 30]] {
            let plane = random_plane(size, 1);
            let (blurred, dilated) =
                (plane.blurred(1.5, random_plane([90, 20], 2)), plane.dilated(2));
            for (x, y) in (0..size[0] * size[1]).map(|at| (at % size[0], at / size[0])) {
                let window = |radius: isize| {
                    (-radius..=radius).flat_map(move |u| (-radius..=radius).map(move |v| (u, v)))
                };
                let pixel = |(u, v)| {
                    plane.row(mirrored(y as isize + v, size[1]))[mirrored(x as isize + u, size[0])]
                };
                let weight = |(u, v): (isize, isize)| (-((u * u + v * v) as f32) / 4.5).exp();
                let mean = window(5).map(|at| weight(at) * pixel(at)).sum::<f32>()
                    / window(5).map(weight).sum::<f32>();
                assert!((blurred.row(y)[x] - mean).abs() < 1e-5);
                assert_eq!(dilated.row(y)[x], window(2).map(pixel).fold(0.0, f32::max));
            }
        }
    }

    #[test]
    fn resizing_moves_a_ramp_as_stated() {
        let ramp =
            Plane::from_rows([9, 7], |y, row| (0..9).for_each(|x| row[x] = (x + 10 * y) as f32));
        assert_eq!(ramp.doubled().row(5)[4], 1.75 + 22.5);
        assert_eq!(ramp.halved(Plane::default()).row(3), [60.0, 62.0, 64.0, 66.0, 68.0]);
    }
}
