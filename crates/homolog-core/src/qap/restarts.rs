//! Short searches from guessed and random starts, for small problems.

use ndarray::Array2;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::instance::Instance;
use super::swaps::{Landscape, Search};
use crate::matching::{NONE, pairs_of};
use crate::{Control, Result};

const MOST_STARTS: usize = 14;

pub(crate) struct Best {
    pub partners: Vec<u32>,
    /// For each row and column, how far below the best the best matching is that was seen to pair them.
    pub losses: Array2<f32>,
    /// Whether a second search did as well.
    pub is_confirmed: bool,
}

/// Maximises as an [`Instance`] does, until two searches have found the same best value. A search is a short one where
/// there is a `guess` for its number. The first two alone can only settle a value that is `enough`.
pub(crate) fn restart_search(
    [a, b, linear]: [Array2<f64>; 3],
    guess: impl Fn(usize) -> Result<Option<Vec<u32>>>,
    enough: f64,
    seed: u64,
    control: &Control,
) -> Result<Best> {
    let instance = Instance { a, b, linear, start: None };
    let ([n, m], mut rng) = (instance.shape(), rand_pcg::Pcg64Mcg::seed_from_u64(seed));
    let (seeds, mut columns): (_, Vec<u32>) = (vec![NONE; n], (0..m as u32).collect());
    let (landscape, mut best) =
        (Landscape::new(&instance, &seeds), (f64::NEG_INFINITY, Vec::new()));
    let (mut peaks, mut is_confirmed) = (Array2::from_elem((n, m), f32::NEG_INFINITY), false);
    for start in 0..MOST_STARTS {
        columns.shuffle(&mut rng);
        let (from, steps) =
            guess(start)?.map_or_else(|| (columns[..n].to_vec(), n * m), |guess| (guess, 4 * n));
        let first = instance.value(&from) as f32;
        let note = |partners: &[u32], gained: f32| {
            pairs_of(partners).for_each(|pair| peaks[pair] = peaks[pair].max(first + gained))
        };
        let partners =
            Search::new(&landscape, &from, rng.random()).tabu(steps, n / 2, note, control)?;
        let value = instance.value(&partners);
        if (value - best.0).abs() < 1e-9 {
            is_confirmed = true;
        } else if value > best.0 {
            (best, is_confirmed) = ((value, partners), false);
        }
        if is_confirmed && (start > 1 || best.0 > enough) {
            break;
        }
    }
    let mut losses = Search::new(&landscape, &best.1, 0).swap_gains();
    losses.zip_mut_with(&peaks, |own, peak| *own = (-own.max(peak - best.0 as f32)).max(0.0));
    Ok(Best { losses, partners: best.1, is_confirmed })
}
