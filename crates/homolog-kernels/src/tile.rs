//! Sixteen matrix rows turned on their side, so that one vector holds a column of them.
//!
//! A sparse matrix can then act along the rows with whole-vector loads instead of gathers.

use fearless_simd::{f32x16, prelude::*};

pub(crate) const LANES: usize = 16;

/// One column of a tile, on a cache line of its own.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Column(pub [f32; LANES]);

#[inline(always)]
pub(crate) fn transpose<S: Simd>(mut block: [f32x16<S>; LANES]) -> [f32x16<S>; LANES] {
    for _ in 0..4 {
        let before = block;
        for i in 0..LANES / 2 {
            (block[2 * i], block[2 * i + 1]) = before[i].interleave(before[i + LANES / 2]);
        }
    }
    block
}

/// Where the blocks of a tile start. The last overlaps the one before, which saves a scalar tail.
#[inline(always)]
fn block_starts(width: usize) -> impl Iterator<Item = usize> {
    let count = if width < LANES { 0 } else { width.div_ceil(LANES) };
    (0..count).map(move |block| (block * LANES).min(width - LANES))
}

/// Sets `tile[j][lane]` to `rows[lane][j]`.
#[inline(always)]
pub(crate) fn gather<S: Simd>(simd: S, rows: &[&[f32]; LANES], tile: &mut [Column]) {
    for at in block_starts(tile.len()) {
        let mut block = [f32x16::splat(simd, 0.0); LANES];
        for lane in 0..LANES {
            block[lane] = f32x16::from_slice(simd, &rows[lane][at..][..LANES]);
        }
        for (column, vector) in tile[at..][..LANES].iter_mut().zip(&transpose(block)) {
            vector.store_array(&mut column.0);
        }
    }
    if tile.len() < LANES {
        for (j, column) in tile.iter_mut().enumerate() {
            column.0.iter_mut().zip(rows).for_each(|(value, row)| *value = row[j]);
        }
    }
}

/// Sets `rows[lane][j]` to `tile[j][lane]`, for up to sixteen rows.
#[inline(always)]
pub(crate) fn scatter<S: Simd>(simd: S, tile: &[Column], rows: &mut [&mut [f32]]) {
    for at in block_starts(tile.len()) {
        let mut block = [f32x16::splat(simd, 0.0); LANES];
        for (vector, column) in block.iter_mut().zip(&tile[at..][..LANES]) {
            *vector = f32x16::load_array_ref(simd, &column.0);
        }
        for (row, vector) in rows.iter_mut().zip(&transpose(block)) {
            vector.store_slice(&mut row[at..][..LANES]);
        }
    }
    if tile.len() < LANES {
        for (j, column) in tile.iter().enumerate() {
            rows.iter_mut().zip(column.0).for_each(|(row, value)| row[j] = value);
        }
    }
}
