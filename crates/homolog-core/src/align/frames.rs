//! Finds the rotation, scale and shift between point sets with many outliers, from local frames.
//!
//! A point and its neighbours fix a frame. The coordinates of the other neighbours in that frame do not depend on
//! the transform, so two frames in which many of them coincide propose one.

use std::sync::Arc;

use homolog_kernels::blocks;
use homolog_kernels::coincide::{self, Patch};

use super::Transform;
use crate::graph::Tree;
use crate::matching::pairs_of;
use crate::{Control, Points, Result};

/// The neighbours that are compared on the left, and those among which they are sought on the right.
const NEIGHBOURS: [usize; 2] = [10, 16];
/// The proposals that are followed up.
const PROPOSALS: usize = 12;
/// How close two neighbours must be, as a share of the frame's first axis.
const TOLERANCE: f32 = 0.22;

type Vector = [f32; 3];

/// A centre, and its neighbours' coordinates along the axes that one or two of them span.
#[derive(Clone)]
struct Frame {
    centre: usize,
    near: Arc<[usize]>,
    /// The second spanning point's coordinates, which a partner frame must share.
    shape: [f32; 2],
    /// A mirror image differs in the last.
    axes: Patch,
}

fn dot(a: Vector, b: Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// The frames at `centre` whose first axis leads to one of the neighbours with these `ranks`. In space, the second
/// leads towards another of the `seconds` nearest.
fn frames(
    points: &Points,
    tree: &Tree,
    centre: usize,
    ranks: std::ops::Range<usize>,
    seconds: usize,
) -> Vec<Frame> {
    let near: Arc<[usize]> =
        tree.neighbours(points, centre, NEIGHBOURS[1]).into_iter().map(|near| near.1).collect();
    let offset = |&k: &usize| -> Vector {
        std::array::from_fn(|axis| {
            points.point(k).get(axis).map_or(0.0, |at| (at - points.point(centre)[axis]) as f32)
        })
    };
    let (offsets, mut found): (Vec<Vector>, _) = (near.iter().map(offset).collect(), Vec::new());
    for first in ranks.filter(|&rank| offsets.get(rank).is_some_and(|&own| dot(own, own) > 0.0)) {
        let (x, square) = (offsets[first], dot(offsets[first], offsets[first]));
        let others = (0..seconds.min(near.len())).filter(|&second| second != first);
        for second in if points.dimension() == 2 { vec![first] } else { others.collect() } {
            let towards = if second == first { [-x[1], x[0], 0.0] } else { offsets[second] };
            let along = dot(towards, x) / square;
            let y: Vector = std::array::from_fn(|axis| towards[axis] - along * x[axis]);
            let height = (dot(y, y) / square).sqrt();
            if height > 0.3 {
                let y = y.map(|part| part / height);
                let z = [[1, 2], [2, 0], [0, 1]]
                    .map(|[a, b]| (x[a] * y[b] - x[b] * y[a]) / square.sqrt());
                let axes =
                    if points.dimension() == 2 { [x, z, y] } else { [x, y, z] }.map(|axis| {
                        std::array::from_fn(|k| {
                            offsets.get(k).map_or(1e6, |&own| dot(own, axis) / square)
                        })
                    });
                found.push(Frame { centre, near: near.clone(), shape: [along, height], axes });
            }
        }
    }
    found
}

/// Two frames in which many neighbours coincide.
struct Proposal<'a> {
    score: f32,
    ours: &'a Frame,
    theirs: Frame,
    /// −1 for a mirror image.
    mirror: f32,
}

impl Proposal<'_> {
    /// The neighbours that coincide, and then the centres.
    fn pairs(&self) -> Vec<[usize; 2]> {
        let Self { ours, theirs, mirror, .. } = self;
        let landing = |(k, &i): (usize, &usize)| {
            let square = |other: usize| {
                let gap = |(axis, sign): (usize, f32)| {
                    sign * ours.axes[axis][k] - theirs.axes[axis][other]
                };
                [1.0, 1.0, *mirror]
                    .into_iter()
                    .enumerate()
                    .map(|axis| gap(axis).powi(2))
                    .sum::<f32>()
            };
            let squares = theirs.near.iter().enumerate().map(|(other, &a)| (square(other), a));
            let close = squares.filter(|own| own.0 < TOLERANCE * TOLERANCE);
            close.min_by(|a, b| a.0.total_cmp(&b.0)).map(|own| [i, own.1])
        };
        let neighbours = ours.near.iter().take(NEIGHBOURS[0]).enumerate().filter_map(landing);
        neighbours.chain([[ours.centre, theirs.centre]]).collect()
    }
}

/// Sets of pairs that each suggest a transform, the most promising first.
fn proposals(
    points: [&Points; 2],
    trees: [&Tree; 2],
    anchors: &[usize],
    control: &Control,
) -> Result<Vec<Vec<[usize; 2]>>> {
    let few = points[0].len() < 8;
    let own = |&centre: &usize| {
        let found = frames(points[0], trees[0], centre, if few { 0..4 } else { 2..5 }, 5);
        let step = found.len().div_ceil(4).max(1);
        found.into_iter().step_by(step)
    };
    let (left, centres): (Vec<Frame>, Vec<usize>) =
        (anchors.iter().flat_map(own).collect(), (0..points[1].len()).collect());
    let parts = blocks::map(centres.chunks(32).collect(), |centres| {
        let mut best = Vec::<Proposal>::new();
        for &centre in centres.iter().take(if control.expired()? { 0 } else { usize::MAX }) {
            let right = frames(points[1], trees[1], centre, 0..9, 9);
            for ours in &left {
                let is_alike = |theirs: &&Frame| {
                    (0..2).all(|k| (ours.shape[k] - theirs.shape[k]).abs() < TOLERANCE)
                };
                let alike = right.iter().filter(is_alike).map(|theirs| (theirs, &theirs.axes));
                let count = ours.near.len().min(NEIGHBOURS[0]);
                coincide::scores(&ours.axes, count, alike, TOLERANCE, |theirs, scores| {
                    for (score, mirror) in scores.into_iter().zip([1.0, -1.0]) {
                        if best.get(PROPOSALS - 1).is_none_or(|last| score > last.score) {
                            let rank = best.partition_point(|known| known.score >= score);
                            best.insert(
                                rank,
                                Proposal { score, ours, theirs: theirs.clone(), mirror },
                            );
                            best.truncate(PROPOSALS);
                        }
                    }
                });
            }
        }
        Ok(best)
    });
    let mut best: Vec<_> =
        parts.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    best.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(best.iter().take(PROPOSALS).map(Proposal::pairs).collect())
}

/// A transform, and how many left points it takes close to a right one, each counted by how close.
pub(super) struct Fit {
    pub transform: Transform,
    pub score: f64,
}

/// Fits a proposal to ever more of the points around it.
fn spread(
    points: [&Points; 2],
    trees: [&Tree; 2],
    mut pairs: Vec<[usize; 2]>,
    spacing: f64,
) -> Fit {
    let (centre, mut count) = (points[0].point(pairs[pairs.len() - 1][0]), NEIGHBOURS[0]);
    let (mut fit, n) =
        (Fit { transform: Transform::fit(points, &pairs), score: 0.0 }, points[0].len());
    let mut order: Vec<_> =
        (0..n).map(|i| (points[0].squared_distance(i, centre).to_bits(), i)).collect();
    order.sort_unstable();
    while count < 4 * n {
        count *= 2;
        let tried = order[..count.min(n)].iter().step_by(1 + count.min(n) / 400);
        let landing = |&(_, i): &(u64, usize)| {
            trees[1]
                .nearest(&fit.transform.apply(points[0].point(i)), 1)
                .first()
                .map(|&(square, a)| (a, square.to_bits(), i))
        };
        let mut landings: Vec<_> = tried
            .clone()
            .filter_map(landing)
            .filter(|landing| f64::from_bits(landing.1) < (0.6 * spacing).powi(2))
            .collect();
        // Many points on one partner would reward a transform that shrinks everything.
        landings.sort_unstable();
        landings.dedup_by_key(|landing| landing.0);
        let closeness = landings
            .iter()
            .map(|landing| (-f64::from_bits(landing.1) / (0.3 * spacing).powi(2)).exp());
        fit.score = closeness.sum::<f64>() / tried.count() as f64;
        if landings.len() > points[0].dimension() {
            pairs = landings.iter().map(|landing| [landing.2, landing.0]).collect();
            fit.transform = Transform::fit(points, &pairs);
        }
    }
    fit
}

/// For two or three dimensions. `spacing` is the usual distance between right points. It ends early at a good fit, or
/// at one that bears out the matching `found` by other means.
pub(super) fn search(
    points: [&Points; 2],
    spacing: f64,
    found: &[u32],
    control: &Control,
) -> Result<Option<Fit>> {
    const ANCHORS: usize = 8;
    if !(2..=3).contains(&points[0].dimension()) {
        return Ok(None);
    }
    let (trees, n, mut best) = (points.map(Tree::new), points[0].len(), None::<Fit>);
    let rounds = n.div_ceil(ANCHORS).min(6);
    let is_enough = |fit: &Fit| {
        let is_close = |&[i, a]: &[usize; 2]| {
            points[1].squared_distance(a, &fit.transform.apply(points[0].point(i)))
                < spacing.powi(2)
        };
        fit.score > if n > 1000 { 0.25 } else { 0.5 }
            || 2 * pairs_of(found).filter(is_close).count() > n
    };
    for round in 0..rounds {
        let anchors: Vec<usize> = (0..ANCHORS)
            .map(|k| (k * rounds + round) * n.max(ANCHORS * rounds) / (ANCHORS * rounds))
            .filter(|&i| i < n)
            .collect();
        let proposed = proposals(points, trees.each_ref(), &anchors, control)?;
        let fits = blocks::map(proposed, |pairs| spread(points, trees.each_ref(), pairs, spacing));
        best = fits.into_iter().chain(best).max_by(|a, b| a.score.total_cmp(&b.score));
        if n >= 20 && best.as_ref().is_some_and(is_enough) || control.expired()? {
            break;
        }
    }
    Ok(best)
}

/// For centred sets of which one may be a whole copy of the other: pairs off the points that stand out by their distance
/// from the centre.
pub(super) fn by_radii(points: [&Points; 2], spacing: f64) -> Fit {
    let origin = vec![0.0; points[0].dimension()];
    let [left, right] = points.map(|set| {
        let mut radii: Vec<_> =
            (0..set.len()).map(|k| (set.squared_distance(k, &origin).sqrt(), k)).collect();
        radii.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        radii
    });
    let gap = |rank: usize| {
        (left[rank].0 - left[rank - 1].0)
            .min(left.get(rank + 1).map_or(f64::INFINITY, |next| next.0 - left[rank].0))
    };
    let mut ranks: Vec<usize> = (1..left.len()).collect();
    ranks.sort_by(|&a, &b| gap(b).total_cmp(&gap(a)));
    let pairs = ranks.iter().take(origin.len() + 3).map(|&rank| [left[rank].1, right[rank].1]);
    spread(points, points.map(Tree::new).each_ref(), pairs.collect(), spacing)
}
