//! Each fused operation against its composed form and against finite differences.

use homolog_nn::ops::{
    Aggregate, Attention, Blocks, Chebyshev, Contrast, Exchange, Gate, Gru, Linear, Message,
    Messages, Operation, Pool, Products, Rotary, Route, Sinkhorn,
};
use homolog_nn::tensor::{Matrix, Values, constant};
use rand::{RngExt, SeedableRng};

fn random(shape: [usize; 2], spread: f32, seed: u64) -> Values {
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
    Values::new(
        (0..shape[0] * shape[1]).map(|_| rng.random_range(-spread..spread)).collect(),
        shape,
    )
}

fn assert_close(ours: &[f32], theirs: &[f32], tolerance: f32) {
    assert_eq!(ours.len(), theirs.len());
    for (ours, theirs) in ours.iter().zip(theirs) {
        assert!(
            (ours - theirs).abs() <= tolerance * theirs.abs().max(1.0),
            "{ours} against {theirs}"
        );
    }
}

/// Compares outputs and gradients within `tolerance`. With `step`, also takes finite differences.
fn check<const N: usize>(
    operation: impl Operation<N> + Clone,
    inputs: [Values; N],
    tolerance: f32,
    step: Option<f32>,
) {
    let output = operation.forward(&inputs).0;
    // The logarithm of zero is a constant, and must not drown the sum.
    let weights = random(output.shape(), 1.0, 99);
    let weights: Vec<f32> = weights
        .slice()
        .iter()
        .zip(output.slice())
        .map(|(&weight, &out)| if out > -1e20 { weight } else { 0.0 })
        .collect();
    let [fused, composed] = [true, false].map(|fused| {
        let tracked = inputs.clone().map(|input| input.into_matrix().autodiff().require_grad());
        let out = if fused {
            operation.clone().apply(tracked.clone())
        } else {
            operation.composed(tracked.clone())
        };
        let tape = (out.clone() * constant(weights.clone(), out.dims(), &out)).sum().backward();
        let gradient = |input: Matrix| {
            input.grad(&tape).map_or_else(|| Values::zeros(input.dims()), Values::of)
        };
        (Values::of(out), tracked.map(gradient))
    });
    assert_close(fused.0.slice(), composed.0.slice(), tolerance);
    (0..N).for_each(|k| assert_close(fused.1[k].slice(), composed.1[k].slice(), 10.0 * tolerance));

    let Some(step) = step else { return };
    for (k, gradient) in fused.1.iter().enumerate() {
        let value = |at: usize, shift: f32| -> f64 {
            let mut moved = inputs.clone();
            moved[k].slice_mut()[at] += shift;
            operation
                .forward(&moved)
                .0
                .slice()
                .iter()
                .zip(&weights)
                .map(|(&out, &weight)| f64::from(out) * f64::from(weight))
                .sum()
        };
        let slope = |at| ((value(at, step) - value(at, -step)) / f64::from(2.0 * step)) as f32;
        assert_close(
            gradient.slice(),
            &(0..gradient.slice().len()).map(slope).collect::<Vec<_>>(),
            1e-2,
        );
    }
}

fn blocks() -> Blocks {
    Blocks::new([[3, 3], [2, 5], [4, 2], [1, 1]].into_iter())
}

#[test]
fn linear() {
    check(
        Linear,
        [random([5, 3], 1.0, 0), random([4, 3], 1.0, 1), random([1, 4], 1.0, 2)],
        1e-5,
        Some(1e-2),
    );
    check(
        Linear,
        [random([150, 200], 1.0, 0), random([170, 200], 1.0, 1), random([1, 170], 1.0, 2)],
        1e-4,
        None,
    );
}

#[test]
fn aggregate() {
    let messages = [(0, 1, 0), (1, 0, 0), (0, 2, 1), (2, 2, 2), (1, 2, 1)]
        .map(|(to, from, edge)| Message { to, from, edge, weight: 0.5 + to as f32 });
    check(
        Aggregate(messages.into()),
        [random([3, 5], 2.0, 0), random([4, 5], 2.0, 1), random([4, 5], 2.0, 2)],
        1e-5,
        Some(3e-4),
    );
}

#[test]
fn products_and_exchange() {
    let Blocks { nodes: [n, m], plan, .. } = blocks();
    check(Products(blocks()), [random([n, 4], 1.0, 0), random([m, 4], 1.0, 1)], 1e-5, Some(1e-2));
    check(
        Exchange(blocks()),
        [random([plan, 1], 1.0, 0), random([n + m, 4], 1.0, 1)],
        1e-5,
        Some(1e-2),
    );
}

#[test]
fn sinkhorn() {
    for partial in [false, true] {
        let inputs = || [random([blocks().scores, 1], 1.0, 0), random([1, 1], 1.0, 1)];
        let operation =
            |temperature| Sinkhorn { blocks: blocks(), temperature, iterations: 4, partial };
        check(operation(0.5), inputs(), 1e-5, Some(1e-2));
        // Here most of the kernel underflows.
        check(operation(0.004), inputs(), 3e-3, None);
    }
}

#[test]
fn rotary() {
    let turns: Vec<f32> = random([5, 2], 3.0, 0)
        .slice()
        .iter()
        .flat_map(|angle| [angle.cos(), angle.sin()])
        .collect();
    check(
        Rotary(Values::new(turns, [5, 4]).into_matrix()),
        [random([5, 24], 1.0, 1)],
        1e-5,
        Some(1e-2),
    );
}

#[test]
fn attention() {
    for (cross, tied) in [(false, false), (true, false), (true, true)] {
        let Blocks { nodes: [n, m], .. } = blocks();
        check(
            Attention { blocks: blocks(), heads: 2, cross, tied },
            [random([n + m, 12], 2.0, 0)],
            1e-5,
            Some(1e-2),
        );
        let large =
            Attention { blocks: Blocks::new([[140, 270]].into_iter()), heads: 3, cross, tied };
        check(large, [random([410, 180], 3.0, 1)], 1e-4, None);
    }
}

#[test]
fn messages_and_pools() {
    let routes = [(0, 1, 0, 1), (1, 0, 0, 0), (2, 1, 1, 1), (2, 2, 2, 3)]
        .map(|(from, to, edge, row)| Route { from, to, edge, row, weight: 0.5 + row as f32 });
    check(
        Messages::new(routes.into(), 4),
        [random([3, 38], 2.0, 0), random([3, 19], 2.0, 1)],
        1e-5,
        Some(3e-4),
    );
    for max in [false, true] {
        check(
            Pool { groups: [0..3, 3..3, 4..6].into(), max },
            [random([7, 3], 2.0, 0)],
            1e-5,
            Some(1e-3),
        );
    }
}

#[test]
fn chebyshev() {
    let graph =
        homolog_core::Graph::from_edges(5, &[[0, 1], [1, 2], [2, 0], [2, 3]], false).unwrap();
    let operator = homolog_core::spectral::Operator::usual(&graph).unwrap().matrix;
    for (signals, terms, inputs, outputs) in
        [(1, 1, 2, 2), (3, 4, 1, 3), (1, 4, 5, 2), (2, 3, 9, 10)]
    {
        let shapes = [[5 * signals, inputs], [terms, inputs * outputs], [1, outputs]];
        let inputs = shapes.map(|shape| random(shape, 1.0, 0));
        check(Chebyshev(operator.clone().into()), inputs, 1e-5, Some(1e-2));
    }
}

#[test]
fn gates() {
    check(
        Gru,
        [random([3, 57], 2.0, 0), random([3, 57], 2.0, 1), random([3, 19], 1.0, 2)],
        1e-5,
        Some(1e-2),
    );
    check(Gate, [random([3, 19], 4.0, 0), random([3, 19], 2.0, 1)], 1e-5, Some(1e-2));
}

#[test]
fn contrast() {
    let nodes = blocks().nodes[0] + blocks().nodes[1];
    for case in 0..8 {
        let [cross, distance, known] = [1, 2, 4].map(|bit| case & bit > 0);
        let partners = known.then(|| {
            (0..nodes).map(|node| (node % 3 > 0).then_some(usize::from(node == 1))).collect()
        });
        let inputs =
            [random([nodes, 4], 1.0, 0), random([nodes, 3], 1.0, 1), random([1, 1], 1.0, 2)];
        check(Contrast { blocks: blocks(), cross, distance, partners }, inputs, 1e-5, Some(1e-2));
    }
}

#[test]
fn contrast_over_several_bands() {
    let blocks =
        Blocks::new([[3, 2], [2, 900], [4, 1], [2, 2], [1, 3], [5, 1], [2, 3]].into_iter());
    let rows = blocks.nodes[0] + blocks.nodes[1];
    let inputs = [random([rows, 3], 1.0, 0), random([rows, 2], 1.0, 1), random([1, 1], 1.0, 2)];
    check(Contrast { blocks, cross: true, distance: true, partners: None }, inputs, 1e-4, None);
}
