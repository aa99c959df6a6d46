//! LightGlue's weights as published.
//!
//! The attention's output layer is folded into the update, and a block's small heads become one layer.

use std::path::Path;

use super::options::{layer_shapes, norm_shapes};
use super::{LightGlueOptions, MARKS};
use crate::file::Architecture;
use crate::ops::merged;
use crate::tensor::{Matrix, indices};
use crate::{Arrays, Error, Parameters, Result, Shapes};

/// Weights for ALIKED and for DISK have the same shapes, so the first bias tells them apart.
const FIRST_BIASES: [(&str, f32); 2] = [("aliked", -0.018_234_92), ("disk", -0.056_817_155)];
const EXTRACTORS: [&str; 7] =
    ["aliked", "disk", "superpoint", "sift", "hardnet", "dedode", "xfeat"];

/// What some files keep from their training.
fn is_unused(name: &str) -> bool {
    name == "confidence_thresholds" || name.starts_with("log_assignment.") && name.ends_with(".r")
}

/// Early files say `self_attn.3` for `transformers.3.self_attn`.
fn renamed(name: String) -> String {
    match name.splitn(3, '.').collect::<Vec<_>>()[..] {
        [kind @ ("self_attn" | "cross_attn"), k, rest] => format!("transformers.{k}.{kind}.{rest}"),
        _ => name,
    }
}

/// The name of layer `k`, the parts of its projection with their widths, and its attention's output.
fn layer(k: usize) -> (String, &'static [(&'static str, usize)], &'static str) {
    match k % 2 {
        0 => (format!("transformers.{}.self_attn", k / 2), &[("Wqkv", 3)], "out_proj"),
        _ => (format!("transformers.{}.cross_attn", k / 2), &[("to_qk", 1), ("to_v", 1)], "to_out"),
    }
}

fn verdicts(k: usize, blocks: usize) -> Vec<String> {
    [format!("log_assignment.{k}.matchability"), format!("token_confidence.{k}.token.0")]
        [..1 + usize::from(k + 1 < blocks)]
        .into()
}

fn options(path: &Path, arrays: &Arrays) -> LightGlueOptions {
    let axis = |name: &str, axis: usize| arrays.get(name)?.0.get(axis).copied();
    let width = axis("log_assignment.0.final_proj.bias", 0).unwrap_or(256);
    let (bias, name) = (
        arrays.get("input_proj.bias").and_then(|bias| bias.1.first()),
        path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase(),
    );
    let by_weights = FIRST_BIASES.iter().find(|known| Some(&known.1) == bias).map(|known| known.0);
    LightGlueOptions {
        descriptor_size: axis("input_proj.weight", 1).unwrap_or(width),
        width,
        heads: width / (2 * axis(MARKS[1], 0).unwrap_or(1).max(1)),
        blocks: (1..)
            .find(|k| !arrays.contains_key(&format!("log_assignment.{k}.final_proj.bias")))
            .unwrap_or(1),
        oriented: axis(MARKS[1], 1) == Some(4),
        extractor: by_weights
            .or(EXTRACTORS
                .into_iter()
                .find(|&word| name.split(['_', '-', '.', ' ']).any(|part| part == word)))
            .map(String::from),
        depth_confidence: Some(0.95),
        width_confidence: Some(0.99),
    }
}

fn shapes(options: &LightGlueOptions) -> Shapes {
    let (width, mut shapes) =
        (options.width, Shapes::from([(MARKS[1].into(), options.frequency_shape())]));
    if options.descriptor_size != width {
        shapes.extend(layer_shapes("input_proj", [options.descriptor_size, width]));
    }
    for (name, parts, merge) in (0..2 * options.blocks).map(layer) {
        let projections = parts.iter().map(|&(part, count)| (part, [1, count]));
        for (part, counts) in
            projections.chain([(merge, [1, 1]), ("ffn.0", [2, 2]), ("ffn.3", [2, 1])])
        {
            shapes
                .extend(layer_shapes(&format!("{name}.{part}"), counts.map(|count| count * width)));
        }
        shapes.extend(norm_shapes(&format!("{name}.ffn.1"), 2 * width));
    }
    for k in 0..options.blocks {
        shapes.extend(layer_shapes(&format!("log_assignment.{k}.final_proj"), [width; 2]));
        shapes.extend(
            verdicts(k, options.blocks).iter().flat_map(|name| layer_shapes(name, [width, 1])),
        );
    }
    shapes
}

/// One layer with the outputs of them all.
fn stacked(layers: Vec<[Matrix; 2]>) -> [Matrix; 2] {
    [0, 1].map(|axis| Matrix::cat(layers.iter().map(|layer| layer[axis].clone()).collect(), axis))
}

pub(super) fn convert(path: &Path, arrays: Arrays) -> Result<(LightGlueOptions, Parameters)> {
    let arrays: Arrays = arrays
        .into_iter()
        .filter(|entry| !is_unused(&entry.0))
        .map(|(name, array)| (renamed(name), array))
        .collect();
    let options = options(path, &arrays);
    let mut ours =
        Parameters::new(options.shapes().map_err(Error::rule(path))?, Default::default());
    let mut theirs = Parameters::strictly(shapes(&options), arrays).map_err(Error::rule(path))?;
    ours.matrices.insert(MARKS[0].into(), theirs.get(MARKS[1]));
    if options.descriptor_size != options.width {
        ours.put_layer("input.0", theirs.take_layer("input_proj"));
    }
    for k in 0..2 * options.blocks {
        let ((name, parts, merge), width) = (layer(k), options.width);
        let mut take = |part: &str| theirs.take_layer(&format!("{name}.{part}"));
        let [mut weight, mut bias] = stacked(parts.iter().map(|part| take(part.0)).collect());
        if k % 2 == 0 {
            // Each channel's query, key and value lie side by side there.
            let order =
                indices((0..3 * width).map(|at| at % width * 3 + at / width), &weight.device());
            (weight, bias) = (weight.select(0, order.clone()), bias.select(1, order));
        }
        ours.put_layer(&format!("layers.{k}.project.0"), [weight, bias]);
        ours.put_layer(&format!("layers.{k}.update.0"), merged(take("ffn.0"), take(merge)));
        ours.put_layer(&format!("layers.{k}.update.0.norm"), take("ffn.1"));
        ours.put_layer(&format!("layers.{k}.update.1"), take("ffn.3"));
    }
    for k in 0..options.blocks {
        ours.put_layer(
            &format!("blocks.{k}.final.0"),
            theirs.take_layer(&format!("log_assignment.{k}.final_proj")),
        );
        let verdict = stacked(
            verdicts(k, options.blocks).iter().map(|name| theirs.take_layer(name)).collect(),
        );
        ours.put_layer(&format!("blocks.{k}.verdict.0"), verdict);
    }
    Ok((options, ours))
}
