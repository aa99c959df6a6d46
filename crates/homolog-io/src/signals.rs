//! Signals on a graph: an array, or a table of numbers.

use std::path::Path;

use crate::idx::read_array;
use crate::matrix::take_row_names;
use crate::table::{Layout, Table};
use crate::{Classes, LabelOptions, Result};

#[derive(Clone, Debug, Default)]
pub struct Signals {
    pub shape: Vec<usize>,
    /// In row-major order.
    pub values: Vec<f32>,
    /// Of a table's rows, and of its columns.
    pub names: [Option<Vec<String>>; 2],
    pub classes: Classes,
}

/// Reads `.npy`, IDX or a table, which may have a column of names and one of classes.
pub fn read_signals(path: &Path, options: &LabelOptions) -> Result<Signals> {
    if let Some((shape, values)) = read_array(path, 4, |value| value as f32)? {
        return match options.select.first() {
            Some((name, _)) => Err(crate::Error::content(
                path,
                None,
                format!("an array has no column {name:?}"),
                "use a table",
            )),
            None => Ok(Signals { shape, values, ..Signals::default() }),
        };
    }
    let mut table = Table::read(path, Layout::Numbers, &options.table)?;
    let classes = Classes::take(&mut table, options)?;
    let rows = take_row_names(&mut table, &options.table)?;
    if table.rows().is_empty() || table.columns.is_empty() {
        return Err(table.refusal("it holds no numbers", "give one signal on each line"));
    }
    let columns = table
        .header
        .as_ref()
        .map(|_| table.columns.iter().map(|&column| table.column_name(column)).collect());
    let cells =
        table.rows().iter().flat_map(|row| table.columns.iter().map(move |&column| (row, column)));
    let values =
        cells.map(|(row, column)| Ok(table.finite(row, column)? as f32)).collect::<Result<_>>()?;
    Ok(Signals {
        shape: vec![table.rows().len(), table.columns.len()],
        values,
        names: [rows, columns],
        classes,
    })
}
