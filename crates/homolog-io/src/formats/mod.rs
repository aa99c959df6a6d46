//! Graph files. What a file starts with says which format it is, so its name need not.

mod adjacency;
mod bulk;
mod described;
mod edge_list;
mod gml;
mod matrix_market;
pub(crate) mod node_link;
mod npz;
mod xml;

use std::path::Path;

use homolog_core::{Graph, GraphParts, Scores};

use crate::names::Names;
use crate::table::header::NAMES;
use crate::table::split::{decoded, read_bytes};
use crate::table::{Layout, Table, TableOptions, extension, unzipped};
use crate::{Error, Result, npy};

/// No real file nests its elements this deep.
const MOST_DEPTH: usize = 100;

/// A graph as its file gives it, before its direction is settled.
#[derive(Clone, Debug)]
pub struct GraphFile {
    pub parts: GraphParts,
    /// What the reader took the file to be, for a summary.
    pub remarks: Vec<String>,
}

/// What a file holds, as far as its start tells.
pub(crate) enum Content {
    Matrix(Scores<f64>),
    Graph(GraphFile),
    Text(String),
}

fn line_at(text: &str, offset: usize) -> Option<usize> {
    Some(
        1 + text.as_bytes()[..offset.min(text.len())].iter().filter(|&&byte| byte == b'\n').count(),
    )
}

fn cut_short(path: &Path, line: Option<usize>, what: &str) -> Error {
    Error::content(
        path,
        line,
        format!("it may have been cut short: {what}"),
        "copy or export it again",
    )
}

pub(crate) fn read_content(path: &Path, options: &TableOptions) -> Result<Content> {
    if extension(path) == "npy" {
        return Ok(Content::Matrix(npy::read(path)?.into_reals()));
    }
    let (bytes, ending) = (read_bytes(path)?, extension(&unzipped(path)));
    if bytes.starts_with(b"\x93NUMPY") {
        return Ok(Content::Matrix(
            npy::reals(path, &bytes, &|problem| {
                Error::content(path, None, problem, "save it again")
            })?
            .into(),
        ));
    } else if bytes.starts_with(b"PK\x03\x04") && !["xlsx", "ods", "zip"].contains(&ending.as_str())
    {
        return npz::read(path, bytes);
    } else if let Some(error) = crate::table::other_format(path) {
        return Err(error);
    }
    let text = decoded(path, bytes)?;
    let starts = |word: &str| {
        text.trim_start().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    let is = |endings: &[&str], starts_so: bool| {
        endings.contains(&ending.as_str())
            || starts_so && !["csv", "tsv"].contains(&ending.as_str())
    };
    let described = if is(&["mtx"], starts("%%MatrixMarket")) {
        return matrix_market::read(path, &text).map(Content::Matrix);
    } else if is(
        &["graphml", "gexf", "xml"],
        ["<?xml", "<graphml", "<gexf"].into_iter().any(starts),
    ) {
        xml::read(path, &text)?
    } else if is(&["gml"], gml::is_gml(&text)) {
        gml::read(path, &text)?
    } else if is(&["json"], starts("{")) {
        return node_link::read(path, &text, options).map(Content::Graph);
    } else {
        return Ok(Content::Text(text));
    };
    described.finish(path, options).map(Content::Graph)
}

/// Reads a graph in any format. A table of `nodes` adds their attributes, and the nodes without edges.
pub fn read_graph(path: &Path, nodes: Option<&Path>, options: &TableOptions) -> Result<GraphFile> {
    read_with(bulk::read(path, options), path, nodes, options)
}

/// As [`read_graph`] and then [`GraphParts::into_graphs`], in less time and memory. `directed` overrides the file.
pub fn load_graph(
    path: &Path,
    nodes: Option<&Path>,
    directed: Option<bool>,
    options: &TableOptions,
) -> Result<(Graph, Option<Graph>)> {
    let (file, edges) = match bulk::read(path, options) {
        Some(found) if nodes.is_none() => found,
        found => (read_with(found, path, nodes, options)?, Vec::new()),
    };
    GraphParts { directed: directed.or(file.parts.directed), ..file.parts }
        .into_graphs(edges)
        .map_err(Error::rule(path))
}

fn read_with(
    bulk: Option<(GraphFile, Vec<[u32; 2]>)>,
    path: &Path,
    nodes: Option<&Path>,
    options: &TableOptions,
) -> Result<GraphFile> {
    let mut file = match bulk {
        Some((mut file, edges)) => {
            file.parts.edges = edges.into_iter().map(|ends| ends.map(|end| end as usize)).collect();
            file
        }
        None => match read_content(path, options)? {
            Content::Graph(file) => file,
            Content::Matrix(matrix) => GraphFile {
                parts: GraphParts::from_adjacency(&matrix).map_err(Error::rule(path))?,
                remarks: vec!["adjacency matrix".into()],
            },
            Content::Text(text) => {
                let table = Table::parse(path, text, Layout::Pairs, options)?;
                adjacency::read(&table, options)?
                    .map_or_else(|| edge_list::read(table, options), Ok)?
            }
        },
    };
    if let Some(nodes) = nodes {
        add_nodes(&mut file.parts, path, Table::read(nodes, Layout::Nodes, options)?, options)?;
    }
    Ok(file)
}

/// Gives the graph the table's nodes, in its order.
fn add_nodes(
    parts: &mut GraphParts,
    path: &Path,
    mut table: Table,
    options: &TableOptions,
) -> Result<()> {
    table.name_columns(&["id"], options)?;
    let index = table.take_index();
    let column = table.take_named(NAMES).or(index).or_else(|| table.take_first()).unwrap_or(0);
    let (listed, attributes) = (table.distinct_names(column)?, table.attributes()?);
    if let Some(names) = &parts.names {
        let known = Names::new(&listed);
        let unlisted = |name| {
            Error::content(
                path,
                None,
                format!("{name:?} is not in {}", table.path.display()),
                "add a row for it there",
            )
        };
        let places = names
            .iter()
            .map(|name| known.find(name).ok_or_else(|| unlisted(name)))
            .collect::<Result<Vec<_>>>()?;
        if !parts.node_attributes.is_empty() && listed.len() > names.len() {
            return Err(table.refusal(
                format!("it lists nodes that {} lacks", path.display()),
                "remove their rows",
            ));
        }
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_unstable_by_key(|&node| places[node]);
        parts
            .node_attributes
            .iter_mut()
            .for_each(|attribute| *attribute = attribute.select(order.iter().copied()));
        parts.edges.iter_mut().flatten().for_each(|end| *end = places[*end]);
    } else if listed.len() != parts.node_count {
        let problem = format!("{} rows for a matrix of {} nodes", listed.len(), parts.node_count);
        return Err(table.refusal(problem, "give one row for each node, in the matrix's order"));
    }
    parts.node_attributes.retain(|own| attributes.iter().all(|other| other.name != own.name));
    parts.node_attributes.extend(attributes);
    (parts.node_count, parts.names) = (listed.len(), Some(listed));
    Ok(())
}

/// A sparse matrix whose repeated entries add up.
fn summed(
    path: &Path,
    shape: [usize; 2],
    mut entries: Vec<(usize, usize, f64)>,
) -> Result<Scores<f64>> {
    entries.sort_by_key(|entry| (entry.0, entry.1));
    entries.dedup_by(|next, kept| {
        let is_repeat = (next.0, next.1) == (kept.0, kept.1);
        kept.2 += if is_repeat { next.2 } else { 0.0 };
        is_repeat
    });
    Scores::sparse(shape, entries).map_err(Error::rule(path))
}
