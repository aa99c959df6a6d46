//! ALIKED's weights as published.

use std::path::Path;

use homolog_kernels::activation::Activation::{self, Identity, Selu};
use homolog_kernels::layers::Layer;
use homolog_nn::tensor::Values;
use homolog_nn::{Arrays, Error, Parameters, Result, Shapes, file, hub};

use super::{Aliked, Block, Convolution, MARK};
use crate::filter::Filter;

/// The channels of the score head.
const SCORES: [usize; 4] = [8, 4, 4, 1];

/// The tensors that a network of the sizes in `arrays` has, its samples for each keypoint, and its descriptor's size.
fn shapes(arrays: &Arrays) -> (Shapes, [usize; 2]) {
    let axis = |name: &str, axis: usize| {
        arrays.get(name).and_then(|array| array.0.get(axis).copied()).unwrap_or(1).max(1)
    };
    let (samples, size) = (axis(MARK, 0), axis(MARK, 1).next_multiple_of(64));
    let mut shapes = Shapes::from([(MARK.into(), vec![samples, size, size])]);
    let mut add = |name: String, [outputs, inputs, side]: [usize; 3], has_bias: bool| {
        shapes.insert(format!("{name}.weight"), vec![outputs, inputs, side, side]);
        shapes.extend(has_bias.then(|| (format!("{name}.bias"), vec![outputs])));
    };
    let (mut before, mut norms) = (3, Vec::new());
    for k in 1..=4 {
        let width = axis(&format!("block{k}.bn1.bias"), 0);
        for (part, inputs) in [(1, before), (2, width)] {
            let name = format!("block{k}.conv{part}");
            if k > 2 {
                add(format!("{name}.offset_conv"), [18, inputs, 3], true);
            }
            add(if k > 2 { name + ".regular_conv" } else { name }, [width, inputs, 3], false);
            norms.extend(Parameters::norm_shapes(&format!("block{k}.bn{part}"), width));
        }
        if k > 1 {
            add(format!("block{k}.downsample"), [width, before, 1], true);
        }
        add(format!("conv{k}"), [size / 4, width, 1], false);
        add(
            format!("score_head.{}", 2 * k - 2),
            if k == 1 { [SCORES[0], size, 1] } else { [SCORES[k - 1], SCORES[k - 2], 3] },
            false,
        );
        before = width;
    }
    add("desc_head.offset_conv.0".into(), [2 * samples, size, 3], true);
    add("desc_head.offset_conv.2".into(), [2 * samples, 2 * samples, 1], true);
    add("desc_head.sf_conv".into(), [size, size, 1], false);
    shapes.extend(norms);
    (shapes, [samples, size])
}

impl Aliked {
    /// From `aliked`, which names the published n16, from the name of another such as `aliked-n16rot`, or from a file.
    pub fn load(source: &Path) -> Result<Self> {
        let path = &hub::resolve(source)?;
        let arrays = file::read_tensors(path, |name| !name.ends_with("num_batches_tracked"))?.0;
        let (shapes, [samples, size]) = shapes(&arrays);
        let parameters = &Parameters::strictly(shapes, arrays).map_err(Error::rule(path))?;
        let plain = |name: &str| Filter::of(parameters, name, None);
        let normalised = |k: usize, part: usize, rest: &str| {
            Filter::of(
                parameters,
                &format!("block{k}.conv{part}{rest}"),
                Some(&format!("block{k}.bn{part}")),
            )
        };
        let convolution = |k: usize, part: usize, activation: Activation| match k {
            ..=2 => Convolution::Plain(normalised(k, part, "").winograd(activation)),
            _ => Convolution::Deformable(
                plain(&format!("block{k}.conv{part}.offset_conv")).winograd(Identity),
                normalised(k, part, ".regular_conv").dense(activation),
            ),
        };
        let block = |k: usize| Block {
            path: [convolution(k, 1, Selu), convolution(k, 2, Identity)],
            shortcut: plain(&format!("block{k}.downsample")).dense(Identity),
        };
        let (first, sums) = (plain("score_head.0"), Values::of(parameters.get(MARK)));
        let sums: Vec<f32> = (0..size)
            .flat_map(|output| sums.slice().iter().skip(output).step_by(size).copied())
            .collect();
        Ok(Self {
            stem: (normalised(1, 1, ""), normalised(1, 2, "").winograd(Selu)),
            blocks: [2, 3, 4].map(block),
            levels: [1, 2, 3, 4].map(|k| plain(&format!("conv{k}")).dense(Selu)),
            score_parts: [0, 1, 2, 3].map(|k| {
                first.resized(SCORES[0], k * size / 4..(k + 1) * size / 4).dense(Identity)
            }),
            score_filters: [2, 4, 6].map(|k| plain(&format!("score_head.{k}")).weight),
            offsets: [(0, Selu), (2, Identity)].map(|(k, activation)| {
                plain(&format!("desc_head.offset_conv.{k}")).dense(activation)
            }),
            description: [
                plain("desc_head.sf_conv").dense(Selu),
                Layer::new(&sums, &vec![0.0; size], Identity),
            ],
            samples,
            size,
        })
    }
}
