//! The dense layer on a GPU, with its gradient.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::{Autodiff, Wgpu};

use super::kernels::{Extra, product, product_with};
use crate::tensor::{Matrix, primitive};

/// A sum over many rows is cut into parts of this many, which run side by side.
const PART: usize = 512;

/// aᵀ·b.
fn over_rows(a: Matrix, b: Matrix) -> Matrix {
    let (rows, shape) = (a.dims()[0], [a.dims()[1], b.dims()[1]]);
    // A wide result has enough tiles already.
    if rows < 4 * PART || shape[0] * shape[1] > PART * PART {
        return product(a.transpose(), b);
    }
    let (parts, rest) = (rows / PART, rows % PART);
    let [left, right] =
        [&a, &b].map(|x| x.clone().narrow(0, 0, rows - rest).reshape([parts, PART, x.dims()[1]]));
    let sum = product(left.transpose(), right).sum_dim(0).reshape(shape);
    if rest == 0 {
        return sum;
    }
    let [a, b] = [a, b].map(|x| x.narrow(0, rows - rest, rest));
    product_with(a.transpose(), b, sum, Extra::Added)
}

#[derive(Debug)]
struct Affine;

impl Backward<Wgpu, 3> for Affine {
    /// Both factors, and the rows of what was added.
    type State = ([Matrix; 2], usize);

    fn backward(self, step: Ops<Self::State, 3>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let gradient = Matrix::from_primitive::<Wgpu>(gradients.consume::<Wgpu>(&step.node));
        let ([a, b], added_rows) = step.state;
        for (input, parent) in step.parents.into_iter().enumerate() {
            let (Some(parent), gradient) = (parent, gradient.clone()) else { continue };
            let found = match input {
                0 => product(gradient, b.clone().transpose()),
                1 => over_rows(a.clone(), gradient),
                _ if added_rows == a.dims()[0] => gradient,
                _ => over_rows(Matrix::ones([a.dims()[0], 1], &a.device()), gradient),
            };
            gradients.register::<Wgpu>(parent.id, primitive(found));
        }
    }
}

pub(super) fn affine(inputs: [Matrix; 3]) -> Matrix {
    let [a, b, added] = inputs.clone().map(Matrix::without_autodiff);
    let (shape, state) = ([a.dims()[0], b.dims()[1]], ([a.clone(), b.clone()], added.dims()[0]));
    let out = product_with(a, b, added.expand(shape), Extra::Added);
    if !inputs.iter().any(Matrix::is_autodiff) {
        return out;
    }
    let node = |input: Matrix| {
        input.autodiff().try_into_primitive::<Autodiff<Wgpu>>().expect("it is on the GPU").node()
    };
    Matrix::from_primitive::<Autodiff<Wgpu>>(
        match Affine.prepare::<NoCheckpointing>(inputs.map(node)).compute_bound().stateful() {
            OpsKind::Tracked(step) => step.finish(state, primitive(out)),
            OpsKind::UnTracked(step) => step.finish(primitive(out)),
        },
    )
}
