//! Finds the homography or fundamental matrix that most matches obey, by locally optimised RANSAC
//! (Chum, Matas and Kittler 2003) with truncated squared errors.

use std::f64::consts::PI;

use faer::{Mat, Side};
use homolog_core::error::{require, require_finite};
use homolog_core::{Control, Result};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg as Rng;
use serde::{Deserialize, Serialize};

use crate::projective::{
    Matrix3, adjugate, determinant, lifted, product, project, scaling, transposed,
};

/// Sampling stops once a better model would have turned up with this chance, within these limits.
const CERTAINTY: f64 = 0.9999;
const LEAST_SAMPLES: usize = 50;
const MOST_SAMPLES: usize = 20_000;
/// The most pairs of outliers that are tried against a dominant plane, each with this many inliers.
const PARALLAX_SAMPLES: usize = 1500;
const PLANE_SAMPLE: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Geometry {
    /// right ∝ H·left: a flat scene, or a camera that only turned. The error is the distance on the right.
    Homography,
    /// rightᵀ·F·left = 0: any still scene. The error is Sampson's distance.
    Fundamental,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verified {
    /// A homography has 1 in its last place, and a fundamental matrix has norm one.
    pub matrix: Matrix3,
    /// The indices of the matches that obey it.
    pub inliers: Vec<usize>,
}

impl Geometry {
    /// The default for the largest error, in pixels.
    pub(crate) fn usual_error(self) -> f64 {
        if self == Self::Homography { 3.0 } else { 1.5 }
    }

    fn sample_size(self) -> usize {
        if self == Self::Homography { 4 } else { 7 }
    }
}

/// A match, with each side moved to its centroid and both scaled alike.
type Match = [[f64; 2]; 2];

struct Search {
    geometry: Geometry,
    matches: Vec<Match>,
    /// The largest squared error.
    limit: f64,
    most_samples: usize,
}

impl Search {
    /// The squared error, and the factor that turns the squared algebraic error into it.
    #[inline]
    fn error(&self, model: &Matrix3, &[left, [x, y]]: &Match) -> (f64, f64) {
        let [a, b, c] = lifted(model, left);
        let (algebraic, slope) = match self.geometry {
            Geometry::Homography => ((a - x * c).powi(2) + (b - y * c).powi(2), c * c),
            Geometry::Fundamental => {
                let [u, v, _] = lifted(&transposed(*model), [x, y]);
                ((a * x + b * y + c).powi(2), a * a + b * b + u * u + v * v)
            }
        };
        (algebraic / slope, slope.recip())
    }

    fn cost(&self, model: &Matrix3) -> f64 {
        self.matches.iter().map(|pair| self.error(model, pair).0.min(self.limit)).sum()
    }

    /// The indices of the inliers, and of the rest.
    fn split(&self, model: &Matrix3) -> (Vec<usize>, Vec<usize>) {
        (0..self.matches.len()).partition(|&k| self.error(model, &self.matches[k]).0 <= self.limit)
    }

    /// The two matrices with the least weighted algebraic error.
    fn null_space<'a>(
        &self,
        matches: impl Iterator<Item = (&'a Match, f64)>,
    ) -> Option<[Matrix3; 2]> {
        let mut normal = [[0.0; 9]; 9];
        for (&[[x, y], [u, v]], weight) in matches {
            let lines: &[[f64; 3]] = if self.geometry == Geometry::Homography {
                &[[1.0, 0.0, -u], [0.0, 1.0, -v]]
            } else {
                &[[u, v, 1.0]]
            };
            for row in lines.iter().map(|line| line.map(|part| [part * x, part * y, part])) {
                for (sums, own) in normal.iter_mut().zip(row.as_flattened()) {
                    sums.iter_mut()
                        .zip(row.as_flattened())
                        .for_each(|(sum, other)| *sum += weight * own * other);
                }
            }
        }
        let eigen = Mat::from_fn(9, 9, |i, j| normal[i][j]).self_adjoint_eigen(Side::Lower).ok()?;
        Some([0, 1].map(|k| [0, 3, 6].map(|i| [0, 1, 2].map(|j| eigen.U()[(i + j, k)]))))
    }

    /// The models through a minimal sample.
    fn hypotheses(&self, sample: &[usize]) -> Vec<Matrix3> {
        let turn = |side: usize, skipped: usize| {
            let corners = [1, 2, 3].map(|k| self.matches[sample[(skipped + k) % 4]][side]);
            determinant(corners.map(|[x, y]| [x, y, 1.0]))
        };
        // A view of a plane keeps the sense of every triangle, or mirrors them all, and flattens none.
        let senses = [0, 1, 2, 3].map(|skipped| turn(0, skipped) * turn(1, skipped));
        if self.geometry == Geometry::Homography
            && !senses.iter().all(|sense| sense * senses[0].signum() > self.limit * self.limit)
        {
            return Vec::new();
        }
        let Some([first, second]) =
            self.null_space(sample.iter().map(|&k| (&self.matches[k], 1.0)))
        else {
            return Vec::new();
        };
        if self.geometry == Geometry::Homography {
            return vec![first];
        }
        // Seven matches leave a circle of matrices, on which the determinant changes sign up to three times.
        let at = |share: f64| {
            [0, 1, 2].map(|i| {
                [0, 1, 2].map(|j| (1.0 - share.abs()) * first[i][j] + share * second[i][j])
            })
        };
        let positive = |share: f64| determinant(at(share)) > 0.0;
        let root = |bounds: [f64; 2]| {
            let halve = |[low, high]: [f64; 2], _| {
                if positive((low + high) / 2.0) == positive(low) {
                    [(low + high) / 2.0, high]
                } else {
                    [low, (low + high) / 2.0]
                }
            };
            at((0..30).fold(bounds, halve)[0])
        };
        (-12..12)
            .map(|k| [k, k + 1].map(|k| f64::from(k) / 12.0))
            .filter(|&[low, high]| positive(low) != positive(high))
            .map(root)
            .collect()
    }

    /// Refits on the matches near a model, with a band that narrows to the limit. Returns the cost too.
    fn polished(&self, mut model: Matrix3) -> (f64, Matrix3) {
        let mut best = (self.cost(&model), model);
        for band in [9.0, 4.0, 2.0, 1.0, 1.0].map(|factor| factor * self.limit) {
            let weighed = self.matches.iter().map(|pair| (pair, self.error(&model, pair)));
            let near = weighed
                .filter(|entry| entry.1.0 < band)
                .map(|(pair, (error, factor))| (pair, factor / (1.0 + 2.0 * error / band)));
            let Some([refitted, _]) = self.null_space(near) else { break };
            model = if self.geometry == Geometry::Homography {
                refitted
            } else {
                of_rank_two(refitted)
            };
            best = std::cmp::min_by(best, (self.cost(&model), model), |a, b| a.0.total_cmp(&b.0));
        }
        best
    }

    fn run(&self, seed: u64, control: &Control) -> Result<Option<Matrix3>> {
        let (size, all) =
            (self.geometry.sample_size(), (0..self.matches.len()).collect::<Vec<_>>());
        let (mut rng, mut best) = (Rng::seed_from_u64(seed), None::<(f64, Matrix3)>);
        let (mut least_raw_cost, mut needed, mut drawn) = (f64::INFINITY, self.most_samples, 0);
        while drawn < needed {
            control.check()?;
            drawn += 1;
            for model in self.hypotheses(&all.sample(&mut rng, size).copied().collect::<Vec<_>>()) {
                let cost = self.cost(&model);
                if cost >= least_raw_cost {
                    continue;
                }
                least_raw_cost = cost;
                let polished = self.polished(model);
                if best.is_none_or(|best| polished.0 < best.0) {
                    let clean = (self.split(&polished.1).0.len() as f64 / all.len() as f64)
                        .powi(size as i32);
                    needed = (((1.0 - CERTAINTY).ln() / (-clean).ln_1p()) as usize)
                        .clamp(LEAST_SAMPLES, self.most_samples);
                    best = Some(polished);
                }
            }
        }
        Ok(best.map(|best| self.polished(self.with_parallax(best, &mut rng)).1))
    }

    /// Matches on a plane fit a fundamental matrix through any two others, so sampling may stop at a wrong
    /// one. This tries pairs of the outliers in their place (after Chum, Werner and Matas 2005).
    fn with_parallax(&self, mut best: (f64, Matrix3), rng: &mut Rng) -> Matrix3 {
        let (inliers, outliers) = self.split(&best.1);
        let tries =
            if self.geometry == Geometry::Fundamental { outliers.len().pow(2) / 2 } else { 0 };
        let mut most_joined = 2;
        for _ in 0..tries.min(PARALLAX_SAMPLES) {
            let sample = inliers.sample(rng, PLANE_SAMPLE).chain(outliers.sample(rng, 2));
            let Some([model, _]) = self.null_space(sample.map(|&k| (&self.matches[k], 1.0))) else {
                continue;
            };
            let model = of_rank_two(model);
            let joined = outliers
                .iter()
                .filter(|&&k| self.error(&model, &self.matches[k]).0 < 2.0 * self.limit)
                .count();
            if joined > most_joined && self.cost(&model) < 1.5 * best.0 {
                (most_joined, best) = (
                    joined - 1,
                    std::cmp::min_by(best, self.polished(model), |a, b| a.0.total_cmp(&b.0)),
                );
            }
        }
        best.1
    }

    /// Whether more places obey the model than the best of many samples gathers by chance.
    fn is_significant(&self, inliers: &[usize]) -> bool {
        let places = [0, 1].map(|side| {
            let cell = |&k: &usize| {
                self.matches[k][side].map(|at| (at / self.limit.sqrt()).floor() as i64)
            };
            inliers.iter().map(cell).collect::<std::collections::BTreeSet<_>>().len()
        });
        // The points are scaled to a spread of one, so they cover about 2.5 × 2.5.
        let share = if self.geometry == Geometry::Homography {
            PI * self.limit / 6.0
        } else {
            1.5 * self.limit.sqrt()
        };
        let (size, by_chance) =
            (self.geometry.sample_size() as f64, share.min(0.1) * self.matches.len() as f64);
        places[0].min(places[1]) as f64 >= 2.0 * size + by_chance + 6.0 * by_chance.sqrt()
    }
}

/// The nearest singular matrix.
fn of_rank_two(model: Matrix3) -> Matrix3 {
    let Ok(svd) = Mat::from_fn(3, 3, |i, j| model[i][j]).svd() else { return model };
    [0, 1, 2]
        .map(|i| [0, 1, 2].map(|j| model[i][j] - svd.S()[2] * svd.U()[(i, 2)] * svd.V()[(j, 2)]))
}

/// The model that the most of the matched `points` obey within `max_error` pixels, unless chance explains it.
pub fn verify(
    points: [&[[f64; 2]]; 2],
    geometry: Geometry,
    max_error: Option<f64>,
    seed: u64,
    control: &Control,
) -> Result<Option<Verified>> {
    verify_within(MOST_SAMPLES, points, geometry, max_error, seed, control)
}

/// The homography of nearly all the `points`, if there is one. A few samples would find it.
pub(crate) fn common_plane(
    points: [&[[f64; 2]]; 2],
    max_error: f64,
    control: &Control,
) -> Result<Option<Matrix3>> {
    let found =
        verify_within(LEAST_SAMPLES, points, Geometry::Homography, Some(max_error), 0, control)?;
    Ok(found
        .filter(|found| 5 * found.inliers.len() > 4 * points[0].len())
        .map(|found| found.matrix))
}

fn verify_within(
    most_samples: usize,
    points: [&[[f64; 2]]; 2],
    geometry: Geometry,
    max_error: Option<f64>,
    seed: u64,
    control: &Control,
) -> Result<Option<Verified>> {
    let (max_error, count) = (max_error.unwrap_or(geometry.usual_error()), points[0].len());
    require(
        max_error > 0.0 && max_error.is_finite(),
        "max_error",
        max_error,
        "a positive number of pixels",
    )?;
    require(
        points[1].len() == count,
        "right",
        format!("a count of {} points", points[1].len()),
        &format!("one for each of the {count} left points"),
    )?;
    ["left", "right"].into_iter().zip(points).try_for_each(|(name, points)| {
        require_finite(name, 2, points.as_flattened().iter().copied())
    })?;
    let centres = points.map(|points| {
        [0, 1].map(|axis| points.iter().map(|point| point[axis]).sum::<f64>() / count as f64)
    });
    let squares = (0..2).flat_map(|side| {
        points[side].iter().map(move |point| {
            (point[0] - centres[side][0]).powi(2) + (point[1] - centres[side][1]).powi(2)
        })
    });
    let factor = (2.0 * count as f64 / squares.sum::<f64>()).sqrt();
    if count < 2 * geometry.sample_size() || !factor.is_normal() {
        return Ok(None);
    }
    let [left, right] = centres.map(|centre| scaling([factor; 2], centre.map(|at| -at * factor)));
    let matches = points[0]
        .iter()
        .zip(points[1])
        .map(|(&a, &b)| [project(&left, a), project(&right, b)])
        .collect();
    let search = Search { geometry, matches, limit: (max_error * factor).powi(2), most_samples };
    Ok(search.run(seed, control)?.and_then(|model| {
        let back =
            if geometry == Geometry::Homography { adjugate(right) } else { transposed(right) };
        let (matrix, inliers) = (product(back, product(model, left)), search.split(&model).0);
        let norm = matrix.as_flattened().iter().map(|value| value * value).sum::<f64>().sqrt();
        let unit = if geometry == Geometry::Homography && matrix[2][2] != 0.0 {
            matrix[2][2]
        } else {
            norm
        };
        search
            .is_significant(&inliers)
            .then(|| Verified { matrix: matrix.map(|row| row.map(|value| value / unit)), inliers })
    }))
}
