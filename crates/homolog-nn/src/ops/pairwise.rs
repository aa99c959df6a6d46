//! Operations between the two sides of each pair in a batch.
//!
//! A batch is ragged. Nodes are stacked, all left sides first, and each pair's
//! matrix lies row by row in one long column.

use std::ops::Range;
use std::sync::Arc;

use faer::{MatMut, MatRef};
use homolog_kernels::dense::add_matrix_product;
use homolog_kernels::exp::exp_in_place;

use super::Operation;
use crate::sparse::{Kept, Sparse, by_rows};
use crate::tensor::{Matrix, Values};

/// Where one pair lies in a batch.
#[derive(Clone, Debug)]
pub struct Block {
    pub shape: [usize; 2],
    /// Its first left node among the left nodes, and its first right node among the right ones.
    pub first: [usize; 2],
    pub scores: Range<usize>,
    /// A plan has one more row and column than the scores, for the dustbins.
    pub plan: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Blocks {
    pub list: Arc<[Block]>,
    /// The numbers of left and of right nodes.
    pub nodes: [usize; 2],
    pub scores: usize,
    pub plan: usize,
    bands: Kept<Vec<Band>>,
}

/// Some pairs in a row, with all their graphs padded to one size. The left graphs come first.
#[derive(Debug)]
pub(super) struct Band {
    /// Each graph's rows among all nodes.
    pub graphs: Vec<Range<usize>>,
    pub size: usize,
    /// From all nodes to the padded rows, and back.
    pub pad: Arc<Sparse>,
    pub unpad: Arc<Sparse>,
}

/// The most scores in a band of several pairs.
const BAND: usize = 1 << 23;

impl Blocks {
    pub fn new(shapes: impl Iterator<Item = [usize; 2]>) -> Self {
        let (mut nodes, mut scores, mut plan) = ([0, 0], 0, 0);
        let block = |[n, m]: [usize; 2]| {
            let block = Block {
                shape: [n, m],
                first: nodes,
                scores: scores..scores + n * m,
                plan: plan..plan + (n + 1) * (m + 1),
            };
            (nodes, scores, plan) =
                ([nodes[0] + n, nodes[1] + m], block.scores.end, block.plan.end);
            block
        };
        Self { list: shapes.map(block).collect(), nodes, scores, plan, bands: Kept::default() }
    }

    pub(super) fn bands(&self) -> &[Band] {
        self.bands.get_or_init(|| {
            let (groups, pairs, total) =
                (self.groups(false), self.list.len(), self.nodes[0] + self.nodes[1]);
            let mut runs: Vec<(Range<usize>, usize)> = Vec::new();
            for (k, block) in self.list.iter().enumerate() {
                let own = block.shape[0].max(block.shape[1]);
                match runs.last_mut() {
                    Some((run, size)) if 2 * (run.len() + 1) * own.max(*size).pow(2) <= BAND => {
                        (run.end, *size) = (k + 1, own.max(*size))
                    }
                    _ => runs.push((k..k + 1, own)),
                }
            }
            let band = |(run, size): (Range<usize>, usize)| {
                let graphs: Vec<_> = run
                    .clone()
                    .chain(run.map(|k| pairs + k))
                    .map(|k| groups[k][0].clone())
                    .collect();
                let places =
                    graphs.iter().enumerate().flat_map(|(k, rows)| (k * size..).zip(rows.clone()));
                let pad = by_rows(
                    graphs.len() * size,
                    places.clone().map(|(place, row)| ([place, row], 1.0)),
                );
                let unpad = by_rows(total, places.map(|(place, row)| ([row, place], 1.0)));
                Band {
                    pad: Sparse::new(pad.into(), total),
                    unpad: Sparse::new(unpad.into(), graphs.len() * size),
                    graphs,
                    size,
                }
            };
            runs.into_iter().map(band).collect()
        })
    }

    /// The rows of each graph in order, with the rows that it attends to: with `cross` the other side's.
    pub(super) fn groups(&self, cross: bool) -> Vec<[Range<usize>; 2]> {
        let rows = |side: usize, block: &Block| {
            let first = side * self.nodes[0] + block.first[side];
            first..first + block.shape[side]
        };
        let groups = (0..2).flat_map(|side| self.list.iter().map(move |block| (side, block)));
        groups
            .map(|(side, block)| [rows(side, block), rows(side ^ usize::from(cross), block)])
            .collect()
    }
}

impl Block {
    /// The plan without its dustbins.
    fn inner<'a>(&self, plans: &'a [f32]) -> MatRef<'a, f32> {
        let [n, m] = self.shape;
        MatRef::from_row_major_slice(&plans[self.plan.clone()], n + 1, m + 1).submatrix(0, 0, n, m)
    }
}

/// For `[left, right]` nodes, each pair's left·rightᵀ.
#[derive(Clone)]
pub struct Products(pub Blocks);

impl Operation<2> for Products {
    type Saved = ();

    fn forward(&self, [left, right]: &[Values; 2]) -> (Values, ()) {
        let mut out = Values::zeros([self.0.scores, 1]);
        for &Block { shape: [n, m], first, ref scores, .. } in self.0.list.iter() {
            let out = MatMut::from_row_major_slice_mut(&mut out.slice_mut()[scores.clone()], n, m);
            add_matrix_product(
                out,
                left.view().subrows(first[0], n),
                right.view().subrows(first[1], m).transpose(),
            );
        }
        (out, ())
    }

    fn backward(
        &self,
        inputs: &[Values; 2],
        _: &(),
        gradient: &Values,
        _: [bool; 2],
    ) -> [Option<Values>; 2] {
        [0, 1].map(|side| {
            let mut out = Values::zeros(inputs[side].shape());
            for Block { shape, first, scores, .. } in self.0.list.iter() {
                let own = MatRef::from_row_major_slice(
                    &gradient.slice()[scores.clone()],
                    shape[0],
                    shape[1],
                );
                let other = inputs[1 - side].view().subrows(first[1 - side], shape[1 - side]);
                add_matrix_product(
                    out.view_mut().subrows_mut(first[side], shape[side]),
                    if side == 0 { own } else { own.transpose() },
                    other,
                );
            }
            Some(out)
        })
    }

    fn composed(&self, [left, right]: [Matrix; 2]) -> Matrix {
        let product = |&Block { shape: [n, m], first, .. }: &Block| {
            let sides = (left.clone().narrow(0, first[0], n), right.clone().narrow(0, first[1], m));
            crate::dense::product(sides.0, sides.1.transpose()).reshape([n * m, 1])
        };
        Matrix::cat(self.0.list.iter().map(product).collect(), 0)
    }
}

/// For `[log plans, all nodes]`, what each node is given by the other side: S·right, then Sᵀ·left.
#[derive(Clone)]
pub struct Exchange(pub Blocks);

impl Exchange {
    fn carry(&self, plans: &[f32], nodes: &Values) -> Values {
        let mut out = Values::zeros(nodes.shape());
        for block in self.0.list.iter() {
            let ([n, m], [left, right]) = (block.shape, self.rows(block));
            add_matrix_product(
                out.view_mut().subrows_mut(left, n),
                block.inner(plans),
                nodes.view().subrows(right, m),
            );
            add_matrix_product(
                out.view_mut().subrows_mut(right, m),
                block.inner(plans).transpose(),
                nodes.view().subrows(left, n),
            );
        }
        out
    }

    fn rows(&self, block: &Block) -> [usize; 2] {
        [block.first[0], self.0.nodes[0] + block.first[1]]
    }
}

impl Operation<2> for Exchange {
    /// The plans.
    type Saved = Vec<f32>;

    fn forward(&self, [log_plans, nodes]: &[Values; 2]) -> (Values, Vec<f32>) {
        let mut plans = log_plans.slice().to_vec();
        exp_in_place(&mut plans);
        (self.carry(&plans, nodes), plans)
    }

    fn backward(
        &self,
        [_, nodes]: &[Values; 2],
        plans: &Vec<f32>,
        gradient: &Values,
        _: [bool; 2],
    ) -> [Option<Values>; 2] {
        let mut of_plans = vec![0.0; plans.len()];
        for block in self.0.list.iter() {
            let ([n, m], [left, right]) = (block.shape, self.rows(block));
            for (a, b) in [(gradient, nodes), (nodes, gradient)] {
                let out = MatMut::from_row_major_slice_mut(
                    &mut of_plans[block.plan.clone()],
                    n + 1,
                    m + 1,
                )
                .submatrix_mut(0, 0, n, m);
                add_matrix_product(
                    out,
                    a.view().subrows(left, n),
                    b.view().subrows(right, m).transpose(),
                );
            }
        }
        of_plans.iter_mut().zip(plans).for_each(|(gradient, share)| *gradient *= share);
        // The exchange is its own transpose.
        [Some(Values::new(of_plans, [plans.len(), 1])), Some(self.carry(plans, gradient))]
    }

    fn composed(&self, [log_plans, nodes]: [Matrix; 2]) -> Matrix {
        let given = |side: usize, block: &Block| {
            let [n, m] = block.shape;
            let plan = log_plans
                .clone()
                .narrow(0, block.plan.start, block.plan.len())
                .reshape([n + 1, m + 1])
                .slice([0..n, 0..m])
                .exp();
            let plan = if side == 0 { plan } else { plan.transpose() };
            plan.matmul(nodes.clone().narrow(0, self.rows(block)[1 - side], block.shape[1 - side]))
        };
        Matrix::cat(
            (0..2)
                .flat_map(|side| self.0.list.iter().map(move |block| given(side, block)))
                .collect(),
            0,
        )
    }
}
