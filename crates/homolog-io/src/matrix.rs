//! Cost matrices: `.npy`, a grid of numbers, or a list of the allowed pairs.

use std::path::Path;

use homolog_core::Scores;
use ndarray::Array2;

use crate::formats::{Content, read_content};
use crate::names::Names;
use crate::pairs::{SIDES, valued_pairs};
use crate::table::header::{NAMES, SOURCES, TARGETS};
use crate::table::{Layout, Table, TableOptions, extension};
use crate::{Error, Result, npy};

/// Integers stay integers, so that large ones are exact.
#[derive(Clone, Debug)]
pub enum Numbers {
    Real(Scores<f64>),
    Integer(Scores<i64>),
    Unsigned(Scores<u64>),
}

impl Numbers {
    pub fn into_reals(self) -> Scores<f64> {
        match self {
            Self::Real(scores) => scores,
            Self::Integer(scores) => scores.map(|value| value as f64),
            Self::Unsigned(scores) => scores.map(|value| value as f64),
        }
    }

    pub fn support(&self) -> &homolog_core::Support {
        match self {
            Self::Real(scores) => scores.support(),
            Self::Integer(scores) => scores.support(),
            Self::Unsigned(scores) => scores.support(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Matrix {
    pub numbers: Numbers,
    /// Of the rows and of the columns.
    pub names: [Names; 2],
}

pub fn read_matrix(path: &Path, options: &TableOptions) -> Result<Matrix> {
    let unnamed = |numbers: Numbers| {
        let names = [numbers.support().rows, numbers.support().columns]
            .map(|count| Names::or_indices(None, count));
        Ok(Matrix { numbers, names })
    };
    if extension(path) == "npy" {
        return unnamed(npy::read(path)?);
    }
    let mut table = match read_content(path, options)? {
        Content::Matrix(matrix) => return unnamed(Numbers::Real(matrix)),
        Content::Text(text) => Table::parse(path, text, Layout::Numbers, options)?,
        Content::Graph(_) => {
            return Err(Error::content(path, None, "it is a graph", "give a matrix or a table"));
        }
    };
    table.name_columns(&["left", "right", "value"], options)?;
    let all = table.columns.clone();
    for [first, second] in [SIDES, [SOURCES, TARGETS]] {
        match (table.take_named(first), table.take_named(second)) {
            (Some(first), Some(second)) => return read_list(table, [first, second]),
            _ => table.columns.clone_from(&all),
        }
    }
    match table.columns[..] {
        [first, second, _] if !table.is_numeric(first) && !table.is_numeric(second) => {
            table.columns.drain(..2);
            read_list(table, [first, second])
        }
        _ => read_grid(table, options),
    }
}

fn read_list(mut table: Table, ends: [usize; 2]) -> Result<Matrix> {
    table.take_index();
    let mut names = [Names::default(), Names::default()];
    let pair = |row| {
        Ok([names[0].intern(table.name(row, ends[0])?), names[1].intern(table.name(row, ends[1])?)])
    };
    let pairs = table.rows().iter().map(pair).collect::<Result<_>>()?;
    let entries = valued_pairs(&table, pairs, |row, column| table.number(row, column))?;
    let scores = Scores::sparse(names.each_ref().map(Names::len), entries)
        .map_err(Error::rule(&table.path))?;
    Ok(Matrix { numbers: Numbers::Real(scores), names })
}

/// Removes the column of row names, if there is one, and reads it.
pub(crate) fn take_row_names(
    table: &mut Table,
    options: &TableOptions,
) -> Result<Option<Vec<String>>> {
    // Data frames number their columns, and that header looks like a row of numbers.
    if let (Some(first), None, None) = (table.rows().first(), &table.header, options.header) {
        let counts =
            |row| (0..first.width).all(|column| table.cell(row, column) == column.to_string());
        let has_decimals = |row| table.cell(row, 0).contains('.');
        if first.width > 1
            && counts(first)
            && table.rows().len() > 3
            && table.rows()[1..].iter().all(has_decimals)
        {
            return Err(table.error(
                first,
                "this row could number the columns or be data",
                "say which with --header or --no-header",
            ));
        }
    }
    let index = table.take_index();
    let column = table.take_named(NAMES).or(index).or_else(|| {
        let at = table.columns.iter().position(|&column| !table.is_numeric(column))?;
        (at == 0 || table.distinct_names(table.columns[at]).is_ok())
            .then(|| table.columns.remove(at))
    });
    column.map(|column| table.distinct_names(column)).transpose()
}

fn read_grid(mut table: Table, options: &TableOptions) -> Result<Matrix> {
    let row_names = take_row_names(&mut table, options)?;
    if table.rows().is_empty() || table.columns.is_empty() {
        return Err(table.refusal("it holds no numbers", "give a row of costs on each line"));
    }
    let column_names: Option<Vec<String>> = table
        .header
        .as_ref()
        .map(|_| table.columns.iter().map(|&column| table.column_name(column)).collect());
    let shape = (table.rows().len(), table.columns.len());
    let names = [
        Names::or_indices(row_names.as_deref(), shape.0),
        Names::or_indices(column_names.as_deref(), shape.1),
    ];
    if let Some(twice) = (0..shape.1).find(|&j| names[1].find(names[1].get(j)) != Some(j)) {
        return Err(
            table.refusal(format!("two columns are named {:?}", names[1].get(twice)), "rename one")
        );
    }
    let cells = || {
        table.rows().iter().flat_map(|row| table.columns.iter().map(move |&column| (row, column)))
    };
    let numbers = match cells()
        .map(|(row, column)| table.cell(row, column).parse().ok())
        .collect::<Option<Vec<i64>>>()
    {
        Some(values) => Numbers::Integer(grid(shape, &values).into()),
        None => Numbers::Real(
            grid(
                shape,
                &cells()
                    .map(|(row, column)| table.number(row, column))
                    .collect::<Result<Vec<_>>>()?,
            )
            .into(),
        ),
    };
    Ok(Matrix { numbers, names })
}

pub(crate) fn grid<T: Copy>(shape: (usize, usize), values: &[T]) -> Array2<T> {
    Array2::from_shape_fn(shape, |(i, j)| values[i * shape.1 + j])
}
