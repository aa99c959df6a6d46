//! Training.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::activation::log_softmax;
use homolog_core::{Control, Error};
use sha2::{Digest, Sha256};

use super::input::{Prepared, scaling};
use super::levels::runs;
use super::options::Vocabulary;
use super::{ChebNet, ChebNetOptions, Inputs, Labels, Target, network};
use crate::file::Architecture;
use crate::tensor::{Matrix, constant, indices};
use crate::train::{History, Schedule, Task, TrainOptions, train};
use crate::{Parameters, Result};

/// The inputs' scale is measured on about this many values.
const SCALING_SAMPLE: usize = 1 << 22;

/// Examples and their classes.
pub(super) struct Labelled<'a> {
    pub examples: Prepared<'a>,
    pub classes: Vec<Option<usize>>,
    /// Each example's part of the classes.
    parts: Arc<[Range<usize>]>,
    /// The examples that have a class.
    pub usable: Vec<usize>,
}

impl Labelled<'_> {
    pub fn classes_of(&self, batch: &[usize]) -> impl Iterator<Item = Option<usize>> {
        batch.iter().flat_map(|&k| &self.classes[self.parts[k].clone()]).copied()
    }
}

struct Fit<'a> {
    options: &'a ChebNetOptions,
    training: &'a Labelled<'a>,
    validation: Option<Labelled<'a>>,
    seed: u64,
}

impl Task for Fit<'_> {
    fn example_count(&self) -> usize {
        self.training.usable.len()
    }

    fn independent_examples(&self) -> bool {
        self.options.task != Target::Nodes
    }

    fn loss(&self, parameters: &Parameters, batch: &[usize], step: usize) -> Result<Matrix> {
        let (Labelled { examples, usable, .. }, width) = (self.training, self.options.outputs());
        let batch: Vec<_> = batch.iter().map(|&k| usable[k]).collect();
        self.options.reserve(examples, &batch, 3.0)?;
        let seed = self.seed.rotate_left(48) ^ (step as u64).rotate_left(24) ^ batch[0] as u64;
        let logits = network::logits(self.options, parameters, (examples, &batch), Some(seed));
        let all = self.training.classes_of(&batch).enumerate();
        let known: Vec<_> = all.filter_map(|(row, class)| Some((row, class?))).collect();
        let mut weights = vec![0.0; known.len() * width];
        for (row, (_, class)) in weights.chunks_mut(width).zip(&known) {
            row[*class] = -1.0 / known.len() as f32;
        }
        let rows = indices(known.iter().map(|known| known.0), &logits.device());
        let logits = if known.len() < logits.dims()[0] { logits.select(0, rows) } else { logits };
        Ok((constant(weights, logits.dims(), &logits) * log_softmax(logits, 1))
            .sum()
            .reshape([1, 1]))
    }

    fn validate(&self, parameters: &Parameters, control: &Control) -> Result<Option<f64>> {
        let score =
            |held_out| super::accuracy(self.options, parameters, held_out, &control.quiet());
        self.validation.as_ref().map(score).transpose()
    }

    fn fingerprint(&self) -> String {
        let mut hasher = Sha256::new();
        hasher.update(format!("{:?}", self.training.classes));
        for &example in &self.training.usable {
            hasher.update(bytemuck::cast_slice::<_, u8>(
                self.training.examples.rows(&[example]).slice(),
            ));
        }
        crate::hub::hex(&hasher.finalize())
    }
}

impl ChebNet {
    /// The options that suit every kind of this model.
    pub fn usual_training() -> TrainOptions {
        TrainOptions { schedule: Schedule::OneCycle, paced: true, ..TrainOptions::default() }
    }

    /// The options that suit this one, for some passes over the `labels` in batches.
    pub fn training_defaults(
        &self,
        labels: &Labels,
        epochs: Option<f64>,
        batch_size: Option<usize>,
    ) -> Result<TrainOptions> {
        let (usual_epochs, usual_size, learning_rate, weight_decay) = match self.options.task {
            Target::Signals => (20.0, 100, 3e-3, 0.05),
            Target::Nodes => (200.0, 32, 1e-2, 5.0),
            Target::Graphs => (20.0, 32, 5e-3, 0.05),
        };
        let examples = if self.options.task == Target::Nodes {
            1
        } else {
            labels.names.iter().flatten().count()
        };
        let batch_size = batch_size.unwrap_or(usual_size);
        let each = (examples as f64 / batch_size.max(1) as f64).max(1.0);
        let passes = epochs.unwrap_or(usual_epochs);
        homolog_core::error::require(
            passes > 0.0 && passes.is_finite(),
            "epochs",
            passes,
            "a positive number",
        )?;
        let least = if self.options.task == Target::Nodes { 1 } else { 500 };
        let steps = ((passes * each).ceil() as usize).max(if epochs.is_none() { least } else { 1 });
        let (validate_every, checkpoint_every) =
            ((each as usize).max(10), (each as usize).max(100));
        Ok(TrainOptions {
            steps,
            batch_size,
            learning_rate,
            weight_decay,
            validate_every,
            checkpoint_every,
            ..Self::usual_training()
        })
    }

    /// A new model with inputs, their scale and classes that suit these examples.
    fn adapted(&self, inputs: Inputs, labels: &Labels) -> Result<Self> {
        let (mut options, classes) = (self.options.clone(), labels.classes(self.options.classes)?);
        options.classes = Some(classes.len());
        let (mut vocabulary, mut tables) =
            (Vocabulary { classes, whole: labels.whole, ..Default::default() }, Vec::new());
        let sample = match inputs {
            Inputs::Signals(x) => {
                options.in_features = x.dim().2;
                let signals =
                    x.to_slice().unwrap_or_default().chunks((x.dim().1 * x.dim().2).max(1));
                signals.step_by(1 + x.len() / SCALING_SAMPLE).collect()
            }
            Inputs::Graphs(_) if options.task == Target::Signals => Vec::new(),
            Inputs::Graphs(graphs) => {
                vocabulary.list_attributes(graphs);
                options.in_features = vocabulary.width();
                tables.extend(graphs.iter().filter_map(|graph| vocabulary.rows(graph).ok()));
                tables.iter().map(Vec::as_slice).collect()
            }
        };
        options.vocabulary = Some(vocabulary);
        let stored = self.parameters.iter().filter(|tensor| tensor.0.starts_with("graph."));
        let stored = stored
            .map(|(name, shape, values)| (name.into(), (shape.into(), values.slice().into())));
        let mut model = Self::with_first_weights(options, stored.collect())?;
        let found = scaling(sample.into_iter(), model.options.in_features);
        for (name, values) in ["nodes.shift", "nodes.scale"].into_iter().zip(found) {
            model.parameters.update(name, |out| out.copy_from_slice(&values));
        }
        Ok(model)
    }

    pub(super) fn labelled<'a>(
        &self,
        (inputs, labels): (Inputs<'a>, &Labels),
        control: &Control,
    ) -> Result<Labelled<'a>> {
        let examples = Prepared::new(self, inputs, control)?;
        let items = serde_json::json!(self.options.task);
        let parts = runs((0..examples.count).map(|k| self.options.items(&examples, k)));
        let count = parts.last().map_or(0, |part| part.end);
        let classes = labels.places(&self.classes(), count, items.as_str().unwrap_or_default())?;
        let has_class = |k: &usize| classes[parts[*k].clone()].iter().any(Option::is_some);
        let usable = (0..examples.count).filter(has_class).collect();
        Ok(Labelled { examples, classes, parts, usable })
    }

    /// Trains from the current weights. After a failure, the model is as it was before.
    pub fn fit(
        &mut self,
        (inputs, labels): (Inputs, &Labels),
        validation: Option<(Inputs, &Labels)>,
        settings: &TrainOptions,
        control: &Control,
    ) -> Result<History> {
        homolog_core::memory::keep_freed_blocks();
        settings.validate()?;
        let control = &control.limited(settings.time_limit)?;
        let mut trained = if self.options.vocabulary.is_none() {
            self.adapted(inputs, labels)?
        } else {
            self.clone()
        };
        let training = &trained.labelled((inputs, labels), control)?;
        let validation =
            validation.map(|held_out| trained.labelled(held_out, control)).transpose()?;
        let fit = Fit { options: &trained.options, training, validation, seed: settings.seed };
        let history =
            train(trained.options.header(), &mut trained.parameters, &fit, settings, control);
        if matches!(history, Ok(_) | Err(crate::Error::Core(Error::Cancelled))) {
            *self = trained;
        }
        history
    }
}
