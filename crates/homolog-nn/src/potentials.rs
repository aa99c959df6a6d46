//! Sinkhorn in logarithms, composed of burn's operations: the one twin of core's, for any device.

use homolog_core::sinkhorn::{Marginals, Unrolled};

use crate::dense::log_sum;
use crate::tensor::{Matrix, Values, constant};

/// f and g of the plan exp(exponents + f + g). The last row and column are the dustbins.
pub(crate) struct Potentials {
    log_masses: [Matrix; 2],
    pub f: Matrix,
    pub g: Matrix,
}

impl Potentials {
    /// They start at zero, on the device of `like`.
    pub fn new(Marginals { rows, columns }: &Marginals, like: &Matrix) -> Self {
        let logs = |of: fn(f64) -> f64| {
            [(rows, [rows.len(), 1]), (columns, [1, columns.len()])].map(|(masses, shape)| {
                constant(
                    masses
                        .iter()
                        .map(|&mass| if mass > 0.0 { of(mass) as f32 } else { Unrolled::LOG_ZERO })
                        .collect(),
                    shape,
                    like,
                )
            })
        };
        let [f, g] = logs(|_| 0.0);
        Self { log_masses: logs(f64::ln), f, g }
    }

    /// The `scores` with a row and a column of `bins` added.
    pub fn with_bins(scores: Matrix, bins: Matrix) -> Matrix {
        let [n, m] = scores.dims();
        bins.expand([n + 1, m + 1]).slice_assign([0..n, 0..m], scores)
    }

    /// Balances the rows, then the columns, so many times.
    pub fn iterate(&mut self, exponents: &Matrix, iterations: usize) {
        for _ in 0..iterations {
            self.f = self.log_masses[0].clone() - log_sum(exponents.clone(), Some(&self.g), 1);
            self.g = self.log_masses[1].clone() - log_sum(exponents.clone(), Some(&self.f), 0);
        }
    }

    pub fn log_plan(&self, exponents: Matrix) -> Matrix {
        (exponents + self.f.clone() + self.g.clone()).clamp_min(Unrolled::LOG_ZERO)
    }

    /// f and g, on the CPU.
    pub fn read(&self) -> [Vec<f64>; 2] {
        [&self.f, &self.g].map(|side| {
            Values::of(side.clone()).slice().iter().map(|&value| value.into()).collect()
        })
    }
}
