//! Sinkhorn's iteration in scaling form, with the scalings absorbed into potentials before they can
//! overflow (Schmitzer 2019). It gives the iterates of the log form at the speed of the plain one.

use homolog_kernels::Real;

use super::kernel::{Kernel, Logits};
use crate::Support;

/// A scaling beyond this factor is absorbed.
const ABSORB_BEYOND: f64 = 1e7;
/// A scaling beyond this factor rests on entries that underflowed, and is recomputed in logarithms.
const DISTRUST_BEYOND: f64 = 1e14;

/// The mass of each row and each column, and last that of the dustbin. Both sides have one total.
#[derive(Clone, Debug)]
pub struct Marginals {
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
}

impl Marginals {
    /// Mass one for each item. A dustbin takes what the larger side has left over; with `partial`,
    /// each side's dustbin has room for all of the other side.
    pub fn ones(rows: usize, columns: usize, partial: bool) -> Self {
        let side = |own: usize, other: usize| {
            let bin = if partial { other } else { other.saturating_sub(own) };
            std::iter::repeat_n(1.0, own).chain([bin as f64]).collect()
        };
        Self { rows: side(rows, columns), columns: side(columns, rows) }
    }

    pub fn total(&self) -> f64 {
        self.rows.iter().sum()
    }
}

/// Balances one matrix after another. Each starts from the potentials of the one before.
pub struct Balancer<T> {
    pub(super) marginals: Marginals,
    pub(super) kernel: Kernel<T>,
    pub(super) left: Vec<T>,
    pub(super) right: Vec<T>,
    /// The potentials moved since the kernel was built.
    stale: bool,
    /// The dustbins take any mass, so they are never scaled.
    slack: bool,
}

impl<T: Real> Balancer<T> {
    pub fn new(marginals: Marginals) -> Self {
        let (rows, columns) = (marginals.rows.len(), marginals.columns.len());
        let (left, right) = (vec![T::ZERO; rows], vec![T::ONE; columns]);
        let mut balancer = Self {
            kernel: Kernel::new(columns - 1),
            marginals,
            left,
            right,
            stale: true,
            slack: false,
        };
        balancer.forget();
        balancer
    }

    /// For rows and columns that sum to at most one: each is divided by its sum plus the dustbin's entry.
    pub fn with_slack(rows: usize, columns: usize) -> Self {
        Self { slack: true, ..Self::new(Marginals::ones(rows, columns, true)) }
    }

    /// Makes the next matrix start from zero potentials.
    pub fn forget(&mut self) {
        let start = |&mass: &f64| if mass > 0.0 { 0.0 } else { f64::NEG_INFINITY };
        self.kernel.potentials = self.marginals.columns.iter().map(start).collect();
        self.right.fill(T::ONE);
    }

    /// Makes the first matrix start from these column potentials.
    pub(super) fn start_from(&mut self, potentials: &[f64]) {
        self.kernel.potentials.iter_mut().zip(potentials).for_each(|(own, given)| *own += given);
    }

    /// Moves the column scalings into the potentials, and multiplies those by `factor`.
    pub fn absorb(&mut self, factor: f64) {
        for (potential, scaling) in self.kernel.potentials.iter_mut().zip(&mut self.right) {
            *potential = (*potential + scaling.to_f64().ln()) * factor;
            *scaling = T::ONE;
        }
        self.stale = true;
    }

    /// Starts on a new matrix.
    pub fn load(&mut self, logits: &Logits<T>) {
        self.absorb(1.0);
        self.kernel.build(logits);
        self.stale = false;
    }

    /// Balances the rows against `right`, and returns the column sums without `right`.
    pub(super) fn balance_rows(&mut self, support: &Support) -> Vec<T> {
        let masses = &self.marginals.rows;
        let unscaled = self.slack.then(|| T::from_f64(self.kernel.tops[support.rows].exp()));
        let scaling = |i: usize, sum: T| match unscaled {
            Some(scaling) if i == support.rows => scaling,
            _ if sum > T::ZERO => T::from_f64(masses[i]) / sum,
            _ => T::ZERO,
        };
        self.kernel.sweep(support, &self.right, &mut self.left, scaling)
    }

    /// Balances the rows, then the columns. Returns the L1 error that the columns had in between,
    /// which bounds the error that the rows have now.
    pub fn iterate(&mut self, logits: &Logits<T>) -> f64 {
        if self.stale {
            self.load(logits);
        }
        let sums = self.balance_rows(logits.support);
        let (mut error, mut distrusted) = (0.0, Vec::new());
        let balanced = &sums[..sums.len() - usize::from(self.slack)];
        for (j, (sum, &mass)) in balanced.iter().zip(&self.marginals.columns).enumerate() {
            error += (self.right[j].to_f64() * sum.to_f64() - mass).abs();
            let scaling = mass / sum.to_f64();
            if (1.0 / DISTRUST_BEYOND..DISTRUST_BEYOND).contains(&scaling) {
                self.right[j] = T::from_f64(scaling);
                self.stale |= !(1.0 / ABSORB_BEYOND..ABSORB_BEYOND).contains(&scaling);
            } else if mass > 0.0 {
                distrusted.push(j);
            }
        }
        if !distrusted.is_empty() {
            let log_sums = logits.column_log_sums(&distrusted, &self.row_potentials());
            for (j, log_sum) in distrusted.into_iter().zip(log_sums) {
                // A column that no row may use keeps its potential.
                if log_sum.is_finite() {
                    self.kernel.potentials[j] = self.marginals.columns[j].ln() - log_sum;
                    (self.right[j], self.stale) = (T::ONE, true);
                }
            }
        }
        error
    }

    /// Runs at most `iterations` on a new matrix, stopping once the error is within `tolerance`.
    pub fn run(&mut self, logits: &Logits<T>, iterations: usize, tolerance: f64) {
        self.load(logits);
        (0..iterations).find(|_| self.iterate(logits) <= tolerance);
        self.settle(logits);
    }

    /// Brings the kernel up to date without changing the plan.
    pub(super) fn settle(&mut self, logits: &Logits<T>) {
        if self.stale {
            let potentials = self.row_potentials();
            self.load(logits);
            for ((scaling, f), top) in self.left.iter_mut().zip(potentials).zip(&self.kernel.tops) {
                *scaling = T::from_f64((f + top).exp());
            }
        }
    }

    /// f, where log plan[i, j] = exponent[i, j] + f[i] + g[j]. The dustbin's comes last.
    pub fn row_potentials(&self) -> Vec<f64> {
        self.left.iter().zip(&self.kernel.tops).map(|(u, top)| u.to_f64().ln() - top).collect()
    }

    /// g, as in [`Self::row_potentials`].
    pub fn column_potentials(&self) -> Vec<f64> {
        self.right.iter().zip(&self.kernel.potentials).map(|(v, g)| v.to_f64().ln() + g).collect()
    }

    /// The L1 distance between the plan's marginals and the wanted ones.
    pub(super) fn error(&self, support: &Support) -> f64 {
        let mut row_sums = self.left.clone();
        self.kernel.sweep(support, &self.right, &mut row_sums, |i, sum| sum * self.left[i]);
        let column_sums =
            self.kernel.sweep(support, &self.right, &mut self.left.clone(), |i, _| self.left[i]);
        let column_sums = column_sums.iter().zip(&self.right).map(|(&sum, &v)| sum * v);
        let masses = self.marginals.rows.iter().chain(&self.marginals.columns);
        row_sums
            .into_iter()
            .chain(column_sums)
            .zip(masses)
            .map(|(s, m)| (s.to_f64() - m).abs())
            .sum()
    }

    /// Sets `out` to `keep·out + share·plan`, after [`Self::run`].
    pub fn blend(&self, support: &Support, keep: T, share: T, out: &mut [T]) {
        self.kernel.blend(support, (&self.left, &self.right), [keep, share], out);
    }
}
