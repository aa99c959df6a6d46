//! Where a matching says that each left point should lie, and how well the right points agree.

use std::cmp::Ordering;

use faer::Mat;
use faer::linalg::solvers::Solve;
use homolog_kernels::blocks;

use super::Transform;
use super::chain::NodeModel;
use super::evidence::Evidence;
use crate::assignment::{AssignOptions, solve_on};
use crate::graph::Tree;
use crate::matching::{NONE, pairs_of};
use crate::{Control, Points, Result, Scores, Support, solvers, statistics};

/// The near points whose errors predict a point's own.
const NEIGHBOURS: usize = 10;
/// The degrees of freedom of Student's t, which models the errors.
const TAIL: f64 = 4.0;
/// A mirror image must fit clearly better than a rotation to be preferred.
const MIRROR_DISCOUNT: f64 = 0.85;

pub(super) struct Geometry<'a> {
    points: [&'a Points; 2],
    evidence: &'a Evidence,
    /// Of each left point, the nearest first.
    neighbours: Vec<Vec<usize>>,
    /// The usual distance from a right point to the next.
    pub spacing: f64,
}

/// The left points as a matching moves them.
struct Prediction {
    positions: Vec<f64>,
    /// The median distance between a right pair's points.
    error: f64,
    deformed: bool,
    mirrored: bool,
}

impl<'a> Geometry<'a> {
    pub fn new(points: [&'a Points; 2], evidence: &'a Evidence) -> Self {
        let [left, right] = points;
        let nearest =
            |points: &Points, count| points.nearest(&(0..points.len()).collect::<Vec<_>>(), count);
        let gaps = nearest(right, 1).into_iter().flatten().map(|near| near.0.sqrt());
        let spacing = statistics::median(gaps.filter(|&gap| gap > 0.0)).unwrap_or(1.0);
        let indices = |near: Vec<(f64, usize)>| near.into_iter().map(|near| near.1).collect();
        let neighbours = nearest(left, NEIGHBOURS).into_iter().map(indices).collect();
        Self { points, evidence, neighbours, spacing }
    }

    fn position<'p>(&self, positions: &'p [f64], i: usize) -> &'p [f64] {
        let dimension = self.points[0].dimension();
        &positions[i * dimension..][..dimension]
    }

    fn distance(&self, positions: &[f64], [i, a]: [usize; 2]) -> f64 {
        self.points[1].squared_distance(a, self.position(positions, i)).sqrt()
    }

    /// The pairs that lie close, and their median distance. It bears with two wrong pairs in three.
    fn inliers(&self, positions: &[f64], partners: &[u32]) -> (Vec<[usize; 2]>, f64) {
        let mut distances: Vec<f64> =
            pairs_of(partners).map(|pair| self.distance(positions, pair)).collect();
        distances.sort_unstable_by(f64::total_cmp);
        // A transform can fit a few pairs perfectly, whatever they are.
        let least = (self.points[0].dimension().min(3) + 1).min(distances.len().saturating_sub(1));
        let mut error =
            distances.get(least.max(distances.len() / 4)).copied().unwrap_or(self.spacing);
        for _ in 0..4 {
            let close = distances.partition_point(|&distance| distance <= 3.0 * error);
            error = distances
                .get(least.max(close / 2))
                .copied()
                .unwrap_or(error)
                .max(1e-3 * self.spacing);
        }
        (
            pairs_of(partners)
                .filter(|&pair| self.distance(positions, pair) <= 3.0 * error)
                .collect(),
            error,
        )
    }

    /// The transform that most pairs agree on, tried from all pairs and from small patches of them.
    fn transform(&self, partners: &[u32]) -> Transform {
        let patch = |i: usize| {
            let members = [i]
                .into_iter()
                .chain(self.neighbours[i].iter().copied().take(self.points[0].dimension() + 2));
            members
                .filter(|&j| partners[j] != NONE)
                .map(|j| [j, partners[j] as usize])
                .collect::<Vec<_>>()
        };
        let patches = (0..partners.len()).step_by(partners.len().div_ceil(24)).map(patch);
        let mut best = (f64::INFINITY, Transform::identity(self.points[0].dimension()));
        for pairs in [pairs_of(partners).collect()].into_iter().chain(patches) {
            let transform = Transform::fit(self.points, &pairs);
            let positions = transform.apply_all(self.points[0]);
            let distances = || pairs_of(partners).map(|pair| self.distance(&positions, pair));
            let misfit = distances().map(|distance| distance.min(2.0 * self.spacing)).sum();
            if misfit < best.0 {
                best = (misfit, transform);
            }
            // No pair is wrong, so no patch can know better.
            if distances().all(|distance| distance < 0.2 * self.spacing) {
                break;
            }
        }
        let (mut transform, mut fitted) = (best.1, None);
        for _ in 0..3 {
            let inliers = self.inliers(&transform.apply_all(self.points[0]), partners).0;
            if fitted.as_ref() == Some(&inliers) {
                break;
            }
            (transform, fitted) = (Transform::fit(self.points, &inliers), Some(inliers));
        }
        transform
    }

    /// Moves each point by what a linear fit to its neighbours' errors gives at its place.
    fn warp(&self, positions: &[f64], inliers: &[[usize; 2]]) -> Vec<f64> {
        let ([left, right], mut trusted) = (self.points, vec![None; self.neighbours.len()]);
        inliers.iter().for_each(|&[i, a]| trusted[i] = Some(a));
        let mut warped = positions.to_vec();
        for (i, out) in warped.chunks_mut(left.dimension()).enumerate() {
            let near: Vec<[usize; 2]> =
                self.neighbours[i].iter().filter_map(|&j| Some([j, trusted[j]?])).collect();
            let square = |j: usize, k: usize| left.squared_distance(j, left.point(k));
            let away: Vec<f64> = near.iter().map(|pair| square(pair[0], i)).collect();
            let scale = statistics::unit([statistics::mean(away.iter().copied())]).recip();
            // Kriging with a linear kernel, in which far neighbours are noisier. Only the lower half is read.
            let kernel = Mat::from_fn(near.len(), near.len(), |p, q| match p.cmp(&q) {
                Ordering::Less => 0.0,
                Ordering::Equal => 1.05 + 1.2 * scale * away[p],
                Ordering::Greater => {
                    1.0 + 0.5 * scale * (away[p] + away[q] - square(near[p][0], near[q][0]))
                }
            });
            let Ok(factors) = kernel.llt(faer::Side::Lower) else { continue };
            let weights = factors.solve(Mat::<f64>::ones(near.len(), 1));
            for (p, &[j, b]) in near.iter().enumerate() {
                let errors = right
                    .point(b)
                    .iter()
                    .zip(self.position(positions, j))
                    .map(|(to, from)| to - from);
                out.iter_mut().zip(errors).for_each(|(out, error)| *out += weights[(p, 0)] * error);
            }
        }
        warped
    }

    /// No point's own pair bends its prediction, so a wrong pair cannot vouch for itself.
    fn predict(&self, partners: &[u32]) -> Prediction {
        let transform = self.transform(partners);
        let positions = transform.apply_all(self.points[0]);
        let (inliers, error) = self.inliers(&positions, partners);
        let warped = self.warp(&positions, &inliers);
        let warped_error = self.inliers(&warped, partners).1;
        let deformed = warped_error < 0.85 * error;
        let (positions, error) = if deformed { (warped, warped_error) } else { (positions, error) };
        Prediction { positions, error, deformed, mirrored: transform.is_mirrored() }
    }

    /// From a squared distance, the log-odds of a partner against a point that lies there by chance.
    fn log_odds(&self, error: f64) -> impl Fn(f64) -> f32 + Sync {
        let d = self.points[0].dimension() as f64;
        let peak = d * (self.spacing / error).ln() + (TAIL + d) / 2.0 * (d / TAIL).ln_1p() - 0.4;
        let (power, precision) = ((TAIL + d) as f32 / 2.0, d / (TAIL * error * error));
        move |square| peak as f32 - power * ((1.0 + precision * square) as f32).ln()
    }

    fn pair_odds(&self, prediction: &Prediction, partners: &[u32]) -> Vec<f64> {
        let odds = self.log_odds(prediction.error);
        let own =
            |pair| f64::from(odds(self.distance(&prediction.positions, pair).powi(2))).max(-2.0);
        pairs_of(partners).map(own).collect()
    }

    fn assign(&self, scores: &mut [f32], control: &Control) -> Result<Vec<u32>> {
        solvers::round(
            &Support::dense(self.points[0].len(), self.points[1].len()),
            &[],
            scores,
            control,
        )
    }

    /// The matching of least squared distance, for points that were not rotated.
    pub fn nearest_unmoved(&self, control: &Control) -> Result<Vec<u32>> {
        let [left, right] = self.points;
        let row =
            |i| (0..right.len()).map(move |a| -right.squared_distance(a, left.point(i)) as f32);
        self.assign(&mut (0..left.len()).flat_map(row).collect::<Vec<_>>(), control)
    }

    /// The matching that takes the most points close to where a transform puts them.
    pub fn nearest_moved(&self, transform: &Transform, control: &Control) -> Result<Vec<u32>> {
        let (positions, right) = (transform.apply_all(self.points[0]), self.points[1]);
        let closeness = |position: &[f64], a: usize| {
            1.0 / (1.0 + 10.0 * right.squared_distance(a, position) / self.spacing.powi(2)) as f32
        };
        let rows = positions
            .chunks(right.dimension())
            .flat_map(|position| (0..right.len()).map(move |a| closeness(position, a)));
        self.assign(&mut rows.collect::<Vec<_>>(), control)
    }

    /// Predicts and matches again, in turn, until nothing changes.
    pub fn refine(&self, mut partners: Vec<u32>, control: &Control) -> Result<Vec<u32>> {
        let mut gains = vec![0.0; self.points[0].len() * self.points[1].len()];
        for _ in 0..12 {
            if control.expired()? {
                break;
            }
            gains.fill(0.0);
            self.fit(&partners, Some(&mut gains));
            let next = self.assign(&mut gains, control)?;
            if std::mem::replace(&mut partners, next) == partners {
                break;
            }
        }
        Ok(partners)
    }

    /// As [`Self::refine`] from a transform, but among each point's few nearest only. Also gives each left point's
    /// chance of having its right partner.
    pub fn refine_nearby(
        &self,
        transform: &Transform,
        control: &Control,
    ) -> Result<(Vec<u32>, Vec<f64>)> {
        let ([left, right], tree) = (self.points, Tree::new(self.points[1]));
        let (mut positions, mut error) = (transform.apply_all(left), self.spacing / 3.0);
        let (mut round, mut before) = (0, Vec::new());
        loop {
            round += 1;
            let (odds, parts) =
                (self.log_odds(error), positions.chunks(1024 * left.dimension()).collect());
            let near = blocks::map(parts, |part| {
                part.chunks(left.dimension())
                    .map(|position| tree.nearest(position, 3))
                    .collect::<Vec<_>>()
            });
            let entries = near
                .iter()
                .flatten()
                .enumerate()
                .flat_map(|(i, near)| near.iter().map(move |&(square, a)| (i, a, square)));
            let scores = Scores::sparse(
                [left.len(), right.len()],
                entries.map(|(i, a, square)| (i, a, f64::from(odds(square)))),
            )?;
            let options = AssignOptions { maximize: true, max_cost: Some(-1.0) };
            let partners = solve_on(&scores.support, &scores.values, &options, control)?;
            if round == 4
                || partners == before
                || control.expired()?
                || pairs_of(&partners).count() <= NEIGHBOURS
            {
                let chance = |(i, &a): (usize, &u32)| {
                    let total: f64 =
                        scores.support.entries(i).map(|(at, _)| scores.values[at].exp()).sum();
                    (a != NONE)
                        .then(|| scores.get(i, a as usize))
                        .flatten()
                        .map_or(0.0, |own| own.exp() / (total + 0.3))
                };
                let chances = partners.iter().enumerate().map(chance).collect();
                return Ok((partners, chances));
            }
            Prediction { positions, error, .. } = self.predict(&partners);
            before = partners;
        }
    }

    /// How many pairs that a plain transform brings together `other` gives up, for each that it leaves apart. It
    /// is zero if the points are deformed anyway.
    pub fn sacrifice(&self, partners: &[u32], other: &[u32]) -> f64 {
        let prediction = self.predict(partners);
        let close = |partners| {
            pairs_of(partners)
                .filter(|&pair| {
                    self.distance(&prediction.positions, pair) <= 3.5 * prediction.error
                })
                .count() as f64
        };
        if prediction.deformed {
            0.0
        } else {
            (close(partners) - close(other) + 1e-6) / (partners.len() as f64 - close(partners))
        }
    }

    /// The probability that the pairs fit better than a search would make unrelated points fit.
    pub fn trust(&self, partners: &[u32]) -> f64 {
        let mut odds = self.pair_odds(&self.predict(partners), partners);
        odds.sort_unstable_by(|a, b| b.total_cmp(a));
        let searched = ((self.points[0].len() * self.points[1].len()) as f64).ln() + 2.0;
        // The best pairs may be the ones that fixed the transform. Half of all may have no partner.
        let mixed = odds.iter().skip(2).map(|&odds| odds + (0.5 + 0.5 * (-odds).exp()).ln());
        statistics::sigmoid(mixed.sum::<f64>() + self.evidence.fit(partners, None) - 1.5 * searched)
    }
}

impl NodeModel for Geometry<'_> {
    fn fit(&self, partners: &[u32], mut gains: Option<&mut [f32]>) -> f64 {
        let (prediction, right) = (self.predict(partners), self.points[1]);
        let choice = (right.len() as f64).ln();
        if let Some(gains) = &mut gains {
            let odds = self.log_odds(prediction.error);
            blocks::for_each_row(gains, right.len(), |i, row| {
                let position = self.position(&prediction.positions, i);
                for (a, gain) in row.iter_mut().enumerate() {
                    // Far pairs count nearly alike, so that a point without a partner displaces none.
                    let odds = odds(right.squared_distance(a, position));
                    *gain += choice as f32 + odds.max(0.01 * odds - 8.0);
                }
            });
        }
        let total: f64 =
            self.pair_odds(&prediction, partners).iter().map(|odds| odds + choice).sum();
        total * if prediction.mirrored { MIRROR_DISCOUNT } else { 1.0 }
            + self.evidence.fit(partners, gains)
    }
}
