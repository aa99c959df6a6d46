//! Affine maps fitted to the matches around each keypoint.

use faer::c32;
use homolog_kernels::blocks;

use super::Layout;
use super::layout::{BLOCK, SAME_PLACE_SQUARED, parts};
use super::locator::{Locator, Search};
use crate::Scores;

/// Matches in each fit.
const MATCHES: usize = 16;
const ROUNDS: usize = 5;
/// A match that a map misses by less than this many pixels supports it.
const TOLERANCE: f32 = 3.0;

/// How the surroundings of a left keypoint move. The keypoint's own match has no say in it.
#[derive(Clone, Copy, Debug)]
pub struct LocalMap {
    /// Where the keypoint should land.
    landing: c32,
    /// Where steps along x and along y go.
    steps: [c32; 2],
    /// The weight of the matches that the map explains.
    pub support: f32,
    /// That weight's share of all the matches in the fit.
    pub share: f32,
    /// Their root mean square miss, in pixels.
    pub spread: f32,
    /// The variance of `landing` over that of one match. It is large where the map extrapolates.
    pub leverage: f32,
    /// The distance to the nearest match that the map explains.
    pub gap: f32,
}

/// How far a pair is from what a map expects.
#[derive(Clone, Copy, Debug)]
pub struct Misfit {
    /// In pixels.
    pub distance: f32,
    /// Of the orientation, as the chord on the unit circle.
    pub angle: f32,
    /// Of the scale, as a logarithm's magnitude.
    pub scale: f32,
}

/// A match as seen from the keypoint: offset on the left, place on the right, weight.
type Sample = (c32, c32, f32);

impl LocalMap {
    /// By how much the map enlarges areas.
    pub fn determinant(&self) -> f32 {
        (self.steps[0].conj() * self.steps[1]).im
    }

    /// One for a similarity, and more for a map that shears.
    pub fn shear(&self) -> f32 {
        (self.steps[0].norm_sqr() + self.steps[1].norm_sqr()) / (2.0 * self.determinant())
    }

    /// Misses are divided by this: an enlarged view also enlarges the errors of the other one's keypoints.
    fn lenience(&self) -> f32 {
        self.determinant().max(1.0).sqrt().sqrt()
    }

    fn miss(&self, (offset, place, _): Sample) -> f32 {
        (self.landing + self.steps[0] * offset.re + self.steps[1] * offset.im - place).norm_sqr()
    }

    /// Weighted least squares.
    fn solve(samples: &[Sample], weights: &[f32]) -> Option<Self> {
        let (mut total, mut squares, mut from, mut to) = (0.0, 0.0, c32::ZERO, c32::ZERO);
        for (sample, weight) in samples.iter().zip(weights) {
            (total, squares) = (total + weight, squares + weight * weight);
            (from, to) = (from + sample.0 * weight, to + sample.1 * weight);
        }
        let (from, to) = (from / total, to / total);
        let ([mut xx, mut xy, mut yy], mut moved) = ([0.0; 3], [c32::ZERO; 2]);
        for (sample, weight) in samples.iter().zip(weights) {
            let (offset, place, weight) = (sample.0 - from, sample.1 - to, weight / total);
            let [x, y] = parts(offset * weight);
            (xx, xy, yy) = (xx + x * offset.re, xy + x * offset.im, yy + y * offset.im);
            moved = [moved[0] + place * x, moved[1] + place * y];
        }
        let area = xx * yy - xy * xy;
        let steps =
            [(moved[0] * yy - moved[1] * xy) / area, (moved[1] * xx - moved[0] * xy) / area];
        let outside =
            (yy * from.re * from.re - 2.0 * xy * from.re * from.im + xx * from.im * from.im) / area;
        let (landing, leverage) = (
            to - steps[0] * from.re - steps[1] * from.im,
            (1.0 + outside) * squares / (total * total),
        );
        (area > 1e-4 * (xx + yy).powi(2) && landing.is_finite()).then_some(Self {
            landing,
            steps,
            support: 0.0,
            share: 0.0,
            spread: 0.0,
            leverage,
            gap: f32::INFINITY,
        })
    }

    /// Reweighted least squares, whose tolerance shrinks with the misses. Near matches count most.
    fn fit(samples: &[Sample], reach: f32) -> Option<Self> {
        let (mut priors, mut misses) = ([0.0; MATCHES], [0.0; MATCHES]);
        priors.iter_mut().zip(samples).for_each(|(prior, sample)| {
            *prior = sample.2 / (0.2 + sample.0.norm_sqr() / (reach * reach))
        });
        let mut weights = priors;
        for round in 1.. {
            let map = Self::solve(samples, &weights)?;
            let factor = map.lenience().powi(-2);
            misses
                .iter_mut()
                .zip(samples)
                .for_each(|(miss, &sample)| *miss = map.miss(sample) * factor);
            if round == ROUNDS || misses.iter().all(|&miss| miss < 4.0) {
                return map.judged(samples, &misses);
            }
            let mean = misses.iter().zip(&weights).map(|(miss, weight)| miss * weight).sum::<f32>()
                / weights.iter().sum::<f32>();
            let tolerance = (0.5 * mean).max(TOLERANCE * TOLERANCE);
            weights = std::array::from_fn(|k| priors[k] / (1.0 + misses[k] / tolerance).powi(2));
        }
        None
    }

    fn judged(mut self, samples: &[Sample], misses: &[f32]) -> Option<Self> {
        let (mut count, mut squares) = (0, 0.0);
        for (&(offset, _, weight), miss) in
            samples.iter().zip(misses).filter(|entry| *entry.1 < TOLERANCE * TOLERANCE)
        {
            (count, squares, self.support) =
                (count + 1, squares + weight * miss, self.support + weight);
            self.gap = self.gap.min(offset.norm_sqr().sqrt());
        }
        self.share = self.support / samples.iter().map(|sample| sample.2).sum::<f32>();
        self.spread = (squares / self.support).sqrt();
        (count > 3 && self.determinant() > 1e-3).then_some(self)
    }
}

impl Layout {
    /// For each left keypoint, the map that the nearest of the weighted `matches` agree on, if any.
    pub fn local_maps(&self, matches: &Scores<f32>) -> Vec<Option<LocalMap>> {
        let [left, right] = &self.points;
        // A place with several orientations is matched several times, but counts once.
        let mut matches: Vec<Sample> =
            matches.entries().map(|(i, j, weight)| (left[i], right[j], weight)).collect();
        matches.sort_unstable_by(|a, b| {
            a.0.re.total_cmp(&b.0.re).then(a.0.im.total_cmp(&b.0.im)).then(b.2.total_cmp(&a.2))
        });
        matches.dedup_by_key(|sample| sample.0);
        let locator = Locator::new(matches.iter().map(|sample| parts(sample.0)));
        let maps = blocks::map(left.chunks(BLOCK).collect(), |points| {
            let (mut search, mut samples) = (Search::default(), Vec::new());
            let fit = |&point: &c32| {
                let (nearest, reach) = locator.nearest(parts(point), MATCHES, &mut search);
                let seen = nearest
                    .into_iter()
                    .map(|k| matches[k as usize])
                    .map(|(from, to, weight)| (from - point, to, weight));
                samples.clear();
                samples.extend(seen.filter(|sample| sample.0.norm_sqr() >= SAME_PLACE_SQUARED));
                LocalMap::fit(&samples, reach)
            };
            points.iter().map(fit).collect::<Vec<_>>()
        });
        maps.concat()
    }

    /// Up to `count` right keypoints within `radius` pixels of where the map lands.
    pub fn expected(
        &self,
        map: &LocalMap,
        radius: f32,
        count: usize,
    ) -> impl Iterator<Item = usize> {
        self.right.within(parts(map.landing), radius * map.lenience(), count)
    }

    /// For the map of the pair's left keypoint.
    pub fn misfit(&self, map: &LocalMap, [i, j]: [usize; 2]) -> Misfit {
        let distance = (self.points[1][j] - map.landing).norm_sqr().sqrt() / map.lenience();
        if !self.framed {
            return Misfit { distance, angle: 0.0, scale: 0.0 };
        }
        // An orientation is a gradient's, so it stays at a right angle to the edge that the map moves.
        let (from, to) = (self.frames[0][i], self.frames[1][j]);
        let expected = (map.steps[1] * from.re - map.steps[0] * from.im) * -c32::I;
        let unit = |z: c32| z / z.norm_sqr().sqrt();
        let zoom = to.norm_sqr() / (from.norm_sqr() * map.determinant());
        Misfit {
            distance,
            angle: (unit(expected) - unit(to)).norm_sqr().sqrt(),
            scale: 0.5 * zoom.ln().abs(),
        }
    }
}
