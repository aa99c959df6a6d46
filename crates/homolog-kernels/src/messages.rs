//! The loops of message passing and of gated updates, forward and backward. The operations that use them
//! test them against burn.

use fearless_simd::prelude::*;

use crate::exp::exp_slice;

/// One message: `row` receives `weight`·relu(the sender's term + the receiver's + the edge's).
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub from: u32,
    pub to: u32,
    pub edge: u32,
    pub row: u32,
    pub weight: f32,
}

/// The terms of the messages. A node's row holds its term as a sender, and then that as a receiver.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub nodes: &'a [f32],
    pub edges: &'a [f32],
    pub width: usize,
}

impl Terms<'_> {
    #[inline(always)]
    fn sums(&self, route: &Route) -> impl Iterator<Item = f32> {
        let part = |node: u32, half: usize| {
            &self.nodes[(2 * node as usize + half) * self.width..][..self.width]
        };
        let edge = &self.edges[route.edge as usize * self.width..][..self.width];
        part(route.from, 0).iter().zip(part(route.to, 1)).zip(edge).map(|((a, b), c)| a + b + c)
    }

    /// Adds the messages to rows of `width` + 1 values, the last of which sums their weights.
    pub fn send(&self, routes: &[Route], out: &mut [f32]) {
        with_simd!(_ => for route in routes {
            let (out, total) = out[route.row as usize * (self.width + 1)..][..=self.width].split_at_mut(self.width);
            out.iter_mut().zip(self.sums(route)).for_each(|(out, sum)| *out += route.weight * if sum < 0.0 { 0.0 } else { sum });
            total[0] += route.weight;
        })
    }

    /// Adds to the gradients of the terms, given that of the rows.
    pub fn send_back(
        &self,
        routes: &[Route],
        gradient: &[f32],
        of_nodes: &mut [f32],
        of_edges: &mut [f32],
    ) {
        let (width, mut passed) = (self.width, vec![0.0; self.width]);
        with_simd!(_ => for route in routes {
            let given = &gradient[route.row as usize * (width + 1)..][..width];
            passed.iter_mut().zip(self.sums(route).zip(given)).for_each(|(out, (sum, &given))| *out = if sum > 0.0 { route.weight * given } else { 0.0 });
            let add = |out: &mut [f32], row: usize| out[row * width..][..width].iter_mut().zip(&passed).for_each(|(out, value)| *out += value);
            add(of_nodes, 2 * route.from as usize);
            add(of_nodes, 2 * route.to as usize + 1);
            add(of_edges, route.edge as usize);
        })
    }
}

/// Replaces each x by 1/(1 + exp(−`slope`·x)).
#[inline(always)]
fn squash<S: Simd>(simd: S, values: &mut [f32], slope: f32) {
    values.iter_mut().for_each(|value| *value = (-slope * *value).clamp(-40.0, 40.0));
    exp_slice(simd, values);
    values.iter_mut().for_each(|value| *value = 1.0 / (1.0 + *value));
}

/// The logistic function, in place.
pub fn sigmoid(values: &mut [f32]) {
    with_simd!(simd => squash(simd, values, 1.0))
}

/// A GRU's step on rows of `width` states. The `input`'s and the `hidden` state's terms are for the reset gate,
/// the update gate and the candidate. Returns the new states, and the values of those three.
pub fn gru([input, hidden, states]: [&[f32]; 3], width: usize) -> [Vec<f32>; 2] {
    let (mut gates, mut out) = (input.to_vec(), states.to_vec());
    with_simd!(simd => for ((gates, hidden), out) in gates.chunks_exact_mut(3 * width).zip(hidden.chunks_exact(3 * width)).zip(out.chunks_exact_mut(width)) {
        let (both, candidate) = gates.split_at_mut(2 * width);
        both.iter_mut().zip(hidden).for_each(|(gate, term)| *gate += term);
        squash(simd, both, 1.0);
        candidate.iter_mut().zip(both.iter().zip(&hidden[2 * width..])).for_each(|(candidate, (reset, term))| *candidate += reset * term);
        squash(simd, candidate, 2.0);
        for ((out, candidate), update) in out.iter_mut().zip(candidate).zip(&both[width..]) {
            *candidate = 2.0 * *candidate - 1.0;
            *out = *candidate + update * (*out - *candidate);
        }
    });
    [out, gates]
}

/// The gradients of the arguments of [`gru`].
pub fn gru_back(
    [gates, hidden, states]: [&[f32]; 3],
    gradient: &[f32],
    width: usize,
) -> [Vec<f32>; 3] {
    let [mut of_input, mut of_hidden, mut of_states] =
        [gates, hidden, states].map(|values| vec![0.0; values.len()]);
    with_simd!(_ => for (row, of_states) in of_states.chunks_exact_mut(width).enumerate() {
        let third = |k: usize| (3 * row + k) * width..(3 * row + k + 1) * width;
        let (reset, update, candidate, term) = (&gates[third(0)], &gates[third(1)], &gates[third(2)], &hidden[third(2)]);
        let (given, before) = (&gradient[row * width..][..width], &states[row * width..][..width]);
        let [of_reset, of_update, of_candidate] = of_input.get_disjoint_mut([0, 1, 2].map(third)).expect("thirds are apart");
        let (of_reset, of_update, of_candidate) = (&mut of_reset[..width], &mut of_update[..width], &mut of_candidate[..width]);
        let (reset, update, candidate, term, of_term) = (&reset[..width], &update[..width], &candidate[..width], &term[..width], &mut of_hidden[third(2)][..width]);
        for k in 0..width {
            of_candidate[k] = given[k] * (1.0 - update[k]) * (1.0 - candidate[k] * candidate[k]);
            of_term[k] = of_candidate[k] * reset[k];
            of_reset[k] = of_term[k] * term[k] * (1.0 - reset[k]);
        }
        for k in 0..width {
            of_states[k] = given[k] * update[k];
            of_update[k] = of_states[k] * (before[k] - candidate[k]) * (1.0 - update[k]);
        }
        of_hidden[third(0)].copy_from_slice(of_reset);
        of_hidden[third(1)].copy_from_slice(of_update);
    });
    [of_input, of_hidden, of_states]
}
