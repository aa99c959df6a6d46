//! Finds the images that probably overlap, by aggregated selective match kernels (Tolias, Avrithis and Jégou 2013).
//!
//! The vocabulary is learned from the images themselves, so it suits any descriptor.

use homolog_core::keypoints::Likeness;
use homolog_core::{Control, Features};
use homolog_io::Result;
use homolog_kernels::packed::Rows;
use homolog_kernels::similar::most_similar;
use homolog_kernels::{blocks, scan};

const WORDS: usize = 512;
/// The vocabulary is learned from at most this many images and descriptors.
const IMAGES: usize = 128;
const DESCRIPTORS: usize = 32_768;
const ROUNDS: usize = 6;

struct Vocabulary {
    width: usize,
    means: Vec<f32>,
    /// The means, at length one.
    directions: Vec<f32>,
}

/// For each word that an image has, the signs of the first 128 sums of its descriptors' residuals. Zero is none.
type Signature = Vec<u128>;

impl Vocabulary {
    /// Each word's count and sum of the descriptors that are nearest to it.
    fn sums(&self, descriptors: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let (mut counts, mut sums) =
            (vec![0.0; self.means.len() / self.width], vec![0.0; self.means.len()]);
        if !descriptors.is_empty() && !counts.is_empty() {
            let [nearest, _] = most_similar(
                Rows::new(descriptors, self.width),
                Rows::new(&self.directions, self.width),
            );
            for (row, word) in
                descriptors.chunks(self.width).zip(nearest.iter().map(|best| best.0[0].1 as usize))
            {
                counts[word] += 1.0;
                scan::add(&mut sums[word * self.width..][..self.width], row);
            }
        }
        (counts, sums)
    }

    /// Spherical k-means.
    fn learn(sample: &[f32], width: usize) -> Self {
        let means: Vec<f32> = sample
            .chunks(width)
            .step_by((sample.len() / width).div_ceil(WORDS).max(8))
            .flatten()
            .copied()
            .collect();
        let mut words = Self { width, directions: means.clone(), means };
        for _ in 0..ROUNDS {
            let (counts, sums) = words.sums(sample);
            for (at, sum) in
                sums.into_iter().enumerate().filter(|entry| counts[entry.0 / width] > 0.0)
            {
                words.means[at] = sum / counts[at / width];
            }
            words.directions.clone_from(&words.means);
            words.directions.chunks_mut(width).for_each(scan::normalise);
        }
        words
    }

    fn signature(&self, features: &Features) -> Signature {
        let (counts, sums) = self.sums(&Likeness::unit_rows(features.descriptors.view()));
        let bits = |(count, (sums, means)): (&f32, (&[f32], &[f32]))| {
            sums.iter()
                .zip(means)
                .take(128)
                .fold(0, |bits, (sum, mean)| bits << 1 | u128::from(*sum > count * mean))
        };
        counts
            .iter()
            .zip(sums.chunks(self.width).zip(self.means.chunks(self.width)))
            .map(bits)
            .collect()
    }
}

/// For each of `count` images, the `neighbours` most alike.
pub(super) fn neighbours(
    count: usize,
    features: impl Fn(usize) -> Result<Features>,
    neighbours: usize,
    control: &Control,
) -> Result<Vec<Vec<usize>>> {
    let (mut sample, mut width) = (Vec::new(), 1);
    for image in (0..count).step_by(count.div_ceil(IMAGES).max(1)) {
        control.check()?;
        let own = features(image)?.descriptors;
        width = width.max(own.ncols());
        let step = (own.nrows() * count.min(IMAGES)).div_ceil(DESCRIPTORS).max(1);
        sample.extend(Likeness::unit_rows(own.slice(ndarray::s![..;step, ..])));
    }
    let (words, mut signatures) = (Vocabulary::learn(&sample, width), Vec::new());
    for image in 0..count {
        control.check()?;
        control.report("retrieving", image, count);
        signatures.push(words.signature(&features(image)?));
    }
    let sizes: Vec<f32> = signatures
        .iter()
        .map(|own| (own.iter().filter(|&&bits| bits != 0).count().max(1) as f32).sqrt())
        .collect();
    // Only words whose signs agree well beyond chance count for much.
    let weights: Vec<f32> = (0..=128)
        .map(|apart| (1.0 - 2.0 * apart as f32 / width.min(128) as f32).max(0.0).powi(3))
        .collect();
    let best = |image: usize| {
        control.check()?;
        let likeness = |other: usize| {
            let shared = signatures[image]
                .iter()
                .zip(&signatures[other])
                .filter(|(a, b)| **a != 0 && **b != 0);
            (
                shared.map(|(a, b)| weights[(a ^ b).count_ones() as usize]).sum::<f32>()
                    / sizes[other],
                other,
            )
        };
        let mut others: Vec<_> = (0..count).filter(|&other| other != image).map(likeness).collect();
        others.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(others.iter().take(neighbours).map(|other| other.1).collect())
    };
    blocks::map((0..count).collect(), best).into_iter().collect()
}
