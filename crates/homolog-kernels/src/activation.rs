//! What follows a layer's sums.

use std::sync::Arc;

use fearless_simd::{f32x16, prelude::*};

use crate::exp::exp_f32;
use crate::tile::LANES;

#[derive(Clone)]
pub enum Activation {
    Identity,
    Relu,
    /// Klambauer, Unterthiner, Mayr and Hochreiter 2017.
    Selu,
    /// Layer normalisation with this gain and shift, and then the exact GELU.
    NormGelu(Arc<[Vec<f32>; 2]>),
}

/// Added to the variance of a normalised row.
pub const NORM_EPSILON: f32 = 1e-5;

#[inline(always)]
pub(crate) fn selu<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    const SCALE: f32 = 1.050_701;
    const DEPTH: f32 = 1.758_099_3;
    x.simd_lt(0.0).select(exp_f32(simd, x.min(0.0)).mul_add(DEPTH, -DEPTH), x * SCALE)
}

/// x·Φ(x), with the tail of Φ from Abramowitz and Stegun's 7.1.26, which is within 1e-7.
#[inline(always)]
fn gelu<S: Simd>(simd: S, x: f32x16<S>) -> f32x16<S> {
    const TERMS: [f32; 5] = [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6];
    let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let t = f32x16::splat(simd, 1.0) / z.mul_add(0.327_591_1, 1.0);
    let mut series = f32x16::splat(simd, 0.0);
    for term in TERMS {
        series = series.mul_add(t, term);
    }
    let tail = series * t * exp_f32(simd, -(z * z)) * 0.5 * x;
    x.simd_lt(0.0).select(tail, x - tail)
}

impl Activation {
    /// A ReLU is a floor, which a kernel applies while the sums are in registers.
    pub(crate) fn floor(&self) -> f32 {
        if matches!(self, Self::Relu) { 0.0 } else { f32::NEG_INFINITY }
    }

    /// Does the rest, on rows that are padded with zeros to sixteens.
    pub(crate) fn finish(&self, values: &mut [f32]) {
        match self {
            Self::Identity | Self::Relu => {}
            Self::Selu => with_simd!(simd => for chunk in values.as_chunks_mut().0 {
                selu(simd, f32x16::load_array_ref(simd, chunk)).store_array(chunk);
            }),
            Self::NormGelu(affine) => {
                let [gain, shift] = &**affine;
                with_simd!(simd => for row in values.chunks_mut(gain.len().next_multiple_of(LANES)) {
                    normalise(simd, row, gain, shift);
                    for chunk in row.as_chunks_mut().0 {
                        gelu(simd, f32x16::load_array_ref(simd, chunk)).store_array(chunk);
                    }
                })
            }
        }
    }
}

#[inline(always)]
fn normalise<S: Simd>(simd: S, row: &mut [f32], gain: &[f32], shift: &[f32]) {
    let [mut sum, mut squares] = [f32x16::splat(simd, 0.0); 2];
    for chunk in row.as_chunks().0 {
        sum += f32x16::load_array_ref(simd, chunk);
    }
    let mean = sum.reduce_sum() / gain.len() as f32;
    for value in &mut row[..gain.len()] {
        *value -= mean;
    }
    for chunk in row.as_chunks().0 {
        let centred = f32x16::load_array_ref(simd, chunk);
        squares = centred.mul_add(centred, squares);
    }
    let factor = (squares.reduce_sum() / gain.len() as f32 + NORM_EPSILON).sqrt().recip();
    for (value, (gain, shift)) in row.iter_mut().zip(gain.iter().zip(shift)) {
        *value = *value * factor * gain + shift;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_their_tables() {
        let mut values = [0.0; LANES];
        values[..3].copy_from_slice(&[-1.0, 2.0, -90.0]);
        Activation::Selu.finish(&mut values);
        let wanted = [-1.111_330_7, 2.101_402, -1.758_099_3, 0.0];
        assert!(values.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-6), "{values:?}");

        // These normalise to -1 and 1.
        values = [0.0; LANES];
        values[..2].copy_from_slice(&[100.0, 300.0]);
        Activation::NormGelu([vec![1.0, 2.0], vec![0.0, 0.5]].into()).finish(&mut values);
        let wanted = [-0.158_655_26, 2.484_476, 0.0];
        assert!(values.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-6), "{values:?}");
    }
}
