//! The weights of one convolution, on their way from a file to a kernel.

use std::ops::Range;

use homolog_kernels::activation::Activation;
use homolog_kernels::layers::Layer;
use homolog_kernels::winograd::{Stem, Winograd};
use homolog_nn::Parameters;
use homolog_nn::tensor::{Values, constant};

/// The kernels take hidden channels in these multiples, so zeros fill them up.
const GROUP: usize = 16;

pub(crate) struct Filter {
    /// Outputs, inputs and taps.
    pub shape: [usize; 3],
    pub weight: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Filter {
    /// The convolution `name`, with its bias if it has one, and the batch normalisation after it folded in.
    pub fn of(parameters: &Parameters, name: &str, norm: Option<&str>) -> Self {
        let [weight, bias] = ["weight", "bias"].map(|role| format!("{name}.{role}"));
        let (inputs, weight) =
            (parameters.shape(&weight).map_or(1, |shape| shape[1]), parameters.get(&weight));
        let [outputs, length] = weight.dims();
        let bias = parameters.shape(&bias).map_or_else(
            || constant(vec![0.0; outputs], [1, outputs], &weight),
            |_| parameters.get(&bias),
        );
        let layer =
            norm.into_iter().fold([weight, bias], |layer, norm| parameters.normalised(norm, layer));
        let [weight, bias] = layer.map(|matrix| Values::of(matrix).slice().to_vec());
        Self { shape: [outputs, inputs, length / inputs], weight, bias }
    }

    /// With so many `outputs`, and only these `inputs`. Those that it lacks are zero.
    pub fn resized(&self, outputs: usize, inputs: Range<usize>) -> Self {
        let ([_, own, taps], mut bias) = (self.shape, self.bias.clone());
        let mut weight = vec![0.0; outputs * inputs.len() * taps];
        for (out, row) in weight.chunks_mut(inputs.len() * taps).zip(self.weight.chunks(own * taps))
        {
            let row = &row[inputs.start * taps..inputs.end.min(own) * taps];
            out[..row.len()].copy_from_slice(row);
        }
        bias.resize(outputs, 0.0);
        Self { shape: [outputs, inputs.len(), taps], weight, bias }
    }

    /// Each output's weights go tap by tap.
    pub fn channels_last(self) -> Self {
        let [_, inputs, taps] = self.shape;
        let turned = |row: &[f32]| {
            (0..taps * inputs).map(|at| row[at % inputs * taps + at / inputs]).collect::<Vec<_>>()
        };
        Self { weight: self.weight.chunks(inputs * taps).flat_map(turned).collect(), ..self }
    }

    /// For inputs that are laid out tap by tap.
    pub fn dense(&self, activation: Activation) -> Layer {
        let own =
            self.resized(self.shape[0], 0..self.shape[1].next_multiple_of(GROUP)).channels_last();
        Layer::new(&own.weight, &own.bias, activation)
    }

    pub fn winograd(&self, activation: Activation) -> Winograd {
        let own = self.resized(
            self.shape[0].next_multiple_of(GROUP),
            0..self.shape[1].next_multiple_of(GROUP),
        );
        Winograd::new(&own.weight, &own.bias, activation)
    }

    /// As the first layer, on an image of this `shape` whose rows `fill` writes.
    pub fn stem<const N: usize>(
        &self,
        shape: [usize; 2],
        fill: impl Fn(usize, &mut [[f32; N]]) + Sync,
        activation: Activation,
    ) -> Stem<N> {
        let own = self.resized(self.shape[0].next_multiple_of(GROUP), 0..N);
        Stem::new(shape, fill, [&own.weight, &own.bias], activation)
    }
}
