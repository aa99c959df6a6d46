//! The pairwise affinity K, as something to apply and not to store.

use homolog_kernels::edge_kernel::{self, AttributedEdges};
use homolog_kernels::product::{Csr, dense_sandwich, sparse_sandwich};
use homolog_kernels::{blocks, scan};

use crate::{Scores, Support};

/// How well each two candidate pairs agree.
pub trait Affinity: Sync {
    /// The candidate pairs, which index the rows and columns of K.
    fn support(&self) -> &Support;

    /// Sets `y` to K·x.
    fn apply(&self, x: &[f32], y: &mut [f32]);

    /// Its matrices, if K·x is Σ A·x·Bᵀ.
    fn terms(&self) -> Option<&Terms> {
        None
    }
}

/// K[ia, jb] = Σ A[i, j]·B[a, b] over some pairs of matrices `(A, B)`.
pub struct AdjacencyAffinity {
    support: Support,
    terms: Terms,
}

/// The pairs `(A, B)`.
pub enum Terms {
    Sparse(Vec<(Csr, Csr)>),
    Dense(Vec<(Vec<f32>, Vec<f32>)>),
}

impl AdjacencyAffinity {
    pub fn new(terms: Vec<(Csr, Csr)>) -> Self {
        let (n, m) = terms.first().map_or((0, 0), |(a, b)| (a.size(), b.size()));
        let sparse_work: usize =
            terms.iter().map(|(a, b)| a.values.len() * m + b.values.len() * n).sum();
        // Dense products do about four times as many operations a second.
        let terms = if 4 * sparse_work > terms.len() * n * m * (n + m) {
            Terms::Dense(terms.iter().map(|(a, b)| (a.to_dense(), b.to_dense())).collect())
        } else {
            Terms::Sparse(terms)
        };
        Self { support: Support::dense(n, m), terms }
    }
}

impl Affinity for AdjacencyAffinity {
    fn support(&self) -> &Support {
        &self.support
    }

    fn apply(&self, x: &[f32], y: &mut [f32]) {
        match &self.terms {
            Terms::Sparse(terms) => sparse_sandwich(terms, x, y),
            Terms::Dense(terms) => dense_sandwich(terms, self.support.columns, x, y),
        }
    }

    fn terms(&self) -> Option<&Terms> {
        Some(&self.terms)
    }
}

/// K[ia, jb] = a Gaussian kernel on the attributes of the edges ij and ab, times their weights.
pub struct EdgeAffinity {
    support: Support,
    terms: Vec<(AttributedEdges, AttributedEdges)>,
    caps: Vec<f32>,
}

impl EdgeAffinity {
    /// Each attribute's squared difference counts up to its entry in `caps`.
    pub fn new(terms: Vec<(AttributedEdges, AttributedEdges)>, caps: Vec<f32>) -> Self {
        let (n, m) = terms.first().map_or((0, 0), |(a, b)| (a.weights.size(), b.weights.size()));
        Self { support: Support::dense(n, m), terms, caps }
    }
}

impl Affinity for EdgeAffinity {
    fn support(&self) -> &Support {
        &self.support
    }

    fn apply(&self, x: &[f32], y: &mut [f32]) {
        edge_kernel::apply(&self.terms, &self.caps, x, y);
    }
}

/// A K that is written out, dense or sparse. If it has negative entries, all are raised alike: walks
/// need that, and it adds the same to every complete matching.
pub struct ExplicitAffinity {
    support: Support,
    matrix: Scores<f32>,
    shift: f32,
}

impl ExplicitAffinity {
    /// `matrix` is symmetric, with a row and a column for each pair of `support`.
    pub fn new(support: Support, matrix: Scores<f32>) -> crate::Result<Self> {
        let (shape, pairs) = ([matrix.support.rows, matrix.support.columns], support.len());
        let rule = format!("a {pairs} × {pairs} matrix");
        crate::error::require(shape == [pairs; 2], "K", format!("shape {shape:?}"), &rule)?;
        let shift = -matrix.values.iter().fold(0.0, |lowest: f32, &value| lowest.min(value));
        Ok(Self { support, matrix, shift })
    }
}

impl Affinity for ExplicitAffinity {
    fn support(&self) -> &Support {
        &self.support
    }

    fn apply(&self, x: &[f32], y: &mut [f32]) {
        let Scores { support, values } = &self.matrix;
        let raised = self.shift * x.iter().sum::<f32>();
        let height = support.blocks().first().map_or(1, |rows| rows.len());
        blocks::map(y.chunks_mut(height).enumerate().collect(), |(block, y)| {
            for (row, out) in (block * height..).zip(y) {
                let values = &values[support.range(row)];
                *out = raised
                    + match support.sparse_columns(row) {
                        None => scan::dot(values, x) as f32,
                        Some(columns) => {
                            columns.iter().zip(values).map(|(&j, k)| k * x[j as usize]).sum()
                        }
                    };
            }
        });
    }
}

/// The square matrix whose entries are `entry(i, j)`.
pub(crate) fn csr_from_fn(size: usize, entry: impl Fn(usize, usize) -> f32) -> Csr {
    let mut csr = Csr { offsets: vec![0], ..Csr::default() };
    for i in 0..size {
        for (j, value) in (0..size).map(|j| (j, entry(i, j))).filter(|entry| entry.1 != 0.0) {
            csr.columns.push(j as u32);
            csr.values.push(value);
        }
        csr.offsets.push(csr.columns.len());
    }
    csr
}
