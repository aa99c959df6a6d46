//! ChebNet (Defferrard, Bresson and Vandergheynst, NeurIPS 2016): spectral filters and Graclus pooling,
//! to classify signals on one graph, nodes, or whole graphs.

mod fit;
mod input;
mod labels;
mod levels;
mod network;
mod options;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use burn::tensor::activation::softmax;
use homolog_core::spectral::Coarsening;
use homolog_core::{Control, Error, Graph};
use homolog_kernels::blocks;
use ndarray::{Array2, ArrayView1};

pub use input::Inputs;
pub use labels::Labels;
pub use options::{ChebNetOptions, FixedGraph, Target, Vocabulary};

use crate::file::{self, Architecture};
use crate::tensor::Values;
use crate::{Arrays, Parameters, Result};
use input::Prepared;
use levels::Levels;

/// About this many nodes run together when no gradient is wanted.
const BATCH_NODES: usize = 32_000;

/// A classifier of spectral filters. Clones share their weights until one is trained.
#[derive(Clone)]
pub struct ChebNet {
    options: ChebNetOptions,
    parameters: Parameters,
    fixed: Option<Fixed>,
}

#[derive(Clone)]
struct Fixed {
    coarsening: Arc<Coarsening>,
    levels: Arc<Levels>,
}

/// The likeliest class in a row of [`ChebNet::probabilities`].
pub fn likeliest(row: ArrayView1<f32>) -> usize {
    (0..row.len()).rev().max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap_or(0)
}

impl ChebNetOptions {
    /// How many classes one example has.
    fn items(&self, examples: &Prepared, example: usize) -> usize {
        if self.task == Target::Nodes { examples.levels(example).order.len() } else { 1 }
    }

    /// Refuses a batch that would not fit in memory, with `copies` of each layer's output.
    fn reserve(
        &self,
        examples: &Prepared,
        batch: &[usize],
        copies: f64,
    ) -> homolog_core::Result<()> {
        let nodes: usize = batch.iter().map(|&k| examples.levels(k).order.len()).sum();
        let width = self.in_features + self.channels.iter().sum::<usize>();
        homolog_core::memory::reserve(4.0 * copies * nodes as f64 * width as f64, || {
            format!("a batch of {nodes} nodes")
        })
    }
}

fn probabilities(
    options: &ChebNetOptions,
    parameters: &Parameters,
    (examples, wanted): (&Prepared, &[usize]),
    control: &Control,
) -> Result<Array2<f32>> {
    homolog_core::memory::keep_freed_blocks();
    let parameters = parameters.placed(control)?;
    let nodes: usize = wanted.iter().map(|&k| examples.levels(k).order.len()).sum();
    let (size, done) =
        ((BATCH_NODES * wanted.len() / nodes.max(1)).clamp(1, 64), AtomicUsize::new(0));
    let parts = blocks::map(wanted.chunks(size).collect(), |batch| {
        control.check()?;
        options.reserve(examples, batch, 2.0)?;
        control.report("classifying", done.fetch_add(batch.len(), Ordering::Relaxed), wanted.len());
        Ok(Values::of(softmax(network::logits(options, parameters, (examples, batch), None), 1)))
    });
    let parts = parts.into_iter().collect::<homolog_core::Result<Vec<_>>>()?;
    let rows: Vec<f32> = parts.iter().flat_map(Values::slice).copied().collect();
    if rows.iter().any(|value| !value.is_finite()) {
        return Err(Error::invalid(
            "model",
            "its scores turned NaN or infinite",
            "give inputs like those it was trained on",
        )
        .into());
    }
    Ok(Array2::from_shape_vec((rows.len() / options.outputs(), options.outputs()), rows)
        .expect("it has whole rows"))
}

fn accuracy(
    options: &ChebNetOptions,
    parameters: &Parameters,
    labelled: &fit::Labelled,
    control: &Control,
) -> Result<f64> {
    let found =
        probabilities(options, parameters, (&labelled.examples, &labelled.usable), control)?;
    let classes = labelled.classes_of(&labelled.usable);
    let right =
        found.outer_iter().zip(classes).filter(|(row, class)| *class == Some(likeliest(*row)));
    Ok(right.count() as f64 / labelled.classes.iter().flatten().count() as f64)
}

impl ChebNet {
    /// A model with random weights. It keeps the `graph`, which signals need and nodes may have.
    pub fn new(
        mut options: ChebNetOptions,
        graph: Option<&Graph>,
        control: &Control,
    ) -> Result<Self> {
        options.validate()?;
        let (fixed, stored) =
            graph.map(|graph| levels::store(graph, &options, control)).transpose()?.unzip();
        (options.graph, options.vocabulary) = (fixed, None);
        Self::with_first_weights(options, stored.unwrap_or_default())
    }

    fn with_first_weights(options: ChebNetOptions, mut arrays: Arrays) -> Result<Self> {
        let shapes = options.shapes()?;
        Parameters::reserve(&shapes)?;
        arrays.extend(network::first_weights(&shapes, options.seed));
        Ok(Self::assembled(options, Parameters::strictly(shapes, arrays)?)?)
    }

    fn assembled(options: ChebNetOptions, parameters: Parameters) -> homolog_core::Result<Self> {
        let named =
            options.vocabulary.as_ref().map_or(options.outputs(), |known| known.classes.len());
        homolog_core::error::require(
            named == options.outputs(),
            "classes",
            named,
            "a name for each output",
        )?;
        let fixed = |graph: &FixedGraph| {
            let coarsening = levels::restore(graph, &parameters)?;
            let levels =
                Levels::new(&coarsening, &options, &graph.lambda_max, &Control::default())?;
            Ok(Fixed { coarsening: coarsening.into(), levels: levels.into() })
        };
        let fixed = options.graph.as_ref().map(fixed).transpose()?;
        Ok(Self { options, parameters, fixed })
    }

    /// From a path or a hub name.
    pub fn load(source: &Path) -> Result<Self> {
        let (options, parameters) = file::load(source)?;
        Self::assembled(options, parameters).map_err(crate::Error::rule(source))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        file::save(path, &self.options.header(), self.parameters.iter())
    }

    pub fn options(&self) -> &ChebNetOptions {
        &self.options
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// Of the model's own graph.
    pub fn coarsening(&self) -> Option<&Coarsening> {
        self.fixed.as_ref().map(|fixed| &*fixed.coarsening)
    }

    /// The name of each output.
    pub fn classes(&self) -> Vec<String> {
        let numbered = || (0..self.options.outputs()).map(|k| k.to_string()).collect();
        self.options.vocabulary.as_ref().map_or_else(numbered, |known| known.classes.clone())
    }

    /// For each signal, node or graph, the probability of each class.
    pub fn probabilities(&self, inputs: Inputs, control: &Control) -> Result<Array2<f32>> {
        let examples = &Prepared::new(self, inputs, control)?;
        let wanted: Vec<_> =
            (0..examples.count).filter(|&k| self.options.items(examples, k) > 0).collect();
        probabilities(&self.options, &self.parameters, (examples, &wanted), control)
    }

    /// The share of the known labels that the model gives.
    pub fn accuracy(&self, examples: (Inputs, &Labels), control: &Control) -> Result<f64> {
        accuracy(&self.options, &self.parameters, &self.labelled(examples, control)?, control)
    }

    /// Each layer's coefficients, as terms × filters. There is a filter for each input and output.
    pub fn filters(&self) -> Vec<Values> {
        let layers = self.options.channels.len() + usize::from(self.options.ends_in_filter());
        (0..layers)
            .map(|layer| Values::of(self.parameters.get(&format!("filters.{layer}.theta"))))
            .collect()
    }
}
