//! Good answers for graphs that are too large to search through.

use rand::{RngExt, SeedableRng};

use super::branch::{Brancher, Progress};
use super::costs::{Link, Shape};
use super::problem::Problem;
use crate::align::{MatchOptions, Priors, exact_copy, match_graphs};
use crate::matching::{NONE, inverse};
use crate::{Attribute, Control, Error, GraphParts, Result};

/// Annealing tries this many moves for each pair of nodes.
const MOVES: usize = 400;

impl Progress {
    fn offer(&mut self, problem: &Problem, partners: &[u32]) {
        let gain = problem.gain(partners, |row, column| problem.node_gain(row, column));
        if gain > self.gain {
            (self.gain, self.partners) = (gain, partners.to_vec());
        }
    }

    /// Tries the graph matcher, which finds near copies, or with `copies_only` just its first step.
    pub(super) fn align(
        &mut self,
        problem: &Problem,
        copies_only: bool,
        control: &Control,
    ) -> Result<()> {
        let graph = |shape: &Shape| {
            let (edges, labels): (_, Vec<_>) = shape.edges().unzip();
            let attribute = |labels: &[u32]| {
                vec![Attribute::categorical("label", labels.iter().map(u32::to_string))]
            };
            let (node_attributes, edge_attributes) = (attribute(&shape.labels), attribute(&labels));
            GraphParts {
                node_count: shape.len(),
                edges,
                directed: Some(shape.directed),
                node_attributes,
                edge_attributes,
                ..GraphParts::default()
            }
            .build()
        };
        if copies_only && problem.rows.sorted != problem.columns.sorted {
            return Ok(());
        }
        let (a, b) = (graph(problem.rows)?, graph(problem.columns)?);
        let found = match copies_only {
            true => exact_copy([&a, &b], control),
            false => {
                match_graphs(&a, &b, Priors::default(), &MatchOptions::default(), &control.quiet())
                    .map(|found| Some(found.pairs.iter().map(|pair| pair[1] as u32).collect()))
            }
        };
        match found {
            Ok(Some(partners)) if partners.len() == self.partners.len() => {
                self.offer(problem, &partners)
            }
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            _ => {}
        }
        Ok(())
    }

    /// Simulated annealing from the best answer. A move gives a row another column, whose row takes its place.
    pub(super) fn anneal(
        &mut self,
        problem: &Problem,
        brancher: &Brancher,
        control: &Control,
    ) -> Result<()> {
        let (n, width, mut rng) =
            (self.partners.len(), brancher.width, rand_pcg::Pcg64Mcg::seed_from_u64(0));
        let (mut partners, mut owners) = (self.partners.clone(), inverse(&self.partners, width));
        let local = |partners: &[u32], row: u32, skipped: u32| {
            let Some(&column) = partners.get(row as usize) else { return 0.0 };
            let links =
                problem.rows.links(row as usize).iter().filter(|link| link.other != skipped);
            brancher.node_gains[row as usize * width + column as usize]
                + links.map(|link| problem.link_gain(link, column as usize, partners)).sum::<f64>()
        };
        let (unit, rounds) =
            (problem.editor.edges.most_gain.iter().sum::<f64>().max(1e-12), 4 * MOVES);
        for round in 0..rounds {
            let progress = (round as f64 / rounds as f64).max(control.spent());
            let temperature = unit * (0.3 - 0.25 * progress);
            for _ in 0..(n * width / 4).min(20_000) {
                let row = rng.random_range(0..n);
                // Most moves aim beside the partner of a neighbour, where an edge can be kept.
                let pick = |links: &[Link], at: usize| {
                    links.get(at % links.len().max(1)).map(|link| link.other)
                };
                let beside =
                    pick(problem.rows.links(row), rng.random_range(0..1 << 30)).and_then(|other| {
                        pick(
                            problem.columns.links(partners[other as usize] as usize),
                            rng.random_range(0..1 << 30),
                        )
                    });
                let column = beside
                    .filter(|_| rng.random_bool(0.8))
                    .unwrap_or_else(|| rng.random_range(0..width as u32));
                let (row, rival, left) = (row as u32, owners[column as usize], partners[row]);
                let mut place = |own: u32, theirs: u32| {
                    partners.get_mut(rival as usize).into_iter().for_each(|out| *out = theirs);
                    partners[row as usize] = own;
                    local(&partners, row, NONE) + local(&partners, rival, row)
                };
                let (after, before) = (place(column, left), place(left, column));
                if after >= before || rng.random::<f64>() < ((after - before) / temperature).exp() {
                    place(column, left);
                    (owners[left as usize], owners[column as usize]) = (rival, row);
                }
            }
            self.offer(problem, &partners);
            if control.expired()? || self.gain >= self.bound {
                break;
            }
        }
        Ok(())
    }
}
