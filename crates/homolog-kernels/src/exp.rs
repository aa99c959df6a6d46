//! The exponential, to a relative error of 3e-7 in `f32` and 1e-15 in `f64`.
//!
//! Arguments must be at most 80. Those below [`Real::EXP_CUTOFF`], and NaN, give zero.

use std::f64::consts::{LN_2, LOG2_E};

use fearless_simd::{f32x16, f64x8, prelude::*};

use crate::{Real, scan};

/// Defines exp(x) = 2ᵏ·exp(r), where r = x − k·ln 2 is small enough for a short Taylor series.
macro_rules! define_exp {
    ($name:ident, $float:ty, $vector:ident, $degree:expr) => {
        #[inline(always)]
        pub(crate) fn $name<S: Simd>(simd: S, x: $vector<S>) -> $vector<S> {
            const MANTISSA: u32 = <$float>::MANTISSA_DIGITS - 1;
            // Adding this rounds to an integer and leaves the biased exponent in the low bits.
            const ROUND: $float =
                (3u64 << (MANTISSA - 1)) as $float + (<$float>::MAX_EXP - 1) as $float;
            // ln 2 in two parts, the first so short that k times it is exact.
            const HIGH: f64 = 355.0 / 512.0;
            const LOW: f64 = (LN_2 - HIGH) + 2.319_046_813_846_299_6e-17;
            const TAYLOR: [$float; $degree + 1] = {
                let (mut terms, mut k) = ([1.0; $degree + 1], 1);
                while k <= $degree {
                    terms[k] = terms[k - 1] / k as $float;
                    k += 1;
                }
                terms
            };
            let rounded = x.mul_add(LOG2_E as $float, ROUND);
            let k = rounded - ROUND;
            let r = k.mul_add(-LOW as $float, k.mul_add(-HIGH as $float, x));
            let mut series = $vector::splat(simd, TAYLOR[$degree]);
            for term in (0..$degree).rev() {
                series = series.mul_add(r, TAYLOR[term]);
            }
            let power = $vector::from_bits(rounded.to_bits() << MANTISSA);
            let in_range = x.simd_gt(<$float as Real>::EXP_CUTOFF as $float);
            in_range.select(series * power, $vector::splat(simd, 0.0))
        }
    };
}

define_exp!(exp_f32, f32, f32x16, 6);
define_exp!(exp_f64, f64, f64x8, 12);

#[inline(always)]
pub(crate) fn exp_slice<S: Simd, T: Real>(simd: S, values: &mut [T]) {
    let mut chunks = values.chunks_exact_mut(T::Vector::<S>::LEN);
    for chunk in &mut chunks {
        T::exp_lanes(simd, T::Vector::<S>::from_slice(simd, chunk)).store_slice(chunk);
    }
    let tail = chunks.into_remainder();
    if !tail.is_empty() {
        let mut lanes = T::Vector::<S>::splat(simd, T::ZERO);
        lanes.as_mut_slice()[..tail.len()].copy_from_slice(tail);
        tail.copy_from_slice(&T::exp_lanes(simd, lanes).as_slice()[..tail.len()]);
    }
}

/// Replaces each value by its exponential.
pub fn exp_in_place<T: Real>(values: &mut [T]) {
    with_simd!(simd => exp_slice(simd, values))
}

/// The softmax of each row, in place. Returns the logarithm of each row's sum of exponentials.
pub fn softmax(rows: &mut [f32], width: usize) -> Vec<f32> {
    let mut tops: Vec<f32> = rows.chunks_exact(width).map(scan::max).collect();
    for (row, top) in rows.chunks_exact_mut(width).zip(&tops) {
        row.iter_mut().for_each(|value| *value -= top);
    }
    exp_in_place(rows);
    for (row, top) in rows.chunks_exact_mut(width).zip(&mut tops) {
        let total = scan::l1_distance(row, None) as f32;
        row.iter_mut().for_each(|value| *value *= total.recip());
        *top += total.ln();
    }
    tops
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worst_error<T: Real>() -> f64 {
        let span = 80.0 - T::EXP_CUTOFF;
        let inputs: Vec<T> =
            (1..10_003).map(|k| T::from_f64(T::EXP_CUTOFF + span * k as f64 / 10_003.0)).collect();
        let mut outputs = inputs.clone();
        exp_in_place(&mut outputs);
        let errors = inputs.iter().zip(outputs).map(|(x, y)| y.to_f64() / x.to_f64().exp() - 1.0);
        errors.fold(0.0, |worst, error| error.abs().max(worst))
    }

    #[test]
    fn stays_within_the_stated_error() {
        assert!(worst_error::<f32>() < 3e-7, "{}", worst_error::<f32>());
        assert!(worst_error::<f64>() < 1e-15, "{}", worst_error::<f64>());
    }

    #[test]
    fn softmax_survives_large_scores() {
        let mut rows = [0.0, 3f32.ln(), 500.0, 500.0];
        let totals = softmax(&mut rows, 2);
        let wanted = [0.25, 0.75, 0.5, 0.5, 4f32.ln(), 500.0 + 2f32.ln()];
        assert!(rows.iter().chain(&totals).zip(wanted).all(|(a, b)| (a / b - 1.0).abs() < 1e-6));
    }

    #[test]
    fn flushes_tiny_results_to_zero() {
        let mut values = [f32::NEG_INFINITY, -1e30, -61.0, f32::NAN, 0.0];
        exp_in_place(&mut values);
        assert_eq!(values, [0.0, 0.0, 0.0, 0.0, 1.0]);
    }
}
