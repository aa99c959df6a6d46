//! The Chebyshev layer.

use std::sync::Arc;

use faer::MatRef;
use homolog_kernels::chebyshev::{Filter, basis};
use homolog_kernels::dense::add_matrix_product;
use homolog_kernels::product::Csr;
use rand::RngExt;

use super::Operation;
use super::linear::{column_sums, product};
use crate::dense::affine;
use crate::sparse::Sparse;
use crate::tensor::{Matrix, Values};

/// With fewer inputs than this, one signal does not fill the vectors.
const NARROW: usize = 8;

/// Σₖ Tₖ(L)·x·Θₖ + bias, for `[x, theta, bias]`, where a row of `theta` is one Θₖ. It holds the scaled
/// Laplacian L, and `x` may have several signals on that graph below each other.
#[derive(Clone)]
pub struct Chebyshev(pub Arc<Csr>);

impl Chebyshev {
    /// The terms of a layer within another model.
    pub(crate) const USUAL_ORDER: usize = 3;

    /// For several graphs, one below the other.
    pub fn stacked<'a>(operators: impl Iterator<Item = &'a Csr>) -> Self {
        Self(Csr::stacked(operators).into())
    }

    /// Glorot's scale, for a `shape` of terms × inputs × outputs.
    pub(crate) fn first_weights(shape: &[usize], rng: &mut impl RngExt) -> Vec<f32> {
        let bound = (6.0 / (shape[0] * shape[1] + shape[2]) as f32).sqrt();
        (0..shape.iter().product()).map(|_| rng.random_range(-bound..bound)).collect()
    }

    fn filter<'a>(&'a self, [x, theta, bias]: &'a [Values; 3]) -> Filter<'a> {
        let channels = [x.shape()[1], bias.shape()[1]];
        Filter { operator: &self.0, theta: theta.slice(), channels, stop: &|| false }
    }
}

fn columns(values: &[f32], rows: usize) -> MatRef<'_, f32> {
    MatRef::from_column_major_slice(values, rows, values.len() / rows)
}

impl Operation<3> for Chebyshev {
    /// All the terms, if they are few enough to keep.
    type Saved = Option<Vec<f32>>;

    fn forward(&self, inputs @ [x, theta, bias]: &[Values; 3]) -> (Values, Self::Saved) {
        let (filter, [rows, width], terms) = (self.filter(inputs), x.shape(), theta.shape()[0]);
        let outputs = filter.channels[1];
        let mut out = Values::new(bias.slice().repeat(rows), [rows, outputs]);
        if width >= NARROW || rows == self.0.size() || terms * width > 8 * outputs {
            filter.forward(x.slice(), out.slice_mut());
            return (out, None);
        }
        let basis = basis(&self.0, x.slice(), width, terms);
        let weights = MatRef::from_row_major_slice(theta.slice(), terms * width, outputs);
        add_matrix_product(out.view_mut(), columns(&basis, rows), weights);
        (out, Some(basis))
    }

    fn backward(
        &self,
        inputs @ [x, theta, _]: &[Values; 3],
        basis: &Self::Saved,
        gradient: &Values,
        wanted: [bool; 3],
    ) -> [Option<Values>; 3] {
        let (of_theta, of_x) = match basis {
            Some(basis) if !wanted[0] => {
                let terms = columns(basis, x.shape()[0]).transpose();
                (product(terms, gradient.view()).slice().to_vec(), Vec::new())
            }
            _ => self.filter(inputs).backward(x.slice(), gradient.slice(), wanted[0]),
        };
        [
            wanted[0].then(|| Values::new(of_x, x.shape())),
            Some(Values::new(of_theta, theta.shape())),
            Some(column_sums(gradient)),
        ]
    }

    fn composed(&self, [x, theta, bias]: [Matrix; 3]) -> Matrix {
        let (width, laplacian) = (x.dims()[1], Sparse::new(self.0.clone(), self.0.size()));
        let weights = |k: usize| theta.clone().narrow(0, k, 1).reshape([width, bias.dims()[1]]);
        let (mut out, mut terms) = (affine(x.clone(), weights(0), bias.clone()), [x.clone(), x]);
        for k in 1..theta.dims()[0] {
            let [newest, oldest] = terms;
            let spread = laplacian.times(newest.clone());
            terms = [if k == 1 { spread } else { spread * 2.0 - oldest }, newest];
            out = affine(terms[0].clone(), weights(k), out);
        }
        out
    }
}
