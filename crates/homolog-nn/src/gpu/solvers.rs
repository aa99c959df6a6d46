//! Core's dense loops on the GPU.

use std::sync::Arc;

use burn::tensor::TensorData;
use homolog_core::accelerator::{Accelerator, Annealing};
use homolog_core::affinity::Terms;
use homolog_core::sinkhorn::{Marginals, Unrolled};
use homolog_core::{Control, Result};
use homolog_kernels::memory::copied;
use homolog_kernels::product::Csr;

use super::Gpu;
use crate::ops::{Chebyshev, Operation};
use crate::potentials::Potentials;
use crate::sparse::Sparse;
use crate::tensor::{Matrix, Values};

/// The error is read, which makes the CPU wait, once in this many iterations.
const STRIDE: usize = 10;
/// The share of the mass below which `f32` potentials no longer lower the error.
const FINEST: f64 = 1e-5;

impl Gpu {
    fn matrix(&self, values: Vec<f32>, rows: usize) -> Matrix {
        let columns = values.len() / rows;
        Matrix::from_data(TensorData::new(values, [rows, columns]), &self.device)
    }

    /// Shaders need not handle infinity.
    fn exponents(&self, mut values: Vec<f32>, rows: usize) -> Matrix {
        values.iter_mut().for_each(|value| *value = value.max(Unrolled::LOG_ZERO));
        self.matrix(values, rows)
    }
}

/// Multiplies from the left by one graph's matrix.
type Factor = Box<dyn Fn(Matrix) -> Matrix>;

struct Softassign {
    factors: Vec<[Factor; 2]>,
    node_terms: Option<Matrix>,
    barriers: Matrix,
    potentials: Potentials,
    x: Matrix,
    scores: Matrix,
}

impl Accelerator for Gpu {
    fn balance(
        &self,
        exponents: Vec<f32>,
        marginals: &Marginals,
        iterations: usize,
        tolerance: f64,
        control: &Control,
    ) -> Result<(Vec<f64>, usize)> {
        let exponents = self.matrix(exponents, marginals.rows.len());
        let (mut potentials, mut done) = (Potentials::new(marginals, &exponents), 0);
        while done < iterations && !control.expired()? {
            let count = STRIDE.min(iterations - done);
            potentials.iterate(&exponents, count - 1);
            let before = potentials.g.clone();
            potentials.iterate(&exponents, 1);
            done += count;
            // A column's sum was off by the factor that its potential has just moved by.
            let moves = Values::of(before - potentials.g.clone());
            let errors = moves
                .slice()
                .iter()
                .zip(&marginals.columns)
                .filter(|column| *column.1 > 0.0)
                .map(|(&step, mass)| mass * f64::from(step).exp_m1().abs());
            if tolerance > 0.0 && errors.sum::<f64>() <= tolerance.max(FINEST * marginals.total()) {
                break;
            }
        }
        let [_, g] = potentials.read();
        Ok((g, done))
    }

    fn anneal(
        &self,
        terms: &Terms,
        [n, m]: [usize; 2],
        x: &[f32],
        node_terms: Option<&[f32]>,
        barriers: &[f32],
    ) -> Box<dyn Annealing> {
        let sparse = |matrix: &Csr| -> Factor {
            let matrix = Sparse::new(Arc::new(matrix.clone()), matrix.size());
            Box::new(move |x| matrix.times(x))
        };
        let dense = |values: &[f32], size: usize| -> Factor {
            let matrix = self.matrix(values.to_vec(), size);
            Box::new(move |x| crate::dense::product(matrix.clone(), x))
        };
        let x = self.matrix(x.to_vec(), n);
        Box::new(Softassign {
            factors: match terms {
                Terms::Sparse(terms) => terms.iter().map(|(a, b)| [sparse(a), sparse(b)]).collect(),
                Terms::Dense(terms) => {
                    terms.iter().map(|(a, b)| [dense(a, n), dense(b, m)]).collect()
                }
            },
            node_terms: node_terms.map(|terms| self.exponents(terms.to_vec(), n)),
            barriers: self.exponents(barriers.to_vec(), n),
            potentials: Potentials::new(&Marginals::ones(n, m, false), &x),
            scores: x.clone(),
            x,
        })
    }

    fn filter(
        &self,
        operator: &Csr,
        x: &[f32],
        theta: &[f32],
        [inputs, outputs]: [usize; 2],
    ) -> Vec<f32> {
        let tensors = [
            self.matrix(copied(x), x.len() / inputs),
            self.matrix(theta.to_vec(), theta.len() / (inputs * outputs)),
            self.matrix(vec![0.0; outputs], 1),
        ];
        let Csr { offsets, columns, values } = operator;
        let operator =
            Csr { offsets: copied(offsets), columns: copied(columns), values: copied(values) };
        copied(Values::of(Chebyshev(operator.into()).apply(tensors)).slice())
    }
}

impl Annealing for Softassign {
    fn round(&mut self, beta: f32, sinkhorn_iter: usize, damping: f32) {
        let ([n, m], zeros) = (self.x.dims(), self.x.zeros_like());
        let products =
            self.factors.iter().map(|[a, b]| a(b(self.x.clone().transpose()).transpose()));
        self.scores = products
            .chain(self.node_terms.clone().map(|terms| terms / beta))
            .fold(zeros.clone(), |sum, term| sum + term);
        let exponents = Potentials::with_bins(
            self.scores.clone() * beta + self.barriers.clone(),
            zeros.slice([0..1, 0..1]),
        );
        self.potentials.iterate(&exponents, sinkhorn_iter);
        self.x = self.x.clone() * damping
            + self.potentials.log_plan(exponents).slice([0..n, 0..m]).exp() * (1.0 - damping);
        // Waiting for the round keeps a time limit honest.
        self.potentials.read();
    }

    fn finish(self: Box<Self>) -> [Vec<f32>; 2] {
        [self.x, self.scores].map(|matrix| Values::of(matrix).slice().to_vec())
    }
}
