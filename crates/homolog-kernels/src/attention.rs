//! Scaled dot-product attention in tiles, with a running softmax, so that the weights of all queries
//! and keys are never stored together (Dao, Fu, Ermon, Rudra and Ré 2022).

use fearless_simd::{f32x16, prelude::*};

use crate::aligned::Aligned;
use crate::blocks;
use crate::exp::exp_f32;
use crate::packed::{HEIGHT, Packed, Rows, add_product_into, load, product_into, store};
use crate::tile::LANES;

const QUERIES: usize = 16 * HEIGHT;
const KEYS: usize = 256;

/// Writes softmax(Q·Kᵀ/√d)·V for each head, whose channels are contiguous. There is at least one key.
pub fn attend([queries, keys, values]: [Rows; 3], heads: usize, out: &mut [f32]) {
    let (width, size) = (queries.width, queries.width / heads);
    let (scale, padded) = ((size as f32).sqrt().recip(), size.next_multiple_of(LANES));
    let channels = |head: usize| head * size..(head + 1) * size;
    let packed = blocks::map((0..heads).collect(), |head| {
        let [keys, values] = [keys, values].map(|rows| rows.part(0..rows.count, channels(head)));
        (Packed::transposed(keys), Packed::new(values))
    });
    let scratch = || [KEYS, padded, LANES].map(|width| Aligned::zeros(QUERIES * width));
    let tasks = out.chunks_mut(QUERIES * width).enumerate().collect();
    blocks::map_in_order(tasks, scratch, |[weights, sums, totals], (block, out)| {
        let rows = block * QUERIES..block * QUERIES + out.len() / width;
        for (head, (keys, values)) in packed.iter().enumerate() {
            let (queries, mut tops) =
                (queries.part(rows.clone(), channels(head)), [f32::MIN; QUERIES]);
            sums.fill(0.0);
            totals.fill(0.0);
            for first in (0..keys.columns).step_by(KEYS) {
                let count = KEYS.min(keys.columns - first);
                product_into(
                    queries,
                    keys,
                    first / LANES..(first + count).div_ceil(LANES),
                    weights,
                    KEYS,
                );
                let state =
                    tops.iter_mut().zip(totals.chunks_mut(LANES).zip(sums.chunks_mut(padded)));
                with_simd!(simd => for (row, (top, (total, sums))) in weights.chunks_mut(KEYS).zip(state).take(rows.len()) {
                    let row = &mut row[..count.next_multiple_of(LANES)];
                    if count < row.len() {
                        row[count..].fill(f32::NEG_INFINITY);
                    }
                    soften(simd, row.as_chunks_mut().0, scale, top, total, sums.as_chunks_mut().0);
                });
                add_product_into(
                    Rows::new(weights, KEYS).part(0..rows.len(), 0..count),
                    values,
                    first,
                    sums,
                    padded,
                );
            }
            with_simd!(simd => for (row, out) in out.chunks_mut(width).enumerate() {
                let factor = load(simd, totals, row * LANES).reduce_sum().recip();
                out[channels(head)].iter_mut().zip(&sums[row * padded..]).for_each(|(out, sum)| *out = factor * sum);
            });
        }
    });
}

/// Turns scores into weights relative to the `top` score so far, and rescales what was summed before.
#[inline(always)]
fn soften<S: Simd>(
    simd: S,
    scores: &mut [[f32; LANES]],
    scale: f32,
    top: &mut f32,
    total: &mut [f32],
    sums: &mut [[f32; LANES]],
) {
    let (mut tops, mut running) = (f32x16::splat(simd, *top), load(simd, total, 0));
    for chunk in scores.iter() {
        tops = tops.max(f32x16::load_array_ref(simd, chunk));
    }
    if tops.simd_gt(*top).any_true() {
        let before = std::mem::replace(top, tops.reduce_max());
        let shrink = exp_f32(simd, f32x16::splat(simd, (before - *top) * scale));
        running *= shrink;
        for chunk in sums {
            (f32x16::load_array_ref(simd, chunk) * shrink).store_array(chunk);
        }
    }
    for chunk in scores {
        let weights = exp_f32(simd, (f32x16::load_array_ref(simd, chunk) - *top) * scale);
        running += weights;
        weights.store_array(chunk);
    }
    store(running, total, 0);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn equals_plain_loops() {
        for (n, m, heads, size) in [(1, 1, 1, 1), (100, 301, 2, 20), (7, 600, 3, 64)] {
            let width = heads * size;
            let data = [(n, 1), (m, 2), (m, 3)].map(|(count, seed)| {
                random_values(count * width, seed).iter().map(|v| 8.0 * v - 4.0).collect::<Vec<_>>()
            });
            let (rows, mut out) =
                (data.each_ref().map(|values| Rows::new(values, width)), vec![0.0; n * width]);
            attend(rows, heads, &mut out);
            for (at, found) in out.iter().enumerate().step_by(7) {
                let own = at % width / size * size..(at % width / size + 1) * size;
                let weight = |j: usize| {
                    let dot: f32 =
                        own.clone().map(|c| rows[0].row(at / width)[c] * rows[1].row(j)[c]).sum();
                    (f64::from(dot) / (size as f64).sqrt()).exp()
                };
                let sum: f64 =
                    (0..m).map(|j| weight(j) * f64::from(rows[2].row(j)[at % width])).sum();
                assert!((f64::from(*found) - sum / (0..m).map(weight).sum::<f64>()).abs() < 1e-4);
            }
        }
    }
}
