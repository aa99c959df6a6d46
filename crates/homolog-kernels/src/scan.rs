//! Reductions and searches over one slice.

use fearless_simd::{f32x16, f64x8, prelude::*};

use crate::Real;
use crate::real::widen;

/// The largest value, or −∞ if there is none.
pub fn max(values: &[f32]) -> f32 {
    with_simd!(simd => {
        let (chunks, tail) = values.as_chunks::<16>();
        let mut top = f32x16::splat(simd, f32::NEG_INFINITY);
        for chunk in chunks {
            top = top.max(f32x16::load_array_ref(simd, chunk));
        }
        tail.iter().copied().fold(top.reduce_max(), f32::max)
    })
}

/// Σ a·b, accumulated in `f64`.
pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    with_simd!(simd => {
        let ((a_chunks, a_tail), (b_chunks, b_tail)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
        let mut sum = f64x8::splat(simd, 0.0);
        for (a, b) in a_chunks.iter().zip(b_chunks) {
            sum += widen(simd, a) * widen(simd, b);
        }
        let tail = a_tail.iter().zip(b_tail).map(|(&a, &b)| f64::from(a) * f64::from(b));
        sum.reduce_sum() + tail.sum::<f64>()
    })
}

/// Σ |a − b|, or Σ |a| without `b`, accumulated in `f64`.
pub fn l1_distance(a: &[f32], b: Option<&[f32]>) -> f64 {
    let (b, share) = b.map_or((a, 0.0), |b| (b, 1.0));
    with_simd!(simd => {
        let ((a_chunks, a_tail), (b_chunks, b_tail)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
        let mut sum = f64x8::splat(simd, 0.0);
        for (a, b) in a_chunks.iter().zip(b_chunks) {
            sum += (widen(simd, a) - widen(simd, b) * share).abs();
        }
        let tail = a_tail.iter().zip(b_tail).map(|(&a, &b)| f64::from(a) - f64::from(b) * share);
        sum.reduce_sum() + tail.map(f64::abs).sum::<f64>()
    })
}

/// The largest finite magnitude among `sign·values`; `None` if one of them is NaN or −∞.
pub fn finite_magnitude<T: Real>(values: &[T], sign: f64) -> Option<f64> {
    with_simd!(simd => {
        let (chunks, tail) = values.as_chunks::<8>();
        let zero = f64x8::splat(simd, 0.0);
        let (mut top, mut valid) = (zero, zero.simd_eq(zero));
        let mut last = [T::ZERO; 8];
        for (last, &value) in last.iter_mut().zip(tail) {
            *last = value;
        }
        for part in [chunks, &[last]] {
            for chunk in part {
                let value = widen(simd, chunk) * sign;
                valid &= value.simd_gt(f64::NEG_INFINITY);
                top = top.max(value.simd_lt(f64::INFINITY).select(value.abs(), zero));
            }
        }
        valid.all_true().then(|| top.reduce_max())
    })
}

/// Scales to length one, unless all are zero.
pub fn normalise(values: &mut [f32]) {
    let factor = dot(values, values).sqrt().max(1e-35).recip() as f32;
    with_simd!(_ => for value in values {
        *value *= factor;
    })
}

/// Adds `values` to `out`.
pub fn add(out: &mut [f32], values: &[f32]) {
    with_simd!(_ => for (out, value) in out.iter_mut().zip(values) {
        *out += value;
    })
}

/// How many values lie above `threshold`.
pub fn count_above(values: &[f32], threshold: f32) -> usize {
    with_simd!(simd => {
        let (chunks, tail) = values.as_chunks::<16>();
        let mut count = tail.iter().filter(|&&value| value > threshold).count();
        for chunk in chunks {
            count += f32x16::load_array_ref(simd, chunk).simd_gt(threshold).to_bitmask().count_ones() as usize;
        }
        count
    })
}

/// Appends the positions of the values above `threshold`.
pub fn positions_above(values: &[f32], threshold: f32, out: &mut Vec<u32>) {
    with_simd!(simd => {
        for (word, block) in values.chunks(64).enumerate() {
            let (chunks, tail) = block.as_chunks::<16>();
            let mut bits = 0;
            for (c, chunk) in chunks.iter().enumerate() {
                bits |= f32x16::load_array_ref(simd, chunk).simd_gt(threshold).to_bitmask() << (16 * c);
            }
            for (t, &value) in tail.iter().enumerate() {
                bits |= u64::from(value > threshold) << (16 * chunks.len() + t);
            }
            out.extend(set_bits(bits).map(|bit| (64 * word + bit) as u32));
        }
    })
}

/// Calls `visit(squared distance, position)` for each of the points within `radius` of `centre`.
pub fn each_within(
    [xs, ys]: [&[f32]; 2],
    centre: [f32; 2],
    radius: f32,
    mut visit: impl FnMut(f32, usize),
) {
    with_simd!(simd => {
        let ((x_chunks, _), (y_chunks, _)) = (xs.as_chunks::<16>(), ys.as_chunks::<16>());
        for (c, (x, y)) in x_chunks.iter().zip(y_chunks).enumerate() {
            let (x, y) = (f32x16::load_array_ref(simd, x) - centre[0], f32x16::load_array_ref(simd, y) - centre[1]);
            let squares = x * x + y * y;
            set_bits(squares.simd_le(radius * radius).to_bitmask()).for_each(|k| visit(squares.as_slice()[k], 16 * c + k));
        }
        for (k, (x, y)) in xs.iter().zip(ys).enumerate().skip(16 * x_chunks.len()) {
            let square = (x - centre[0]).powi(2) + (y - centre[1]).powi(2);
            if square <= radius * radius {
                visit(square, k);
            }
        }
    })
}

/// The positions of the bits that are set, rising.
#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        (bits != 0).then(|| {
            let lowest = bits.trailing_zeros() as usize;
            bits &= bits - 1;
            lowest
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn reductions_equal_plain_loops() {
        for count in [0, 5, 64, 151] {
            let (a, b) = (random_values(count, 1), random_values(count, 2));
            let pairs = || a.iter().zip(&b).map(|(&a, &b)| (f64::from(a), f64::from(b)));
            assert_eq!(max(&a), a.iter().copied().fold(f32::NEG_INFINITY, f32::max));
            assert!((dot(&a, &b) - pairs().map(|(a, b)| a * b).sum::<f64>()).abs() < 1e-9);
            let distance: f64 = pairs().map(|(a, b)| (a - b).abs()).sum();
            assert!((l1_distance(&a, Some(&b)) - distance).abs() < 1e-9);
            assert!((l1_distance(&a, None) - pairs().map(|(a, _)| a).sum::<f64>()).abs() < 1e-9);
            let mut found = Vec::new();
            positions_above(&a, 0.7, &mut found);
            assert_eq!(count_above(&a, 0.7), found.len());
            let mut near = Vec::new();
            each_within([&a, &b], [0.5, 0.25], 0.4, |_, k| near.push(k));
            assert!(
                near.into_iter().eq((0..count).filter(|&k| (a[k] - 0.5).hypot(b[k] - 0.25) <= 0.4))
            );
            let mut sums = a.clone();
            add(&mut sums, &b);
            assert!(sums.iter().zip(a.iter().zip(&b)).all(|(sum, (a, b))| *sum == a + b));
            assert_eq!(
                found,
                (0..count as u32).filter(|&i| a[i as usize] > 0.7).collect::<Vec<_>>()
            );
        }
    }

    #[test]
    fn magnitude_skips_forbidden_and_rejects_invalid_values() {
        for at in [2, 10] {
            let mut values = [-3.0; 11];
            values[at] = f64::INFINITY;
            assert_eq!(finite_magnitude(&values, 1.0), Some(3.0));
            assert_eq!(finite_magnitude(&values, -1.0), None);
            values[at] = f64::NAN;
            assert_eq!(finite_magnitude(&values, 1.0), None);
        }
    }
}
