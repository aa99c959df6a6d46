//! The first three stages of a ResNet (He, Zhang, Ren and Sun 2016), in torchvision's and timm's layout.

use std::path::Path;

use homolog_core::{Control, Error};
use homolog_kernels::convolution::Map;
use homolog_kernels::scan;
use homolog_nn::{Arrays, Parameters, Result, Shapes, file, hub};
use ndarray::Array2;

use crate::Image;
use crate::filter::Filter;

pub const DEFAULT_BACKBONE: &str = "timm/resnet18.a1_in1k";
const SIDE: u32 = 256;
/// Of ImageNet's channels.
const MEANS: [f32; 3] = [0.485, 0.456, 0.406];
const SPREADS: [f32; 3] = [0.229, 0.224, 0.225];

/// A convolution and its batch normalisation, by their names.
struct Unit {
    convolution: String,
    norm: String,
    /// Outputs, inputs and the kernel's side.
    shape: [usize; 3],
    stride: usize,
}

/// A convolution with its normalisation folded in.
struct Convolution {
    weight: Vec<f32>,
    bias: Vec<f32>,
    side: usize,
    stride: usize,
}

struct Block<T> {
    path: Vec<T>,
    shortcut: Option<T>,
}

/// Describes points by what a ResNet sees there.
pub struct Backbone {
    stem: Convolution,
    stages: Vec<Vec<Block<Convolution>>>,
    width: usize,
}

/// The blocks of a ResNet whose depth and kind of block are those that the tensors' names show.
fn layout(arrays: &Arrays) -> Vec<Vec<Block<Unit>>> {
    let has = |prefix: String| arrays.keys().any(|name| name.starts_with(&prefix));
    let (bottleneck, mut inputs) = (has("layer1.0.conv3.".into()), 64);
    let mut block = |stage: usize, number: usize| {
        let (name, width, stride) = (
            format!("layer{stage}.{number}"),
            32 << stage,
            if stage > 1 && number == 0 { 2 } else { 1 },
        );
        let outputs = if bottleneck { 4 * width } else { width };
        let steps = match bottleneck {
            true => {
                vec![([width, inputs, 1], 1), ([width, width, 3], stride), ([outputs, width, 1], 1)]
            }
            false => vec![([width, inputs, 3], stride), ([width, width, 3], 1)],
        };
        let unit = |(k, (shape, stride))| Unit {
            convolution: format!("{name}.conv{k}"),
            norm: format!("{name}.bn{k}"),
            shape,
            stride,
        };
        let shortcut = Unit {
            convolution: format!("{name}.downsample.0"),
            norm: format!("{name}.downsample.1"),
            shape: [outputs, inputs, 1],
            stride,
        };
        Block {
            path: (1..).zip(steps).map(unit).collect(),
            shortcut: (std::mem::replace(&mut inputs, outputs) != outputs).then_some(shortcut),
        }
    };
    let depth =
        |stage: usize| (2..).find(|number| !has(format!("layer{stage}.{number}."))).unwrap_or(2);
    (1..=3).map(|stage| (0..depth(stage)).map(|number| block(stage, number)).collect()).collect()
}

impl Unit {
    fn shapes(&self) -> impl Iterator<Item = (String, Vec<usize>)> {
        let [outputs, inputs, side] = self.shape;
        let norm = Parameters::norm_shapes(&self.norm, outputs);
        norm.into_iter()
            .chain([(format!("{}.weight", self.convolution), vec![outputs, inputs, side, side])])
    }

    fn fold(&self, parameters: &Parameters) -> Convolution {
        let Filter { weight, bias, .. } =
            Filter::of(parameters, &self.convolution, Some(&self.norm)).channels_last();
        Convolution { weight, bias, side: self.shape[2], stride: self.stride }
    }
}

impl Convolution {
    fn apply(&self, x: &Map) -> Map {
        x.convolve(&self.weight, &self.bias, self.side, self.stride)
    }
}

impl Block<Convolution> {
    fn apply(&self, x: Map) -> Map {
        let mut changed =
            self.path[1..].iter().fold(self.path[0].apply(&x), |y, next| next.apply(&y.relu()));
        scan::add(
            &mut changed.values,
            &self.shortcut.iter().fold(x, |x, shortcut| shortcut.apply(&x)).values,
        );
        changed.relu()
    }
}

impl Backbone {
    /// From a safetensors file, or a hub name such as [`DEFAULT_BACKBONE`].
    pub fn load(source: &Path) -> Result<Self> {
        let path = hub::resolve(source)?;
        let unused = |name: &str| {
            name.starts_with("layer4.")
                || name.starts_with("fc.")
                || name.ends_with("num_batches_tracked")
        };
        let (arrays, _) = file::read_tensors(&path, |name| !unused(name))?;
        let (stem, stages) = (
            Unit { convolution: "conv1".into(), norm: "bn1".into(), shape: [64, 3, 7], stride: 2 },
            layout(&arrays),
        );
        let units =
            stages.iter().flatten().flat_map(|block| block.path.iter().chain(&block.shortcut));
        let shapes: Shapes = units.chain([&stem]).flat_map(Unit::shapes).collect();
        let parameters =
            Parameters::strictly(shapes, arrays).map_err(homolog_nn::Error::rule(&path))?;
        let fold = |unit: &Unit| unit.fold(&parameters);
        let block = |block: &Block<Unit>| Block {
            path: block.path.iter().map(fold).collect(),
            shortcut: block.shortcut.as_ref().map(fold),
        };
        let width =
            stages[1..].iter().filter_map(|stage| Some(stage[0].path.last()?.shape[0])).sum();
        Ok(Self {
            stem: fold(&stem),
            stages: stages.iter().map(|stage| stage.iter().map(block).collect()).collect(),
            width,
        })
    }

    /// The number of features of a point: 384 for a ResNet-18.
    pub fn width(&self) -> usize {
        self.width
    }

    /// A row for each point: the cells of the second and the third stage, each scaled to length one
    /// and sampled bilinearly, on the image resized to 256 × 256.
    pub fn describe(
        &self,
        image: &Image,
        points: &[[f64; 2]],
        control: &Control,
    ) -> homolog_core::Result<Array2<f32>> {
        let size = image.size().map(f64::from);
        // Annotations stray a little over the edge. Far outside, they belong to another size of image.
        let outside = |point: &[f64; 2]| {
            (0..2).any(|axis| !(-0.1 * size[axis] - 1.0..=1.1 * size[axis]).contains(&point[axis]))
        };
        if let Some(k) = points.iter().position(outside) {
            let problem = format!(
                "{:?} lies outside the image of {} × {} pixels",
                points[k], size[0], size[1]
            );
            return Err(Error::invalid(
                format!("points[{k}]"),
                problem,
                "give [x, y] in this image's pixels",
            ));
        }
        let small = image.opaque().resized([SIDE; 2]);
        let normalise = |(at, &value): (usize, &u8)| {
            (f32::from(value) / 255.0 - MEANS[at % 3]) / SPREADS[at % 3]
        };
        let pixels = Map {
            shape: [SIDE as usize; 2],
            channels: 3,
            values: small.rgb().iter().enumerate().map(normalise).collect(),
        };
        let mut x = self.stem.apply(&pixels).max_pool().relu();

        let (mut features, mut first) = (vec![0.0; points.len() * self.width], 0);
        for (number, stage) in self.stages.iter().enumerate() {
            control.check()?;
            x = stage.iter().fold(x, |x, block| block.apply(x));
            if number == 0 {
                continue;
            }
            for (row, &point) in features.chunks_mut(self.width).zip(points) {
                x.add_unit_sample(image.rescale(point, [x.shape[0] as u32; 2]), &mut row[first..]);
            }
            first += x.channels;
        }
        Ok(Array2::from_shape_vec((points.len(), self.width), features)
            .expect("a row for each point"))
    }
}
