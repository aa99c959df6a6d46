//! Numbers that describe a node's surroundings. Message passing needs very long to learn them, and cannot
//! count cycles at all.

/// Degree, triangles, mean neighbour degree, return probabilities at 2 to 8 steps, nodes at distances 2 to 4.
pub(super) const COUNT: usize = 13;
/// A walk is followed no further once it has spread over this many arcs, so that hubs cost bounded time.
const MOST_ARCS: usize = 20_000;
const STEPS: usize = 4;

/// For each node of an undirected graph without loops, given by its lists of neighbours.
pub(super) fn describe(offsets: &[usize], targets: &[usize]) -> Vec<[f32; COUNT]> {
    let n = offsets.len() - 1;
    let around = |node: usize| &targets[offsets[node]..offsets[node + 1]];
    let inverse: Vec<f32> = (0..n).map(|node| 1.0 / around(node).len().max(1) as f32).collect();
    // For each node, the walk's mass after each step, and its distance if it was reached.
    let (mut mass, mut distance, mut ball) =
        (vec![[0.0f32; STEPS + 1]; n], vec![usize::MAX; n], Vec::new());
    let row = |source: usize| {
        let (mut out, degree) = ([0.0; COUNT], around(source).len() as f32);
        (mass[source][0], distance[source]) = (1.0, 0);
        ball.push(source);
        for step in 1..=STEPS {
            let reached = ball.len();
            if ball.iter().map(|&node| around(node).len()).sum::<usize>() > MOST_ARCS {
                break;
            }
            for k in 0..reached {
                let (node, share) = (ball[k], mass[ball[k]][step - 1] * inverse[ball[k]]);
                for &next in around(node) {
                    mass[next][step] += share;
                    out[1] +=
                        f32::from(step == 2 && distance[node] == 1 && distance[next] == 1) / 2.0;
                    if distance[next] == usize::MAX {
                        distance[next] = step;
                        ball.push(next);
                    }
                }
            }
            out[8 + step] = if step > 1 { (ball.len() - reached) as f32 } else { 0.0 };
        }
        // A walk is reversible, so going out and coming back are both known from the way out.
        for node in ball.drain(..) {
            let (walk, back) = (std::mem::take(&mut mass[node]), degree * inverse[node]);
            (2..=2 * STEPS).for_each(|steps| {
                out[1 + steps] += walk[steps / 2] * walk[steps.div_ceil(2)] * back
            });
            distance[node] = usize::MAX;
        }
        (out[0], out[2]) = (
            degree,
            around(source).iter().map(|&next| around(next).len() as f32).sum::<f32>()
                * inverse[source],
        );
        out
    };
    (0..n).map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_triangle_with_a_tail_equals_matrix_powers() {
        let lists: [&[usize]; 6] = [&[1, 2], &[0, 2], &[0, 1, 3], &[2, 4], &[3], &[]];
        let found = describe(&[0, 2, 4, 7, 9, 10, 10], &lists.concat());
        assert_eq!(
            (&found[0][..3], &found[0][10..], found[5]),
            (&[2.0, 1.0, 2.5][..], &[1.0, 1.0, 0.0][..], [0.0; COUNT])
        );
        for source in 0..5 {
            let mut walk: Vec<f32> = (0..6).map(|node| f32::from(node == source)).collect();
            for steps in 1..=8 {
                walk = lists
                    .iter()
                    .map(|list| {
                        list.iter().map(|&from| walk[from] / lists[from].len() as f32).sum()
                    })
                    .collect();
                assert!(steps == 1 || (found[source][1 + steps] - walk[source]).abs() < 1e-6);
            }
        }
    }
}
