//! Many point sets.

use ndarray::Array2;

use super::ManyMatching;
use super::template::{Input, Placed, average_attributes, solve};
use crate::align::{MatchOptions, Transform, match_points};
use crate::matching::pairs_of;
use crate::{Control, Matching, Points, Result};

/// Finds which points of all the sets correspond, each under its own rotation, shift and units.
pub fn match_many_points(
    sets: &[Points],
    options: &MatchOptions,
    control: &Control,
) -> Result<ManyMatching> {
    solve(sets, options, control)
}

impl Input for Points {
    fn size(&self) -> usize {
        self.len()
    }

    /// Each set is moved onto the mean of those before it.
    fn average(sets: &Placed<Self>, size: usize) -> Result<Self> {
        let dimension = sets[0].0.dimension();
        let (mut mean, mut counts) =
            (Points::new(Array2::zeros((size, dimension)).view())?, vec![0.0; size]);
        for (points, places) in sets {
            let (points, shared): (_, Vec<_>) = (
                points.normalised().0,
                pairs_of(places).filter(|pair| counts[pair[1]] > 0.0).collect(),
            );
            let transform = Transform::fit([&points, &mean], &shared);
            for [i, place] in pairs_of(places) {
                counts[place] += 1.0;
                let own = mean.coordinates[place * dimension..]
                    .iter_mut()
                    .zip(transform.apply(points.point(i)));
                own.for_each(|(mean, moved)| *mean += (moved - *mean) / counts[place]);
            }
        }
        mean.attributes = average_attributes(
            sets.iter().map(|(points, places)| (&points.attributes[..], &places[..])),
            size,
        );
        Ok(mean)
    }

    fn matched(
        &self,
        other: &Self,
        options: &MatchOptions,
        _: bool,
        control: &Control,
    ) -> Result<Matching> {
        Ok(match_points(self, other, options, control)?.matching)
    }
}
