//! Gated steps: the GRU's update, and the readout's gate.

use burn::tensor::activation::sigmoid;
use homolog_kernels::messages;

use super::Operation;
use crate::tensor::{Matrix, Values};

/// The new states, for `[input terms, hidden terms, states]` as PyTorch's `GRUCell` orders them.
#[derive(Clone)]
pub struct Gru;

impl Operation<3> for Gru {
    type Saved = Vec<f32>;

    fn forward(&self, inputs: &[Values; 3]) -> (Values, Vec<f32>) {
        let [states, gates] =
            messages::gru(inputs.each_ref().map(Values::slice), inputs[2].shape()[1]);
        (Values::new(states, inputs[2].shape()), gates)
    }

    fn backward(
        &self,
        [_, hidden, states]: &[Values; 3],
        gates: &Vec<f32>,
        gradient: &Values,
        _: [bool; 3],
    ) -> [Option<Values>; 3] {
        let [rows, width] = states.shape();
        messages::gru_back([gates, hidden.slice(), states.slice()], gradient.slice(), width).map(
            |values| {
                let columns = values.len() / rows;
                Some(Values::new(values, [rows, columns]))
            },
        )
    }

    fn composed(&self, [input, hidden, states]: [Matrix; 3]) -> Matrix {
        let third = |terms: &Matrix, k: usize| {
            terms.clone().narrow(1, k * states.dims()[1], states.dims()[1])
        };
        let [reset, update] = [0, 1].map(|k| sigmoid(third(&input, k) + third(&hidden, k)));
        let candidate = (third(&input, 2) + reset * third(&hidden, 2)).tanh();
        candidate.clone() + update * (states - candidate)
    }
}

/// sigmoid(gates) ⊙ values, for `[gates, values]`.
#[derive(Clone)]
pub struct Gate;

impl Operation<2> for Gate {
    type Saved = Vec<f32>;

    fn forward(&self, [gates, values]: &[Values; 2]) -> (Values, Vec<f32>) {
        let mut shares = gates.slice().to_vec();
        messages::sigmoid(&mut shares);
        (
            Values::new(
                shares.iter().zip(values.slice()).map(|(share, value)| share * value).collect(),
                gates.shape(),
            ),
            shares,
        )
    }

    fn backward(
        &self,
        [_, values]: &[Values; 2],
        shares: &Vec<f32>,
        gradient: &Values,
        _: [bool; 2],
    ) -> [Option<Values>; 2] {
        let of_values: Vec<f32> =
            shares.iter().zip(gradient.slice()).map(|(share, given)| share * given).collect();
        let of_gates = of_values
            .iter()
            .zip(shares.iter().zip(values.slice()))
            .map(|(given, (share, value))| given * value * (1.0 - share));
        [of_gates.collect(), of_values].map(|found| Some(Values::new(found, values.shape())))
    }

    fn composed(&self, [gates, values]: [Matrix; 2]) -> Matrix {
        sigmoid(gates) * values
    }
}
