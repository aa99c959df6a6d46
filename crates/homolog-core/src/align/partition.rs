//! Colour refinement of two graphs at once, with undo.
//!
//! A cell is the same range in both graphs' node orders. Splitting one costs only as much as the nodes
//! that were touched, so long paths and cycles refine in near-linear time.

use std::collections::VecDeque;

use super::pair::{Lists, mix};
use crate::grouped::Grouped;
use crate::matching::NONE;
use crate::{Control, Result};

const HASH_ROUNDS: usize = 5;

/// A graph whose nodes and arcs have colours that a copy must share.
#[derive(Clone)]
pub(super) struct Coloured {
    pub nodes: Vec<u64>,
    pub views: Vec<Lists<u64>>,
}

#[derive(Clone, Copy)]
struct Cell {
    start: usize,
    end: usize,
    /// The cell that this one was cut from.
    parent: usize,
    queued: bool,
}

struct Side<'a> {
    graph: &'a Coloured,
    order: Vec<u32>,
    position: Vec<usize>,
    cell: Vec<usize>,
    /// What the current splitter adds up to at each node; zero if it is untouched.
    keys: Vec<u64>,
    touched: Vec<u32>,
}

pub(super) struct Partition<'a> {
    sides: [Side<'a>; 2],
    cells: Vec<Cell>,
    queue: VecDeque<usize>,
    /// A long refinement fails once this is cancelled.
    control: &'a Control,
    /// Arcs and nodes visited so far.
    pub work: usize,
}

impl<'a> Partition<'a> {
    /// The coarsest stable colouring of two graphs of one size, unless it tells them apart.
    pub fn new(graphs: [&'a Coloured; 2], control: &'a Control) -> Option<Self> {
        let n = graphs[0].nodes.len();
        let side = |graph: &'a Coloured| Side {
            graph,
            order: (0..n as u32).collect(),
            position: (0..n).collect(),
            cell: vec![0; n],
            keys: graph.nodes.iter().map(|colour| colour | 1).collect(),
            touched: (0..n as u32).collect(),
        };
        let cells = vec![Cell { start: 0, end: n, parent: 0, queued: true }];
        let mut partition =
            Self { sides: graphs.map(side), cells, queue: [0].into(), control, work: 0 };
        (partition.split_touched() && partition.refine()).then_some(partition)
    }

    /// The right nodes that have the colour of a left node.
    pub fn candidates(&self, left: usize) -> &[u32] {
        let cell = self.cells[self.sides[0].cell[left]];
        &self.sides[1].order[cell.start..cell.end]
    }

    pub fn same_colour(&self, left: usize, right: usize) -> bool {
        self.sides[0].cell[left] == self.sides[1].cell[right]
    }

    /// A state that [`Self::undo`] can return to.
    pub fn mark(&self) -> usize {
        self.cells.len()
    }

    pub fn undo(&mut self, mark: usize) {
        for newest in (mark..self.cells.len()).rev() {
            let cell = self.cells.remove(newest);
            self.cells[cell.parent].end = cell.end;
            for side in &mut self.sides {
                side.order[cell.start..cell.end]
                    .iter()
                    .for_each(|&node| side.cell[node as usize] = cell.parent);
            }
        }
    }

    /// Gives a pair of nodes a colour of its own, and says whether the graphs still look alike.
    pub fn fix(&mut self, pair: [usize; 2]) -> bool {
        for (side, node) in self.sides.iter_mut().zip(pair) {
            side.keys[node] = 1;
            side.touched.push(node as u32);
        }
        self.split_touched() && self.refine()
    }

    fn refine(&mut self) -> bool {
        while let Some(splitter) = self.queue.pop_front() {
            self.cells[splitter].queued = false;
            let Cell { start, end, .. } = self.cells[splitter];
            for side in &mut self.sides {
                for (direction, view) in side.graph.views.iter().enumerate() {
                    for &(node, colour) in
                        side.order[start..end].iter().flat_map(|&v| view.of(v as usize))
                    {
                        let key = &mut side.keys[node as usize];
                        side.touched.extend((*key == 0).then_some(node));
                        *key = (*key | 1).wrapping_add(mix(direction as u64, colour) << 1);
                        self.work += 1;
                    }
                }
            }
            let cells = self.cells.len();
            if !self.split_touched()
                || self.cells.len() / 8192 > cells / 8192 && self.control.check().is_err()
            {
                self.queue.drain(..).for_each(|cell| self.cells[cell].queued = false);
                return false;
            }
        }
        true
    }

    /// Splits cells by the keys of their touched nodes. Fails if the two sides would split differently.
    fn split_touched(&mut self) -> bool {
        let [left, right] = self.sides.each_mut().map(|side| {
            let entry = |node: u32| {
                (side.cell[node as usize], std::mem::take(&mut side.keys[node as usize]), node)
            };
            let mut entries: Vec<_> = side.touched.drain(..).map(entry).collect();
            entries.sort_unstable();
            entries
        });
        self.work += 1 + left.len();
        if !left.iter().map(|e| (e.0, e.1)).eq(right.iter().map(|e| (e.0, e.1))) {
            return false;
        }
        let mut right = right.iter().map(|entry| entry.2);
        for touched in left.chunk_by(|a, b| a.0 == b.0) {
            let (parent, first_new) = (touched[0].0, self.cells.len());
            for group in touched.chunk_by(|a, b| a.1 == b.1) {
                let pairs = group.iter().map(|entry| entry.2).zip(right.by_ref());
                self.cut(parent, pairs.map(<[u32; 2]>::from).collect());
            }
            // Hopcroft: the largest part tells nothing that the whole and the other parts do not.
            let parts = || [parent].into_iter().chain(first_new..self.cells.len());
            let largest = parts().max_by_key(|&part| self.cells[part].end - self.cells[part].start);
            let skipped = if self.cells[parent].queued { Some(parent) } else { largest };
            for part in parts().filter(|&part| Some(part) != skipped).collect::<Vec<_>>() {
                self.cells[part].queued = true;
                self.queue.push_back(part);
            }
        }
        true
    }

    /// Moves nodes to a new cell at the end of `parent`, unless they are all that is left of it.
    fn cut(&mut self, parent: usize, pairs: Vec<[u32; 2]>) {
        let Cell { start, end, .. } = self.cells[parent];
        if pairs.len() == end - start {
            return;
        }
        let first = end - pairs.len();
        for (target, pair) in (first..).zip(pairs) {
            for (side, node) in self.sides.iter_mut().zip(pair) {
                let (source, displaced) = (side.position[node as usize], side.order[target]);
                side.order.swap(source, target);
                side.position.swap(node as usize, displaced as usize);
                side.cell[node as usize] = self.cells.len();
            }
        }
        self.cells[parent].end = first;
        self.cells.push(Cell { start: first, end, parent, queued: false });
    }
}

impl Coloured {
    /// For each node, how many nodes cannot be told from it, itself included.
    pub fn look_alikes(&self, control: &Control) -> Result<Vec<usize>> {
        // A few rounds of hashing tell most nodes apart, and only the rest need the exact refinement.
        let (mut colours, mut tied) =
            (self.nodes.clone(), (0..self.nodes.len()).collect::<Vec<_>>());
        for round in 0..HASH_ROUNDS {
            control.check()?;
            let hash = |&node: &usize| {
                self.views.iter().for_each(|view| view.look_beyond(node, &colours));
                let around =
                    self.views.iter().zip(0..).flat_map(|(view, way)| {
                        view.of(node).iter().map(move |entry| (way, entry))
                    });
                let sum = around.fold(0u64, |sum, (way, &(other, arc))| {
                    sum.wrapping_add(mix(colours[other as usize] ^ way, arc))
                });
                (mix(colours[node], sum), node)
            };
            let mut keys: Vec<_> = tied.iter().map(hash).collect();
            keys.iter().for_each(|&(colour, node)| colours[node] = colour);
            // The last round leaves no node out, so that those left out are part of their neighbours' colours.
            if round > 1 && round + 1 < HASH_ROUNDS {
                keys.sort_unstable();
                tied = keys
                    .chunk_by(|a, b| a.0 == b.0)
                    .filter(|same| same.len() > 1)
                    .flatten()
                    .map(|key| key.1)
                    .collect();
                tied.sort_unstable();
            }
        }
        let mut places = vec![NONE; colours.len()];
        tied.iter().zip(0..).for_each(|(&node, place)| places[node] = place);
        let among = |view: &Lists<u64>| {
            let own = |(place, &node): (usize, &usize)| {
                view.of(node).iter().map(move |entry| (place, entry))
            };
            let entries = tied
                .iter()
                .enumerate()
                .flat_map(own)
                .map(|(place, &(other, arc))| (place, (places[other as usize], arc)));
            let Grouped { offsets, values } =
                Grouped::new(tied.len(), entries.filter(|entry| entry.1.0 != NONE));
            Lists { offsets, entries: values }
        };
        let rest = Self {
            nodes: tied.iter().map(|&node| colours[node]).collect(),
            views: self.views.iter().map(among).collect(),
        };
        let counts = if tied.is_empty() { Vec::new() } else { rest.count_look_alikes(control) };
        control.check()?;
        Ok(places
            .into_iter()
            .map(|place| counts.get(place as usize).map_or(1, |&count| count))
            .collect())
    }

    fn count_look_alikes(&self, control: &Control) -> Vec<usize> {
        const TRIALS: usize = 12;
        let n = self.nodes.len();
        let Some(mut partition) = Partition::new([self, self], control) else { return vec![1; n] };
        let mut counts: Vec<usize> = (0..n).map(|node| partition.candidates(node).len()).collect();
        // Refinement sees one colour in any regular graph. Trying some pairs shows how many are alike.
        let (mark, budget) = (partition.mark(), 3 * partition.work + 300_000);
        let mut tried = vec![false; n];
        for node in 0..n {
            if tried[node] || counts[node] <= 4 || partition.work > budget {
                continue;
            }
            let members: Vec<usize> =
                partition.candidates(node).iter().map(|&member| member as usize).collect();
            let others = members.len() - 1;
            let trials = others.min(TRIALS);
            let alike = (0..trials).filter(|k| {
                let alike =
                    partition.fix([members[k * others / trials], members[k * others / trials + 1]]);
                partition.undo(mark);
                alike
            });
            let count = 1 + (others * alike.count()).div_ceil(trials);
            members.iter().for_each(|&member| (counts[member], tried[member]) = (count, true));
        }
        counts
    }
}
