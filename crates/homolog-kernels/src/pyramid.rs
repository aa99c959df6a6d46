//! Feature maps of several sizes, read as one map at the finest size that is never stored.

use fearless_simd::{f32x16, prelude::*};

use crate::activation::selu;
use crate::layers::Layer;
use crate::lines::{Lines, add_scaled};
use crate::packed::{Rows, load, store};
use crate::thin::Thin;
use crate::tile::{LANES, transpose};

/// The two cells of a coarse axis that a fine position lies between, and the second's weight.
type Between = (usize, usize, f32);

/// A cell is the `widen`ed fine one, and then each coarse map's, interpolated with their corners aligned.
pub struct Pyramid<'a> {
    fine: Lines,
    widen: &'a Layer,
    /// Each with where the fine rows and columns lie in it.
    coarse: Vec<(Lines, [Vec<Between>; 2])>,
}

impl<'a> Pyramid<'a> {
    /// All parts give equally many channels. The fine map's width is a multiple of 32.
    pub fn new(fine: Lines, widen: &'a Layer, coarse: Vec<Lines>) -> Self {
        let places = |map: &Lines, axis: usize| {
            let (last, count) = (map.shape()[axis] - 1, fine.shape()[axis]);
            let between = |at: usize| {
                let place = at as f32 * (last as f32 / (count - 1) as f32);
                (place as usize, last.min(place as usize + 1), place.fract())
            };
            (0..count).map(between).collect()
        };
        let placed = |map: Lines| {
            let places = [0, 1].map(|axis| places(&map, axis));
            (map, places)
        };
        Self { coarse: coarse.into_iter().map(placed).collect(), fine, widen }
    }

    /// A 1 × 1 convolution to `N` channels, then a SELU. It is linear, so each part's `layers` run at its own size.
    pub fn projected<const N: usize>(&self, layers: &[Layer]) -> Thin<N> {
        let coarse: Vec<_> = self
            .coarse
            .iter()
            .zip(&layers[1..])
            .map(|(part, layer)| part.0.mapped(layer))
            .collect();
        Thin::from_rows(self.fine.shape(), |y, out, stride| {
            let wide = self.widen.padded(self.fine.row(y));
            let mut sums = layers[0].padded(Rows::new(&wide, wide.len() / self.fine.columns));
            with_simd!(simd => {
                for (map, (_, [down, across])) in coarse.iter().zip(&self.coarse) {
                    let ((upper, lower, share), mut line) = (down[y], vec![0.0; map.rows[0].len()]);
                    add_scaled(simd, &mut line, 1.0 - share, &map.rows[upper]);
                    add_scaled(simd, &mut line, share, &map.rows[lower]);
                    for (sum, &(left, right, share)) in sums.as_chunks_mut::<LANES>().0.iter_mut().zip(across) {
                        let (left, right) = (load(simd, &line, LANES * left), load(simd, &line, LANES * right));
                        (right - left).mul_add(share, left + load(simd, sum, 0)).store_array(sum);
                    }
                }
                for (x, cells) in (0..).step_by(LANES).zip(sums.chunks_exact(LANES * LANES)) {
                    let mut block = [f32x16::splat(simd, 0.0); LANES];
                    for (k, cell) in block.iter_mut().enumerate() {
                        *cell = load(simd, cells, k * LANES);
                    }
                    for (channel, &pixels) in transpose(block)[..N].iter().enumerate() {
                        store(selu(simd, pixels), out, channel * stride + x);
                    }
                }
            })
        })
    }

    /// For each `N` of the `taps`, the weighted sum of their cells, each scaled to length one. A tap is a row and
    /// a column, and its weight.
    pub fn samples<const N: usize>(&self, taps: &[([usize; 2], f32)]) -> Vec<f32> {
        let (part, mut fine) =
            (self.coarse[0].0.channels, Vec::with_capacity(taps.len() * self.fine.channels));
        taps.iter().for_each(|&([y, x], _)| fine.extend_from_slice(self.fine.row(y).row(x)));
        let (wide, width) = (
            self.widen.padded(Rows::new(&fine, self.fine.channels)),
            part * (1 + self.coarse.len()),
        );
        let (mut out, mut cell) = (vec![0.0; taps.len() / N * width], vec![0.0; width]);
        with_simd!(simd => for (k, (&([y, x], weight), wide)) in taps.iter().zip(wide.chunks_exact(part)).enumerate() {
            let mut squares = f32x16::splat(simd, 0.0);
            for at in (0..part).step_by(LANES) {
                let own = load(simd, wide, at);
                squares = own.mul_add(own, squares);
                store(own, &mut cell, at);
            }
            for (level, (map, [down, across])) in self.coarse.iter().enumerate() {
                let ((upper, lower, sink), (left, right, share)) = (down[y], across[x]);
                let (upper, lower) = (&map.rows[upper], &map.rows[lower]);
                for at in (0..part).step_by(LANES) {
                    let (a, b) = (load(simd, upper, left * part + at), load(simd, upper, right * part + at));
                    let (c, d) = (load(simd, lower, left * part + at), load(simd, lower, right * part + at));
                    let (above, below) = ((b - a).mul_add(share, a), (d - c).mul_add(share, c));
                    let own = (below - above).mul_add(sink, above);
                    squares = own.mul_add(own, squares);
                    store(own, &mut cell, (level + 1) * part + at);
                }
            }
            add_scaled(simd, &mut out[k / N * width..][..width], weight / squares.reduce_sum().sqrt().max(1e-12), &cell);
        });
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::activation::Activation;
    use crate::lines::corners;
    use crate::lines::tests::random_lines;
    use crate::random_values;

    #[test]
    fn equals_the_stored_map() {
        let weights = [1, 2, 3].map(|seed| random_values(16 * 16, seed));
        let [widen, layers @ ..] =
            weights.each_ref().map(|weight| Layer::new(weight, &[0.0; 16], Activation::Identity));
        let (wide, coarse) =
            (random_lines([6, 32], 16, 0).mapped(&widen), random_lines([2, 5], 16, 1));
        let cell = |y: usize, x: usize| {
            let taps = corners([y as f32 / 5.0, x as f32 * 4.0 / 31.0], [2, 5]);
            let between = |c: usize| {
                taps.iter().map(|&([i, j], share)| share * coarse.row(i).row(j)[c]).sum::<f32>()
            };
            wide.row(y).row(x).iter().copied().chain((0..16).map(between)).collect::<Vec<_>>()
        };
        let pyramid =
            Pyramid::new(random_lines([6, 32], 16, 0), &widen, vec![random_lines([2, 5], 16, 1)]);
        let projected = pyramid.projected::<3>(&layers);
        for (y, x) in [(0, 0), (3, 17), (5, 31)] {
            let (cell, found) = (cell(y, x), pyramid.samples::<2>(&[([y, x], 0.5), ([y, x], 1.5)]));
            let length = crate::scan::dot(&cell, &cell).sqrt() as f32;
            assert!(
                cell.iter()
                    .zip(found)
                    .all(|(wanted, found)| (2.0 * wanted / length - found).abs() < 1e-5)
            );
            let sum: f32 = (0..32).map(|c| cell[c] * weights[1 + c / 16][2 * 16 + c % 16]).sum();
            assert!((projected.line(y, 2)[x] / sum - 1.050_701).abs() < 1e-4);
        }
    }
}
