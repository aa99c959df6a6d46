//! Rotation, scale and shift between two point sets.

use faer::Mat;
use serde::Serialize;

use crate::Points;

/// Takes a left point p to `linear·p + shift`. `linear` is a scaled rotation, or a scaled reflection
/// if that fits better.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Transform {
    /// By rows.
    pub linear: Vec<Vec<f64>>,
    pub shift: Vec<f64>,
}

impl Transform {
    pub fn identity(dimension: usize) -> Self {
        let row = |i| (0..dimension).map(|j| f64::from(i == j)).collect();
        Self { linear: (0..dimension).map(row).collect(), shift: vec![0.0; dimension] }
    }

    pub fn apply(&self, point: &[f64]) -> Vec<f64> {
        self.image(point).collect()
    }

    fn image(&self, point: &[f64]) -> impl Iterator<Item = f64> {
        let product = move |row: &Vec<f64>| row.iter().zip(point).map(|(a, b)| a * b).sum::<f64>();
        self.linear.iter().zip(&self.shift).map(move |(row, shift)| product(row) + shift)
    }

    /// The coordinates of all the moved points.
    pub(super) fn apply_all(&self, points: &Points) -> Vec<f64> {
        let mut moved = Vec::with_capacity(points.len() * self.shift.len());
        (0..points.len()).for_each(|i| moved.extend(self.image(points.point(i))));
        moved
    }

    pub fn is_mirrored(&self) -> bool {
        Mat::from_fn(self.shift.len(), self.shift.len(), |i, j| self.linear[i][j]).determinant()
            < 0.0
    }

    /// The least-squares fit to some pairs (Umeyama 1991).
    pub(crate) fn fit(points: [&Points; 2], pairs: &[[usize; 2]]) -> Self {
        let d = points[0].dimension();
        let centres = [0, 1].map(|side| {
            let axis = |k: usize| {
                crate::statistics::mean(pairs.iter().map(|pair| points[side].point(pair[side])[k]))
            };
            (0..d).map(axis).collect::<Vec<_>>()
        });
        let offset = |side: usize, pair: &[usize; 2], k: usize| {
            points[side].point(pair[side])[k] - centres[side][k]
        };
        let covariance = Mat::from_fn(d, d, |i, j| {
            pairs.iter().map(|p| offset(1, p, i) * offset(0, p, j)).sum::<f64>()
        });
        let variance: f64 =
            pairs.iter().map(|pair| points[0].squared_distance(pair[0], &centres[0])).sum();

        let mut transform = Self::identity(d);
        if let Some(svd) = covariance.svd().ok().filter(|svd| variance > 0.0 && svd.S()[0] > 0.0) {
            let (mut u, values) = (svd.U().to_owned(), svd.S().column_vector());
            // Points in a plane of their space fit a reflection no better than a rotation.
            if values[d - 1] < 1e-9 * values[0] && (&u * svd.V().transpose()).determinant() < 0.0 {
                (0..d).for_each(|i| u[(i, d - 1)] *= -1.0);
            }
            let (rotation, scale) = (u * svd.V().transpose(), values.sum() / variance);
            transform.linear =
                (0..d).map(|i| (0..d).map(|j| scale * rotation[(i, j)]).collect()).collect();
        }
        transform.shift = centres[1]
            .iter()
            .zip(transform.apply(&centres[0]))
            .map(|(to, from)| to - from)
            .collect();
        transform
    }
}
