//! Training.

use std::collections::HashMap;

use homolog_core::error::require;
use homolog_core::{Control, Error, Graph};
use homolog_kernels::blocks;
use rand::SeedableRng;
use sha2::{Digest, Sha256};

use super::input::Input;
use super::network::Network;
use super::sampling::{Drawn, Sample, Sampler};
use super::{Gmn, GmnOptions, Loss, Similarity, Supervision};
use crate::file::Architecture;
use crate::ops::{Contrast, Operation};
use crate::tensor::{Matrix, constant, indices, moments};
use crate::train::{History, Schedule, Task, TrainOptions, train};
use crate::{Parameters, Result};

/// The most frequent labels get an input each. The rest count as never seen.
const MOST_LABELS: usize = 256;

struct Fit<'a> {
    options: &'a GmnOptions,
    inputs: &'a [Input],
    sampler: Sampler<'a>,
    supervision: &'a Supervision,
    validation: Option<(&'a [Graph], &'a Supervision)>,
    settings: &'a TrainOptions,
}

impl Fit<'_> {
    fn info_nce(
        &self,
        network: Network,
        samples: &[Sample],
        made: &[[Option<Input>; 2]],
    ) -> Matrix {
        // With labels, the other anchors' partners are negatives enough.
        let (n, classes) = (samples.len(), &self.sampler.classes);
        let kinds = if classes.is_empty() { 2 } else { 1 };
        let others = (0..kinds)
            .flat_map(|kind| (0..n).filter_map(move |k| self.other(&samples[k], &made[k], kind)));
        let graphs: Vec<_> =
            samples.iter().map(|sample| &self.inputs[sample.anchor]).chain(others).collect();
        let vectors = network.comparable(network.run(&graphs).vectors, true);
        let class = |k: usize| classes.get(samples[k].anchor).copied().unwrap_or(samples[k].anchor);
        let are_strangers = !matches!(self.supervision, Supervision::Triplets(_));
        let is_wrong = |k: usize, j: usize| {
            j == 2 * n + k % n || class(k % n) != class(j % n) && (are_strangers || j < 2 * n)
        };
        network.info_nce(vectors, n, is_wrong)
    }

    fn other<'a>(
        &'a self,
        sample: &Sample,
        made: &'a [Option<Input>; 2],
        kind: usize,
    ) -> Option<&'a Input> {
        match sample.others[kind].as_ref()? {
            Drawn::Given(index) => Some(&self.inputs[*index]),
            Drawn::Edited(_) => made[kind].as_ref(),
        }
    }
}

impl Task for Fit<'_> {
    fn example_count(&self) -> usize {
        self.sampler.count().max(self.settings.batch_size)
    }

    fn independent_examples(&self) -> bool {
        // For InfoNCE the halves are smaller batches, which must still have rivals to choose among.
        self.options.loss() != Loss::InfoNce || self.settings.batch_size >= 32
    }

    fn loss(&self, parameters: &Parameters, batch: &[usize], step: usize) -> Result<Matrix> {
        let (network, mut samples, mut made) =
            (Network { options: self.options, parameters }, Vec::new(), Vec::new());
        for (place, &number) in batch.iter().enumerate() {
            let seed =
                self.settings.seed.rotate_left(48) ^ (step as u64).rotate_left(24) ^ number as u64;
            let rng = &mut rand_pcg::Pcg64Mcg::seed_from_u64(seed);
            // Random rivals are soon too easy, so most of a batch has graphs of about one size.
            let is_rival = self.options.loss() == Loss::InfoNce && place % 4 > 0;
            let sample = self
                .sampler
                .sample(if is_rival { self.sampler.beside(batch[0], rng) } else { number }, rng)?;
            let [near, far] = sample.others.each_ref().map(|other| match other {
                Some(Drawn::Edited(graph)) => Input::new(graph, self.options).map(Some),
                _ => Ok(None),
            });
            made.push([near?, far?]);
            samples.push(sample);
        }
        if self.options.loss() == Loss::InfoNce {
            return Ok(self.info_nce(network, &samples, &made));
        }
        let both = (0..2).flat_map(|kind| (0..samples.len()).map(move |k| (kind, k)));
        let pairs: Vec<_> = both
            .filter_map(|(kind, k)| {
                Some((k, self.other(&samples[k], &made[k], kind)?, 1.0 - 2.0 * kind as f32))
            })
            .collect();
        // The embedding model needs each anchor only once.
        let lefts: Vec<usize> = if self.options.cross_attention {
            pairs.iter().map(|pair| pair.0).collect()
        } else {
            (0..samples.len()).collect()
        };
        let graphs: Vec<_> = lefts
            .iter()
            .map(|&k| &self.inputs[samples[k].anchor])
            .chain(pairs.iter().map(|pair| pair.1))
            .collect();
        super::reserve(self.options, &graphs, 3.0)?;
        let output = network.run(&graphs);
        let vectors = network.comparable(output.vectors, true);
        let rows = pairs
            .iter()
            .enumerate()
            .map(|(row, pair)| if self.options.cross_attention { row } else { pair.0 });
        let sides = [
            vectors.clone().select(0, indices(rows, &vectors.device())),
            vectors.narrow(0, lefts.len(), pairs.len()),
        ];
        let loss = network.pair_loss(sides, pairs.iter().map(|pair| pair.2).collect());

        let revealed =
            matches!(self.supervision, Supervision::Edits) && self.options.partner_loss > 0.0;
        let Some((contrast, keys)) = output.attention.filter(|_| revealed) else { return Ok(loss) };
        let partners: std::sync::Arc<[_]> =
            graphs.iter().flat_map(|graph| (0..graph.rows()).map(Some)).collect();
        let weight = self.options.partner_loss as f32 / (partners.len() * keys.len()) as f32;
        let (weights, contrast) = (
            constant(vec![weight; partners.len()], [partners.len(), 1], &loss),
            Contrast { partners: Some(partners), ..contrast },
        );
        let surprises = keys
            .into_iter()
            .map(|[keys, sharpness]| {
                contrast.clone().apply([keys.clone(), keys.detach(), sharpness])
            })
            .reduce(|a, b| a + b);
        Ok(surprises
            .into_iter()
            .fold(loss, |loss, surprises| loss + (surprises * weights.clone()).sum_dim(0)))
    }

    fn validate(&self, parameters: &Parameters, control: &Control) -> Result<Option<f64>> {
        let model = Gmn { options: self.options.clone(), parameters: parameters.clone() };
        self.validation
            .map(|(graphs, supervision)| {
                Ok(model.evaluate(graphs, supervision, 0, &control.quiet())?.auc)
            })
            .transpose()
    }

    fn fingerprint(&self) -> String {
        let mut hasher = Sha256::new();
        hasher.update(format!("{:?}", self.supervision));
        self.inputs
            .iter()
            .flat_map(|input| &input.numbers)
            .for_each(|numbers| hasher.update(bytemuck::cast_slice::<_, u8>(numbers)));
        self.inputs.iter().for_each(|input| hasher.update((input.size() as u64).to_le_bytes()));
        crate::hub::hex(&hasher.finalize())
    }
}

/// The most frequent labels, sorted. One label alone says nothing.
fn frequent(graphs: &[Graph], labels: fn(&Graph) -> Vec<String>) -> Vec<String> {
    let mut counts = HashMap::<String, usize>::new();
    graphs.iter().flat_map(labels).for_each(|label| *counts.entry(label).or_default() += 1);
    let mut labels: Vec<_> =
        counts.into_iter().map(|(label, count)| (std::cmp::Reverse(count), label)).collect();
    labels.sort_unstable();
    let mut labels: Vec<_> = labels
        .into_iter()
        .take(MOST_LABELS)
        .map(|entry| entry.1)
        .filter(|label| !label.is_empty())
        .collect();
    labels.sort_unstable();
    labels
}

impl Gmn {
    /// The options that suit every kind of this model.
    pub fn usual_training() -> TrainOptions {
        TrainOptions {
            learning_rate: 5e-3,
            schedule: Schedule::OneCycle,
            paced: true,
            validate_every: 1000,
            checkpoint_every: 1000,
            ..TrainOptions::default()
        }
    }

    /// The options that suit this one. With a `time_limit`, the run fills that time.
    pub fn training_defaults(&self, time_limit: Option<f64>) -> TrainOptions {
        let (steps, batch_size) =
            if self.options.loss() == Loss::InfoNce { (4000, 128) } else { (10_000, 10) };
        let steps = if time_limit.is_some_and(f64::is_finite) { 100_000_000 } else { steps };
        // At a higher rate, Hamming losses can merge classes for good.
        let (usual, is_hamming) =
            (Self::usual_training(), self.options.similarity() == Similarity::Hamming);
        TrainOptions {
            steps,
            batch_size,
            time_limit,
            learning_rate: if is_hamming { 2e-3 } else { usual.learning_rate },
            ..usual
        }
    }

    /// A copy that has inputs for the labels and features of these graphs, with the same weights for the rest.
    fn adapted(&self, graphs: &[Graph]) -> Result<Self> {
        let widest = |features: fn(&Graph) -> (usize, Vec<f64>)| {
            graphs.iter().map(|graph| features(graph).0).max().unwrap_or(0)
        };
        let mut options = self.options.clone();
        options.labels =
            Some([frequent(graphs, Graph::node_labels), frequent(graphs, Graph::arc_labels)]);
        options.in_features =
            if widest(Graph::node_features) == 0 { 0 } else { options.in_features };
        options.edge_features = widest(Graph::arc_features);
        Self::new(options)
    }

    /// Trains from the current weights. After a failure, the model is as it was before.
    pub fn fit(
        &mut self,
        graphs: &[Graph],
        supervision: &Supervision,
        validation: Option<(&[Graph], &Supervision)>,
        settings: &TrainOptions,
        control: &Control,
    ) -> Result<History> {
        settings.validate()?;
        let (control, is_new) =
            (&control.limited(settings.time_limit)?, self.options.labels.is_none());
        let mut trained = if is_new { self.adapted(graphs)? } else { self.clone() };
        if matches!(supervision, Supervision::Pairs(_)) {
            let (loss, options) = (trained.options.loss, &mut trained.options);
            let rule =
                "triplets or labels, or one of the losses logistic, margin_pair and hamming_pair";
            require(
                matches!(loss, None | Some(Loss::Logistic | Loss::MarginPair | Loss::HammingPair)),
                "loss",
                "this one with pairs",
                rule,
            )?;
            if options.loss() == Loss::InfoNce {
                (options.similarity, options.loss) =
                    (Some(options.similarity()), Some(Loss::Logistic));
            }
        }
        validation.map(|(graphs, supervision)| Sampler::new(graphs, supervision)).transpose()?;
        let (sampler, inputs) = (
            Sampler::new(graphs, supervision)?,
            trained.inputs(graphs.iter().collect(), |k| format!("graphs[{k}]"))?,
        );
        let kinds = ["nodes", "edges"]
            .into_iter()
            .enumerate()
            .zip(trained.options.numbers())
            .filter(|entry| is_new && entry.1 > 0)
            .collect();
        for (name, [means, spreads]) in blocks::map(kinds, |((kind, name), width)| {
            (
                name,
                moments(inputs.iter().flat_map(|input| input.numbers[kind].chunks(width)), width),
            )
        }) {
            // A constant is not centred, so that a graph without features still sends messages.
            let scaling: Vec<_> = means
                .into_iter()
                .zip(spreads)
                .map(|(mean, spread)| if spread > 1e-5 { [mean, 1.0 / spread] } else { [0.0, 1.0] })
                .collect();
            for (k, role) in ["shift", "scale"].into_iter().enumerate() {
                trained.parameters.update(&format!("{name}.{role}"), |out| {
                    out.iter_mut().zip(&scaling).for_each(|(out, pair)| *out = pair[k] as f32)
                });
            }
        }
        let fit = Fit {
            options: &trained.options,
            inputs: &inputs,
            sampler,
            supervision,
            validation,
            settings,
        };
        let history =
            train(trained.options.header(), &mut trained.parameters, &fit, settings, control);
        if matches!(history, Ok(_) | Err(crate::Error::Core(Error::Cancelled))) {
            *self = trained;
        }
        history
    }
}
