//! The TU format (Morris and others 2020): tables that list the nodes and edges of all graphs together.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use homolog_core::{Attribute, GraphParts};

use super::Record;
use crate::table::{Layout, Table};
use crate::{Error, Result, TableOptions};

fn sibling(edges: &Path, part: &str) -> PathBuf {
    let name = edges.file_name().unwrap_or_default().to_string_lossy();
    edges.with_file_name(format!("{}_{part}.txt", name.trim_end_matches("_A.txt")))
}

pub(super) fn is_edge_file(path: &Path) -> bool {
    path.to_string_lossy().ends_with("_A.txt") && sibling(path, "graph_indicator").exists()
}

fn open(path: &Path) -> Result<Table> {
    Table::read(path, Layout::Numbers, &TableOptions::default())
}

/// A number that counts from 1 to `count`, as an index.
fn index(table: &Table, row: usize, column: usize, count: usize) -> Result<usize> {
    let (row, cure) = (&table.rows()[row], format!("use a whole number from 1 to {count}"));
    let value = table.finite(
        row,
        *table
            .columns
            .get(column)
            .ok_or_else(|| table.error(row, "a column is missing", "give both ends"))?,
    )?;
    if value.fract() == 0.0 && (1.0..=count as f64).contains(&value) {
        Ok(value as usize - 1)
    } else {
        Err(table.error(row, format!("{value} is out of range"), cure))
    }
}

/// The table of one `part`, if there is one, with a row for each of `count` items.
fn optional(edges: &Path, part: &str, count: usize) -> Result<Option<Table>> {
    let Some(table) =
        Some(sibling(edges, part)).filter(|path| path.exists()).as_deref().map(open).transpose()?
    else {
        return Ok(None);
    };
    match table.rows().len() {
        rows if rows == count => Ok(Some(table)),
        rows => Err(table.refusal(
            format!("it has {rows} rows instead of {count}"),
            "use the files of one data set",
        )),
    }
}

fn texts(table: &Table) -> impl Iterator<Item = String> {
    table.rows().iter().map(|row| {
        table.columns.iter().map(|&column| table.cell(row, column)).collect::<Vec<_>>().join("|")
    })
}

fn attributes(edges: &Path, kind: &str, prefix: &str, count: usize) -> Result<Vec<Attribute>> {
    let labels = optional(edges, &format!("{kind}_labels"), count)?;
    let mut found = Vec::from_iter(
        labels.map(|table| Attribute::categorical(&format!("{prefix}labels"), texts(&table))),
    );
    if let Some(table) =
        &optional(edges, &format!("{kind}_attributes"), count)?.filter(|_| count > 0)
    {
        let values = table
            .rows()
            .iter()
            .flat_map(|row| table.columns.iter().map(move |&column| table.finite(row, column)));
        found.push(Attribute::numeric(
            &format!("{prefix}features"),
            table.columns.len(),
            values.collect::<Result<_>>()?,
        ));
    }
    Ok(found)
}

pub(super) fn read(path: &Path, directed: bool) -> Result<Vec<Record>> {
    let (owners, edges) = (open(&sibling(path, "graph_indicator"))?, open(path)?);
    let (node_count, edge_count) = (owners.rows().len(), edges.rows().len());
    let owners = (0..node_count)
        .map(|row| index(&owners, row, 0, node_count.max(1 << 20)))
        .collect::<Result<Vec<_>>>()?;
    let count = owners.iter().max().map_or(0, |last| last + 1);
    // For each graph its nodes, its rows of edges, and their ends within it.
    let (mut members, mut places) = (vec![(Vec::new(), Vec::new(), Vec::new()); count], Vec::new());
    for (node, &graph) in owners.iter().enumerate() {
        places.push(members[graph].0.len());
        members[graph].0.push(node);
    }
    for row in 0..edge_count {
        let [u, v] = [index(&edges, row, 0, node_count)?, index(&edges, row, 1, node_count)?];
        if owners[u] != owners[v] {
            return Err(edges.error(
                &edges.rows()[row],
                "the edge joins two graphs",
                "use the files of one data set",
            ));
        }
        members[owners[u]].1.push(row);
        members[owners[u]].2.push([places[u], places[v]]);
    }
    let (on_nodes, on_edges) =
        (attributes(path, "node", "", node_count)?, attributes(path, "edge", "edge_", edge_count)?);
    let mut fields = vec![BTreeMap::new(); count];
    for (part, name) in [("graph_labels", "label"), ("graph_attributes", "attributes")] {
        fields
            .iter_mut()
            .zip(optional(path, part, count)?.iter().flat_map(texts))
            .for_each(|(fields, text)| drop(fields.insert(name.into(), text)));
    }
    let record = |((nodes, rows, edges), fields): ((Vec<usize>, Vec<usize>, _), _)| {
        let chosen = |all: &[Attribute], items: &[usize]| {
            all.iter().map(|attribute| attribute.select(items.iter().copied())).collect()
        };
        let (node_attributes, edge_attributes) =
            (chosen(&on_nodes, &nodes), chosen(&on_edges, &rows));
        let parts = GraphParts {
            node_count: nodes.len(),
            edges,
            directed: directed.then_some(true),
            node_attributes,
            edge_attributes,
            ..GraphParts::default()
        };
        Ok(Record { graph: parts.build().map_err(Error::rule(path))?, name: None, fields })
    };
    members.into_iter().zip(fields).map(record).collect()
}
