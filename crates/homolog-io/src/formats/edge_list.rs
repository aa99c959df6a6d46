//! Edge lists.

use homolog_core::GraphParts;

use super::GraphFile;
use crate::Result;
use crate::names::Names;
use crate::table::header::{SOURCES, TARGETS, WEIGHTS};
use crate::table::{Table, TableOptions};

/// What the columns of an edge list mean. The table keeps those of attributes.
pub(super) struct Roles {
    pub ends: [usize; 2],
    pub weight: Option<usize>,
    pub remarks: Vec<String>,
}

pub(super) fn roles(table: &mut Table, options: &TableOptions) -> Result<Roles> {
    table.name_columns(&["source", "target", "weight"], options)?;
    if table.header.is_none() && table.columns.len() > 3 {
        let problem = format!("{} columns and no header", table.columns.len());
        return Err(table.refusal(
            problem,
            "name the columns of an edge list (source,target,weight,...), or give a square matrix",
        ));
    }
    let mut remarks = Vec::from_iter(table.header.is_none().then(|| "no header".to_owned()));
    let ends = table.take_ends([SOURCES, TARGETS])?;
    let weight = table.take_named(WEIGHTS).or_else(|| {
        let [only] = table.columns[..] else { return None };
        let column = (!table.is_category(only)).then(|| table.columns.remove(0))?;
        remarks.push(format!("weights from {:?}", table.column_name(column)));
        Some(column)
    });
    Ok(Roles { ends, weight, remarks })
}

pub(super) fn read(mut table: Table, options: &TableOptions) -> Result<GraphFile> {
    let (Roles { ends, weight, remarks }, mut names) =
        (roles(&mut table, options)?, Names::default());
    let edge = |row| {
        Ok([names.intern(table.name(row, ends[0])?), names.intern(table.name(row, ends[1])?)])
    };
    let edges = table.rows().iter().map(edge).collect::<Result<_>>()?;
    let weights = weight
        .map(|column| table.rows().iter().map(|row| table.finite(row, column)).collect())
        .transpose()?;
    let (node_count, edge_attributes) = (names.len(), table.attributes()?);
    let parts = GraphParts {
        node_count,
        edges,
        weights,
        edge_attributes,
        names: Some(names.into_vec()),
        ..Default::default()
    };
    Ok(GraphFile { parts, remarks })
}
