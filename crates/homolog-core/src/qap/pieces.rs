//! For a large problem with little time: improves a few random rows at once, with all others in place.
//!
//! It needs no table of the whole problem, so it gains from its first milliseconds and stops within as many.

use faer::{MatMut, MatRef};
use homolog_kernels::blocks;
use homolog_kernels::dense::add_matrix_product;
use ndarray::{Array2, ArrayView2};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;

use super::instance::Instance;
use super::swaps::{Landscape, Search};
use crate::matching::{NONE, complete, inverse};
use crate::solvers::{Solution, exclude, round_greedily};
use crate::{Control, Result, Status, Support};

/// The rows of a piece, and the most free columns that join theirs.
const SIZE: usize = 128;

/// Of each chosen item, its entries with the `others`: chosen × others, and then others × chosen.
fn links(matrix: ArrayView2<f64>, chosen: &[usize], others: &[usize]) -> [Vec<f32>; 2] {
    let part = |rows: &[usize], columns: &[usize]| {
        let mut part = Vec::with_capacity(rows.len() * columns.len());
        for row in rows.iter().map(|&row| matrix.row(row)) {
            part.extend(columns.iter().map(|&column| row[column] as f32));
        }
        part
    };
    [part(chosen, others), part(others, chosen)]
}

/// The problem of placing the sorted `rows` among the `columns`.
fn piece(whole: &Instance, partners: &[u32], rows: &[usize], columns: &[usize]) -> Instance {
    let fixed: Vec<usize> =
        (0..partners.len()).filter(|i| rows.binary_search(i).is_err()).collect();
    let taken: Vec<usize> = fixed.iter().map(|&i| partners[i] as usize).collect();
    let sides = vec![(&whole.a, rows, &fixed), (&whole.b, columns, &taken)];
    let sides = blocks::map(sides, |(matrix, chosen, others)| links(matrix.view(), chosen, others));
    let (n, m, depth) = (rows.len(), columns.len(), fixed.len());
    let mut pull = vec![0.0; n * m];
    let view = MatRef::from_row_major_slice;
    for (a, b) in [
        (view(&sides[0][0], n, depth), view(&sides[1][0], m, depth).transpose()),
        (view(&sides[0][1], depth, n).transpose(), view(&sides[1][1], depth, m)),
    ] {
        add_matrix_product(MatMut::from_row_major_slice_mut(&mut pull, n, m), a, b);
    }
    Instance {
        a: Array2::from_shape_fn((n, n), |(i, j)| whole.a[[rows[i], rows[j]]]),
        b: Array2::from_shape_fn((m, m), |(k, l)| whole.b[[columns[k], columns[l]]]),
        linear: Array2::from_shape_fn((n, m), |(i, k)| {
            whole.linear[[rows[i], columns[k]]] + f64::from(pull[i * m + k])
        }),
        start: None,
    }
}

/// Draws a piece, and makes swaps in it for as long as they gain.
fn improve(
    whole: &Instance,
    seeds: &[u32],
    partners: &mut [u32],
    rng: &mut Pcg64Mcg,
    control: &Control,
) -> Result<()> {
    let mut draw = |held: &[u32]| {
        let open: Vec<usize> = (0..held.len()).filter(|&item| held[item] == NONE).collect();
        open.sample(rng, SIZE).copied().collect::<Vec<_>>()
    };
    let (mut rows, free) = (draw(seeds), draw(&inverse(partners, whole.shape()[1])));
    rows.sort_unstable();
    let columns: Vec<usize> = rows.iter().map(|&i| partners[i] as usize).chain(free).collect();
    let (piece, unseeded) = (piece(whole, partners, &rows, &columns), vec![NONE; rows.len()]);
    let (landscape, present) =
        (Landscape::new(&piece, &unseeded), Vec::from_iter(0..rows.len() as u32));
    let climbed = Search::new(&landscape, &present, 0).tabu(0, 0, |_, _| (), control)?;
    rows.iter().zip(climbed).for_each(|(&i, k)| partners[i] = columns[k as usize] as u32);
    Ok(())
}

/// Searches until the deadline, which must exist.
pub(super) fn solve(
    whole: &Instance,
    seeds: &[u32],
    seed: u64,
    control: &Control,
) -> Result<Solution> {
    let ([n, m], mut partners) = (whole.shape(), seeds.to_vec());
    if let Some(start) = &whole.start {
        let mut shares: Vec<f32> = start.iter().map(|&share| share as f32).collect();
        exclude(&Support::dense(n, m), seeds, &mut shares, f32::NEG_INFINITY);
        partners = round_greedily(&shares, m);
    }
    complete(&mut partners, m);
    let (mut rng, mut iterations) = (Pcg64Mcg::seed_from_u64(seed), 0);
    while seeds.contains(&NONE) && !control.expired()? {
        improve(whole, seeds, &mut partners, &mut rng, control)?;
        iterations += 1;
    }
    Ok(Solution { partners, status: Status::TimeLimit, iterations })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::RngExt;

    #[test]
    fn a_piece_values_its_matchings_as_the_whole_does() {
        let mut rng = Pcg64Mcg::seed_from_u64(0);
        let mut random = |rows, columns| Array2::from_shape_fn((rows, columns), |_| rng.random());
        let whole =
            Instance { a: random(6, 6), b: random(8, 8), linear: random(6, 8), start: None };
        let piece = piece(&whole, &[7, 0, 2, 5, 1, 4], &[1, 3, 4], &[0, 5, 1, 6]);
        let gain = whole.value(&[7, 6, 2, 1, 0, 4]) - whole.value(&[7, 0, 2, 5, 1, 4]);
        assert!((piece.value(&[3, 2, 0]) - piece.value(&[0, 1, 2]) - gain).abs() < 1e-5);
    }

    #[test]
    fn pieces_undo_a_few_swaps_and_keep_the_seeds() {
        let mut rng = Pcg64Mcg::seed_from_u64(0);
        let a =
            Array2::from_shape_fn(
                (200, 200),
                |(i, j)| if i == j { 0.0 } else { rng.random::<f64>() - 0.5 },
            );
        let whole = Instance { b: a.clone(), a, linear: Array2::zeros((200, 200)), start: None };
        let (mut partners, mut seeds) = (Vec::from_iter(0..200), vec![NONE; 200]);
        partners[..40].reverse();
        (seeds[0], seeds[39]) = (39, 0);
        for _ in 0..30 {
            improve(&whole, &seeds, &mut partners, &mut rng, &Control::default()).unwrap();
        }
        partners.swap(0, 39);
        assert_eq!(partners, Vec::from_iter(0..200));
    }
}
