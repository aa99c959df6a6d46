//! The architecture.

use homolog_core::Result;
use homolog_core::error::require;
use serde::{Deserialize, Serialize};

use crate::file::Architecture;
use crate::ops::Chebyshev;
use crate::{Parameters, Shapes};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// Edges gate each channel, and are updated from themselves.
    Cie1,
    /// The edge update also sees how the two ends differ.
    Cie2,
    /// PCA-GM's graph convolution, which has no edge embedding.
    Pca,
    /// A spectral filter of the nodes, which has none either.
    Chebyshev,
}

impl Layer {
    pub(super) fn embeds_edges(self) -> bool {
        matches!(self, Self::Cie1 | Self::Cie2)
    }
}

/// What an edge starts from.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EdgeInput {
    /// Its numeric attributes, or 1 if it has none. A `length` enters as exp(−length / 4), so that
    /// near points weigh more.
    Attributes,
    /// A Gaussian kernel of the features at its ends.
    Kernel,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct CieOptions {
    /// Numbers on each node.
    pub in_features: usize,
    /// Numbers on each edge.
    pub edge_features: usize,
    pub width: usize,
    pub layer: Layer,
    /// The terms of a Chebyshev layer; by default 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<usize>,
    pub edge_input: EdgeInput,
    /// Trains only on the true pairs and the pairs that the model would choose.
    pub hungarian_attention: bool,
    /// Whether nodes of both sides may stay unmatched. `None` leaves it to the first examples.
    pub partial: Option<bool>,
    /// Whether the next fit sets the shift and scale of the inputs from its examples.
    pub standardise: bool,
    pub temperature: f64,
    pub sinkhorn_iter: usize,
    /// Of the first weights.
    pub seed: u64,
    /// The image network that the features come from, if they do.
    pub backbone: Option<String>,
}

impl Default for CieOptions {
    fn default() -> Self {
        Self {
            in_features: 0,
            edge_features: 1,
            width: 128,
            layer: Layer::Cie1,
            order: None,
            edge_input: EdgeInput::Attributes,
            hungarian_attention: true,
            partial: None,
            standardise: true,
            temperature: 0.05,
            sinkhorn_iter: 10,
            seed: 0,
            backbone: None,
        }
    }
}

impl Architecture for CieOptions {
    const NAME: &str = "cie";

    fn shapes(&self) -> Result<Shapes> {
        let Self { in_features, edge_features, width, .. } = *self;
        for (name, count) in [
            ("in_features", in_features),
            ("edge_features", edge_features),
            ("width", width),
            ("sinkhorn_iter", self.sinkhorn_iter),
        ] {
            require(
                (1..=1 << 20).contains(&count),
                name,
                count,
                "a count from 1 to about a million",
            )?;
        }
        require(
            (1e-6..=1e6).contains(&self.temperature),
            "temperature",
            self.temperature,
            "a number from 1e-6 to 1e6",
        )?;
        require(
            self.edge_input != EdgeInput::Kernel || edge_features == 1,
            "edge_features",
            edge_features,
            "1 with the kernel as edge input",
        )?;
        let is_spectral = self.layer == Layer::Chebyshev;
        require(
            is_spectral || self.order.is_none(),
            "order",
            "one for this layer",
            "layer=chebyshev",
        )?;
        let (mut shapes, mut filters) = (Shapes::new(), Vec::new());
        let mut linear = |name: String, inputs: usize| {
            shapes.extend([
                (format!("{name}.weight"), vec![width, inputs]),
                (format!("{name}.bias"), vec![width]),
            ])
        };
        for (layer, nodes, edges) in
            [("layer1", in_features, edge_features), ("layer2", width, width)]
        {
            if is_spectral {
                let order = self.order.unwrap_or(Chebyshev::USUAL_ORDER);
                filters.extend(Parameters::chebyshev_shapes(layer, order, [nodes, width])?);
                continue;
            }
            linear(format!("{layer}.neighbour"), nodes);
            linear(format!("{layer}.own"), nodes);
            if self.layer.embeds_edges() {
                linear(format!("{layer}.edge"), edges);
            }
        }
        linear("cross".into(), 2 * width);
        shapes.extend(filters);
        for affinity in ["affinity1", "affinity2"] {
            shapes.extend([
                (format!("{affinity}.weight"), vec![width, width]),
                (format!("{affinity}.dustbin"), vec![1]),
            ]);
        }
        for (input, count) in [("nodes", in_features), ("edges", edge_features)] {
            shapes.extend(["shift", "scale"].map(|role| (format!("{input}.{role}"), vec![count])));
        }
        Ok(shapes)
    }
}
