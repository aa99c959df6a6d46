//! How many points of two small sets in space lie on top of each other.

use fearless_simd::{f32x16, prelude::*};

use crate::tile::LANES;

/// The coordinates of sixteen points, by axis.
pub type Patch = [[f32; LANES]; 3];

/// Calls `emit` with each label of `theirs` and two scores: as it is, and mirrored in the last axis. Each of our first
/// `count` points adds one less its squared distance to their nearest in units of `reach`, if that is positive.
#[allow(clippy::needless_range_loop)]
pub fn scores<'a, L>(
    ours: &Patch,
    count: usize,
    theirs: impl Iterator<Item = (L, &'a Patch)>,
    reach: f32,
    mut emit: impl FnMut(L, [f32; 2]),
) {
    let counted: [f32; LANES] = std::array::from_fn(|k| f32::from(k < count));
    with_simd!(simd => for (label, other) in theirs {
        let [x, y, z] = [f32x16::load_array_ref(simd, &ours[0]), f32x16::load_array_ref(simd, &ours[1]), f32x16::load_array_ref(simd, &ours[2])];
        let mut nearest = [f32x16::splat(simd, reach * reach); 2];
        for k in 0..LANES {
            let (across, along, above, below) = (x - other[0][k], y - other[1][k], z - other[2][k], z + other[2][k]);
            let flat = across.mul_add(across, along * along);
            nearest = [nearest[0].min(above.mul_add(above, flat)), nearest[1].min(below.mul_add(below, flat))];
        }
        let weights = f32x16::load_array_ref(simd, &counted) * (reach * reach).recip();
        let gaps = [(nearest[0] * weights).reduce_sum(), (nearest[1] * weights).reduce_sum()];
        emit(label, gaps.map(|gap| count as f32 - gap));
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn equals_plain_loops() {
        let patch = |seed: u64| -> Patch {
            [0, 1, 2]
                .map(|axis| std::array::from_fn(|k| random_values(LANES, seed + axis)[k] - 0.5))
        };
        let (ours, theirs, mut found) = (patch(0), patch(3), [f32::NAN; 2]);
        scores(&ours, 10, [((), &theirs)].into_iter(), 0.3, |(), own| found = own);
        for (found, signs) in found.into_iter().zip([[1.0, 1.0, 1.0], [1.0, 1.0, -1.0]]) {
            let fit = |i: usize, k: usize| {
                1.0 - (0..3)
                    .map(|axis| (ours[axis][i] - signs[axis] * theirs[axis][k]).powi(2))
                    .sum::<f32>()
                    / 0.09
            };
            let wanted: f32 =
                (0..10).map(|i| (0..LANES).map(|k| fit(i, k)).fold(0.0, f32::max)).sum();
            assert!(wanted > 1.0 && (found - wanted).abs() < 1e-4);
        }
    }
}
