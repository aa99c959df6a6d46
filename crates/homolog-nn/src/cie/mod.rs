//! CIE-H: channel-independent embedding with Hungarian attention (Yu, Wang, Yan and Li, ICLR 2020),
//! and its baseline PCA-GM (Wang, Yan and Yang, ICCV 2019).

mod fit;
mod input;
mod network;
mod options;

use std::path::Path;

use homolog_core::assignment::{AssignOptions, assign_scores};
use homolog_core::{Control, Graph, Matching, Objective, Report, Scores, Status};
use rand::{RngExt, SeedableRng};

pub use fit::{Example, Examples};
pub use options::{CieOptions, EdgeInput, Layer};

use crate::file::{self, Architecture};
use crate::tensor::Values;
use crate::{Arrays, Parameters, Result};
use input::{Batch, Input};

/// Pairs that run together when there are many.
const BATCH: usize = 16;

/// A network that learns to match attributed graphs. Clones share their weights until one is trained.
#[derive(Clone, Debug)]
pub struct Cie {
    options: CieOptions,
    parameters: Parameters,
}

impl Cie {
    /// A model with random weights.
    pub fn new(options: CieOptions) -> Result<Self> {
        let shapes = options.shapes()?;
        Parameters::reserve(&shapes)?;
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(options.seed);
        let mut initial = |name: &str, shape: &[usize]| -> Vec<f32> {
            let (count, (module, role)) =
                (shape.iter().product(), name.rsplit_once('.').unwrap_or_default());
            if role == "theta" {
                return crate::ops::Chebyshev::first_weights(shape, &mut rng);
            }
            let Some(weight) =
                shapes.get(&format!("{module}.weight")).filter(|_| role != "dustbin")
            else {
                return vec![f32::from(role == "scale"); count];
            };
            let (fan_in, affinity) = (weight[1], module.starts_with("affinity"));
            let bound = (fan_in as f32).sqrt().recip();
            (0..count)
                .map(|at| {
                    rng.random_range(-bound..bound) + f32::from(affinity && at % (fan_in + 1) == 0)
                })
                .collect()
        };
        let arrays = shapes
            .iter()
            .map(|(name, shape)| (name.clone(), (shape.clone(), initial(name, shape))))
            .collect();
        Ok(Self { parameters: Parameters::strictly(shapes, arrays)?, options })
    }

    /// From a path or a hub name.
    pub fn load(source: &Path) -> Result<Self> {
        file::load(source).map(|(options, parameters)| Self { options, parameters })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        file::save(path, &self.options.header(), self.parameters.iter())
    }

    pub fn options(&self) -> &CieOptions {
        &self.options
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// Replaces all the tensors.
    pub fn set_weights(&mut self, arrays: Arrays) -> Result<()> {
        self.parameters = Parameters::strictly(self.options.shapes()?, arrays)?;
        self.options.standardise = false;
        Ok(())
    }

    /// For each pair of graphs, the soft matching: a probability for each pair of nodes.
    pub fn soft_matchings(
        &self,
        pairs: &[[&Graph; 2]],
        control: &Control,
    ) -> Result<Vec<Scores<f64>>> {
        self.each_log_plan(pairs, control, |shape, log_plan| {
            Ok(inner(shape, log_plan).map(f64::exp))
        })
    }

    /// For each pair of graphs, the likeliest matching. A pair's confidence is its soft matching, and
    /// the objective is their sum.
    pub fn match_graphs(&self, pairs: &[[&Graph; 2]], control: &Control) -> Result<Vec<Matching>> {
        self.each_log_plan(pairs, control, |shape, log_plan| {
            decide(&self.options, shape, log_plan, control)
        })
    }

    fn each_log_plan<T>(
        &self,
        pairs: &[[&Graph; 2]],
        control: &Control,
        finish: impl Fn([usize; 2], &[f32]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let input = |k: usize, side: usize| {
            let place = || {
                format!(
                    "the {} graph{}",
                    ["left", "right"][side],
                    if pairs.len() > 1 { format!(" of pair {k}") } else { String::new() }
                )
            };
            Input::new(pairs[k][side], &self.options, place)
        };
        let inputs = (0..pairs.len())
            .map(|k| Ok([input(k, 0)?, input(k, 1)?]))
            .collect::<Result<Vec<_>>>()?;
        infer(
            &self.options,
            &self.parameters,
            &inputs.iter().map(|pair| pair.each_ref()).collect::<Vec<_>>(),
            control,
            finish,
        )
    }
}

/// Runs the network on the pairs, and `finish` on each one's shape and log plan.
fn infer<T>(
    options: &CieOptions,
    parameters: &Parameters,
    pairs: &[[&Input; 2]],
    control: &Control,
    finish: impl Fn([usize; 2], &[f32]) -> Result<T>,
) -> Result<Vec<T>> {
    let (mut results, parameters) = (Vec::with_capacity(pairs.len()), parameters.placed(control)?);
    for pairs in pairs.chunks(BATCH) {
        control.check()?;
        let is_full = |pair: &[&Input; 2]| pair.iter().all(|input| input.node_count > 0);
        let batch =
            Batch::new(&pairs.iter().copied().filter(is_full).collect::<Vec<_>>(), options)?;
        let plans = (!batch.blocks.list.is_empty())
            .then(|| Values::of(network::log_plans(options, parameters, &batch)));
        let plans = plans.as_ref().map_or(&[][..], Values::slice);
        if plans.iter().any(|value| value.is_nan()) {
            return Err(homolog_core::Error::invalid(
                "model",
                "its scores turned NaN or infinite",
                "give features like those it was trained on",
            )
            .into());
        }
        let mut blocks = batch.blocks.list.iter();
        for pair in pairs {
            let block = is_full(pair).then(|| blocks.next()).flatten();
            results.push(finish(
                pair.map(|input| input.node_count),
                block.map_or(&[], |block| &plans[block.plan.clone()]),
            )?);
        }
    }
    Ok(results)
}

/// A log plan without its dustbins.
fn inner([n, m]: [usize; 2], log_plan: &[f32]) -> Scores<f64> {
    Scores::from_fn([n, m], |i, j| log_plan[i * (m + 1) + j].into())
}

/// The matching with the most right pairs to be expected. A node stays out only if the model is
/// partial and prefers the dustbin.
fn decide(
    options: &CieOptions,
    [n, m]: [usize; 2],
    log_plan: &[f32],
    control: &Control,
) -> Result<Matching> {
    let share = |i: usize, j: usize| f64::from(log_plan[i * (m + 1) + j]).exp().min(1.0);
    let partial = options.partial == Some(true);
    // The logarithm settles the ties among shares that underflow.
    let gain = |i: usize, j: usize| {
        share(i, j) + 1e-9 * f64::from(log_plan[i * (m + 1) + j].max(-1e6))
            - if partial { (share(i, m) + share(n, j)) / 2.0 } else { 0.0 }
    };
    let pairs = assign_scores(
        &Scores::from_fn([n, m], gain),
        &AssignOptions { maximize: true, max_cost: partial.then_some(0.0) },
        control,
    )?
    .pairs;
    let confidence: Vec<f64> = pairs.iter().map(|&[i, j]| share(i, j)).collect();
    let objective = Objective::Real(confidence.iter().fold(0.0, |sum, share| sum + share));
    let report = Report {
        objective,
        status: Status::Converged,
        iterations: options.sinkhorn_iter,
        method: CieOptions::NAME,
    };
    Ok(Matching { pairs, confidence: Some(confidence), report })
}
