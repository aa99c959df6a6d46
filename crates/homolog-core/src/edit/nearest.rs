//! The nearest graphs by edit distance.

use homolog_kernels::blocks;

use super::{Bounds, Editor, Shape};
use crate::{Control, Graph, Result, Status};

/// What a search found, the nearest first and among equals the earliest.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbours {
    pub indices: Vec<usize>,
    pub distances: Vec<f64>,
    /// `TimeLimit` if a distance may be too large, or a nearer graph may have been missed.
    pub status: Status,
}

/// Graphs that are searched side by side, under one cutoff.
const ROUND: usize = 32;

impl Editor {
    /// The `k` ≥ 1 graphs nearest to the query.
    ///
    /// Graphs are visited by a quick lower bound, and each is searched only for paths that would put it among
    /// the best so far. Those that resist a brief search wait until the others have lowered that cutoff.
    pub fn nearest(
        &self,
        query: &Graph,
        graphs: &[Shape],
        k: usize,
        control: &Control,
    ) -> Result<Neighbours> {
        let query = &Shape::new(query, |label| self.vocabulary.find(label));
        let lower = |shape| {
            self.with_problem([query, shape], |problem| {
                problem.ceiling - self.rounded_down(problem.quick_bound())
            })
        };
        let lowers = blocks::map(graphs.chunks(4096).collect(), |shapes| {
            shapes.iter().map(lower).collect::<Vec<_>>()
        })
        .concat();
        let mut known: Vec<_> =
            lowers.into_iter().map(|lower| Bounds { value: f64::INFINITY, lower }).collect();
        let (mut waiting, mut best): (Vec<usize>, Vec<usize>) =
            ((0..graphs.len()).collect(), Vec::new());
        let cutoff = |best: &[usize], known: &[Bounds]| {
            best.get(k - 1).map_or(f64::INFINITY, |&last| known[last].value)
        };
        let is_open = |own: Bounds, cutoff: f64| {
            own.lower < own.value && own.lower <= cutoff + self.tolerance
        };
        for brief in [true, false] {
            let key = |at: usize| if brief { known[at].lower } else { known[at].value };
            waiting.sort_by(|&a, &b| key(a).total_cmp(&key(b)));
            for (number, round) in waiting.chunks(if brief { ROUND } else { 2 }).enumerate() {
                let limit = cutoff(&best, &known);
                if limit.is_finite()
                    && (control.expired()?
                        || brief && known[round[0]].lower > limit + self.tolerance)
                {
                    break;
                }
                // A hard graph leaves time for the others that are likely to matter.
                let share = if brief {
                    1.0
                } else {
                    1.0 / waiting.len().div_ceil(2).saturating_sub(number).clamp(1, k.min(64) + 1)
                        as f64
                };
                let (open, control) = (
                    round.iter().copied().filter(|&at| is_open(known[at], limit)).collect(),
                    control.portion(share).quiet(),
                );
                for found in blocks::map(open, |at| {
                    self.distance([query, &graphs[at]], limit, brief, &control)
                        .map(|found| (at, found.bounds))
                }) {
                    let (at, Bounds { value, lower }) = found?;
                    known[at] = Bounds {
                        value: value.min(known[at].value),
                        lower: lower.max(known[at].lower),
                    };
                    best.push(at);
                }
                best.sort_by(|&a, &b| known[a].value.total_cmp(&known[b].value).then(a.cmp(&b)));
                best.dedup();
                best.truncate(k);
            }
            waiting.retain(|&at| is_open(known[at], cutoff(&best, &known)));
        }
        let status = if waiting.is_empty() { Status::Optimal } else { Status::TimeLimit };
        Ok(Neighbours {
            distances: best.iter().map(|&at| known[at].value).collect(),
            indices: best,
            status,
        })
    }
}
