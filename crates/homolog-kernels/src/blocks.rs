//! Splits work into blocks that depend on its size alone, never on the number of threads.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

/// Below this many values, waking a second thread costs more than it saves.
pub const PARALLEL_FROM: usize = 1 << 16;

/// Rows in each block of a `rows` × `columns` matrix: one block if it is small, else at most 64.
pub fn rows_per_block(rows: usize, columns: usize) -> usize {
    let blocks = (2 * rows * columns / PARALLEL_FROM).isqrt().clamp(1, 64);
    let blocks = if rows * columns < PARALLEL_FROM { 1 } else { blocks.next_power_of_two().max(2) };
    rows.div_ceil(blocks).next_multiple_of(4).max(4)
}

/// Maps `work` over `tasks`, in order, on the thread pool if there are several.
pub fn map<I: Send, R: Send>(tasks: Vec<I>, work: impl Fn(I) -> R + Sync + Send) -> Vec<R> {
    if tasks.len() > 1 {
        tasks.into_par_iter().map(work).collect()
    } else {
        tasks.into_iter().map(work).collect()
    }
}

/// As [`map`], but the tasks also start in order, and `work` is lent memory that `scratch` makes once for each thread.
pub fn map_in_order<I: Send, T, R: Send>(
    tasks: Vec<I>,
    scratch: impl Fn() -> T + Sync + Send,
    work: impl Fn(&mut T, I) -> R + Sync + Send,
) -> Vec<R> {
    let workers =
        if tasks.len() > 1 { tasks.len().min(rayon::current_num_threads()) } else { tasks.len() };
    let queue = Mutex::new(tasks.into_iter().enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let parts = map(vec![(); workers], |()| {
        let mut own = None;
        let run = |(k, task)| (k, work(own.get_or_insert_with(&scratch), task));
        std::iter::from_fn(next).map(run).collect::<Vec<_>>()
    });
    let mut results: Vec<_> = parts.into_iter().flatten().collect();
    results.sort_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

/// Calls `work(index, row)` on each row of a row-major matrix.
pub fn for_each_row<T: Send>(
    matrix: &mut [T],
    columns: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    if matrix.is_empty() {
        return;
    }
    let height = rows_per_block(matrix.len() / columns, columns);
    map(matrix.chunks_mut(height * columns).enumerate().collect(), |(block, rows)| {
        for (offset, row) in rows.chunks_mut(columns).enumerate() {
            work(block * height + offset, row);
        }
    });
}

/// Calls `work` on each pair of corresponding values.
pub fn update<T: Send, U: Copy + Sync>(
    out: &mut [T],
    other: &[U],
    work: impl Fn(&mut T, U) + Sync,
) {
    let size = PARALLEL_FROM;
    map(out.chunks_mut(size).zip(other.chunks(size)).collect(), |(out, other)| {
        with_simd!(_ => for (out, &other) in out.iter_mut().zip(other) {
            work(out, other);
        })
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_visited_once_with_its_index() {
        for (rows, columns) in [(0, 3), (3, 0), (5, 7), (701, 300)] {
            let mut matrix = vec![0; rows * columns];
            for_each_row(&mut matrix, columns, |i, row| row.iter_mut().for_each(|v| *v += i + 1));
            assert!(matrix.iter().enumerate().all(|(at, &v)| v == at / columns + 1));
        }
    }
}
