//! The jobs that start from files.

use std::borrow::Cow;
use std::path::Path;

use crate::io::{self, TableOptions};
use crate::{Attribute, Control, Graph, GraphParts, Matching, Points, QapOptions, QapTerms};

/// Builds two graphs that are to be matched. `directed` overrides what the parts say. Parts that
/// leave their direction open follow the other graph if that is directed.
///
/// An error comes with the side that it is about.
pub fn build_pair(
    mut parts: [GraphParts; 2],
    directed: Option<bool>,
) -> Result<[Graph; 2], (usize, crate::Error)> {
    parts.iter_mut().for_each(|parts| parts.directed = directed.or(parts.directed));
    let build = |parts: &GraphParts, side: usize| parts.build().map_err(|error| (side, error));
    let mut graphs = [build(&parts[0], 0)?, build(&parts[1], 1)?];
    for side in 0..2 {
        if parts[side].directed.is_none()
            && !graphs[side].is_directed()
            && graphs[1 - side].is_directed()
        {
            parts[side].directed = Some(true);
            graphs[side] = build(&parts[side], side)?;
        }
    }
    Ok(graphs)
}

/// Removes the attributes that only one side has, from the sides where they are `incidental`, such
/// as a column of remarks. Returns a remark on each, by side, which the user must be shown.
pub fn leave_out_one_sided(
    attributes: [&mut Vec<Attribute>; 2],
    incidental: [bool; 2],
    kind: &str,
) -> [Vec<String>; 2] {
    [0, 1].map(|side| {
        let others: Vec<String> =
            attributes[1 - side].iter().map(|other| other.name.clone()).collect();
        let unused =
            attributes[side].extract_if(.., |own| incidental[side] && !others.contains(&own.name));
        unused
            .map(|own| {
                format!("{kind} attribute {:?} is not used: the other input lacks it", own.name)
            })
            .collect()
    })
}

/// [`leave_out_one_sided`] for the nodes and edges of two graphs, which are copied only if they change.
pub fn leave_out_incidental(
    graphs: &mut [Cow<Graph>; 2],
    incidental: [bool; 2],
) -> crate::Result<[Vec<String>; 2]> {
    let names = |graph: &Graph| {
        [graph.node_attributes(), graph.arc_attributes()]
            .map(|all| all.iter().map(|own| own.name.clone()).collect::<Vec<_>>())
    };
    if names(&graphs[0]) == names(&graphs[1]) {
        return Ok(Default::default());
    }
    let mut parts = graphs.each_ref().map(|graph| graph.to_parts());
    let on_nodes = leave_out_one_sided(
        parts.each_mut().map(|parts| &mut parts.node_attributes),
        incidental,
        "node",
    );
    let on_edges = leave_out_one_sided(
        parts.each_mut().map(|parts| &mut parts.edge_attributes),
        incidental,
        "edge",
    );
    *graphs = [parts[0].build()?, parts[1].build()?].map(Cow::Owned);
    Ok([0, 1].map(|side| [&on_nodes[side][..], &on_edges[side]].concat()))
}

/// Reads two point sets as [`io::read_points`] does. Also returns remarks on each.
pub fn read_point_pair(
    paths: [&Path; 2],
    options: &TableOptions,
) -> io::Result<([Points; 2], [Vec<String>; 2])> {
    let mut sets = [io::read_points(paths[0], options)?, io::read_points(paths[1], options)?];
    let remarks = leave_out_one_sided(
        sets.each_mut().map(|points| &mut points.attributes),
        [true; 2],
        "point",
    );
    Ok((sets, remarks))
}

/// Reads two graphs as [`io::read_graph`] does and builds them as [`build_pair`] does. Also returns
/// the reader's remarks on each.
pub fn read_graph_pair(
    paths: [&Path; 2],
    nodes: [Option<&Path>; 2],
    directed: Option<bool>,
    options: &TableOptions,
) -> io::Result<([Graph; 2], [Vec<String>; 2])> {
    let mut files = [
        io::read_graph(paths[0], nodes[0], options)?,
        io::read_graph(paths[1], nodes[1], options)?,
    ];
    // Node tables with no column in common are a mistake, which the match will name.
    let [left, right] = files.each_ref().map(|file| &file.parts.node_attributes);
    let related = left.iter().any(|own| right.iter().any(|other| own.name == other.name));
    let on_nodes = leave_out_one_sided(
        files.each_mut().map(|file| &mut file.parts.node_attributes),
        [related; 2],
        "node",
    );
    let on_edges = leave_out_one_sided(
        files.each_mut().map(|file| &mut file.parts.edge_attributes),
        [true; 2],
        "edge",
    );
    let remarks =
        [0, 1].map(|side| [&files[side].remarks[..], &on_nodes[side], &on_edges[side]].concat());
    let graphs = build_pair(files.map(|file| file.parts), directed)
        .map_err(|(side, error)| io::Error::rule(paths[side])(error))?;
    Ok((graphs, remarks))
}

/// Solves a QAPLIB or a `.dd` file. A time limit includes the reading.
pub fn qap_file(path: &Path, options: &QapOptions, control: &Control) -> io::Result<Matching> {
    let control = &control.limited(options.time_limit)?;
    Ok(match io::read_problem(path)? {
        io::Problem::Dense(dense) => {
            let terms = QapTerms { linear: dense.linear.as_ref(), ..Default::default() };
            crate::qap(&dense.a, &dense.b, terms, options, control)?
        }
        io::Problem::Sparse(many) => match &many.problems[..] {
            [(_, problem)] => crate::qap_sparse(problem, options, control)?,
            _ => {
                let problem = format!("it is a problem on {} graphs", many.sizes.len());
                return Err(io::Error::content(
                    path,
                    None,
                    problem,
                    "solve it with match-many, or match_many",
                ));
            }
        },
    })
}
