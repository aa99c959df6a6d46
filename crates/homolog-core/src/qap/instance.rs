//! A quadratic assignment in the one form that the solvers take.

use ndarray::Array2;

use super::QapTerms;
use crate::affinity::{AdjacencyAffinity, csr_from_fn};
use crate::matching::pairs_of;
use crate::solvers::Method;
use crate::{Scores, statistics};

/// To be maximised, with `a` no larger than `b`, entries of at most one, and zero diagonals: what
/// the diagonals held is part of `linear`.
pub(super) struct Instance {
    pub a: Array2<f64>,
    pub b: Array2<f64>,
    pub linear: Array2<f64>,
    pub start: Option<Array2<f64>>,
}

impl Instance {
    pub fn new(mut matrices: [&Scores<f64>; 2], terms: QapTerms, maximize: bool) -> Self {
        let flip = matrices[0].support.rows > matrices[1].support.rows;
        matrices.rotate_left(flip.into());
        let array = |scores: &Scores<f64>, flip: bool, unit: f64| {
            let (rows, columns) = (scores.support.rows, scores.support.columns);
            let mut array = Array2::zeros(if flip { (columns, rows) } else { (rows, columns) });
            scores
                .entries()
                .for_each(|(i, j, value)| array[if flip { [j, i] } else { [i, j] }] = value / unit);
            array
        };
        let sign = if maximize { 1.0 } else { -1.0 };
        let [a_unit, b_unit] =
            matrices.map(|matrix| statistics::unit(matrix.values.iter().copied()));
        // Linear terms that dwarf the products set the unit instead, so that `f32` can hold them.
        let largest_term = terms
            .linear
            .map_or(0.0, |linear| linear.values.iter().fold(0.0, |a: f64, b| a.max(b.abs())));
        let a_unit = a_unit.max(largest_term / b_unit);
        let (mut a, mut b) =
            (array(matrices[0], false, sign * a_unit), array(matrices[1], false, b_unit));
        let mut linear =
            Array2::from_shape_fn((a.nrows(), b.nrows()), |(i, k)| a[[i, i]] * b[[k, k]]);
        if let Some(given) = terms.linear.filter(|_| largest_term > 0.0) {
            linear += &(array(given, flip, sign * a_unit) / b_unit);
        }
        a.diag_mut().fill(0.0);
        b.diag_mut().fill(0.0);
        Self { a, b, linear, start: terms.start.map(|start| array(start, flip, 1.0)) }
    }

    pub fn shape(&self) -> [usize; 2] {
        self.linear.dim().into()
    }

    pub fn value(&self, partners: &[u32]) -> f64 {
        let products = |[i, k]: [usize; 2]| {
            pairs_of(partners).map(|[j, l]| self.a[[i, j]] * self.b[[k, l]]).sum::<f64>()
        };
        pairs_of(partners).map(|pair| self.linear[pair] + products(pair)).sum()
    }

    /// An affinity and node terms that suit `method`. Their objective is this one, scaled and shifted.
    pub fn relaxation(&self, method: &Method) -> (AdjacencyAffinity, Vec<f32>) {
        let (mut terms, mut linear) = (vec![(self.a.clone(), self.b.clone())], self.linear.clone());
        match method {
            // Walks need K ≥ 0. Every row is matched, so shifting `b` or `linear` changes no choice.
            Method::Spectral(_) | Method::Rrwm(_) => {
                let lowest = |matrix: &Array2<f64>| matrix.fold(0.0, |a: f64, &b| a.min(b));
                let part = |sign: f64| {
                    let b = &self.b * sign;
                    (self.a.mapv(|value| (value * sign).max(0.0)), &b - lowest(&b))
                };
                terms = vec![part(1.0), part(-1.0)];
                linear -= lowest(&self.linear);
            }
            // β needs a K without units: the spread of what a pair gains in a random matching.
            Method::Softassign(_) => {
                let spread =
                    2.0 * self.a.std(0.0) * self.b.std(0.0) * (self.a.nrows() as f64).sqrt();
                let unit = 2.0 * statistics::unit([spread, self.linear.std(0.0)]);
                terms[0].0 /= unit;
                linear /= unit;
            }
            _ => {}
        }
        let csr = |matrix: ndarray::ArrayView2<f64>| {
            csr_from_fn(matrix.nrows(), |i, j| if i == j { 0.0 } else { matrix[[i, j]] as f32 })
        };
        let terms = terms.iter().flat_map(|(a, b)| both_ways(a, b));
        (
            AdjacencyAffinity::new(terms.map(|[a, b]| (csr(a.view()), csr(b.view()))).collect()),
            linear.iter().map(|&value| value as f32).collect(),
        )
    }
}

/// Pairs (A, B) whose A·X·Bᵀ add up to the gradient. One is enough if either matrix is symmetric.
pub(super) fn both_ways(a: &Array2<f64>, b: &Array2<f64>) -> Vec<[Array2<f64>; 2]> {
    match (a == a.t(), b == b.t()) {
        (true, _) => vec![[a.clone(), b + &b.t()]],
        (_, true) => vec![[a + &a.t(), b.clone()]],
        _ => vec![[a.clone(), b.clone()], [a.t().to_owned(), b.t().to_owned()]],
    }
}
