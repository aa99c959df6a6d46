//! The hot steps of the models, each with a fused arm for the CPU and a composed arm for any device.
//!
//! The composed arm is also the fused arm's test oracle.

mod aggregate;
mod attention;
mod chebyshev;
mod contrast;
mod gates;
mod linear;
mod messages;
mod pairwise;
mod pool;
mod rotary;
mod sinkhorn;

use std::sync::Arc;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::{Autodiff, Flex};

pub use aggregate::{Aggregate, Message};
pub use attention::Attention;
pub use chebyshev::Chebyshev;
pub use contrast::Contrast;
pub use gates::{Gate, Gru};
pub use linear::Linear;
pub(crate) use linear::merged;
pub use messages::{Messages, Route};
pub use pairwise::{Block, Blocks, Exchange, Products};
pub use pool::Pool;
pub use rotary::Rotary;
pub use sinkhorn::Sinkhorn;

use crate::tensor::{Matrix, Values};

/// A function of `N` matrices.
pub trait Operation<const N: usize>: Sized + Send + Sync + 'static {
    /// What the backward pass needs besides the inputs.
    type Saved: Send + Sync;

    fn forward(&self, inputs: &[Values; N]) -> (Values, Self::Saved);

    /// The gradients of the inputs. Only those that are not `wanted` may be left out.
    fn backward(
        &self,
        inputs: &[Values; N],
        saved: &Self::Saved,
        gradient: &Values,
        wanted: [bool; N],
    ) -> [Option<Values>; N];

    /// The same function in burn's own operations.
    fn composed(&self, inputs: [Matrix; N]) -> Matrix;

    fn apply(self, inputs: [Matrix; N]) -> Matrix {
        let plain = inputs
            .each_ref()
            .map(|input| input.clone().without_autodiff().try_into_primitive::<Flex>().ok());
        if plain.iter().any(Option::is_none) {
            return self.composed(inputs);
        }
        let values = plain.map(|tensor| Values::contiguous(tensor.expect("checked above")));
        let (output, saved) = self.forward(&values);
        if !inputs.iter().any(Matrix::is_autodiff) {
            return output.into_matrix();
        }
        let node = |input: Matrix| {
            input.autodiff().try_into_primitive::<Autodiff<Flex>>().expect("a CPU tensor").node()
        };
        Matrix::from_primitive::<Autodiff<Flex>>(
            match Registered.prepare::<NoCheckpointing>(inputs.map(node)).compute_bound().stateful()
            {
                OpsKind::UnTracked(step) => step.finish(output.0),
                OpsKind::Tracked(step) => {
                    let pullback = move |gradient: &Values, wanted| {
                        self.backward(&values, &saved, gradient, wanted)
                    };
                    step.finish(Pullback(Arc::new(pullback)), output.0)
                }
            },
        )
    }
}

type Gradient<const N: usize> = dyn Fn(&Values, [bool; N]) -> [Option<Values>; N] + Send + Sync;

#[derive(Clone)]
struct Pullback<const N: usize>(Arc<Gradient<N>>);

impl<const N: usize> std::fmt::Debug for Pullback<N> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Pullback")
    }
}

/// Any operation, as a step on burn's tape.
#[derive(Debug)]
struct Registered;

impl<const N: usize> Backward<Flex, N> for Registered {
    type State = Pullback<N>;

    fn backward(self, step: Ops<Pullback<N>, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let gradient = Values::contiguous(gradients.consume::<Flex>(&step.node));
        let found = (step.state.0)(&gradient, step.parents.each_ref().map(Option::is_some));
        for (parent, found) in
            step.parents.into_iter().zip(found).filter_map(|(parent, found)| parent.zip(found))
        {
            gradients.register::<Flex>(parent.id, found.0);
        }
    }
}
