//! LightGlue's architecture.

use homolog_core::Result;
use homolog_core::error::require;
use serde::{Deserialize, Serialize};

use crate::Shapes;
use crate::file::Architecture;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct LightGlueOptions {
    pub descriptor_size: usize,
    pub width: usize,
    pub heads: usize,
    /// Each is a layer of self attention and one of cross attention.
    pub blocks: usize,
    /// A keypoint's scale and orientation are part of its position.
    pub oriented: bool,
    /// Whose descriptors it was trained on, if that is known.
    pub extractor: Option<String>,
    /// It stops once this share of the keypoints is settled. Without one, it runs every block.
    pub depth_confidence: Option<f64>,
    /// It drops a settled keypoint that is this sure to have no partner. Without one, it keeps them all.
    pub width_confidence: Option<f64>,
}

pub(super) fn layer_shapes(name: &str, [inputs, outputs]: [usize; 2]) -> [(String, Vec<usize>); 2] {
    [(format!("{name}.weight"), vec![outputs, inputs]), (format!("{name}.bias"), vec![outputs])]
}

pub(super) fn norm_shapes(name: &str, width: usize) -> [(String, Vec<usize>); 2] {
    ["weight", "bias"].map(|role| (format!("{name}.{role}"), vec![width]))
}

impl LightGlueOptions {
    pub(super) fn frequency_shape(&self) -> Vec<usize> {
        vec![self.width / self.heads / 2, if self.oriented { 4 } else { 2 }]
    }
}

impl Architecture for LightGlueOptions {
    const NAME: &str = "lightglue";

    fn shapes(&self) -> Result<Shapes> {
        let &Self { descriptor_size, width, heads, blocks, .. } = self;
        for (name, count) in [
            ("descriptor_size", descriptor_size),
            ("width", width),
            ("heads", heads),
            ("blocks", blocks),
        ] {
            require((1..=10_000).contains(&count), name, count, "a number from 1 to 10000")?;
        }
        require(width.is_multiple_of(2 * heads), "width", width, "a multiple of twice the heads")?;
        for (name, share) in [
            ("depth_confidence", self.depth_confidence),
            ("width_confidence", self.width_confidence),
        ] {
            share.map_or(Ok(()), |share| {
                require(
                    share > 0.0 && share <= 1.0,
                    name,
                    share,
                    "a share above 0 and up to 1, or none",
                )
            })?;
        }
        let mut shapes = Shapes::from([(super::MARKS[0].into(), self.frequency_shape())]);
        shapes.extend(
            (descriptor_size != width)
                .then(|| layer_shapes("input.0", [descriptor_size, width]))
                .into_iter()
                .flatten(),
        );
        for k in 0..2 * blocks {
            shapes.extend(layer_shapes(
                &format!("layers.{k}.project.0"),
                [width, (3 - k % 2) * width],
            ));
            shapes.extend(layer_shapes(&format!("layers.{k}.update.0"), [2 * width; 2]));
            shapes.extend(norm_shapes(&format!("layers.{k}.update.0.norm"), 2 * width));
            shapes.extend(layer_shapes(&format!("layers.{k}.update.1"), [2 * width, width]));
        }
        for k in 0..blocks {
            shapes.extend(layer_shapes(&format!("blocks.{k}.final.0"), [width; 2]));
            shapes.extend(layer_shapes(
                &format!("blocks.{k}.verdict.0"),
                [width, 1 + usize::from(k + 1 < blocks)],
            ));
        }
        Ok(shapes)
    }
}
