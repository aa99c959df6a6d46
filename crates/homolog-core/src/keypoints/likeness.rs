//! How alike the descriptors of two images are.

use homolog_kernels::packed::Rows;
use homolog_kernels::similar::{Best, most_similar};
use homolog_kernels::{blocks, scan};
use ndarray::ArrayView2;

use crate::Scores;

/// Descriptors are scaled to length one, and compared by their Euclidean distance.
pub struct Likeness {
    descriptors: [Vec<f32>; 2],
    width: usize,
    best: [Vec<Best>; 2],
}

/// Keeps ratios of distances finite, and hides the rounding of cosines near one.
const LEAST_DISTANCE: f32 = 2e-3;

fn distance_of(cosine: f32) -> f32 {
    (2.0 - 2.0 * cosine).max(LEAST_DISTANCE * LEAST_DISTANCE).sqrt()
}

impl Likeness {
    /// Both sides have rows, of one width.
    pub fn new(descriptors: [ArrayView2<f32>; 2]) -> Self {
        let width = descriptors[0].ncols();
        let descriptors = descriptors.map(Self::unit_rows);
        let best =
            most_similar(Rows::new(&descriptors[0], width), Rows::new(&descriptors[1], width));
        Self { descriptors, width, best }
    }

    /// The rows, each scaled to length one unless it is zero.
    pub fn unit_rows(rows: ArrayView2<f32>) -> Vec<f32> {
        let mut values =
            rows.as_slice().map_or_else(|| rows.iter().copied().collect(), <[f32]>::to_vec);
        blocks::for_each_row(&mut values, rows.ncols(), |_, row| scan::normalise(row));
        values
    }

    pub fn distance(&self, pair: [usize; 2]) -> f32 {
        let [left, right] =
            [0, 1].map(|side| &self.descriptors[side][pair[side] * self.width..][..self.width]);
        distance_of(scan::dot(left, right) as f32)
    }

    /// The distances and indices of up to six nearest descriptors of the other side, in order.
    pub fn nearest(&self, side: usize, index: usize) -> impl Iterator<Item = (f32, usize)> {
        self.best[side][index].iter().map(|(cosine, other)| (distance_of(cosine), other))
    }

    /// On each side, the distance to the nearest descriptor apart from the pair's own.
    pub fn rivals(&self, pair: [usize; 2]) -> [f32; 2] {
        let rival =
            |side: usize| self.nearest(side, pair[side]).find(|entry| entry.1 != pair[1 - side]);
        [0, 1].map(|side| rival(side).map_or(1.0, |entry| entry.0))
    }

    /// The distance that this pair would have by chance: the mean of those to the sixth neighbours.
    pub fn usual(&self, pair: [usize; 2]) -> f32 {
        let sixth = |side: usize| {
            distance_of(self.best[side][pair[side]].iter().last().map_or(0.0, |entry| entry.0))
        };
        (sixth(0) * sixth(1)).sqrt()
    }

    /// The distances of the pairs in which either is among the other's `count` nearest.
    pub fn candidates(&self, count: usize) -> Scores<f32> {
        let own = |side, index| {
            self.nearest(side, index).take(count).map(|(distance, other)| (other as u32, distance))
        };
        let mut rows: Vec<Vec<_>> = (0..self.best[0].len()).map(|i| own(0, i).collect()).collect();
        for j in 0..self.best[1].len() {
            own(1, j).for_each(|(i, distance)| rows[i as usize].push((j as u32, distance)));
        }
        Scores::from_rows([rows.len(), self.best[1].len()], |i, row| row.extend(&rows[i]))
    }
}
