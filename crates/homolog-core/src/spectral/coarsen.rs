//! Multilevel Graclus (Dhillon, Guan and Kulis 2007), and pooling over its binary tree.

use std::ops::Range;

use homolog_kernels::product::Csr;
use ndarray::{Array3, ArrayView3};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use super::Weights;
use crate::error::require;
use crate::grouped::Grouped;
use crate::matching::NONE;
use crate::{Control, Error, Result, memory};

const MOST_LEVELS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pooling {
    Max,
    Mean,
    Sum,
}

/// A graph and ever coarser versions of it, in which each node stands for one or two finer ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Coarsening {
    /// The graph itself comes first.
    pub graphs: Vec<Weights>,
    /// For each level but the last, each node's parent on the next.
    pub parents: Vec<Vec<u32>>,
}

/// The items of each group, in rising order.
fn members(groups: &[u32], count: usize) -> Grouped<u32> {
    Grouped::new(count, groups.iter().map(|&group| group as usize).zip(0..))
}

impl Weights {
    /// Pairs each node in `order` with the free neighbour that most lowers the normalised cut.
    fn paired(&self, order: &[u32], volumes: &[f64]) -> Vec<u32> {
        let mut mates = vec![NONE; order.len()];
        for u in order.iter().map(|&u| u as usize) {
            if mates[u] == NONE {
                let free = self.matrix.entries(u).filter(|&(v, _)| mates[v] == NONE);
                let gains =
                    free.map(|(v, w)| (v, f64::from(w) * (1.0 / volumes[u] + 1.0 / volumes[v])));
                let v = gains.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(u, |best| best.0);
                (mates[u], mates[v]) = (v as u32, u as u32);
            }
        }
        let (mut parents, mut count) = (vec![0; order.len()], 0);
        for u in (0..order.len()).filter(|&u| mates[u] as usize >= u) {
            (parents[u], parents[mates[u] as usize]) = (count, count);
            count += 1;
        }
        parents
    }

    /// The graph on the `count` parents, with the weights between their children summed.
    fn merged(&self, parents: &[u32], count: usize) -> Self {
        let children = members(parents, count);
        let row = |own: usize| {
            let children = children.of(own).iter();
            let arcs = children.flat_map(|&u| self.matrix.entries(u as usize));
            let mut row: Vec<_> =
                arcs.map(|(v, w)| (parents[v] as usize, w)).filter(|arc| arc.0 != own).collect();
            // Both ends add an edge's weights in the same order, so that W stays exactly symmetric.
            row.sort_unstable_by_key(|arc| (arc.0, arc.1.to_bits()));
            row.dedup_by(|next, kept| {
                kept.1 += if next.0 == kept.0 { next.1 } else { 0.0 };
                next.0 == kept.0
            });
            row
        };
        Self {
            matrix: Csr::from_rows((0..count).map(row), self.matrix.values.len()),
            unit: self.unit,
        }
    }
}

fn parent_count(parents: &[u32]) -> usize {
    parents.iter().max().map_or(0, |&last| last as usize + 1)
}

impl Coarsening {
    /// The first level visits the nodes at random, and later ones by rising degree.
    pub fn new(graph: Weights, levels: usize, seed: u64, control: &Control) -> Result<Self> {
        require(levels <= MOST_LEVELS, "levels", levels, "at most 32")?;
        // A cluster's degree includes the edges within it.
        let mut volumes = graph.degrees();
        let mut found = Self { graphs: vec![graph], parents: Vec::new() };
        for level in 0..levels {
            control.check()?;
            let mut order: Vec<u32> = (0..volumes.len() as u32).collect();
            if level == 0 {
                order.shuffle(&mut rand_pcg::Pcg64Mcg::seed_from_u64(seed));
            } else {
                order.sort_by(|&u, &v| volumes[u as usize].total_cmp(&volumes[v as usize]));
            }
            let parents = found.graphs[level].paired(&order, &volumes);
            let mut sums = vec![0.0; parent_count(&parents)];
            parents.iter().zip(volumes).for_each(|(&parent, own)| sums[parent as usize] += own);
            volumes = sums;
            found.add_level(parents)?;
        }
        Ok(found)
    }

    /// Adds the level that `parents` describes.
    pub fn add_level(&mut self, parents: Vec<u32>) -> Result<()> {
        let (finer, count) = (&self.graphs[self.parents.len()], parent_count(&parents));
        let is_binary = || {
            members(&parents, count).offsets.windows(2).all(|at| (1..=2).contains(&(at[1] - at[0])))
        };
        if parents.len() != finer.node_count() || count > parents.len() || !is_binary() {
            return Err(Error::invalid(
                "parents",
                "they are no tree",
                "give each parent one or two children",
            ));
        }
        self.graphs.push(finer.merged(&parents, count));
        self.parents.push(parents);
        Ok(())
    }

    fn check_levels(&self, levels: &Range<usize>) -> Result<()> {
        let rule = format!("rising levels from 0 to {}", self.parents.len());
        let is_valid = levels.start <= levels.end && levels.end <= self.parents.len();
        require(is_valid, "level", format!("{} to {}", levels.start, levels.end), &rule)
    }

    /// For each node on the first of the `levels`, the node that holds it on the last.
    pub fn ancestors(&self, levels: Range<usize>) -> Result<Vec<u32>> {
        self.check_levels(&levels)?;
        let (nodes, parents) = (self.graphs[levels.start].node_count(), &self.parents[levels]);
        let climb = |node| parents.iter().fold(node, |node, parents| parents[node as usize]);
        Ok((0..nodes as u32).map(climb).collect())
    }

    /// The nodes of a level as the leaves of perfect binary trees: the children of slot k on the next level
    /// are in slots 2k and 2k + 1. `None` is a fake node.
    pub fn tree_order(&self, level: usize) -> Result<Vec<Option<u32>>> {
        self.check_levels(&(level..self.parents.len()))?;
        let roots = self.graphs[self.parents.len()].node_count();
        let slots = roots as f64 * ((self.parents.len() - level) as f64).exp2();
        memory::reserve(32.0 * slots, || format!("a tree of {slots} slots"))?;
        let mut order: Vec<_> = (0..roots as u32).map(Some).collect();
        for parents in self.parents[level..].iter().rev() {
            let children = members(parents, parent_count(parents));
            let both = |slot: Option<u32>| {
                let own = slot.map_or(&[][..], |k| children.of(k as usize));
                [own.first().copied(), own.get(1).copied()]
            };
            order = order.into_iter().flat_map(both).collect();
        }
        Ok(order)
    }

    /// Renumbers the nodes in the order of the tree but without fake nodes, so that every cluster is a run.
    /// Also gives the old number of each node of the first level.
    pub fn sorted(&self) -> (Self, Vec<u32>) {
        let (mut sorted, last) = (self.clone(), self.parents.len());
        let mut places: Vec<u32> = (0..self.graphs[last].node_count() as u32).collect();
        let mut order = places.clone();
        for level in (0..last).rev() {
            let parents: Vec<u32> =
                self.parents[level].iter().map(|&k| places[k as usize]).collect();
            order = members(&parents, places.len()).values;
            places = crate::matching::inverse(&order, order.len());
            sorted.parents[level] = order.iter().map(|&u| parents[u as usize]).collect();
            sorted.graphs[level] = self.graphs[level].merged(&places, places.len());
        }
        (sorted, order)
    }

    /// Turns signals × nodes × channels on the first of the `levels` into signals on the last.
    pub fn pool(
        &self,
        x: ArrayView3<f32>,
        levels: Range<usize>,
        kind: Pooling,
    ) -> Result<Array3<f32>> {
        let (owners, count) =
            (self.ancestors(levels.clone())?, self.graphs[levels.end].node_count());
        let (x, items) = (super::filter::checked("x", &x, owners.len())?, members(&owners, count));
        Ok(Array3::from_shape_fn((x.dim().0, count, x.dim().2), |(signal, group, channel)| {
            let own = items.of(group);
            let values = own.iter().map(|&node| x[(signal, node as usize, channel)]);
            match kind {
                Pooling::Max => values.fold(f32::MIN, f32::max),
                Pooling::Mean => values.sum::<f32>() / own.len() as f32,
                Pooling::Sum => values.sum(),
            }
        }))
    }
}
