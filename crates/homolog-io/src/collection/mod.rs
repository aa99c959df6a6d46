//! Collections of graphs: JSON Lines, TU folders, SDF molecules, and folders of graph files.

mod records;
mod sdf;
mod tu;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use homolog_core::{Graph, GraphParts};

pub use records::{graph_of_record, record_of_graph};

use crate::formats::node_link::is_node_link;
use crate::table::{extension, split::read_text, unzipped};
use crate::{Error, Result, TableOptions, read_graph};

#[derive(Clone, Debug, Default)]
pub struct CollectionOptions {
    /// Graphs whose file does not say are directed.
    pub directed: bool,
    /// Keeps the graphs whose fields have these values.
    pub select: Vec<(String, String)>,
    pub table: TableOptions,
}

#[derive(Clone, Debug, Default)]
pub struct Collection {
    pub graphs: Vec<Graph>,
    pub names: Vec<String>,
    /// What else each record says, such as its class.
    pub fields: Vec<BTreeMap<String, String>>,
    pub path: PathBuf,
}

struct Record {
    graph: Graph,
    name: Option<String>,
    fields: BTreeMap<String, String>,
}

const JSON: &[&str] = &["jsonl", "ndjson", "json"];
const MOLECULES: &[&str] = &["sdf", "sd", "mol"];
const SINGLE: &[&str] = &[
    "csv", "tsv", "txt", "edges", "edgelist", "el", "npy", "npz", "graphml", "gml", "gexf", "mtx",
];

/// Whether the path can only be a collection, and not a table or an array.
pub fn is_collection(path: &Path) -> bool {
    path.is_dir() || [JSON, MOLECULES].concat().contains(&extension(&unzipped(path)).as_str())
}

fn stem(path: &Path) -> String {
    unzipped(path).file_stem().unwrap_or_default().to_string_lossy().into()
}

fn read_file(path: &Path, options: &CollectionOptions) -> Result<Vec<Record>> {
    let ending = extension(&unzipped(path));
    let json = JSON.contains(&ending.as_str()).then(|| read_text(path)).transpose()?;
    if let Some(text) = json.filter(|text| ending != "json" || !is_node_link(text)) {
        return records::read(path, &text, options.directed);
    } else if MOLECULES.contains(&ending.as_str()) {
        return sdf::read(path, &read_text(path)?);
    }
    let parts = read_graph(path, None, &options.table)?.parts;
    let graph =
        GraphParts { directed: parts.directed.or(options.directed.then_some(true)), ..parts }
            .build()
            .map_err(Error::rule(path))?;
    Ok(vec![Record { graph, name: Some(stem(path)), fields: BTreeMap::new() }])
}

/// The files in a folder and those below it, by name. A graph's own folder is its field `label`.
fn read_folder(folder: &Path, options: &CollectionOptions) -> Result<Vec<Record>> {
    let files = crate::list_files(folder)?;
    let edge_files: Vec<_> = files.iter().filter(|path| tu::is_edge_file(path)).collect();
    match edge_files[..] {
        [] => {}
        [edges] => return tu::read(edges, options.directed),
        _ => {
            return Err(Error::content(
                folder,
                None,
                "it holds several TU data sets",
                "give the folder of one",
            ));
        }
    }
    let is_graph = |path: &&PathBuf| {
        let is_note =
            ["readme", "license", "licence"].contains(&stem(path).to_lowercase().as_str());
        !is_note
            && [JSON, MOLECULES, SINGLE].concat().contains(&extension(&unzipped(path)).as_str())
    };
    let read = |path: &PathBuf| {
        let (mut records, inside) = (
            read_file(path, options)?,
            unzipped(path.strip_prefix(folder).unwrap_or(path)).with_extension(""),
        );
        let (name, class, count) = (
            inside.to_string_lossy(),
            inside.parent().unwrap_or(&inside).to_string_lossy(),
            records.len(),
        );
        for (k, record) in records.iter_mut().enumerate() {
            record.name = Some(if count == 1 {
                name.to_string()
            } else {
                record.name.take().unwrap_or_else(|| format!("{name}:{k}"))
            });
            (!class.is_empty())
                .then(|| record.fields.entry("label".into()).or_insert(class.to_string()));
        }
        Ok(records)
    };
    let parts: Vec<Vec<Record>> =
        homolog_kernels::blocks::map(files.iter().filter(is_graph).collect(), read)
            .into_iter()
            .collect::<Result<_>>()?;
    Ok(parts.into_iter().flatten().collect())
}

/// Reads a collection. The file of one graph is a collection of one.
pub fn read_collection(path: &Path, options: &CollectionOptions) -> Result<Collection> {
    let records =
        if path.is_dir() { read_folder(path, options)? } else { read_file(path, options)? };
    let (mut collection, count) =
        (Collection { path: path.into(), ..Collection::default() }, records.len());
    for (k, Record { graph, name, fields }) in records.into_iter().enumerate() {
        if options.select.iter().all(|(field, value)| fields.get(field) == Some(value)) {
            collection.graphs.push(graph);
            collection
                .names
                .push(name.unwrap_or_else(|| if count == 1 { stem(path) } else { k.to_string() }));
            collection.fields.push(fields);
        }
    }
    match (collection.graphs.len(), count) {
        (0, 0) => Err(Error::content(
            path,
            None,
            "it holds no graphs",
            "give JSON Lines, SDF, a TU folder or a folder of edge lists",
        )),
        (0, _) => Err(Error::content(
            path,
            None,
            format!("none of its {count} graphs has {:?}", options.select),
            "check the field and its value",
        )),
        _ => Ok(collection),
    }
}

impl Collection {
    /// The names, unless they only count the graphs.
    pub fn given_names(&self) -> Option<&[String]> {
        self.names.iter().enumerate().any(|(k, name)| *name != k.to_string()).then_some(&self.names)
    }

    /// One field of every graph.
    pub fn field(&self, name: &str) -> Result<Vec<String>> {
        let value = |(fields, graph): (&BTreeMap<String, String>, &String)| {
            let missing = || {
                Error::content(
                    &self.path,
                    None,
                    format!("graph {graph:?} has no field {name:?}"),
                    format!("use one of {:?}", fields.keys()),
                )
            };
            fields.get(name).cloned().ok_or_else(missing)
        };
        self.fields.iter().zip(&self.names).map(value).collect()
    }
}
