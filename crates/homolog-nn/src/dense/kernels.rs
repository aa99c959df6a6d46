//! A tiled product and a one-pass logarithmic sum, for tensors with any strides.

use burn::backend::Wgpu;
use burn::backend::wgpu::CubeTensor;
use cubecl::calculate_cube_count_elemwise;
use cubecl::prelude::*;

use crate::tensor::{Matrix, primitive};

type Stack<const D: usize> = burn::tensor::Tensor<D>;

/// A group of `SIDE`² threads computes a `TILE`² block of a product, `SIDE` terms at a time.
const SIDE: usize = 16;
const OWN: usize = 4;
const TILE: usize = SIDE * OWN;
/// One more than a tile, so that a column of it lies in different banks.
const PITCH: usize = TILE + 1;
const THREADS: usize = SIDE * SIDE;
/// So many threads share one sum.
const LANES: usize = 32;
const SUMS: usize = THREADS / LANES;

/// What the third tensor of a product is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extra {
    Unused,
    /// It is added to the result.
    Added,
    /// One for each row. The left factor is exp(a − these).
    LogTotals,
}

/// The last two axes are `axis` and the next. With `by_rows`, neighbouring threads read along a row of `b`.
#[cube(launch)]
fn multiply(
    a: &Tensor<f32>,
    b: &Tensor<f32>,
    extra: &Tensor<f32>,
    out: &mut Tensor<f32>,
    #[comptime] axis: usize,
    #[comptime] by_rows: bool,
    #[comptime] adds: bool,
    #[comptime] exponentiates: bool,
) {
    let next = comptime![axis + 1];
    let rows = a.shape(axis);
    let depth = a.shape(next);
    let columns = b.shape(next);
    let across = columns.div_ceil(TILE);
    let down = rows.div_ceil(TILE);
    let first_column = CUBE_POS % across * TILE;
    let first_row = CUBE_POS / across % down * TILE;
    let layer = CUBE_POS / (across * down);
    let is_spare = layer > (out.shape(0) - 1) * axis;
    let x = UNIT_POS as usize % SIDE;
    let y = UNIT_POS as usize / SIDE;
    let a_start = layer * a.stride(0);
    let b_start = layer * b.stride(0);
    let a_down = a.stride(axis);
    let a_across = a.stride(next);
    let b_down = b.stride(axis);
    let b_across = b.stride(next);
    let mut b_term = x;
    let mut b_column = y;
    if by_rows {
        b_term = y;
        b_column = x;
    }
    let mut left = Shared::<[f32]>::new_slice(comptime![SIDE * PITCH]);
    let mut right = Shared::<[f32]>::new_slice(comptime![SIDE * PITCH]);
    let mut sums = Array::<f32>::new(comptime![OWN * OWN]);
    let mut totals = Array::<f32>::new(OWN);
    let mut ahead = Array::<f32>::new(comptime![2 * OWN]);
    #[unroll]
    for i in 0..OWN {
        #[unroll]
        for j in 0..OWN {
            sums[i * OWN + j] = 0.0f32;
        }
        if exponentiates {
            let row = (first_row + y + i * SIDE).min(rows - 1);
            totals[i] = extra[layer * extra.stride(0) + row * extra.stride(axis)];
        }
    }
    // Each round starts to load its terms, and meanwhile multiplies those of the round before.
    for round in 0..depth.div_ceil(SIDE) + 1 {
        let own = round * SIDE + x;
        let other = round * SIDE + b_term;
        #[unroll]
        for i in 0..OWN {
            let row = (first_row + y + i * SIDE).min(rows - 1);
            let column = (first_column + b_column + i * SIDE).min(columns - 1);
            ahead[i] = a[a_start + row * a_down + own.min(depth - 1) * a_across];
            ahead[OWN + i] = b[b_start + other.min(depth - 1) * b_down + column * b_across];
        }
        if round > 0 {
            #[unroll]
            for term in 0..SIDE {
                #[unroll]
                for i in 0..OWN {
                    let factor = left[term * PITCH + y * OWN + i];
                    #[unroll]
                    for j in 0..OWN {
                        sums[i * OWN + j] += factor * right[term * PITCH + x + j * SIDE];
                    }
                }
            }
        }
        sync_cube();
        #[unroll]
        for i in 0..OWN {
            let mut value = ahead[i];
            if exponentiates {
                value = (value - totals[i]).exp();
            }
            left[x * PITCH + y * OWN + i] = select(own < depth, value, 0.0f32);
            right[b_term * PITCH + b_column + i * SIDE] =
                select(other < depth, ahead[OWN + i], 0.0f32);
        }
        sync_cube();
    }
    #[unroll]
    for i in 0..OWN {
        #[unroll]
        for j in 0..OWN {
            let row = first_row + y + i * SIDE;
            let column = first_column + x + j * SIDE;
            if row < rows && column < columns && !is_spare {
                let mut sum = sums[i * OWN + j];
                if adds {
                    sum += extra[row * extra.stride(axis) + column * extra.stride(next)];
                }
                let place =
                    layer * out.stride(0) + row * out.stride(axis) + column * out.stride(next);
                out[place] = sum;
            }
        }
    }
}

#[cube(launch)]
fn sum_in_logs(
    x: &Tensor<f32>,
    shifts: &Tensor<f32>,
    out: &mut Tensor<f32>,
    #[comptime] axis: usize,
    #[comptime] is_shifted: bool,
) {
    let kept = comptime![1 - axis];
    // Neighbouring threads read along a row, whichever way the sum goes.
    let mut lane = UNIT_POS as usize % LANES;
    let mut own = UNIT_POS as usize / LANES;
    if comptime![axis == 0] {
        lane = UNIT_POS as usize / SUMS;
        own = UNIT_POS as usize % SUMS;
    }
    let line = CUBE_POS * SUMS + own;
    let start = line.min(x.shape(kept) - 1) * x.stride(kept);
    let step = x.stride(axis);
    let shift_step = shifts.stride(axis);
    let length = x.shape(axis);
    let mut top = f32::new(-3e38f32);
    let mut sum = 0.0f32;
    let mut values = Array::<f32>::new(SUMS);
    for round in 0..length.div_ceil(THREADS) {
        let before = top;
        #[unroll]
        for k in 0..SUMS {
            let at = round * THREADS + k * LANES + lane;
            let mut value = x[start + at.min(length - 1) * step];
            if is_shifted {
                value += shifts[at.min(length - 1) * shift_step];
            }
            values[k] = select(at < length, value, -3e38f32);
            top = max(top, values[k]);
        }
        sum *= (before - top).exp();
        #[unroll]
        for k in 0..SUMS {
            sum += (values[k] - top).exp();
        }
    }
    let mut tops = Shared::<[f32]>::new_slice(THREADS);
    let mut sums = Shared::<[f32]>::new_slice(THREADS);
    tops[lane * SUMS + own] = top;
    sums[lane * SUMS + own] = sum;
    sync_cube();
    if lane == 0 && line < x.shape(kept) {
        let mut total = 0.0f32;
        for other in 0..LANES {
            top = max(top, tops[other * SUMS + own]);
        }
        for other in 0..LANES {
            total += sums[other * SUMS + own] * (tops[other * SUMS + own] - top).exp();
        }
        let place = line * out.stride(kept);
        out[place] = total.ln() + top;
    }
}

fn groups(like: &CubeTensor, count: usize) -> (CubeCount, CubeDim) {
    let group = CubeDim::new_1d(THREADS as u32);
    (calculate_cube_count_elemwise(&like.client, count * THREADS, group), group)
}

pub(super) fn product<const D: usize>(a: Stack<D>, b: Stack<D>) -> Stack<D> {
    product_with(a, b.clone(), b, Extra::Unused)
}

pub(super) fn product_with<const D: usize>(
    a: Stack<D>,
    b: Stack<D>,
    extra: Stack<D>,
    role: Extra,
) -> Stack<D> {
    let mut shape = a.dims();
    shape[D - 1] = b.dims()[D - 1];
    let out = primitive(Stack::<D>::empty(shape, &a.device()));
    let tiles = shape
        .iter()
        .enumerate()
        .map(|(axis, &size)| if axis + 2 < D { size } else { size.div_ceil(TILE) });
    let ((count, group), [a, b, extra]) =
        (groups(&out, tiles.product()), [a, b, extra].map(primitive));
    let by_rows = b.meta.strides()[D - 1] == 1;
    let [a, b, extra, written] = [a, b, extra, out.clone()].map(CubeTensor::into_tensor_arg);
    multiply::launch(
        &out.client,
        count,
        group,
        a,
        b,
        extra,
        written,
        D - 2,
        by_rows,
        role == Extra::Added,
        role == Extra::LogTotals,
    );
    Stack::from_primitive::<Wgpu>(out)
}

pub(super) fn log_sum(x: Matrix, shifts: Option<&Matrix>, axis: usize) -> Matrix {
    let mut shape = x.dims();
    shape[axis] = 1;
    let out = primitive(Matrix::empty(shape, &x.device()));
    let (count, group) = groups(&out, shape[1 - axis].div_ceil(SUMS));
    let [x, line] = [&x, shifts.unwrap_or(&x)].map(|own| primitive(own.clone()).into_tensor_arg());
    sum_in_logs::launch(
        &out.client,
        count,
        group,
        x,
        line,
        out.clone().into_tensor_arg(),
        axis,
        shifts.is_some(),
    );
    Matrix::from_primitive::<Wgpu>(out)
}
