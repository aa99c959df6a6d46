//! Products and logarithmic sums for the composed arms. On a GPU they are kernels of ours, of which only `affine` has a gradient.

#[cfg(feature = "gpu")]
mod kernels;
#[cfg(feature = "gpu")]
mod layer;

use burn::tensor::{Tensor, activation};

use crate::tensor::Matrix;

#[cfg(feature = "gpu")]
fn suit_kernels<const D: usize>(tensors: &[&Tensor<D>]) -> bool {
    tensors.iter().all(|&tensor| !tensor.is_autodiff() && !crate::tensor::is_on_cpu(tensor))
}

/// a·b, for matrices or for stacks of them.
pub(crate) fn product<const D: usize>(a: Tensor<D>, b: Tensor<D>) -> Tensor<D> {
    #[cfg(feature = "gpu")]
    if suit_kernels(&[&a, &b]) {
        return kernels::product(a, b);
    }
    a.matmul(b)
}

/// a·b + `added`, which is one row or a whole matrix.
pub(crate) fn affine(a: Matrix, b: Matrix, added: Matrix) -> Matrix {
    #[cfg(feature = "gpu")]
    if !crate::tensor::is_on_cpu(&a) {
        return layer::affine([a, b, added]);
    }
    a.matmul(b) + added
}

/// The softmax of each row of `scores`, times `values`.
pub(crate) fn attended(scores: Tensor<3>, values: Tensor<3>) -> Tensor<3> {
    #[cfg(feature = "gpu")]
    if suit_kernels(&[&scores, &values]) {
        let [count, rows, columns] = scores.dims();
        let totals = log_sum(scores.clone().reshape([count * rows, columns]), None, 1);
        let totals = totals.reshape([count, rows, 1]);
        return kernels::product_with(scores, values, totals, kernels::Extra::LogTotals);
    }
    activation::softmax(scores, 2).matmul(values)
}

/// ln Σ exp(x + `shifts`) along an axis, without overflow. The shifts are one line along that axis.
pub(crate) fn log_sum(x: Matrix, shifts: Option<&Matrix>, axis: usize) -> Matrix {
    #[cfg(feature = "gpu")]
    if suit_kernels(&[&x, shifts.unwrap_or(&x)]) {
        return kernels::log_sum(x, shifts, axis);
    }
    let x = shifts.into_iter().fold(x, |x, shifts| x + shifts.clone());
    let top = x.clone().detach().max_dim(axis);
    (x - top.clone()).exp().sum_dim(axis).log() + top
}
