//! The hidden layer of a message perceptron, summed at the receivers.

use std::sync::Arc;

use burn::tensor::activation::relu;
pub use homolog_kernels::messages::Route;
use homolog_kernels::messages::Terms;
use homolog_kernels::product::Csr;

use super::Operation;
use crate::sparse::{Kept, Sparse, by_rows};
use crate::tensor::{Matrix, Values};

/// For `[node terms, edge terms]`, each row's sum of messages, and in a last column the sum of their weights,
/// through which the next layer adds its bias once for each message.
#[derive(Clone)]
pub struct Messages {
    pub routes: Arc<[Route]>,
    pub rows: usize,
    /// From the terms to the routes, and from those to the rows.
    matrices: Kept<[Arc<Sparse>; 2]>,
}

impl Messages {
    pub fn new(routes: Arc<[Route]>, rows: usize) -> Self {
        Self { routes, rows, matrices: Kept::default() }
    }
}

fn terms([nodes, edges]: &[Values; 2]) -> Terms<'_> {
    Terms { nodes: nodes.slice(), edges: edges.slice(), width: edges.shape()[1] }
}

impl Operation<2> for Messages {
    type Saved = ();

    fn forward(&self, inputs: &[Values; 2]) -> (Values, ()) {
        let mut out = Values::zeros([self.rows, inputs[1].shape()[1] + 1]);
        terms(inputs).send(&self.routes, out.slice_mut());
        (out, ())
    }

    fn backward(
        &self,
        inputs: &[Values; 2],
        _: &(),
        gradient: &Values,
        _: [bool; 2],
    ) -> [Option<Values>; 2] {
        let [mut of_nodes, mut of_edges] =
            inputs.each_ref().map(|input| Values::zeros(input.shape()));
        terms(inputs).send_back(
            &self.routes,
            gradient.slice(),
            of_nodes.slice_mut(),
            of_edges.slice_mut(),
        );
        [Some(of_nodes), Some(of_edges)]
    }

    fn composed(&self, [nodes, edges]: [Matrix; 2]) -> Matrix {
        let width = edges.dims()[1];
        if self.routes.is_empty() {
            return Matrix::zeros([self.rows, width + 1], &edges.device());
        }
        let (count, halves) = (self.routes.len(), 2 * nodes.dims()[0]);
        let [gather, scatter] = self.matrices.get_or_init(|| {
            let terms = self.routes.iter().map(|route| {
                [2 * route.from as usize, 2 * route.to as usize + 1, halves + route.edge as usize]
                    .map(|row| (row, 1.0))
            });
            let entries = self
                .routes
                .iter()
                .enumerate()
                .map(|(k, route)| ([route.row as usize, k], route.weight));
            [
                Sparse::new(Csr::from_rows(terms, 3 * count).into(), halves + edges.dims()[0]),
                Sparse::new(by_rows(self.rows, entries).into(), count),
            ]
        });
        let ones = Matrix::ones([count, 1], &nodes.device());
        let sums = gather.times(Matrix::cat(vec![nodes.reshape([halves, width]), edges], 0));
        scatter.times(Matrix::cat(vec![relu(sums), ones], 1))
    }
}
