//! What Adam and SGD remember between steps.

use std::collections::BTreeMap;

use homolog_kernels::dense::Step;

use super::{Optimizer, TrainOptions};
use crate::file::OPTIMIZER;
use crate::tensor::{Matrix, Values, is_on_cpu};
use crate::{Arrays, Parameters, Shapes};

const SQUARE_DECAY: f64 = 0.999;

/// For each tensor, the running mean of its gradient and, for Adam, of its square.
pub(super) struct Moments(pub Parameters);

fn name(moment: &str, tensor: &str) -> String {
    format!("{OPTIMIZER}{moment}.{tensor}")
}

impl Moments {
    /// From a checkpoint's tensors, or else zero.
    pub fn new(
        parameters: &Parameters,
        optimizer: Optimizer,
        saved: Option<Arrays>,
    ) -> homolog_core::Result<Self> {
        let moments = &["mean", "square"][..if optimizer == Optimizer::Adam { 2 } else { 1 }];
        let shapes: Shapes = moments
            .iter()
            .flat_map(|moment| {
                parameters
                    .shapes
                    .iter()
                    .map(|(tensor, shape)| (name(moment, tensor), shape.clone()))
            })
            .collect();
        let zeros = || {
            shapes
                .iter()
                .map(|(name, shape)| {
                    (name.clone(), (shape.clone(), vec![0.0; shape.iter().product()]))
                })
                .collect()
        };
        Parameters::strictly(shapes.clone(), saved.unwrap_or_else(zeros)).map(Self)
    }

    /// What the kernels of [`Step`] do, on any device.
    fn composed_step(
        &mut self,
        parameters: &mut Parameters,
        tensor: &str,
        gradient: Matrix,
        step: Step,
    ) {
        let ([first, second], gradient) = (step.decays, gradient * step.scale);
        let mut advance = |moment: &str, keep: f32, added: Matrix| {
            let running = self.0.matrices.get_mut(&name(moment, tensor))?;
            *running = running.clone() * keep + added;
            Some(running.clone())
        };
        let direction = match advance("square", second, gradient.clone().square() * (1.0 - second))
        {
            Some(square) => advance("mean", first, gradient * (1.0 - first))
                .map(|mean| mean / (square.sqrt() + step.epsilon)),
            None => advance("mean", first, gradient),
        };
        let moved = parameters.get(tensor) * step.keep
            - direction.expect("every tensor has a mean") * step.rate;
        parameters.matrices.insert(tensor.into(), moved);
    }

    /// Takes step number `step` at `rate`, along the gradients times `scale`.
    pub fn step(
        &mut self,
        parameters: &mut Parameters,
        gradients: BTreeMap<String, Matrix>,
        options: &TrainOptions,
        (step, rate, scale): (usize, f64, f64),
    ) {
        let decays = [options.momentum, SQUARE_DECAY];
        let [first, second] = decays.map(|decay| 1.0 - decay.powf(step as f64 + 1.0));
        let keep = (1.0 - rate * options.weight_decay) as f32;
        let plain = Step {
            rate: rate as f32,
            scale: scale as f32,
            keep,
            decays: decays.map(|decay| decay as f32),
            epsilon: (1e-8 * second.sqrt()) as f32,
        };
        let corrected = Step { rate: (rate * second.sqrt() / first) as f32, ..plain };
        for (tensor, gradient) in gradients {
            if !is_on_cpu(&gradient) {
                self.composed_step(
                    parameters,
                    &tensor,
                    gradient,
                    if options.optimizer == Optimizer::Adam { corrected } else { plain },
                );
                continue;
            }
            let gradient = Values::of(gradient);
            let mut square = self
                .0
                .matrices
                .remove_entry(&name("square", &tensor))
                .map(|(name, matrix)| (name, Values::of(matrix)));
            self.0.update(&name("mean", &tensor), |mean| {
                parameters.update(&tensor, |weights| match &mut square {
                    Some((_, square)) => {
                        corrected.adam(weights, gradient.slice(), mean, square.slice_mut())
                    }
                    None => plain.sgd(weights, gradient.slice(), mean),
                });
            });
            self.0.matrices.extend(square.map(|(name, values)| (name, values.into_matrix())));
        }
    }
}
