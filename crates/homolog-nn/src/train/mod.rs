//! The one training loop.
//!
//! A step's batch and rate depend only on the options and the step's number, so a run that resumes
//! from a checkpoint ends exactly as an unbroken one.

mod checkpoint;
mod history;
mod optimizer;
mod options;

use std::collections::BTreeMap;

use homolog_core::{Control, Error, Status};
use homolog_kernels::{blocks, scan};
use rand::SeedableRng;
use rand::seq::SliceRandom;

pub use history::{History, Record};
pub use options::{Optimizer, Schedule, TrainOptions};

use crate::file::Header;
use crate::tensor::{Matrix, Values, is_on_cpu};
use crate::{Parameters, Result};
use checkpoint::Run;

/// A model's forward pass on its examples.
pub trait Task: Sync {
    fn example_count(&self) -> usize;

    /// Whether the loss is a mean over examples whose steps are too small to share among threads. Each half
    /// of a batch then runs on its own.
    fn independent_examples(&self) -> bool {
        false
    }

    /// The loss on some examples, as a 1 × 1 matrix. Whatever is drawn at random depends on the `step`.
    fn loss(&self, parameters: &Parameters, batch: &[usize], step: usize) -> Result<Matrix>;

    /// A score on held-out examples, if there are any. Higher is better.
    fn validate(&self, parameters: &Parameters, control: &Control) -> Result<Option<f64>>;

    /// Equal for the same examples, so that a checkpoint can tell its own run.
    fn fingerprint(&self) -> String;
}

/// Deals the examples in a new order in each epoch.
struct Dealer {
    order: Vec<usize>,
    epoch: Option<usize>,
    seed: u64,
}

impl Dealer {
    fn batch(&mut self, step: usize, size: usize) -> Vec<usize> {
        let count = self.order.len();
        let deal = |place: usize| {
            if self.epoch.replace(place / count) != Some(place / count) {
                self.order.sort_unstable();
                self.order.shuffle(&mut rand_pcg::Pcg64Mcg::seed_from_u64(
                    self.seed.rotate_left(32) ^ (place / count) as u64,
                ));
            }
            self.order[place % count]
        };
        (step * size.min(count)..(step + 1) * size.min(count)).map(deal).collect()
    }
}

/// A loss, the gradients of the tensors that it depends on, and their norm.
fn gradients(
    task: &impl Task,
    parameters: &Parameters,
    batch: &[usize],
    step: usize,
) -> Result<(f64, BTreeMap<String, Matrix>, f64)> {
    let part = |examples: &[usize]| -> Result<(f64, BTreeMap<_, _>)> {
        let tracked = parameters.tracked();
        let loss =
            task.loss(&tracked, examples, step)? * (examples.len() as f64 / batch.len() as f64);
        let mut tape = loss.backward();
        let gradient =
            |(name, matrix): (String, Matrix)| Some((name, matrix.grad_remove(&mut tape)?));
        Ok((
            Values::of(loss).slice()[0].into(),
            tracked.matrices.into_iter().filter_map(gradient).collect(),
        ))
    };
    // A GPU takes the same halves, so that it draws the same random numbers.
    let halves = batch.chunks(batch.len().div_ceil(1 + usize::from(task.independent_examples())));
    let (mut loss, mut found) = (0.0, BTreeMap::<String, Matrix>::new());
    for part in blocks::map(halves.collect(), part) {
        let (own, gradients) = part?;
        loss += own;
        for (name, gradient) in gradients {
            let sum = found.remove(&name).into_iter().fold(gradient, |own, other| own + other);
            found.insert(name, sum);
        }
    }
    if !found.values().all(is_on_cpu) {
        let squares = found.values().map(|gradient| gradient.clone().square().sum().unsqueeze());
        let total =
            squares.reduce(|a: Matrix, b| a + b).map_or(0.0, |sum| Values::of(sum).slice()[0]);
        return Ok((loss, found, f64::from(total).sqrt()));
    }
    let found: BTreeMap<_, _> =
        found.into_iter().map(|(name, sum)| (name, Values::of(sum))).collect();
    let parts =
        found.values().flat_map(|values| values.slice().chunks(blocks::PARALLEL_FROM)).collect();
    let norm = blocks::map(parts, |part| scan::dot(part, part)).into_iter().sum::<f64>().sqrt();
    Ok((loss, found.into_iter().map(|(name, values)| (name, values.into_matrix())).collect(), norm))
}

/// Trains `parameters`, the tensors of the model that `header` describes.
pub fn train(
    header: Header,
    parameters: &mut Parameters,
    task: &impl Task,
    options: &TrainOptions,
    control: &Control,
) -> Result<History> {
    options.validate()?;
    let control = &control.limited(options.time_limit)?;
    if task.example_count() == 0 {
        return Err(Error::invalid("examples", "there are none", "give at least one").into());
    }
    homolog_core::memory::reserve(16.0 * parameters.size() as f64, || {
        format!("training {} parameters", parameters.size())
    })?;
    let mut run = Run::start(header, parameters, task, options)?;
    if control.accelerator().is_none() {
        return descend(run, parameters, task, options, control);
    }
    run.moments.0 = run.moments.0.placed(control)?.clone();
    let mut placed = parameters.placed(control)?.clone();
    let history = descend(run, &mut placed, task, options, control);
    *parameters = placed.on_cpu();
    history
}

fn descend(
    mut run: Run,
    parameters: &mut Parameters,
    task: &impl Task,
    options: &TrainOptions,
    control: &Control,
) -> Result<History> {
    let mut dealer =
        Dealer { order: (0..task.example_count()).collect(), epoch: None, seed: options.seed };
    let first = run.history.records.len();
    for step in first..=options.steps {
        let finished = step == options.steps;
        let batch = dealer.batch(step, options.batch_size);
        // The last weights are tried too, so that a run never ends on ruined ones.
        let (loss, gradients, norm) = match finished {
            true => (
                Values::of(task.loss(parameters, &batch, step)?).slice()[0].into(),
                BTreeMap::new(),
                0.0,
            ),
            false => gradients(task, parameters, &batch, step)?,
        };
        if !(loss + norm).is_finite() {
            let kept = run.saved_step.map_or(String::new(), |step| {
                format!(", and the checkpoint of step {step} is kept")
            });
            let problem = format!(
                "the loss or its gradient turned NaN or infinite at step {}{kept}",
                step + 1
            );
            return Err(Error::invalid(
                "training",
                problem,
                "lower learning_rate, or scale the inputs down",
            )
            .into());
        }
        // Weights are saved only now, when they have been seen to give a finite loss.
        let stop = control.expired();
        if step > first && (finished || stop != Ok(false) || step % options.checkpoint_every == 0) {
            run.save(parameters)?;
        }
        if stop? || finished {
            break;
        }

        let done = (step as f64 / options.steps as f64).max(if options.paced {
            control.spent()
        } else {
            0.0
        });
        let learning_rate = options.learning_rate * options.schedule.factor(done);
        let scale = options.clip.map_or(1.0, |clip| (clip / norm).min(1.0));
        run.moments.step(parameters, gradients, options, (step, learning_rate, scale));
        let due = (step + 1) % options.validate_every == 0 || step + 1 == options.steps;
        let validation = if due { task.validate(parameters, control)? } else { None };
        run.history.records.push(Record { loss, learning_rate, validation });
        control.report(&format!("loss {loss:.3}"), (1e6 * done) as usize, 1_000_000);
    }
    run.history.status = if run.history.records.len() < options.steps {
        Status::TimeLimit
    } else {
        Status::IterationLimit
    };
    Ok(run.history)
}
