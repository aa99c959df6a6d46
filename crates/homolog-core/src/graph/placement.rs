//! Where to draw the nodes of a small graph.

use std::collections::VecDeque;

use super::Graph;

const ROUNDS: usize = 100;

impl Graph {
    /// Positions whose distances follow those in the graph, by stress majorisation (Gansner, Koren and North
    /// 2004), from `start` or else from a spiral. An edge is about one long. It takes n² time and memory.
    pub fn placement(&self, start: Option<Vec<[f32; 2]>>) -> Vec<[f32; 2]> {
        let (n, mut around) = (self.node_count(), vec![Vec::new(); self.node_count()]);
        self.arcs().for_each(|(_, u, v)| {
            [(u, v), (v, u)].into_iter().for_each(|(from, to)| around[from].push(to))
        });
        let hops_from = |source: usize| {
            let (mut hops, mut queue) = (vec![f32::INFINITY; n], VecDeque::from([(source, 0.0)]));
            while let Some((node, count)) = queue.pop_front() {
                if hops[node].is_infinite() {
                    hops[node] = count;
                    queue.extend(around[node].iter().map(|&next| (next, count + 1.0)));
                }
            }
            hops
        };
        let hops: Vec<Vec<f32>> = (0..n).map(hops_from).collect();
        let apart =
            hops.iter().flatten().copied().filter(|count| count.is_finite()).fold(1.0, f32::max)
                + 1.0;
        let spiral = |k: usize| {
            [(2.4 * k as f32).cos(), (2.4 * k as f32).sin()].map(|part| part * (k as f32).sqrt())
        };
        // Distances to three far-apart nodes unfold the graph. The spiral keeps any two nodes apart.
        let furthest = |from: &[usize]| {
            (0..n)
                .max_by_key(|&k| from.iter().map(|&source| hops[source][k].min(apart) as u32).min())
                .unwrap_or(0)
        };
        let start = start.unwrap_or_else(|| {
            let first = furthest(&[0][..n.min(1)]);
            let (second, hop) =
                (furthest(&[first]), |from: usize, k: usize| hops[from][k].min(apart));
            let third = furthest(&[first, second]);
            (0..n).map(|k| [(hop(first, k) - hop(second, k)) / 2.0, hop(third, k)]).collect()
        });
        let mut places: Vec<_> = start
            .iter()
            .enumerate()
            .map(|(k, place)| [0, 1].map(|axis| place[axis] + 0.02 * spiral(k)[axis]))
            .collect();
        for i in (0..ROUNDS * n).map(|step| step % n).filter(|_| n > 1) {
            let (mut sum, mut total) = ([0.0; 2], 0.0);
            for j in (0..n).filter(|&j| j != i) {
                let (wanted, offset) =
                    (hops[i][j].min(apart), [0, 1].map(|axis| places[i][axis] - places[j][axis]));
                let (weight, stretch) = (
                    wanted.powi(-2),
                    wanted / (offset[0].powi(2) + offset[1].powi(2)).sqrt().max(1e-6),
                );
                (sum, total) = (
                    [0, 1].map(|axis| {
                        sum[axis] + weight * (places[j][axis] + stretch * offset[axis])
                    }),
                    total + weight,
                );
            }
            places[i] = sum.map(|sum| sum / total);
        }
        places
    }
}
