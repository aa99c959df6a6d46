//! The Frank-Wolfe loop behind both IPFP and FAQ.
//!
//! IPFP keeps the best matching that a step pointed to, and FAQ rounds the last iterate. This loop does
//! both and returns the better one.

use homolog_kernels::{blocks, scan};
use serde::{Deserialize, Serialize};

use super::{Problem, Solution, iterate};
use crate::error::require;
use crate::{Control, Result};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FrankWolfe {
    pub max_iter: usize,
    /// Stops once a step is shorter than this, in Frobenius norm for each row.
    pub tol: f64,
}

impl Default for FrankWolfe {
    fn default() -> Self {
        Self { max_iter: 50, tol: 0.01 }
    }
}

impl FrankWolfe {
    pub(super) fn validate(&self) -> Result<()> {
        require(self.tol >= 0.0, "tol", self.tol, "zero or more")
    }

    /// Climbs from the soft matching `x`.
    pub fn solve(&self, problem: &Problem, mut x: Vec<f32>, control: &Control) -> Result<Solution> {
        let (mut kx, mut k_vertex) = (vec![0.0; x.len()], vec![0.0; x.len()]);
        let start = std::time::Instant::now();
        problem.affinity.apply(&x, &mut kx);
        // A step that is under way and the last visit each take such a product and an assignment.
        let control = &control.sooner(4.0 * start.elapsed().as_secs_f64());
        let mut best = (f64::NEG_INFINITY, Vec::new());
        // Returns the matching as a vector s, and sᵀKs. Leaves Ks in `product`.
        let mut visit = |partners: Vec<u32>, product: &mut [f32]| {
            let vertex = problem.indicator(&partners);
            problem.affinity.apply(&vertex, product);
            let square = scan::dot(&vertex, product);
            let value = square / 2.0 + problem.node_value(&vertex);
            if value >= best.0 {
                best = (value, partners);
            }
            (vertex, square)
        };

        let (status, iterations) = iterate("Frank-Wolfe", self.max_iter, control, |_| {
            k_vertex.copy_from_slice(&kx);
            problem.add_node_terms(&mut k_vertex);
            let (vertex, square) = visit(problem.round(&mut k_vertex, control)?, &mut k_vertex);

            // Along the way to the vertex, the objective gains slope·t + curvature·t²/2.
            let (own, cross) = (scan::dot(&x, &kx), scan::dot(&vertex, &kx));
            let slope = cross - own + problem.node_value(&vertex) - problem.node_value(&x);
            let curvature = square - 2.0 * cross + own;
            let t = if curvature < 0.0 { (-slope / curvature).clamp(0.0, 1.0) } else { 1.0 } as f32;
            let count = scan::dot(&vertex, &vertex);
            let distance = count - 2.0 * scan::dot(&vertex, &x) + scan::dot(&x, &x);
            blocks::update(&mut x, &vertex, |x, s| *x += t * (s - *x));
            blocks::update(&mut kx, &k_vertex, |kx, ks| *kx += t * (ks - *kx));
            Ok(f64::from(t * t) * distance <= self.tol * self.tol * count)
        })?;
        visit(problem.round(&mut x, control)?, &mut kx);
        Ok(Solution { partners: best.1, status, iterations })
    }
}
