//! The blocks, the decisions between them, and the assignment.

use homolog_core::keypoints::{logistic, matching_of};
use homolog_core::{Control, Features, Matching, Result};
use homolog_kernels::blocks;
use homolog_kernels::exp::softmax;

use super::{LightGlue, LightGlueOptions, MARKS};
use crate::dense::log_sum;
use crate::file::Architecture;
use crate::maxima::{check_finite, mutual_maxima};
use crate::ops::{Attention, Blocks, Operation, Products, Rotary};
use crate::tensor::{Matrix, Values, constant, indices, is_plain};

/// The keypoints that are still in play, the left ones first.
struct State {
    x: Matrix,
    turns: Matrix,
    kept: [Vec<usize>; 2],
}

impl State {
    fn blocks(&self) -> Blocks {
        Blocks::new([self.kept.each_ref().map(Vec::len)].into_iter())
    }

    fn keep(&mut self, wanted: impl Fn(usize) -> bool) {
        let (rows, mut row): (Vec<_>, _) =
            ((0..self.x.dims()[0]).filter(|&row| wanted(row)).collect(), 0..);
        self.kept.iter_mut().for_each(|kept| kept.retain(|_| row.next().is_some_and(&wanted)));
        if (1..self.x.dims()[0]).contains(&rows.len()) {
            let rows = indices(rows.into_iter(), &self.x.device());
            (self.x, self.turns) =
                (self.x.clone().select(0, rows.clone()), self.turns.clone().select(0, rows));
        }
    }
}

impl LightGlue {
    fn start(&self, pair: [&Features; 2]) -> State {
        let (frequencies, count) = (self.parameters.get(MARKS[0]), pair[0].len() + pair[1].len());
        let position = |features: &Features, k: usize| {
            let half = features.size.map(|side| side as f32 / 2.0);
            let [x, y] = [0, 1]
                .map(|axis| (features.keypoints[k][axis] - half[axis]) / half[0].max(half[1]));
            let [scale, angle] = [&features.scales, &features.orientations]
                .map(|values| values.as_ref().map_or(0.0, |values| values[k]));
            [x, y, scale / features.pixel_unit(), angle].into_iter().take(frequencies.dims()[1])
        };
        let positions =
            pair.into_iter().flat_map(|side| (0..side.len()).flat_map(move |k| position(side, k)));
        let angles = constant(positions.collect(), [count, frequencies.dims()[1]], &frequencies)
            .matmul(frequencies.clone().transpose());
        let turns = Matrix::stack::<3>(vec![angles.clone().cos(), angles.sin()], 2)
            .reshape([count, 2 * frequencies.dims()[0]]);
        let descriptors = pair.iter().flat_map(|side| side.descriptors.iter().copied()).collect();
        let x = constant(descriptors, [count, self.options.descriptor_size], &frequencies);
        let x = if self.options.descriptor_size == self.options.width {
            x
        } else {
            self.parameters.perceptron("input", [x])
        };
        State { x, turns, kept: pair.map(|side| (0..side.len()).collect()) }
    }

    fn layer(&self, k: usize, state: &State) -> Matrix {
        let (x, cross) = (state.x.clone(), k % 2 == 1);
        let projected = self.parameters.perceptron(&format!("layers.{k}.project"), [x.clone()]);
        let projected =
            if cross { projected } else { Rotary(state.turns.clone()).apply([projected]) };
        let messages =
            Attention { blocks: state.blocks(), heads: self.options.heads, cross, tied: cross }
                .apply([projected]);
        self.parameters.perceptron(&format!("layers.{k}.update"), [x.clone(), messages]) + x
    }

    /// No side is empty.
    pub(super) fn run(
        &self,
        pair: [&Features; 2],
        threshold: f32,
        control: &Control,
    ) -> Result<Matching> {
        let (options, mut state, mut block) = (&self.options, self.start(pair), 0);
        let verdicts = loop {
            for k in [2 * block, 2 * block + 1] {
                control.check()?;
                state.x = self.layer(k, &state);
            }
            let verdicts = || {
                Values::of(
                    self.parameters
                        .perceptron(&format!("blocks.{block}.verdict"), [state.x.clone()]),
                )
            };
            if block + 1 == options.blocks {
                break verdicts();
            } else if options.depth_confidence.or(options.width_confidence).is_some() {
                // A row has the log odds of having a partner, and of that being settled.
                let (verdicts, least) =
                    (verdicts(), 0.8 + 0.1 * (-4.0 * block as f32 / options.blocks as f32).exp());
                let chances: Vec<[f32; 2]> =
                    verdicts.slice().as_chunks().0.iter().map(|odds| odds.map(logistic)).collect();
                let open = chances.iter().filter(|chances| chances[1] < least).count() as f64
                    / (pair[0].len() + pair[1].len()) as f64;
                if options.depth_confidence.is_some_and(|share| 1.0 - open > share) {
                    break verdicts;
                } else if let Some(sure) = options.width_confidence {
                    check_finite(verdicts.slice())?;
                    let is_open =
                        |row: usize| options.depth_confidence.is_some() && chances[row][1] <= least;
                    state.keep(|row| f64::from(chances[row][0]) > 1.0 - sure || is_open(row));
                }
            }
            block += 1;
            if state.kept.iter().any(Vec::is_empty) {
                return Ok(matching_of([], LightGlueOptions::NAME, block));
            }
        };
        check_finite(verdicts.slice())?;
        let x = self.parameters.perceptron(&format!("blocks.{block}.final"), [state.x.clone()])
            * (options.width as f64).powf(-0.25);
        let [n, m] = state.kept.each_ref().map(Vec::len);
        let sides = [x.clone().narrow(0, 0, n), x.narrow(0, n, m)];
        // The plan is the product of both softmaxes and both chances of having a partner.
        let [f, g] = [0, 1].map(|side| {
            let odds = (side * n..).map(|row| f64::from(verdicts.rows().row(row)[0]));
            let potential = |(total, odds): (f32, f64)| {
                odds.min(0.0) - (-odds.abs()).exp().ln_1p() - f64::from(total)
            };
            log_totals(&sides[side], &sides[1 - side])
                .into_iter()
                .zip(odds)
                .map(potential)
                .collect::<Vec<_>>()
        });
        let found = mutual_maxima(
            Values::of(Products(state.blocks()).apply(sides)).slice(),
            2.0,
            [&f, &g],
            threshold,
        );
        let found = found
            .into_iter()
            .map(|(ends, chance)| ([0, 1].map(|side| state.kept[side][ends[side]]), chance));
        Ok(matching_of(found, LightGlueOptions::NAME, block + 1))
    }
}

/// For each row of `own`, ln Σ exp of its products with the rows of `other`.
fn log_totals(own: &Matrix, other: &Matrix) -> Vec<f32> {
    let shape = [own, other].map(|side| side.dims()[0]);
    let scores = Products(Blocks::new([shape].into_iter())).apply([own.clone(), other.clone()]);
    if !is_plain(&scores) {
        return Values::of(log_sum(scores.reshape(shape), None, 1)).slice().to_vec();
    }
    blocks::map(Values::of(scores).slice_mut().chunks_mut(16 * shape[1]).collect(), |rows| {
        softmax(rows, shape[1])
    })
    .concat()
}
