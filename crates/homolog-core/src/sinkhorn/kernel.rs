//! The Gibbs kernel exp(scale·score + potential − top) and the passes over it.
//!
//! Every vector has one extra entry at its end, for the dustbin row or column. The bins share one
//! score, so they are never stored in the matrix.

use homolog_kernels::memory::on_huge_pages;
use homolog_kernels::scaling::{blend_scaled_row, exponent_row, gibbs_row, sweep};
use homolog_kernels::{Real, blocks};

use crate::Support;

/// The exponents of a transport plan before balancing.
#[derive(Clone, Copy)]
pub struct Logits<'a, T> {
    pub support: &'a Support,
    /// Multiplied by `scale`; −∞ then forbids a pair.
    pub scores: &'a [T],
    pub scale: f64,
    /// The exponent of every dustbin entry; −∞ without dustbins.
    pub bin: f64,
}

pub(super) struct Kernel<T> {
    values: Vec<T>,
    bin_column: Vec<T>,
    bin_row: Vec<T>,
    /// What was subtracted from each row's exponents, to make its largest entry one.
    pub tops: Vec<f64>,
    /// What was added to each column's exponents.
    pub potentials: Vec<f64>,
}

/// Lies below every exponent, so that a wholly forbidden row gives zeros and not NaN.
const FLOOR: f64 = f64::MIN;

impl<T: Real> Kernel<T> {
    pub fn new(columns: usize) -> Self {
        let (values, bin_column, bin_row) = (Vec::new(), Vec::new(), Vec::new());
        Self { values, bin_column, bin_row, tops: Vec::new(), potentials: vec![0.0; columns + 1] }
    }

    /// Computes the kernel at the current potentials.
    pub fn build(&mut self, logits: &Logits<T>) {
        let (support, potentials) = (logits.support, &self.potentials);
        let to_bin = logits.bin + potentials[support.columns];
        let floor = to_bin.max(FLOOR);
        if self.values.len() != support.len() {
            self.values = on_huge_pages(vec![T::ZERO; support.len()]);
        }
        self.tops = support.map_rows(&mut self.values, |i, out| {
            let scores = &logits.scores[support.range(i)];
            match support.sparse_columns(i) {
                None => gibbs_row(scores, logits.scale, potentials, floor, out),
                Some(columns) => {
                    let own: Vec<f64> = columns.iter().map(|&j| potentials[j as usize]).collect();
                    gibbs_row(scores, logits.scale, &own, floor, out)
                }
            }
        });
        let exp = |x: f64| T::from_f64(if x > T::EXP_CUTOFF { x.exp() } else { 0.0 });
        self.bin_column = self.tops.iter().map(|top| exp(to_bin - top)).collect();
        let top = potentials.iter().map(|g| logits.bin + g).fold(FLOOR, f64::max);
        self.bin_row = potentials.iter().map(|g| exp(logits.bin + g - top)).collect();
        self.tops.push(top);
    }

    /// Sets `left[i]` to `weight(i, (K·right)[i])`, and returns Kᵀ·left.
    pub fn sweep(
        &self,
        support: &Support,
        right: &[T],
        left: &mut [T],
        weight: impl Fn(usize, T) -> T + Sync,
    ) -> Vec<T> {
        let (n, m) = (support.rows, support.columns);
        // A sparse matrix is not worth a vector of column sums for each block.
        let mut runs = support.blocks();
        if !support.is_dense() && runs.len() > 2 {
            runs = vec![0..n / 2, n / 2..n];
        }
        let (mut tasks, mut rest) = (Vec::new(), &mut left[..n]);
        for rows in runs {
            let (own, after) = rest.split_at_mut(rows.len());
            tasks.push((rows, own));
            rest = after;
        }
        let parts = blocks::map(tasks, |(rows, left)| {
            let (mut sums, mut bin_sum) = (vec![T::ZERO; m + 1], T::ZERO);
            let mut weigh = |offset: usize, dot: T| {
                let i = rows.start + offset;
                left[offset] = weight(i, dot + self.bin_column[i] * right[m]);
                bin_sum += left[offset] * self.bin_column[i];
                left[offset]
            };
            if support.is_dense() && m > 0 {
                sweep(&self.values[rows.start * m..rows.end * m], &right[..m], &mut sums, weigh);
            } else {
                for i in rows.clone() {
                    let columns = support.sparse_columns(i).unwrap_or_default();
                    let row =
                        || columns.iter().map(|&j| j as usize).zip(&self.values[support.range(i)]);
                    let weight =
                        weigh(i - rows.start, row().fold(T::ZERO, |s, (j, &k)| s + k * right[j]));
                    row().for_each(|(j, &k)| sums[j] += weight * k);
                }
            }
            sums[m] = bin_sum;
            sums
        });
        let dot: f64 = self.bin_row.iter().zip(right).map(|(&k, &v)| (k * v).to_f64()).sum();
        left[n] = weight(n, T::from_f64(dot));
        let mut sums: Vec<T> = self.bin_row.iter().map(|&k| k * left[n]).collect();
        for part in parts {
            sums.iter_mut().zip(part).for_each(|(sum, value)| *sum += value);
        }
        sums
    }

    /// Sets `out` to `keep·out + share·diag(left)·K·diag(right)`, without the bins.
    pub fn blend(
        &self,
        support: &Support,
        (left, right): (&[T], &[T]),
        [keep, share]: [T; 2],
        out: &mut [T],
    ) {
        support.map_rows(out, |i, out| {
            let row = &self.values[support.range(i)];
            match support.sparse_columns(i) {
                None => blend_scaled_row(row, share * left[i], right, keep, out),
                Some(columns) => {
                    let own: Vec<T> = columns.iter().map(|&j| right[j as usize]).collect();
                    blend_scaled_row(row, share * left[i], &own, keep, out);
                }
            }
        });
    }

    /// Turns the kernel into `diag(left)·K·diag(right)` in place.
    pub fn into_plan(mut self, support: &Support, (left, right): (&[T], &[T])) -> Vec<T> {
        support.map_rows(&mut self.values, |i, row| match support.sparse_columns(i) {
            None => row.iter_mut().zip(right).for_each(|(k, &v)| *k = left[i] * *k * v),
            Some(js) => {
                row.iter_mut().zip(js).for_each(|(k, &j)| *k = left[i] * *k * right[j as usize])
            }
        });
        self.values
    }
}

impl<T: Real> Logits<'_, T> {
    /// For each `chosen` column, log Σᵢ exp(exponent + row potential), without underflow.
    pub(super) fn column_log_sums(&self, chosen: &[usize], row_potentials: &[f64]) -> Vec<f64> {
        let (n, m) = (self.support.rows, self.support.columns);
        // Each sum is kept as its largest exponent and the sum relative to that.
        let mut sums = vec![(FLOOR, 0.0); m + 1];
        let mut add = |j: usize, exponent: f64| {
            let (top, sum) = &mut sums[j];
            if exponent > *top {
                (*top, *sum) = (exponent, 1.0 + *sum * (*top - exponent).exp());
            } else if exponent > *top - 40.0 {
                *sum += (exponent - *top).exp();
            }
        };
        let stored = &chosen[..chosen.partition_point(|&j| j < m)];
        for (i, &f) in row_potentials[..n].iter().enumerate() {
            let exponent = |at: usize| self.scores[at].to_f64() * self.scale + f;
            if self.support.is_dense() {
                stored.iter().for_each(|&j| add(j, exponent(i * m + j)));
            } else {
                self.support.entries(i).for_each(|(at, j)| add(j, exponent(at)));
            }
            add(m, self.bin + f);
        }
        (0..=m).for_each(|j| add(j, self.bin + row_potentials[n]));
        chosen.iter().map(|&j| sums[j].0 + sums[j].1.ln()).collect()
    }
}

impl<T: Real> Logits<'_, T> {
    /// The exponents of a dense matrix and its dustbins, each row less its largest so that no offset costs digits.
    pub(super) fn in_single_precision(&self) -> crate::Result<Vec<f32>> {
        let (rows, columns) = (self.support.rows, self.support.columns);
        crate::memory::reserve(4.0 * self.scores.len() as f64, || {
            "the costs in single precision".into()
        })?;
        let (mut exponents, zeros) =
            (on_huge_pages(vec![0.0f32; (rows + 1) * (columns + 1)]), vec![0.0; columns]);
        blocks::for_each_row(&mut exponents[..rows * (columns + 1)], columns + 1, |i, out| {
            let scores = &self.scores[i * columns..][..columns];
            let top = exponent_row(scores, self.scale, &zeros, self.bin.max(FLOOR), out);
            out[columns] = (self.bin - top) as f32;
            // Shaders need not handle infinity.
            out.iter_mut().for_each(|exponent| *exponent = exponent.max(super::Unrolled::LOG_ZERO));
        });
        Ok(exponents)
    }
}
