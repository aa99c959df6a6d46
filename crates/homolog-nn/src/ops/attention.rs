//! Multi-head attention within or between the two sides of each pair in a batch.

use std::ops::Range;

use faer::MatMut;
use homolog_kernels::attention::attend;
use homolog_kernels::dense::add_matrix_product;
use homolog_kernels::exp::softmax;
use homolog_kernels::packed::Rows;
use homolog_kernels::{blocks, scan};

use super::{Blocks, Operation};
use crate::dense::{attended, product};
use crate::tensor::{Matrix, Values};

/// The backward pass computes the weights again, for this many queries at a time.
const QUERIES: usize = 128;

/// Each node's message, from rows that hold its query, key and value side by side.
#[derive(Clone)]
pub struct Attention {
    pub blocks: Blocks,
    pub heads: usize,
    /// Nodes listen to the other side instead of their own.
    pub cross: bool,
    /// The query is also the key, and the rows hold it once.
    pub tied: bool,
}

impl Attention {
    fn width(&self, columns: usize) -> usize {
        columns / (3 - usize::from(self.tied))
    }

    /// The first column of the query, the key or the value.
    fn start(&self, role: usize, columns: usize) -> usize {
        role.saturating_sub(self.tied.into()) * self.width(columns)
    }

    /// Queries, keys and values, on `size` channels from `first` on.
    fn roles<'a>(
        &self,
        input: &'a Values,
        group: &[Range<usize>; 2],
        first: usize,
        size: usize,
    ) -> [Rows<'a>; 3] {
        [0, 1, 2].map(|role| {
            let first = self.start(role, input.shape()[1]) + first;
            input.rows().part(group[role.min(1)].clone(), first..first + size)
        })
    }
}

/// The gradients of one head's queries, keys and values.
fn head_gradients([queries, keys, values]: [Rows; 3], gradient: Rows) -> [Vec<f32>; 3] {
    let (size, count, scale) = (queries.width, keys.count, (queries.width as f32).sqrt().recip());
    let [mut of_queries, mut of_keys, mut of_values] =
        [queries, keys, values].map(|rows| vec![0.0; rows.count * size]);
    let add = |out: &mut [f32], a: faer::MatRef<f32>, b: faer::MatRef<f32>| {
        add_matrix_product(MatMut::from_row_major_slice_mut(out, a.nrows(), b.ncols()), a, b)
    };
    for (first, of_queries) in (0..).step_by(QUERIES).zip(of_queries.chunks_mut(QUERIES * size)) {
        let [queries, gradient] = [queries, gradient]
            .map(|rows| rows.part(first..first + of_queries.len() / size, 0..size).view());
        let [mut weights, mut of_scores] = [(); 2].map(|()| vec![0.0; queries.nrows() * count]);
        add(&mut weights, queries, keys.view().transpose());
        add(&mut of_scores, gradient, values.view().transpose());
        weights.iter_mut().for_each(|score| *score *= scale);
        softmax(&mut weights, count);
        for (weights, of_scores) in weights.chunks(count).zip(of_scores.chunks_mut(count)) {
            let mean = scan::dot(weights, of_scores) as f32;
            of_scores
                .iter_mut()
                .zip(weights)
                .for_each(|(out, weight)| *out = scale * weight * (*out - mean));
        }
        let [weights, of_scores] =
            [&weights, &of_scores].map(|values| Rows::new(values, count).view());
        add(of_queries, of_scores, keys.view());
        add(&mut of_keys, of_scores.transpose(), queries);
        add(&mut of_values, weights.transpose(), gradient);
    }
    [of_queries, of_keys, of_values]
}

impl Operation<1> for Attention {
    type Saved = ();

    fn forward(&self, [input]: &[Values; 1]) -> (Values, ()) {
        let width = self.width(input.shape()[1]);
        let mut out = Values::zeros([input.shape()[0], width]);
        for group in self.blocks.groups(self.cross) {
            attend(
                self.roles(input, &group, 0, width),
                self.heads,
                &mut out.slice_mut()[group[0].start * width..group[0].end * width],
            );
        }
        (out, ())
    }

    fn backward(
        &self,
        [input]: &[Values; 1],
        _: &(),
        gradient: &Values,
        _: [bool; 1],
    ) -> [Option<Values>; 1] {
        let (columns, groups) = (input.shape()[1], self.blocks.groups(self.cross));
        let width = self.width(columns);
        let size = width / self.heads;
        let tasks = groups
            .iter()
            .flat_map(|group| (0..width).step_by(size).map(move |first| (group, first)));
        let found = blocks::map(tasks.collect(), |(group, first)| {
            (
                group,
                first,
                head_gradients(
                    self.roles(input, group, first, size),
                    gradient.rows().part(group[0].clone(), first..first + size),
                ),
            )
        });
        let mut out = vec![0.0; input.slice().len()];
        for (group, first, parts) in found {
            for (role, part) in parts.iter().enumerate() {
                for (row, values) in group[role.min(1)].clone().zip(part.chunks(size)) {
                    scan::add(
                        &mut out[row * columns + self.start(role, columns) + first..][..size],
                        values,
                    );
                }
            }
        }
        [Some(Values::new(out, input.shape()))]
    }

    fn composed(&self, [input]: [Matrix; 1]) -> Matrix {
        let width = self.width(input.dims()[1]);
        let size = width / self.heads;
        let heads = |role: usize, rows: &Range<usize>| {
            input
                .clone()
                .narrow(0, rows.start, rows.len())
                .narrow(1, self.start(role, input.dims()[1]), width)
                .reshape([rows.len(), self.heads, size])
                .swap_dims(0, 1)
        };
        let messages = |[asking, answering]: &[Range<usize>; 2]| {
            let scores =
                product(heads(0, asking) / (size as f64).sqrt(), heads(1, answering).transpose());
            attended(scores, heads(2, answering)).swap_dims(0, 1).reshape([asking.len(), width])
        };
        Matrix::cat(self.blocks.groups(self.cross).iter().map(messages).collect(), 0)
    }
}
