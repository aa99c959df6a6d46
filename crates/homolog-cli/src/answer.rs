//! What a verb that gives a matching has to say.

use homolog::io::{self, Names, Truth};
use homolog::vision::{Geometry, Matrix3};
use homolog::{Attribute, Graph, Matching, Transform};

use crate::flags::Common;

/// What an answer says about positions.
pub enum Positions {
    None,
    /// How the left points move onto the right ones.
    Moved(Transform),
    /// Each pair's left and right position, and the model that they obey.
    Pixels([Vec<[f64; 2]>; 2], Option<(Geometry, Matrix3)>),
}

pub struct Answer {
    pub matching: Matching,
    pub names: [Names; 2],
    pub truth: Option<Truth>,
    pub positions: Positions,
    /// How each file was read.
    pub inputs: Vec<String>,
    /// What the objective means for this verb.
    pub outcome: String,
}

pub fn truth(common: &Common, names: &[Names; 2]) -> io::Result<Option<Truth>> {
    common
        .truth
        .as_ref()
        .map(|path| io::read_truth(path, names, &common.table_options()))
        .transpose()
}

pub fn attribute_facts<'a>(
    kind: &'a str,
    attributes: &'a [Attribute],
) -> impl Iterator<Item = String> + 'a {
    attributes.iter().map(move |attribute| match attribute.values {
        homolog::graph::Values::Numeric { .. } => {
            format!("numeric {kind} attribute {:?}", attribute.name)
        }
        homolog::graph::Values::Categorical { .. } => {
            format!("categorical {kind} attribute {:?}", attribute.name)
        }
    })
}

pub fn graph_facts(graph: &Graph) -> impl Iterator<Item = String> {
    let direction = if graph.is_directed() { "directed" } else { "undirected" };
    let weights = if graph.is_weighted() { "weighted" } else { "unweighted" };
    let repeats = graph.repeated_edges();
    [
        format!("{} nodes", graph.node_count()),
        format!("{} edges", graph.edge_count()),
        direction.into(),
        weights.into(),
    ]
    .into_iter()
    .chain((repeats > 0).then(|| format!("{repeats} repeated edges merged")))
    .chain(attribute_facts("node", graph.node_attributes()))
    .chain(attribute_facts("edge", graph.arc_attributes()))
}
