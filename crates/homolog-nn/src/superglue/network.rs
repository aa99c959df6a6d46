//! The keypoint encoder and the attentional graph network.

use homolog_core::keypoints::Likeness;
use homolog_core::{Control, Features, Result};
use rand::{RngExt, SeedableRng};

use super::{Attend, SuperGlueOptions};
use crate::ops::{Attention, Blocks, Operation};
use crate::tensor::{Matrix, constant};
use crate::{Arrays, Parameters};

/// Where a model with cosine scores starts: their factor, and the cosine that is as good as the dustbin.
const SHARPNESS: f64 = 50.0;
const DUSTBIN_COSINE: f64 = 0.78;
/// These single numbers must keep up with thousands of weights.
const GAIN: f64 = 2.0;

/// Both sides' descriptors for matching, all left ones first. Their dot products are the scores.
pub(super) struct Embedding {
    pub descriptors: Matrix,
    pub blocks: Blocks,
    pub dustbin: Matrix,
}

/// Position and score, as the encoder takes them.
fn encoder_inputs(options: &SuperGlueOptions, features: &Features) -> Vec<f32> {
    let [width, height] = features.size.map(|side| side as f32);
    let (extent, scores) =
        (0.7 * width.max(height), features.scores.as_deref().unwrap_or_default());
    let unit = if options.cosine {
        scores.iter().fold(1e-30, |top, score| score.abs().max(top))
    } else {
        1.0
    };
    let row = |(k, [x, y]): (usize, &[f32; 2])| {
        [
            (x - width / 2.0) / extent,
            (y - height / 2.0) / extent,
            scores.get(k).unwrap_or(&0.0) / unit,
        ]
    };
    features.keypoints.iter().enumerate().flat_map(row).collect()
}

/// No side is empty.
pub(super) fn embed(
    options: &SuperGlueOptions,
    parameters: &Parameters,
    pairs: &[[&Features; 2]],
    control: &Control,
) -> Result<Embedding> {
    homolog_core::memory::keep_freed_blocks();
    let (blocks, width) =
        (Blocks::new(pairs.iter().map(|pair| pair.map(Features::len))), options.descriptor_size);
    let dustbin = parameters.get("dustbin");
    let stacked = |columns: usize, rows: &dyn Fn(&Features) -> Vec<f32>| {
        let sides: Vec<_> =
            (0..2).flat_map(|side| pairs.iter().map(move |pair| rows(pair[side]))).collect();
        constant(sides.concat(), [blocks.nodes[0] + blocks.nodes[1], columns], &dustbin)
    };
    let descriptors = match options.cosine {
        true => {
            stacked(width, &|features| Likeness::unit_rows(features.descriptors.view()))
                * (width as f64).sqrt()
        }
        false => stacked(width, &|features| features.descriptors.iter().copied().collect()),
    };
    let mut x = descriptors
        + parameters
            .perceptron("encoder", [stacked(3, &|features| encoder_inputs(options, features))]);
    for (k, &kind) in (0..options.layers).zip(options.pattern.iter().cycle()) {
        control.check()?;
        let attention = Attention {
            blocks: blocks.clone(),
            heads: options.heads,
            cross: kind == Attend::Cross,
            tied: false,
        };
        let messages =
            attention.apply([parameters.perceptron(&format!("layers.{k}.project"), [x.clone()])]);
        x = parameters.perceptron(&format!("layers.{k}.update"), [x.clone(), messages]) + x;
    }
    let x = parameters.perceptron("final", [x]);
    if !options.cosine {
        return Ok(Embedding { descriptors: x * (width as f64).powf(-0.25), blocks, dustbin });
    }
    let sharpness = (parameters.get("sharpness") * GAIN).exp() * SHARPNESS;
    let factors = (sharpness.clone() / ((x.clone() * x.clone()).sum_dim(1) + 1e-12)).sqrt();
    Ok(Embedding {
        descriptors: x * factors,
        blocks,
        dustbin: sharpness * (dustbin * GAIN + DUSTBIN_COSINE),
    })
}

/// Every perceptron that adds to a result starts at zero, so a new model compares plain descriptors.
pub(super) fn first_weights(options: &SuperGlueOptions) -> Arrays {
    let (mut rng, mut arrays) = (rand_pcg::Pcg64Mcg::seed_from_u64(options.seed), Arrays::new());
    // Without cosines, descriptors of length one get the same scores by way of the last layer.
    let (diagonal, dustbin) = match options.cosine {
        true => (1.0, 0.0),
        false => (
            (SHARPNESS * (options.descriptor_size as f64).sqrt()).sqrt() as f32,
            (SHARPNESS * DUSTBIN_COSINE) as f32,
        ),
    };
    arrays.insert("dustbin".into(), (vec![1], vec![dustbin]));
    arrays.extend(options.cosine.then(|| ("sharpness".into(), (vec![1], vec![0.0]))));
    for (name, widths) in options.perceptrons() {
        for (k, &[inputs, outputs]) in widths.array_windows().enumerate() {
            let bound = (3.0 / inputs as f32).sqrt();
            let weight = (0..inputs * outputs).map(|at| match name.as_str() {
                "final" => f32::from(at % (inputs + 1) == 0) * diagonal,
                _ if k + 2 == widths.len() && !name.ends_with("project") => 0.0,
                _ => rng.random_range(-bound..bound),
            });
            arrays.insert(format!("{name}.{k}.weight"), (vec![outputs, inputs], weight.collect()));
            arrays.insert(format!("{name}.{k}.bias"), (vec![outputs], vec![0.0; outputs]));
        }
    }
    arrays
}
