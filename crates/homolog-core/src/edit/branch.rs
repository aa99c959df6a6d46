//! Depth-first branch and bound.
//!
//! The bound is an assignment: a pair of open nodes gains exactly what its edges to settled nodes do, and at
//! best half of what its other edges could (Blumenthal and Gamper 2018; Chang and others 2020). Its prices
//! then rule out pairs for the whole subtree, and the row with the fewest pairs left is settled next.

use super::problem::Problem;
use crate::assignment::Priced;
use crate::matching::NONE;
use crate::{Control, Result};

/// Edge labels are counted in this many groups.
const GROUPS: usize = 4;
/// With this many pairs, one assignment takes long enough to watch the clock within it.
const LONG_ASSIGNMENT: usize = 10_000;

/// The best answer so far, and a gain that no answer exceeds.
pub(super) struct Progress {
    pub partners: Vec<u32>,
    pub gain: f64,
    pub bound: f64,
    pub states: usize,
}

/// For each direction, the open edges of a node in all, and by group of labels.
type Degrees = [[u32; 1 + GROUPS]; 2];

pub(super) struct Brancher<'a> {
    problem: &'a Problem<'a>,
    /// The columns, with those that stand for deletion.
    pub width: usize,
    pub node_gains: Vec<f64>,
    /// Those, plus the gains of edges to settled nodes. −∞ rules a pair out.
    gains: Vec<f64>,
    /// What to put back into `gains` on the way up.
    trail: Vec<(usize, f64)>,
    degrees: [Vec<Degrees>; 2],
    /// The entries of `Degrees` that matter, with the gain of each half edge.
    channels: Vec<([usize; 2], f64)>,
    /// The open rows and columns come first.
    open: [Vec<u32>; 2],
    partners: Vec<u32>,
    costs: Vec<f64>,
    counts: Vec<f64>,
    solver: Priced,
    /// The pairs that are yet to be tried at each depth, as a bound and a column.
    waiting: Vec<(f64, u32)>,
}

/// One search: for answers that gain more than `floor`, until `last_state`.
pub(super) struct Limits<'a> {
    pub floor: f64,
    pub last_state: usize,
    pub control: &'a Control,
}

impl<'a> Brancher<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        let (n, m) = (problem.rows.len(), problem.columns.len());
        let table = |width: usize| {
            (0..n)
                .flat_map(|row| (0..width).map(move |column| problem.node_gain(row, column)))
                .collect::<Vec<_>>()
        };
        // If no pair loses, some best answer gives every row a node.
        let node_gains = Some(table(m))
            .filter(|gains| gains.iter().all(|&gain| gain >= 0.0))
            .unwrap_or_else(|| table(m + n));
        let width = node_gains.len() / n;
        let degrees = [(problem.rows, n), (problem.columns, width)].map(|(shape, count)| {
            let mut degrees = vec![Degrees::default(); count];
            for (node, degrees) in degrees.iter_mut().enumerate() {
                shape
                    .links(node)
                    .iter()
                    .for_each(|link| count_in(degrees, link.incoming, link.label, 1));
            }
            degrees
        });
        let [any, equal] = problem.editor.edges.most_gain.map(|gain| gain / 2.0);
        let used = |side: usize, [way, group]: [usize; 2]| {
            degrees[side].iter().any(|degrees| degrees[way][group] > 0)
        };
        let mut channels = Vec::new();
        for way in 0..2 {
            let groups: Vec<_> = (1..=GROUPS)
                .map(|group| [way, group])
                .filter(|&at| used(0, at) || used(1, at))
                .collect();
            match groups.len() {
                0 => {}
                1 => channels.push(([way, 0], any + equal)),
                _ => channels
                    .extend(groups.into_iter().map(|at| (at, equal)).chain([([way, 0], any)])),
            }
        }
        let (open, gains) =
            ([n, width].map(|count| (0..count as u32).collect()), node_gains.clone());
        let (trail, costs, counts, waiting) = Default::default();
        Self {
            problem,
            width,
            node_gains,
            gains,
            trail,
            degrees,
            channels,
            open,
            partners: vec![NONE; n],
            costs,
            counts,
            solver: Priced::default(),
            waiting,
        }
    }

    /// Whether the search ended before its limits did. Then no answer beats both `floor` and the best one.
    pub fn search(&mut self, progress: &mut Progress, limits: &Limits) -> Result<bool> {
        let complete = self.explore(self.partners.len(), 0.0, progress, limits)?;
        self.undo(0);
        self.waiting.clear();
        if complete {
            progress.bound = progress
                .bound
                .min(self.problem.editor.rounded_down(limits.floor).max(progress.gain));
        }
        Ok(complete)
    }

    fn undo(&mut self, length: usize) {
        self.trail.drain(length..).rev().for_each(|(at, gain)| self.gains[at] = gain);
    }

    /// The negated bounds on the gains of the open pairs.
    fn fill_costs(&mut self, [n, m]: [usize; 2]) {
        let (rows, columns) = (&self.open[0][..n], &self.open[1][..m]);
        self.costs.clear();
        for gains in rows.iter().map(|&row| &self.gains[row as usize * self.width..][..self.width])
        {
            self.costs.extend(columns.iter().map(|&column| -gains[column as usize]));
        }
        for &([way, group], gain) in &self.channels {
            let count = |side: usize, node: u32| {
                gain * f64::from(self.degrees[side][node as usize][way][group])
            };
            self.counts.clear();
            self.counts.extend(columns.iter().map(|&column| count(1, column)));
            for (costs, own) in
                self.costs.chunks_exact_mut(m).zip(rows.iter().map(|&row| count(0, row)))
            {
                costs
                    .iter_mut()
                    .zip(&self.counts)
                    .for_each(|(cost, &other)| *cost -= if other < own { other } else { own });
            }
        }
    }

    /// With `n` open rows, after the settled ones have gained `gained`.
    fn explore(
        &mut self,
        n: usize,
        gained: f64,
        progress: &mut Progress,
        limits: &Limits,
    ) -> Result<bool> {
        if progress.states >= limits.last_state || limits.control.expired()? {
            return Ok(false);
        }
        progress.states += 1;
        let (m, editor) = (self.width - (self.partners.len() - n), self.problem.editor);
        let needed = |progress: &Progress| editor.next_above(progress.gain.max(limits.floor));
        self.fill_costs([n, m]);
        let (solver, costs) = (&mut self.solver, &self.costs);
        let solved = if n * m < LONG_ASSIGNMENT {
            Some(solver.solve(costs, m, limits.control)?)
        } else {
            limits.control.until_deadline(move |control| { solver }.solve(costs, m, control))?
        };
        let Some(Some((chosen, prices))) = solved else { return Ok(solved.is_some()) };
        let bound = gained
            - self
                .costs
                .chunks_exact(m)
                .zip(chosen)
                .map(|(costs, &k)| costs[k as usize])
                .sum::<f64>();
        if n == self.partners.len() {
            progress.bound = progress.bound.min(editor.rounded_down(bound));
        } else if bound < needed(progress) {
            return Ok(true);
        }

        // The assignment is also an answer.
        self.open[0]
            .iter()
            .zip(chosen)
            .for_each(|(&row, &k)| self.partners[row as usize] = self.open[1][k as usize]);
        let gain = self
            .problem
            .gain(&self.partners, |row, column| self.node_gains[row * self.width + column]);
        if gain > progress.gain {
            progress.gain = gain;
            progress.partners.clone_from(&self.partners);
        }
        let slack = bound - needed(progress);
        if slack < 0.0 || n == 1 {
            return Ok(true);
        }

        // Taking a pair lowers the bound by at least its reduced cost.
        let (mut best, first) = ((f64::INFINITY, 0), self.waiting.len());
        for (k, (costs, &own)) in self.costs.chunks_exact(m).zip(chosen).enumerate() {
            let (row, least, mut choices) =
                (self.open[0][k] as usize, costs[own as usize] + prices[own as usize], 0.0);
            for ((cost, price), &column) in costs.iter().zip(prices).zip(&self.open[1]) {
                if cost + price - least <= slack {
                    choices += 1.0;
                } else if cost.is_finite() {
                    let at = row * self.width + column as usize;
                    self.trail
                        .push((at, std::mem::replace(&mut self.gains[at], f64::NEG_INFINITY)));
                }
            }
            // Only settling a node with open edges tightens the bound, and more so beside settled ones.
            let open = f64::from(self.degrees[0][row][0][0] + self.degrees[0][row][1][0]);
            let key = choices / (open + 1e-3).powi(2);
            best = if key < best.0 { (key, k) } else { best };
        }
        let (costs, own) = (&self.costs[best.1 * m..][..m], chosen[best.1] as usize);
        let bounds = costs
            .iter()
            .zip(prices)
            .map(|(cost, price)| bound - (cost + price - costs[own] - prices[own]));
        for (bound, &column) in
            bounds.zip(&self.open[1]).filter(|entry| entry.0 >= needed(progress))
        {
            if !self.waiting[first..]
                .iter()
                .rev()
                .take(16)
                .any(|other| self.problem.columns.are_twins(column as usize, other.1 as usize))
            {
                self.waiting.push((bound, column));
            }
        }
        self.waiting[first..].sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));

        self.open[0].swap(best.1, n - 1);
        let (row, length, mut complete) = (self.open[0][n - 1] as usize, self.trail.len(), true);
        self.shift_degrees(0, row, -1);
        while complete
            && self.waiting.len() > first
            && let Some((bound, column)) = self.waiting.pop()
            && bound >= needed(progress)
        {
            let place = self.open[1].iter().position(|&open| open == column).unwrap_or_default();
            self.open[1].swap(place, m - 1);
            self.partners[row] = column;
            let gain = self.gains[row * self.width + column as usize];
            self.anchor(row, column as usize);
            self.shift_degrees(1, column as usize, -1);
            complete = self.explore(n - 1, gained + gain, progress, limits)?;
            self.shift_degrees(1, column as usize, 1);
            self.undo(length);
        }
        self.shift_degrees(0, row, 1);
        self.waiting.truncate(first);
        Ok(complete)
    }

    /// Gives the pairs of neighbours the gain of their edges to a settled pair.
    fn anchor(&mut self, row: usize, column: usize) {
        for own in self.problem.rows.links(row) {
            for other in self
                .problem
                .columns
                .links(column)
                .iter()
                .filter(|other| other.incoming == own.incoming)
            {
                let at = own.other as usize * self.width + other.other as usize;
                self.trail.push((at, self.gains[at]));
                self.gains[at] += self.problem.edge_gain(own.label, other.label);
            }
        }
    }

    fn shift_degrees(&mut self, side: usize, node: usize, change: i32) {
        let shape = [self.problem.rows, self.problem.columns][side];
        for link in shape.links(node) {
            count_in(
                &mut self.degrees[side][link.other as usize],
                shape.directed && !link.incoming,
                link.label,
                change,
            );
        }
    }
}

#[inline]
fn count_in(degrees: &mut Degrees, incoming: bool, label: u32, change: i32) {
    for group in [0, 1 + label as usize % GROUPS] {
        let count = &mut degrees[usize::from(incoming)][group];
        *count = count.wrapping_add_signed(change);
    }
}
