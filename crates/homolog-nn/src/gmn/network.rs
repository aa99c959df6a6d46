//! The forward pass: encoders, rounds of propagation, and the gated readout.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};

use super::input::{Batch, Input, Way};
use super::{Aggregation, GmnOptions, Score, Similarity, Update};
use crate::ops::{Blocks, Chebyshev, Contrast, Gate, Gru, Linear, Operation, Pool};
use crate::tensor::{Matrix, Values, constant, indices};
use crate::{Arrays, Parameters, Shapes};

/// The sharpness of the attention is one number that must keep up with thousands of weights.
const GAIN: f64 = 4.0;

#[derive(Clone, Copy)]
pub(super) struct Network<'a> {
    pub options: &'a GmnOptions,
    pub parameters: &'a Parameters,
}

pub(super) struct Output {
    /// A row for each graph.
    pub vectors: Matrix,
    /// The matching model's attention, and the keys and the sharpness of each time that it is paid.
    pub attention: Option<(Contrast, Vec<[Matrix; 2]>)>,
}

fn unit_rows(x: Matrix) -> Matrix {
    x.clone() / (x.square().sum_dim(1) + 1e-12).sqrt()
}

impl Network<'_> {
    /// For the matching model, the first half of the graphs is paired with the second.
    pub fn run(&self, graphs: &[&Input]) -> Output {
        let (options, like) = (self.options, self.parameters.get("threshold"));
        let numbers = |name: String| {
            self.parameters
                .matrices
                .get(&name)
                .map_or(Vec::new(), |row| Values::of(row.clone()).slice().to_vec())
        };
        let scaling = ["nodes", "edges"]
            .map(|kind| ["shift", "scale"].map(|role| numbers(format!("{kind}.{role}"))));
        let Batch { inputs: [nodes, edges], ways, graphs: groups, filter } =
            Batch::new(graphs, options, &scaling);
        let matrix = |rows: Vec<f32>, kind: usize| {
            let shape = [rows.len() / options.inputs()[kind], options.inputs()[kind]];
            constant(rows, shape, &like)
        };
        let edges = (options.inputs()[1] > 0)
            .then(|| self.parameters.perceptron("edges", [matrix(edges, 1)]));
        let mut states = match filter {
            Some(filter) => self.parameters.chebyshev("nodes", &filter, matrix(nodes, 0)),
            None => self.parameters.perceptron("nodes", [matrix(nodes, 0)]),
        };
        let mut attention = options.cross_attention.then(|| {
            let (left, right) = graphs.split_at(graphs.len() / 2);
            let blocks = Blocks::new(left.iter().zip(right).map(|(a, b)| [a.rows(), b.rows()]));
            (
                Contrast {
                    blocks,
                    cross: true,
                    distance: options.attention == Score::Euclidean,
                    partners: None,
                },
                Vec::new(),
            )
        });
        for round in (0..options.rounds).map(|number| options.round(number)) {
            let heard =
                options.ways().iter().zip(&ways).map(|(name, way)| {
                    self.messages(&format!("{round}.{name}"), way, &states, &edges)
                });
            let mut gathered = heard.reduce(|a, b| a + b).expect("there is a direction");
            if let Some((contrast, all_keys)) = &mut attention {
                let [keys, sharpness] = self.keys(&round, &states);
                gathered = Matrix::cat(
                    vec![
                        gathered,
                        contrast.clone().apply([keys.clone(), states.clone(), sharpness.clone()]),
                    ],
                    1,
                );
                all_keys.push([keys, sharpness]);
            }
            let layer =
                |part: &str, x: Matrix| self.parameters.perceptron(&format!("{round}.{part}"), [x]);
            states = match options.update {
                Update::Gru => {
                    Gru.apply([layer("input", gathered), layer("hidden", states.clone()), states])
                }
                Update::Mlp => {
                    layer("update", Matrix::cat(vec![gathered, states.clone()], 1)) + states
                }
            };
        }
        let gated = Gate.apply(
            ["gates", "values"].map(|name| self.parameters.perceptron(name, [states.clone()])),
        );
        let pool = Pool { groups, max: false };
        let mut vectors = self.parameters.perceptron("graph", [pool.clone().apply([gated])]);
        if let Some((contrast, all_keys)) = attention.as_mut().filter(|_| options.counts_mismatch())
        {
            // What a node finds in the other graph, against what it would find in a copy of its own.
            let ([keys, sharpness], values) =
                (self.keys("mismatch", &states), self.parameters.perceptron("mismatch", [states]));
            let [across, within] = [true, false].map(|cross| {
                Contrast { cross, ..contrast.clone() }.apply([
                    keys.clone(),
                    values.clone(),
                    sharpness.clone(),
                ])
            });
            let lengths = (pool.apply([(across - within).square()]).sum_dim(1) + 1e-10).sqrt();
            // With opposite signs on the two sides, these add to the distance instead of cancelling.
            let signs = (0..graphs.len()).map(|k| if 2 * k < graphs.len() { 1.0 } else { -1.0 });
            vectors = Matrix::cat(
                vec![vectors, lengths * constant(signs.collect(), [graphs.len(), 1], &like)],
                1,
            );
            all_keys.push([keys, sharpness]);
        }
        Output { vectors, attention }
    }

    fn keys(&self, name: &str, states: &Matrix) -> [Matrix; 2] {
        let keys = if self.options.attention == Score::Cosine {
            unit_rows(states.clone())
        } else {
            states.clone()
        };
        [keys, self.parameters.get(&format!("{name}.sharpness")) * GAIN]
    }

    /// What each node hears. The perceptron's last layer is linear, so a sum or a mean may come before it.
    fn messages(&self, name: &str, way: &Way, states: &Matrix, edges: &Option<Matrix>) -> Matrix {
        let get = |part: &str| self.parameters.get(&format!("{name}.{part}"));
        let product = |x: Matrix, weight: Matrix| {
            let bias = constant(vec![0.0; weight.dims()[0]], [1, weight.dims()[0]], &weight);
            Linear.apply([x, weight, bias])
        };
        let edge_terms = edges
            .clone()
            .map_or_else(|| get("bias"), |edges| Linear.apply([edges, get("edges"), get("bias")]));
        let messages = product(
            way.messages.clone().apply([product(states.clone(), get("nodes")), edge_terms]),
            get("out"),
        );
        let Some(inboxes) = &way.inboxes else { return messages };
        let pool = |x: Matrix, max: bool| Pool { groups: Arc::clone(inboxes), max }.apply([x]);
        if self.options.aggregation == Aggregation::Max || way.messages.routes.is_empty() {
            return pool(messages, true);
        }
        let (scores, receivers) = (
            product(messages.clone(), get("score")),
            way.messages.routes.iter().map(|route| route.to as usize),
        );
        let weights = (scores.clone()
            - pool(scores.detach(), true).select(0, indices(receivers, &messages.device())))
        .exp();
        pool(messages * weights.clone(), false) / pool(weights, false).clamp_min(1.0)
    }

    /// Vectors whose dot product is their cosine or Hamming similarity. `smooth` keeps the latter's gradient.
    pub fn comparable(&self, vectors: Matrix, smooth: bool) -> Matrix {
        match self.options.similarity() {
            Similarity::Euclidean => vectors,
            Similarity::Cosine => unit_rows(vectors),
            Similarity::Hamming => {
                // A fixed length keeps the signs, and stops tanh from saturating before they are right.
                let root = (self.options.out_features as f64).sqrt();
                (if smooth { (unit_rows(vectors) * (2.0 * root)).tanh() } else { vectors.sign() })
                    / root
            }
        }
    }
}

/// Glorot's scale, and a tenth of it for the messages, which a node sums.
pub(super) fn first_weights(options: &GmnOptions, shapes: &Shapes) -> Arrays {
    let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(options.seed);
    let mut values = |name: &str, shape: &[usize]| match *shape {
        [outputs, inputs] => {
            let bound = (6.0 / (inputs + outputs) as f32).sqrt()
                * if name.ends_with(".out") || name == "values.0.weight" { 0.1 } else { 1.0 };
            (0..inputs * outputs).map(|_| rng.random_range(-bound..bound)).collect()
        }
        [_, _, _] => Chebyshev::first_weights(shape, &mut rng),
        _ => vec![f32::from(name.ends_with(".scale")); shape[0]],
    };
    shapes
        .iter()
        .map(|(name, shape)| (name.clone(), (shape.clone(), values(name, shape))))
        .collect()
}
