//! Graph Matching Networks (Li, Gu, Dullien, Vinyals and Kohli, ICML 2019): the embedding model, which gives
//! each graph a vector, and the matching model, which looks at two graphs together.

mod evaluate;
mod fit;
mod input;
mod loss;
mod network;
mod options;
mod sampling;
mod structure;

use std::path::Path;

use homolog_core::{Control, Error, Graph};
use homolog_kernels::{blocks, scan};
use ndarray::Array2;

pub use evaluate::Evaluation;
pub use options::{Aggregation, Encoder, GmnOptions, Loss, Score, Similarity, Update};
pub use sampling::Supervision;

use crate::file::{self, Architecture};
use crate::ops::Operation;
use crate::tensor::Values;
use crate::{Parameters, Result};
use input::Input;
use network::Network;

/// About this many nodes run together, which keeps their states in the cache.
const BATCH_NODES: usize = 1000;

/// A network that learns how alike graphs are. Clones share their weights until one is trained.
#[derive(Clone, Debug)]
pub struct Gmn {
    options: GmnOptions,
    parameters: Parameters,
}

/// Why the matching model gave its score.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub similarity: f32,
    /// In the last round: from each left node to the right ones, and from each right node to the left ones.
    pub attention: [Array2<f32>; 2],
    /// For each node of each side, how far its state is from those that it attends to.
    pub mismatch: [Vec<f32>; 2],
}

/// Refuses a batch that would not fit in memory, with `copies` of what each round keeps.
fn reserve(options: &GmnOptions, graphs: &[&Input], copies: f64) -> homolog_core::Result<()> {
    let (left, right) = graphs.split_at(graphs.len() / 2);
    let pairs: f64 = left
        .iter()
        .zip(right)
        .filter(|_| options.cross_attention)
        .map(|(a, b)| a.rows() as f64 * b.rows() as f64)
        .sum();
    let nodes: usize = graphs.iter().map(|graph| graph.size()).sum();
    homolog_core::memory::reserve(
        copies * options.rounds as f64 * (4.0 * pairs + 30.0 * (nodes * options.width) as f64),
        || format!("graphs of {nodes} nodes"),
    )
}

impl Gmn {
    /// A model with random weights.
    pub fn new(options: GmnOptions) -> Result<Self> {
        let shapes = options.shapes()?;
        Parameters::reserve(&shapes)?;
        let arrays = network::first_weights(&options, &shapes);
        Ok(Self { parameters: Parameters::strictly(shapes, arrays)?, options })
    }

    /// From a path or a hub name.
    pub fn load(source: &Path) -> Result<Self> {
        file::load(source).map(|(options, parameters)| Self { options, parameters })
    }

    /// From [`Self::to_bytes`]. Errors name `path`.
    pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Self> {
        file::model(path, file::parse_tensors(path, bytes, |_| true)?)
            .map(|(options, parameters)| Self { options, parameters })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        file::save(path, &self.options.header(), self.parameters.iter())
    }

    /// What [`Self::save`] writes.
    pub fn to_bytes(&self) -> Vec<u8> {
        file::to_bytes(&self.options.header(), self.parameters.iter())
    }

    pub fn options(&self) -> &GmnOptions {
        &self.options
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn network(&self, control: &Control) -> homolog_core::Result<Network<'_>> {
        Ok(Network { options: &self.options, parameters: self.parameters.placed(control)? })
    }

    /// The runs of items, of so many nodes and graphs each, that share a forward pass. Sums are taken in the same order
    /// wherever these runs are kept whole.
    pub fn batches(sizes: impl ExactSizeIterator<Item = usize>) -> Vec<std::ops::Range<usize>> {
        let (count, mut batches, mut first, mut nodes) = (sizes.len(), Vec::new(), 0, 0);
        for (k, size) in sizes.enumerate() {
            nodes += size;
            if nodes >= BATCH_NODES || k + 1 == count {
                batches.push(std::mem::replace(&mut first, k + 1)..k + 1);
                nodes = 0;
            }
        }
        batches
    }

    fn inputs(
        &self,
        graphs: Vec<&Graph>,
        place: impl Fn(usize) -> String + Sync,
    ) -> homolog_core::Result<Vec<Input>> {
        let input = |(k, graph)| {
            Input::new(graph, &self.options).map_err(|error| error.within(|_| place(k)))
        };
        blocks::map(graphs.into_iter().enumerate().collect(), input).into_iter().collect()
    }

    /// The rows for `items` of `N` graphs each. Each batch has a run of items, one side after the other.
    fn vectors<const N: usize>(
        &self,
        items: &[[&Graph; N]],
        name: &str,
        control: &Control,
    ) -> Result<Vec<[Vec<f32>; N]>> {
        homolog_core::memory::keep_freed_blocks();
        let batches = Self::batches(
            items.iter().map(|item| item.iter().map(|graph| 1 + graph.node_count()).sum()),
        );
        let network = self.network(control)?;
        let done = std::sync::atomic::AtomicUsize::new(0);
        let found = blocks::map(batches, |batch| {
            control.check()?;
            let graphs = (0..N)
                .flat_map(|side| items[batch.clone()].iter().map(move |item| item[side]))
                .collect();
            let inputs =
                self.inputs(graphs, |k| format!("{name}[{}]", batch.start + k % batch.len()))?;
            let inputs: Vec<_> = inputs.iter().collect();
            reserve(&self.options, &inputs, 0.5)?;
            let vectors = Values::of(network.comparable(network.run(&inputs).vectors, false));
            if !vectors.slice().iter().all(|value| value.is_finite()) {
                return Err(Error::invalid(
                    "model",
                    "its vectors turned NaN or infinite",
                    "give graphs like those it was trained on",
                ));
            }
            control.report(
                name,
                done.fetch_add(batch.len(), std::sync::atomic::Ordering::Relaxed),
                items.len(),
            );
            let row = |k: usize| {
                std::array::from_fn(|side| vectors.rows().row(side * batch.len() + k).to_vec())
            };
            Ok((0..batch.len()).map(row).collect::<Vec<_>>())
        });
        Ok(found.into_iter().collect::<homolog_core::Result<Vec<_>>>()?.concat())
    }

    fn compare(&self, a: &[f32], b: &[f32]) -> f32 {
        match self.options.similarity() {
            Similarity::Euclidean => -a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f32>(),
            _ => scan::dot(a, b) as f32,
        }
    }

    /// Refuses the matching model.
    pub fn check_embeds(&self) -> homolog_core::Result<()> {
        let cure = "make the model with cross_attention=False (--no-cross-attention), and use this one to re-rank";
        if self.options.cross_attention {
            Err(Error::invalid("model", "the matching model has no vector for a graph alone", cure))
        } else {
            Ok(())
        }
    }

    /// A row for each graph. For cosine and Hamming similarity they have length one, and it is their dot product.
    pub fn embed(&self, graphs: &[Graph], control: &Control) -> Result<Array2<f32>> {
        self.check_embeds()?;
        let rows = self.vectors(
            &graphs.iter().map(|graph| [graph]).collect::<Vec<_>>(),
            "graphs",
            control,
        )?;
        Ok(Array2::from_shape_vec(
            (graphs.len(), self.options.out_features),
            rows.into_flattened().concat(),
        )
        .expect("a row for each graph"))
    }

    /// For each pair, a score that is higher the more alike its graphs are.
    pub fn similarity(&self, pairs: &[[&Graph; 2]], control: &Control) -> Result<Vec<f32>> {
        Ok(self.vectors(pairs, "pairs", control)?.iter().map(|[a, b]| self.compare(a, b)).collect())
    }

    /// The matching model's score for a pair, and its attention.
    pub fn explain(&self, pair: [&Graph; 2], control: &Control) -> Result<Explanation> {
        let (similarity, inputs) = (
            self.similarity(&[pair], control)?[0],
            self.inputs(pair.into(), |side| format!("the {} graph", ["left", "right"][side]))?,
        );
        let Some((contrast, keys)) =
            self.network(control)?.run(&[&inputs[0], &inputs[1]]).attention
        else {
            return Err(Error::invalid(
                "model",
                "the embedding model has no attention",
                "use a matching model",
            )
            .into());
        };
        let ([keys, sharpness], counts) =
            (keys[keys.len() - 1].clone().map(Values::of), pair.map(Graph::node_count));
        let (weights, differences) = (
            contrast.weights(&keys, &sharpness),
            contrast.forward(&[keys.clone(), keys, sharpness]).0,
        );
        let attention = [0, 1].map(|side| {
            Array2::from_shape_fn((counts[side], counts[1 - side]), |(i, j)| {
                weights[side].0.rows().row(i)[j]
            })
        });
        let length = |row: &[f32]| scan::dot(row, row).sqrt() as f32;
        let mismatch = [0, 1].map(|side| {
            (0..counts[side])
                .map(|node| length(differences.rows().row(side * inputs[0].rows() + node)))
                .collect()
        });
        Ok(Explanation { similarity, attention, mismatch })
    }
}
