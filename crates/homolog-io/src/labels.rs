//! The classes of examples: from a column of their own table, or from a file of their own.

use std::path::Path;

use crate::idx::read_array;
use crate::table::header::NAMES;
use crate::table::{Layout, Row, Table, TableOptions};
use crate::{Error, Names, Result};

#[derive(Clone, Debug, Default)]
pub struct LabelOptions {
    /// The column or field of classes. By default `label`, or else `class`.
    pub column: Option<String>,
    /// Only the rows with these values in these columns count.
    pub select: Vec<(String, String)>,
    pub table: TableOptions,
}

/// What a table says about each of its rows.
#[derive(Clone, Debug, Default)]
pub struct Classes {
    /// If the table has a column of classes. An empty cell is an unknown one.
    pub labels: Option<Vec<Option<String>>>,
    /// Whether the row is among the selected. It is empty if all are.
    pub chosen: Vec<bool>,
    /// The columns that said so.
    pub columns: Vec<String>,
}

/// Data frames write whole numbers as 3.0 once a cell is empty.
fn class(table: &Table, row: &Row, column: usize) -> Option<String> {
    let name = table.name(row, column).ok().filter(|name| !["NA", "NaN", "nan"].contains(name))?;
    Some(
        name.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(name).into(),
    )
}

impl Classes {
    /// Removes those columns from the table.
    pub(crate) fn take(table: &mut Table, options: &LabelOptions) -> Result<Self> {
        let named = |table: &Table, name: &str| {
            let missing = || {
                table.refusal(format!("it has no column {name:?} with values"), "check the name")
            };
            table
                .columns
                .iter()
                .copied()
                .find(|&column| table.column_name(column).eq_ignore_ascii_case(name))
                .ok_or_else(missing)
        };
        let column = match &options.column {
            Some(name) => Some(named(table, name)?),
            None => table.take_named(&["label", "class"]),
        };
        let tests = options.select.iter().map(|(name, value)| Ok((named(table, name)?, value)));
        let tests = tests.collect::<Result<Vec<_>>>()?;
        let passes = |row| tests.iter().all(|&(column, value)| table.cell(row, column) == value);
        let chosen: Vec<_> =
            table.rows().iter().filter(|_| !tests.is_empty()).map(passes).collect();
        if !tests.is_empty() && !chosen.contains(&true) {
            return Err(table.refusal(
                format!("no row has {:?}", options.select),
                "check the column and its value",
            ));
        }
        let used: Vec<_> = tests.iter().map(|test| test.0).chain(column).collect();
        table.columns.retain(|column| !used.contains(column));
        Ok(Self {
            labels: column
                .map(|column| table.rows().iter().map(|row| class(table, row, column)).collect()),
            chosen,
            columns: used.into_iter().map(|column| table.column_name(column)).collect(),
        })
    }
}

/// The classes in a table of nodes, in its order.
pub fn read_node_classes(path: &Path, options: &LabelOptions) -> Result<Classes> {
    Classes::take(&mut Table::read(path, Layout::Nodes, &options.table)?, options)
}

/// A class for each of the examples with these `names`: a `.npy` or IDX vector, one column, or a table of
/// names and classes, which need not list them all.
pub fn read_labels(
    path: &Path,
    names: &[String],
    options: &LabelOptions,
) -> Result<Vec<Option<String>>> {
    let labels: Vec<_> = if let Some((shape, values)) = read_array(path, 2, |value| value)? {
        if values.len() != shape[0] {
            return Err(Error::content(
                path,
                None,
                format!("it has the shape {shape:?}"),
                "give one class for each example",
            ));
        }
        values.into_iter().map(|value| (!value.is_nan()).then(|| value.to_string())).collect()
    } else {
        let mut table = Table::read(path, Layout::Nodes, &options.table)?;
        let index = table.take_index();
        let given =
            Classes::take(&mut table, &LabelOptions { select: Vec::new(), ..options.clone() })?
                .labels;
        let last = |table: &mut Table| {
            let column = table.columns.pop().filter(|_| table.columns.len() <= 1);
            let column = column.ok_or_else(|| {
                table.refusal("it has no column of classes", "name one with --label")
            })?;
            Ok::<_, Error>(table.rows().iter().map(|row| class(table, row, column)).collect())
        };
        let labels = given.map_or_else(|| last(&mut table), Ok)?;
        let key = table.take_named(NAMES).or(table
            .columns
            .first()
            .copied()
            .filter(|_| table.columns.len() == 1));
        let known = Names::new(names);
        // A data frame's index counts only where it holds the examples' names.
        let index = index.filter(|&column| {
            table.rows().iter().all(|row| known.find(table.cell(row, column)).is_some())
        });
        if let Some(column) = key.or(index) {
            let mut found = vec![None; names.len()];
            for ((name, row), label) in
                table.distinct_names(column)?.iter().zip(table.rows()).zip(labels)
            {
                let unknown = || {
                    table.error(
                        row,
                        format!("no example is named {name:?}"),
                        "use their names, or one column in their order",
                    )
                };
                found[known.find(name).ok_or_else(unknown)?] = label;
            }
            return Ok(found);
        }
        labels
    };
    if labels.len() != names.len() {
        let problem = format!("it has {} labels for {} examples", labels.len(), names.len());
        return Err(Error::content(
            path,
            None,
            problem,
            "give one for each; --header or --no-header settles a first row",
        ));
    }
    Ok(labels)
}
