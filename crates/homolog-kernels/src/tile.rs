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

/// Sets `tile[j][lane]` to `rows[lane][j]`.
#[inline(always)]
pub(crate) fn gather<S: Simd>(simd: S, rows: &[&[f32]; LANES], tile: &mut [Column]) {
    let (chunks, tail) = tile.as_chunks_mut::<LANES>();
    for (c, chunk) in chunks.iter_mut().enumerate() {
        let mut block = [f32x16::splat(simd, 0.0); LANES];
        for lane in 0..LANES {
            block[lane] = f32x16::from_slice(simd, &rows[lane][c * LANES..][..LANES]);
        }
        for (column, vector) in chunk.iter_mut().zip(transpose(block)) {
            vector.store_array(&mut column.0);
        }
    }
    for (t, column) in tail.iter_mut().enumerate() {
        for (value, row) in column.0.iter_mut().zip(rows) {
            *value = row[chunks.len() * LANES + t];
        }
    }
}

/// Sets `rows[lane][j]` to `tile[j][lane]`, for up to sixteen rows.
#[inline(always)]
pub(crate) fn scatter<S: Simd>(simd: S, tile: &[Column], rows: &mut [&mut [f32]]) {
    let (chunks, tail) = tile.as_chunks::<LANES>();
    for (c, chunk) in chunks.iter().enumerate() {
        let mut block = [f32x16::splat(simd, 0.0); LANES];
        for lane in 0..LANES {
            block[lane] = f32x16::load_array_ref(simd, &chunk[lane].0);
        }
        for (row, vector) in rows.iter_mut().zip(transpose(block)) {
            vector.store_slice(&mut row[c * LANES..][..LANES]);
        }
    }
    for (t, column) in tail.iter().enumerate() {
        for (row, value) in rows.iter_mut().zip(column.0) {
            row[chunks.len() * LANES + t] = value;
        }
    }
}
