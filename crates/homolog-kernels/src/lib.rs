//! The inner loops of homolog, over plain slices.
//!
//! Each kernel is written once against `fearless_simd` and picks its instruction set at run time, so
//! one binary is fast everywhere. Vectors have a fixed width (64 bytes) instead of the machine's, and
//! threads work on fixed blocks: sums are then taken in the same order on any number of threads.

/// Runs `$body` with `$simd` bound to the best instruction set of this machine.
macro_rules! with_simd {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
    };
}

pub mod activation;
mod aligned;
pub mod assignment;
pub mod attention;
pub mod blocks;
pub mod chebyshev;
pub mod codes;
pub mod coincide;
pub mod convolution;
pub mod dense;
pub mod edge_kernel;
pub mod exp;
pub mod layers;
pub mod lines;
pub mod memory;
pub mod messages;
pub mod packed;
pub mod plane;
pub mod product;
pub mod pyramid;
mod real;
pub mod scaling;
pub mod scan;
pub mod sift;
pub mod similar;
pub mod swaps;
pub mod thin;
mod tile;
pub mod winograd;

pub use real::Real;

#[cfg(test)]
pub(crate) fn random_values(count: usize, seed: u64) -> Vec<f32> {
    use rand::{RngExt, SeedableRng};
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
    (0..count).map(|_| rng.random()).collect()
}
