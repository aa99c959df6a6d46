//! From a list of edges to sorted rows of arcs, in time and memory linear in the edges.

use std::ops::Range;

use homolog_kernels::blocks;
use homolog_kernels::memory::on_huge_pages;

use super::{Attribute, Graph, GraphParts, differ, node_name};
use crate::grouped::Grouped;
use crate::{Error, Result};

/// A target, and the edge that the arc came from. Arcs are ordered by these.
trait Arc: Copy + Default + Ord + Send + Sync {
    fn new(target: u32, edge: u32) -> Self;
    fn target(self) -> u32;
    fn edge(self) -> u32;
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
}

/// The nodes of each task, for work on so many arcs.
fn runs(node_count: usize, arcs: usize) -> Vec<Range<usize>> {
    let step = node_count.div_ceil((arcs / blocks::PARALLEL_FROM).max(1)).max(1);
    (0..node_count).step_by(step).map(|first| first..node_count.min(first + step)).collect()
}

/// Each node's arcs, in order.
fn rows<A: Arc>(node_count: usize, edges: impl Iterator<Item = [u32; 2]> + Clone) -> Grouped<A> {
    let mut rows = Grouped::new(
        node_count,
        edges.enumerate().map(|(edge, [u, v])| (u as usize, A::new(v, edge as u32))),
    );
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

    /// The graph whose rows `fill` appends. Its rows before a node have at most `room` arcs.
    fn graph<A: Arc>(
        &self,
        directed: bool,
        room: impl Fn(usize) -> usize,
        fill: impl Fn(usize, &mut Vec<A>) -> Result<()> + Sync,
    ) -> Result<Graph> {
        let (n, size) = (self.parts.node_count, room(self.parts.node_count));
        let has_zeros = self.weights.as_ref().is_some_and(|weights| weights.contains(&0.0));
        let (mut offsets, mut targets) = (vec![0; n + 1], on_huge_pages(vec![0; size]));
        let mut weights = on_huge_pages(vec![0.0; if self.weights.is_some() { size } else { 0 }]);
        let mut edges = vec![0; if self.parts.edge_attributes.is_empty() { 0 } else { size }];
        let mut rest = (&mut offsets[1..], &mut targets[..], &mut weights[..], &mut edges[..]);
        let tasks = runs(n, size).into_iter().map(|run| {
            let own = ..room(run.end) - room(run.start);
            let ends = rest.0.split_off_mut(..run.len()).unwrap_or_default();
            (
                run,
                ends,
                rest.1.split_off_mut(own),
                rest.2.split_off_mut(own),
                rest.3.split_off_mut(own),
            )
        });
        let counts = blocks::map_in_order(
            tasks.collect(),
            Vec::new,
            |arcs, (run, ends, targets, weights, edges)| {
                arcs.clear();
                for (u, end) in run.zip(ends) {
                    let first = arcs.len();
                    fill(u, arcs)?;
                    if has_zeros {
                        arcs.extract_if(first.., |arc| self.weight(arc.edge()) == 0.0)
                            .for_each(drop);
                    }
                    *end = arcs.len();
                }
                targets
                    .unwrap_or_default()
                    .iter_mut()
                    .zip(&*arcs)
                    .for_each(|(out, arc)| *out = arc.target());
                weights
                    .unwrap_or_default()
                    .iter_mut()
                    .zip(&*arcs)
                    .for_each(|(out, arc)| *out = self.weight(arc.edge()));
                edges
                    .unwrap_or_default()
                    .iter_mut()
                    .zip(&*arcs)
                    .for_each(|(out, arc)| *out = arc.edge());
                Ok(arcs.len())
            },
        );
        let mut spans = Vec::new();
        for (run, count) in runs(n, size).into_iter().zip(counts) {
            let before = offsets[run.start];
            spans.push(room(run.start)..room(run.start) + count?);
            offsets[run.start + 1..=run.end].iter_mut().for_each(|end| *end += before);
        }
        let (targets, edges) = (joined(targets, &spans), joined(edges, &spans));
        let weights = self.weights.as_ref().map(|_| joined(weights, &spans));
        let select =
            |attribute: &Attribute| attribute.select(edges.iter().map(|&edge| edge as usize));
        let arc_attributes = self.parts.edge_attributes.iter().map(select).collect();
        Ok(Graph { weights, arc_attributes, ..self.assembled(directed, offsets, targets) })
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
        let (given, n, mut rows) = (
            edges.len(),
            self.parts.node_count,
            rows::<A>(self.parts.node_count, edges.iter().copied()),
        );
        drop(edges);
        self.merge_repeats(&mut rows)?;
        let size = rows.values.len();
        let counted = |graph: Graph| Graph { repeated_edges: given - size, ..graph };
        if self.parts.directed == Some(true) {
            return Ok((counted(self.directed(rows)?), None));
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
                return Ok((counted(self.directed(rows)?), None));
            }
        }
        let fill = |u: usize, row: &mut Vec<A>| {
            let heavier = |[own, other]: [A; 2]| {
                let [a, b] = [own, other].map(|arc| self.weight(arc.edge()));
                self.check_repeat([u, own.target() as usize], own.edge(), other.edge())?;
                Ok(if (b.abs(), b) > (a.abs(), a) { other } else { own })
            };
            unite([rows.of(u), reversed.of(u)], heavier, row)
        };
        let graph = self.graph(false, |u| rows.offsets[u] + reversed.offsets[u], fill)?;
        drop(reversed);
        Ok((counted(graph), keeps_directed.then(|| self.directed(rows).map(counted)).transpose()?))
    }

    /// Where edges carry nothing, the rows already are the graph.
    fn directed<A: Arc>(&self, rows: Grouped<A>) -> Result<Graph> {
        if self.is_plain() {
            let targets = rows.values.into_iter().map(A::target).collect();
            return Ok(self.assembled(true, rows.offsets, targets));
        }
        let copy = |u: usize, row: &mut Vec<A>| {
            row.extend_from_slice(rows.of(u));
            Ok(())
        };
        self.graph(true, |u| rows.offsets[u], copy)
    }

    /// The graph without what its arcs carry.
    fn assembled(&self, directed: bool, offsets: Vec<usize>, targets: Vec<u32>) -> Graph {
        Graph {
            directed,
            offsets,
            targets,
            weights: None,
            names: None,
            node_attributes: self.parts.node_attributes.clone(),
            arc_attributes: Vec::new(),
            repeated_edges: 0,
        }
    }
}

/// Only these spans of the values, if there are any.
fn joined<T: Copy>(mut values: Vec<T>, spans: &[Range<usize>]) -> Vec<T> {
    let mut kept = 0;
    for span in spans.iter().take(if values.is_empty() { 0 } else { usize::MAX }) {
        if span.start > kept {
            values.copy_within(span.clone(), kept);
        }
        kept += span.len();
    }
    values.truncate(kept);
    values.shrink_to_fit();
    values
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
