//! Graph edit distance: the least cost of insertions, deletions and substitutions of nodes and edges that
//! turn one graph into another.
//!
//! An item's label is everything that it carries, and two labels are equal or not. An undirected graph that
//! is compared with a directed one has an arc each way.

mod branch;
mod costs;
mod improve;
mod nearest;
mod problem;

use homolog_kernels::blocks;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

pub use costs::{EditCosts, Price, Shape};
pub use nearest::Neighbours;

use crate::{Control, Graph, Matching, Objective, Report, Result, Status, memory};
use branch::{Brancher, Limits, Progress};
use costs::{Tariff, Vocabulary};
use problem::Problem;

/// The seconds for one pair, by default.
pub const TIME_LIMIT: f64 = 10.0;
/// A first search may look at this many pairs of nodes in all. Small graphs need no more.
const FIRST_EFFORT: usize = 1 << 20;
/// A step that cannot be cut short is not begun unless the time left allows this much for each pair of nodes:
/// a table of all the pairs, and a run of the graph matcher.
const TABLE_SECONDS: f64 = 2e-7;
const MATCHER_SECONDS: f64 = 1e-6;
/// From this many pairs on, looking for an exact copy costs little beside the rest.
const LARGE: usize = 1000;
const MOST_PAIRS: usize = 1 << 24;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct DistanceOptions {
    pub costs: EditCosts,
    /// In seconds, for each pair of graphs.
    pub time_limit: Option<f64>,
}

impl Default for DistanceOptions {
    fn default() -> Self {
        Self { costs: EditCosts::default(), time_limit: Some(TIME_LIMIT) }
    }
}

/// A deletion has only `left`, an insertion only `right`, and a substitution both.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edit {
    pub is_edge: bool,
    /// The ends of an edge, or a node twice.
    pub left: Option<[usize; 2]>,
    pub right: Option<[usize; 2]>,
    pub cost: f64,
}

impl Edit {
    /// The name of its cost, such as `node_insert`.
    pub fn name(&self) -> String {
        let verb = self.left.map_or("insert", |_| self.right.map_or("delete", |_| "substitute"));
        format!("{}_{verb}", if self.is_edge { "edge" } else { "node" })
    }
}

/// The cost of the best edit path found, and a cost that none is below. They are equal if it is proven best.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    pub value: f64,
    pub lower: f64,
}

impl Bounds {
    pub fn status(self) -> Status {
        if self.lower >= self.value { Status::Optimal } else { Status::TimeLimit }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Distance {
    pub bounds: Bounds,
    /// The nodes that stay.
    pub matching: Matching,
    /// In an order in which they can be applied.
    pub edits: Vec<Edit>,
}

/// Costs, and the labels of the graphs that they are applied to.
#[derive(Clone, Debug)]
pub struct Editor {
    vocabulary: Vocabulary,
    nodes: Tariff,
    edges: Tariff,
    /// Every cost is a multiple of this, or else it is zero.
    grain: f64,
    /// Smaller differences are rounding.
    tolerance: f64,
}

impl Editor {
    pub fn new(costs: &EditCosts) -> Result<Self> {
        let mut vocabulary = Vocabulary::default();
        let nodes = Tariff::new(
            "node",
            [&costs.node_delete, &costs.node_insert, &costs.node_substitute],
            &mut vocabulary,
        )?;
        let edges = Tariff::new(
            "edge",
            [&costs.edge_delete, &costs.edge_insert, &costs.edge_substitute],
            &mut vocabulary,
        )?;
        let all: Vec<f64> =
            nodes.values().chain(edges.values()).filter(|&cost| cost > 0.0).collect();
        let least = all.iter().copied().reduce(f64::min).unwrap_or(1.0);
        let divides = |grain: &f64| {
            all.iter().all(|cost| (cost / grain - (cost / grain).round()).abs() < 1e-12)
        };
        let grain = (1..=20).map(|parts| least / f64::from(parts)).find(divides).unwrap_or(0.0);
        let tolerance = (1e-9 * least).max(1e-13 * all.iter().copied().fold(0.0, f64::max));
        Ok(Self {
            vocabulary,
            nodes,
            edges,
            grain: if grain > 4.0 * tolerance { grain } else { 0.0 },
            tolerance,
        })
    }

    pub fn shape(&mut self, graph: &Graph) -> Shape {
        Shape::new(graph, |label| self.vocabulary.number(label))
    }

    /// The largest gain that an answer can have, if none exceeds `bound`.
    fn rounded_down(&self, bound: f64) -> f64 {
        if self.grain > 0.0 { (bound / self.grain + 1e-4).floor() * self.grain } else { bound }
    }

    /// The least bound that leaves room for more than `gain`, which an answer can have.
    #[inline]
    fn next_above(&self, gain: f64) -> f64 {
        gain + (0.999 * self.grain).max(self.tolerance)
    }

    /// Runs `work` on the pair as a problem.
    fn with_problem<T>(&self, pair: [&Shape; 2], work: impl FnOnce(&Problem) -> T) -> T {
        let doubled = pair.map(|shape| {
            (pair[0].directed != pair[1].directed && !shape.directed).then(|| shape.as_directed())
        });
        work(&Problem::new(self, [0, 1].map(|side| doubled[side].as_ref().unwrap_or(pair[side]))))
    }

    /// Searches for the best answer among those that cost at most `cutoff`. A `brief` search stops early.
    fn solve(
        &self,
        problem: &Problem,
        cutoff: f64,
        brief: bool,
        control: &Control,
    ) -> Result<Progress> {
        let (partners, pairs) =
            (problem.quick_answer(), problem.rows.len() * problem.columns.len());
        let gain = problem.gain(&partners, |row, column| problem.node_gain(row, column));
        let mut progress =
            Progress { partners, gain, bound: self.rounded_down(problem.quick_bound()), states: 0 };
        let floor = self
            .rounded_down(problem.ceiling - cutoff - (self.grain / 2.0).max(2.0 * self.tolerance));
        let is_open =
            |progress: &Progress| progress.bound >= self.next_above(progress.gain.max(floor));
        let affordable =
            |seconds_per_pair: f64| control.seconds_left() > seconds_per_pair * pairs as f64;
        let is_large = pairs > LARGE || !affordable(TABLE_SECONDS);
        if is_open(&progress) && is_large {
            progress.align(problem, true, &control.portion(0.5))?;
        }
        if !is_open(&progress) || pairs > MOST_PAIRS || !affordable(TABLE_SECONDS) {
            return Ok(progress);
        }
        memory::reserve(64.0 * pairs as f64, || "the edit distance".into())?;
        let mut brancher = Brancher::new(problem);
        brancher.search(
            &mut progress,
            &Limits {
                floor,
                last_state: FIRST_EFFORT.div_ceil(pairs),
                control: &control.portion(0.3),
            },
        )?;
        if brief || !is_open(&progress) {
            return Ok(progress);
        }
        if affordable(MATCHER_SECONDS) {
            progress.align(problem, false, &control.portion(0.4))?;
        }
        if is_open(&progress) {
            progress.anneal(problem, &brancher, &control.portion(0.5))?;
        }
        // Asking first for the highest gains lowers the bound step by step, so that a cut search has shown something.
        while is_open(&progress) {
            let step = self
                .grain
                .max((progress.bound - progress.gain) / 50.0)
                .max(problem.ceiling / 500.0 * f64::from(self.grain == 0.0));
            let floor = self.rounded_down(progress.bound - step).max(floor);
            if !brancher
                .search(&mut progress, &Limits { floor, last_state: usize::MAX, control })?
            {
                break;
            }
        }
        Ok(progress)
    }

    fn distance(
        &self,
        pair: [&Shape; 2],
        cutoff: f64,
        brief: bool,
        control: &Control,
    ) -> Result<Distance> {
        self.with_problem(pair, |problem| {
            let progress = self.solve(problem, cutoff, brief, control)?;
            let pairs = problem.pairs(&progress.partners);
            let edits = problem.edits(&pairs);
            let value = edits.iter().fold(0.0, |sum, edit| sum + edit.cost);
            let proven = progress.bound < self.next_above(progress.gain);
            let bounds = Bounds {
                value,
                lower: if proven {
                    value
                } else {
                    (problem.ceiling - progress.bound).clamp(0.0, value)
                },
            };
            let report = Report {
                objective: Objective::Real(value),
                status: bounds.status(),
                iterations: progress.states,
                method: "edit distance",
            };
            Ok(Distance { bounds, matching: Matching { pairs, confidence: None, report }, edits })
        })
    }
}

/// The edit distance from `a` to `b`.
pub fn distance(
    a: &Graph,
    b: &Graph,
    options: &DistanceOptions,
    control: &Control,
) -> Result<Distance> {
    let (control, mut editor) =
        (control.limited(options.time_limit)?, Editor::new(&options.costs)?);
    let pair = [a, b].map(|graph| editor.shape(graph));
    editor.distance(pair.each_ref(), f64::INFINITY, false, &control)
}

/// The edit distance from each of the `queries` to each of the `graphs`.
pub fn distances(
    queries: &[Graph],
    graphs: &[Graph],
    options: &DistanceOptions,
    control: &Control,
) -> Result<Array2<Bounds>> {
    control.limited(options.time_limit)?;
    let (mut editor, count) = (Editor::new(&options.costs)?, queries.len() * graphs.len());
    memory::reserve(48.0 * count as f64, || format!("{count} distances"))?;
    let [rows, columns] = [queries, graphs]
        .map(|graphs| graphs.iter().map(|graph| editor.shape(graph)).collect::<Vec<_>>());
    let (mut found, size, done) = (
        vec![Bounds::default(); count],
        (count / 256).clamp(1, 256),
        std::sync::atomic::AtomicUsize::new(0),
    );
    let blocks = blocks::map(found.chunks_mut(size).enumerate().collect(), |(block, out)| {
        for (at, out) in (block * size..).zip(&mut *out) {
            control.check()?;
            let pair = [&rows[at / columns.len()], &columns[at % columns.len()]];
            *out = editor
                .distance(
                    pair,
                    f64::INFINITY,
                    false,
                    &control.limited(options.time_limit)?.quiet(),
                )?
                .bounds;
        }
        control.report(
            "distances",
            done.fetch_add(out.len(), std::sync::atomic::Ordering::Relaxed),
            count,
        );
        Ok(())
    });
    blocks.into_iter().collect::<Result<()>>()?;
    Ok(Array2::from_shape_vec((queries.len(), graphs.len()), found).expect("a value for each pair"))
}
