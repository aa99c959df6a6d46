//! Message passing in which each edge gates each channel on its own.

use std::sync::Arc;

use burn::tensor::activation::relu;
use homolog_kernels::blocks;
use homolog_kernels::dense::add_product;

use super::Operation;
use crate::sparse::{picked, summed};
use crate::tensor::{Matrix, Values};

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub to: usize,
    pub from: usize,
    /// A row of the gates.
    pub edge: usize,
    pub weight: f32,
}

/// relu(Σ weight·gates[edge] ⊙ sent[from]) + relu(own), for `[gates, sent, own]`.
#[derive(Clone)]
pub struct Aggregate(pub Arc<[Message]>);

impl Aggregate {
    /// For each message, adds weight·a ⊙ b to a row of the result; `rows` names the three rows.
    fn sum(
        &self,
        shape: [usize; 2],
        [a, b]: [&Values; 2],
        rows: impl Fn(&Message) -> [usize; 3],
    ) -> Values {
        let (mut out, width, a, b) =
            (vec![0.0; shape[0] * shape[1]], shape[1], a.slice(), b.slice());
        for message in self.0.iter() {
            let [into, first, second] = rows(message).map(|row| row * width..(row + 1) * width);
            add_product(&mut out[into], message.weight, &a[first], &b[second]);
        }
        Values::new(out, shape)
    }
}

impl Operation<3> for Aggregate {
    /// The sums before their relu.
    type Saved = Values;

    fn forward(&self, [gates, sent, own]: &[Values; 3]) -> (Values, Values) {
        let sums = self.sum(own.shape(), [gates, sent], |m| [m.to, m.edge, m.from]);
        let mut out = sums.clone();
        // Unlike `max`, this keeps NaN.
        let relu = |value: f32| if value < 0.0 { 0.0 } else { value };
        blocks::update(out.slice_mut(), own.slice(), move |sum, own| *sum = relu(*sum) + relu(own));
        (out, sums)
    }

    fn backward(
        &self,
        [gates, sent, own]: &[Values; 3],
        sums: &Values,
        gradient: &Values,
        wanted: [bool; 3],
    ) -> [Option<Values>; 3] {
        let [of_sums, of_own] = [sums, own].map(|input| {
            let mut passed = gradient.clone();
            blocks::update(passed.slice_mut(), input.slice(), |passed, input| {
                *passed = if input > 0.0 { *passed } else { 0.0 }
            });
            passed
        });
        [
            wanted[0]
                .then(|| self.sum(gates.shape(), [&of_sums, sent], |m| [m.edge, m.to, m.from])),
            Some(self.sum(sent.shape(), [&of_sums, gates], |m| [m.from, m.to, m.edge])),
            Some(of_own),
        ]
    }

    fn composed(&self, [gates, sent, own]: [Matrix; 3]) -> Matrix {
        if self.0.is_empty() {
            return relu(own);
        }
        let messages = picked(gates, self.0.iter().map(|m| m.edge))
            * picked(sent, self.0.iter().map(|m| m.from));
        relu(summed(messages, own.dims()[0], self.0.iter().map(|m| (m.to, m.weight)))) + relu(own)
    }
}
