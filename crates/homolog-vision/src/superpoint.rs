//! SuperPoint (DeTone, Malisiewicz and Rabinovich 2018), in the layout of `transformers` or the original one.

use std::path::Path;

use homolog_core::{Control, Features};
use homolog_kernels::activation::Activation;
use homolog_kernels::convolution::Map;
use homolog_kernels::exp::softmax;
use homolog_kernels::layers::{Layer, perceptron};
use homolog_kernels::packed::Rows;
use homolog_kernels::plane::Plane;
use homolog_kernels::winograd::Winograd;
use homolog_kernels::{blocks, scan};
use homolog_nn::{Error, Parameters, Result, Shapes, file, hub};
use ndarray::Array2;
use serde::Deserialize;

use crate::filter::Filter;
use crate::peaks::peaks;

pub(crate) const NAME: &str = "superpoint";
/// The side of a cell of the last map, in pixels.
const CELL: usize = 8;
/// Where the weights lie in a SuperGlue of `transformers`.
const NESTED: &str = "keypoint_detector.";

/// The original's names, and those of `transformers`: the encoder, then the two heads.
const NAMES: [[&str; 2]; 12] = [
    ["conv1a", "encoder.conv_blocks.0.conv_a"],
    ["conv1b", "encoder.conv_blocks.0.conv_b"],
    ["conv2a", "encoder.conv_blocks.1.conv_a"],
    ["conv2b", "encoder.conv_blocks.1.conv_b"],
    ["conv3a", "encoder.conv_blocks.2.conv_a"],
    ["conv3b", "encoder.conv_blocks.2.conv_b"],
    ["conv4a", "encoder.conv_blocks.3.conv_a"],
    ["conv4b", "encoder.conv_blocks.3.conv_b"],
    ["convPa", "keypoint_decoder.conv_score_a"],
    ["convPb", "keypoint_decoder.conv_score_b"],
    ["convDa", "descriptor_decoder.conv_descriptor_a"],
    ["convDb", "descriptor_decoder.conv_descriptor_b"],
];

#[derive(Deserialize)]
#[serde(default)]
struct Config {
    keypoint_threshold: f32,
    nms_radius: u8,
    border_removal_distance: u16,
    keypoint_detector_config: Option<Box<Config>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            keypoint_threshold: 0.005,
            nms_radius: 4,
            border_removal_distance: 4,
            keypoint_detector_config: None,
        }
    }
}

pub struct SuperPoint {
    stem: Filter,
    encoder: Vec<Winograd>,
    /// For scores and for descriptors.
    heads: [(Winograd, Layer); 2],
    descriptor_size: usize,
    config: Config,
}

impl SuperPoint {
    /// From a `.pth` file, or a folder or hub name in the layout of `transformers`, also that of a SuperGlue.
    pub fn load(source: &Path) -> Result<Self> {
        let path = &hub::resolve(source)?;
        let is_ours = |name: &str| {
            NAMES
                .as_flattened()
                .iter()
                .any(|layer| name.trim_start_matches(NESTED).starts_with(layer))
        };
        let arrays = file::read_tensors(path, is_ours)?.0;
        let Some(first) = arrays.keys().next() else {
            return Err(Error::content(
                path,
                None,
                "it holds neither ALIKED nor SuperPoint",
                "give the weights of one of them",
            ));
        };
        let (original, prefix) =
            (first.starts_with("conv"), if first.starts_with(NESTED) { NESTED } else { "" });
        let names = NAMES.map(|names| format!("{prefix}{}", names[usize::from(!original)]));
        let mut outputs = names
            .each_ref()
            .map(|name| arrays.get(&format!("{name}.bias")).map_or(1, |bias| bias.1.len().max(1)));
        outputs[9] = CELL * CELL + 1;
        let shape = |k: usize| {
            let (inputs, side) = (
                if k == 0 { 1 } else { outputs[if k == 10 { 7 } else { k - 1 }] },
                if k == 9 || k == 11 { 1 } else { 3 },
            );
            [outputs[k], inputs, side, side]
        };
        let tensors = |(k, name)| {
            [
                (format!("{name}.weight"), shape(k).into()),
                (format!("{name}.bias"), vec![outputs[k]]),
            ]
        };
        let shapes: Shapes = names.iter().enumerate().flat_map(tensors).collect();
        let parameters = Parameters::strictly(shapes, arrays).map_err(Error::rule(path))?;

        let filter = |k: usize| Filter::of(&parameters, &names[k], None);
        let convolution = |k: usize| filter(k).winograd(Activation::Relu);
        let mut config: Config = if original { Config::default() } else { file::config(path)? };
        Ok(Self {
            stem: filter(0),
            encoder: (1..8).map(convolution).collect(),
            heads: [8, 10].map(|k| (convolution(k), filter(k + 1).dense(Activation::Identity))),
            descriptor_size: outputs[11],
            config: config.keypoint_detector_config.take().map_or(config, |nested| *nested),
        })
    }

    pub(crate) fn extract(
        &self,
        grey: &Plane,
        most: usize,
        control: &Control,
    ) -> homolog_core::Result<Features> {
        let size = [grey.width as u32, grey.height as u32];
        let fill =
            |y: usize, row: &mut [[f32; 1]]| row.as_flattened_mut().copy_from_slice(grey.row(y));
        let mut map = self.encoder[0]
            .apply(&self.stem.stem([grey.height, grey.width], fill, Activation::Relu), true);
        for (k, layer) in self.encoder.iter().enumerate().skip(1) {
            control.check()?;
            map = layer.apply(&map, k == 2 || k == 4);
        }
        let shape = map.shape();
        let head = |(convolution, dense): &(Winograd, Layer)| {
            let hidden = convolution.apply(&map, false).into_map();
            perceptron(&[Rows::new(&hidden.values, hidden.channels)], std::slice::from_ref(dense))
        };
        let detect = |logits: Vec<f32>| {
            if logits.is_empty() {
                Vec::new()
            } else {
                let Config { keypoint_threshold, nms_radius, border_removal_distance, .. } =
                    self.config;
                peaks(
                    &pixel_scores(logits, shape),
                    nms_radius.into(),
                    keypoint_threshold,
                    (size, border_removal_distance.into()),
                    most,
                )
            }
        };
        // Side by side, each head fills the gaps that the other's serial steps leave.
        let (found, cells) = rayon::join(|| detect(head(&self.heads[0])), || head(&self.heads[1]));

        let (width, mut samples) =
            (self.descriptor_size, vec![0.0; found.len() * self.descriptor_size]);
        let cells = Map { shape, channels: width, values: cells };
        blocks::for_each_row(&mut samples, width, |k, out| {
            // The published weights were used with this slightly shrunken grid.
            let place = |at: f32, cells: usize| {
                (f64::from(at) - 3.5) / ((CELL * cells) as f64 - 4.5) * (cells - 1) as f64
            };
            cells.add_unit_sample(
                [place(found[k].0[0], shape[1]), place(found[k].0[1], shape[0])],
                out,
            );
            scan::normalise(out);
        });
        let descriptors =
            Array2::from_shape_vec((found.len(), width), samples).expect("a row for each keypoint");
        let (keypoints, scores) = found.into_iter().unzip();
        Ok(Features {
            keypoints,
            descriptors,
            size,
            scores: Some(scores),
            extractor: Some(NAME.into()),
            ..Features::default()
        })
    }
}

/// The softmax of each cell over its pixels and "no keypoint", laid out as an image.
fn pixel_scores(mut logits: Vec<f32>, [rows, columns]: [usize; 2]) -> Plane {
    const CLASSES: usize = CELL * CELL + 1;
    softmax(&mut logits, CLASSES);
    Plane::from_rows([CELL * columns, CELL * rows], |y, out| {
        for (out, cell) in
            out.chunks_mut(CELL).zip(logits[y / CELL * columns * CLASSES..].chunks(CLASSES))
        {
            out.copy_from_slice(&cell[y % CELL * CELL..][..CELL]);
        }
    })
}
