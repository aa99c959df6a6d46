//! Training on graphs with known matchings.

use homolog_core::{Control, Error, Graph, seed_partners};
use sha2::{Digest, Sha256};

use super::input::{Batch, Input};
use super::{Cie, CieOptions, decide, infer, network};
use crate::file::Architecture;
use crate::tensor::{Matrix, Values, moments};
use crate::train::{History, Task, TrainOptions, train};
use crate::{Parameters, Result};

/// A model of more values than this is not copied to be put back after a failed fit.
const LARGEST_BACKUP: usize = 1 << 23;

/// This many node features are taken for an embedding and scaled as a whole. Standardising each of its
/// channels would magnify the rare ones, on which a model then overfits.
const EMBEDDING_FROM: usize = 64;

/// Two graphs, by index, and all their true pairs. A node in no pair has no partner.
#[derive(Clone, Debug)]
pub struct Example {
    pub graphs: [usize; 2],
    pub pairs: Vec<[usize; 2]>,
}

/// Examples that share their graphs.
#[derive(Clone, Debug, Default)]
pub struct Examples {
    pub graphs: Vec<Graph>,
    pub training: Vec<Example>,
    pub validation: Vec<Example>,
}

struct Fit<'a> {
    options: CieOptions,
    examples: &'a Examples,
    /// For each graph that an example uses.
    inputs: Vec<Option<Input>>,
}

impl<'a> Fit<'a> {
    fn new(options: &CieOptions, examples: &'a Examples) -> Result<Self> {
        let mut inputs: Vec<Option<Input>> = examples.graphs.iter().map(|_| None).collect();
        for (list, name) in [(&examples.training, "examples"), (&examples.validation, "validation")]
        {
            for (k, Example { graphs, pairs }) in list.iter().enumerate() {
                for (&index, side) in graphs.iter().zip(["left", "right"]) {
                    let place = || format!("{name}[{k}], {side} graph");
                    let graph = examples.graphs.get(index).filter(|graph| graph.node_count() > 0);
                    let graph = graph.ok_or_else(|| {
                        Error::invalid(place(), "it has no nodes", "leave this example out")
                    })?;
                    if inputs[index].is_none() {
                        inputs[index] = Some(Input::new(graph, options, place)?);
                    }
                }
                let graphs = graphs.map(|index| &examples.graphs[index]);
                seed_partners(pairs, graphs.map(Graph::node_count), |side, node| {
                    graphs[side].name(node).into()
                })
                .map_err(|error| {
                    error
                        .within(|place| place.replace("seeds", &format!("{name}[{k}], true_pairs")))
                })?;
            }
        }
        Ok(Self { options: options.clone(), examples, inputs })
    }

    fn pair(&self, example: &Example) -> [&Input; 2] {
        example
            .graphs
            .map(|index| self.inputs[index].as_ref().expect("every example's graphs were read"))
    }

    /// The graphs that are trained on, each once.
    fn training_inputs(&self) -> Vec<&Input> {
        let used: std::collections::BTreeSet<usize> =
            self.examples.training.iter().flat_map(|example| example.graphs).collect();
        used.into_iter().filter_map(|index| self.inputs[index].as_ref()).collect()
    }

    /// The share of the true pairs that are found.
    fn accuracy(
        &self,
        parameters: &Parameters,
        examples: &[Example],
        control: &Control,
    ) -> Result<Option<f64>> {
        let pairs: Vec<_> = examples.iter().map(|example| self.pair(example)).collect();
        let found = infer(&self.options, parameters, &pairs, control, |shape, log_plan| {
            decide(&self.options, shape, log_plan, control)
        })?;
        let hits = examples.iter().zip(&found).flat_map(|(example, found)| {
            example.pairs.iter().map(|&[i, j]| found.partner(i) == Some(j))
        });
        let (right, total) =
            hits.fold((0.0, 0.0), |(right, total), hit| (right + f64::from(hit), total + 1.0));
        Ok((total > 0.0).then(|| right / total))
    }
}

impl Task for Fit<'_> {
    fn example_count(&self) -> usize {
        self.examples.training.len()
    }

    fn loss(&self, parameters: &Parameters, chosen: &[usize], _: usize) -> Result<Matrix> {
        let examples = || chosen.iter().map(|&k| &self.examples.training[k]);
        let batch = Batch::new(
            &examples().map(|example| self.pair(example)).collect::<Vec<_>>(),
            &self.options,
        )?;
        let log_plans = network::log_plans(&self.options, parameters, &batch);
        let values = Values::of(log_plans.clone());
        let (mut right, mut wrong) = (vec![0.0; batch.blocks.plan], vec![0.0; batch.blocks.plan]);
        let weight = 1.0 / batch.blocks.nodes[0] as f32;
        for (example, block) in examples().zip(batch.blocks.list.iter()) {
            let ([n, m], own) = (block.shape, &values.slice()[block.plan.clone()]);
            let at = |[i, j]: [usize; 2]| block.plan.start + i * (m + 1) + j;
            if self.options.hungarian_attention && !own.iter().any(|value| value.is_nan()) {
                decide(&self.options, block.shape, own, &Control::default())?
                    .pairs
                    .into_iter()
                    .for_each(|pair| wrong[at(pair)] = weight);
            } else {
                (0..n).for_each(|i| wrong[at([i, 0])..][..m].fill(weight));
            }
            if self.options.partial == Some(true) {
                (0..n)
                    .map(|i| [i, m])
                    .chain((0..m).map(|j| [n, j]))
                    .for_each(|bin| right[at(bin)] = weight / 2.0);
            }
            for &[i, j] in &example.pairs {
                (right[at([i, j])], wrong[at([i, j])], right[at([i, m])], right[at([n, j])]) =
                    (weight, 0.0, 0.0, 0.0);
            }
        }
        Ok(network::permutation_loss(log_plans, right, wrong))
    }

    fn validate(&self, parameters: &Parameters, control: &Control) -> Result<Option<f64>> {
        self.accuracy(parameters, &self.examples.validation, control)
    }

    fn fingerprint(&self) -> String {
        let mut hasher = Sha256::new();
        let mut indices: Vec<usize> = self
            .examples
            .training
            .iter()
            .flat_map(|example| example.pairs.iter().chain([&example.graphs]).flatten())
            .copied()
            .collect();
        for input in self.training_inputs() {
            [&input.nodes, &input.edges]
                .iter()
                .for_each(|values| hasher.update(bytemuck::cast_slice::<f32, u8>(values)));
            indices.extend(
                input.messages.iter().flat_map(|message| {
                    [message.to, message.from, message.weight.to_bits() as usize]
                }),
            );
        }
        indices.into_iter().for_each(|index| hasher.update((index as u64).to_le_bytes()));
        crate::hub::hex(&hasher.finalize())
    }
}

impl Cie {
    /// Frees the inputs of their units: a node's features get a usual length of √2, as those of
    /// an image have, and edge features a root mean square of one.
    fn standardise(&mut self, inputs: &[&Input]) {
        let CieOptions { in_features, edge_features, .. } = self.options;
        let mut set = |name: &str, values: Vec<f64>| {
            self.parameters.update(name, |out| {
                out.iter_mut().zip(values).for_each(|(out, value)| *out = value as f32)
            })
        };
        let inverse = |unit: f64| if unit > 1e-30 { 1.0 / unit } else { 1.0 };
        let [means, spreads] =
            moments(inputs.iter().flat_map(|input| input.nodes.chunks(in_features)), in_features);
        let whole = (means
            .iter()
            .zip(&spreads)
            .map(|(mean, spread)| mean * mean + spread * spread)
            .sum::<f64>()
            / in_features as f64)
            .sqrt();
        let column = |k: usize| match spreads[k] > 1e-6 * means[k].abs() {
            _ if in_features >= EMBEDDING_FROM => (0.0, whole),
            true => (means[k], spreads[k]),
            // A constant feature is not centred, so that a graph without features still sends messages.
            false => (0.0, means[k].abs()),
        };
        set("nodes.shift", (0..in_features).map(|k| column(k).0).collect());
        set(
            "nodes.scale",
            (0..in_features)
                .map(|k| inverse(column(k).1) * (2.0 / in_features as f64).sqrt())
                .collect(),
        );
        let [means, spreads] = moments(
            inputs.iter().flat_map(|input| input.edges.chunks(edge_features)),
            edge_features,
        );
        set(
            "edges.scale",
            means.iter().zip(spreads).map(|(mean, spread)| inverse(mean.hypot(spread))).collect(),
        );
    }

    /// Trains from the current weights. After a failure, a small model is as it was before.
    pub fn fit(
        &mut self,
        examples: &Examples,
        options: &TrainOptions,
        control: &Control,
    ) -> Result<History> {
        options.validate()?;
        let mut fit = Fit::new(&self.options, examples)?;
        let backup = (self.parameters.size() <= LARGEST_BACKUP).then(|| self.clone());
        let leaves_out = |example: &Example| {
            fit.pair(example).iter().all(|input| input.node_count > example.pairs.len())
        };
        self.options.partial =
            self.options.partial.or(Some(examples.training.iter().any(leaves_out)));
        if std::mem::take(&mut self.options.standardise) {
            self.standardise(&fit.training_inputs());
        }
        fit.options = self.options.clone();
        let history = train(self.options.header(), &mut self.parameters, &fit, options, control);
        if let (Err(error), Some(backup)) = (&history, backup)
            && !matches!(error, crate::Error::Core(Error::Cancelled))
        {
            *self = backup;
        }
        history
    }
}
