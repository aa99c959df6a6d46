//! The cross-graph attention of Graph Matching Networks.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::Tensor;
use burn::tensor::activation::log_softmax;
use faer::{MatMut, MatRef};
use homolog_kernels::dense::add_matrix_product;
use homolog_kernels::exp::softmax;
use homolog_kernels::scan;

use super::pairwise::Band;
use super::{Blocks, Operation};
use crate::tensor::{Matrix, Values, constant};

/// For `[keys, states, sharpness]`, each node's state less the mean of the other graph's, weighted by the softmax of
/// how alike their keys are, times exp(sharpness).
#[derive(Clone)]
pub struct Contrast {
    pub blocks: Blocks,
    /// Otherwise a graph is its own other one.
    pub cross: bool,
    /// Keys are compared by their negated squared distance instead of their dot product.
    pub distance: bool,
    /// With each node's true partner in the other graph, the result is instead one column: the negative
    /// logarithm of the attention that the partner gets.
    pub partners: Option<Arc<[Option<usize>]>>,
}

fn rows<'a>(values: &'a Values, range: &Range<usize>) -> MatRef<'a, f32> {
    values.view().subrows(range.start, range.len())
}

fn rows_mut<'a>(values: &'a mut Values, range: &Range<usize>) -> MatMut<'a, f32> {
    values.view_mut().subrows_mut(range.start, range.len())
}

impl Contrast {
    /// For each graph, the attention of each of its nodes to those of the other, and the surprise at each partner.
    pub fn weights(&self, keys: &Values, sharpness: &Values) -> Vec<(Values, Vec<f32>)> {
        let factor = self.factor(sharpness);
        let length = |node: usize| {
            keys.rows().row(node).iter().map(|value| value * value).sum::<f32>() / 2.0
        };
        let weights = |[own, other]: [Range<usize>; 2]| {
            // A node's own length is the same for its whole row, so the softmax drops it.
            let start: Vec<f32> =
                other.clone().map(|node| if self.distance { -length(node) } else { 0.0 }).collect();
            let mut scores = Values::new(start.repeat(own.len()), [own.len(), other.len()]);
            add_matrix_product(scores.view_mut(), rows(keys, &own), rows(keys, &other).transpose());
            scores.slice_mut().iter_mut().for_each(|score| *score *= factor);
            let partners = self.partners.iter().flat_map(|partners| &partners[own.clone()]);
            let chosen: Vec<_> = partners
                .enumerate()
                .map(|(k, partner)| partner.map(|j| scores.rows().row(k)[j]))
                .collect();
            let totals = softmax(scores.slice_mut(), other.len());
            (
                scores,
                chosen
                    .into_iter()
                    .zip(totals)
                    .map(|(score, total)| score.map_or(0.0, |score| total - score))
                    .collect(),
            )
        };
        self.blocks.groups(self.cross).into_iter().map(weights).collect()
    }

    fn factor(&self, sharpness: &Values) -> f32 {
        sharpness.slice()[0].exp() * if self.distance { 2.0 } else { 1.0 }
    }
}

impl Operation<3> for Contrast {
    type Saved = Vec<Values>;

    fn forward(&self, [keys, states, sharpness]: &[Values; 3]) -> (Values, Vec<Values>) {
        let (weights, surprises): (Vec<_>, Vec<_>) =
            self.weights(keys, sharpness).into_iter().unzip();
        if self.partners.is_some() {
            return (Values::new(surprises.concat(), [keys.shape()[0], 1]), weights);
        }
        let mut out = Values::zeros(states.shape());
        for ([own, other], weights) in self.blocks.groups(self.cross).iter().zip(&weights) {
            add_matrix_product(rows_mut(&mut out, own), weights.view(), rows(states, other));
        }
        out.slice_mut().iter_mut().zip(states.slice()).for_each(|(out, state)| *out = state - *out);
        (out, weights)
    }

    fn backward(
        &self,
        [keys, states, sharpness]: &[Values; 3],
        weights: &Vec<Values>,
        gradient: &Values,
        _: [bool; 3],
    ) -> [Option<Values>; 3] {
        let factor = self.factor(sharpness);
        let negated =
            Values::new(gradient.slice().iter().map(|value| -value).collect(), gradient.shape());
        let mut of_states =
            if self.partners.is_some() { Values::zeros(states.shape()) } else { gradient.clone() };
        let (mut of_keys, width) = (Values::zeros(keys.shape()), keys.shape()[1]);
        for ([own, other], weights) in self.blocks.groups(self.cross).iter().zip(weights) {
            let (mut of_scores, mut totals) =
                (Values::zeros(weights.shape()), vec![0.0; other.len()]);
            if self.partners.is_none() {
                add_matrix_product(
                    of_scores.view_mut(),
                    rows(&negated, own),
                    rows(states, other).transpose(),
                );
                add_matrix_product(
                    rows_mut(&mut of_states, other),
                    weights.view().transpose(),
                    rows(&negated, own),
                );
            }
            for ((node, out), weights) in own
                .clone()
                .zip(of_scores.slice_mut().chunks_mut(other.len()))
                .zip(weights.slice().chunks(other.len()))
            {
                let partner = self
                    .partners
                    .as_ref()
                    .and_then(|partners| partners[node])
                    .map(|j| (j, negated.slice()[node]));
                let mean =
                    partner.map_or_else(|| scan::dot(out, weights) as f32, |partner| partner.1);
                out.iter_mut()
                    .zip(weights)
                    .for_each(|(out, weight)| *out = factor * weight * (*out - mean));
                partner.into_iter().for_each(|(j, given)| out[j] += factor * given);
                totals.iter_mut().zip(out).for_each(|(total, out)| *total += *out);
            }
            add_matrix_product(rows_mut(&mut of_keys, own), of_scores.view(), rows(keys, other));
            add_matrix_product(
                rows_mut(&mut of_keys, other),
                of_scores.view().transpose(),
                rows(keys, own),
            );
            for (node, total) in other.clone().zip(totals).filter(|_| self.distance) {
                of_keys.slice_mut()[node * width..]
                    .iter_mut()
                    .zip(keys.rows().row(node))
                    .for_each(|(out, key)| *out -= total * key);
            }
        }
        // Scores are quadratic in the keys, so scaling those does twice what scaling the scores does.
        let of_sharpness =
            Values::new(vec![scan::dot(of_keys.slice(), keys.slice()) as f32 / 2.0], [1, 1]);
        [Some(of_keys), Some(of_states), Some(of_sharpness)]
    }

    fn composed(&self, [keys, states, sharpness]: [Matrix; 3]) -> Matrix {
        let result = |Band { graphs, size, pad, unpad }: &Band| {
            let (count, size) = (graphs.len(), *size);
            let padded = |x: &Matrix| pad.times(x.clone()).reshape([count, size, x.dims()[1]]);
            let others = |x: Tensor<3>| match self.cross {
                true => Tensor::cat(
                    [count / 2, 0].map(|first| x.clone().narrow(0, first, count / 2)).into(),
                    0,
                ),
                false => x,
            };
            let lines = |entry: &dyn Fn(usize, usize) -> f32| {
                let values = (0..count).flat_map(|k| (0..size).map(move |at| entry(k, at)));
                constant(values.collect(), [count, size], &keys)
            };
            let shift = usize::from(self.cross) * count / 2;
            let barriers =
                lines(&|k, at| if at < graphs[(k + shift) % count].len() { 0.0 } else { -1e30 });
            let own = padded(&keys);
            let other = others(own.clone());
            let mut scores = own.matmul(other.clone().transpose());
            if self.distance {
                scores = scores * 2.0 - other.square().sum_dim(2).transpose();
            }
            let logs = log_softmax(
                scores * sharpness.clone().exp().unsqueeze() + barriers.unsqueeze_dim(1),
                2,
            );
            let found = match &self.partners {
                None => logs.exp().matmul(others(padded(&states))),
                Some(partners) => {
                    let partner =
                        |k: usize, at| graphs[k].clone().nth(at).and_then(|node| partners[node]);
                    let wanted = lines(&|k, at| partner(k, at).map_or(-1.0, |j| j as f32));
                    let gaps =
                        wanted.unsqueeze_dim::<3>(2) - lines(&|_, at| at as f32).unsqueeze_dim(1);
                    (gaps.abs().lower_elem(0.5).float() * logs).sum_dim(2)
                }
            };
            let width = found.dims()[2];
            unpad.times(found.reshape([count * size, width]))
        };
        let sum =
            self.blocks.bands().iter().map(result).reduce(|a, b| a + b).expect("there is a pair");
        if self.partners.is_some() { sum.neg() } else { states - sum }
    }
}
