//! The architecture and the loss, with their defaults.

use homolog_core::Result;
use homolog_core::error::require;
use serde::{Deserialize, Serialize};

use super::structure;
use crate::file::Architecture;
use crate::ops::Chebyshev;
use crate::{Parameters, Shapes};

/// What turns a node's inputs into its first state.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoder {
    Linear,
    /// A spectral filter, through which a node starts out knowing its surroundings.
    Chebyshev,
}

impl Encoder {
    fn is_linear(&self) -> bool {
        *self == Self::Linear
    }
}

/// How a node gathers its messages.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aggregation {
    Sum,
    Mean,
    Max,
    Attention,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    Gru,
    Mlp,
}

/// How two graphs' vectors are compared.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Similarity {
    /// The negated squared distance.
    Euclidean,
    Cosine,
    /// The mean product of the signs. Training takes tanh for the sign.
    Hamming,
}

/// How two nodes' states are compared across the graphs.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Score {
    Euclidean,
    Cosine,
    Dot,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    MarginPair,
    MarginTriplet,
    HammingPair,
    HammingTriplet,
    /// Cross-entropy on the logarithm of the distance.
    Logistic,
    /// Each graph must pick its partner among all those of the batch. Only the embedding model can afford it.
    #[serde(rename = "infonce")]
    InfoNce,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct GmnOptions {
    /// Numbers on each node, and on each edge.
    pub in_features: usize,
    pub edge_features: usize,
    /// The matching model. Without it, the embedding model.
    pub cross_attention: bool,
    /// Messages along an arc and against it have their own weights.
    pub directed: bool,
    #[serde(skip_serializing_if = "Encoder::is_linear")]
    pub encoder: Encoder,
    /// The terms of the Chebyshev encoder; by default 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<usize>,
    /// Of a node's state, and of a graph's vector.
    pub width: usize,
    pub out_features: usize,
    pub rounds: usize,
    /// All rounds have the same weights.
    pub shared: bool,
    pub aggregation: Aggregation,
    pub update: Update,
    pub attention: Score,
    /// By default what suits the loss.
    pub similarity: Option<Similarity>,
    /// By default logistic for the matching model, and InfoNCE for the other.
    pub loss: Option<Loss>,
    /// Nodes also get counts and return probabilities that describe their surroundings.
    pub structure: bool,
    /// The matching model adds to its Euclidean distance how much each node differs from its counterparts.
    pub mismatch: bool,
    /// The weight of a loss on the attention to each node's true partner, which random edits reveal.
    pub partner_loss: f64,
    /// Of InfoNCE.
    pub temperature: f64,
    /// The labels of nodes and of edges that have an input. The first fit lists them, and scales the inputs.
    pub labels: Option<[Vec<String>; 2]>,
    /// Of the first weights.
    pub seed: u64,
}

impl Default for GmnOptions {
    fn default() -> Self {
        Self {
            in_features: 0,
            edge_features: 0,
            cross_attention: true,
            directed: false,
            encoder: Encoder::Linear,
            order: None,
            width: 32,
            out_features: 128,
            rounds: 5,
            shared: false,
            aggregation: Aggregation::Sum,
            update: Update::Gru,
            attention: Score::Euclidean,
            similarity: None,
            loss: None,
            structure: true,
            mismatch: true,
            partner_loss: 3.0,
            temperature: 0.05,
            labels: None,
            seed: 0,
        }
    }
}

impl GmnOptions {
    /// The defaults of either model. The embedding model learns faster with fewer and wider rounds.
    pub fn usual(cross_attention: bool) -> Self {
        match cross_attention {
            true => Self::default(),
            false => Self {
                cross_attention,
                width: 48,
                rounds: 3,
                update: Update::Mlp,
                ..Self::default()
            },
        }
    }

    pub fn loss(&self) -> Loss {
        self.loss.unwrap_or(match (self.cross_attention, self.similarity) {
            (_, Some(Similarity::Hamming)) if self.cross_attention => Loss::HammingPair,
            (true, _) | (_, Some(Similarity::Euclidean)) => Loss::Logistic,
            _ => Loss::InfoNce,
        })
    }

    pub fn similarity(&self) -> Similarity {
        self.similarity.unwrap_or(match self.loss() {
            Loss::HammingPair | Loss::HammingTriplet => Similarity::Hamming,
            Loss::InfoNce => Similarity::Cosine,
            _ => Similarity::Euclidean,
        })
    }

    pub(super) fn counts_mismatch(&self) -> bool {
        self.mismatch && self.cross_attention && self.similarity() == Similarity::Euclidean
    }

    pub(super) fn known_labels(&self, kind: usize) -> &[String] {
        self.labels.as_ref().map_or(&[], |labels| &labels[kind])
    }

    /// The numbers that are scaled, on a node and on an edge. A node without any gets the constant 1.
    pub(super) fn numbers(&self) -> [usize; 2] {
        let structure =
            if self.structure { structure::COUNT + 2 * usize::from(self.directed) } else { 0 };
        [(self.in_features + structure).max(1), self.edge_features]
    }

    /// Those, and one for each label.
    pub(super) fn inputs(&self) -> [usize; 2] {
        [0, 1].map(|kind| self.numbers()[kind] + self.known_labels(kind).len())
    }

    pub(super) fn ways(&self) -> &'static [&'static str] {
        &["along", "against"][..1 + usize::from(self.directed)]
    }

    pub(super) fn round(&self, number: usize) -> String {
        format!("rounds.{}", if self.shared { 0 } else { number })
    }
}

impl Architecture for GmnOptions {
    const NAME: &str = "gmn";

    fn shapes(&self) -> Result<Shapes> {
        let Self { width, out_features: out, .. } = *self;
        for (name, count, least, most) in [
            ("in_features", self.in_features, 0, 1 << 20),
            ("edge_features", self.edge_features, 0, 1 << 20),
            ("width", width, 1, 1 << 14),
            ("out_features", out, 1, 1 << 14),
            ("rounds", self.rounds, 1, 100),
        ] {
            require(
                (least..=most).contains(&count),
                name,
                count,
                &format!("a number from {least} to {most}"),
            )?;
        }
        require(self.partner_loss >= 0.0, "partner_loss", self.partner_loss, "zero or more")?;
        require(self.temperature > 0.0, "temperature", self.temperature, "a positive number")?;
        require(
            !self.cross_attention || self.loss() != Loss::InfoNce,
            "loss",
            "infonce with cross_attention",
            "the embedding model, or another loss",
        )?;
        let ([nodes, edges], hidden) = (self.inputs(), 2 * width);
        let gathered = hidden + if self.cross_attention { width } else { 0 };
        let mut layers = vec![("gates.0".to_owned(), width, out), ("values.0".into(), width, out)];
        layers.extend([("graph.0".into(), out, out), ("graph.1".into(), out, out)]);
        layers.extend((edges > 0).then(|| ("edges.0".into(), edges, width)));
        let mut shapes = Shapes::from([("threshold".into(), vec![1])]);
        if self.encoder.is_linear() {
            require(self.order.is_none(), "order", "one for this encoder", "encoder=chebyshev")?;
            layers.push(("nodes.0".into(), nodes, width));
        } else {
            let order = self.order.unwrap_or(Chebyshev::USUAL_ORDER);
            shapes.extend(Parameters::chebyshev_shapes("nodes", order, [nodes, width])?);
        }
        layers.extend(self.counts_mismatch().then(|| ("mismatch.0".into(), width, width)));
        shapes.extend(self.counts_mismatch().then(|| ("mismatch.sharpness".into(), vec![1])));
        for round in (0..self.rounds).map(|number| self.round(number)) {
            for way in self.ways() {
                let name = |part: &str| format!("{round}.{way}.{part}");
                // The perceptron's first layer splits into a sender's, a receiver's and an edge's term.
                shapes.extend([
                    (name("nodes"), vec![2 * hidden, width]),
                    (name("bias"), vec![hidden]),
                    (name("out"), vec![hidden, hidden + 1]),
                ]);
                shapes.extend((edges > 0).then(|| (name("edges"), vec![hidden, width])));
                shapes.extend(
                    (self.aggregation == Aggregation::Attention)
                        .then(|| (name("score"), vec![hidden])),
                );
            }
            shapes.extend(self.cross_attention.then(|| (format!("{round}.sharpness"), vec![1])));
            let parts = match self.update {
                Update::Gru => [("input.0", gathered, 3 * width), ("hidden.0", width, 3 * width)],
                Update::Mlp => {
                    [("update.0", gathered + width, hidden), ("update.1", hidden, width)]
                }
            };
            layers.extend(
                parts.map(|(part, inputs, outputs)| (format!("{round}.{part}"), inputs, outputs)),
            );
        }
        for (name, inputs, outputs) in layers {
            shapes.extend([
                (format!("{name}.weight"), vec![outputs, inputs]),
                (format!("{name}.bias"), vec![outputs]),
            ]);
        }
        for (kind, count) in
            ["nodes", "edges"].into_iter().zip(self.numbers()).filter(|entry| entry.1 > 0)
        {
            shapes.extend(["shift", "scale"].map(|role| (format!("{kind}.{role}"), vec![count])));
        }
        Ok(shapes)
    }
}
