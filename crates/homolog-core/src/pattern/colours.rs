//! A pattern and its host, with one number for all the attributes of a node or an arc.

use foldhash::HashMap;

use crate::graph::Values;
use crate::grouped::Grouped;
use crate::matching::{NONE, inverse, pairs_of};
use crate::{Attribute, Error, Graph, Result};

pub(super) struct Side<'a> {
    pub graph: &'a Graph,
    /// Whether either graph is directed, and if this one is, the nodes that point to each node.
    pub directed: bool,
    sources: Option<Grouped<u32>>,
    /// Empty if the pattern has no attributes.
    colours: [Vec<u32>; 2],
}

/// Equal for numbers that agree in their first nine digits or so.
fn rounded(value: f64) -> u64 {
    ((value + 0.0).to_bits() + (1 << 21)) >> 22
}

/// Splits the `colours` of both sides by one more value. What the pattern does not have becomes `NONE`.
fn split(colours: &mut [Vec<u32>; 2], counts: [usize; 2], value: impl Fn(usize, usize) -> u64) {
    let mut known = HashMap::default();
    for side in 0..2 {
        colours[side].resize(counts[side], 0);
        for (item, colour) in colours[side].iter_mut().enumerate() {
            let (key, next) = ((*colour, value(side, item)), known.len() as u32);
            *colour = if side == 0 {
                *known.entry(key).or_insert(next)
            } else {
                known.get(&key).copied().unwrap_or(NONE)
            };
        }
    }
}

fn colours(
    [wanted, given]: [&[Attribute]; 2],
    counts: [usize; 2],
    kind: &str,
) -> Result<[Vec<u32>; 2]> {
    let mut colours = Default::default();
    for Attribute { name, values } in wanted.iter().filter(|_| !counts.contains(&0)) {
        match (values, given.iter().find(|other| other.name == *name).map(|other| &other.values)) {
            (
                Values::Numeric { width, values },
                Some(Values::Numeric { width: same, values: others }),
            ) if width == same => {
                (0..*width).for_each(|axis| {
                    split(&mut colours, counts, |side, item| {
                        rounded([values, others][side][item * width + axis])
                    })
                });
            }
            (
                Values::Categorical { codes, categories },
                Some(Values::Categorical { codes: others, categories: names }),
            ) => {
                let known: HashMap<_, _> = categories.iter().zip(0..).collect();
                let shared: Vec<u32> =
                    names.iter().map(|name| known.get(name).copied().unwrap_or(NONE)).collect();
                split(&mut colours, counts, |side, item| {
                    if side == 0 { codes[item] } else { shared[others[item] as usize] }.into()
                });
            }
            (_, found) => {
                let problem = if found.is_some() {
                    "the host has another kind of value"
                } else {
                    "only the pattern has it"
                };
                return Err(Error::invalid(
                    format!("{kind} attribute {name:?}"),
                    problem,
                    "give both the same, or remove it from the pattern",
                ));
            }
        }
    }
    Ok(colours)
}

pub(super) fn sides(graphs: [&Graph; 2]) -> Result<[Side<'_>; 2]> {
    let mut nodes =
        colours(graphs.map(Graph::node_attributes), graphs.map(Graph::node_count), "node")?;
    let mut arcs =
        colours(graphs.map(Graph::arc_attributes), graphs.map(Graph::arc_count), "edge")?;
    if graphs[0].is_weighted() {
        split(&mut arcs, graphs.map(Graph::arc_count), |side, arc| {
            rounded(graphs[side].weight(arc))
        });
    }
    Ok([0, 1].map(|side| {
        let (graph, reversed) = (graphs[side], |u: usize| {
            graphs[side].neighbours(u).iter().map(move |&v| (v as usize, u as u32))
        });
        Side {
            graph,
            directed: graphs.iter().any(|graph| graph.is_directed()),
            sources: graph.is_directed().then(|| {
                Grouped::new(graph.node_count(), (0..graph.node_count()).flat_map(reversed))
            }),
            colours: [&mut nodes[side], &mut arcs[side]].map(std::mem::take),
        }
    }))
}

impl Side<'_> {
    /// The nodes that `node` points to, or with `inward` those that point to it.
    #[inline]
    pub fn around(&self, node: usize, inward: bool) -> &[u32] {
        self.sources
            .as_ref()
            .filter(|_| inward)
            .map_or_else(|| self.graph.neighbours(node), |sources| sources.of(node))
    }

    #[inline]
    pub fn colour(&self, node: usize) -> u32 {
        self.colours[0].get(node).copied().unwrap_or(0)
    }

    pub fn has_arc_colours(&self) -> bool {
        !self.colours[1].is_empty()
    }

    /// The colour of an arc, if it exists.
    #[inline]
    pub fn link(&self, from: usize, to: usize) -> Option<u32> {
        self.graph.arc(from, to).map(|arc| self.colours[1].get(arc).copied().unwrap_or(0))
    }

    /// As [`super::Copies::differences`].
    pub fn differences(&self, host: &Self, partners: &[u32], induced: bool) -> usize {
        let counts = |u: usize, v: usize| self.directed || u <= v;
        let image = |u: usize, v: usize| {
            (partners[u] != NONE && partners[v] != NONE)
                .then(|| host.link(partners[u] as usize, partners[v] as usize))?
        };
        let missing = self
            .graph
            .arcs()
            .filter(|&(_, u, v)| counts(u, v) && image(u, v) != self.link(u, v))
            .count();
        let alike = pairs_of(partners).filter(|&[u, a]| self.colour(u) == host.colour(a)).count();
        let owners = inverse(partners, host.graph.node_count());
        let among = pairs_of(partners)
            .flat_map(|[u, a]| host.around(a, false).iter().map(move |&b| (u, b)));
        let among = among
            .map(|(u, b)| (u, owners[b as usize] as usize))
            .filter(|&(_, v)| v < partners.len());
        let surplus =
            among.filter(|&(u, v)| induced && counts(u, v) && self.link(u, v).is_none()).count();
        missing + surplus + partners.len() - alike
    }
}
