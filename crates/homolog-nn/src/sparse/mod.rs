//! Gathers, segment sums and sparse products for the composed arms.
//!
//! burn's scatter-add, which is also the gradient of its gather, is serial on a GPU. So each of these is one sparse
//! matrix, whose product a kernel of ours takes row by row, and whose gradient is the product with its transpose.

#[cfg(feature = "gpu")]
pub(crate) mod kernels;

use std::sync::{Arc, OnceLock};

use burn::tensor::IndexingUpdateOp;
use homolog_kernels::product::Csr;

use crate::tensor::{Matrix, constant, indices, is_on_cpu};

pub(crate) struct Sparse {
    pub matrix: Arc<Csr>,
    pub columns: usize,
    /// The matrix and its transpose, once a GPU has needed them.
    #[cfg(feature = "gpu")]
    pub uploaded: [OnceLock<kernels::Uploaded>; 2],
}

impl std::fmt::Debug for Sparse {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Sparse")
    }
}

/// Matrices that the clones of an operation share, so that they reach a GPU once for all its rounds.
pub(crate) type Kept<T> = Arc<OnceLock<T>>;

/// Each of the `rows` keeps its entries in their order.
pub(crate) fn by_rows(
    rows: usize,
    entries: impl Iterator<Item = ([usize; 2], f32)> + Clone,
) -> Csr {
    let mut offsets = vec![0; rows + 2];
    entries.clone().for_each(|([row, _], _)| offsets[row + 2] += 1);
    (2..offsets.len()).for_each(|row| offsets[row] += offsets[row - 1]);
    let (mut columns, mut values) = (vec![0; offsets[rows + 1]], vec![0.0; offsets[rows + 1]]);
    for ([row, column], value) in entries {
        (columns[offsets[row + 1]], values[offsets[row + 1]]) = (column as u32, value);
        offsets[row + 1] += 1;
    }
    offsets.pop();
    Csr { offsets, columns, values }
}

impl Sparse {
    pub fn new(matrix: Arc<Csr>, columns: usize) -> Arc<Self> {
        Arc::new(Self {
            matrix,
            columns,
            #[cfg(feature = "gpu")]
            uploaded: Default::default(),
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = ([usize; 2], f32)> + Clone {
        let Csr { offsets, columns, values } = &*self.matrix;
        (0..self.matrix.size()).flat_map(move |row| {
            (offsets[row]..offsets[row + 1])
                .map(move |at| ([row, columns[at] as usize], values[at]))
        })
    }

    /// The product with each of the matrices that lie below each other in `x`.
    pub fn times(self: &Arc<Self>, x: Matrix) -> Matrix {
        #[cfg(feature = "gpu")]
        if !is_on_cpu(&x) {
            return kernels::sparse_product(self, x);
        }
        let (rows, count) = (self.matrix.size(), x.dims()[0] / self.columns);
        let shifted = |k: usize| {
            self.entries().map(move |([i, j], value)| ([k * rows + i, k * self.columns + j], value))
        };
        // An entry of zero keeps the tensors from being empty.
        let (ends, values): (Vec<_>, Vec<_>) =
            (0..count).flat_map(shifted).chain([([0, 0], 0.0)]).unzip();
        let [to, from] = [0, 1].map(|end| indices(ends.iter().map(|ends| ends[end]), &x.device()));
        let sent = constant(values, [ends.len(), 1], &x) * x.clone().select(0, from);
        Matrix::zeros([count * rows, x.dims()[1]], &x.device()).select_assign(
            0,
            to,
            sent,
            IndexingUpdateOp::Add,
        )
    }
}

/// These rows of `x`.
pub(crate) fn picked(x: Matrix, rows: impl ExactSizeIterator<Item = usize>) -> Matrix {
    if is_on_cpu(&x) {
        return x.clone().select(0, indices(rows, &x.device()));
    }
    let count = rows.len();
    Sparse::new(Csr::from_rows(rows.map(|row| [(row, 1.0)]), count).into(), x.dims()[0]).times(x)
}

/// A matrix of `rows`, to one of which each row of `x` is added with a weight.
pub(crate) fn summed(
    x: Matrix,
    rows: usize,
    targets: impl Iterator<Item = (usize, f32)> + Clone,
) -> Matrix {
    let entries = targets.enumerate().map(|(k, (row, weight))| ([row, k], weight));
    Sparse::new(by_rows(rows, entries).into(), x.dims()[0]).times(x)
}
