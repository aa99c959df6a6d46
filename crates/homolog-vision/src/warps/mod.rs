//! Training pairs for SuperGlue, made from plain photographs: two views of a scene that is built from
//! them, in which the true matches are known.

mod scene;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use homolog_core::keypoints::Locator;
use homolog_core::{Control, Error, Features};
use homolog_io::Result;
use homolog_kernels::blocks;
use homolog_nn::superglue::{Example, Examples};
use rand::{RngExt, SeedableRng};

use crate::{Extractor, Image, extract};
use scene::{Scene, Texture};

/// Two keypoints are one if they agree within this many pixels, this cosine of their angle, and this factor of scale.
const LARGEST_MISS: f64 = 2.5;
const LEAST_COSINE: f64 = 0.7;
const LARGEST_ZOOM: f64 = 2.0;
/// A view without keypoints is drawn again this often.
const ATTEMPTS: usize = 30;

pub struct Warps {
    textures: Vec<Texture>,
    extractor: Extractor,
    count: usize,
    seed: u64,
}

impl Warps {
    /// `count` pairs from some photographs.
    pub fn new(
        photos: &[PathBuf],
        extractor: Extractor,
        count: usize,
        seed: u64,
        control: &Control,
    ) -> Result<Self> {
        homolog_core::memory::reserve(photos.len() as f64 * Texture::BYTES, || {
            format!("holding {} photographs", photos.len())
        })?;
        let read = |(k, path): (usize, &PathBuf)| {
            control.check()?;
            control.report("photographs", k, photos.len());
            Ok(Texture::new(&Image::read(path)?))
        };
        let textures = blocks::map(photos.iter().enumerate().collect(), read)
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        Ok(Self { count: if textures.is_empty() { 0 } else { count }, textures, extractor, seed })
    }
}

impl Examples for Warps {
    fn count(&self) -> usize {
        self.count
    }

    fn example(&self, index: usize) -> Result<Example> {
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(self.seed.rotate_left(32) ^ index as u64);
        for _ in 0..ATTEMPTS {
            let (scene, most) = (
                Scene::random(&self.textures, &mut rng),
                rng.random_range(8.0..10.3f64).exp2() as usize,
            );
            let views = [0, 1].map(|side| scene.view(side, &mut rng));
            let [left, right] = views
                .each_ref()
                .map(|view| extract(view, &self.extractor, most, &Control::default()));
            let mut features = [left?, right?];
            if features.iter().any(Features::is_empty) {
                continue;
            }
            let pairs = true_pairs(&scene, &features);
            // Users' features often come without frames.
            if rng.random_bool(0.1) {
                features
                    .iter_mut()
                    .for_each(|side| (side.scales, side.orientations) = (None, None));
            }
            return Ok(Example { features: features.map(Arc::new), pairs });
        }
        Err(Error::invalid(
            "photographs",
            "no keypoints were found in them",
            "use photographs with some texture",
        )
        .into())
    }

    fn sample(&self) -> Range<usize> {
        0..self.count.min(4)
    }
}

/// The pairs that agree with the scene, one to one, the closest first.
fn true_pairs(scene: &Scene, [left, right]: &[Features; 2]) -> Vec<[usize; 2]> {
    let (locator, mut found) = (Locator::new(right.keypoints.iter().copied()), Vec::new());
    let frame = |features: &Features, k: usize| {
        Some((
            f64::from(features.scales.as_ref()?[k]),
            f64::from(features.orientations.as_ref()?[k]),
        ))
    };
    for (i, point) in left.keypoints.iter().enumerate() {
        let Some(([x, y], [across, down])) = scene.follow(point.map(f64::from)) else { continue };
        let zoom = (across[0] * down[1] - across[1] * down[0]).abs().sqrt();
        let radius = LARGEST_MISS * zoom.max(1.0).sqrt();
        for j in locator.within([x as f32, y as f32], radius as f32, usize::MAX) {
            let miss = (f64::from(right.keypoints[j][0]) - x)
                .hypot(f64::from(right.keypoints[j][1]) - y)
                / radius;
            let (cosine, misfit) =
                frame(left, i).zip(frame(right, j)).map_or((1.0, 0.0), |(from, to)| {
                    // Orientations are gradients, which the inverse transpose carries over.
                    let (sin, cos) = from.1.sin_cos();
                    let angle =
                        (across[0] * sin - down[0] * cos).atan2(down[1] * cos - across[1] * sin);
                    ((angle - to.1).cos(), (to.0 / (from.0 * zoom)).ln().abs() / LARGEST_ZOOM.ln())
                });
            found.extend(
                (cosine > LEAST_COSINE && misfit < 1.0)
                    .then_some((miss + misfit + 3.0 * (1.0 - cosine), [i, j])),
            );
        }
    }
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut free = [vec![true; left.len()], vec![true; right.len()]];
    let take = |&[i, j]: &[usize; 2]| {
        let both = free[0][i] && free[1][j];
        if both {
            (free[0][i], free[1][j]) = (false, false);
        }
        both
    };
    found.into_iter().map(|entry| entry.1).filter(take).collect()
}
