//! Rotary encoding of positions (Su and others 2021).

use homolog_kernels::blocks;

use super::Operation;
use crate::tensor::{Matrix, Values};

/// Turns each two neighbouring channels of the queries and keys, in rows of a query, a key and a value. It holds, for
/// each row, a cosine and a sine for each two channels of a head.
#[derive(Clone)]
pub struct Rotary(pub Matrix);

impl Rotary {
    fn turned(&self, rows: &Values, sense: f32) -> Values {
        let (turns, mut out, columns) =
            (Values::of(self.0.clone()), Values::zeros(rows.shape()), rows.shape()[1]);
        let (turns, rows) = (turns.rows(), rows.rows());
        blocks::for_each_row(out.slice_mut(), columns, |k, out| {
            out.copy_from_slice(rows.row(k));
            for head in out[..columns / 3 * 2].chunks_exact_mut(turns.width) {
                for (pair, &[cos, sin]) in
                    head.as_chunks_mut().0.iter_mut().zip(turns.row(k).as_chunks().0)
                {
                    let [x, y] = *pair;
                    *pair = [x * cos - y * sense * sin, y * cos + x * sense * sin];
                }
            }
        });
        out
    }
}

impl Operation<1> for Rotary {
    type Saved = ();

    fn forward(&self, [rows]: &[Values; 1]) -> (Values, ()) {
        (self.turned(rows, 1.0), ())
    }

    fn backward(
        &self,
        _: &[Values; 1],
        _: &(),
        gradient: &Values,
        _: [bool; 1],
    ) -> [Option<Values>; 1] {
        [Some(self.turned(gradient, -1.0))]
    }

    fn composed(&self, [rows]: [Matrix; 1]) -> Matrix {
        let ([count, columns], size) = (rows.dims(), self.0.dims()[1]);
        let moved = columns / 3 * 2;
        let [[x, y], [cos, sin]] =
            [(rows.clone().narrow(1, 0, moved), moved / size), (self.0.clone(), 1)].map(
                |(matrix, heads)| {
                    let pairs = matrix.reshape([count, heads, size / 2, 2]);
                    [0, 1].map(|k| pairs.clone().narrow(3, k, 1))
                },
            );
        let turned = vec![x.clone() * cos.clone() - y.clone() * sin.clone(), y * cos + x * sin];
        Matrix::cat(
            vec![
                burn::tensor::Tensor::cat(turned, 3).reshape([count, moved]),
                rows.narrow(1, moved, columns - moved),
            ],
            1,
        )
    }
}
