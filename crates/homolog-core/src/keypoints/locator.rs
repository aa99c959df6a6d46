//! Nearest neighbours in the plane.

use homolog_kernels::scan;

/// Points ordered by y, so that a search reads one band of them.
pub struct Locator {
    xs: Vec<f32>,
    ys: Vec<f32>,
    indices: Vec<u32>,
}

/// Carries the radius from one search to the next, where it is usually about right.
#[derive(Default)]
pub(super) struct Search {
    radius: f32,
    /// The bits of a squared distance, and an index.
    found: Vec<u64>,
}

impl Locator {
    pub fn new(points: impl IntoIterator<Item = [f32; 2]>) -> Self {
        let mut points: Vec<_> = points.into_iter().zip(0u32..).collect();
        points.sort_unstable_by(|a, b| a.0[1].total_cmp(&b.0[1]));
        let [xs, ys] = [0, 1].map(|axis| points.iter().map(|point| point.0[axis]).collect());
        Self { xs, ys, indices: points.iter().map(|point| point.1).collect() }
    }

    fn gather(&self, [x, y]: [f32; 2], radius: f32, found: &mut Vec<u64>) {
        let band = self.ys.partition_point(|&own| own - y < -radius)
            ..self.ys.partition_point(|&own| own - y <= radius);
        let points = [&self.xs[band.clone()], &self.ys[band.clone()]];
        scan::each_within(points, [x, y], radius, |square, k| {
            found.push(key(square, self.indices[band.start + k]))
        });
    }

    /// The indices of the points within `radius`, at most the `count` nearest, in no order.
    pub fn within(
        &self,
        centre: [f32; 2],
        radius: f32,
        count: usize,
    ) -> impl Iterator<Item = usize> + use<> {
        let mut found = Vec::new();
        self.gather(centre, radius, &mut found);
        keep_nearest(&mut found, count);
        found.into_iter().map(|key| key as u32 as usize)
    }

    /// The `count` nearest points, as rising indices, and the distance of the furthest.
    pub(super) fn nearest(
        &self,
        centre: [f32; 2],
        count: usize,
        search: &mut Search,
    ) -> (Vec<u32>, f32) {
        let Search { radius, found } = search;
        *radius = radius.clamp(1.0, 1e3);
        loop {
            found.clear();
            self.gather(centre, *radius, found);
            if found.len() >= count.min(self.xs.len()) || radius.is_infinite() {
                break;
            }
            *radius *= (1.3 * count as f32 / (found.len() + 1) as f32).sqrt().clamp(1.2, 3.0);
        }
        keep_nearest(found, count);
        let reach = f32::from_bits((found.iter().max().unwrap_or(&0) >> 32) as u32).sqrt();
        *radius = 1.2 * reach;
        let mut indices: Vec<u32> = found.iter().map(|&key| key as u32).collect();
        indices.sort_unstable();
        (indices, reach)
    }
}

/// Orders by distance, then index.
fn key(square: f32, index: u32) -> u64 {
    u64::from(square.to_bits()) << 32 | u64::from(index)
}

fn keep_nearest(keys: &mut Vec<u64>, count: usize) {
    if count < keys.len() {
        keys.select_nth_unstable(count);
        keys.truncate(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn equals_sorting(points in prop::collection::vec([0u8..40, 0u8..40], 1..150), count in 1usize..30, unit in prop::sample::select(vec![1.0f32, 1e6])) {
            let points: Vec<_> = points.iter().map(|point| point.map(|at| unit * f32::from(at))).collect();
            let (locator, mut search) = (Locator::new(points.iter().copied()), Search::default());
            for centre in points.iter().take(5) {
                let square = |k: u32| (points[k as usize][0] - centre[0]).powi(2) + (points[k as usize][1] - centre[1]).powi(2);
                let mut order: Vec<u32> = (0..points.len() as u32).collect();
                order.sort_by(|&a, &b| square(a).total_cmp(&square(b)));
                order.truncate(count);
                prop_assert_eq!(locator.within(*centre, 5.0, count).count(), order.iter().filter(|&&k| square(k) <= 25.0).count());
                order.sort_unstable();
                prop_assert_eq!(locator.nearest(*centre, count, &mut search).0, order);
            }
        }
    }
}
