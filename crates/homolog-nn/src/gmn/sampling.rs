//! Where similar and dissimilar graphs come from.

use std::collections::HashMap;

use homolog_core::{Error, Graph, Result};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg as Rng;

/// The classes among which hard rivals are drawn.
const RIVALS: usize = 200;

/// What says which graphs are similar. Graphs go by their indices.
#[derive(Clone, Debug, Default)]
pub enum Supervision {
    /// A label for each graph. Equal ones are similar.
    Labels(Vec<String>),
    /// Two graphs, and whether they are similar.
    Pairs(Vec<([usize; 2], bool)>),
    /// An anchor, a similar graph and a dissimilar one.
    Triplets(Vec<[usize; 3]>),
    /// A graph is similar to a copy with one edge moved, and dissimilar to one with two.
    #[default]
    Edits,
}

/// One of the given graphs, or an edited copy of an anchor, whose nodes keep their numbers.
pub(super) enum Drawn {
    Given(usize),
    Edited(Box<Graph>),
}

impl Drawn {
    pub fn graph<'a>(&'a self, graphs: &'a [Graph]) -> &'a Graph {
        match self {
            Self::Given(index) => &graphs[*index],
            Self::Edited(graph) => graph,
        }
    }
}

/// An anchor, with a similar graph, a dissimilar one, or both.
pub(super) struct Sample {
    pub anchor: usize,
    pub others: [Option<Drawn>; 2],
}

pub(super) struct Sampler<'a> {
    graphs: &'a [Graph],
    supervision: &'a Supervision,
    /// With labels: each graph's class, and the members of each class.
    pub classes: Vec<usize>,
    pub members: Vec<Vec<usize>>,
    /// By rising size: that of the class, if there are labels.
    anchors: Vec<usize>,
}

impl<'a> Sampler<'a> {
    pub fn new(graphs: &'a [Graph], supervision: &'a Supervision) -> Result<Self> {
        let mut sampler = Self {
            graphs,
            supervision,
            classes: Vec::new(),
            members: Vec::new(),
            anchors: (0..graphs.len()).collect(),
        };
        let in_range = |name: &str, k: usize, indices: &[usize]| match indices
            .iter()
            .find(|&&index| index >= graphs.len())
        {
            Some(index) => Err(Error::invalid(
                format!("{name}[{k}]"),
                format!("there is no graph {index}"),
                format!("use indices below {}", graphs.len()),
            )),
            None => Ok(()),
        };
        match supervision {
            Supervision::Labels(labels) => {
                if labels.len() != graphs.len() {
                    return Err(Error::invalid(
                        "labels",
                        format!("there are {} for {} graphs", labels.len(), graphs.len()),
                        "give one for each graph",
                    ));
                }
                let mut known = HashMap::new();
                for (index, label) in labels.iter().enumerate() {
                    let class = *known.entry(label).or_insert(sampler.members.len());
                    sampler.members.resize(known.len(), Vec::new());
                    sampler.members[class].push(index);
                    sampler.classes.push(class);
                }
                sampler.anchors.retain(|&index| sampler.members[sampler.classes[index]].len() > 1);
                if sampler.anchors.is_empty() || known.len() < 2 {
                    return Err(Error::invalid(
                        "labels",
                        "they are all equal or all different",
                        "give some graphs that share a label, and some that do not",
                    ));
                }
            }
            Supervision::Pairs(pairs) => {
                pairs.iter().enumerate().try_for_each(|(k, pair)| in_range("pairs", k, &pair.0))?
            }
            Supervision::Triplets(triplets) => triplets
                .iter()
                .enumerate()
                .try_for_each(|(k, triplet)| in_range("triplets", k, triplet))?,
            Supervision::Edits => sampler.anchors.retain(|&index| graphs[index].node_count() > 1),
        }
        let mean = |members: &Vec<usize>| {
            100 * members.iter().map(|&index| graphs[index].node_count()).sum::<usize>()
                / members.len()
        };
        let sizes: Vec<usize> = sampler.members.iter().map(mean).collect();
        sampler.anchors.sort_by_key(|&index| {
            sampler.classes.get(index).map_or(graphs[index].node_count(), |&class| sizes[class])
        });
        match sampler.count() {
            0 => Err(Error::invalid(
                "graphs",
                "there is nothing to learn from",
                "give some examples, with two nodes or more",
            )),
            _ => Ok(sampler),
        }
    }

    pub fn count(&self) -> usize {
        match self.supervision {
            Supervision::Pairs(pairs) => pairs.len(),
            Supervision::Triplets(triplets) => triplets.len(),
            _ => self.anchors.len(),
        }
    }

    /// An example near this one in order: within a window that holds some hundred classes, if there are as many.
    pub fn beside(&self, number: usize, rng: &mut Rng) -> usize {
        let (count, classes) =
            (self.count(), if self.members.is_empty() { self.count() } else { self.members.len() });
        let window = (RIVALS * count / classes).min(count);
        (number % count).saturating_sub(window / 2).min(count - window)
            + rng.random_range(0..window)
    }

    pub fn sample(&self, number: usize, rng: &mut Rng) -> Result<Sample> {
        let number = number % self.count();
        let given = |anchor, others: [Option<usize>; 2]| Sample {
            anchor,
            others: others.map(|other| other.map(Drawn::Given)),
        };
        Ok(match self.supervision {
            Supervision::Pairs(pairs) => given(
                pairs[number].0[0],
                [true, false].map(|kind| (pairs[number].1 == kind).then_some(pairs[number].0[1])),
            ),
            Supervision::Triplets(triplets) => {
                given(triplets[number][0], [1, 2].map(|k| Some(triplets[number][k])))
            }
            Supervision::Labels(_) => {
                let (anchor, classes) = (self.anchors[number], self.members.len());
                let (class, own) = (self.classes[anchor], &self.members[self.classes[anchor]]);
                let similar = own[(own.partition_point(|&index| index < anchor)
                    + rng.random_range(1..own.len()))
                    % own.len()];
                given(
                    anchor,
                    [
                        Some(similar),
                        self.members[(class + rng.random_range(1..classes)) % classes]
                            .choose(rng)
                            .copied(),
                    ],
                )
            }
            Supervision::Edits => {
                let anchor = self.anchors[number];
                let [near, far] = [1, 2].map(|count| {
                    with_moved_edges(&self.graphs[anchor], count, rng)
                        .map(|graph| Some(Drawn::Edited(graph.into())))
                });
                Sample { anchor, others: [near?, far?] }
            }
        })
    }
}

/// A copy in which `count` edges have moved to places that had none. Where there is no such edge or place,
/// an edge is only added or only removed.
fn with_moved_edges(graph: &Graph, count: usize, rng: &mut Rng) -> Result<Graph> {
    let (mut parts, n) = (graph.to_parts(), graph.node_count());
    let mut kept: Vec<usize> =
        graph.arcs().filter(|&(_, u, v)| graph.is_directed() || u <= v).map(|arc| arc.0).collect();
    let mut added = Vec::new();
    for _ in 0..count {
        let moved = (!kept.is_empty()).then(|| kept.swap_remove(rng.random_range(0..kept.len())));
        let is_free = |&[u, v]: &[usize; 2]| {
            u != v
                && graph.arc(u, v).is_none()
                && added.iter().all(|&(ends, _)| ends != [u, v] && ends != [v, u])
        };
        let place = (0..200).map(|_| [0, 1].map(|_| rng.random_range(0..n))).find(is_free);
        added.extend(place.map(|ends| (ends, moved)));
    }
    let sources: Option<Vec<usize>> = kept
        .iter()
        .map(|&arc| Some(arc))
        .chain(added.iter().map(|edge| edge.1.or(added[0].1)))
        .collect();
    parts.edges =
        kept.iter().map(|&arc| parts.edges[arc]).chain(added.iter().map(|edge| edge.0)).collect();
    match sources {
        Some(arcs) => {
            parts.weights =
                parts.weights.map(|weights| arcs.iter().map(|&arc| weights[arc]).collect());
            parts
                .edge_attributes
                .iter_mut()
                .for_each(|attribute| *attribute = attribute.select(arcs.iter().copied()));
        }
        // New edges would have no attributes to take over.
        None if !parts.edge_attributes.is_empty() => return Ok(graph.clone()),
        None => parts.weights = None,
    }
    parts.build()
}
