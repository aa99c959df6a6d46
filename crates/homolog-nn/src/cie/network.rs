//! The forward pass and the loss.

use burn::tensor::activation::relu;

use super::input::Batch;
use super::{CieOptions, Layer};
use crate::Parameters;
use crate::ops::{Aggregate, Exchange, Linear, Operation, Products, Sinkhorn};
use crate::sparse::picked;
use crate::tensor::{Matrix, Values, constant};

/// The dustbin's score is one number that must keep up with thousands of weights.
const DUSTBIN_GAIN: f64 = 10.0;

struct Network<'a> {
    options: &'a CieOptions,
    parameters: &'a Parameters,
    batch: &'a Batch,
}

/// Layer, affinity, cross-graph step, layer, affinity. Returns each pair's log plan.
pub(super) fn log_plans(options: &CieOptions, parameters: &Parameters, batch: &Batch) -> Matrix {
    let network = Network { options, parameters, batch };
    let edges = options.layer.embeds_edges().then(|| network.input("edges", &batch.edges));
    let (nodes, gates, own) =
        network.layer("layer1", network.input("nodes", &batch.nodes), edges.clone());
    let edges = edges.map(|edges| network.updated_edges(edges, gates, own));

    let given = Exchange(batch.blocks.clone())
        .apply([network.log_plans("affinity1", &nodes), nodes.clone()]);
    let nodes = parameters.linear("cross", Matrix::cat(vec![nodes, given], 1));
    network.log_plans("affinity2", &network.layer("layer2", nodes, edges).0)
}

impl Network<'_> {
    /// The rows, shifted and scaled by tensors that training leaves alone.
    fn input(&self, name: &str, rows: &[f32]) -> Matrix {
        let [shift, scale] = ["shift", "scale"]
            .map(|role| Values::of(self.parameters.get(&format!("{name}.{role}"))));
        let (shift, scale, mut rows) = (shift.slice(), scale.slice(), rows.to_vec());
        for row in rows.chunks_mut(shift.len()) {
            row.iter_mut()
                .zip(shift.iter().zip(scale))
                .for_each(|(value, (shift, scale))| *value = (*value - shift) * scale);
        }
        let shape = [rows.len() / shift.len(), shift.len()];
        constant(rows, shape, &self.parameters.get("cross.bias"))
    }

    /// The new nodes, and the two linear maps that the edge update reuses: the gates and each node's own.
    fn layer(&self, name: &str, nodes: Matrix, edges: Option<Matrix>) -> (Matrix, Matrix, Matrix) {
        if let Some(filter) = &self.batch.filter {
            let nodes = relu(self.parameters.chebyshev(name, filter, nodes));
            return (nodes.clone(), nodes.clone(), nodes);
        }
        let linear = |part: &str, x: Matrix| self.parameters.linear(&format!("{name}.{part}"), x);
        let (sent, own) = (linear("neighbour", nodes.clone()), linear("own", nodes));
        let (gates, sent) = match edges {
            Some(edges) => (linear("edge", edges), sent),
            None => {
                (constant(vec![1.0; self.options.width], [1, self.options.width], &own), relu(sent))
            }
        };
        (
            Aggregate(self.batch.messages.clone()).apply([gates.clone(), sent, own.clone()]),
            gates,
            own,
        )
    }

    fn updated_edges(&self, edges: Matrix, gates: Matrix, own: Matrix) -> Matrix {
        if self.options.layer != Layer::Cie2 {
            return relu(gates);
        }
        let [first, second] =
            [0, 1].map(|end| picked(own.clone(), self.batch.ends.iter().map(|ends| ends[end])));
        let edges = if self.options.edge_features == self.options.width {
            edges
        } else {
            edges.mean_dim(1)
        };
        relu((first - second).abs() * edges) + relu(gates)
    }

    /// Sinkhorn(left·Λ·rightᵀ / τ).
    fn log_plans(&self, name: &str, nodes: &Matrix) -> Matrix {
        let (blocks, width) = (self.batch.blocks.clone(), self.options.width);
        let [left, right] = [
            nodes.clone().narrow(0, 0, blocks.nodes[0]),
            nodes.clone().narrow(0, blocks.nodes[0], blocks.nodes[1]),
        ];
        let no_bias = constant(vec![0.0; width], [1, width], nodes);
        let right = Linear.apply([right, self.parameters.get(&format!("{name}.weight")), no_bias]);
        let scores = Products(blocks.clone()).apply([left, right]);
        let (temperature, iterations, partial) = (
            self.options.temperature,
            self.options.sinkhorn_iter,
            self.options.partial == Some(true),
        );
        Sinkhorn { blocks, temperature, iterations, partial }
            .apply([scores, self.parameters.get(&format!("{name}.dustbin")) * DUSTBIN_GAIN])
    }
}

/// The binary cross-entropy of the plans: −Σ `right`·ln S + `wrong`·ln(1 − S), with a weight of each
/// kind for each entry.
pub(super) fn permutation_loss(log_plans: Matrix, right: Vec<f32>, wrong: Vec<f32>) -> Matrix {
    let [right, wrong] =
        [right, wrong].map(|weights| constant(weights, log_plans.dims(), &log_plans));
    let log_rest = (log_plans.clone().exp().neg() + 1.0).clamp_min(1e-6).log();
    (log_plans * right + log_rest * wrong).sum_dim(0).neg()
}
