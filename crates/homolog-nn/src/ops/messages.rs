//! The hidden layer of a message perceptron, summed at the receivers.

use std::sync::Arc;

use burn::tensor::IndexingUpdateOp::Add;
use burn::tensor::activation::relu;
pub use homolog_kernels::messages::Route;
use homolog_kernels::messages::Terms;

use super::Operation;
use crate::tensor::{Matrix, Values, constant, indices};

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
        let (width, device) = (edges.dims()[1], edges.device());
        let out = constant(vec![0.0; self.rows * (width + 1)], [self.rows, width + 1], &edges);
        if self.routes.is_empty() {
            return out;
        }
        let each = |part: fn(&Route) -> u32| {
            indices(self.routes.iter().map(|route| part(route) as usize), &device)
        };
        let [senders, receivers] = [0, width].map(|first| nodes.clone().narrow(1, first, width));
        let sums = senders.select(0, each(|route| route.from))
            + receivers.select(0, each(|route| route.to))
            + edges.select(0, each(|route| route.edge));
        let weights = constant(
            self.routes.iter().map(|route| route.weight).collect(),
            [self.routes.len(), 1],
            &nodes,
        );
        out.select_assign(
            0,
            each(|route| route.row),
            Matrix::cat(vec![relu(sums) * weights.clone(), weights], 1),
            Add,
        )
    }
}
