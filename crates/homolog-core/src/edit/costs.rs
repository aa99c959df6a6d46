//! What each edit costs, and graphs in the form that the costs apply to.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{Graph, Result};

/// A cost for all labels, apart from those that are listed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(untagged, expecting = "a number, or an object of `usual` and `labels`")]
pub enum Price {
    Flat(f64),
    /// Each entry has one label, or for a substitution the left and the right one.
    Listed {
        usual: f64,
        labels: Vec<(Vec<String>, f64)>,
    },
}

/// Substituting equal labels is free. A listed substitution also holds in reverse, unless that is listed too.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct EditCosts {
    pub node_insert: Price,
    pub node_delete: Price,
    pub node_substitute: Price,
    pub edge_insert: Price,
    pub edge_delete: Price,
    pub edge_substitute: Price,
}

impl Default for EditCosts {
    fn default() -> Self {
        let [node_insert, node_delete, node_substitute, edge_insert, edge_delete, edge_substitute] =
            [1.0; 6].map(Price::Flat);
        Self {
            node_insert,
            node_delete,
            node_substitute,
            edge_insert,
            edge_delete,
            edge_substitute,
        }
    }
}

impl EditCosts {
    /// The price of that name.
    pub fn price(&mut self, name: &str) -> Option<&mut Price> {
        Some(match name {
            "node_insert" => &mut self.node_insert,
            "node_delete" => &mut self.node_delete,
            "node_substitute" => &mut self.node_substitute,
            "edge_insert" => &mut self.edge_insert,
            "edge_delete" => &mut self.edge_delete,
            "edge_substitute" => &mut self.edge_substitute,
            _ => return None,
        })
    }
}

impl Price {
    /// Sets the cost of some labels, or without any the usual one.
    pub fn set(&mut self, key: Vec<String>, cost: f64) {
        match self {
            Self::Flat(usual) | Self::Listed { usual, .. } if key.is_empty() => *usual = cost,
            Self::Flat(usual) => *self = Self::Listed { usual: *usual, labels: vec![(key, cost)] },
            Self::Listed { labels, .. } => labels.push((key, cost)),
        }
    }
}

/// Numbers the labels.
#[derive(Clone, Debug, Default)]
pub(super) struct Vocabulary(HashMap<String, u32>);

impl Vocabulary {
    /// A label that is not known matches none that is, so all those share a number.
    pub fn find(&self, label: &str) -> u32 {
        self.0.get(label).copied().unwrap_or(u32::MAX)
    }

    pub fn number(&mut self, label: &str) -> u32 {
        let next = self.0.len() as u32;
        self.0.get(label).copied().unwrap_or_else(|| *self.0.entry(label.into()).or_insert(next))
    }
}

#[derive(Clone, Debug)]
struct Table {
    usual: f64,
    listed: HashMap<[u32; 2], f64>,
}

impl Table {
    fn new(name: &str, price: &Price, arity: usize, vocabulary: &mut Vocabulary) -> Result<Self> {
        let (usual, labels) = match price {
            Price::Flat(usual) => (*usual, &[][..]),
            Price::Listed { usual, labels } => (*usual, &labels[..]),
        };
        let mut table = Self { usual, listed: HashMap::default() };
        for (labels, cost) in labels {
            require(
                labels.len() == arity,
                name,
                format!("the key {labels:?}"),
                ["one label", "a pair of labels"][arity - 1],
            )?;
            let [left, right] = [0, arity - 1].map(|k| vocabulary.number(&labels[k]));
            table.listed.entry([right, left]).or_insert(*cost);
            table.listed.insert([left, right], *cost);
        }
        table.values().try_for_each(|cost| {
            require((0.0..=1e12).contains(&cost), name, cost, "a cost from 0 to 1e12")
        })?;
        Ok(table)
    }

    fn values(&self) -> impl Iterator<Item = f64> {
        self.listed.values().copied().chain([self.usual])
    }

    #[inline]
    fn get(&self, labels: [u32; 2]) -> f64 {
        if self.listed.is_empty() {
            self.usual
        } else {
            self.listed.get(&labels).copied().unwrap_or(self.usual)
        }
    }
}

/// The costs of nodes, or of edges.
#[derive(Clone, Debug)]
pub(super) struct Tariff {
    /// Deleting from the left, and inserting on the right.
    alone: [Table; 2],
    substitute: Table,
    /// The most that a pair of different labels gains, and how much more one of equal labels can.
    pub most_gain: [f64; 2],
}

impl Tariff {
    pub fn new(
        kind: &str,
        [delete, insert, substitute]: [&Price; 3],
        vocabulary: &mut Vocabulary,
    ) -> Result<Self> {
        let mut table = |edit: &str, price, arity| {
            Table::new(&format!("{kind}_{edit}"), price, arity, vocabulary)
        };
        let (alone, substitute) = (
            [table("delete", delete, 1)?, table("insert", insert, 1)?],
            table("substitute", substitute, 2)?,
        );
        let equal: f64 = alone.iter().map(|table| table.values().fold(0.0, f64::max)).sum();
        let different = (equal - substitute.values().fold(f64::INFINITY, f64::min)).max(0.0);
        Ok(Self { alone, substitute, most_gain: [different, equal - different] })
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.alone.iter().chain([&self.substitute]).flat_map(Table::values)
    }

    #[inline]
    pub fn alone(&self, side: usize, label: u32) -> f64 {
        self.alone[side].get([label; 2])
    }

    #[inline]
    pub fn substitute(&self, labels: [u32; 2]) -> f64 {
        if labels[0] == labels[1] { 0.0 } else { self.substitute.get(labels) }
    }

    /// What a substitution saves over a deletion and an insertion.
    #[inline]
    pub fn gain(&self, labels: [u32; 2]) -> f64 {
        self.alone(0, labels[0]) + self.alone(1, labels[1]) - self.substitute(labels)
    }
}

/// An arc, seen from one of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Link {
    pub other: u32,
    pub incoming: bool,
    pub label: u32,
}

/// A graph whose labels are numbers.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub(super) directed: bool,
    pub(super) labels: Vec<u32>,
    pub(super) loops: Vec<Option<u32>>,
    offsets: Vec<usize>,
    /// Without the loops. An undirected edge is outgoing at both ends.
    links: Vec<Link>,
    /// For a quick bound: the rising labels of nodes and of edges, and the falling degrees.
    pub(super) sorted: [Vec<u32>; 3],
}

impl Shape {
    pub(super) fn new(graph: &Graph, mut number: impl FnMut(&str) -> u32) -> Self {
        let [nodes, arcs] = [graph.node_identities(), graph.arc_identities()]
            .map(|texts| texts.iter().map(|text| number(text)).collect::<Vec<_>>());
        Self::from_arcs(
            nodes,
            graph.arcs().map(|(arc, u, v)| ([u, v], arcs[arc])),
            graph.is_directed(),
        )
    }

    fn from_arcs(
        labels: Vec<u32>,
        arcs: impl Iterator<Item = ([usize; 2], u32)>,
        directed: bool,
    ) -> Self {
        let (mut loops, mut ends, mut offsets) =
            (vec![None; labels.len()], Vec::new(), vec![0; labels.len() + 1]);
        for ([u, v], label) in arcs {
            if u == v {
                loops[u] = Some(label);
            } else {
                ends.push((u, Link { other: v as u32, incoming: false, label }));
                ends.extend(
                    directed.then_some((v, Link { other: u as u32, incoming: true, label })),
                );
            }
        }
        ends.sort_unstable();
        ends.iter().for_each(|end| offsets[end.0 + 1] += 1);
        (0..labels.len()).for_each(|u| offsets[u + 1] += offsets[u]);
        let mut shape = Self {
            directed,
            labels,
            loops,
            offsets,
            links: ends.into_iter().map(|end| end.1).collect(),
            sorted: Default::default(),
        };
        let degrees = (0..shape.len())
            .map(|u| shape.links(u).len() as u32 + 2 * u32::from(shape.loops[u].is_some()));
        shape.sorted =
            [shape.labels.clone(), shape.edges().map(|edge| edge.1).collect(), degrees.collect()];
        shape.sorted.iter_mut().for_each(|values| values.sort_unstable());
        shape.sorted[2].reverse();
        shape
    }

    /// With an arc each way for each undirected edge.
    pub(super) fn as_directed(&self) -> Self {
        let arcs = self.edges().flat_map(|([u, v], label)| [([u, v], label), ([v, u], label)]);
        Self::from_arcs(self.labels.clone(), arcs, true)
    }

    pub(super) fn len(&self) -> usize {
        self.labels.len()
    }

    /// Nodes past the last stand for deletion, and have none.
    #[inline]
    pub(super) fn links(&self, node: usize) -> &[Link] {
        if node < self.len() {
            &self.links[self.offsets[node]..self.offsets[node + 1]]
        } else {
            &[]
        }
    }

    /// Each edge once, with its label.
    pub(super) fn edges(&self) -> impl Iterator<Item = ([usize; 2], u32)> {
        (0..self.len()).flat_map(move |u| {
            let once = self
                .links(u)
                .iter()
                .filter(move |link| !link.incoming && (self.directed || u < link.other as usize));
            once.map(move |link| ([u, link.other as usize], link.label))
                .chain(self.loops[u].map(|label| ([u, u], label)))
        })
    }

    /// The label of the link from `node` to `other`, or of its loop.
    #[inline]
    pub(super) fn label_between(&self, node: usize, other: usize, incoming: bool) -> Option<u32> {
        if node == other {
            return *self.loops.get(node)?;
        }
        let links = self.links(node);
        links
            .binary_search_by_key(&(other as u32, incoming), |link| (link.other, link.incoming))
            .ok()
            .map(|k| links[k].label)
    }

    /// Whether swapping two nodes leaves the graph as it is.
    pub(super) fn are_twins(&self, a: usize, b: usize) -> bool {
        let swapped = |other: u32| if other as usize == b { a } else { other as usize };
        (self.labels.get(a), self.loops.get(a), self.links(a).len())
            == (self.labels.get(b), self.loops.get(b), self.links(b).len())
            && self.links(a).iter().all(|link| {
                self.label_between(b, swapped(link.other), link.incoming) == Some(link.label)
            })
    }
}
