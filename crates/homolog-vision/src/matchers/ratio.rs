//! Lowe's ratio test, with the pair required to be mutually nearest.

use homolog_core::Matching;
use homolog_core::keypoints::{Likeness, logistic, matching_of};

pub(super) const NAME: &str = "ratio";
/// The nearest descriptor must be nearer than this share of the second's distance.
const RATIO: f32 = 0.8;

pub(super) fn matching(likeness: &Likeness, count: usize, threshold: f32) -> Matching {
    let test = |i: usize| {
        let (distance, j) = likeness.nearest(0, i).next()?;
        let [own, theirs] = likeness.rivals([i, j]).map(|rival| distance / rival);
        let chance = logistic(16.0 * (0.8 - (own + theirs) / 2.0)).min(0.98);
        (own < RATIO && likeness.nearest(1, j).next()?.1 == i && chance > threshold)
            .then_some(([i, j], chance))
    };
    matching_of((0..count).filter_map(test), NAME, 1)
}
