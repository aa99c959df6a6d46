//! The forward pass: filters with pooling, a readout, and dense layers.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::activation::relu;
use homolog_core::spectral::Pooling;
use rand::{RngExt, SeedableRng};

use super::input::Prepared;
use super::levels::{filter, runs};
use super::{ChebNetOptions, Target};
use crate::ops::{Chebyshev, Operation, Pool};
use crate::tensor::{Matrix, constant};
use crate::{Arrays, Parameters, Shapes};

fn pooled(x: Matrix, groups: Arc<[Range<usize>]>, kind: Pooling) -> Matrix {
    let sums = Pool { groups: groups.clone(), max: kind == Pooling::Max }.apply([x]);
    if kind != Pooling::Mean {
        return sums;
    }
    let shares = groups.iter().map(|group| (group.len().max(1) as f32).recip()).collect();
    constant(shares, [groups.len(), 1], &sums) * sums
}

fn dropped(x: Matrix, share: f64, seed: Option<u64>) -> Matrix {
    let Some(seed) = seed.filter(|_| share > 0.0) else { return x };
    let (mut rng, [rows, columns]) = (rand_pcg::Pcg64Mcg::seed_from_u64(seed), x.dims());
    let (bar, gain) = ((share * f64::from(u32::MAX)) as u32, (1.0 - share).recip() as f32);
    let mask = (0..rows * columns).map(|_| f32::from(rng.random::<u32>() > bar) * gain).collect();
    constant(mask, [rows, columns], &x) * x
}

/// A row of scores for each example of the `batch`, or for each of their nodes. With a `seed`, as in training.
pub(super) fn logits(
    options: &ChebNetOptions,
    parameters: &Parameters,
    (examples, batch): (&Prepared, &[usize]),
    seed: Option<u64>,
) -> Matrix {
    let (graphs, layers): (Vec<_>, _) =
        (batch.iter().map(|&k| examples.levels(k)).collect(), options.channels.len());
    let (mut x, mut laplacian) =
        (examples.rows(batch).beside(&parameters.get("nodes.shift")), filter(&graphs, 0));
    if x.dims()[0] == 0 {
        // Graphs without nodes still need a row, which no readout includes.
        laplacian = Chebyshev(Arc::new(homolog_kernels::product::Csr {
            offsets: vec![0; 2],
            ..Default::default()
        }));
        x = Matrix::zeros([1, options.in_features], &x.device());
    }
    let pools = options.pool > 1 && graphs.iter().any(|graph| !graph.order.is_empty());
    for layer in 0..layers {
        if pools && layer > 0 {
            laplacian = filter(&graphs, layer);
        }
        x = parameters.chebyshev(&format!("filters.{layer}"), &laplacian, x);
        let clusters =
            || runs(graphs.iter().flat_map(|graph| graph.clusters[layer].iter().copied()));
        x = match options.pooling {
            _ if !pools => relu(x),
            // The maximum commutes with the ReLU, which then has fewer rows.
            Pooling::Max => relu(pooled(x, clusters(), Pooling::Max)),
            kind => pooled(relu(x), clusters(), kind),
        };
    }
    x = match options.task {
        Target::Signals => x.reshape([batch.len() as i64, -1]),
        Target::Graphs => {
            pooled(x, runs(graphs.iter().map(|graph| graph.last_count())), options.readout)
        }
        Target::Nodes => x,
    };
    let x = (0..options.dense.len())
        .fold(x, |x, layer| relu(parameters.linear(&format!("dense.{layer}"), x)));
    let x = dropped(x, options.dropout, seed);
    if options.ends_in_filter() {
        parameters.chebyshev(&format!("filters.{layers}"), &laplacian, x)
    } else {
        parameters.linear(&format!("dense.{}", options.dense.len()), x)
    }
}

/// All tensors but those of a fixed graph.
pub(super) fn first_weights(shapes: &Shapes, seed: u64) -> Arrays {
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
    let mut values = |name: &str, shape: &[usize]| match *shape {
        [_, _, _] => Chebyshev::first_weights(shape, &mut rng),
        [outputs, inputs] => Chebyshev::first_weights(&[1, inputs, outputs], &mut rng),
        _ => vec![f32::from(name == "nodes.scale"); shape[0]],
    };
    let learned = shapes.iter().filter(|entry| !entry.0.starts_with("graph."));
    learned.map(|(name, shape)| (name.clone(), (shape.clone(), values(name, shape)))).collect()
}
