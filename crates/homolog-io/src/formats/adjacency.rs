//! Adjacency tables, with or without the nodes' names along their edges.

use homolog_core::GraphParts;

use super::{GraphFile, summed};
use crate::names::Names;
use crate::table::header::{SOURCES, TARGETS, WEIGHTS, looks_numeric, stem};
use crate::table::{Table, TableOptions};
use crate::{Error, Result};

/// Gives a column its row's spelling, where they differ in letter case alone and no other row could be meant.
fn respell(columns: &mut [String], rows: &[&str]) {
    let folded = Names::new(&rows.iter().map(|name| name.to_lowercase()).collect::<Vec<_>>());
    for column in columns.iter_mut().filter(|_| folded.is_distinct()) {
        if let Some(row) = folded.find(&column.to_lowercase()) {
            rows[row].clone_into(column);
        }
    }
}

/// `None` if the table is not one.
pub(super) fn read(table: &Table, options: &TableOptions) -> Result<Option<GraphFile>> {
    let (mut rows, width) = (table.rows(), table.width());
    let cells = |row| (0..width).map(|column| table.cell(row, column)).collect::<Vec<_>>();
    let mut header: Option<Vec<&str>> =
        table.header.as_ref().map(|names| names.iter().map(String::as_str).collect());
    // A header whose words recur as names looks like an edge.
    if header.is_none() && options.header.is_none() && rows.len() == width && width > 2 {
        let (first, is_word) = (cells(&rows[0]), |cell: &str| !looks_numeric(cell));
        let (mut across, mut down) = (
            first[1..].to_vec(),
            rows[1..].iter().map(|row| table.cell(row, 0)).collect::<Vec<_>>(),
        );
        across.sort_unstable();
        down.sort_unstable();
        if across == down && is_word(first[0]) && (width > 3 || is_word(first[2])) {
            (header, rows) = (Some(first), &rows[1..]);
        }
    }
    let has =
        |words: &[&str]| header.iter().flatten().any(|name| words.contains(&stem(name).as_str()));
    let has_ends = has(SOURCES) && has(TARGETS);
    let is_numeric = |first: usize| (first..width).all(|column| table.is_numeric(column));
    let (names, first): (Option<Vec<String>>, _) = match &header {
        _ if !options.columns.is_empty() || has_ends => return Ok(None),
        Some(header) if width > 1 && rows.len() <= width => {
            let mut columns: Vec<String> =
                header.iter().map(|name| crate::write::unguarded(name).into()).collect();
            let down: Vec<&str> = rows.iter().filter_map(|row| table.name(row, 0).ok()).collect();
            respell(&mut columns[1..], &down);
            let known = Names::new(&columns[1..]);
            let named = down.iter().filter(|name| known.find(name).is_some()).count();
            let is_matrix = |count: usize| match 2 * named > count {
                true => (1..width.min(count + 1)).all(|column| table.is_numeric(column)),
                false => {
                    columns[0].is_empty()
                        && count + 1 == width
                        && (down.is_empty() || !table.is_numeric(0))
                        && is_numeric(1)
                }
            };
            match rows.len() {
                count if count + 1 == width && named == count => (Some(columns[1..].into()), 1),
                count if count == width && width > 3 && !has(WEIGHTS) && is_numeric(0) => {
                    (Some(columns), 0)
                }
                count if width > 3 && count > 1 && is_matrix(count) => {
                    return Err(table.refusal(format!("this adjacency table has {count} rows and {} columns, with {named} names in common", width - 1), "give the same nodes along both edges, and check that the file is complete"));
                }
                _ => return Ok(None),
            }
        }
        None if rows.len() == width && width > 3 && is_numeric(0) => (None, 0),
        _ => return Ok(None),
    };
    let (known, mut entries, mut seen) =
        (Names::or_indices(names.as_deref(), rows.len()), Vec::new(), vec![false; rows.len()]);
    for (k, row) in rows.iter().enumerate() {
        let u = if first == 0 { k } else { known.find(table.name(row, 0)?).unwrap_or(k) };
        if std::mem::replace(&mut seen[u], true) {
            return Err(table.error(
                row,
                format!("{:?} already has a row", known.get(u)),
                "give each node one",
            ));
        }
        for column in (first..width).filter(|&column| !["", "0"].contains(&table.cell(row, column)))
        {
            entries.push((u, column - first, table.finite(row, column)?));
        }
    }
    let parts = GraphParts::from_adjacency(&summed(&table.path, [rows.len(); 2], entries)?)
        .map_err(Error::rule(&table.path))?;
    Ok(Some(GraphFile {
        parts: GraphParts { names, ..parts },
        remarks: vec!["adjacency table".into()],
    }))
}
