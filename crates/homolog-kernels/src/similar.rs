//! For each row of two matrices, the rows of the other with the largest dot products.

use fearless_simd::{f32x16, prelude::*};

use crate::aligned::Aligned;
use crate::blocks;
use crate::packed::{HEIGHT, Packed, Rows, load, product_into};
use crate::scan::set_bits;
use crate::tile::LANES;

pub const KEPT: usize = 6;
const ROWS: usize = 16 * HEIGHT;
const COLUMNS: usize = 256;

/// Products and their rows, the largest first and among equals the lowest row. Unfilled places are −∞.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Best(pub [(f32, u32); KEPT]);

impl Best {
    const EMPTY: Self = Self([(f32::NEG_INFINITY, 0); KEPT]);

    /// Returns what a product must exceed to get in from now on.
    #[inline(always)]
    fn offer(&mut self, mut entry: (f32, u32)) -> f32 {
        let product = entry.0;
        for place in &mut self.0 {
            (*place, entry) = std::hint::select_unpredictable(
                product > place.0,
                (entry, *place),
                (*place, entry),
            );
        }
        self.0[KEPT - 1].0
    }

    pub fn iter(&self) -> impl Iterator<Item = (f32, usize)> {
        self.0
            .iter()
            .filter(|entry| entry.0 > f32::NEG_INFINITY)
            .map(|&(product, row)| (product, row as usize))
    }
}

/// The best rows of `b` for each row of `a`, and the reverse. The products are never stored.
pub fn most_similar(a: Rows, b: Rows) -> [Vec<Best>; 2] {
    let (packed, mut of_a) = (Packed::transposed(b), vec![Best::EMPTY; a.count]);
    // Each part must find the best rows for all of `b` anew. The answer is exact however many there are.
    let height = a.count.div_ceil(rayon::current_num_threads()).next_multiple_of(ROWS).max(ROWS);
    let parts = blocks::map(of_a.chunks_mut(height).enumerate().collect(), |(part, of_a)| {
        let (mut of_b, mut products) = (vec![Best::EMPTY; b.count], Aligned::zeros(ROWS * COLUMNS));
        let mut floors = vec![f32::NEG_INFINITY; b.count.next_multiple_of(LANES)];
        for (top, of_a) in (part * height..).step_by(ROWS).zip(of_a.chunks_mut(ROWS)) {
            for first in (0..b.count).step_by(COLUMNS) {
                let count = COLUMNS.min(b.count - first);
                let panels = first / LANES..(first + count).div_ceil(LANES);
                product_into(
                    a.part(top..top + of_a.len(), 0..a.width),
                    &packed,
                    panels,
                    &mut products,
                    COLUMNS,
                );
                with_simd!(simd => for ((i, best), row) in (top as u32..).zip(&mut *of_a).zip(products.chunks_mut(COLUMNS)) {
                    row[count..].fill(f32::NEG_INFINITY);
                    // Four vectors share a branch.
                    for at in (0..count).step_by(4 * LANES) {
                        let (floor, mut own, mut theirs) = (f32x16::splat(simd, best.0[KEPT - 1].0), 0, 0);
                        for offset in (0..(count - at).min(4 * LANES)).step_by(LANES) {
                            let vector = load(simd, row, at + offset);
                            own |= vector.simd_gt(floor).to_bitmask() << offset;
                            theirs |= vector.simd_gt(load(simd, &floors, first + at + offset)).to_bitmask() << offset;
                        }
                        for k in set_bits(own) {
                            best.offer((row[at + k], (first + at + k) as u32));
                        }
                        for k in set_bits(theirs) {
                            floors[first + at + k] = of_b[first + at + k].offer((row[at + k], i));
                        }
                    }
                });
            }
        }
        of_b
    });
    let merged = parts.into_iter().reduce(|mut all, part| {
        all.iter_mut()
            .zip(part)
            .for_each(|(all, part)| part.0.into_iter().for_each(|entry| _ = all.offer(entry)));
        all
    });
    [of_a, merged.unwrap_or_else(|| vec![Best::EMPTY; b.count])]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn equals_sorting_even_with_ties() {
        for (n, m) in [(0, 3), (3, 0), (2, 4), (230, 301)] {
            let data = [(n, 1), (m, 2)].map(|(count, seed)| {
                random_values(count * 5, seed)
                    .iter()
                    .map(|v| (6.0 * v).floor() - 3.0)
                    .collect::<Vec<_>>()
            });
            let rows = data.each_ref().map(|values| Rows::new(values, 5));
            for (side, found) in most_similar(rows[0], rows[1]).iter().enumerate() {
                assert_eq!(found.len(), rows[side].count);
                for (i, best) in found.iter().enumerate() {
                    let dot = |j| {
                        rows[side]
                            .row(i)
                            .iter()
                            .zip(rows[1 - side].row(j))
                            .map(|(a, b)| a * b)
                            .sum::<f32>()
                    };
                    let mut all: Vec<_> = (0..rows[1 - side].count).map(|j| (dot(j), j)).collect();
                    all.sort_by(|a, b| b.0.partial_cmp(&a.0).unwrap());
                    all.truncate(KEPT);
                    assert_eq!(best.iter().collect::<Vec<_>>(), all);
                }
            }
        }
    }
}
