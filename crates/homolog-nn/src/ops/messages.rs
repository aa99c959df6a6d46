//! The hidden layer of a message perceptron, summed at the receivers.

use std::sync::Arc;

use burn::tensor::activation::relu;
pub use homolog_kernels::messages::Route;
use homolog_kernels::messages::Terms;

use super::Operation;
use crate::sparse::{picked, summed};
use crate::tensor::{Matrix, Values};

/// For `[node terms, edge terms]`, each row's sum of messages, and in a last column the sum of their weights,
/// through which the next layer adds its bias once for each message.
#[derive(Clone)]
pub struct Messages {
    pub routes: Arc<[Route]>,
    pub rows: usize,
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
        let each = |x: Matrix, part: fn(&Route) -> u32| {
            picked(x, self.routes.iter().map(|route| part(route) as usize))
        };
        let [senders, receivers] = [0, width].map(|first| nodes.clone().narrow(1, first, width));
        let sums = each(senders, |route| route.from)
            + each(receivers, |route| route.to)
            + each(edges, |route| route.edge);
        let messages =
            Matrix::cat(vec![relu(sums), Matrix::ones([self.routes.len(), 1], &nodes.device())], 1);
        summed(
            messages,
            self.rows,
            self.routes.iter().map(|route| (route.row as usize, route.weight)),
        )
    }
}
