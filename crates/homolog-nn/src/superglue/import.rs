//! Weights in the layout of `transformers`, or of the original release.
//!
//! Batch normalisation and the attention's output layer are folded into their neighbours, and queries,
//! keys and values become one layer. The function stays the same.

use std::path::Path;

use serde::Deserialize;

use super::{Attend, SuperGlueOptions};
use crate::file::{self, Architecture};
use crate::ops::merged;
use crate::tensor::{Matrix, indices};
use crate::{Arrays, Error, Parameters, Result, Shapes};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    Transformers,
    Original,
}

/// What the tensors do not show.
#[derive(Default, Deserialize)]
struct Config {
    gnn_layers_types: Option<Vec<Attend>>,
    num_attention_heads: Option<usize>,
    sinkhorn_iterations: Option<usize>,
}

/// A dense layer by its name, and the batch normalisation after it.
type Unit = (String, Option<String>);

pub(super) fn is_unused(name: &str) -> bool {
    name.starts_with("keypoint_detector.") || name.ends_with("num_batches_tracked")
}

impl Source {
    pub fn of(arrays: &Arrays) -> Option<Self> {
        let has = |prefix: &str| arrays.keys().any(|name| name.starts_with(prefix));
        [("keypoint_encoder.", Self::Transformers), ("kenc.", Self::Original)]
            .into_iter()
            .find(|entry| has(entry.0))
            .map(|entry| entry.1)
    }

    /// Layer `k` of a perceptron.
    fn unit(self, name: &str, k: usize, last: bool) -> Unit {
        match self {
            Self::Original => {
                (format!("{name}.{}", 3 * k), (!last).then(|| format!("{name}.{}", 3 * k + 1)))
            }
            Self::Transformers if last => (format!("{name}.{k}"), None),
            Self::Transformers => {
                (format!("{name}.{k}.linear"), Some(format!("{name}.{k}.batch_norm")))
            }
        }
    }

    /// The keypoint encoder, and the last projection.
    fn ends(self) -> [&'static str; 2] {
        match self {
            Self::Transformers => ["keypoint_encoder.encoder", "final_projection.final_proj"],
            Self::Original => ["kenc.encoder", "final_proj"],
        }
    }

    /// Query, key, value, the attention's output, and the two layers of the update.
    fn layer(self, k: usize) -> [Unit; 6] {
        let parts = match self {
            Self::Transformers => [
                "attention.self.query",
                "attention.self.key",
                "attention.self.value",
                "attention.output.dense",
            ],
            Self::Original => ["attn.proj.0", "attn.proj.1", "attn.proj.2", "attn.merge"],
        };
        let ([query, key, value, merge], update) = (
            parts.map(|part| (format!("gnn.layers.{k}.{part}"), None)),
            format!("gnn.layers.{k}.mlp"),
        );
        [query, key, value, merge, self.unit(&update, 0, false), self.unit(&update, 1, true)]
    }

    fn options(self, arrays: &Arrays, config: Config) -> SuperGlueOptions {
        let (paper, [encoder, last]) = (SuperGlueOptions::paper(), self.ends());
        let length = |name: String| arrays.get(&name).map(|array| array.1.len());
        let descriptor_size = length(format!("{last}.bias")).unwrap_or(paper.descriptor_size);
        let (heads, layers) = (
            config.num_attention_heads.unwrap_or(paper.heads),
            arrays.keys().filter_map(|name| {
                name.strip_prefix("gnn.layers.")?.split('.').next()?.parse::<usize>().ok()
            }),
        );
        SuperGlueOptions {
            descriptor_size,
            encoder: (0..)
                .map_while(|k| length(format!("{}.bias", self.unit(encoder, k, false).1?)))
                .collect(),
            layers: config
                .gnn_layers_types
                .as_ref()
                .map_or(layers.max().map_or(0, |last| last.saturating_add(1)), Vec::len),
            heads,
            head_size: descriptor_size / heads.max(1),
            sinkhorn_iter: config.sinkhorn_iterations.unwrap_or(paper.sinkhorn_iter),
            pattern: config.gnn_layers_types.unwrap_or(paper.pattern),
            ..paper
        }
    }

    fn encoder(self, options: &SuperGlueOptions) -> Vec<Unit> {
        (0..=options.encoder.len())
            .map(|k| self.unit(self.ends()[0], k, k == options.encoder.len()))
            .collect()
    }

    fn shapes(self, options: &SuperGlueOptions) -> Shapes {
        let (width, mut shapes) =
            (options.descriptor_size, Shapes::from([("bin_score".into(), vec![])]));
        let mut add = |(name, norm): Unit, [inputs, outputs]: [usize; 2]| {
            // The original's dense layers are convolutions of length one.
            let weight =
                [outputs, inputs, 1][..if self == Self::Original { 3 } else { 2 }].to_vec();
            shapes.extend([
                (format!("{name}.weight"), weight),
                (format!("{name}.bias"), vec![outputs]),
            ]);
            shapes.extend(norm.iter().flat_map(|norm| Parameters::norm_shapes(norm, outputs)));
        };
        let widths = [&[3], &options.encoder[..], &[width]].concat();
        self.encoder(options)
            .into_iter()
            .zip(widths.array_windows())
            .for_each(|(unit, &sizes)| add(unit, sizes));
        add((self.ends()[1].into(), None), [width; 2]);
        for (part, unit) in (0..options.layers).flat_map(|k| self.layer(k).into_iter().enumerate())
        {
            add(
                unit,
                [
                    if part >= 4 { 2 * width } else { width },
                    if part == 4 { 2 * width } else { width },
                ],
            );
        }
        shapes
    }

    pub fn convert(self, path: &Path, arrays: Arrays) -> Result<(SuperGlueOptions, Parameters)> {
        let options = self.options(
            &arrays,
            if self == Self::Transformers { file::config(path)? } else { Config::default() },
        );
        let shapes = options.shapes().map_err(Error::rule(path))?;
        let mut theirs =
            Parameters::strictly(self.shapes(&options), arrays).map_err(Error::rule(path))?;
        let (heads, size) = (options.heads, options.head_size);
        let mut ours =
            Parameters::new(shapes, [("dustbin".into(), theirs.get("bin_score"))].into());
        let mut put = |name: String, layer| ours.put_layer(&name, layer);
        let mut take = |(name, norm): Unit| {
            let layer = theirs.take_layer(&name);
            norm.iter().fold(layer, |layer, norm| theirs.normalised(norm, layer))
        };
        self.encoder(&options)
            .into_iter()
            .enumerate()
            .for_each(|(k, unit)| put(format!("encoder.{k}"), take(unit)));
        put("final.0".into(), take((self.ends()[1].into(), None)));
        for k in 0..options.layers {
            let [query, key, value, [merge, merge_bias], first, second] =
                self.layer(k).map(&mut take);
            // The original interleaves the channels of its heads.
            let order = (0..heads * size)
                .map(|at| if self == Self::Original { at % size * heads + at / size } else { at });
            let order = indices(order, &merge.device());
            let project = [0, 1].map(|axis| {
                Matrix::cat(
                    [&query, &key, &value]
                        .map(|layer| layer[axis].clone().select(axis, order.clone()))
                        .into(),
                    axis,
                )
            });
            put(format!("layers.{k}.project.0"), project);
            put(
                format!("layers.{k}.update.0"),
                merged(first, [merge.select(1, order), merge_bias]),
            );
            put(format!("layers.{k}.update.1"), second);
        }
        Ok((options, ours))
    }
}
