//! The rotations and reflections that take a point set onto itself.

use super::Transform;
use crate::Points;
use crate::graph::Tree;

const MOST_SYMMETRIES: usize = 7;
const MOST_TRIALS: usize = 400;

/// For some symmetries of centred `points`, where each point goes. The identity is left out.
pub(super) fn symmetries(points: &Points, tolerance: f64) -> Vec<Vec<u32>> {
    let origin = vec![0.0; points.dimension()];
    let radius = |a: usize| points.squared_distance(a, &origin).sqrt();
    let distance = |a: usize, b: usize| points.squared_distance(a, points.point(b)).sqrt();

    // A few points far from each other fix a transform. List where they could go together.
    let (mut anchors, mut trials) = (Vec::new(), vec![Vec::<[usize; 2]>::new()]);
    for _ in 0..(points.dimension() + 1).min(points.len()).min(4) {
        let apart = |a: &usize| anchors.iter().map(|&b| distance(*a, b)).fold(radius(*a), f64::min);
        let anchor = (0..points.len()).max_by(|a, b| apart(a).total_cmp(&apart(b))).unwrap_or(0);
        let images: Vec<usize> = (0..points.len())
            .filter(|&a| (radius(a) - radius(anchor)).abs() <= tolerance)
            .collect();
        let mut longer = Vec::new();
        for trial in &trials {
            let fits = |a: &&usize| {
                trial.iter().all(|&[from, to]| {
                    (distance(anchor, from) - distance(**a, to)).abs() <= tolerance
                })
            };
            longer
                .extend(images.iter().filter(fits).map(|&a| [&trial[..], &[[anchor, a]]].concat()));
        }
        longer.truncate(MOST_TRIALS);
        trials = longer;
        anchors.push(anchor);
    }

    let tree = Tree::new(points);
    let image = |trial: &Vec<[usize; 2]>| -> Option<Vec<u32>> {
        let transform = Transform::fit([points; 2], trial);
        let landing = |a: usize| {
            let moved = transform.apply(points.point(a));
            let (square, nearest) = tree.nearest(&moved, 1).pop()?;
            (square <= tolerance * tolerance).then_some(nearest as u32)
        };
        (0..points.len()).map(landing).collect()
    };
    let moving = trials
        .iter()
        .filter(|trial| trial.iter().any(|&[from, to]| distance(from, to) > 2.0 * tolerance));
    moving.filter_map(image).take(MOST_SYMMETRIES).collect()
}
