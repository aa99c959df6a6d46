//! From a list of edges to sorted rows of arcs, in time and memory linear in the edges.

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

/// Each node's arcs, in order.
fn rows<A: Arc>(node_count: usize, edges: impl Iterator<Item = [u32; 2]> + Clone) -> Grouped<A> {
    let mut rows = Grouped::new(
        node_count,
        edges.enumerate().map(|(edge, [u, v])| (u as usize, A::new(v, edge as u32))),
    );
    let (mut rest, mut tasks) = (&mut rows.values[..], Vec::new());
    for first in (0..node_count).step_by(1 << 14) {
        let offsets = &rows.offsets[first..=node_count.min(first + (1 << 14))];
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

    /// The graph whose rows `fill` writes, with at most `size` arcs.
    fn graph<A: Arc>(
        &self,
        directed: bool,
        size: usize,
        fill: impl Fn(usize, &mut Vec<A>) -> Result<()>,
    ) -> Result<Graph> {
        let (mut offsets, mut row, mut edges) =
            (Vec::with_capacity(self.parts.node_count + 1), Vec::new(), Vec::new());
        let mut targets = on_huge_pages(Vec::with_capacity(size));
        let mut weights = self.weights.as_ref().map(|_| on_huge_pages(Vec::with_capacity(size)));
        offsets.push(0);
        for u in 0..self.parts.node_count {
            row.clear();
            fill(u, &mut row)?;
            if let Some(weights) = &mut weights {
                let first = weights.len();
                weights.extend(row.iter().map(|arc| self.weight(arc.edge())));
                if weights[first..].contains(&0.0) {
                    row.retain(|arc| self.weight(arc.edge()) != 0.0);
                    weights.splice(first.., row.iter().map(|arc| self.weight(arc.edge())));
                }
            }
            targets.extend(row.iter().map(|arc| arc.target()));
            if !self.parts.edge_attributes.is_empty() {
                edges.extend(row.iter().map(|arc| arc.edge() as usize));
            }
            offsets.push(targets.len());
        }
        let select = |attribute: &Attribute| attribute.select(edges.iter().copied());
        let (node_attributes, arc_attributes) = (
            self.parts.node_attributes.clone(),
            self.parts.edge_attributes.iter().map(select).collect(),
        );
        Ok(Graph {
            directed,
            offsets,
            targets,
            weights,
            names: None,
            node_attributes,
            arc_attributes,
            repeated_edges: 0,
        })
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
        let (size, rows) = (rows.values.len(), &rows);
        let as_directed = || {
            let copy = |u: usize, row: &mut Vec<A>| {
                row.extend_from_slice(rows.of(u));
                Ok(())
            };
            self.graph(true, size, copy)
                .map(|graph| Graph { repeated_edges: given - size, ..graph })
        };
        if self.parts.directed == Some(true) {
            return Ok((as_directed()?, None));
        }
        let turned = |u: usize| {
            rows.of(u).iter().map(move |arc| (arc.target() as usize, A::new(u as u32, arc.edge())))
        };
        let (reverse, open) = (
            || Grouped::new(n, (0..n).flat_map(turned)),
            || keeps_directed.then(as_directed).transpose(),
        );
        let (reversed, open) = if size > blocks::PARALLEL_FROM {
            rayon::join(reverse, open)
        } else {
            (reverse(), open())
        };
        if self.parts.directed.is_none() && !self.is_plain() {
            let (mut is_contradicted, mut row) = (false, Vec::new());
            for u in 0..n {
                let compare = |[own, other]: [A; 2]| {
                    is_contradicted |= differ(self.weight(own.edge()), self.weight(other.edge()))
                        || !self.same_attributes(own.edge(), other.edge());
                    Ok(own)
                };
                row.clear();
                unite([rows.of(u), reversed.of(u)], compare, &mut row)?;
            }
            if is_contradicted {
                return Ok((open?.map_or_else(as_directed, Ok)?, None));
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
        Ok((Graph { repeated_edges: given - size, ..self.graph(false, 2 * size, fill)? }, open?))
    }
}

/// Writes the union of two sorted rows. `both` picks among two arcs to one target.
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
