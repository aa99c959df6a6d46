//! Polynomials of a sparse symmetric operator L, by the recurrence Tₖ = 2·L·Tₖ₋₁ − Tₖ₋₂.
//!
//! Only two terms exist at a time, and each band of rows is used while it is still in the cache. A
//! signal has a row for each node. Several signals on one graph follow each other.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use fearless_simd::{f32x4, f32x16, prelude::*};

use crate::aligned::Aligned;
use crate::memory::prefetch;
use crate::product::Csr;
use crate::tile::LANES;
use crate::{blocks, scan};

/// Rows that are used together.
const BAND: usize = 256;
const AHEAD: usize = 48;
/// Multiplications below which a term is not shared among threads.
const SHARED_FROM: usize = 1 << 22;

/// Asked between terms. Once it says yes, the results are left unfinished.
pub type Stop<'a> = &'a (dyn Fn() -> bool + Sync);

/// The last two terms of the recurrence.
struct Recurrence<'a> {
    operator: &'a Csr,
    width: usize,
    /// The width, rounded up to whole vectors.
    stride: usize,
    /// Rows in each thread's task.
    height: usize,
    terms: [Aligned; 2],
}

/// Some rows of the newest term.
struct Band<'a> {
    /// Among all rows, and among those of the task.
    rows: Range<usize>,
    offset: usize,
    values: MatMut<'a, f32>,
}

impl<'a> Recurrence<'a> {
    /// Each row also costs `work` multiplications in the caller's products.
    fn new(operator: &'a Csr, width: usize, work: usize) -> Self {
        let stride = match width {
            1 => 1,
            ..=12 => width.next_multiple_of(4),
            _ => width.next_multiple_of(LANES),
        };
        let total = operator.size() * work + 8 * operator.values.len() * stride.max(LANES);
        let tasks = (2 * total / SHARED_FROM).isqrt().clamp(1, 32).next_power_of_two();
        let height = operator.size().div_ceil(if total < SHARED_FROM { 1 } else { tasks.max(2) });
        let terms = [(); 2].map(|()| Aligned::scattered(operator.size() * stride));
        Self { operator, width, stride, height: height.max(1), terms }
    }

    /// Makes `factor`·L·newest − `kept`·oldest the newest term, and has `visit` use or change each band.
    /// Each task also gets its own rows of `side`, and `sums` values that are added up over the tasks.
    fn advance(
        &mut self,
        [factor, kept]: [f32; 2],
        (side, sums): (&mut [f32], &mut [f32]),
        visit: impl Fn(Band, &mut [f32], &mut [f32]) + Sync,
    ) {
        let Self { operator, width, stride, height, .. } = *self;
        let count = sums.len();
        let [newest, oldest] = &mut self.terms;
        let mut sides = side.chunks_mut((side.len() / operator.size() * height).max(1));
        let tasks = oldest.chunks_mut(height * stride).enumerate();
        let tasks = tasks.map(|(k, rows)| (k * height, rows, sides.next().unwrap_or_default()));
        let parts = blocks::map(tasks.collect(), |(first, rows, side)| {
            let mut own = vec![0.0; count];
            for (offset, band) in (0..).step_by(BAND).zip(rows.chunks_mut(BAND * stride)) {
                let rows = first + offset..first + offset + band.len() / stride;
                if factor == 0.0 {
                    band.fill(0.0);
                } else {
                    step(operator, rows.start, [factor, kept], newest, band, stride);
                }
                let values = MatMut::from_row_major_slice_mut(band, rows.len(), stride);
                visit(Band { rows, offset, values: values.subcols_mut(0, width) }, side, &mut own);
            }
            own
        });
        parts.iter().for_each(|part| scan::add(sums, part));
        self.terms.swap(0, 1);
    }

    /// Shows `visit` the bands of Tₖ(L)·x for each k below `count`, with `sums` split evenly among them.
    fn expand(
        &mut self,
        (x, count, stop): (&[f32], usize, Stop),
        (side, sums): (&mut [f32], &mut [f32]),
        visit: impl Fn(usize, Band, &mut [f32], &mut [f32]) + Sync,
    ) {
        let (x, share) = (matrix(x, self.width), sums.len() / count);
        for k in (0..count).take_while(|_| !stop()) {
            let factors = [k.min(2) as f32, f32::from(k > 1)];
            self.advance(
                factors,
                (side, &mut sums[k * share..][..share]),
                |mut band, side, sums| {
                    if k == 0 {
                        band.values.copy_from(x.subrows(band.rows.start, band.rows.len()));
                    }
                    visit(k, band, side, sums)
                },
            );
        }
    }
}

impl Band<'_> {
    /// The same rows of a whole signal.
    fn of<'b>(&self, signal: &'b [f32], width: usize) -> MatRef<'b, f32> {
        matrix(&signal[self.rows.start * width..self.rows.end * width], width)
    }

    /// The same rows of a task's side.
    fn beside<'b>(&self, side: &'b mut [f32], width: usize) -> MatMut<'b, f32> {
        matrix_mut(&mut side[self.offset * width..][..self.rows.len() * width], width)
    }
}

fn matrix(values: &[f32], width: usize) -> MatRef<'_, f32> {
    MatRef::from_row_major_slice(values, values.len() / width, width)
}

fn matrix_mut(values: &mut [f32], width: usize) -> MatMut<'_, f32> {
    MatMut::from_row_major_slice_mut(values, values.len() / width, width)
}

fn add_product(out: MatMut<f32>, a: MatRef<f32>, b: MatRef<f32>) {
    matmul(out.transpose_mut(), Accum::Add, b.transpose(), a.transpose(), 1.0, Par::Seq);
}

/// Sets `out`, the rows from `first` on, to `factor`·L·x − `kept`·`out`.
fn step(
    operator: &Csr,
    first: usize,
    factors: [f32; 2],
    x: &[f32],
    out: &mut [f32],
    stride: usize,
) {
    let rows = out.chunks_exact_mut(stride).zip(first..).map(|(out, i)| (operator.row(i), out));
    // Rows of a large signal are fetched some entries ahead of their use.
    let ahead =
        operator.columns.get(operator.offsets[first] + AHEAD..).filter(|_| x.len() > 1 << 18);
    let x = (x, ahead.unwrap_or_default());
    with_simd!(simd => match stride {
        1 => for ((columns, weights), out) in rows {
            let sum: f32 = columns.iter().zip(weights).map(|(&j, w)| w * x.0[j as usize]).sum();
            out[0] = factors[0] * sum - factors[1] * out[0];
        },
        ..LANES => strips::<_, f32x4<_>, 1>(simd, rows, factors, x),
        _ if stride.is_multiple_of(4 * LANES) => strips::<_, f32x16<_>, 4>(simd, rows, factors, x),
        _ if stride.is_multiple_of(2 * LANES) => strips::<_, f32x16<_>, 2>(simd, rows, factors, x),
        _ => strips::<_, f32x16<_>, 1>(simd, rows, factors, x),
    })
}

#[inline(always)]
fn strips<'a, S: Simd, V: SimdFloat<S, Element = f32>, const COUNT: usize>(
    simd: S,
    rows: impl Iterator<Item = ((&'a [u32], &'a [f32]), &'a mut [f32])>,
    [factor, kept]: [f32; 2],
    (x, mut ahead): (&[f32], &[u32]),
) {
    let width = COUNT * V::LEN;
    for ((columns, weights), out) in rows {
        let stride = out.len();
        for (strip, out) in out.chunks_exact_mut(width).enumerate() {
            let mut sums = [V::splat(simd, 0.0); COUNT];
            for (entry, (&j, &weight)) in columns.iter().zip(weights).enumerate() {
                if let Some(&later) = ahead.get(entry) {
                    (0..COUNT).for_each(|k| {
                        prefetch(x, later as usize * stride + strip * width + k * V::LEN)
                    });
                }
                let row = &x[j as usize * stride + strip * width..][..width];
                for (sum, values) in sums.iter_mut().zip(row.chunks_exact(V::LEN)) {
                    *sum = V::from_slice(simd, values).mul_add(weight, *sum);
                }
            }
            for (sum, out) in sums.iter().zip(out.chunks_exact_mut(V::LEN)) {
                // A spreading signal's front is tiny, and subnormal numbers are slow.
                let value = sum.mul_add(factor, V::from_slice(simd, out) * -kept);
                (value + 1e-25 - 1e-25).store_slice(out);
            }
        }
        ahead = ahead.get(columns.len()..).unwrap_or_default();
    }
}

/// Σₖ Tₖ(L)·x·Θₖ.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    pub operator: &'a Csr,
    /// Terms × inputs × outputs.
    pub theta: &'a [f32],
    pub channels: [usize; 2],
    pub stop: Stop<'a>,
}

impl Filter<'_> {
    fn terms(&self) -> usize {
        self.theta.len() / (self.channels[0] * self.channels[1])
    }

    fn weights(&self, k: usize) -> MatRef<'_, f32> {
        matrix(self.theta, self.channels[1]).subrows(k * self.channels[0], self.channels[0])
    }

    fn recurrence(&self, width: usize) -> Recurrence<'_> {
        Recurrence::new(self.operator, width, self.channels[0] * self.channels[1])
    }

    /// The lengths of one input and of one output, and how many signals make a task.
    fn layout(&self, x: &[f32]) -> ([usize; 2], usize) {
        let sizes = self.channels.map(|width| width * self.operator.size());
        let is_large = sizes[0].max(sizes[1]) > 1 << 20;
        (sizes, (x.len() / sizes[0]).div_ceil(if is_large { 1 } else { 8 }))
    }

    /// Adds the filtered signals to `y`. The recurrence runs on the side with fewer channels.
    pub fn forward(&self, x: &[f32], y: &mut [f32]) {
        if x.is_empty() {
            return;
        }
        let ([inputs, outputs], (sizes, group)) = (self.channels, self.layout(x));
        let tasks = x.chunks(group * sizes[0]).zip(y.chunks_mut(group * sizes[1]));
        blocks::map(tasks.collect(), |(x, y)| {
            let mut recurrence = self.recurrence(inputs.min(outputs));
            for (x, y) in x.chunks(sizes[0]).zip(y.chunks_mut(sizes[1])) {
                if inputs > outputs {
                    self.clenshaw(&mut recurrence, x, y);
                    continue;
                }
                recurrence.expand((x, self.terms(), self.stop), (y, &mut []), |k, band, y, _| {
                    add_product(band.beside(y, outputs), band.values.as_ref(), self.weights(k))
                });
            }
        });
    }

    /// bₖ = x·Θₖ + 2·L·bₖ₊₁ − bₖ₊₂ from the last k down, without the 2 for b₀, which is the result.
    fn clenshaw(&self, recurrence: &mut Recurrence, x: &[f32], y: &mut [f32]) {
        let [inputs, outputs] = self.channels;
        for (done, k) in (0..self.terms()).rev().enumerate().take_while(|_| !(self.stop)()) {
            let factor = f32::from(done > 0) * if k > 0 { 2.0 } else { 1.0 };
            recurrence.advance([factor, f32::from(done > 1)], (y, &mut []), |mut band, y, _| {
                let x = band.of(x, inputs);
                add_product(band.values.as_mut(), x, self.weights(k));
                if k == 0 {
                    let mut y = band.beside(y, outputs);
                    y += band.values;
                }
            });
        }
    }

    /// The gradients of Θ and, if `wanted`, of x, from the gradient of the result. L is symmetric, so
    /// one pass over Tₖ(L)·`gradient` gives both, and nothing of the forward pass need be kept.
    pub fn backward(&self, x: &[f32], gradient: &[f32], wanted: bool) -> (Vec<f32>, Vec<f32>) {
        let mut of_theta = vec![0.0; self.theta.len()];
        let mut of_x = vec![0.0; if wanted { x.len() } else { 0 }];
        if x.is_empty() {
            return (of_theta, of_x);
        }
        let ([inputs, outputs], (sizes, group)) = (self.channels, self.layout(x));
        let expands_input = !wanted && inputs <= outputs;
        let mut outs = of_x.chunks_mut(group * sizes[0]);
        let tasks = x.chunks(group * sizes[0]).zip(gradient.chunks(group * sizes[1]));
        let tasks = tasks.map(|task| (task, outs.next().unwrap_or_default()));
        let parts = blocks::map(tasks.collect(), |((x, gradient), out)| {
            let mut recurrence = self.recurrence(if expands_input { inputs } else { outputs });
            let (mut sums, mut outs) = (vec![0.0; self.theta.len()], out.chunks_mut(sizes[0]));
            for (x, gradient) in x.chunks(sizes[0]).zip(gradient.chunks(sizes[1])) {
                let source = (if expands_input { x } else { gradient }, self.terms(), self.stop);
                let out = outs.next().unwrap_or_default();
                recurrence.expand(source, (out, &mut sums), |k, band, out, sums| {
                    let (term, sums) = (band.values.as_ref(), matrix_mut(sums, outputs));
                    if expands_input {
                        return add_product(sums, term.transpose(), band.of(gradient, outputs));
                    }
                    add_product(sums, band.of(x, inputs).transpose(), term);
                    if wanted {
                        add_product(band.beside(out, inputs), term, self.weights(k).transpose());
                    }
                });
            }
            sums
        });
        parts.iter().for_each(|part| scan::add(&mut of_theta, part));
        (of_theta, of_x)
    }
}

/// Adds Σₖ `coefficients[k]`·Tₖ(L)·x to `y`, for one signal.
pub fn add_polynomial(operator: &Csr, coefficients: &[f32], x: &[f32], y: &mut [f32], stop: Stop) {
    if x.is_empty() {
        return;
    }
    let width = x.len() / operator.size();
    let source = (x, coefficients.len(), stop);
    Recurrence::new(operator, width, width).expand(source, (y, &mut []), |k, band, y, _| {
        let (y, term) = (band.beside(y, width).transpose_mut(), band.values.as_ref().transpose());
        faer::zip!(y, term).for_each(|faer::unzip!(y, term)| *y += coefficients[k] * term);
    });
}

/// All terms of many signals with few channels, as a matrix with a column for each term and channel, stored
/// by columns. Signals are laid side by side for the recurrence, so that they fill its vectors.
pub fn basis(operator: &Csr, x: &[f32], channels: usize, terms: usize) -> Vec<f32> {
    let (n, rows) = (operator.size(), x.len() / channels);
    let (mut out, group) = (vec![0.0; x.len() * terms], (LANES / channels).max(1));
    let mut tasks: Vec<_> = x.chunks(group * n * channels).map(|x| (x, Vec::new())).collect();
    for column in out.chunks_mut(rows) {
        column.chunks_mut(group * n).zip(&mut tasks).for_each(|(part, task)| task.1.push(part));
    }
    blocks::map(tasks, |(x, mut columns)| {
        let mut recurrence = Recurrence::new(operator, (group * channels).max(LANES), 0);
        let stride = recurrence.stride;
        for (k, columns) in columns.chunks_mut(channels).enumerate() {
            recurrence.advance(
                [k.min(2) as f32, f32::from(k > 1)],
                (&mut [], &mut []),
                |_, _, _| (),
            );
            let term = &mut recurrence.terms[0];
            for (signal, x) in x.chunks(n * channels).enumerate().filter(|_| k == 0) {
                for (row, x) in term.chunks_mut(stride).zip(x.chunks(channels)) {
                    x.iter().zip(&mut row[signal * channels..]).for_each(|(x, out)| *out = *x);
                }
            }
            for (channel, column) in columns.iter_mut().enumerate() {
                for (signal, out) in column.chunks_mut(n).enumerate() {
                    let values = term[signal * channels + channel..].iter().step_by(stride);
                    out.iter_mut().zip(values).for_each(|(out, value)| *out = *value);
                }
            }
        }
    });
    out
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;
    use crate::random_values;

    /// A ring with chords, whose eigenvalues lie within ±1.
    fn ring(n: usize) -> Csr {
        let around = |i: usize| [1, 7 % n, n - 1, n - 7 % n].map(|step| ((i + step) % n) as u32);
        let (offsets, columns) = ((0..=n).map(|i| 4 * i).collect(), (0..n).flat_map(around));
        Csr { offsets, columns: columns.collect(), values: [-0.3, 0.2].repeat(2 * n) }
    }

    fn plain_terms(operator: &Csr, x: MatRef<f32>, count: usize) -> Vec<Mat<f32>> {
        let mut terms = vec![x.to_owned()];
        for k in 1..count {
            terms.push(Mat::from_fn(x.nrows(), x.ncols(), |i, c| {
                let (columns, weights) = operator.row(i);
                let sum: f32 =
                    (0..4).map(|e| weights[e] * terms[k - 1][(columns[e] as usize, c)]).sum();
                if k == 1 { sum } else { 2.0 * sum - terms[k - 2][(i, c)] }
            }));
        }
        terms
    }

    fn assert_close(found: MatRef<f32>, wanted: MatRef<f32>) {
        assert!((found - wanted).norm_max() <= 1e-4 * wanted.norm_max());
    }

    #[test]
    fn filters_equal_the_plain_recurrence() {
        for (n, signals, [inputs, outputs], terms) in [
            (1, 1, [1, 1], 1),
            (9, 19, [1, 3], 4),
            (30, 3, [5, 2], 6),
            (300, 2, [17, 64], 3),
            (3000, 1, [70, 33], 5),
        ] {
            let (operator, theta) = (&ring(n), &random_values(terms * inputs * outputs, 1));
            let filter = Filter { operator, theta, channels: [inputs, outputs], stop: &|| false };
            let x = random_values(signals * n * inputs, 2);
            let gradient = random_values(signals * n * outputs, 3);
            let (mut y, mut of_theta) =
                (vec![0.0; gradient.len()], Mat::zeros(terms * inputs, outputs));
            filter.forward(&x, &mut y);
            let (found, basis) =
                (filter.backward(&x, &gradient, true), basis(operator, &x, inputs, terms));
            let basis = MatRef::from_column_major_slice(&basis, signals * n, terms * inputs);
            for first in (0..signals * n).step_by(n) {
                let own = |values, width| matrix(values, width).subrows(first, n);
                let [along, back] = [own(&x, inputs), own(&gradient, outputs)]
                    .map(|x| plain_terms(operator, x, terms));
                let (mut plain_y, mut plain_x) = (Mat::zeros(n, outputs), Mat::zeros(n, inputs));
                for k in 0..terms {
                    plain_y += &along[k] * filter.weights(k);
                    plain_x += &back[k] * filter.weights(k).transpose();
                    let mut rows = of_theta.subrows_mut(k * inputs, inputs);
                    rows += along[k].transpose() * &back[0];
                    assert_close(basis.submatrix(first, k * inputs, n, inputs), along[k].as_ref());
                }
                assert_close(own(&y, outputs), plain_y.as_ref());
                assert_close(own(&found.1, inputs), plain_x.as_ref());
            }
            assert_close(matrix(&found.0, outputs), of_theta.as_ref());
            assert_close(
                matrix(&filter.backward(&x, &gradient, false).0, outputs),
                of_theta.as_ref(),
            );

            let (x, mut y) = (&x[..n * inputs], vec![0.0; n * inputs]);
            add_polynomial(operator, &[0.0, 0.0, 2.0], x, &mut y, &|| false);
            assert_close(
                matrix(&y, inputs),
                (&plain_terms(operator, matrix(x, inputs), 3)[2] * 2.0).as_ref(),
            );
        }
    }
}
