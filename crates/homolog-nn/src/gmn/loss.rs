//! The losses.

use burn::tensor::activation::{log_softmax, relu};

use super::Loss;
use super::network::Network;
use crate::ops::{Linear, Operation};
use crate::tensor::{Matrix, constant, softplus};

const MARGIN: f64 = 1.0;
/// The threshold of the logistic loss is one number that must keep up with thousands of weights.
const GAIN: f64 = 4.0;

impl Network<'_> {
    /// For pairs of vectors with the `signs` 1 if they are similar and −1 if not. For a triplet loss, the
    /// first half is similar, and the second has the same anchors.
    pub fn pair_loss(&self, [left, right]: [Matrix; 2], signs: Vec<f32>) -> Matrix {
        let (count, like) = (signs.len(), left.clone());
        let signs = constant(signs, [count, 1], &like);
        let (distances, products) = (
            || (left.clone() - right.clone()).square().sum_dim(1),
            || (left.clone() * right.clone()).sum_dim(1),
        );
        let terms = match self.options.loss() {
            Loss::MarginPair => relu(signs * (distances() - 1.0) + MARGIN),
            Loss::MarginTriplet => {
                relu((signs * distances()).reshape([2, count / 2]).sum_dim(0) + MARGIN).transpose()
            }
            // The paper's triplet form is the mean of its two pairs'.
            Loss::HammingPair | Loss::HammingTriplet => (signs - products()).square() / 4.0,
            Loss::Logistic | Loss::InfoNce => softplus(
                signs
                    * ((distances() + 1e-4).log() - self.parameters.get("threshold") * GAIN)
                    * 2.0,
            ),
        };
        terms.mean_dim(0)
    }

    /// The rows are `n` anchors, their partners, and perhaps more. Each of the first 2n must pick its partner
    /// among the rows `j` for which `is_wrong(k, j)`.
    pub fn info_nce(
        &self,
        vectors: Matrix,
        n: usize,
        is_wrong: impl Fn(usize, usize) -> bool,
    ) -> Matrix {
        let m = vectors.dims()[0];
        let table = |entry: &dyn Fn(usize, usize, bool) -> f32| {
            let row = |k: usize| (0..m).map(move |j| entry(k, j, j == (k + n) % (2 * n)));
            constant((0..2 * n).flat_map(row).collect(), [2 * n, m], &vectors)
        };
        // Between vectors of length one, this is the cosine less a constant.
        let halves = vectors.clone().square().sum_dim(1).transpose() * -0.5;
        let scores = Linear.apply([vectors.clone().narrow(0, 0, 2 * n), vectors.clone(), halves])
            / self.options.temperature;
        let scores = scores
            + table(&|k, j, is_partner| if is_partner || is_wrong(k, j) { 0.0 } else { -1e9 });
        (log_softmax(scores, 1) * table(&|_, _, is_partner| -f32::from(is_partner)))
            .sum_dim(1)
            .mean_dim(0)
    }
}
