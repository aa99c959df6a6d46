//! The dense loops that a GPU can take over. `homolog-nn` implements them.

use homolog_kernels::product::Csr;

use crate::affinity::Terms;
use crate::sinkhorn::Marginals;
use crate::{Control, Result};

pub trait Accelerator: Send + Sync {
    /// Sinkhorn on `exponents`, which have a last row and column for the dustbins. It ends after `iterations`, or once
    /// the error is within a positive `tolerance` or as small as `f32` lets it be. Gives the columns' potentials
    /// and the iterations that ran.
    fn balance(
        &self,
        exponents: Vec<f32>,
        marginals: &Marginals,
        iterations: usize,
        tolerance: f64,
        control: &Control,
    ) -> Result<(Vec<f64>, usize)>;

    /// Starts softassign on a dense problem, from the soft matching `x`. The `barriers` are zero, or −∞ for a pair
    /// that contradicts a seed.
    fn anneal(
        &self,
        terms: &Terms,
        shape: [usize; 2],
        x: &[f32],
        node_terms: Option<&[f32]>,
        barriers: &[f32],
    ) -> Box<dyn Annealing>;

    /// Σₖ Tₖ(`operator`)·x·Θₖ, for signals of these input and output `channels` below each other.
    fn filter(&self, operator: &Csr, x: &[f32], theta: &[f32], channels: [usize; 2]) -> Vec<f32>;
}

/// Softassign's state, where the accelerator keeps it.
pub trait Annealing {
    fn round(&mut self, beta: f32, sinkhorn_iter: usize, damping: f32);

    /// The soft matching, and the last round's scores.
    fn finish(self: Box<Self>) -> [Vec<f32>; 2];
}
