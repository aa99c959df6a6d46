//! Nearest neighbours in any dimension, by a k-d tree.

use super::Points;

const LEAF: usize = 16;

pub(crate) struct Tree {
    dimension: usize,
    /// The points' indices and coordinates. Each range is split at its middle point.
    indices: Vec<usize>,
    coordinates: Vec<f64>,
    /// For each middle point, the axis that it splits.
    axes: Vec<usize>,
}

fn split(points: &Points, indices: &mut [usize], axes: &mut [usize]) {
    if indices.len() <= LEAF {
        return;
    }
    let extent = |axis: usize| {
        let sample = indices.iter().step_by(indices.len() / LEAF).map(|&k| points.point(k)[axis]);
        sample.clone().fold(f64::MIN, f64::max) - sample.fold(f64::MAX, f64::min)
    };
    let axis = (0..points.dimension).max_by(|&a, &b| extent(a).total_cmp(&extent(b))).unwrap_or(0);
    let middle = indices.len() / 2;
    let (low, _, high) = indices.select_nth_unstable_by(middle, |&a, &b| {
        points.point(a)[axis].total_cmp(&points.point(b)[axis])
    });
    axes[middle] = axis;
    let (low_axes, high_axes) = axes.split_at_mut(middle);
    split(points, low, low_axes);
    split(points, high, &mut high_axes[1..]);
}

impl Tree {
    pub fn new(points: &Points) -> Self {
        let (mut indices, mut axes) =
            ((0..points.len()).collect::<Vec<_>>(), vec![0; points.len()]);
        split(points, &mut indices, &mut axes);
        let coordinates = indices.iter().flat_map(|&k| points.point(k)).copied().collect();
        Self { dimension: points.dimension, indices, coordinates, axes }
    }

    /// The squared distances and indices of the `count` points nearest to `centre`, in order.
    pub fn nearest(&self, centre: &[f64], count: usize) -> Vec<(f64, usize)> {
        let mut found = Vec::with_capacity(count.min(self.indices.len()) + 1);
        if count > 0 {
            self.search(0..self.indices.len(), centre, count, &mut found);
        }
        found
    }

    /// The same for the point `index`, without itself.
    pub fn neighbours(&self, points: &Points, index: usize, count: usize) -> Vec<(f64, usize)> {
        let mut found = self.nearest(points.point(index), count.saturating_add(1));
        found.retain(|other| other.1 != index);
        found.truncate(count);
        found
    }

    fn search(
        &self,
        range: std::ops::Range<usize>,
        centre: &[f64],
        count: usize,
        found: &mut Vec<(f64, usize)>,
    ) {
        let reach =
            |found: &[(f64, usize)]| found.get(count - 1).map_or(f64::INFINITY, |last| last.0);
        let point = |at: usize| &self.coordinates[at * self.dimension..][..self.dimension];
        let middle = range.start + range.len() / 2;
        for at in if range.len() <= LEAF { range.clone() } else { middle..middle + 1 } {
            let square: f64 = point(at).iter().zip(centre).map(|(a, b)| (a - b) * (a - b)).sum();
            if square < reach(found) {
                found.insert(
                    found.partition_point(|other| other.0 <= square),
                    (square, self.indices[at]),
                );
                found.truncate(count);
            }
        }
        if range.len() > LEAF {
            let offset = centre[self.axes[middle]] - point(middle)[self.axes[middle]];
            let (low, high) = (range.start..middle, middle + 1..range.end);
            let (near, far) = if offset < 0.0 { (low, high) } else { (high, low) };
            self.search(near, centre, count, found);
            if offset * offset < reach(found) {
                self.search(far, centre, count, found);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn equals_sorting(values in prop::collection::vec(0u8..12, 4..600), dimension in 1usize..5, count in 0usize..30) {
            let rows = ndarray::Array2::from_shape_fn((values.len() / dimension, dimension), |(i, j)| f64::from(values[i * dimension + j]));
            let points = Points::new(rows.view()).unwrap();
            let mut squares: Vec<f64> = (1..points.len()).map(|k| points.squared_distance(k, points.point(0))).collect();
            squares.sort_by(f64::total_cmp);
            squares.truncate(count);
            let found = Tree::new(&points).neighbours(&points, 0, count);
            prop_assert_eq!(found.iter().map(|&(_, k)| points.squared_distance(k, points.point(0))).collect::<Vec<_>>(), squares);
        }
    }
}
