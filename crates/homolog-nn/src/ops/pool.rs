//! Sums and maxima over groups of rows.

use std::ops::Range;
use std::sync::Arc;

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
    /// Where each maximum came from.
    type Saved = Vec<Option<usize>>;

    fn forward(&self, [x]: &[Values; 1]) -> (Values, Self::Saved) {
        let (rows, mut winners) = (x.rows(), Vec::new());
        let mut out = Values::zeros([self.groups.len(), rows.width]);
        for (out, group) in out.slice_mut().chunks_mut(rows.width).zip(self.groups.iter().cloned())
        {
            if !self.max {
                group.for_each(|row| scan::add(out, rows.row(row)));
                continue;
            }
            for (column, out) in out.iter_mut().enumerate() {
                let winner = group.clone().reduce(|best, row| {
                    if rows.row(row)[column] > rows.row(best)[column] { row } else { best }
                });
                *out = winner.map_or(0.0, |row| rows.row(row)[column]);
                winners.push(winner.map(|row| row * rows.width + column));
            }
        }
        (out, winners)
    }

    fn backward(
        &self,
        [x]: &[Values; 1],
        winners: &Self::Saved,
        gradient: &Values,
        _: [bool; 1],
    ) -> [Option<Values>; 1] {
        let (width, mut out) = (x.shape()[1], vec![0.0; x.slice().len()]);
        winners
            .iter()
            .zip(gradient.slice())
            .for_each(|(winner, given)| winner.iter().for_each(|&at| out[at] = *given));
        for (group, given) in
            self.groups.iter().zip(gradient.slice().chunks(width)).filter(|_| !self.max)
        {
            out[group.start * width..group.end * width]
                .chunks_mut(width)
                .for_each(|row| row.copy_from_slice(given));
        }
        [Some(Values::new(out, x.shape()))]
    }

    fn composed(&self, [x]: [Matrix; 1]) -> Matrix {
        let pooled = |group: &Range<usize>| match group.len() {
            0 => x.clone().narrow(0, 0, 1).zeros_like(),
            count if self.max => x.clone().narrow(0, group.start, count).max_dim(0),
            count => x.clone().narrow(0, group.start, count).sum_dim(0),
        };
        Matrix::cat(self.groups.iter().map(pooled).collect(), 0)
    }
}
