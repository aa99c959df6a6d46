//! The Laplacians of a graph, and their largest eigenvalue.

use homolog_kernels::product::Csr;
use homolog_kernels::{chebyshev, scan};
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Control, Error, Graph, GraphParts, Result};

const POWER_STEPS: usize = 400;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Laplacian {
    /// I − D^-½·W·D^-½. A node without edges has the eigenvalue 1.
    #[default]
    #[serde(alias = "normalised")]
    Normalized,
    /// D − W.
    Combinatorial,
}

/// A symmetric matrix W of positive weights with an empty diagonal.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    /// In a unit that keeps them within the range of `f32`.
    pub(super) matrix: Csr,
    pub(super) unit: f64,
}

/// 2·L/λmax − I, whose eigenvalues lie between −1 and 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Operator {
    pub matrix: Csr,
    pub lambda_max: f64,
}

impl Weights {
    pub fn new(graph: &Graph) -> Result<Self> {
        let arcs = || graph.arcs().filter(|(_, u, v)| u != v);
        let mut unit = 1.0;
        if graph.is_weighted() {
            if let Some((arc, u, v)) = graph.arcs().find(|arc| graph.weight(arc.0) < 0.0) {
                return Err(Error::invalid(
                    format!("edge {}, {}", graph.name(u), graph.name(v)),
                    format!("its weight {} is negative", graph.weight(arc)),
                    "a Laplacian needs weights of zero or more",
                ));
            }
            // A power of two changes no digit.
            let largest = crate::statistics::unit(arcs().map(|arc| graph.weight(arc.0)));
            unit = largest.log2().floor().exp2();
        }
        if graph.is_directed() {
            let parts = graph.to_parts();
            return Self::new(
                &GraphParts { directed: Some(false), edge_attributes: Vec::new(), ..parts }
                    .build()?,
            );
        }
        let weight = |arc: usize| ((graph.weight(arc) / unit) as f32).max(f32::MIN_POSITIVE);
        let row =
            |u| graph.arcs_of(u).filter(move |arc| arc.1 != u).map(|(arc, v)| (v, weight(arc)));
        Ok(Self {
            matrix: Csr::from_rows((0..graph.node_count()).map(row), graph.arc_count()),
            unit,
        })
    }

    pub fn node_count(&self) -> usize {
        self.matrix.size()
    }

    /// Each edge once, with its weight.
    pub fn edges(&self) -> impl Iterator<Item = ([usize; 2], f64)> {
        (0..self.node_count()).flat_map(move |u| {
            let later = self.matrix.entries(u).filter(move |entry| entry.0 > u);
            later.map(move |(v, weight)| ([u, v], f64::from(weight) * self.unit))
        })
    }

    pub fn to_graph(&self) -> Result<Graph> {
        let ((edges, weights), node_count) = (self.edges().unzip(), self.node_count());
        GraphParts {
            node_count,
            edges,
            weights: Some(weights),
            directed: Some(false),
            ..Default::default()
        }
        .build()
    }

    pub(super) fn degrees(&self) -> Vec<f64> {
        let degree = |u| self.matrix.entries(u).map(|entry| f64::from(entry.1)).sum();
        (0..self.node_count()).map(degree).collect()
    }

    /// `scale`·L − `shift`·I.
    fn laplacian(&self, kind: Laplacian, scale: f64, shift: f64) -> Csr {
        let (degrees, is_normalized) = (self.degrees(), kind == Laplacian::Normalized);
        let scale = if is_normalized { scale } else { scale * self.unit };
        let roots: Vec<f64> =
            degrees.iter().map(|d| if is_normalized { d.sqrt().recip() } else { 1.0 }).collect();
        let row = |u: usize| {
            let own = scale * if is_normalized { 1.0 } else { degrees[u] } - shift;
            let (factor, roots) = (-scale * roots[u], &roots);
            let others = self.matrix.entries(u);
            let others = others.map(move |(v, w)| (v, (factor * roots[v] * f64::from(w)) as f32));
            others.chain((own != 0.0).then_some((u, own as f32)))
        };
        Csr::from_rows((0..degrees.len()).map(row), self.matrix.values.len() + degrees.len())
    }

    /// L itself.
    pub fn matrix(&self, kind: Laplacian) -> Csr {
        self.laplacian(kind, 1.0, 0.0)
    }

    /// A number that is at most a few percent above the largest eigenvalue, and not below it.
    pub fn lambda_max(&self, kind: Laplacian, control: &Control) -> Result<f64> {
        let (n, degrees) = (self.node_count(), self.degrees());
        let ends = self.edges().map(|([u, v], _)| (degrees[u] + degrees[v]) * self.unit);
        let bound = match kind {
            Laplacian::Normalized => 2.0,
            Laplacian::Combinatorial => ends.fold(0.0, f64::max),
        };
        if self.matrix.values.is_empty() {
            return Ok(1.0);
        }
        let (matrix, mut rng) =
            (self.laplacian(kind, 1.0 / bound, 0.0), rand_pcg::Pcg64Mcg::seed_from_u64(0));
        let mut x: Vec<f32> = (0..n).map(|_| rng.random_range(-1.0..1.0)).collect();
        // After t steps the growth is at least λ·c^(1/t), where c is the start's share of the eigenvector.
        // The margin covers a share 10,000 times smaller than usual.
        let margin = (1e4 * (n as f64).sqrt()).powf(1.0 / POWER_STEPS as f64);
        let (mut growth, mut y) = (0.0, vec![0.0; n]);
        for _ in 0..POWER_STEPS {
            control.check()?;
            scan::normalise(&mut x);
            y.fill(0.0);
            chebyshev::add_polynomial(&matrix, &[0.0, 1.0], &x, &mut y, &|| false);
            growth = scan::dot(&y, &y).sqrt();
            if growth * margin >= 1.0 {
                break;
            }
            std::mem::swap(&mut x, &mut y);
        }
        Ok(bound * (growth * margin).min(1.0))
    }

    /// Without a `lambda_max`, it is estimated.
    pub fn operator(
        &self,
        kind: Laplacian,
        lambda_max: Option<f64>,
        control: &Control,
    ) -> Result<Operator> {
        let lambda_max = lambda_max.map_or_else(|| self.lambda_max(kind, control), Ok)?;
        let is_valid = lambda_max > 0.0 && lambda_max.is_finite();
        require(is_valid, "lambda_max", lambda_max, "a positive number")?;
        Ok(Operator { matrix: self.laplacian(kind, 2.0 / lambda_max, 1.0), lambda_max })
    }
}

impl Laplacian {
    /// The λmax that needs no estimate.
    pub fn usual_lambda_max(self) -> Option<f64> {
        (self == Self::Normalized).then_some(2.0)
    }
}

impl Operator {
    /// Of the normalised Laplacian, with λmax = 2.
    pub fn usual(graph: &Graph) -> Result<Self> {
        Weights::new(graph)?.operator(Laplacian::Normalized, Some(2.0), &Control::default())
    }
}
