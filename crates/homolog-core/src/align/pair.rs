//! Two graphs brought to common terms: one notion of direction, and attributes on one scale.

use foldhash::HashMap;
use homolog_kernels::blocks;
use homolog_kernels::memory::{prefetch, prefetch_lists, scattered};

use crate::graph::{Attribute, Graph, Values};
use crate::grouped::Grouped;
use crate::matching::pairs_of;
use crate::{Error, Result, statistics};

/// A value for each item of the left graph, and one for each of the right.
pub(super) type Both<T> = [Vec<T>; 2];

/// The attributes of the nodes, or of the arcs, of two graphs.
#[derive(Default)]
pub(super) struct Channels {
    /// One for each dimension, standardised over both graphs. Constant ones are left out.
    pub numeric: Vec<Both<f64>>,
    pub categorical: Vec<Both<u32>>,
}

impl Channels {
    pub fn new(attributes: [&[Attribute]; 2], kind: &str) -> Result<Self> {
        let place = |name: &str| format!("{kind} attribute {name:?}");
        let find = |side: usize, name: &str| attributes[side].iter().find(|a| a.name == name);
        let mut channels = Self::default();
        for (k, attribute) in attributes.iter().copied().flatten().enumerate() {
            let name = &attribute.name;
            let (Some(left), Some(right)) = (find(0, name), find(1, name)) else {
                let cure = "give it to both under one name, or remove it";
                return Err(Error::invalid(place(name), "only one of the two inputs has it", cure));
            };
            match (&left.values, &right.values) {
                _ if k >= attributes[0].len() => {}
                (
                    Values::Numeric { width, values: a },
                    Values::Numeric { width: other, values: b },
                ) if width == other => {
                    (0..*width).for_each(|axis| channels.add_numeric([a, b], axis, *width));
                }
                (
                    Values::Categorical { codes: a, categories: a_names },
                    Values::Categorical { codes: b, categories: b_names },
                ) => {
                    let mut known: HashMap<&str, u32> =
                        a_names.iter().map(String::as_str).zip(0..).collect();
                    let shared = b_names.iter().zip(a_names.len() as u32..);
                    let shared: Vec<u32> =
                        shared.map(|(name, new)| *known.entry(name).or_insert(new)).collect();
                    channels
                        .categorical
                        .push([a.clone(), b.iter().map(|&code| shared[code as usize]).collect()]);
                }
                (a, b) => {
                    let [a, b] = [a, b].map(|values| match values {
                        Values::Numeric { width, .. } => format!("{width} number(s)"),
                        Values::Categorical { .. } => "text".into(),
                    });
                    let problem = format!("one input has {a} for each {kind}, and the other {b}");
                    return Err(Error::invalid(place(name), problem, "give both the same kind"));
                }
            }
        }
        Ok(channels)
    }

    fn add_numeric(&mut self, tables: [&[f64]; 2], axis: usize, width: usize) {
        let column = tables.iter().flat_map(|table| table.iter().skip(axis).step_by(width));
        let mut left: Vec<f64> = column.copied().collect();
        statistics::standardise(&mut left);
        if left.iter().any(|&value| value != 0.0) {
            let right = left.split_off(tables[0].len() / width);
            self.numeric.push([left, right]);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.numeric.is_empty() && self.categorical.is_empty()
    }

    /// Equal for two items if all their values are.
    pub fn fingerprint(&self, side: usize, item: usize) -> u64 {
        // Rounding in the last digits does not make values differ.
        let numbers =
            self.numeric.iter().map(|values| (values[side][item] * 1e7).round() as i64 as u64);
        let codes = self.categorical.iter().map(|codes| u64::from(codes[side][item]));
        numbers.chain(codes).fold(0, mix)
    }
}

/// Hashes `value` into `state`, the same way on every machine.
pub(super) fn mix(state: u64, value: u64) -> u64 {
    let product =
        u128::from(state ^ 0x243F_6A88_85A3_08D3) * u128::from(value ^ 0x9E37_79B9_7F4A_7C15);
    (product >> 64) as u64 ^ product as u64
}

/// Each node's neighbours in one direction, in rising order and without the node itself.
#[derive(Clone, Default)]
pub(super) struct Lists<T> {
    pub offsets: Vec<usize>,
    pub entries: Vec<(u32, T)>,
}

impl<T: Copy> Lists<T> {
    #[inline]
    pub fn of(&self, node: usize) -> &[(u32, T)] {
        &self.entries[self.offsets[node]..self.offsets[node + 1]]
    }

    /// Starts to load the lists of the `nodes` that are soon to be read, in turn.
    #[inline]
    pub fn look_ahead(&self, nodes: &[u32]) {
        prefetch_lists(&self.offsets, &self.entries, nodes);
    }

    /// Starts to load the `values` of the neighbours of a node that comes soon after this one.
    #[inline]
    pub fn look_beyond<U>(&self, node: usize, values: &[U]) {
        if node + 5 < self.offsets.len() {
            self.of(node + 4).iter().for_each(|entry| prefetch(values, entry.0 as usize));
        }
    }

    pub fn map<U>(&self, convert: impl Fn(T) -> U) -> Lists<U> {
        let entries = scattered(
            self.entries.len(),
            self.entries.iter().map(|&(node, value)| (node, convert(value))),
        );
        Lists { offsets: scattered(self.offsets.len(), self.offsets.iter().copied()), entries }
    }
}

fn arc_lists(graph: &Graph, reversed: bool) -> Lists<usize> {
    let from =
        |u: usize| graph.arcs_of(u).filter(move |arc| arc.1 != u).map(move |(arc, v)| (arc, u, v));
    let (n, turned) = (graph.node_count(), |(arc, u, v)| (v, (u as u32, arc)));
    let Grouped { offsets, values } = if reversed {
        Grouped::new(n, (0..n).flat_map(from).map(turned))
    } else {
        let row = |u: usize| from(u).map(|(arc, _, v)| (v as u32, arc));
        Grouped::from_rows(n, graph.arc_count(), (0..n).map(row))
    };
    Lists { offsets, entries: values }
}

/// The graphs to be matched. The left one has no more nodes than the right.
pub(super) struct Pair<'a> {
    pub graphs: [&'a Graph; 2],
    pub shape: [usize; 2],
    /// For each graph, the arcs that leave each node and, if either is directed, those that enter it.
    pub views: Both<Lists<usize>>,
    pub nodes: Channels,
    pub arcs: Channels,
    /// Each left node's fixed partner, or `NONE`.
    pub seeds: Vec<u32>,
}

impl<'a> Pair<'a> {
    pub fn new(graphs: [&'a Graph; 2], seeds: Vec<u32>) -> Result<Self> {
        Ok(Self::unlisted(graphs, seeds)?.listed())
    }

    /// With empty `views`, which is enough to judge a matching by its [`Self::objective`].
    pub fn unlisted(graphs: [&'a Graph; 2], seeds: Vec<u32>) -> Result<Self> {
        let directions = 1 + usize::from(graphs.iter().any(|graph| graph.is_directed()));
        // A graph without edges cannot lack an edge attribute.
        let has_arcs = graphs.iter().all(|graph| graph.arc_count() > 0);
        Ok(Self {
            graphs,
            shape: graphs.map(Graph::node_count),
            views: [(); 2].map(|()| vec![Lists::default(); directions]),
            nodes: Channels::new(graphs.map(Graph::node_attributes), "node")?,
            arcs: Channels::new(
                graphs.map(|g| if has_arcs { g.arc_attributes() } else { &[] }),
                "edge",
            )?,
            seeds,
        })
    }

    pub fn listed(self) -> Self {
        let (graphs, directions) = (self.graphs, self.views[0].len());
        let lists =
            |side: usize| (0..directions).map(|view| arc_lists(graphs[side], view == 1)).collect();
        let is_large = graphs[0].arc_count() > blocks::PARALLEL_FROM;
        let views =
            if is_large { rayon::join(|| lists(0), || lists(1)).into() } else { [0, 1].map(lists) };
        Self { views, ..self }
    }

    /// The weight of each arc of one graph.
    pub fn weights(&self, side: usize) -> impl Iterator<Item = f64> + Clone {
        let graph = self.graphs[side];
        (0..graph.arc_count()).map(|arc| graph.weight(arc))
    }

    /// Whether a graph's arcs differ in weight.
    pub fn has_weights(&self, side: usize) -> bool {
        self.graphs[side].is_weighted()
            && self.weights(side).zip(self.weights(side).skip(1)).any(|(a, b)| a != b)
    }

    /// The weights to a power, with their signs, scaled to a mean magnitude of one.
    pub fn scaled_weights(&self, side: usize, power: f64) -> Vec<f32> {
        let largest = statistics::unit(self.weights(side));
        let raise = |weight: f64| {
            if weight == largest {
                1.0
            } else {
                (weight / largest).abs().powf(power).copysign(weight)
            }
        };
        let raised: Vec<f64> = self.weights(side).map(raise).collect();
        let mean = statistics::mean(raised.iter().map(|weight| weight.abs()));
        raised.iter().map(|weight| (weight / mean) as f32).collect()
    }

    /// Whether both graphs join a good part of all their pairs of nodes.
    pub fn is_dense(&self) -> bool {
        (0..2).all(|side| self.link_count(side) as f64 > 0.3 * self.shape[side].pow(2) as f64)
    }

    /// Whether both graphs are sparse, with many small weights and a few large ones.
    pub fn has_sparse_counts(&self) -> bool {
        let skewed = |side: usize| {
            statistics::median(self.weights(side)).is_some_and(|median| {
                median > 0.0 && statistics::mean(self.weights(side)) > 1.4 * median
            })
        };
        !self.is_dense() && skewed(0) && skewed(1)
    }

    /// The number of arcs between distinct nodes.
    pub fn link_count(&self, side: usize) -> usize {
        self.views[side][0].entries.len()
    }

    /// The sum of `worth` over the left arcs that `partners` takes to right arcs, each with that arc.
    fn sum_shared(&self, partners: &[u32], worth: impl Fn([usize; 2]) -> f64 + Sync) -> f64 {
        let ([left, right], is_directed) = (self.graphs, self.views[0].len() == 2);
        let height =
            blocks::rows_per_block(partners.len(), 1 + left.arc_count() / partners.len().max(1));
        let sums = blocks::map(partners.chunks(height).enumerate().collect(), |(block, own)| {
            let mut sum = 0.0;
            for [offset, a] in pairs_of(own) {
                let u = block * height + offset;
                right.look_ahead(&own[offset..]);
                self.views[0][0].look_beyond(u, partners);
                // An undirected edge is looked up from one end, and counts for both.
                for (arc, v) in left.arcs_of(u).filter(|arc| is_directed || arc.1 >= u) {
                    let times = if is_directed || v == u { 1.0 } else { 2.0 };
                    sum += right
                        .arc(a, partners[v] as usize)
                        .map_or(0.0, |other| times * worth([arc, other]));
                }
            }
            sum
        });
        sums.into_iter().fold(0.0, |total, sum| total + sum)
    }

    /// How many left arcs `partners` takes to right arcs.
    pub fn shared_arcs(&self, partners: &[u32]) -> usize {
        self.sum_shared(partners, |_| 1.0) as usize
    }

    /// Σ a[i, j]·b[p(i), p(j)].
    pub fn objective(&self, partners: &[u32]) -> f64 {
        self.sum_shared(partners, |[e, f]| self.graphs[0].weight(e) * self.graphs[1].weight(f))
    }

    /// For each left node, the share of edges around it that `partners` does not conserve. Each node
    /// is judged on the side where it has fewer edges, and then with its neighbours.
    pub fn doubts(&self, partners: &[u32]) -> Vec<f64> {
        let around =
            |side: usize, node: usize| self.views[side].iter().flat_map(move |view| view.of(node));
        let mut own = vec![1.0; partners.len()];
        for [i, a] in pairs_of(partners) {
            let conserved = |(ours, theirs): (&Lists<usize>, &Lists<usize>)| {
                let kept = |entry: &&(u32, usize)| {
                    theirs.of(a).binary_search_by_key(&partners[entry.0 as usize], |e| e.0).is_ok()
                };
                ours.of(i).iter().filter(kept).count()
            };
            let shared: usize = self.views[0].iter().zip(&self.views[1]).map(conserved).sum();
            let fewer = around(0, i).count().min(around(1, a).count());
            own[i] = (fewer - shared) as f64 / fewer.max(1) as f64;
        }
        (0..own.len())
            .map(|i| own[i] + statistics::mean(around(0, i).map(|entry| own[entry.0 as usize])))
            .collect()
    }

    /// Whether `partners` takes all nodes and arcs of each graph to those of the other.
    pub fn is_copy(&self, partners: &[u32]) -> bool {
        let shared = self.shared_arcs(partners);
        pairs_of(partners).count() == self.shape[1]
            && self.graphs.iter().all(|g| g.arc_count() == shared)
    }
}
