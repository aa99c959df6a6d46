//! Sums and maxima over groups of rows.

use std::ops::Range;
use std::sync::Arc;

use homolog_kernels::dense::column_maxima;
use homolog_kernels::scan;

use super::Operation;
use crate::tensor::{Matrix, Values};

/// A row for each group. An empty group gives zeros.
#[derive(Clone)]
pub struct Pool {
    pub groups: Arc<[Range<usize>]>,
    pub max: bool,
}

impl Operation<1> for Pool {
    /// The row of its group that each maximum came from.
    type Saved = Vec<u32>;

    fn forward(&self, [x]: &[Values; 1]) -> (Values, Self::Saved) {
        let (width, x) = (x.shape()[1], x.slice());
        let mut out = vec![0.0; self.groups.len() * width];
        let mut winners = vec![0; if self.max { out.len() } else { 0 }];
        for (k, (out, group)) in out.chunks_mut(width).zip(self.groups.iter()).enumerate() {
            let rows = &x[group.start * width..group.end * width];
            if self.max {
                column_maxima(rows, out, &mut winners[k * width..][..width]);
            } else {
                rows.chunks(width).for_each(|row| scan::add(out, row));
            }
        }
        (Values::new(out, [self.groups.len(), width]), winners)
    }

    fn backward(
        &self,
        [x]: &[Values; 1],
        winners: &Self::Saved,
        gradient: &Values,
        _: [bool; 1],
    ) -> [Option<Values>; 1] {
        let (width, mut out) = (x.shape()[1], vec![0.0; x.slice().len()]);
        for (k, (group, given)) in
            self.groups.iter().zip(gradient.slice().chunks(width)).enumerate()
        {
            let rows = out[group.start * width..group.end * width].chunks_mut(width);
            for (number, row) in (0..).zip(rows) {
                row.copy_from_slice(given);
                let winners = winners.get(k * width..).unwrap_or_default();
                for (out, &winner) in row.iter_mut().zip(winners) {
                    *out = if winner == number { *out } else { 0.0 };
                }
            }
        }
        [Some(Values::new(out, x.shape()))]
    }

    fn composed(&self, [x]: [Matrix; 1]) -> Matrix {
        #[cfg(feature = "gpu")]
        if !crate::tensor::is_on_cpu(&x) {
            let members = self.groups.iter().map(|group| group.clone().map(|row| (row, 1.0)));
            let groups = crate::sparse::Sparse::new(
                homolog_kernels::product::Csr::from_rows(members, x.dims()[0]).into(),
                x.dims()[0],
            );
            return groups.times(if self.max {
                crate::sparse::kernels::winners(&groups, &x) * x
            } else {
                x
            });
        }
        let pooled = |group: &Range<usize>| match group.len() {
            0 => x.clone().narrow(0, 0, 1).zeros_like(),
            count if self.max => x.clone().narrow(0, group.start, count).max_dim(0),
            count => x.clone().narrow(0, group.start, count).sum_dim(0),
        };
        Matrix::cat(self.groups.iter().map(pooled).collect(), 0)
    }
}
