//! ALIKED (Zhao, Wu, Chen, Chen, Xu and Li 2023).
//!
//! Its map of 128 channels at full size is never built: the scores are taken from each level at that level's size, and
//! the descriptors read only the cells that they sample.

mod load;

use homolog_core::{Control, Features, Result};
use homolog_kernels::activation::Activation;
use homolog_kernels::layers::Layer;
use homolog_kernels::lines::{Lines, corners};
use homolog_kernels::messages::sigmoid;
use homolog_kernels::packed::Rows;
use homolog_kernels::plane::Plane;
use homolog_kernels::pyramid::Pyramid;
use homolog_kernels::winograd::Winograd;
use homolog_kernels::{blocks, scan};
use ndarray::Array2;

use crate::Image;
use crate::filter::Filter;
use crate::peaks::peaks;

/// A tensor that only ALIKED has.
pub(crate) const MARK: &str = "desc_head.agg_weights";
/// The side of a cell of the last map. The image's edges are repeated up to a multiple of it.
const CELL: usize = 32;
/// Of the suppression, the border and the refinement.
const RADIUS: usize = 2;
const THRESHOLD: f32 = 0.2;
const TEMPERATURE: f32 = 0.1;
/// Keypoints that are described together.
const BATCH: usize = 24;

enum Convolution {
    Plain(Winograd),
    /// Its offsets, and its weights.
    Deformable(Winograd, Layer),
}

struct Block {
    path: [Convolution; 2],
    shortcut: Layer,
}

pub struct Aliked {
    stem: (Filter, Winograd),
    blocks: [Block; 3],
    /// Each block's quarter of the features.
    levels: [Layer; 4],
    /// The score head's first layer, cut into those quarters, and its other layers.
    score_parts: [Layer; 4],
    score_filters: [Vec<f32>; 3],
    offsets: [Layer; 2],
    /// For each sample, and for all of a keypoint's.
    description: [Layer; 2],
    samples: usize,
    size: usize,
}

impl Convolution {
    fn apply(&self, x: &Lines) -> Lines {
        match self {
            Self::Plain(filter) => filter.apply(x, false),
            Self::Deformable(offsets, layer) => {
                x.deformed(&offsets.apply(x, false), reach(x.shape()), layer)
            }
        }
    }
}

/// How far an offset may go in a map of this shape.
fn reach(shape: [usize; 2]) -> f32 {
    shape[0].max(shape[1]) as f32 / 4.0
}

impl Aliked {
    /// n16 and n16rot share their descriptors closely enough to share a matcher.
    pub(crate) fn name(&self) -> &'static str {
        match (self.size, self.samples) {
            (64, _) => "aliked-t16",
            (_, 32) => "aliked-n32",
            _ => "aliked",
        }
    }

    fn encode(&self, image: &Image, margin: [usize; 2], control: &Control) -> Result<Pyramid<'_>> {
        let ([width, height], rgb) = (image.size().map(|side| side as usize), image.rgb());
        let fill = |y: usize, row: &mut [[f32; 3]]| {
            let (before, rest) = row.split_at_mut(margin[1]);
            let (inside, after) = rest.split_at_mut(width);
            let bytes = &rgb[3 * width * y.saturating_sub(margin[0]).min(height - 1)..];
            inside
                .as_flattened_mut()
                .iter_mut()
                .zip(bytes)
                .for_each(|(out, &byte)| *out = f32::from(byte) / 255.0);
            before.fill(inside[0]);
            after.fill(inside[width - 1]);
        };
        let shape = [height, width].map(|side| side.next_multiple_of(CELL));
        let fine = self.stem.1.apply(&self.stem.0.stem(shape, fill, Activation::Selu), false);
        let (mut x, mut coarse) = (fine.averaged(2), Vec::new());
        for (block, level) in self.blocks.iter().zip(&self.levels[1..]) {
            control.check()?;
            if !coarse.is_empty() {
                x = x.averaged(4);
            }
            let changed = block.path[1].apply(&block.path[0].apply(&x));
            x = changed.joined(&x, &block.shortcut);
            coarse.push(x.mapped(level));
        }
        Ok(Pyramid::new(fine, &self.levels[0], coarse))
    }

    fn scores(&self, features: &Pyramid, size: [usize; 2], margin: [usize; 2]) -> Plane {
        let [first, second, third] = &self.score_filters;
        let hidden = features.projected::<8>(&self.score_parts).convolved::<4>(first, false);
        let odds = hidden.convolved::<4>(second, false).convolved::<1>(third, true);
        Plane::from_rows(size, |y, out| {
            out.copy_from_slice(&odds.line(y + margin[0], 0)[margin[1]..][..size[0]]);
            sigmoid(out);
        })
    }

    /// The sparse deformable descriptor head: a keypoint's 3 × 3 cells say where to sample.
    fn describe(
        &self,
        features: &Pyramid,
        points: &[[f32; 2]],
        [shape, margin]: [[usize; 2]; 2],
    ) -> Vec<f32> {
        let placed = |(cell, weight): ([usize; 2], f32)| {
            ([cell[0] + margin[0], cell[1] + margin[1]], weight)
        };
        let patch = |&[x, y]: &[f32; 2]| {
            let [top, left] = [(y, shape[0]), (x, shape[1])]
                .map(|(at, side)| (at as usize).saturating_sub(1).min(side - 4));
            (0..9).map(move |k| placed(([top + k / 3, left + k % 3], 1.0)))
        };
        let through = |layer: &Layer, rows: Vec<f32>, count: usize| {
            layer.padded(Rows::new(&rows, rows.len() / count))
        };
        let patches = features.samples::<1>(&points.iter().flat_map(patch).collect::<Vec<_>>());
        let offsets =
            self.offsets.iter().fold(patches, |rows, layer| through(layer, rows, points.len()));
        let mut taps = Vec::with_capacity(4 * self.samples * points.len());
        for (&[x, y], offsets) in points.iter().zip(offsets.chunks(offsets.len() / points.len())) {
            for k in 0..self.samples {
                let [across, down] =
                    [k, self.samples + k].map(|at| offsets[at].clamp(-reach(shape), reach(shape)));
                taps.extend(corners([y + down, x + across], shape).map(placed));
            }
        }
        let samples = through(&self.description[0], features.samples::<4>(&taps), taps.len() / 4);
        let mut descriptors = through(&self.description[1], samples, points.len());
        descriptors.chunks_mut(self.size).for_each(scan::normalise);
        descriptors
    }

    pub(crate) fn extract(
        &self,
        image: &Image,
        most: usize,
        control: &Control,
    ) -> Result<Features> {
        let [width, height] = image.size().map(|side| side as usize);
        let margin = [height, width].map(|side| (side.next_multiple_of(CELL) - side) / 2);
        let features = self.encode(image, margin, control)?;
        let scores = self.scores(&features, [width, height], margin);
        let found = peaks(&scores, RADIUS, THRESHOLD, (image.size(), RADIUS as u32), most);
        let mut found: Vec<_> = found.into_iter().map(|peak| refined(&scores, peak.0)).collect();
        found.sort_by(|a, b| b.1.total_cmp(&a.1));
        let (keypoints, scores): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        control.check()?;

        // In the order of their rows, neighbours find each other's cells in the cache.
        let mut order: Vec<usize> = (0..keypoints.len()).collect();
        order.sort_by_key(|&k| (keypoints[k][1] as u32 / CELL as u32, keypoints[k][0] as u32));
        let parts = blocks::map(order.chunks(BATCH).collect(), |batch| {
            self.describe(
                &features,
                &batch.iter().map(|&k| keypoints[k]).collect::<Vec<_>>(),
                [[height, width], margin],
            )
        });
        let mut rows = vec![0.0; keypoints.len() * self.size];
        for (k, row) in order.into_iter().zip(parts.iter().flat_map(|part| part.chunks(self.size)))
        {
            rows[k * self.size..][..self.size].copy_from_slice(row);
        }
        Ok(Features {
            descriptors: Array2::from_shape_vec((keypoints.len(), self.size), rows)
                .expect("a row for each keypoint"),
            keypoints,
            size: image.size(),
            scores: Some(scores),
            extractor: Some(self.name().into()),
            ..Features::default()
        })
    }
}

/// The soft maximum around a peak, and the score there.
fn refined(scores: &Plane, peak: [f32; 2]) -> ([f32; 2], f32) {
    let ([x, y], mut sums) = (peak.map(|at| at as usize), [0.0; 3]);
    for down in 0..=2 * RADIUS {
        for (across, score) in
            scores.row(y + down - RADIUS)[x - RADIUS..=x + RADIUS].iter().enumerate()
        {
            let weight = ((score - scores.row(y)[x]) / TEMPERATURE).exp();
            sums = [
                sums[0] + weight * across as f32,
                sums[1] + weight * down as f32,
                sums[2] + weight,
            ];
        }
    }
    let [x, y] = [0, 1].map(|axis| peak[axis] + (sums[axis] / sums[2] - RADIUS as f32));
    let around = corners([y, x], [scores.height, scores.width]);
    ([x, y], around.iter().map(|&([row, column], weight)| weight * scores.row(row)[column]).sum())
}
