//! Short searches from random starts, for small problems.

use ndarray::Array2;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::instance::Instance;
use super::swaps::{Landscape, Search};
use crate::matching::NONE;
use crate::{Control, Result};

const MOST_STARTS: usize = 12;

pub(crate) struct Best {
    pub partners: Vec<u32>,
    /// For each row, what each of its swaps would gain.
    pub swaps: Vec<Vec<f32>>,
}

/// Maximises as an [`Instance`] does, until two searches have found the same best value.
pub(crate) fn restart_search(
    [a, b, linear]: [Array2<f64>; 3],
    seed: u64,
    control: &Control,
) -> Result<Best> {
    let instance = Instance { a, b, linear, start: None };
    let ([n, m], mut rng) = (instance.shape(), rand_pcg::Pcg64Mcg::seed_from_u64(seed));
    let (seeds, mut columns): (_, Vec<u32>) = (vec![NONE; n], (0..m as u32).collect());
    let (landscape, mut best) =
        (Landscape::new(&instance, &seeds), (f64::NEG_INFINITY, Vec::new()));
    for start in 0..MOST_STARTS {
        columns.shuffle(&mut rng);
        let partners =
            Search::new(&landscape, &columns[..n], rng.random()).tabu(n * m, n / 2, control)?;
        let value = instance.value(&partners);
        if (value - best.0).abs() < 1e-9 && start > 1 {
            break;
        } else if value > best.0 {
            best = (value, partners);
        }
    }
    Ok(Best { swaps: Search::new(&landscape, &best.1, 0).swap_gains(), partners: best.1 })
}
