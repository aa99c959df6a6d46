//! Values over all pairs of two sets, or over a sparse set of candidate pairs.

use std::ops::Range;
use std::sync::Arc;

use homolog_kernels::blocks;
use ndarray::{Array2, ArrayView2};

use crate::error::{Error, Result};
use crate::memory;

/// The pairs that have a value, in row-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Support {
    pub rows: usize,
    pub columns: usize,
    pattern: Option<Arc<Pattern>>,
}

#[derive(Debug, PartialEq)]
struct Pattern {
    offsets: Vec<usize>,
    columns: Vec<u32>,
}

impl Support {
    pub fn dense(rows: usize, columns: usize) -> Self {
        Self { rows, columns, pattern: None }
    }

    pub fn is_dense(&self) -> bool {
        self.pattern.is_none()
    }

    /// The number of pairs.
    pub fn len(&self) -> usize {
        self.start(self.rows)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn start(&self, row: usize) -> usize {
        self.pattern.as_ref().map_or(row * self.columns, |pattern| pattern.offsets[row])
    }

    /// Where a row's values lie.
    #[inline]
    pub fn range(&self, row: usize) -> Range<usize> {
        self.start(row)..self.start(row + 1)
    }

    /// The columns of a row, in rising order, unless the support is dense.
    #[inline]
    pub fn sparse_columns(&self, row: usize) -> Option<&[u32]> {
        self.pattern.as_ref().map(|pattern| &pattern.columns[self.range(row)])
    }

    /// A row's pairs as `(position, column)`.
    #[inline]
    pub fn entries(&self, row: usize) -> impl Iterator<Item = (usize, usize)> {
        let columns = self.sparse_columns(row);
        let column = move |k: usize| columns.map_or(k, |columns| columns[k] as usize);
        self.range(row).enumerate().map(move |(k, position)| (position, column(k)))
    }

    /// Where the value of a pair lies.
    #[inline]
    pub fn position(&self, row: usize, column: usize) -> Option<usize> {
        let offset = match self.sparse_columns(row) {
            None => column,
            Some(columns) => columns.binary_search(&(column as u32)).ok()?,
        };
        Some(self.start(row) + offset)
    }

    /// The row and column of a position.
    pub fn pair(&self, position: usize) -> [usize; 2] {
        match &self.pattern {
            None => [position / self.columns, position % self.columns],
            Some(pattern) => [
                pattern.offsets.partition_point(|&start| start <= position) - 1,
                pattern.columns[position] as usize,
            ],
        }
    }

    /// Runs of rows for the threads to share. They depend on the support alone.
    pub(crate) fn blocks(&self) -> Vec<Range<usize>> {
        let height = blocks::rows_per_block(self.rows, self.len().div_ceil(self.rows.max(1)));
        (0..self.rows).step_by(height).map(|first| first..self.rows.min(first + height)).collect()
    }

    /// Calls `work` on each row of `values`, on all threads, and collects the results.
    pub(crate) fn map_rows<T: Send, R: Send>(
        &self,
        mut values: &mut [T],
        work: impl Fn(usize, &mut [T]) -> R + Sync,
    ) -> Vec<R> {
        let mut tasks = Vec::new();
        for rows in self.blocks() {
            let (block, rest) = values.split_at_mut(self.start(rows.end) - self.start(rows.start));
            tasks.push((rows, block));
            values = rest;
        }
        let results = blocks::map(tasks, |(rows, block)| {
            let first = self.start(rows.start);
            let row = |i| work(i, &mut block[self.start(i) - first..self.start(i + 1) - first]);
            rows.map(row).collect::<Vec<_>>()
        });
        results.into_iter().flatten().collect()
    }
}

/// One value for each pair of a [`Support`].
#[derive(Clone, Debug, PartialEq)]
pub struct Scores<T> {
    pub(crate) support: Support,
    pub(crate) values: Vec<T>,
}

impl<T: Copy> From<Array2<T>> for Scores<T> {
    fn from(matrix: Array2<T>) -> Self {
        if !matrix.is_standard_layout() {
            return Self::dense(matrix.view());
        }
        let support = Support::dense(matrix.nrows(), matrix.ncols());
        let (mut values, first) = matrix.into_raw_vec_and_offset();
        values.drain(..first.unwrap_or(0));
        values.truncate(support.len());
        Self { support, values }
    }
}

impl<T: Copy> Scores<T> {
    pub fn dense(matrix: ArrayView2<T>) -> Self {
        let support = Support::dense(matrix.nrows(), matrix.ncols());
        Self { support, values: matrix.iter().copied().collect() }
    }

    pub fn from_fn([rows, columns]: [usize; 2], entry: impl Fn(usize, usize) -> T) -> Self {
        Array2::from_shape_fn((rows, columns), |(i, j)| entry(i, j)).into()
    }

    /// Builds sparse scores from `(row, column, value)` entries in any order.
    pub fn sparse(
        [rows, columns]: [usize; 2],
        entries: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let shape = || format!("a sparse {rows} × {columns} matrix");
        memory::reserve(64.0 * (rows as f64 + columns as f64), shape)?;
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_unstable_by_key(|&(i, j, _)| (i, j));
        let mut offsets = vec![0; rows + 1];
        for (k, &(i, j, _)) in entries.iter().enumerate() {
            let refuse =
                |problem, cure| Err(Error::invalid(format!("entry [{i}, {j}]"), problem, cure));
            if i >= rows || j >= columns.min(u32::MAX as usize) {
                return refuse(format!("it lies outside {}", shape()), "correct it or the shape");
            } else if k > 0 && (entries[k - 1].0, entries[k - 1].1) == (i, j) {
                return refuse("it is listed twice".into(), "keep one value");
            }
            offsets[i + 1] += 1;
        }
        (0..rows).for_each(|i| offsets[i + 1] += offsets[i]);
        let pattern = Pattern { offsets, columns: entries.iter().map(|e| e.1 as u32).collect() };
        let support = Support { rows, columns, pattern: Some(Arc::new(pattern)) };
        Ok(Self { support, values: entries.iter().map(|entry| entry.2).collect() })
    }

    /// Builds sparse scores on all threads. `fill(i, row)` appends row i's `(column, value)` entries in any
    /// order, and the first of any repeats counts.
    ///
    /// # Panics
    /// If a column is out of range.
    pub fn from_rows(
        [rows, columns]: [usize; 2],
        fill: impl Fn(usize, &mut Vec<(u32, T)>) + Sync,
    ) -> Self
    where
        T: Send,
    {
        let blocks = blocks::map((0..rows).step_by(512).collect(), |first| {
            let (mut ends, mut entries, mut row) =
                (Vec::new(), (Vec::new(), Vec::new()), Vec::new());
            for i in first..rows.min(first + 512) {
                fill(i, &mut row);
                row.sort_by_key(|entry| entry.0);
                row.dedup_by_key(|entry| entry.0);
                assert!(row.last().is_none_or(|entry| (entry.0 as usize) < columns));
                entries.extend(row.drain(..));
                ends.push(entries.0.len());
            }
            (ends, entries.0, entries.1)
        });
        Self::from_blocks(columns, blocks)
    }

    /// From runs of rows: where each row ends within its run, their rising columns, and their values.
    pub(crate) fn from_blocks(columns: usize, blocks: Vec<(Vec<usize>, Vec<u32>, Vec<T>)>) -> Self {
        let count = blocks.iter().map(|block| block.1.len()).sum();
        let (mut pattern, mut values) = (
            Pattern { offsets: vec![0], columns: Vec::with_capacity(count) },
            Vec::with_capacity(count),
        );
        for block in blocks {
            pattern.offsets.extend(block.0.iter().map(|end| values.len() + end));
            pattern.columns.extend(block.1);
            values.extend(block.2);
        }
        Self {
            support: Support {
                rows: pattern.offsets.len() - 1,
                columns,
                pattern: Some(Arc::new(pattern)),
            },
            values,
        }
    }

    /// The entries whose values pass, as sparse scores.
    pub fn filtered(&self, keep: impl Fn(T) -> bool) -> Self {
        let (mut ends, mut entries) = (Vec::new(), (Vec::new(), Vec::new()));
        for i in 0..self.support.rows {
            entries.extend(
                self.support
                    .entries(i)
                    .map(|(at, j)| (j as u32, self.values[at]))
                    .filter(|entry| keep(entry.1)),
            );
            ends.push(entries.0.len());
        }
        Self::from_blocks(self.support.columns, vec![(ends, entries.0, entries.1)])
    }

    /// Other values on the same pairs.
    ///
    /// # Panics
    /// If their number differs.
    pub fn with_values<U>(&self, values: Vec<U>) -> Scores<U> {
        assert_eq!(values.len(), self.values.len());
        Scores { support: self.support.clone(), values }
    }

    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Scores<U> {
        Scores { support: self.support, values: self.values.into_iter().map(convert).collect() }
    }

    pub fn transposed(&self) -> Result<Self> {
        let Support { rows, columns, .. } = self.support;
        match ArrayView2::from_shape((rows, columns), &self.values) {
            Ok(matrix) if self.support.is_dense() => Ok(Self::dense(matrix.t())),
            _ => Self::sparse([columns, rows], self.entries().map(|(i, j, value)| (j, i, value))),
        }
    }

    pub fn support(&self) -> &Support {
        &self.support
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    pub fn get(&self, row: usize, column: usize) -> Option<T> {
        self.support.position(row, column).map(|position| self.values[position])
    }

    /// Every `(row, column, value)`, in row-major order.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, T)> {
        let row = move |i| self.support.entries(i).map(move |(at, j)| (i, j, self.values[at]));
        (0..self.support.rows).flat_map(row)
    }
}

impl Scores<f64> {
    /// Refuses another shape, NaN and infinities.
    pub(crate) fn require_finite(&self, argument: &str, [rows, columns]: [usize; 2]) -> Result<()> {
        if [self.support.rows, self.support.columns] != [rows, columns] {
            let problem = format!("it is {} × {}", self.support.rows, self.support.columns);
            return Err(Error::invalid(
                argument,
                problem,
                format!("give a {rows} × {columns} matrix"),
            ));
        }
        let cure = "replace it with a finite number";
        let bad = self.values.iter().position(|value| !value.is_finite());
        bad.map_or(Ok(()), |at| {
            Err(Error::entry(argument, &self.support.pair(at), self.values[at], cure))
        })
    }
}
