//! Dense layers, run a block of rows at a time so that hidden values never leave the cache.

use crate::activation::Activation;
use crate::aligned::Aligned;
use crate::blocks;
use crate::packed::{HEIGHT, Packed, Rows, load, multiply, store};
use crate::tile::LANES;

const BLOCK: usize = 16 * HEIGHT;
/// In multiply-adds.
const WORTH_A_THREAD: usize = 1 << 21;

pub struct Layer {
    weight: Packed,
    bias: Vec<f32>,
    activation: Activation,
}

impl Layer {
    /// `weight` is outputs × inputs.
    pub fn new(weight: &[f32], bias: &[f32], activation: Activation) -> Self {
        let weight = Packed::transposed(Rows::new(weight, weight.len() / bias.len()));
        let mut bias = bias.to_vec();
        bias.resize(weight.panels() * LANES, 0.0);
        Self { weight, bias, activation }
    }

    /// The results, each padded with zeros to a multiple of sixteen. It uses one thread.
    pub fn padded(&self, x: Rows) -> Vec<f32> {
        let mut out = vec![0.0; x.count * self.bias.len()];
        self.apply(x, &mut out);
        out
    }

    fn apply(&self, x: Rows, out: &mut [f32]) {
        let (bias, all) = (&self.bias[..], (&self.weight, 0, 0..self.weight.panels()));
        let floor = self.activation.floor();
        with_simd!(simd => multiply(simd, x, all, #[inline(always)] |row, column, sums| {
            use fearless_simd::{f32x16, prelude::*};
            // Unlike a maximum, this lets NaN through to where it is noticed.
            let sums = sums + load(simd, bias, column);
            store(sums.simd_lt(floor).select(f32x16::splat(simd, floor), sums), out, row * bias.len() + column)
        }));
        self.activation.finish(&mut out[..x.count * bias.len()]);
    }
}

/// Shares the rows evenly among the threads that are worth waking. A row's result does not depend on its block.
fn block_height(rows: usize, layers: &[Layer]) -> usize {
    let weights: usize = layers.iter().map(|layer| layer.weight.depth * layer.bias.len()).sum();
    let threads = (rows * weights / WORTH_A_THREAD).clamp(1, rayon::current_num_threads());
    let blocks = rows.div_ceil(BLOCK).max(1).next_multiple_of(threads);
    rows.div_ceil(blocks).max(1).next_multiple_of(HEIGHT)
}

/// Applies the layers in turn to the `inputs` laid side by side.
pub fn perceptron(inputs: &[Rows], layers: &[Layer]) -> Vec<f32> {
    let (width, outputs) = (layers[0].weight.depth, layers[layers.len() - 1].weight.columns);
    let widest = layers.iter().map(|layer| layer.bias.len()).fold(width, usize::max);
    let mut out = vec![0.0; inputs[0].count * outputs];
    let height = block_height(inputs[0].count, layers);
    let scratch = || [(); 2].map(|()| Aligned::zeros(height * widest));
    blocks::map_in_order(
        out.chunks_mut(height * outputs).enumerate().collect(),
        scratch,
        |[from, to], (block, out)| {
            let (first, count) = (block * height, out.len() / outputs);
            for (row, mut joined) in (first..first + count).zip(from.chunks_mut(width)) {
                for input in inputs {
                    let (own, rest) = joined.split_at_mut(input.width);
                    own.copy_from_slice(input.row(row));
                    joined = rest;
                }
            }
            let mut stride = width;
            for layer in layers {
                let x = Rows::new(from, stride).part(0..count, 0..layer.weight.depth);
                layer.apply(x, to);
                std::mem::swap(from, to);
                stride = layer.bias.len();
            }
            out.chunks_mut(outputs)
                .zip(from.chunks(stride))
                .for_each(|(out, row)| out.copy_from_slice(&row[..outputs]));
        },
    );
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random_values;

    #[test]
    fn equals_plain_loops() {
        let centred =
            |count, seed| random_values(count, seed).iter().map(|v| v - 0.5).collect::<Vec<_>>();
        let (a, b) = (centred(200 * 3, 0), centred(200 * 5, 1));
        let weights = [(centred(21 * 8, 2), centred(21, 3)), (centred(2 * 21, 4), centred(2, 5))];
        let layers = [(0, Activation::Relu), (1, Activation::Identity)]
            .map(|(k, then)| Layer::new(&weights[k].0, &weights[k].1, then));
        let out = perceptron(&[Rows::new(&a, 3), Rows::new(&b, 5)], &layers);
        let plain = |x: Vec<f32>, (weight, bias): &(Vec<f32>, Vec<f32>)| -> Vec<f32> {
            let dot = |row: &[f32]| row.iter().zip(&x).map(|(w, x)| w * x).sum::<f32>();
            weight.chunks(x.len()).zip(bias).map(|(row, bias)| dot(row) + bias).collect()
        };
        for (i, found) in out.chunks(2).enumerate() {
            let hidden = plain([&a[3 * i..][..3], &b[5 * i..][..5]].concat(), &weights[0]);
            let wanted = plain(hidden.iter().map(|value| value.max(0.0)).collect(), &weights[1]);
            assert!(found.iter().zip(wanted).all(|(found, wanted)| (found - wanted).abs() < 1e-5));
        }
    }
}
