//! The solvers against brute force and closed forms, on seeded random inputs.

use homolog_core::affinity::ExplicitAffinity;
use homolog_core::align::{MatchOptions, match_graphs, shared_edges};
use homolog_core::assignment::{AssignOptions, assign, assign_scores};
use homolog_core::qap::qap;
use homolog_core::sinkhorn::{SinkhornOptions, sinkhorn};
use homolog_core::solvers::{Problem, Spectral};
use homolog_core::{Control, Error, Graph, Scores, Status, Support};
use ndarray::{Array1, Array2, array};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// The least (−size, total) over the matchings of the rows from `row` on. With a `limit`, size is
/// not counted and each pair saves that much.
fn brute_force(cost: &Array2<f64>, limit: Option<f64>, row: usize, taken: u32) -> (i32, f64) {
    if row == cost.nrows() {
        return (0, 0.0);
    }
    let open = (0..cost.ncols()).filter(|&j| taken >> j & 1 == 0 && cost[[row, j]].is_finite());
    let with = |j: usize| {
        let (size, total) = brute_force(cost, limit, row + 1, taken | 1 << j);
        (size - i32::from(limit.is_none()), total + cost[[row, j]] - limit.unwrap_or(0.0))
    };
    open.map(with).fold(brute_force(cost, limit, row + 1, taken), |a, b| if b < a { b } else { a })
}

/// A random graph, and a shuffled copy of all but `lost` of its edges.
fn shuffled_pair(n: usize, edges: usize, lost: usize, directed: bool, seed: u64) -> [Graph; 2] {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    let edges: Vec<_> = (0..edges).map(|_| [(); 2].map(|()| rng.random_range(0..n))).collect();
    let mut order: Vec<usize> = (0..n).collect();
    order.shuffle(&mut rng);
    let moved: Vec<_> = edges[lost..].iter().map(|edge| edge.map(|node| order[node])).collect();
    [edges, moved].map(|edges| Graph::from_edges(n, &edges, directed).unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn assignment_equals_brute_force(n in 0..7usize, m in 0..7usize, forbidden in 0.0..0.8, limit in proptest::option::of(-3..9), seed: u64) {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let entry = |_| if rng.random_bool(forbidden) { f64::INFINITY } else { rng.random_range(-5..10).into() };
        let (cost, limit) = (Array2::from_shape_fn((n, m), entry), limit.map(f64::from));
        let allowed = cost.indexed_iter().filter(|entry| entry.1.is_finite());
        let sparse = Scores::sparse([n, m], allowed.map(|((i, j), &value)| (i, j, value))).unwrap();
        let (options, control) = (AssignOptions { max_cost: limit, ..Default::default() }, Control::default());
        for found in [assign(cost.view(), &options, &control), assign_scores(&sparse, &options, &control)] {
            let found = found.unwrap();
            let (size, total) = (found.pairs.len() as i32, found.report.objective.to_f64());
            let outcome = limit.map_or((-size, total), |limit| (0, total - limit * f64::from(size)));
            prop_assert_eq!(outcome, brute_force(&cost, limit, 0, 0));
        }
    }

    #[test]
    fn sinkhorn_meets_the_closed_form_of_two_by_two(gap in -30.0..30.0f64, offset in -1e4..1e4f64) {
        let cost = array![[offset, gap + offset], [-offset, -offset]];
        let options = SinkhornOptions { reg: Some(1.0), ..Default::default() };
        let found = sinkhorn(cost.view(), [None, None], &options, &Control::default()).unwrap();
        prop_assert_eq!(found.status, Status::Converged);
        prop_assert!((found.plan.values()[0] - 0.5 / (1.0 + (-gap / 2.0).exp())).abs() < 2e-6);
    }

    #[test]
    fn copies_keep_every_edge(n in 1..60usize, density in 0.0..2.0f64, directed: bool, seed: u64) {
        let [a, b] = shuffled_pair(n, (density * n as f64) as usize, 0, directed, seed);
        let found = match_graphs(&a, &b, Default::default(), &Default::default(), &Control::default()).unwrap();
        prop_assert_eq!((shared_edges(&a, &b, &found), found.report.status), (a.edge_count(), Status::Optimal));
    }
}

#[test]
fn the_walk_settles_on_the_leading_eigenvector() {
    let (support, mut rng) = (Support::dense(3, 4), Pcg64Mcg::seed_from_u64(0));
    let half = Array2::from_shape_fn((12, 12), |_| rng.random::<f64>().powi(4));
    let k = &half + &half.t();
    let eigen =
        faer::Mat::from_fn(12, 12, |i, j| k[[i, j]]).self_adjoint_eigen(faer::Side::Lower).unwrap();
    let leading = Array1::from_shape_fn(12, |i| eigen.U()[(i, 11)]);

    // The affinity-preserving walk, given that the absorbing vertex has not taken the walker.
    let steps = &k / k.rows().into_iter().map(|row| row.sum()).fold(0.0, f64::max);
    let survivors =
        (0..200).fold(Array1::<f64>::ones(12), |x, _| x.dot(&steps) / x.dot(&steps).sum());

    let affinity = ExplicitAffinity::new(support, k.mapv(|value| value as f32).into()).unwrap();
    let problem = Problem { affinity: &affinity, node_terms: None, seeds: &[] };
    let (ours, _) = Spectral::default().distribution(&problem, &Control::default()).unwrap();
    for i in 0..12 {
        assert!((f64::from(ours[i]) - leading[i] / leading.sum()).abs() < 1e-4);
        assert!((f64::from(ours[i]) - survivors[i]).abs() < 1e-4);
    }
}

#[test]
fn answers_do_not_depend_on_the_number_of_threads() {
    let [a, b] = shuffled_pair(300, 1200, 200, false, 0);
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    let mut random = |n| Array2::from_shape_fn((n, n), |_| f64::from(rng.random_range(0..50)));
    let (cost, flows, distances) = (random(500), random(20).into(), random(20).into());
    let on = |threads| {
        let control = Control::default();
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            (
                match_graphs(&a, &b, Default::default(), &Default::default(), &control),
                assign(cost.view(), &Default::default(), &control),
                sinkhorn(cost.view(), [None, None], &Default::default(), &control).unwrap().plan,
                qap(&flows, &distances, Default::default(), &Default::default(), &control),
            )
        })
    };
    assert!(on(1) == on(5));
}

#[test]
fn a_cancelled_job_says_so() {
    let ([a, b], control) = (shuffled_pair(50, 200, 20, false, 0), Control::default());
    control.cancel();
    assert_eq!(
        match_graphs(&a, &b, Default::default(), &MatchOptions::default(), &control),
        Err(Error::Cancelled)
    );
}

/// The largest is built in several blocks. Weights repeat, cancel and differ between the two directions.
#[test]
fn graphs_of_any_size_equal_a_map_of_their_edges() {
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    for (node_count, count) in [(1, 3), (9, 40), (900, 300_000)] {
        let edges: Vec<_> =
            (0..count).map(|_| [(); 2].map(|()| rng.random_range(0..node_count))).collect();
        let weights: Vec<f64> = (0..count).map(|_| rng.random_range(-2..4).into()).collect();
        let mut sums = std::collections::BTreeMap::<[usize; 2], f64>::new();
        edges
            .iter()
            .zip(&weights)
            .for_each(|(ends, weight)| *sums.entry(*ends).or_default() += weight);
        for directed in [true, false] {
            let mut wanted = sums.clone();
            for (&[u, v], &weight) in sums.iter().filter(|_| !directed) {
                let other = wanted.entry([v, u]).or_default();
                *other =
                    if (weight.abs(), weight) > (other.abs(), *other) { weight } else { *other };
            }
            wanted.retain(|_, weight| *weight != 0.0);
            let parts = homolog_core::GraphParts {
                node_count,
                edges: edges.clone(),
                weights: Some(weights.clone()),
                directed: Some(directed),
                ..Default::default()
            };
            let graph = parts.build().unwrap();
            assert!(graph.arcs().map(|(arc, u, v)| ([u, v], graph.weight(arc))).eq(wanted));
        }
    }
}
