//! Core's Sinkhorn, as one step on the tape.

use homolog_core::sinkhorn::{Marginals, Unrolled};
use homolog_kernels::blocks;

use super::{Block, Blocks, Operation};
use crate::potentials::Potentials;
use crate::tensor::{Matrix, Values};

/// For `[scores, dustbin score]`, the logarithm of each pair's plan. The smaller side is balanced first.
#[derive(Clone)]
pub struct Sinkhorn {
    pub blocks: Blocks,
    pub temperature: f64,
    pub iterations: usize,
    /// Lets nodes of both sides go to the dustbin. Otherwise its score is not used.
    pub partial: bool,
}

/// A row-major matrix, transposed if `flip`.
fn turned(values: &[f32], [rows, columns]: [usize; 2], flip: bool) -> Vec<f32> {
    if flip {
        (0..columns).flat_map(|j| (0..rows).map(move |i| values[i * columns + j])).collect()
    } else {
        values.to_vec()
    }
}

/// Whether a block has more rows than columns, and its shape once it has not.
fn wide(block: &Block) -> (bool, [usize; 2]) {
    let [n, m] = block.shape;
    (n > m, [n.min(m), n.max(m)])
}

impl Operation<2> for Sinkhorn {
    /// Nothing, if some score was not finite.
    type Saved = Vec<Unrolled>;

    fn forward(&self, [scores, dustbin]: &[Values; 2]) -> (Values, Vec<Unrolled>) {
        let (scores, dustbin, shape) = (scores.slice(), dustbin.slice()[0], [self.blocks.plan, 1]);
        if !scores.iter().chain([&dustbin]).all(|score| score.is_finite()) {
            return (Values::new(vec![f32::NAN; shape[0]], shape), Vec::new());
        }
        let results = blocks::map(self.blocks.list.iter().collect(), |block| {
            let (flip, [n, m]) = wide(block);
            let (scores, mut plan) = (
                turned(&scores[block.scores.clone()], block.shape, flip),
                vec![0.0; block.plan.len()],
            );
            let unrolled = Unrolled::new(
                &scores,
                [n, m],
                1.0 / self.temperature,
                self.partial.then_some(dustbin),
                self.iterations,
            );
            unrolled.log_plan(&scores, &mut plan);
            (turned(&plan, [n + 1, m + 1], flip), unrolled)
        });
        let (plans, saved): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        (Values::new(plans.concat(), shape), saved)
    }

    fn backward(
        &self,
        [scores, _]: &[Values; 2],
        saved: &Vec<Unrolled>,
        gradient: &Values,
        _: [bool; 2],
    ) -> [Option<Values>; 2] {
        if saved.is_empty() {
            return [
                Some(Values::new(vec![f32::NAN; self.blocks.scores], scores.shape())),
                Some(Values::zeros([1, 1])),
            ];
        }
        let results =
            blocks::map(self.blocks.list.iter().zip(saved).collect(), |(block, unrolled)| {
                let ((flip, shape), mut out) = (wide(block), vec![0.0; block.scores.len()]);
                let gradient = turned(
                    &gradient.slice()[block.plan.clone()],
                    block.shape.map(|count| count + 1),
                    flip,
                );
                let of_dustbin = unrolled.backward(
                    &turned(&scores.slice()[block.scores.clone()], block.shape, flip),
                    &gradient,
                    &mut out,
                );
                (turned(&out, shape, flip), of_dustbin)
            });
        let (of_scores, of_dustbin): (Vec<_>, Vec<f32>) = results.into_iter().unzip();
        [
            Some(Values::new(of_scores.concat(), scores.shape())),
            Some(Values::new(
                vec![if self.partial { of_dustbin.iter().sum() } else { 0.0 }],
                [1, 1],
            )),
        ]
    }

    fn composed(&self, [scores, dustbin]: [Matrix; 2]) -> Matrix {
        let plan = |block: &Block| {
            let (flip, [n, m]) = wide(block);
            let turn = |matrix: Matrix| if flip { matrix.transpose() } else { matrix };
            let own =
                turn(scores.clone().narrow(0, block.scores.start, n * m).reshape(block.shape));
            let bins =
                if self.partial { dustbin.clone() } else { own.zeros_like().slice([0..1, 0..1]) };
            let exponents = Potentials::with_bins(own, bins) / self.temperature;
            let mut potentials = Potentials::new(&Marginals::ones(n, m, self.partial), &scores);
            potentials.iterate(&exponents, self.iterations);
            turn(potentials.log_plan(exponents)).reshape([block.plan.len(), 1])
        };
        Matrix::cat(self.blocks.list.iter().map(plan).collect(), 0)
    }
}
