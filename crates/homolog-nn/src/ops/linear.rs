//! The dense layer.

use faer::MatRef;
use homolog_kernels::dense::add_matrix_product;
use homolog_kernels::scan;

use super::Operation;
use crate::tensor::{Matrix, Values};

/// x·weightᵀ + bias, for `[x, weight, bias]` with a bias of one row.
#[derive(Clone)]
pub struct Linear;

pub(super) fn product(a: MatRef<f32>, b: MatRef<f32>) -> Values {
    let mut out = Values::zeros([a.nrows(), b.ncols()]);
    add_matrix_product(out.view_mut(), a, b);
    out
}

/// One layer for `update([x, merge(heard)])`, where x is as wide as what `merge` gives.
pub(crate) fn merged([weight, bias]: [Matrix; 2], [merge, merge_bias]: [Matrix; 2]) -> [Matrix; 2] {
    let width = merge.dims()[0];
    let (own, heard) = (weight.clone().narrow(1, 0, width), weight.narrow(1, width, width));
    let both = product(Values::of(heard.clone()).view(), Values::of(merge).view());
    [Matrix::cat(vec![own, both.into_matrix()], 1), Linear.apply([merge_bias, heard, bias])]
}

pub(super) fn column_sums(x: &Values) -> Values {
    // Several rows at a time make the additions long enough for vectors.
    let width = x.shape()[1];
    let (mut wide, mut sums) = (vec![0.0; width * 512usize.div_ceil(width)], vec![0.0; width]);
    x.slice().chunks(wide.len()).for_each(|rows| scan::add(&mut wide, rows));
    wide.chunks(width).for_each(|row| scan::add(&mut sums, row));
    Values::new(sums, [1, width])
}

impl Operation<3> for Linear {
    type Saved = ();

    fn forward(&self, [x, weight, bias]: &[Values; 3]) -> (Values, ()) {
        let rows = x.shape()[0];
        let mut out = Values::new(bias.slice().repeat(rows), [rows, weight.shape()[0]]);
        add_matrix_product(out.view_mut(), x.view(), weight.view().transpose());
        (out, ())
    }

    fn backward(
        &self,
        [x, weight, _]: &[Values; 3],
        _: &(),
        gradient: &Values,
        wanted: [bool; 3],
    ) -> [Option<Values>; 3] {
        [
            wanted[0].then(|| product(gradient.view(), weight.view())),
            wanted[1].then(|| product(gradient.view().transpose(), x.view())),
            wanted[2].then(|| column_sums(gradient)),
        ]
    }

    fn composed(&self, [x, weight, bias]: [Matrix; 3]) -> Matrix {
        crate::dense::affine(x, weight.transpose(), bias)
    }
}
