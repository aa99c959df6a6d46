//! The architecture, with its defaults for each target.

use homolog_core::Result;
use homolog_core::error::require;
use homolog_core::spectral::{Laplacian, Pooling};
use serde::{Deserialize, Serialize};

use crate::file::Architecture;
use crate::{Parameters, Shapes};

/// What gets a class.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// Each signal on one fixed graph.
    Signals,
    Nodes,
    /// Each of many different graphs.
    Graphs,
}

/// What the model file says about the model's own graph. Its edges and its tree are tensors.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct FixedGraph {
    /// On each level of the coarsening.
    pub nodes: Vec<usize>,
    pub edges: usize,
    /// For each layer.
    pub lambda_max: Vec<f64>,
    pub names: Option<Vec<String>>,
}

/// What the first fit learns about the examples.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Vocabulary {
    pub classes: Vec<String>,
    /// The classes were given as whole numbers.
    pub whole: bool,
    /// The inputs are the nodes' attributes, and not an array.
    pub attributes: bool,
    /// The numeric attributes and their widths; then an input for each `attribute=word`.
    pub numbers: Vec<(String, usize)>,
    pub words: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ChebNetOptions {
    pub task: Target,
    /// By default as many as the first examples have.
    pub classes: Option<usize>,
    /// The first fit sets it.
    pub in_features: usize,
    /// The outputs of each Chebyshev layer, and the terms of its polynomials.
    pub channels: Vec<usize>,
    pub order: usize,
    /// After each layer, clusters of up to this many nodes become one. It is a power of two.
    pub pool: usize,
    pub pooling: Pooling,
    /// How a graph's nodes become one vector.
    pub readout: Pooling,
    /// The widths of the dense layers before the last.
    pub dense: Vec<usize>,
    /// Of the last layer's inputs.
    pub dropout: f64,
    pub laplacian: Laplacian,
    /// For each graph, instead of taking 2. It always is for the combinatorial Laplacian.
    pub estimate_lambda_max: bool,
    /// Of the first weights and of the coarsening.
    pub seed: u64,
    pub graph: Option<FixedGraph>,
    pub vocabulary: Option<Vocabulary>,
}

impl ChebNetOptions {
    /// For signals, the paper's MNIST network.
    pub fn usual(task: Target) -> Self {
        let (channels, order, pool, dense) = match task {
            Target::Signals => (vec![32, 64], 25, 4, vec![512]),
            Target::Nodes => (vec![32], 3, 1, Vec::new()),
            Target::Graphs => (vec![32; 3], 5, 1, vec![64]),
        };
        Self {
            task,
            classes: None,
            in_features: 1,
            channels,
            order,
            pool,
            pooling: Pooling::Max,
            readout: Pooling::Sum,
            dense,
            dropout: 0.5,
            laplacian: Laplacian::Normalized,
            estimate_lambda_max: false,
            seed: 0,
            graph: None,
            vocabulary: None,
        }
    }

    /// The levels of the coarsening that each layer's pooling spans.
    pub(super) fn depth(&self) -> usize {
        self.pool.trailing_zeros() as usize
    }

    pub(super) fn outputs(&self) -> usize {
        self.classes.unwrap_or(2)
    }

    /// For nodes, the last layer is a filter too, unless there are dense ones.
    pub(super) fn ends_in_filter(&self) -> bool {
        self.task == Target::Nodes && self.dense.is_empty()
    }

    pub(super) fn validate(&self) -> Result<()> {
        let widths = self.channels.iter().map(|&width| ("channels", width));
        let widths = widths.chain(self.dense.iter().map(|&width| ("dense", width)));
        for (name, count) in
            widths.chain([("in_features", self.in_features), ("classes", self.outputs())])
        {
            require(
                (1..=1 << 20).contains(&count),
                name,
                count,
                "a count from 1 to about a million",
            )?;
        }
        let layers = self.channels.len();
        require(
            (1..=100).contains(&layers),
            "channels",
            format!("{layers} layers"),
            "from 1 to 100",
        )?;
        require((0.0..1.0).contains(&self.dropout), "dropout", self.dropout, "a share below 1")?;
        require(self.pool.is_power_of_two(), "pool", self.pool, "a power of two, or 1 for none")?;
        require(self.depth() * layers <= 32, "pool", self.pool, "a smaller one, or fewer layers")?;
        require(
            self.task != Target::Nodes || self.pool == 1,
            "pool",
            self.pool,
            "1 to classify nodes",
        )
    }
}

impl Architecture for ChebNetOptions {
    const NAME: &str = "chebnet";

    fn shapes(&self) -> Result<Shapes> {
        self.validate()?;
        let (mut shapes, mut width, layers) =
            (Shapes::new(), self.in_features, self.channels.len());
        shapes.extend(["nodes.shift", "nodes.scale"].map(|name| (name.into(), vec![width])));
        let last = self.ends_in_filter().then_some(self.outputs());
        for (layer, outputs) in self.channels.iter().copied().chain(last).enumerate() {
            shapes.extend(Parameters::chebyshev_shapes(
                &format!("filters.{layer}"),
                self.order,
                [width, outputs],
            )?);
            width = outputs;
        }
        if let Some(FixedGraph { nodes, edges, lambda_max, names }) = &self.graph {
            let levels = layers * self.depth();
            let is_valid = self.task != Target::Graphs
                && (nodes.len(), lambda_max.len()) == (levels + 1, layers)
                && names.as_ref().is_none_or(|names| names.len() == nodes[0]);
            require(is_valid, "graph", "a fixed one for this model", "the task signals or nodes")?;
            // Indices are stored in single precision.
            for count in nodes {
                require(
                    (1..=1 << 24).contains(count),
                    "graph",
                    format!("one of {count} nodes"),
                    "from 1 to 16 million",
                )?;
            }
            shapes.extend((*edges > 0).then(|| ("graph.edges".into(), vec![*edges, 3])));
            shapes.extend(
                (0..levels).map(|level| (format!("graph.parents.{level}"), vec![nodes[level]])),
            );
            width *= if self.task == Target::Signals { nodes[levels] } else { 1 };
        }
        require(
            self.graph.is_some() || self.task != Target::Signals,
            "graph",
            "none",
            "the graph that the signals lie on",
        )?;
        for (layer, outputs) in
            self.dense.iter().copied().chain(last.xor(Some(self.outputs()))).enumerate()
        {
            shapes.insert(format!("dense.{layer}.weight"), vec![outputs, width]);
            shapes.insert(format!("dense.{layer}.bias"), vec![outputs]);
            width = outputs;
        }
        Ok(shapes)
    }
}
