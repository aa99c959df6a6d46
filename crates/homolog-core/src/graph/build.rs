//! From a list of edges to sorted rows of arcs, in time and memory linear in the edges.

use std::ops::Range;

use homolog_kernels::blocks;
use homolog_kernels::memory::on_huge_pages;
use rayon::prelude::*;

use super::{Attribute, Graph, GraphParts, differ, node_name};
use crate::grouped::Grouped;
use crate::{Error, Result};

/// A target, and the edge that the arc came from. Arcs are ordered by these.
trait Arc: Copy + Default + Ord + Send + Sync {
    fn new(target: u32, edge: u32) -> Self;
    fn target(self) -> u32;
    fn edge(self) -> u32;
    /// The arcs' targets, and their `weights` out of those of the edges. The arcs' memory is used again.
    fn unpack(arcs: Vec<Self>, weights: Option<&[f64]>) -> (Vec<u32>, Option<Vec<f64>>);
}

/// Where edges carry nothing, the target is enough.
impl Arc for u32 {
    fn new(target: u32, _: u32) -> Self {
        target
    }

    fn target(self) -> u32 {
        self
    }

    fn edge(self) -> u32 {
        0
    }

    fn unpack(arcs: Vec<Self>, _: Option<&[f64]>) -> (Vec<u32>, Option<Vec<f64>>) {
        (arcs, None)
    }
}

impl Arc for u64 {
    fn new(target: u32, edge: u32) -> Self {
        Self::from(target) << 32 | Self::from(edge)
    }

    fn target(self) -> u32 {
        (self >> 32) as u32
    }

    fn edge(self) -> u32 {
        self as u32
    }

    fn unpack(mut arcs: Vec<Self>, weights: Option<&[f64]>) -> (Vec<u32>, Option<Vec<f64>>) {
        let mut targets = on_huge_pages(vec![0; arcs.len()]);
        blocks::update(&mut targets, &arcs, |target, arc| *target = arc.target());
        let look_up = |weights: &[f64]| {
            blocks::map(arcs.chunks_mut(blocks::PARALLEL_FROM).collect(), |arcs| {
                arcs.iter_mut().for_each(|arc| *arc = weights[arc.edge() as usize].to_bits())
            });
            arcs.into_iter().map(f64::from_bits).collect()
        };
        (targets, weights.map(look_up))
    }
}

/// The nodes of each task, for work on so many arcs.
fn runs(node_count: usize, arcs: usize) -> Vec<Range<usize>> {
    let step = node_count.div_ceil((arcs / blocks::PARALLEL_FROM).max(1)).max(1);
    (0..node_count).step_by(step).map(|first| first..node_count.min(first + step)).collect()
}

/// Each node's arcs, in order, with room for as many more.
fn rows<A: Arc>(node_count: usize, edges: &[[u32; 2]]) -> Grouped<A> {
    let arcs = edges.iter().zip(0..).map(|(&[u, v], edge)| (u as usize, A::new(v, edge)));
    let mut rows = Grouped::with_room(node_count, arcs, edges.len());
    let (runs, mut rest, mut tasks) =
        (runs(node_count, rows.values.len()), &mut rows.values[..], Vec::new());
    for run in runs {
        let offsets = &rows.offsets[run.start..=run.end];
        tasks.push((
            offsets,
            rest.split_off_mut(..offsets[offsets.len() - 1] - offsets[0]).unwrap_or_default(),
        ));
    }
    blocks::map(tasks, |(offsets, arcs)| {
        offsets
            .windows(2)
            .for_each(|ends| arcs[ends[0] - offsets[0]..ends[1] - offsets[0]].sort_unstable())
    });
    rows
}

/// The parts while their repeated edges are merged.
struct Builder<'a> {
    parts: &'a GraphParts,
    /// An edge that was kept has the weight of all its repeats.
    weights: Option<Vec<f64>>,
}

impl GraphParts {
    /// Checks the parts and builds the graph.
    pub fn build(&self) -> Result<Graph> {
        self.validate(self.edges.len()).and(self.validate_names())?;
        let edges = self.edges.iter().map(|ends| ends.map(|end| end as u32)).collect();
        let builder = Builder { parts: self, weights: self.weights.clone() };
        Ok(Graph { names: self.names.clone(), ..builder.run(edges, false)?.0 })
    }

    /// As [`Self::build`], in less memory, and with the `more` edges after its own. If the direction was left open and
    /// the graph is undirected, it also gives the directed one, without names.
    pub fn into_graphs(mut self, mut more: Vec<[u32; 2]>) -> Result<(Graph, Option<Graph>)> {
        let count = self.edges.len() + more.len();
        let needed = more.as_flattened().iter().max().map_or(0, |&end| end as usize + 1);
        self.validate(count).and(crate::error::require(
            needed <= self.node_count,
            "node count",
            self.node_count,
            "enough for the edges",
        ))?;
        more.splice(
            ..0,
            std::mem::take(&mut self.edges).into_iter().map(|ends| ends.map(|end| end as u32)),
        );
        let weights = self.weights.take();
        let (build, check) = (
            || Builder { parts: &self, weights }.run(more, self.directed.is_none()),
            || self.validate_names(),
        );
        let (built, checked) = if count > blocks::PARALLEL_FROM {
            rayon::join(build, check)
        } else {
            (build(), check())
        };
        let (graph, directed) = checked.and(built)?;
        Ok((Graph { names: self.names, ..graph }, directed))
    }
}

impl Builder<'_> {
    fn weight(&self, edge: u32) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[edge as usize])
    }

    fn is_plain(&self) -> bool {
        self.weights.is_none() && self.parts.edge_attributes.is_empty()
    }

    fn same_attributes(&self, first: u32, second: u32) -> bool {
        self.parts
            .edge_attributes
            .iter()
            .all(|attribute| attribute.same_value(first as usize, second as usize))
    }

    fn refuse<T>(&self, ends: [usize; 2], problem: &str) -> Result<T> {
        let [u, v] = ends.map(|node| node_name(self.parts.names.as_deref(), node));
        Err(Error::invalid(format!("edge {u}, {v}"), problem, "keep one of its rows"))
    }

    fn check_repeat(&self, ends: [usize; 2], first: u32, second: u32) -> Result<()> {
        if self.same_attributes(first, second) {
            Ok(())
        } else {
            self.refuse(ends, "it is listed twice with different attributes")
        }
    }

    /// Makes one arc of those with equal ends.
    fn merge_repeats<A: Arc>(&mut self, rows: &mut Grouped<A>) -> Result<()> {
        let (mut kept, mut start) = (0, 0);
        for u in 0..self.parts.node_count {
            let first = kept;
            for at in std::mem::replace(&mut start, rows.offsets[u + 1])..start {
                let arc = rows.values[at];
                if kept == first || rows.values[kept - 1].target() != arc.target() {
                    (rows.values[kept], kept) = (arc, kept + 1);
                    continue;
                }
                let (ends, earlier) = ([u, arc.target() as usize], rows.values[kept - 1].edge());
                self.check_repeat(ends, earlier, arc.edge())?;
                self.weights
                    .iter_mut()
                    .for_each(|weights| weights[earlier as usize] += weights[arc.edge() as usize]);
                if !self.weight(earlier).is_finite() {
                    return self.refuse(ends, "its repeated weights add up to infinity");
                }
            }
            rows.offsets[u + 1] = kept;
        }
        rows.values.truncate(kept);
        Ok(())
    }

    /// Joins each node's arcs with those that enter it, in the memory of the first.
    fn both_ways<A: Arc>(&self, rows: Grouped<A>, reversed: Grouped<A>) -> Result<Grouped<A>> {
        let (n, Grouped { offsets: own, mut values }) = (self.parts.node_count, rows);
        let (room, runs) = (|u: usize| own[u] + reversed.offsets[u], runs(n, values.len()));
        // Touching new pages is slow, so all threads do it.
        if values.len() > blocks::PARALLEL_FROM {
            values.par_extend(rayon::iter::repeat_n(A::default(), reversed.values.len()));
        }
        values.resize(room(n), A::default());
        for run in runs.iter().rev() {
            values.copy_within(own[run.start]..own[run.end], room(run.start));
        }
        let mut offsets = vec![0; n + 1];
        let mut rest = (&mut offsets[1..], &mut values[..]);
        let tasks = runs.iter().map(|run| {
            let ends = rest.0.split_off_mut(..run.len()).unwrap_or_default();
            (run, ends, rest.1.split_off_mut(..room(run.end) - room(run.start)).unwrap_or_default())
        });
        let counts =
            blocks::map_in_order(tasks.collect(), Vec::new, |joined, (run, ends, arcs)| {
                joined.clear();
                for (u, end) in run.clone().zip(ends) {
                    let heavier = |[own, other]: [A; 2]| {
                        let [a, b] = [own, other].map(|arc| self.weight(arc.edge()));
                        self.check_repeat([u, own.target() as usize], own.edge(), other.edge())?;
                        Ok(if (b.abs(), b) > (a.abs(), a) { other } else { own })
                    };
                    let leaving = &arcs[own[u] - own[run.start]..own[u + 1] - own[run.start]];
                    unite([leaving, reversed.of(u)], heavier, joined)?;
                    *end = joined.len();
                }
                arcs[..joined.len()].copy_from_slice(joined);
                Ok(joined.len())
            });
        for (run, count) in runs.into_iter().zip(counts) {
            let (before, start) = (offsets[run.start], room(run.start));
            let count = count?;
            if before < start {
                values.copy_within(start..start + count, before);
            }
            offsets[run.start + 1..=run.end].iter_mut().for_each(|end| *end += before);
        }
        values.truncate(offsets[n]);
        Ok(Grouped { offsets, values })
    }

    fn run(self, edges: Vec<[u32; 2]>, keeps_directed: bool) -> Result<(Graph, Option<Graph>)> {
        if self.is_plain() {
            self.finish::<u32>(edges, keeps_directed)
        } else {
            self.finish::<u64>(edges, keeps_directed)
        }
    }

    fn finish<A: Arc>(
        mut self,
        edges: Vec<[u32; 2]>,
        keeps_directed: bool,
    ) -> Result<(Graph, Option<Graph>)> {
        let (given, n, mut rows) =
            (edges.len(), self.parts.node_count, rows::<A>(self.parts.node_count, &edges));
        drop(edges);
        self.merge_repeats(&mut rows)?;
        let size = rows.values.len();
        let counted = |graph: Graph| Graph { repeated_edges: given - size, ..graph };
        if self.parts.directed == Some(true) {
            return Ok((counted(self.graph(true, rows)), None));
        }
        let turned = |u: usize| {
            rows.of(u).iter().map(move |arc| (arc.target() as usize, A::new(u as u32, arc.edge())))
        };
        let reversed = Grouped::new(n, (0..n).flat_map(turned));
        if self.parts.directed.is_none() && !self.is_plain() {
            let contradicts = |run: Range<usize>| {
                let (mut found, mut row) = (false, Vec::new());
                for u in run {
                    let compare = |[own, other]: [A; 2]| {
                        found |= differ(self.weight(own.edge()), self.weight(other.edge()))
                            || !self.same_attributes(own.edge(), other.edge());
                        Ok(own)
                    };
                    row.clear();
                    _ = unite([rows.of(u), reversed.of(u)], compare, &mut row);
                }
                found
            };
            if blocks::map(runs(n, size), contradicts).contains(&true) {
                return Ok((counted(self.graph(true, rows)), None));
            }
        }
        let directed = keeps_directed.then(|| counted(self.graph(true, rows.clone())));
        Ok((counted(self.graph(false, self.both_ways(rows, reversed)?)), directed))
    }

    fn graph<A: Arc>(&self, directed: bool, mut rows: Grouped<A>) -> Graph {
        if self.weights.as_ref().is_some_and(|weights| weights.contains(&0.0)) {
            let arcs = |u: usize| rows.of(u).iter().map(move |&arc| (u, arc));
            let kept = (0..self.parts.node_count).flat_map(arcs);
            rows = Grouped::new(
                self.parts.node_count,
                kept.filter(|arc| self.weight(arc.1.edge()) != 0.0),
            );
        }
        let Grouped { offsets, values: mut arcs } = rows;
        arcs.shrink_to_fit();
        let select =
            |attribute: &Attribute| attribute.select(arcs.iter().map(|arc| arc.edge() as usize));
        let arc_attributes = self.parts.edge_attributes.iter().map(select).collect();
        let (targets, weights) = A::unpack(arcs, self.weights.as_deref());
        Graph {
            directed,
            offsets,
            targets,
            weights,
            names: None,
            node_attributes: self.parts.node_attributes.clone(),
            arc_attributes,
            repeated_edges: 0,
        }
    }
}

/// Appends the union of two sorted rows. `both` picks among two arcs to one target.
#[inline]
fn unite<A: Arc>(
    [own, other]: [&[A]; 2],
    mut both: impl FnMut([A; 2]) -> Result<A>,
    out: &mut Vec<A>,
) -> Result<()> {
    let (mut i, mut j) = (0, 0);
    while let (Some(&a), Some(&b)) = (own.get(i), other.get(j)) {
        out.push(if a.target() == b.target() { both([a, b])? } else { a.min(b) });
        (i, j) =
            (i + usize::from(a.target() <= b.target()), j + usize::from(b.target() <= a.target()));
    }
    out.extend_from_slice(if i < own.len() { &own[i..] } else { &other[j..] });
    Ok(())
}
