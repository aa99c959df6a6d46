//! Point sets from tables and `.npy` arrays.

use std::path::Path;

use homolog_core::Points;

use crate::matrix::{grid, take_row_names};
use crate::table::{Layout, Table, TableOptions, extension};
use crate::{Error, Result, npy};

/// One point for each row. The coordinates are the columns `x`, `y` and `z`, or without those all
/// columns of numbers. A column of names names the points, and the others are attributes.
pub fn read_points(path: &Path, options: &TableOptions) -> Result<Points> {
    if extension(path) == "npy" {
        let rows = npy::read(path)?.into_reals();
        let shape = (rows.support().rows, rows.support().columns);
        return Points::new(grid(shape, rows.values()).view()).map_err(Error::rule(path));
    }
    let mut table = Table::read(path, Layout::Numbers, options)?;
    table.name_columns(&["id", "x", "y", "z"], options)?;
    // Text that repeats is a class of points, wherever its column stands.
    let is_class = |column: usize| {
        table.header.is_some()
            && table.has_category_name(column)
            && table.distinct_names(column).is_err()
    };
    let classes: Vec<usize> =
        table.columns.iter().copied().filter(|&column| is_class(column)).collect();
    table.columns.retain(|column| !classes.contains(column));
    let names = take_row_names(&mut table, options)?;
    let named = |axis: &str| {
        table
            .columns
            .iter()
            .copied()
            .find(|&column| table.column_name(column).eq_ignore_ascii_case(axis))
    };
    let mut axes: Vec<usize> = ["x", "y", "z"].into_iter().filter_map(named).collect();
    if axes.is_empty() {
        axes = table.columns.iter().copied().filter(|&column| !table.is_category(column)).collect();
    }
    table.columns.retain(|column| !axes.contains(column));
    table.columns.extend(classes);

    let cells =
        table.rows().iter().flat_map(|row| axes.iter().map(|&axis| table.finite(row, axis)));
    let coordinates = grid((table.rows().len(), axes.len()), &cells.collect::<Result<Vec<_>>>()?);
    let mut points = Points::new(coordinates.view()).map_err(Error::rule(path))?;
    (points.names, points.attributes) = (names, table.attributes()?);
    Ok(points)
}
