//! Exhaustive search among codes of floats or of bits.
//!
//! Codes lie in blocks of sixteen, word by word, so that one vector holds the same word of them all and
//! no distance needs a sum across a vector.

use std::collections::BinaryHeap;

use fearless_simd::{f32x16, prelude::*, u32x16};

use crate::blocks;
use crate::scan::set_bits;
use crate::tile::LANES;

/// Vectors that stay in the first cache while every query passes over them.
const TILE: usize = 384;

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Word([u32; LANES]);

#[derive(Clone, Debug)]
pub struct Codes {
    /// The distance counts differing bits. Otherwise words are `f32`, and it sums their squared differences.
    binary: bool,
    width: usize,
    count: usize,
    words: Vec<Word>,
}

/// The best so far, as the bits of a distance and an index. Bits of floats that are not negative sort as they do.
struct Best {
    heap: BinaryHeap<(u32, usize)>,
    /// What a distance must stay below.
    limit: u32,
}

impl Best {
    #[inline(never)]
    fn offer(&mut self, distance: u32, index: usize, k: usize) {
        if distance < self.limit {
            self.heap.push((distance, index));
            (self.heap.len() > k).then(|| self.heap.pop());
            self.limit = self
                .heap
                .peek()
                .filter(|_| self.heap.len() == k)
                .map_or(self.limit, |worst| worst.0);
        }
    }
}

impl Codes {
    /// For codes of `width` ≥ 1 words.
    pub fn new(binary: bool, width: usize) -> Self {
        Self { binary, width, count: 0, words: Vec::new() }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Appends whole codes.
    pub fn extend(&mut self, words: &[u32]) {
        for code in words.chunks_exact(self.width) {
            self.words.resize((self.count / LANES + 1) * self.width, Word([0; LANES]));
            self.words[self.count / LANES * self.width..]
                .iter_mut()
                .zip(code)
                .for_each(|(out, &word)| out.0[self.count % LANES] = word);
            self.count += 1;
        }
    }

    /// The words of all the codes, in order.
    pub fn words(&self) -> impl Iterator<Item = u32> {
        (0..self.count).flat_map(move |at| {
            self.words[at / LANES * self.width..][..self.width]
                .iter()
                .map(move |word| word.0[at % LANES])
        })
    }

    /// For each query, the distances and indices of the `k` nearest codes, in order and among equals the earliest.
    pub fn nearest(&self, queries: &[u32], k: usize) -> Vec<Vec<(f32, usize)>> {
        let (blocks, queries) =
            (self.count.div_ceil(LANES), queries.chunks_exact(self.width).collect::<Vec<_>>());
        let threads = if self.words.len() * queries.len() < 1 << 14 {
            1
        } else {
            rayon::current_num_threads()
        };
        let (length, tile) = (blocks.div_ceil(threads).max(1), TILE.div_ceil(self.width));
        let parts = blocks::map((0..blocks).step_by(length).collect(), |start| {
            let mut best: Vec<_> =
                queries.iter().map(|_| Best { heap: BinaryHeap::new(), limit: u32::MAX }).collect();
            for first in (start..blocks.min(start + length)).step_by(tile) {
                let words = &self.words
                    [first * self.width..blocks.min(start + length).min(first + tile) * self.width];
                for (&query, best) in queries.iter().zip(&mut best) {
                    with_simd!(simd => match (self.binary, query) {
                        // With its length known, the usual code stays in registers.
                        (true, &[a, b, c, d]) => self.scan::<_, true>(simd, (words, first), &[a, b, c, d], best, k),
                        (true, _) => self.scan::<_, true>(simd, (words, first), query, best, k),
                        (false, _) => self.scan::<_, false>(simd, (words, first), query, best, k),
                    });
                }
            }
            best
        });
        let merged = |query: usize| {
            let mut found: Vec<_> =
                parts.iter().flat_map(|part| &part[query].heap).copied().collect();
            found.sort_unstable();
            found
                .into_iter()
                .take(k)
                .map(|(bits, index)| {
                    (if self.binary { bits as f32 } else { f32::from_bits(bits) }, index)
                })
                .collect()
        };
        (0..queries.len()).map(merged).collect()
    }

    #[inline(always)]
    fn scan<S: Simd, const BINARY: bool>(
        &self,
        simd: S,
        (words, first): (&[Word], usize),
        query: &[u32],
        best: &mut Best,
        k: usize,
    ) {
        let mut limit = u32x16::splat(simd, best.limit);
        for (block, words) in (first..).zip(words.chunks_exact(query.len())) {
            let (mut bits, mut squares) = (u32x16::splat(simd, 0), f32x16::splat(simd, 0.0));
            for (word, &own) in words.iter().zip(query) {
                let word = u32x16::load_array_ref(simd, &word.0);
                if BINARY {
                    bits += (word ^ own).count_ones();
                } else {
                    let difference = f32x16::from_bits(word) - f32::from_bits(own);
                    squares = difference.mul_add(difference, squares);
                }
            }
            let distances = if BINARY { bits } else { squares.to_bits() };
            if distances.simd_lt(limit).any_true() {
                for lane in set_bits(distances.simd_lt(limit).to_bitmask())
                    .filter(|lane| block * LANES + lane < self.count)
                {
                    best.offer(distances.as_slice()[lane], block * LANES + lane, k);
                }
                limit = u32x16::splat(simd, best.limit);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn equals_sorting() {
        for (binary, width, count) in
            [(true, 4, 70_001), (true, 1, 500), (false, 9, 1000), (false, 2, 3), (true, 2, 0)]
        {
            let words: Vec<u32> = random_values((count + 3) * width, 0)
                .iter()
                .map(|value| (8.0 * value).floor().to_bits())
                .collect();
            let ((queries, words), mut codes) =
                (words.split_at(3 * width), Codes::new(binary, width));
            words.chunks(7 * width).for_each(|part| codes.extend(part));
            assert!(codes.words().eq(words.iter().copied()));
            for (query, found) in queries.chunks(width).zip(codes.nearest(queries, 10)) {
                let term = |(a, b): (&u32, &u32)| {
                    if binary {
                        (a ^ b).count_ones() as f32
                    } else {
                        (f32::from_bits(*a) - f32::from_bits(*b)).powi(2)
                    }
                };
                let mut all: Vec<(f32, usize)> = words
                    .chunks(width)
                    .map(|code| code.iter().zip(query).map(term).sum())
                    .zip(0..)
                    .collect();
                all.sort_by(|a, b| a.0.total_cmp(&b.0));
                assert_eq!(found, all[..count.min(10)]);
            }
        }
    }
}
