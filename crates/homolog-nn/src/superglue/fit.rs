//! Training on pairs of images with known correspondences.

use std::sync::Arc;

use homolog_core::{Control, Error, Features, seed_partners};
use homolog_kernels::blocks;
use sha2::{Digest, Sha256};

use super::geometry::Geometry;
use super::{SuperGlue, SuperGlueOptions, infer, network};
use crate::file::Architecture;
use crate::ops::{Block, Operation, Sinkhorn};
use crate::tensor::{Matrix, Values, constant, softplus};
use crate::train::{History, Schedule, Task, TrainOptions, train};
use crate::{Parameters, Result};

/// The keypoints of two images, and all their true pairs. A keypoint in no pair has no partner.
#[derive(Clone, Debug)]
pub struct Example {
    pub features: [Arc<Features>; 2],
    pub pairs: Vec<[usize; 2]>,
}

/// Examples that are stored, or made when they are asked for.
pub trait Examples: Sync {
    fn count(&self) -> usize;

    /// Always the same for the same index.
    fn example(&self, index: usize) -> Result<Example>;

    /// Those that must be checked before training starts, and that tell this run from others.
    fn sample(&self) -> std::ops::Range<usize> {
        0..self.count()
    }
}

impl Examples for Vec<Example> {
    fn count(&self) -> usize {
        self.len()
    }

    fn example(&self, index: usize) -> Result<Example> {
        Ok(self[index].clone())
    }
}

impl Example {
    fn pair(&self) -> [&Features; 2] {
        self.features.each_ref().map(Arc::as_ref)
    }

    fn check(&self, model: &SuperGlue) -> homolog_core::Result<()> {
        model.check(self.pair())?;
        if self.features.iter().any(|features| features.is_empty()) {
            return Err(Error::invalid(
                "features",
                "one side has no keypoints",
                "leave this example out",
            ));
        }
        seed_partners(&self.pairs, self.pair().map(Features::len), |_, index| index.to_string())
            .map(drop)
    }

    /// Marks the entries of the plan that are true: the pairs, and the dustbins of all other keypoints.
    fn mark(&self, block: &Block, weight: f32, plan: &mut [f32]) {
        let [n, m] = block.shape;
        let at = |i: usize, j: usize| block.plan.start + i * (m + 1) + j;
        (0..n).map(|i| at(i, m)).chain((0..m).map(|j| at(n, j))).for_each(|bin| plan[bin] = weight);
        for &[i, j] in &self.pairs {
            (plan[at(i, j)], plan[at(i, m)], plan[at(n, j)]) = (weight, 0.0, 0.0);
        }
    }
}

struct Fit<'a> {
    options: &'a SuperGlueOptions,
    training: &'a dyn Examples,
    validation: &'a dyn Examples,
    fingerprint: String,
    control: &'a Control,
}

impl Task for Fit<'_> {
    fn example_count(&self) -> usize {
        self.training.count()
    }

    fn loss(&self, parameters: &Parameters, batch: &[usize], _: usize) -> Result<Matrix> {
        let examples = blocks::map(batch.to_vec(), |index| self.training.example(index))
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let (options, pairs) =
            (self.options, examples.iter().map(Example::pair).collect::<Vec<_>>());
        let entries: f64 =
            pairs.iter().map(|[left, right]| left.len() as f64 * right.len() as f64).sum();
        homolog_core::memory::reserve(64.0 * entries, || {
            format!("a batch of {entries} pairs of keypoints")
        })?;
        let embedding = network::embed(options, parameters, &pairs, self.control)?;
        let blocks = &embedding.blocks;

        // The paper's loss: the negative logarithm of the true entries of the plan.
        let sinkhorn = Sinkhorn {
            blocks: blocks.clone(),
            temperature: 1.0,
            iterations: options.sinkhorn_iter,
            partial: true,
        };
        let (log_plans, mut weights) = (
            sinkhorn.apply([embedding.scores(), embedding.dustbin.clone()]),
            vec![0.0; blocks.plan],
        );
        for (example, block) in examples.iter().zip(blocks.list.iter()) {
            example.mark(block, -2.0 / (block.shape[0] + block.shape[1]) as f32, &mut weights);
        }
        let mut loss = constant(weights, [1, blocks.plan], &log_plans).matmul(log_plans);

        // Each geometry block's cross-entropy. Pairs of images with few matches weigh as much as the rest.
        let descriptors = Values::of(embedding.descriptors.clone());
        let usable = options.geometry_blocks > 0 && Values::of(loss.clone()).slice()[0].is_finite();
        for (example, block) in examples.iter().zip(blocks.list.iter()).filter(|_| usable) {
            let (descriptors, partners) = (
                embedding.sides(&descriptors, block),
                seed_partners(&example.pairs, block.shape, |_, _| String::new())?,
            );
            let geometry = Geometry {
                options,
                parameters,
                features: example.pair(),
                descriptors,
                dustbin: embedding.dustbin(),
            };
            geometry.chances(self.control, |candidates, odds| {
                let signs = candidates
                    .entries()
                    .map(|(i, j, _)| if partners[i] == j as u32 { -1.0 } else { 1.0 });
                let wrong = constant(signs.collect(), odds.dims(), &odds) * odds;
                loss =
                    loss.clone() + softplus(wrong).sum_dim(0) / (example.pairs.len() + 40) as f64;
            })?;
        }
        Ok(loss / examples.len() as f64)
    }

    /// The harmonic mean of precision and recall.
    fn validate(&self, parameters: &Parameters, control: &Control) -> Result<Option<f64>> {
        let (mut right, mut total) = (0, 0);
        for index in 0..self.validation.count() {
            let example = self.validation.example(index)?;
            let found = infer(self.options, parameters, example.pair(), None, control)?;
            right += example.pairs.iter().filter(|&&[i, j]| found.partner(i) == Some(j)).count();
            total += example.pairs.len() + found.pairs.len();
        }
        Ok((total > 0).then(|| 2.0 * right as f64 / total as f64))
    }

    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }
}

impl SuperGlue {
    /// The options that suit this model.
    pub fn training_defaults() -> TrainOptions {
        TrainOptions {
            steps: 1000,
            batch_size: 2,
            learning_rate: 1e-3,
            schedule: Schedule::OneCycle,
            validate_every: 250,
            ..TrainOptions::default()
        }
    }

    /// Trains from the current weights. After a failure, the model is as it was before.
    pub fn fit(
        &mut self,
        training: &dyn Examples,
        validation: &dyn Examples,
        options: &TrainOptions,
        control: &Control,
    ) -> Result<History> {
        options.validate()?;
        let (mut hasher, mut trained) = (Sha256::new(), self.clone());
        for (name, examples) in [("examples", training), ("validation", validation)] {
            for index in examples.sample() {
                let example = examples.example(index)?;
                example.check(&trained).map_err(|error| {
                    error.within(|place| {
                        format!("{name}[{index}], {}", place.replace("seeds", "true_pairs"))
                    })
                })?;
                trained.options.extractor =
                    trained.options.extractor.or(example.features[0].extractor.clone());
                for features in example.pair().into_iter().filter(|_| name == "examples") {
                    hasher.update(bytemuck::cast_slice::<_, u8>(features.keypoints.as_flattened()));
                    features
                        .descriptors
                        .rows()
                        .into_iter()
                        .for_each(|row| hasher.update(row.sum().to_le_bytes()));
                    example
                        .pairs
                        .as_flattened()
                        .iter()
                        .for_each(|&index| hasher.update((index as u64).to_le_bytes()));
                }
            }
        }
        let fit = Fit {
            options: &trained.options,
            training,
            validation,
            fingerprint: crate::hub::hex(&hasher.finalize()),
            control,
        };
        let history =
            train(trained.options.header(), &mut trained.parameters, &fit, options, control);
        if matches!(history, Ok(_) | Err(crate::Error::Core(Error::Cancelled))) {
            *self = trained;
        }
        history
    }
}
