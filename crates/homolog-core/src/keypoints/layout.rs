//! Where the keypoints of two images lie, and which candidate pairs agree about the motion.

use std::f32::consts::TAU;

use faer::c32;
use homolog_kernels::blocks;

use super::locator::{Locator, Search};
use super::{Features, Likeness};
use crate::{Scores, Support};

/// A similarity predicts a neighbour's offset to about this share of its length.
const SLACK: f32 = 0.35;
/// Links with a larger error are dropped.
const LARGEST_ERROR: f32 = 4.0;
/// Keypoints nearer than 2 pixels are one place, and cannot vouch for each other.
pub(super) const SAME_PLACE_SQUARED: f32 = 4.0;
/// Keypoints in each task of a thread.
pub(super) const BLOCK: usize = 128;

/// Positions are complex numbers, in pixels of the working size.
pub struct Layout {
    pub(super) points: [Vec<c32>; 2],
    /// Scale and orientation.
    pub(super) frames: [Vec<c32>; 2],
    pub(super) right: Locator,
    /// Whether the keypoints came with frames. Otherwise all pairs share one rotation and zoom.
    pub framed: bool,
}

/// The links of some candidate pairs to others nearby.
pub struct Links {
    /// For each candidate and each source, how far they disagree: 0 for not at all, and at most 4.
    pub errors: Scores<f32>,
    /// For each left keypoint, the total weight of the sources that it looked at, and how far it looked.
    pub around: Vec<[f32; 2]>,
}

pub(super) fn parts(point: c32) -> [f32; 2] {
    [point.re, point.im]
}

impl Layout {
    pub fn new(features: [&Features; 2], likeness: &Likeness) -> Self {
        let points = features.map(|own| {
            own.keypoints
                .iter()
                .map(|&[x, y]| c32::new(x, y) / own.pixel_unit())
                .collect::<Vec<_>>()
        });
        let framed = features.iter().all(|own| own.scales.is_some() && own.orientations.is_some());
        let frames = if framed {
            features.map(|own| {
                let frames = own.scales.iter().flatten().zip(own.orientations.iter().flatten());
                frames
                    .map(|(scale, &angle)| c32::from_polar(scale / own.pixel_unit(), angle))
                    .collect()
            })
        } else {
            [vec![c32::ONE; points[0].len()], vec![usual_turn(&points, likeness); points[1].len()]]
        };
        Self { right: Locator::new(points[1].iter().copied().map(parts)), points, frames, framed }
    }

    /// The rotation and zoom that a pair claims.
    fn turn(&self, [i, j]: [usize; 2]) -> c32 {
        self.frames[1][j] / self.frames[0][i]
    }

    pub fn scale(&self, side: usize, index: usize) -> f32 {
        self.frames[side][index].norm_sqr().sqrt()
    }

    /// Links each candidate to the `sources` on the `count` nearest left keypoints that have any, if
    /// each one's rotation and zoom predicts where the other lands.
    pub fn links(&self, candidates: &Support, sources: &Scores<f32>, count: usize) -> Links {
        let [left, right] = &self.points;
        let holders: Vec<usize> =
            (0..left.len()).filter(|&i| !sources.support.range(i).is_empty()).collect();
        let locator = Locator::new(holders.iter().map(|&i| parts(left[i])));
        let motions: Vec<_> =
            sources.entries().map(|(i, j, weight)| (right[j], self.turn([i, j]), weight)).collect();
        let blocks = blocks::map((0..left.len()).step_by(BLOCK).collect(), |first| {
            let (mut search, mut near) = (Search::default(), Neighbours::default());
            let (mut ends, mut columns, mut errors, mut around) =
                (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            for i in first..left.len().min(first + BLOCK) {
                if candidates.range(i).is_empty() {
                    around.push([0.0; 2]);
                    continue;
                }
                let ((nearest, reach), mut total) =
                    (locator.nearest(parts(left[i]), count, &mut search), 0.0);
                near.clear();
                for other in nearest.iter().map(|&k| holders[k as usize]) {
                    let offset = left[other] - left[i];
                    for source in sources
                        .support
                        .range(other)
                        .filter(|_| offset.norm_sqr() >= SAME_PLACE_SQUARED)
                    {
                        let (landing, turn, weight) = motions[source];
                        near.push(source, [offset, landing, turn * offset]);
                        total += weight;
                    }
                }
                around.push([total, reach]);
                for (_, j) in candidates.entries(i) {
                    near.each_link(right[j], self.turn([i, j]), |source, error| {
                        columns.push(source);
                        errors.push(error);
                    });
                    ends.push(columns.len());
                }
            }
            ((ends, columns, errors), around)
        });
        let (rows, around): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        Links { errors: Scores::from_blocks(sources.values.len(), rows), around: around.concat() }
    }
}

/// The sources around one keypoint, a vector for each coordinate so that the loop over them vectorises.
#[derive(Default)]
struct Neighbours {
    sources: Vec<u32>,
    /// The offset on the left, the place on the right, and the offset as the source would move it.
    coordinates: [Vec<f32>; 6],
    errors: Vec<f32>,
}

impl Neighbours {
    fn clear(&mut self) {
        self.sources.clear();
        self.coordinates.iter_mut().for_each(Vec::clear);
    }

    fn push(&mut self, source: usize, values: [c32; 3]) {
        self.sources.push(source as u32);
        self.coordinates
            .iter_mut()
            .zip(values.map(parts).as_flattened())
            .for_each(|(all, &value)| all.push(value));
    }

    fn each_link(&mut self, landing: c32, turn: c32, mut visit: impl FnMut(u32, f32)) {
        let count = self.sources.len();
        let [a, b, c, d, e, f] = self.coordinates.each_ref().map(|values| &values[..count]);
        self.errors.clear();
        self.errors.extend((0..count).map(|k| {
            let moved = c32::new(c[k], d[k]) - landing;
            let misses = (moved - turn * c32::new(a[k], b[k])).norm_sqr()
                + (moved - c32::new(e[k], f[k])).norm_sqr();
            let error = misses / (2.0 * SLACK * SLACK * (moved.norm_sqr() + 25.0));
            if moved.norm_sqr() >= SAME_PLACE_SQUARED { error } else { f32::INFINITY }
        }));
        self.errors
            .iter()
            .zip(&self.sources)
            .filter(|link| *link.0 <= LARGEST_ERROR)
            .for_each(|(&error, &source)| visit(source, error));
    }
}

/// The rotation and zoom that most neighbours among the mutually nearest descriptors vote for.
fn usual_turn([left, right]: &[Vec<c32>; 2], likeness: &Likeness) -> c32 {
    const BINS: usize = 24;
    let first = |side, index| likeness.nearest(side, index).next().map(|entry| entry.1);
    let mutual: Vec<_> = (0..left.len())
        .filter_map(|i| {
            first(0, i).filter(|&j| first(1, j) == Some(i)).map(|j| (left[i], right[j]))
        })
        .collect();
    let (locator, mut search) =
        (Locator::new(mutual.iter().map(|pair| parts(pair.0))), Search::default());
    // Each bin holds a count and a sum. Zooms run from 1/23 to 23, in steps as large as the angle's.
    let mut bins = [[(0.0, c32::ZERO); BINS]; BINS];
    for &(from, to) in &mutual {
        for (other, landing) in
            locator.nearest(parts(from), 12, &mut search).0.into_iter().map(|k| mutual[k as usize])
        {
            let turn = (landing - to) / (other - from);
            let [zoom, angle] =
                parts(turn.ln() * BINS as f32 / TAU).map(|at| at + BINS as f32 / 2.0);
            if (1.0..BINS as f32 - 1.0).contains(&zoom) {
                // Wrong pairs lie far apart on the right, and vote for large zooms.
                let (bin, weight) = (
                    &mut bins[zoom as usize][angle as usize % BINS],
                    1.0 / (1.0 + turn.norm_sqr() / 4.0),
                );
                *bin = (bin.0 + weight, bin.1 + weight * turn);
            }
        }
    }
    let window = |at: usize| {
        let cells = (0..9).map(|k| bins[at / BINS + k / 3][(at + k % 3) % BINS]);
        cells.fold((0.0, c32::ZERO), |sum, cell| (sum.0 + cell.0, sum.1 + cell.1))
    };
    let best = (0..(BINS - 2) * BINS).map(window).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|best| best.0 > 0.0).map_or(c32::ONE, |(count, sum)| sum / count)
}
