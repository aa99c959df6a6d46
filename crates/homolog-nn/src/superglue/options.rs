//! The architecture, with the defaults of a model that trains on a few cores.

use homolog_core::Result;
use homolog_core::error::require;
use serde::{Deserialize, Serialize};

use super::geometry;
use crate::Shapes;
use crate::file::Architecture;

/// Whom a keypoint listens to in one layer.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Attend {
    #[serde(rename = "self")]
    Own,
    Cross,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SuperGlueOptions {
    /// The length of a descriptor, which is also the network's width.
    pub descriptor_size: usize,
    /// The hidden widths of the keypoint encoder.
    pub encoder: Vec<usize>,
    pub layers: usize,
    /// The layers take their kinds from this, in turn.
    pub pattern: Vec<Attend>,
    pub heads: usize,
    pub head_size: usize,
    pub sinkhorn_iter: usize,
    /// Scores are cosines times a learned sharpness, and the inputs are freed of their units, so an
    /// untrained model already matches descriptors. The paper's are dot products of the inputs as given.
    pub cosine: bool,
    /// Rounds in which each candidate pair is judged by how the matches around it move.
    pub geometry_blocks: usize,
    /// The extractor that the model was trained for, if it is one of homolog's.
    pub extractor: Option<String>,
    /// Of the first weights.
    pub seed: u64,
}

impl Default for SuperGlueOptions {
    fn default() -> Self {
        Self {
            descriptor_size: 128,
            encoder: vec![32],
            layers: 2,
            pattern: vec![Attend::Own, Attend::Cross],
            heads: 1,
            head_size: 64,
            sinkhorn_iter: 10,
            cosine: true,
            geometry_blocks: 4,
            extractor: None,
            seed: 0,
        }
    }
}

impl SuperGlueOptions {
    /// The network of the paper.
    pub fn paper() -> Self {
        Self {
            descriptor_size: 256,
            encoder: vec![32, 64, 128, 256],
            layers: 18,
            heads: 4,
            sinkhorn_iter: 100,
            cosine: false,
            geometry_blocks: 0,
            ..Self::default()
        }
    }

    /// Each perceptron's name, and its widths from input to output.
    pub(super) fn perceptrons(&self) -> Vec<(String, Vec<usize>)> {
        let (width, message) = (self.descriptor_size, self.heads * self.head_size);
        let mut all = vec![
            ("encoder".into(), [&[3], &self.encoder[..], &[width]].concat()),
            ("final".into(), vec![width; 2]),
        ];
        for k in 0..self.layers {
            all.push((format!("layers.{k}.project"), vec![width, 3 * message]));
            all.push((format!("layers.{k}.update"), vec![width + message, 2 * width, width]));
        }
        all.extend(
            (0..self.geometry_blocks).map(|k| (format!("geometry.{k}"), geometry::WIDTHS.into())),
        );
        all
    }
}

impl Architecture for SuperGlueOptions {
    const NAME: &str = "superglue";

    fn shapes(&self) -> Result<Shapes> {
        let counts = [
            ("descriptor_size", self.descriptor_size, 1..=65536),
            ("layers", self.layers, 0..=1000),
            ("heads", self.heads, 1..=256),
            ("head_size", self.head_size, 1..=4096),
            ("sinkhorn_iter", self.sinkhorn_iter, 1..=100_000),
            ("geometry_blocks", self.geometry_blocks, 0..=100),
        ];
        for (name, count, range) in counts
            .into_iter()
            .chain(self.encoder.iter().map(|&width| ("encoder", width, 1..=65536)))
        {
            require(
                range.contains(&count),
                name,
                count,
                &format!("a number from {} to {}", range.start(), range.end()),
            )?;
        }
        require(
            !self.pattern.is_empty(),
            "pattern",
            "an empty list",
            "some of \"self\" and \"cross\"",
        )?;
        let mut shapes = Shapes::from([("dustbin".into(), vec![1])]);
        shapes.extend(self.cosine.then(|| ("sharpness".into(), vec![1])));
        for (name, widths) in self.perceptrons() {
            for (k, pair) in widths.windows(2).enumerate() {
                shapes.extend([
                    (format!("{name}.{k}.weight"), vec![pair[1], pair[0]]),
                    (format!("{name}.{k}.bias"), vec![pair[1]]),
                ]);
            }
        }
        Ok(shapes)
    }
}
